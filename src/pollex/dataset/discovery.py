"""The subjects in a data folder."""

# Path.is_dir raises for a link into a folder that may not be read, and would stop all subjects.
# ruff: noqa: PTH112, PTH113

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pollex.config.loading import for_subject, nearest
from pollex.config.settings import Settings
from pollex.dataset import naming
from pollex.dataset.faults import content_problems
from pollex.dataset.subject import Subject, calibration_files, sort_subject
from pollex.errors import PollexError

DEMO_FOLDER = "demo"
_DEEPEST = 4  # run/calibration/cam1/01.png, under a subject


def subject_names(settings: Settings) -> list[str]:
    """Every folder that is a subject's, whether or not `subjects` chooses it."""
    names = [
        path.name
        for path in _entries(settings.data_dir)
        if not os.path.isfile(path)  # a broken link may be a disk that is not mounted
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
        state = "holds no subject's folder that can be read" if root.is_dir() else "does not exist"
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
        if not expected:
            subject.problems.extend(content_problems(subject, [folder, *_entries(folder)]))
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
    if not os.path.isdir(folder) or not os.access(folder, os.R_OK | os.X_OK):
        return []
    return sorted(path for path in folder.iterdir() if not naming.is_hidden(path.name))


def _files(path: Path, depth: int) -> Iterator[Path]:
    if not os.path.isdir(path) or path.suffix.lower() in naming.EEG_SUFFIXES:  # .mff is a folder
        yield path
    elif depth:
        for entry in _entries(path):
            yield from _files(entry, depth - 1)
