"""events.tsv: each pulse and each move, with its trial's row."""

import mne
import pandas as pd

from pollex.eeg.annotations import trial_events
from pollex.eeg.read import PAUSE
from pollex.export.bids.stretches import Stretch
from pollex.export.run import ExportRun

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
    "reason": {"Description": "The reason that corrections.csv gives."},
}
SIDECAR = {
    "trial_type": {
        "Description": "pulse/<status>: the lamp lit. move/<from>-<to>: the move of an ok trial, "
        "from onset to offset. other_move/<status>: any other move; if it was hidden, its times "
        "only bound it. Those of a corrected trial "
        "end in /corrected. BAD_timing: the video's time is in doubt. marker/<text> and other BAD "
        "events: as the EEG file had them."
    },
    "sample": {"Description": "The sample nearest to the onset, counted from 0."},
    **TRIAL_COLUMNS,
}


def motion_events(stretch: Stretch) -> pd.DataFrame:
    """Counted from the stretch's first field, at the pace of the EEG's clock."""
    events = _run_events(stretch.run)
    first_s, period_s = stretch.time_s[0], 1 / stretch.run.rate_hz
    events = events[events["time_s"].between(first_s, stretch.time_s[-1] + period_s, "left")]
    events = events.assign(onset=(events["time_s"] - first_s) * stretch.rate)
    return _finish(events, stretch.run.rate_hz / stretch.rate)


def eeg_events(stretch: Stretch, cut: mne.io.BaseRaw, first_s: float) -> pd.DataFrame:
    """Counted from the first sample of `cut`, which lies `first_s` into its file."""
    events = _run_events(stretch.run)
    marks = cut.annotations[cut.annotations.description != PAUSE]
    recorded = pd.DataFrame(
        {
            "onset": marks.onset - cut.first_time,
            "duration": marks.duration,
            # MNE leaves out of epochs whatever begins with BAD, so those keep their names.
            "trial_type": [
                text if text.lower().startswith("bad") else f"marker/{text}"
                for text in marks.description
            ],
        }
    )
    events = pd.concat([events.assign(onset=events["eeg_s"] - first_s), recorded])
    return _finish(events[events["onset"].between(0, cut.times[-1])], cut.info["sfreq"])


def _run_events(run: ExportRun) -> pd.DataFrame:
    """With `time_s` on camera 1's clock and `eeg_s` on the EEG file's."""
    events = trial_events(run.trials, run.moves).merge(
        run.trials[list(TRIAL_COLUMNS)].astype({"trial": "Int64"}), on="trial", how="left"
    )
    events = events.rename(columns={"name": "trial_type", "duration_s": "duration"})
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
    columns = ["onset", "duration", "trial_type", "sample", *TRIAL_COLUMNS]
    return events.sort_values("onset", kind="stable")[columns]
