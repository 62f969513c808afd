"""One subject's folder, sorted into runs."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from pollex.config.files import FileSettings
from pollex.config.settings import Settings
from pollex.dataset import naming
from pollex.errors import PollexError

CAMERAS = ("cam1", "cam2")
ONLY_RUN = "run-1"
SIMULATED_NOTE = "simulated.txt"
# Folders of these names stand beside the subjects' and the runs' in the results.
RESERVED_NAMES = frozenset({"bids", "demo", "export", "figures", "logs", "outdated", "work"})

Found = TypeVar("Found")


@dataclass(frozen=True)
class Run:
    name: str
    videos: dict[str, list[Path]]  # each camera's parts
    eeg: Path | None
    eeg_sidecars: list[Path]
    labels: Path | None
    corrections: Path | None
    calibration: list[Path]  # the run's own; empty where it uses the subject's

    @property
    def files(self) -> list[Path]:
        videos = [part for parts in self.videos.values() for part in parts]
        single = filter(None, (self.eeg, self.labels, self.corrections))
        return [*videos, *single, *self.eeg_sidecars, *self.calibration]


@dataclass(frozen=True)
class Subject:
    name: str
    settings: Settings
    runs: dict[str, Run]
    calibration: list[Path]  # the subject's own, or else the dataset's
    simulated: bool
    problems: list[str]  # anything here keeps this subject, and no other, from being processed
    unused: list[Path]  # files with no role, from the subject's folder

    @property
    def has_eeg(self) -> bool:
        return any(run.eeg for run in self.runs.values())


def sort_subject(
    folder: Path, files: Sequence[Path], shared_calibration: list[Path], settings: Settings
) -> Subject:
    """Give each file under `folder` its role. Never raises: faults become `problems`."""
    patterns = settings.files
    beside = [path for path in files if path.parent == folder]
    calibration = calibration_files(folder, files, patterns) or shared_calibration
    problems = _name_problems(folder.name, folder.name)
    runs = {}
    for name, run_folder in _run_folders(folder, files, patterns, problems).items():
        sorter = _RunSorter(f"{folder.name}/{name}", patterns, problems)
        runs[name] = run = sorter.sort(name, run_folder, files, beside, run_folder != folder)
        if not run.calibration and not calibration:
            sorter.complain(
                f"there is no calibration. Put {patterns.calibration}.toml, or a folder "
                f"{patterns.calibration} with the board's videos, in the subject's folder."
            )
    if not runs:
        problems.append(
            f"{folder.name}: {folder} holds no video. Put {patterns.cam1} and {patterns.cam2} in "
            "it or in a folder for each run, or leave it out under subjects in the config."
        )
    simulated = folder / SIMULATED_NOTE in beside
    if odd := [path for path in (folder, *files, *calibration) if not naming.is_plain(str(path))]:
        problems = [
            f"{str(odd[0])!r} has {{braces}} or an unprintable sign in its name. Rename it."
        ]
    used = {folder / SIMULATED_NOTE, *calibration}.union(*(run.files for run in runs.values()))
    unused = [path.relative_to(folder) for path in files if path not in used]
    return Subject(
        _results_name(folder.name), settings, runs, calibration, simulated, problems, unused
    )


def calibration_files(folder: Path, files: Sequence[Path], patterns: FileSettings) -> list[Path]:
    """Those of `files` that are, or lie inside, the calibration of `folder` itself."""
    depth = len(folder.parts)
    return [p for p in files if naming.is_named(Path(p.parts[depth]), patterns.calibration)]


def _run_folders(
    folder: Path, files: Sequence[Path], patterns: FileSettings, problems: list[str]
) -> dict[str, Path]:
    """A run is a folder with a camera's video, or with other files that only a run has."""
    contents: dict[Path, list[Path]] = defaultdict(list)
    for path in set(files) - set(calibration_files(folder, files, patterns)):
        if folder in (path.parent, path.parent.parent):
            contents[path.parent].append(path)
    runs = {
        place.name: place
        for place in sorted(contents, key=lambda place: naming.natural_order(place.name))
        if place != folder and _looks_like_run(contents[place], patterns)
    }
    videos = naming.with_suffix(contents[folder], naming.VIDEO_SUFFIXES)
    if not runs:
        return {ONLY_RUN: folder} if videos else {}
    own = (f"{patterns.cam1}*", f"{patterns.cam2}*")
    stray = [path for path in videos if any(naming.is_named(path, name) for name in own)]
    stray += [
        path
        for path in naming.with_suffix(contents[folder], naming.TABLE_SUFFIXES)
        if any(naming.resembles(path, name) for name in (patterns.labels, patterns.corrections))
    ]
    problems.extend(
        f"{folder.name}: {path.name} lies beside the run folders. Move it into its run's folder."
        for path in sorted(stray)
    )
    return runs


