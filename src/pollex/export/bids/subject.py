"""One subject's folder of the BIDS dataset: a pair of EEG and motion files for each segment."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
import pandas as pd
from mne_bids import BIDSPath, update_sidecar_json, write_raw_bids

from pollex.config.eeg import CleaningSettings
from pollex.eeg import read
from pollex.eeg.channels import identify_channels
from pollex.eeg.epochs import EegFile, open_recording
from pollex.errors import PollexError
from pollex.export.bids import events
from pollex.export.bids.dataset import Participant, write_json, write_tsv
from pollex.export.bids.events import Segment
from pollex.export.bids.names import TASK, run_labels
from pollex.export.runs import FRAMES, MARKER, ExportRun

# A true date could identify the subject. BIDS marks a made-up one by a year up to 1925.
FIRST_DAY = datetime(1920, 1, 1, 12)
TRACKING_SYSTEM = "pollex"
CHANNEL_COLUMNS = "name component type tracked_point units reference_frame description".split()
TIME_CHANNELS = [
    ["latency", None, "LATENCY", None, "s", None, "From acq_time, on the EEG's clock."],
    ["eeg_time", None, "MISC", None, "s", None, "From the first sample of the paired EEG."],
    ["camera_time", None, "MISC", None, "s", None, "The time_s of positions.csv."],
    ["filled", None, "MISC", MARKER, None, None, "1 where a short gap was interpolated."],
]
PICTURE = "That camera's picture: origin at the top left, x to the right, y down."


@read.quiet()
def write_subject(
    folder: Path,
    name: str,
    label: str,
    runs: Sequence[ExportRun],
    files: Sequence[EegFile],
    hands: Mapping[str, str | None],
    columns: Mapping[str, str],
    sidecar: Mapping[str, object],
) -> Participant:
    """Fill the folder that becomes the dataset's sub-<label>.

    Parameters
    ----------
    name
        The subject's name in the results. It is written nowhere, and columns that hold it go.
    files
        The runs' EEG.
    hands
        The hand that moved in each run, where it was stated.
    columns
        The subject's row of participants.tsv.
    sidecar
        Entries for each eeg.json, such as Manufacturer.
    """
    labels = run_labels([run.name for run in runs])
    run_events = {run.name: events.run_events(run, name) for run in runs}
    segments = [segment for run in runs for segment in events.split_run(run)]
    days = {(segment.run.name, segment.part): day for day, segment in enumerate(segments)}
    scans: dict[Path, list[dict[str, str | None]]] = {}

    def write_pair(segment: Segment, raw: mne.io.BaseRaw | None) -> None:
        run, (session, number) = segment.run.name, labels[segment.run.name]
        home = folder / f"ses-{session}" if session else folder
        part = f"part{segment.part}" if segment.part else None
        path = BIDSPath(label, session, TASK, part, str(number))
        starts_s = _write_pair(home, path, segment, run_events[run], raw, sidecar)
        table = home / f"{BIDSPath(label, session).basename}_scans.tsv"
        for file, start_s in starts_s.items():
            start = FIRST_DAY + timedelta(days[run, segment.part], start_s)
            scans.setdefault(table, []).append(
                {
                    "filename": file.relative_to(home).as_posix(),
                    "acq_time": start.isoformat("T", "microseconds"),
                    "moving_hand": hands[run],
                }
            )

    for segment in segments:
        if not segment.eeg_s:
            write_pair(segment, None)
    for path in dict.fromkeys(file.path for file in files):
        uses = {key: file for file in files if file.path == path for key in file.keys}
        raws = {file.name: _described(open_recording(file), file) for file in uses.values()}
        of_run = {
            (key.removesuffix(f"/{file.eeg_file}"), file.eeg_file): raws[file.name]
            for key, file in uses.items()
        }
        own = [each for each in segments if (each.run.name, each.eeg_file) in of_run]
        whole = next(iter(raws.values()))
        for segment in events.share_eeg(own, read.pauses_s(whole), whole.duration):
            write_pair(segment, of_run[segment.run.name, segment.eeg_file])
    for table, rows in scans.items():
        write_tsv(table, pd.DataFrame(rows).sort_values("acq_time"))

    stated = set(hands.values())
    described = {key: events.FROM_LOG for own in run_events.values() for key in own}
    return Participant(
        label,
        stated.pop() if len(stated) == 1 else None,
        runs[0].simulated,
        dict(columns),
        {run: BIDSPath(label, ses, TASK, run=str(n)).basename for run, (ses, n) in labels.items()},
        {
            key: entry
            for key, entry in (described | events.SIDECAR).items()
            if key not in ("time_s", "eeg_s", "duration")
        },
    )


def _described(raw: mne.io.BaseRaw, file: EegFile) -> mne.io.BaseRaw:
    """Most formats call every channel EEG, and do not say which are bad."""
    cleaning: CleaningSettings = file.settings
    channels = identify_channels(raw.info, cleaning)
    if not channels.named("eeg"):
        raise PollexError(
            f"the EEG file of {file.name} has no EEG channel, and BIDS needs one. "
            "Check the file and cleaning.channel_types, or switch off export.bids."
        )
    table = channels.table.set_index("recorded_as")
    read_as_eeg = [kind == "eeg" for kind in raw.get_channel_types()]
    # Only the type changes: MNE would also take away the unit, and BrainVision then the scale.
    units = [channel["unit"] for channel in raw.info["chs"]]
    raw.set_channel_types(table["type"][read_as_eeg].to_dict(), on_unit_change="ignore")
    for channel, unit in zip(raw.info["chs"], units, strict=True):
        channel["unit"] = unit
    listed = table.index[table["name"].isin(channels.find(cleaning.bad_channels, "bad_channels"))]
    raw.info["bads"] = list(dict.fromkeys([*raw.info["bads"], *listed]))
    if isinstance(cleaning.line_hz, float):
        raw.info["line_freq"] = cleaning.line_hz
    return raw.rename_channels(table["given_as"].to_dict())


def _write_pair(
    folder: Path,
    name: BIDSPath,
    segment: Segment,
    run_events: pd.DataFrame,
    raw: mne.io.BaseRaw | None,
    sidecar: Mapping[str, object],
) -> dict[Path, float]:
    """Returns when each of the written recordings starts, in seconds from the EEG's start."""
    starts_s, first_s = {}, 0.0
    if raw is not None and segment.eeg_s:
        first, stop = raw.time_as_index(segment.eeg_s, use_rounding=True)
        first_s, last_s = np.array([first, stop - 1]) / raw.info["sfreq"]
        cut = raw.copy().crop(first_s, last_s)
        table = events.eeg_events(segment, run_events, cut, first_s)
        write_tsv(folder / "eeg" / f"{name.basename}_events.tsv", table)
        starts_s[_write_eeg(folder / "eeg", name, cut, sidecar)] = 0.0
    stem = name.basename.replace(f"_task-{TASK}", f"_task-{TASK}_tracksys-{TRACKING_SYSTEM}")
    write_tsv(folder / "motion" / f"{stem}_events.tsv", events.motion_events(segment, run_events))
    motion_file = _write_motion(folder / "motion", stem, segment, first_s)
    starts_s[motion_file] = segment.offset_s + segment.rate * segment.time_s[0] - first_s
    return starts_s


