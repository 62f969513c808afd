"""What the cleaning did, and the folder that holds its results."""

from dataclasses import dataclass

from pollex.arrays import Table
from pollex.findings import Finding


@dataclass(frozen=True)
class Step:
    """A decision, in words for the report. A step that was not done gives the reason."""

    name: str
    done: bool
    text: str


@dataclass(frozen=True)
class Cleaning:
    """What was done to a subject's continuous EEG."""

    steps: tuple[Step, ...]
    reference: str  # of the cleaned EEG, in words
    channels: Table  # recorded_as, name, type, why
    bad_channels: Table  # recording, channel, why
    spectra: Table  # frequency_hz, recorded_db, cleaned_db: the median over the channels
    findings: tuple[Finding, ...] = ()
    high_pass_hz: float = 0.0  # the amplifier's or the cleaning's, whichever is higher
    citations: tuple[str, ...] = ()  # in full, of the works that the steps name
