"""The subjects in a data folder."""

# Path.is_dir raises for a link into a folder that may not be read, and would stop all subjects.
# ruff: noqa: PTH112, PTH113

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from pollex.config.loading import nearest
from pollex.config.settings import Settings
from pollex.dataset import faults, naming
from pollex.dataset.layout import Folder, sort_subject
from pollex.dataset.participants import read_participants
from pollex.dataset.subject import Subject
from pollex.errors import PollexError
from pollex.text import folded

DEMO_FOLDER = "demo"
_DEEPEST = 5  # session/run/calibration/cam1/01.png, under a subject


def subject_names(settings: Settings) -> list[str]:
    """Every folder in `data_dir` that is a subject's, whether or not the config chooses it."""
    return [
        path.name
        for path in _entries(settings.data_dir)
        if not os.path.isfile(path)  # a broken link may be a disk that is not mounted
        if path.name != DEMO_FOLDER and not naming.is_named(path, settings.files.calibration)
    ]


def find_subjects(settings: Settings, planned: Iterable[Path] = ()) -> dict[str, Subject]:
    """The subjects that the config chooses, with their files, by name.

    Parameters
    ----------
    settings
        The dataset's.
    planned
        Files under `data_dir` that are yet to be made. If given, only their subjects are found.

    Raises
    ------
    PollexError
        For a fault of the whole dataset. Others are in a subject's or a run's `problems`.
    """
    root = settings.data_dir
    expected = {path for file in planned for path in (file, *file.parents) if root in path.parents}
    names = sorted(path.name for path in expected if path.parent == root and not path.suffix)
    names = names or subject_names(settings)
    if not names:
        state = "holds no subject's folder that can be read" if root.is_dir() else "does not exist"
        raise PollexError(
            f"data_dir {root} {state}. Point it at the folder that has one folder for each subject."
        )
    chosen = {_folder_name(name, names, "subjects", root) for name in settings.subjects}
    for key in settings.overrides:
        _folder_name(key.partition("/")[0], names, "overrides", root)
    shared = [path for path in _entries(root) if path.name not in (*names, DEMO_FOLDER)]
    dataset = _sort_entries(root, shared, _DEEPEST, ())
    participants = read_participants(dataset.files, names)

    subjects = {}
    for name in filter(lambda name: not chosen or name in chosen, names):
        folder, row = _scan(root / name, _DEEPEST, expected), participants.rows.get(name, {})
        own = settings.model_copy(update={"hand": row["hand"]}) if row.get("hand") else settings
        if subject := sort_subject(folder, dataset, own, row):
            subjects[subject.name] = subject
            subject.findings.extend(participants.findings(name))
            if "hand" in row:  # an override wins over the table
                row["hand"] = subject.settings.hand or ""
            if not expected:
                faults.check_contents(subject, folder.path)
    if not subjects:
        raise PollexError("The config skips every subject. Take skip off those that you want.")
    if not expected:
        faults.note_copied_eeg(subjects.values())
    return subjects


def _folder_name(typed: str, names: list[str], key: str, root: Path) -> str:
    if typed in names:
        return typed
    if len(alike := [name for name in names if folded(name) == folded(typed)]) == 1:
        return alike[0]
    raise PollexError(
        f"{key} names {typed}, but {root} has no such subject."
        + (nearest(typed, names) or f" Correct it, or take it out of {key}.")
    )


def _entries(folder: Path, expected: Collection[Path] = ()) -> list[Path]:
    """What lies in a folder, or is expected to, in natural order."""
    names = {path.name for path in expected if path.parent == folder}
    if os.path.isdir(folder) and os.access(folder, os.R_OK | os.X_OK):
        names.update(name for name in os.listdir(folder) if not naming.is_hidden(name))  # noqa: PTH208
    return [folder / name for name in sorted(names, key=naming.natural_order)]


def _scan(path: Path, depth: int, expected: Collection[Path]) -> Folder:
    return _sort_entries(path, _entries(path, expected) if depth else [], depth, expected)


def _sort_entries(
    path: Path, entries: list[Path], depth: int, expected: Collection[Path]
) -> Folder:
    folder = Folder(path)
    for entry in entries:
        is_folder = os.path.isdir(entry) or any(each.parent == entry for each in expected)
        if is_folder and entry.suffix.lower() != ".mff":  # EGI's recording is a folder
            folder.folders.append(_scan(entry, depth - 1, expected))
        else:
            folder.files.append(entry)
    return folder
