"""What the cleaning did, and the folder that holds its results."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import mne
import pandas as pd

from pollex import work
from pollex.arrays import Table
from pollex.eeg.names import fif_channel, public_text
from pollex.findings import Finding

INDEX = "cleaning.json"
WORKS = {
    "Bigdely-Shamlo": "Bigdely-Shamlo N, Mullen T, Kothe C, Su KM, Robbins KA (2015). The PREP "
    "pipeline: standardized preprocessing for large-scale EEG analysis. Front Neuroinform 9:16.",
    "Gramfort": "Gramfort A et al. (2013). MEG and EEG data analysis with MNE-Python. "
    "Front Neurosci 7:267.",
    "Hyvärinen": "Hyvärinen A (1999). Fast and robust fixed-point algorithms for independent "
    "component analysis. IEEE Trans Neural Netw 10:626–634.",
    "Perrin": "Perrin F, Pernier J, Bertrand O, Echallier JF (1989). Spherical splines for scalp "
    "potential and current density mapping. Electroencephalogr Clin Neurophysiol 72:184–187.",
}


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
    components: Table = field(default_factory=pd.DataFrame)  # see `eyes.EyeRemoval`; with session


@dataclass(frozen=True)
class _Index:
    recordings: tuple[tuple[str, ...], ...]  # for each file, the keys that it is read under
    cleaning: Cleaning


def citations(steps: Iterable[Step]) -> tuple[str, ...]:
    """The works that these steps name."""
    text = " ".join(step.text for step in steps)
    return tuple(work for author, work in WORKS.items() if author in text)


def pooled(sessions: Mapping[str, Cleaning]) -> Cleaning:
    """One record of a subject's sessions. A step that differs between them is given for each."""
    records = list(sessions.values())
    steps = [
        step
        if all(step in other.steps for other in records)
        else replace(step, name=f"{step.name} ({session})", text=f"{session}: {step.text}")
        for session, own in sessions.items()
        for step in own.steps
    ]
    order = [step.name.partition(" (")[0] for step in steps]
    steps = sorted(dict.fromkeys(steps), key=lambda s: order.index(s.name.partition(" (")[0]))
    findings = [finding for own in records for finding in own.findings]
    references = list(dict.fromkeys(own.reference for own in records))
    if len(references) > 1:
        text = f"The sessions were pooled with different references: {'; '.join(references)}."
        findings.append(Finding("eeg_references_differ", f"{text} Set cleaning.reference."))
    return replace(
        records[0],
        steps=tuple(steps),
        reference=" or ".join(references),
        bad_channels=pd.concat([own.bad_channels for own in records], ignore_index=True),
        findings=tuple(dict.fromkeys(findings)),
        high_pass_hz=max(own.high_pass_hz for own in records),
        citations=citations(steps),
        components=pd.concat(
            [own.components.assign(session=session) for session, own in sessions.items()],
            ignore_index=True,
        ),
    )


def write_raw(folder: Path, number: int, raw: "mne.io.BaseRaw") -> None:
    """Save a cleaned recording, after taking the free text out of its annotations."""
    marks = raw.annotations
    marks.rename({text: public_text(text) for text in set(marks.description)}, verbose="error")
    raw.rename_channels(fif_channel, verbose="error")
    raw.save(_raw_file(folder, number), overwrite=True, verbose="error")


def write_ica(folder: Path, session: str, ica: "mne.preprocessing.ICA") -> None:
    ica.save(_ica_file(folder, session), overwrite=True, verbose="error")


def write_cleaning(folder: Path, cleaning: Cleaning, recordings: list[tuple[str, ...]]) -> None:
    work.write_json(folder / INDEX, _Index(tuple(recordings), cleaning))


def read_cleaned(folder: Path) -> "tuple[dict[str, mne.io.BaseRaw], Cleaning]":
    """The cleaned recordings by run, not yet loaded, and what was done to them.

    Runs that share a file share its recording. See `epochs.Recordings` for a run with several.
    """
    index = work.read_json(folder / INDEX, _Index)
    raws: dict[str, mne.io.BaseRaw] = {}
    for number, keys in enumerate(index.recordings):
        raws |= dict.fromkeys(keys, mne.io.read_raw_fif(_raw_file(folder, number), verbose="error"))
    return raws, index.cleaning


def read_ica(folder: Path, session: str = "") -> "mne.preprocessing.ICA | None":
    """A session's ICA, with the removed components in `exclude`; None if none was made."""
    path = _ica_file(folder, session)
    return mne.preprocessing.read_ica(path, verbose="error") if path.exists() else None


def _raw_file(folder: Path, number: int) -> Path:
    return folder / f"recording{number + 1}-raw.fif"


def _ica_file(folder: Path, session: str) -> Path:
    return folder / f"{session or 'eyes'}-ica.fif"
