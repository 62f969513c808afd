"""Runs cut into segments within which one line joins the clocks, and the events of each.

BIDS relates two recordings by their start times alone, and so has no way to state a pause.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import mne
import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.eeg.annotations import trial_events
from pollex.eeg.emg import EMG_COLUMNS
from pollex.eeg.names import public_text
from pollex.eeg.read import PAUSE, last_sample_s
from pollex.export.bids.dataset import public_columns
from pollex.export.runs import ExportRun
from pollex.motion.results import COLUMNS

# Columns of trials.csv that each event carries, with their entries for events.json.
TRIAL_COLUMNS = {
    "trial": {"Description": "The trial's number in its run, from 1."},
    "status": {"Description": "The trial's status. Only an ok trial has a trustworthy move."},
    "from_position": {"Description": "Where the thumb rested before the move."},
    "to_position": {"Description": "Where the thumb rested after the move."},
    "confidence": {"Description": "How clearly both rests belong to their positions, 0 to 1."},
    "reaction_s": {"Description": "From the pulse to the onset.", "Units": "s"},
    "amplitude_mm": {"Description": "Distance between the two rests.", "Units": "mm"},
    "path_mm": {"Description": "Length of the move's path.", "Units": "mm"},
    "peak_speed_mm_s": {"Description": "The move's greatest speed.", "Units": "mm/s"},
    "rest_before_s": {"Description": "Length of the rest before the move.", "Units": "s"},
    "corrected": {"Description": "What corrections.csv did to the trial; n/a if nothing."},
    "views": {"Description": "How many cameras saw the whole move."},
    "trigger": {"Description": "The code of the trigger that came with the flash."},
    "premotor_s": {"Description": "From the pulse to the EMG's onset.", "Units": "s"},
}
FROM_LOG = {"Description": "From the log of the experiment."}
SIDECAR = {
    "trial_type": {
        "Description": "pulse/<status>: the lamp lit. move/<from>-<to>: the move of an ok trial, "
        "from onset to offset. other_move/<status>: any other move; if it was hidden, its times "
        "only bound it. Those of a corrected trial "
        "end in /corrected. BAD_timing: the video's time is in doubt. marker/<code> and other BAD "
        "events: from the EEG file, with any free text replaced by the word note."
    },
    "sample": {"Description": "The sample nearest to the onset, counted from 0."},
    **TRIAL_COLUMNS,
}


@dataclass(frozen=True)
class Segment:
    """Some fields of a run, and the EEG that goes with them."""

    run: ExportRun
    part: int | None  # from 1, where the run has several segments
    fields: slice
    offset_s: float = 0.0  # the EEG file's seconds are offset_s + rate × the first camera's
    rate: float = 1.0
    eeg_file: str = ""
    eeg_s: tuple[float, float] | None = None  # start and end in the EEG file

    @property
    def time_s(self) -> Floats:
        """Of each field, on the first camera's clock."""
        return self.run.track.time_s[self.fields]


def split_run(run: ExportRun) -> list[Segment]:
    """Every field lies in one segment. `eeg_s` spans only what was both filmed and recorded."""
    time_s = run.track.time_s
    pieces = sorted(
        (max(start_s, time_s[0]), min(end_s, time_s[-1]), offset_s, rate, name)
        for name, clock in run.timeline.eeg.items()
        for start_s, end_s, offset_s, rate in clock.pieces.tolist()
    )
    pieces = [piece for piece in pieces if piece[1] - piece[0] > 2 / run.rate_hz]
    if not pieces:
        return [Segment(run, None, slice(None))]
    cuts = [0, *np.searchsorted(time_s, [piece[0] for piece in pieces[1:]]), len(time_s)]
    return [
        Segment(
            run,
            part=index + 1 if len(pieces) > 1 else None,
            fields=slice(cuts[index], cuts[index + 1]),
            offset_s=offset_s,
            rate=rate,
            eeg_file=name,
            eeg_s=(offset_s + rate * start_s, offset_s + rate * end_s),
        )
        for index, (start_s, end_s, offset_s, rate, name) in enumerate(pieces)
    ]


