"""Settings for the exports."""

from typing import Literal

from pydantic import Field

from pollex.config.section import Section


class ExportSettings(Section):
    """Copies of the results in other tools' formats."""

    bids: bool = False
    """A BIDS dataset in results/bids: EEG, events and motion on one time base."""
    c3d: bool = False
    """Each run's path and trials as C3D, in <subject>/export/c3d."""
    trc: bool = False
    """Each run's path as TRC for OpenSim, in <subject>/export/trc."""
    eeglab: bool = False
    """The epochs as EEGLAB sets, in <subject>/export/eeglab."""
    frame: Literal["calibration", "board", "positions"] = "calibration"
    """Axes of the exported paths: the calibration's, the board's, or the three positions'."""
    name: str = Field(default="Thumb moves and EEG", min_length=1)
    """The BIDS dataset's title."""
    authors: tuple[str, ...] = ()
    """Its authors."""
    license: str = ""
    """Its licence, such as CC0."""
    acknowledgements: str = ""
    """Whom it thanks."""
    funding: tuple[str, ...] = ()
    """Its grants."""
    ethics_approvals: tuple[str, ...] = ()
    """Its ethics committees' approvals."""
    eeg_sidecar: dict[str, str | float] = Field(default={})
    """Entries for each eeg.json, by the keys of BIDS, as in {Manufacturer: BioSemi}."""
