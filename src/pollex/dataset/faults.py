"""Faults of a subject's files that their names do not show, found before any job starts."""

import filecmp
import os
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

from pollex.dataset.subject import Subject

MIN_VIDEO_BYTES = 1_000_000  # a smaller file is no recording, and fails for that


def content_problems(subject: Subject, entries: Sequence[Path]) -> Iterator[str]:
    """`entries` are the subject's folder and what lies directly in it: each may be a run."""
    places = {path: subject.name for path in entries if not os.path.isfile(path)}  # noqa: PTH113
    places |= dict.fromkeys(subject.calibration, subject.name)
    if model := subject.settings.classifier.model:
        places[model] = subject.name
        if model.resolve().is_relative_to(subject.settings.results_dir.resolve()):
            yield (
                f"{subject.name}: the model {model} lies among the results, which a rerun "
                "replaces. Copy it elsewhere, and name the copy under classifier.model."
            )
    for run in subject.runs.values():
        places |= dict.fromkeys(run.files, f"{subject.name}/{run.name}")
    sidecars = {path for run in subject.runs.values() for path in run.eeg_sidecars}
    for path, place in places.items():
        if fault := file_fault(path, may_be_empty=path in sidecars):
            yield f"{place}: {fault}"
    yield from _copied_videos(subject)


def file_fault(path: Path, *, may_be_empty: bool = False) -> str:
    """Why a file or folder cannot be used; empty if it can."""
    if not os.access(path, os.R_OK) or not (path.is_file() or os.access(path, os.X_OK)):
        return f"{path} cannot be read. Check the path, its link and its permissions."
    if path.is_file() and not path.stat().st_size and not may_be_empty:
        return f"{path.name} is empty. Copy it again from its source, or remove it."
    return ""


def _copied_videos(subject: Subject) -> Iterator[str]:
    """A run that was copied would count twice, and be decoded from its own copy."""
    videos = {
        part.parent.resolve() / part.name: f"{run.name}/{part.name}"
        for run in subject.runs.values()
        for parts in run.videos.values()
        for part in parts
        if not file_fault(part) and part.stat().st_size > MIN_VIDEO_BYTES
    }
    for first, second in combinations(videos, 2):
        if filecmp.cmp(first, second, shallow=False):
            yield (
                f"{subject.name}: {videos[first]} and {videos[second]} are the same video. "
                "Replace the one that is wrong, or move the copy away."
            )
            return
