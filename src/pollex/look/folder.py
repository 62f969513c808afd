"""From a folder on the command line to its runs, and to the place of their page."""

import os
from pathlib import Path

from pollex.config.settings import Settings
from pollex.dataset.discovery import find_subjects, subject_names
from pollex.dataset.subject import Run
from pollex.errors import PollexError

LOOK_FOLDER = "look"


def project_of(folder: Path) -> Path:
    """The project in whose folder the absolute `folder` lies, or else the working folder."""
    for above in folder.parents:
        has_data = (above / "Snakefile").is_file() or folder.is_relative_to(above / "data")
        if has_data and (above / "config.yaml").is_file():
            return above
    return Path()


def runs_in(folder: Path, settings: Settings) -> tuple[str, list[Run]]:
    """The subject's name, and its runs that lie in the absolute `folder`.

    Inside `data_dir` they have their overrides, and the EEG of their subject. Any other folder is
    taken as a subject of its own.
    """
    if not folder.is_dir():
        raise PollexError(f"{folder} is not a folder. Name the one that holds a run's videos.")
    subjects = [settings.data_dir / name for name in subject_names(settings)]
    above = [folder, *folder.parents]
    owners = [own for own in subjects if own.is_dir() and any(map(own.samefile, above))]
    update = {"subjects": (owners[0].name,)} if owners else {"subjects": (folder.name,)}
    alone = {} if owners else {"data_dir": folder.parent, "overrides": {}}
    (subject,) = find_subjects(settings.model_copy(update=update | alone)).values()
    own = (owners or [folder])[0].resolve()
    runs = [
        run
        for run in subject.runs.values()
        if own == folder.resolve() or (own / run.name).resolve().is_relative_to(folder.resolve())
    ]
    if not runs:
        raise PollexError(f"{folder} holds no run. Name a folder with {settings.files.cam1} in it.")
    return subject.name, runs


def page_path(chosen: Path | None, name: str, folder: Path, settings: Settings) -> Path:
    """Where to write: never among the data, nor among the results that people share."""
    page = chosen or Path(LOOK_FOLDER, f"{name.replace('/', '_')}.html").absolute()
    taken = {"data": (folder, settings.data_dir), "results": (settings.results_dir,)}
    for kind, folders in taken.items():
        if any(page.resolve().is_relative_to(each.resolve()) for each in folders):
            raise PollexError(
                f"{os.path.relpath(page)} would lie among the {kind}, and it shows whole frames. "
                "Name another place with -o."
            )
    return page