def _write_eeg(
    folder: Path, name: BIDSPath, raw: mne.io.BaseRaw, sidecar: Mapping[str, object]
) -> Path:
    """As BrainVision whatever the source, so no patient's name or date in a header comes along.

    MNE-BIDS would hold five copies of the samples. It gets the first few and describes them, and
    the file of samples is then written in chunks.
    """
    start = raw.copy().set_annotations(None).crop(0, min(1.0, read.last_sample_s(raw))).load_data()
    with TemporaryDirectory(dir=folder) as root:  # MNE-BIDS writes a whole dataset around it
        place = name.copy().update(root=root, datatype="eeg")
        written = write_raw_bids(start, place, format="BrainVision", allow_preload=True)
        # MNE-BIDS names the maker after the format, which here is not the amplifier's.
        facts = {"Manufacturer": "n/a", "RecordingDuration": read.last_sample_s(raw), **sidecar}
        update_sidecar_json(written.copy().update(extension=".json"), facts)
        for file in written.directory.iterdir():
            file.replace(folder / file.name)
    header = folder / written.fpath.name
    channels = mne.io.read_raw_brainvision(header).info["chs"]
    steps = [channel["cal"] * channel["range"] for channel in channels]
    with header.with_suffix(".eeg").open("wb") as samples:
        for first in range(0, raw.n_times, read.CHUNK_SAMPLES):
            chunk = raw.get_data(start=first, stop=first + read.CHUNK_SAMPLES)
            samples.write((chunk.T / steps).astype("<f4").tobytes())
    return header


def _write_motion(folder: Path, stem: str, segment: Segment, eeg_first_s: float) -> Path:
    """In mm, or else in each camera's pixels. The paired EEG begins `eeg_first_s` into its file."""
    run, time_s = segment.run, segment.time_s
    if run.track.scaled:
        paths, unit, frames = {MARKER: run.track.xyz_mm}, "mm", {"export": FRAMES[run.frame]}
    else:
        paths = {f"{MARKER}_{camera}": px for camera, px in run.track.views_px.items()}
        unit, frames = "pixel", dict.fromkeys(run.track.views_px, PICTURE)
    places = [
        [f"{name}_{axis}", axis, "POS", MARKER, unit, frame, "Not smoothed."]
        for (name, path), frame in zip(paths.items(), frames, strict=True)
        for axis in "xyz"[: path.shape[1]]
    ]
    channels = pd.DataFrame(places + TIME_CHANNELS, columns=CHANNEL_COLUMNS)
    is_paired = (run.timeline.eeg_file(time_s) == segment.eeg_file) & bool(segment.eeg_file)
    samples = pd.DataFrame(np.hstack(list(paths.values()))[segment.fields]).assign(
        latency=(time_s - time_s[0]) * segment.rate,
        eeg_time=np.where(is_paired, run.timeline.to_eeg(time_s) - eeg_first_s, np.nan),
        camera_time=time_s,
        filled=run.track.filled[segment.fields].astype(int),
    )
    path = folder / f"{stem}_motion.tsv"
    write_tsv(path, samples, header=False)
    write_tsv(folder / f"{stem}_channels.tsv", channels)
    levels = {k: {"Description": text, "RotationRule": "right-hand"} for k, text in frames.items()}
    write_json(folder / f"{stem}_channels.json", {"reference_frame": {"Levels": levels}})
    # Both rates are by the EEG's clock: a reader that took the nominal one would drift from it.
    sampling_hz = run.rate_hz / segment.rate
    write_json(
        path.with_suffix(".json"),
        {
            "TaskName": TASK,
            "TrackingSystemName": "Video, tracked by pollex",
            "SamplingFrequency": sampling_hz,
            "SamplingFrequencyEffective": sampling_hz,
            "RecordingDuration": len(time_s) / sampling_hz,
            "MissingValues": "n/a",
            "TrackedPointsCount": 1,
            "MotionChannelCount": len(channels),
            **{f"{kind}ChannelCount": n for kind, n in channels["type"].value_counts().items()},
        },
    )
    return path
