"""Settings for the exports."""

from typing import Literal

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