def _looks_like_run(paths: list[Path], patterns: FileSettings) -> bool:
    names = (patterns.eeg, patterns.labels)
    data = naming.with_suffix(paths, naming.EEG_SUFFIXES | naming.TABLE_SUFFIXES)
    return bool(naming.with_suffix(paths, naming.VIDEO_SUFFIXES)) or any(
        naming.is_named(path, name) for path in data for name in names
    )


def _results_name(name: str) -> str:
    """Even a subject that is refused for its name needs a folder, for its log."""
    if not naming.is_plain(name):
        return quote(os.fsencode(name))
    return f"{name} (refused)" if naming.folded(name) in RESERVED_NAMES else name


def _name_problems(name: str, place: str) -> list[str]:
    if naming.folded(name) in RESERVED_NAMES:
        return [f"{place}: the results use the name {name!r} for themselves. Rename the folder."]
    return []


@dataclass(frozen=True)
class _RunSorter:
    place: str
    patterns: FileSettings
    problems: list[str]

    def complain(self, message: str) -> None:
        self.problems.append(f"{self.place}: {message}")

    def attempt(self, find: Callable[..., Found], *arguments: object) -> Found | None:
        try:
            return find(*arguments)
        except PollexError as error:
            self.complain(str(error))
            return None

    def sort(
        self, name: str, folder: Path, files: Sequence[Path], beside: list[Path], nested: bool
    ) -> Run:
        self.problems.extend(_name_problems(name, self.place))
        inside = [path for path in files if folder in path.parents] if nested else []
        own = [path for path in inside if path.parent == folder] if nested else beside
        videos = {camera: self.attempt(self._video, own, camera) or [] for camera in CAMERAS}
        if shared := set(videos["cam1"]) & set(videos["cam2"]):
            self.complain(
                f"{min(shared).name} fits both cameras. Narrow files.cam1 and files.cam2."
            )
        eeg = self.attempt(self._eeg, own, beside)
        neighbours = [path for path in files if eeg and path.parent == eeg.parent]
        return Run(
            name=name,
            videos=videos,
            eeg=eeg,
            eeg_sidecars=naming.with_suffix(neighbours, naming.EEG_SIDECAR_SUFFIXES),
            labels=self.attempt(self._table, own, "labels"),
            corrections=self.attempt(self._table, own, "corrections"),
            calibration=calibration_files(folder, inside, self.patterns),
        )

    def _video(self, paths: list[Path], camera: str) -> list[Path]:
        pattern = getattr(self.patterns, camera)
        if parts := naming.camera_parts(paths, pattern):
            return parts
        present = ", ".join(path.name for path in paths[:8]) or "nothing"
        raise PollexError(
            f"no video is named {pattern} (the folder holds {present}). "
            f"Add it, or give its name under files.{camera}."
        )

    def _table(self, paths: list[Path], role: str) -> Path | None:
        pattern = getattr(self.patterns, role)
        found = naming.table_file(paths, pattern)
        tables = naming.with_suffix(paths, naming.TABLE_SUFFIXES | naming.WORKBOOK_SUFFIXES)
        if not found and (near := [path for path in tables if naming.resembles(path, pattern)]):
            raise PollexError(
                f"{near[0].name} looks like {role} but is not named {pattern}. "
                f"Rename it, give its name under files.{role}, or move it away."
            )
        return found

    def _eeg(self, own: list[Path], beside: list[Path]) -> Path | None:
        pattern = self.patterns.eeg
        found = naming.eeg_file(own, pattern) or naming.eeg_file(beside, pattern)
        unnamed = naming.with_suffix([*own, *beside], naming.EEG_SUFFIXES - {".gz"})
        if not found and unnamed:
            raise PollexError(
                f"{unnamed[0].name} looks like EEG but is not named {pattern}. "
                "Give its name under files.eeg, or move it away."
            )
        return found
