"""The marker's path as Motion-BIDS."""

from pathlib import Path

import pandas as pd

from pollex.export.bids.events import motion_events
from pollex.export.bids.files import write_json, write_tsv
from pollex.export.bids.names import TASK
from pollex.export.bids.stretches import Stretch
from pollex.export.run import MARKER

TRACKING_SYSTEM = "pollex"
FRAME = "export"
CHANNELS = pd.DataFrame(
    [
        *(
            [f"{MARKER}_{axis}", axis, "POS", MARKER, "mm", FRAME, "Not smoothed."]
            for axis in "xyz"
        ),
        ["latency", None, "LATENCY", None, "s", None, "From acq_time, on the EEG's clock."],
        ["eeg_time", None, "MISC", None, "s", None, "From the first sample of the paired EEG."],
        ["camera_time", None, "MISC", None, "s", None, "The time_s of positions.csv."],
        ["filled", None, "MISC", MARKER, None, None, "1 where a short gap was interpolated."],
    ],
    columns=[
        "name",
        "component",
        "type",
        "tracked_point",
        "units",
        "reference_frame",
        "description",
    ],
)


def write_motion(folder: Path, stem: str, stretch: Stretch, eeg_first_s: float) -> Path:
    """Write the files of one stretch, whose paired EEG begins `eeg_first_s` into its file."""
    run, time_s = stretch.run, stretch.time_s
    samples = pd.DataFrame(run.track.xyz_mm[stretch.fields]).assign(
        latency=(time_s - time_s[0]) * stretch.rate,
        eeg_time=run.timeline.to_eeg(time_s) - eeg_first_s if run.timeline.eeg else None,
        camera_time=time_s,
        filled=run.track.filled[stretch.fields].astype(int),
    )
    path = folder / f"{stem}_motion.tsv"
    write_tsv(path, samples, header=False)
    write_tsv(folder / f"{stem}_channels.tsv", CHANNELS)
    write_tsv(folder / f"{stem}_events.tsv", motion_events(stretch))
    frame = {"Description": run.frame, "RotationRule": "right-hand"}
    write_json(folder / f"{stem}_channels.json", {"reference_frame": {"Levels": {FRAME: frame}}})
    # Both rates are by the EEG's clock: a reader that took the nominal one would drift from it.
    sampling_hz = run.rate_hz / stretch.rate
    write_json(
        path.with_suffix(".json"),
        {
            "TaskName": TASK,
            "TrackingSystemName": "Two video cameras, tracked and triangulated by pollex",
            "SamplingFrequency": sampling_hz,
            "SamplingFrequencyEffective": sampling_hz,
            "RecordingDuration": len(time_s) / sampling_hz,
            "MissingValues": "n/a",
            "TrackedPointsCount": 1,
            "MotionChannelCount": len(CHANNELS),
            **{f"{kind}ChannelCount": n for kind, n in CHANNELS["type"].value_counts().items()},
        },
    )
    return path
