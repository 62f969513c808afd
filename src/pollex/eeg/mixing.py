"""Interpolation, reference and eye removal are all linear, so one matrix does them at once."""

from collections.abc import Mapping
from dataclasses import dataclass

import mne
import numpy as np

from pollex.arrays import Floats
from pollex.eeg.scalp import MIN_SPLINE_CHANNELS, scalp_of, spline_matrix
from pollex.errors import PollexError

BadChannels = dict[str, dict[str, str]]  # reasons, by recording and channel


@dataclass(frozen=True)
class Mixing:
    """How the conditioned channels of each recording become the cleaned ones."""

    conditioned: list[str]
    info: mne.Info  # of the cleaned channels: the scalp's, then the EOG, then EMG and ECG
    matrices: dict[str, Floats]  # (cleaned, conditioned), by recording; each step changes them
    interpolated: bool

    def rows(self, kind: str) -> slice:
        """The cleaned channels of one type."""
        kinds = self.info.get_channel_types()
        first = kinds.index(kind) if kind in kinds else 0
        return slice(first, first + kinds.count(kind))


def mixed_windows(matrices: Mapping[str, Floats], windows: Mapping[str, Floats]) -> Floats:
    """(windows, rows, samples) of all recordings, each through its own matrix."""
    length = min(own.shape[2] for own in windows.values())
    return np.concatenate([matrices[name] @ own[..., :length] for name, own in windows.items()])


def repair(bad: BadChannels, info: mne.Info) -> Mixing:
    """Interpolate bad scalp channels if the montage allows. Drop the others from every run."""
    names, scalp = info["ch_names"], scalp_of(info)
    good = {run: ~np.isin(scalp.channels, list(faults)) for run, faults in bad.items()}
    interpolate = scalp.placed and min(map(sum, good.values())) >= MIN_SPLINE_CHANNELS
    ever_bad = {name for faults in bad.values() for name in faults}
    kept = [
        row
        for row, kind in enumerate(info.get_channel_types())
        if kind != "misc" and (names[row] not in ever_bad or (interpolate and kind == "eeg"))
    ]
    if not any(names[row] in scalp.channels for row in kept):
        faults = "; ".join(f"{name}: {', '.join(set(f.values()))}" for name, f in bad.items() if f)
        raise PollexError(
            f"No scalp channel is good in every EEG file ({faults}). "
            "Take out the faulty file; its run's video is still analysed."
        )
    matrices = {}
    for run, sound in good.items():
        matrix = np.eye(len(names))
        if interpolate and not sound.all():
            rows, columns = np.flatnonzero(~sound), np.flatnonzero(sound)
            matrix[rows] = 0
            spline = spline_matrix(scalp.directions[sound], scalp.directions[~sound])
            matrix[np.ix_(rows, columns)] = spline
        matrices[run] = matrix[kept]
    return Mixing(names, mne.pick_info(info, kept), matrices, interpolate)
