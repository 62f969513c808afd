"""Faults of a subject's files that their names do not show, found before any job starts."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path

from pollex.dataset.subject import Run, Subject
from pollex.findings import Finding

MIN_VIDEO_BYTES = 1_000_000  # a smaller file is no recording, and fails for that
SAMPLE_BYTES = 4096  # of EEG: a thousand values or more, which no two recordings share


def check_contents(subject: Subject, folder: Path) -> None:
    """Add to the problems of the subject in `folder`, and to those of its runs."""
    if fault := file_fault(folder):
        subject.problems[:] = [f"{subject.name}: {fault}"]
    shared = {path for each in subject.calibrations.values() for path in each.files}
    if model := subject.settings.classifier.model:
        shared.add(model)
        if model.resolve().is_relative_to(subject.settings.results_dir.resolve()):
            subject.problems.append(
                f"{subject.name}: the model {model} lies among the results, which a rerun "
                "replaces. Copy it elsewhere, and name the copy under classifier.model."
            )
    faults = [*filter(None, map(file_fault, sorted(shared))), *_copied_videos(subject)]
    subject.problems.extend(f"{subject.name}: {fault}" for fault in faults)
    for run in subject.runs.values():
        faults = [file_fault(path, may_be_empty=path in run.eeg_sidecars) for path in run.files]
        run.problems.extend(f"{subject.name}/{run.name}: {fault}" for fault in faults if fault)


def file_fault(path: Path, *, may_be_empty: bool = False) -> str:
    """Why a file or folder cannot be used; empty if it can."""
    if not os.access(path, os.R_OK) or not (path.is_file() or os.access(path, os.X_OK)):
        return f"{path} cannot be read. Check the path, its link and its permissions."
    if not path.stat().st_size and path.is_file() and not may_be_empty:
        return f"{path.name} is empty. Copy it again from its source, or remove it."
    return ""


def note_copied_eeg(subjects: Iterable[Subject]) -> None:
    """Give a finding to each subject whose EEG holds the same samples as another's."""
    owners: dict[bytes, dict[str, tuple[Subject, str]]] = defaultdict(dict)
    for subject in subjects:
        runs = [run for run in subject.runs.values() if not run.problems]
        files = {path: run.name for run in runs for path in _sample_files(run)}
        for path, run in files.items():
            if sample := _last_samples(path):
                owners[sample].setdefault(subject.name, (subject, f"{run}/{path.name}"))
    for copies in owners.values():
        for name, (subject, file) in copies.items():
            # The others go unnamed beyond a few, so that the message stays a sentence.
            if others := [other for other in list(copies)[:4] if other != name]:
                message = (
                    f"{file} holds the same samples as the EEG of {', '.join(others)}. One is a "
                    "copy, and would count twice in the group: replace it, or skip that subject."
                )
                subject.findings.append(Finding("copied_eeg", message))


def _sample_files(run: Run) -> Iterator[Path]:
    """Of each recording the largest file, which holds the samples whatever the format."""
    for recording in run.eeg_files:
        files = [recording, *(path for path in run.eeg_sidecars if path.stem == recording.stem)]
        files = [path for path in [*files, *recording.glob("*.bin")] if path.is_file()]
        if files:
            yield max(files, key=lambda path: path.stat().st_size)


def _last_samples(path: Path) -> bytes:
    """Bytes from the file's second half, so that a header with another name hides no copy."""
    size = path.stat().st_size
    if size < 8 * SAMPLE_BYTES:
        return b""
    with path.open("rb") as file:
        file.seek(-(1 << size.bit_length() - 2), os.SEEK_END)  # the same for a longer header
        sample = file.read(SAMPLE_BYTES)
    return sample if len(set(sample)) > 64 else b""  # flat signals and padding are alike anyway


def _copied_videos(subject: Subject) -> Iterator[str]:
    """A run that was copied would count twice, and be decoded from its own copy."""
    by_size: dict[int, dict[Path, str]] = defaultdict(dict)
    for run in subject.runs.values():
        for part in (part for parts in run.videos.values() for part in parts):
            if not file_fault(part) and (size := part.stat().st_size) > MIN_VIDEO_BYTES:
                by_size[size][part.parent.resolve() / part.name] = f"{run.name}/{part.name}"
    for videos in by_size.values():
        for first, second in combinations(videos, 2):
            if filecmp.cmp(first, second, shallow=False):
                yield (
                    f"{videos[first]} and {videos[second]} are the same video. "
                    "Replace the one that is wrong, or move the copy away."
                )
                return
