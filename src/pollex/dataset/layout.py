"""Sort one subject's folder into sessions and runs, and give each file its role.

A run takes its videos and tables from its own folder. It takes the EEG and the calibration from
the nearest folder that has them: its own, its session's, its subject's, the dataset's.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from pollex.config.files import FileSettings
from pollex.config.loading import nearest, settings_for
from pollex.config.settings import Settings
from pollex.dataset import naming
from pollex.dataset.faults import file_fault
from pollex.dataset.keypoints import keypoint_files
from pollex.dataset.subject import SIMULATED_NOTE, CalibrationFiles, Run, Subject
from pollex.errors import PollexError
from pollex.text import folded

ONLY_RUN = "run-1"
# Folders and files of these names stand beside the subjects' and the runs' in the results.
RESERVED_NAME = re.compile(
    r"bids|cleaned|demo|export|figures|logs|outdated|work|.*\.(csv|fif|html|json|toml|yaml)",
    re.I,
)

Found = TypeVar("Found")


@dataclass(frozen=True)
class Folder:
    """What a folder holds, without what is hidden. A broken link counts as a file."""

    path: Path
    files: list[Path] = field(default_factory=list)
    folders: list["Folder"] = field(default_factory=list)

    def all_files(self) -> list[Path]:
        return [*self.files, *(path for folder in self.folders for path in folder.all_files())]

    def calibration(self, pattern: str) -> list[Path]:
        """The files that are, or lie inside, this folder's own calibration."""
        inside = [each for each in self.folders if naming.is_named(each.path, pattern)]
        beside = [path for path in self.files if naming.is_named(path, pattern)]
        return sorted([*beside, *(path for folder in inside for path in folder.all_files())])


@dataclass(frozen=True)
class _Level:
    """A subject, a session or a run."""

    place: str  # as under overrides: "sub-01/ses-1"
    folder: Folder
    settings: Settings


def sort_subject(
    folder: Folder, dataset: Folder, settings: Settings, participant: dict[str, str]
) -> Subject | None:
    """The subject in `folder`, or None if all of it is skipped. Faults become its `problems`.

    Parameters
    ----------
    folder
        The subject's.
    dataset
        The data folder, for a calibration that serves every subject.
    settings
        The dataset's.
    participant
        The subject's row of participants.tsv.
    """
    name = folder.path.name
    own = {k: v for k, v in settings.overrides.items() if folded(k.split("/")[0]) == folded(name)}
    settings = settings.model_copy(update={"overrides": own})
    top = _Level(name, folder, settings_for(settings, name))
    problems = _name_problems(top)
    found = list(_find_runs([top], settings, problems))
    chosen = [levels for levels in found if not levels[-1].settings.skip]
    if not chosen and (found or top.settings.skip):
        return None
    if not found:
        problems.append(
            f"{name}: {folder.path} holds no video. Put {top.settings.files.cam1} in it or in a "
            "folder for each run (within ses-1, ses-2, ... for sessions), or skip it in the config."
        )
    problems += _unknown_overrides(settings, [top, *(each for levels in found for each in levels)])

    calibrations: dict[str, CalibrationFiles] = {}
    runs = [_sort_run(levels, dataset, calibrations) for levels in chosen]
    files = folder.all_files()
    used = {path for run in runs for path in run.files}
    used |= {path for calibration in calibrations.values() for path in calibration.files}
    if odd := [path for path in (folder.path, *used) if not naming.is_plain(str(path))]:
        problems = [
            f"{str(min(odd))!r} has {{braces}}, <brackets> or an unprintable sign. Rename it."
        ]
    notes = {path for path in files if path.name == SIMULATED_NOTE}
    used |= notes
    return Subject(
        name=_results_name(name),
        settings=top.settings,
        runs={run.name: run for run in runs},
        sessions={
            run.session: levels[1 if run.session else 0].settings
            for run, levels in zip(runs, chosen, strict=True)
        },
        calibrations=calibrations,
        participant=participant,
        simulated=bool(notes),
        problems=problems,
        findings=[],
        unused=[p.relative_to(folder.path) for p in files if p not in used],
    )


