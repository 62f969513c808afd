"""Cutting runs and EEG files into stretches within which one straight line joins their clocks.

BIDS relates two recordings by their start times alone, and so has no way to state a pause.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from pollex.arrays import Floats
from pollex.export.run import ExportRun


@dataclass(frozen=True)
class Stretch:
    """Some fields of a run, and the EEG that goes with them."""

    run: ExportRun
    part: int | None  # from 1, where the run has several stretches
    fields: slice
    offset_s: float = 0.0  # the EEG file's seconds are offset_s + rate × camera 1's
    rate: float = 1.0
    eeg_s: tuple[float, float] | None = None  # start and end in the EEG file

    @property
    def time_s(self) -> Floats:
        """Of each field, on camera 1's clock."""
        return self.run.track.time_s[self.fields]


def split_run(run: ExportRun) -> list[Stretch]:
    """Every field lies in one stretch. `eeg_s` spans only what was both filmed and recorded."""
    time_s = run.track.time_s
    pieces = np.vstack([np.empty((0, 4)), *(clock.pieces for clock in run.timeline.eeg.values())])
    pieces = np.column_stack([pieces[:, :2].clip(time_s[0], time_s[-1]), pieces[:, 2:]])
    pieces = pieces[pieces[:, 1] - pieces[:, 0] > 2 / run.rate_hz]
    if not len(pieces):
        return [Stretch(run, None, slice(None))]
    pieces = pieces[pieces[:, 0].argsort()]
    cuts = [0, *np.searchsorted(time_s, pieces[1:, 0]), len(time_s)]
    return [
        Stretch(
            run,
            part=index + 1 if len(pieces) > 1 else None,
            fields=slice(cuts[index], cuts[index + 1]),
            offset_s=offset_s,
            rate=rate,
            eeg_s=(offset_s + rate * start_s, offset_s + rate * end_s),
        )
        for index, (start_s, end_s, offset_s, rate) in enumerate(pieces.tolist())
    ]


def share_eeg(stretches: Sequence[Stretch], pauses_s: Floats, duration_s: float) -> list[Stretch]:
    """Give the stretches of one EEG file the EEG around them too, as far as a pause.

    What lies between two stretches is divided half-way.
    """
    filmed = sorted(((s.eeg_s, s) for s in stretches if s.eeg_s), key=lambda pair: pair[0])
    halfway_s = [(before[1] + after[0]) / 2 for (before, _), (after, _) in pairwise(filmed)]
    halfway_s = [0.0, *halfway_s, duration_s]
    unbroken_s = np.concatenate([[0], np.sort(pauses_s), [duration_s]])
    middles_s = [(start_s + end_s) / 2 for (start_s, end_s), _ in filmed]
    segments = np.searchsorted(np.sort(pauses_s), middles_s)
    shared = []
    for index, ((start_s, end_s), stretch) in enumerate(filmed):
        first_s, last_s = unbroken_s[segments[index] : segments[index] + 2]
        if index > 0 and segments[index - 1] == segments[index]:
            first_s = max(first_s, min(halfway_s[index], start_s))
        if index + 1 < len(filmed) and segments[index + 1] == segments[index]:
            last_s = min(last_s, max(halfway_s[index + 1], end_s))
        shared.append(replace(stretch, eeg_s=(float(first_s), float(last_s))))
    return shared