def share_eeg(segments: Sequence[Segment], pauses_s: Floats, duration_s: float) -> list[Segment]:
    """Give the segments of one EEG file the EEG around them too, as far as a pause.

    What lies between two segments is divided half-way.
    """
    filmed = sorted(((s.eeg_s, s) for s in segments if s.eeg_s), key=lambda pair: pair[0])
    halfway_s = [(before[1] + after[0]) / 2 for (before, _), (after, _) in pairwise(filmed)]
    halfway_s = [0.0, *halfway_s, duration_s]
    unbroken_s = np.concatenate([[0], np.sort(pauses_s), [duration_s]])
    middles_s = [(start_s + end_s) / 2 for (start_s, end_s), _ in filmed]
    between = np.searchsorted(np.sort(pauses_s), middles_s)
    shared = []
    for index, ((start_s, end_s), segment) in enumerate(filmed):
        first_s, last_s = unbroken_s[between[index] : between[index] + 2]
        if index > 0 and between[index - 1] == between[index]:
            first_s = max(first_s, min(halfway_s[index], start_s))
        if index + 1 < len(filmed) and between[index + 1] == between[index]:
            last_s = min(last_s, max(halfway_s[index + 1], end_s))
        shared.append(replace(segment, eeg_s=(float(first_s), float(last_s))))
    return shared


def motion_events(segment: Segment, events: pd.DataFrame) -> pd.DataFrame:
    """Those of the `run_events` in it, from its first field and at the pace of the EEG's clock."""
    first_s, period_s = segment.time_s[0], 1 / segment.run.rate_hz
    events = events[events["time_s"].between(first_s, segment.time_s[-1] + period_s, "left")]
    events = events.assign(onset=(events["time_s"] - first_s) * segment.rate)
    return _finish(events, segment.run.rate_hz / segment.rate)


def eeg_events(
    segment: Segment, events: pd.DataFrame, cut: mne.io.BaseRaw, first_s: float
) -> pd.DataFrame:
    """With the file's own, from the first sample of `cut`, which lies `first_s` into the file."""
    events = events[segment.run.timeline.eeg_file(events["time_s"]) == segment.eeg_file]
    marks = cut.annotations[cut.annotations.description != PAUSE]
    recorded = pd.DataFrame(
        {
            "onset": marks.onset - cut.first_time,
            "duration": marks.duration,
            # MNE leaves out of epochs whatever begins with BAD, so those keep their names.
            "trial_type": [
                text if text.lower().startswith("bad") else f"marker/{text}"
                for text in map(public_text, marks.description)
            ],
        }
    )
    events = pd.concat([events.assign(onset=events["eeg_s"] - first_s), recorded])
    return _finish(events[events["onset"].between(0, last_sample_s(cut))], cut.info["sfreq"])


def run_events(run: ExportRun, subject: str) -> pd.DataFrame:
    """With `time_s` on the first camera's clock, `eeg_s` on the EEG file's, and the trial's row.

    The reason for a correction is left out, as it is free text.
    """
    events = trial_events(run.trials, run.moves).drop(columns="eeg_file")
    events = events.rename(columns={"name": "trial_type", "duration_s": "duration"})
    rows = run.trials.filter(list(TRIAL_COLUMNS)).astype({"trial": "Int64"})
    if "trigger" in rows:
        rows["trigger"] = rows["trigger"].map(public_text, na_action="ignore")
    log = run.trials.drop(columns=[*COLUMNS, *EMG_COLUMNS], errors="ignore")
    taken = {name: f"log_{name}" for name in (*events, "onset", "sample", "value", "HED")}
    rows = rows.join(public_columns(log, subject).rename(columns=taken))
    events = events.merge(rows, on="trial", how="left")
    start_s, end_s = run.timeline.uncertain_s.reshape(-1, 2).clip(0, run.track.time_s[-1]).T
    doubts = pd.DataFrame(
        {
            "time_s": start_s,
            "eeg_s": run.timeline.to_eeg(start_s),
            "duration": end_s - start_s,
            "trial_type": "BAD_timing",
        }
    )
    return pd.concat([events, doubts], ignore_index=True)


def _finish(events: pd.DataFrame, sampling_hz: float) -> pd.DataFrame:
    events = events.assign(sample=(events["onset"] * sampling_hz).round().astype(int))
    columns = dict.fromkeys(["onset", "duration", "trial_type", "sample", *events])
    return events.sort_values("onset", kind="stable")[list(columns)].drop(
        columns=["time_s", "eeg_s"]
    )