def _find_runs(
    above: list[_Level], settings: Settings, problems: list[str]
) -> Iterator[list[_Level]]:
    """For each run in the last of `above`, the levels from the subject down to the run."""
    parent, patterns = above[-1], above[-1].settings.files

    def level(name: str, folder: Folder) -> _Level:
        place = f"{parent.place}/{name}"
        is_overridden = any(folded(key) == folded(place) for key in settings.overrides)
        return _Level(
            place, folder, settings_for(settings, place) if is_overridden else parent.settings
        )

    runs: list[list[_Level]] = []
    for folder in parent.folder.folders:
        child = level(folder.path.name, folder)
        if len(above) == 1 and _is_session(folder):
            runs += _find_runs([*above, child], settings, problems)
        elif _is_run(folder, patterns):
            runs.append([*above, child])
    # A disk that is not mounted, or a folder that may not be read, could hold a run.
    for path in [*(folder.path for folder in parent.folder.folders), *parent.folder.files]:
        is_skipped = level(path.name, parent.folder).settings.skip
        if not os.path.isfile(path) and os.path.lexists(path) and not is_skipped:  # noqa: PTH113
            problems += [f"{parent.place}: {fault}" for fault in [file_fault(path)] if fault]
    if runs:
        problems += [
            f"{parent.place}: {path.name} lies beside the run folders. "
            "Move it into its run's folder."
            for path in _files_of_a_run(parent.folder, patterns)
        ]
    elif len(above) > 1 and _is_run(parent.folder, patterns):
        runs = [above]  # a session that is its own only run
    elif len(above) == 1 and naming.with_suffix(parent.folder.files, naming.VIDEO_SUFFIXES):
        runs = [[*above, level(ONLY_RUN, parent.folder)]]
    yield from runs


def _is_session(folder: Folder) -> bool:
    return naming.matches(folder.path.name, "ses-*")


def _is_run(folder: Folder, patterns: FileSettings) -> bool:
    """A run is a folder with a video, or with other files that only a run has."""
    if naming.is_named(folder.path, patterns.calibration):
        return False
    data = naming.with_suffix(folder.files, naming.EEG_SUFFIXES | naming.TABLE_SUFFIXES)
    return bool(naming.with_suffix(folder.files, naming.VIDEO_SUFFIXES)) or any(
        naming.is_named(path, name) for path in data for name in (patterns.eeg, patterns.labels)
    )


def _files_of_a_run(folder: Folder, patterns: FileSettings) -> list[Path]:
    videos = naming.with_suffix(folder.files, naming.VIDEO_SUFFIXES)
    tables = naming.with_suffix(folder.files, naming.TABLE_SUFFIXES)
    cameras = (f"{patterns.cam1}*", f"{patterns.cam2}*", "cam[1-9]*")
    typed = (patterns.labels, patterns.corrections)
    return [
        *(path for path in videos if any(naming.is_named(path, name) for name in cameras)),
        *(path for path in tables if any(naming.resembles(path, name) for name in typed)),
        *(path for path in _logs(tables, patterns.log) if naming.is_named(path, patterns.log)),
    ]


def _sort_run(
    levels: Sequence[_Level], dataset: Folder, calibrations: dict[str, CalibrationFiles]
) -> Run:
    """The run at the last of `levels`. Its calibration is entered in `calibrations`."""
    run = levels[-1]
    files, patterns = run.folder.files, run.settings.files
    problems = _name_problems(run)

    def attempt(find: Callable[..., Found], *arguments: Any) -> Found | None:
        try:
            return find(*arguments)
        except PollexError as error:
            problems.append(f"{run.place}: {error}")
            return None

    videos = attempt(naming.camera_videos, files, patterns) or {}
    tracks = (attempt(keypoint_files, files, videos) if videos else None) or {}
    tables = [path for path in files if path not in tracks.values()]
    eeg_files, sidecars = attempt(_nearest_eeg, levels) or ([], [])
    owner = None
    if len(videos) != 1 and (found := attempt(_nearest_calibration, levels, dataset)):
        level, sources = found
        owner = level.place
        shared = calibrations.setdefault(owner, CalibrationFiles(sources, {}, level.settings))
        for camera in sorted({*shared.cameras, *videos}, key=naming.natural_order):
            shared.cameras.pop(camera, None)  # to keep them in order
            shared.cameras[camera] = level.settings.files.camera(camera)
    return Run(
        name=run.place.partition("/")[2],
        session=levels[1].folder.path.name if _is_in_session(levels) else "",
        settings=run.settings,
        videos=videos,
        tracks=tracks,
        eeg_files=eeg_files,
        eeg_sidecars=sidecars,
        labels=attempt(naming.table_file, tables, "labels", patterns.labels),
        corrections=attempt(naming.table_file, tables, "corrections", patterns.corrections),
        log=attempt(naming.table_file, _logs(tables, patterns.log), "log", patterns.log),
        calibration_owner=owner,
        problems=problems,
    )


