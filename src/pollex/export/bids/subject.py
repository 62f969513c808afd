"""One subject's folder of the BIDS dataset."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import pandas as pd
from mne_bids import BIDSPath, update_sidecar_json, write_raw_bids

from pollex.config.eeg import CleaningSettings
from pollex.eeg.channels import identify_channels
from pollex.eeg.read import pauses_s
from pollex.errors import PollexError
from pollex.export.bids.events import eeg_events
from pollex.export.bids.files import write_tsv
from pollex.export.bids.motion import TRACKING_SYSTEM, write_motion
from pollex.export.bids.names import TASK, run_indices
from pollex.export.bids.stretches import Stretch, share_eeg, split_run
from pollex.export.run import ExportRun

# A true date could identify the subject. BIDS marks a made-up one by a year up to 1925.
FIRST_DAY = datetime(1920, 1, 1, 12)

Recording = tuple[mne.io.BaseRaw, Sequence[str]]  # an EEG file, and the runs that it spans


def write_subject(
    folder: Path,
    label: str,
    runs: Sequence[ExportRun],
    recordings: Iterable[Recording],
    cleaning: CleaningSettings,
) -> None:
    """Fill `folder`, the dataset's sub-<label>, with a pair of recordings for each stretch."""
    folder.mkdir(parents=True)
    stretches = [stretch for run in runs for stretch in split_run(run)]
    pairs: list[tuple[Stretch, mne.io.BaseRaw | None]] = [
        (s, None) for s in stretches if not s.eeg_s
    ]
    for raw, names in recordings:
        _describe_channels(raw, cleaning)
        if "eeg" not in raw:
            raise PollexError(
                f"the EEG file of {', '.join(names)} has no EEG channel, and BIDS needs one. "
                "Check the file and cleaning.channel_types, or switch off export.bids."
            )
        own = [stretch for stretch in stretches if stretch.run.name in names]
        pairs += [(stretch, raw) for stretch in share_eeg(own, pauses_s(raw), raw.duration)]
    indices = run_indices([run.name for run in runs])
    pairs.sort(key=lambda pair: (indices[pair[0].run.name], pair[0].part or 0))

    scans = []
    for day, (stretch, eeg) in enumerate(pairs):
        name = BIDSPath(
            subject=label,
            task=TASK,
            acquisition=f"part{stretch.part}" if stretch.part else None,
            run=str(indices[stretch.run.name]),
        )
        scans += [
            {
                "filename": path.relative_to(folder).as_posix(),
                "acq_time": (FIRST_DAY + timedelta(day, start_s)).isoformat("T", "microseconds"),
                "source_run": stretch.run.name,
            }
            for path, start_s in _write_pair(folder, name, stretch, eeg).items()
        ]
    write_tsv(folder / f"sub-{label}_scans.tsv", pd.DataFrame(scans))


def _describe_channels(raw: mne.io.BaseRaw, cleaning: CleaningSettings) -> None:
    """Most formats call every channel EEG, and do not say which are bad."""
    channels = identify_channels(raw.info, cleaning)
    names = dict(zip(raw.ch_names, channels.table["name"], strict=True))
    read_as_eeg = channels.table[[kind == "eeg" for kind in raw.get_channel_types()]]
    kinds = dict(zip(read_as_eeg["recorded_as"], read_as_eeg["type"], strict=True))
    # Only the type changes: MNE would also take away the unit, and BrainVision then the scale.
    units = [channel["unit"] for channel in raw.info["chs"]]
    raw.set_channel_types(kinds, on_unit_change="ignore")
    for channel, unit in zip(raw.info["chs"], units, strict=True):
        channel["unit"] = unit
    bad = channels.find(cleaning.bad_channels, "bad_channels")
    raw.info["bads"] = [old for old, new in names.items() if new in bad or old in raw.info["bads"]]
    renamed = cleaning.rename_channels.values()
    raw.rename_channels({old: new for old, new in names.items() if new in renamed})
    if isinstance(cleaning.line_hz, float):
        raw.info["line_freq"] = cleaning.line_hz


def _write_pair(
    folder: Path, name: BIDSPath, stretch: Stretch, raw: mne.io.BaseRaw | None
) -> dict[Path, float]:
    """Returns when each of the written recordings starts, in seconds from the EEG's start."""
    starts_s, first_s = {}, 0.0
    if raw is not None and stretch.eeg_s:
        first, stop = raw.time_as_index(stretch.eeg_s, use_rounding=True)
        first_s = raw.times[first]
        cut = raw.copy().crop(first_s, raw.times[stop - 1])
        events = eeg_events(stretch, cut, first_s)
        starts_s[_write_eeg(folder, name, cut)] = 0.0
        write_tsv(folder / "eeg" / f"{name.basename}_events.tsv", events)
    stem = name.basename.replace(f"_task-{TASK}", f"_task-{TASK}_tracksys-{TRACKING_SYSTEM}")
    motion_file = write_motion(folder / "motion", stem, stretch, first_s)
    starts_s[motion_file] = stretch.offset_s + stretch.rate * stretch.time_s[0] - first_s
    return starts_s


def _write_eeg(folder: Path, name: BIDSPath, cut: mne.io.BaseRaw) -> Path:
    """As BrainVision whatever the source, so no patient's name or date in a header comes along."""
    (folder / "eeg").mkdir(exist_ok=True)
    with TemporaryDirectory(dir=folder) as root:  # MNE-BIDS writes a whole dataset around it
        written = write_raw_bids(
            cut.set_annotations(None).load_data(verbose="error"),
            name.copy().update(root=root, datatype="eeg"),
            format="BrainVision",
            allow_preload=True,
            verbose="error",
        )
        # MNE-BIDS names the maker after the format, which here is not the amplifier's.
        sidecar = written.copy().update(extension=".json")
        update_sidecar_json(sidecar, {"Manufacturer": "n/a"}, verbose="error")
        for file in written.directory.iterdir():
            file.replace(folder / "eeg" / file.name)
    return folder / "eeg" / written.fpath.name
