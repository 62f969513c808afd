"""The subjects in a data folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pollex.config.loading import for_subject, nearest
from pollex.config.settings import Settings
from pollex.dataset import naming
from pollex.dataset.subject import Subject, calibration_files, sort_subject
from pollex.errors import PollexError

DEMO_FOLDER = "demo"
_DEEPEST = 4  # run/calibration/cam1/01.png, under a subject


def subject_names(settings: Settings) -> list[str]:
    """Every folder that is a subject's, whether or not `subjects` chooses it."""
    names = [
        path.name
        for path in _entries(settings.data_dir)
        if path.is_dir() or not path.exists()  # a broken link may be a disk that is not mounted
        if path.name != DEMO_FOLDER and not naming.is_named(path, settings.files.calibration)
    ]
    return sorted(names, key=naming.natural_order)


def find_subjects(settings: Settings, planned: Iterable[Path] = ()) -> dict[str, Subject]:
    """The chosen subjects with their files. `planned` files count as if they were there.

    Raises only for faults of the config. A subject's own faults are in its `problems`.
    """
    root = settings.data_dir
    expected = set(planned)
    names = sorted({path.relative_to(root).parts[0] for path in expected})
    names = names or subject_names(settings)
    if not names:
        state = "holds no subject's folder" if root.is_dir() else "does not exist"
        raise PollexError(
            f"data_dir {root} {state}. Point it at the folder that has one folder for each subject."
        )
    chosen = {_folder_name(name, names, "subjects", root) for name in settings.subjects}
    overridden = {_folder_name(key, names, "overrides", root): key for key in settings.overrides}
    top = _entries(root)
    shared = [
        file
        for entry in calibration_files(root, top, settings.files)
        for file in _files(entry, _DEEPEST)
    ]
    subjects = {}
    for name in filter(lambda name: not chosen or name in chosen, names):
        folder = root / name
        files = set(_files(folder, _DEEPEST)) - {folder}
        files |= {path for path in expected if folder in path.parents}
        own = for_subject(settings, overridden.get(name, name))
        subject = sort_subject(folder, sorted(files), shared, own)
        subjects[subject.name] = subject
        subject.problems.extend(_unreadable(subject, expected))
    return subjects


def _folder_name(typed: str, names: list[str], key: str, root: Path) -> str:
    alike = [name for name in names if naming.folded(name) == naming.folded(typed)]
    if typed in names or len(alike) == 1:
        return typed if typed in names else alike[0]
    raise PollexError(
        f"{key} names {typed}, but {root} has no such subject."
        + (nearest(typed, names) or f" Correct it, or take it out of {key}.")
    )


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not naming.is_hidden(path.name))
    except OSError:
        return []


def _files(path: Path, depth: int) -> Iterator[Path]:
    if not path.is_dir() or path.suffix.lower() in naming.EEG_SUFFIXES:  # .mff is a folder
        yield path
    elif depth:
        for entry in _entries(path):
            yield from _files(entry, depth - 1)


def _unreadable(subject: Subject, planned: set[Path]) -> Iterator[str]:
    used = [(subject.name, path) for path in subject.calibration]
    if subject.settings.classifier.model:
        used.append((subject.name, subject.settings.classifier.model))
    for run in subject.runs.values():
        files = [*run.videos["cam1"], *run.videos["cam2"], *run.calibration]
        files += filter(None, (run.eeg, run.labels, run.corrections))
        used += [(f"{subject.name}/{run.name}", path) for path in files]
    for place, path in used:
        if path in planned:
            continue
        if not os.access(path, os.R_OK) or not (path.is_file() or path.is_dir()):
            yield f"{place}: {path} cannot be read. Check the path, its link and its permissions."
        elif path.is_file() and not path.stat().st_size:
            yield f"{place}: {path.name} is empty. Copy it again from its source, or remove it."