def _is_in_session(levels: Sequence[_Level]) -> bool:
    return levels[1].folder is not levels[0].folder and _is_session(levels[1].folder)


def _logs(paths: Sequence[Path], pattern: str) -> list[Path]:
    """Those that may be meant as the log: not log.txt, which is notes, nor catalogue.csv."""
    tables = naming.with_suffix(paths, {".csv", ".tsv"} | naming.WORKBOOK_SUFFIXES)
    names = (pattern, f"{pattern}[!a-z]*", f"*[!a-z]{pattern}")
    found = [path for path in tables if any(naming.is_named(path, name) for name in names)]
    return found or [path for path in paths if naming.matches(path.name, pattern)]


def _nearest_eeg(levels: Sequence[_Level]) -> tuple[list[Path], list[Path]]:
    """The recordings, and the files beside them that they may refer to."""
    pattern = levels[-1].settings.files.eeg
    for level in reversed(levels):
        if found := naming.eeg_recordings(level.folder.files, pattern):
            beside = [path for path in level.folder.files if path not in found]
            return found, naming.with_suffix(beside, naming.EEG_SIDECAR_SUFFIXES)
        if unnamed := naming.with_suffix(level.folder.files, naming.EEG_SUFFIXES):
            raise naming.misnamed(unnamed[0], "eeg", pattern)
    return [], []


def _nearest_calibration(
    levels: Sequence[_Level], dataset: Folder
) -> tuple[_Level, list[Path]] | None:
    """Its owner and its files. The owner is the deepest level with files or settings of its own."""
    pattern = levels[-1].settings.files.calibration
    owner, files = levels[0], dataset.calibration(pattern)
    for level in levels:
        own = level.folder.calibration(pattern)
        if (own and own != files) or level.settings.calibration != owner.settings.calibration:
            owner, files = level, own or files
    if files:
        return owner, files
    for folder in [dataset, *(level.folder for level in levels)]:
        for path in [*folder.files, *(each.path for each in folder.folders if each.all_files())]:
            if naming.is_named(path, "*calib*") or naming.resembles(path, pattern):
                raise naming.misnamed(path, "calibration", pattern)
    return None


def _unknown_overrides(settings: Settings, levels: Sequence[_Level]) -> list[str]:
    places = {folded(level.place): level.place for level in levels}
    subject = levels[0].place
    return [
        f"{subject}: overrides names {key}, but there is no such session or run."
        + (nearest(key, places.values()) or " Correct it, or take it out of overrides.")
        for key in settings.overrides
        if folded(key) not in places
    ]


def _name_problems(level: _Level) -> list[str]:
    name = level.place.rpartition("/")[2]
    if naming.is_unwieldy(name):
        return [f"{level.place}: this name is too long, or repeats itself. Rename the folder."]
    if RESERVED_NAME.fullmatch(name):
        return [
            f"{level.place}: the results use the name {name!r} for themselves. Rename the folder."
        ]
    return []


def _results_name(name: str) -> str:
    """Even a subject that is refused for its name needs a folder, for its log."""
    if not naming.is_plain(name):
        return quote(os.fsencode(name))
    return f"{name} (refused)" if RESERVED_NAME.fullmatch(name) else name
