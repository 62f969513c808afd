"""A project as its config describes it: the user's subjects, or else the demo's."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pollex.config.loading import changed, load_settings
from pollex.config.settings import Settings
from pollex.dataset.discovery import DEMO_FOLDER, find_subjects, subject_names
from pollex.dataset.naming import VIDEO_SUFFIXES, is_hidden, is_plain, with_suffix
from pollex.dataset.subject import SIMULATED_NOTE, Subject
from pollex.errors import PollexError
from pollex.simulate.demo import DEMO_CONFIG, DEMO_FILES
from pollex.workflow import SHIPPED

CONFIG_NAME = "config.yaml"

Named = TypeVar("Named")


@dataclass(frozen=True)
class Project:
    settings: Settings
    subjects: dict[str, Subject]
    demo_files: tuple[Path, ...]  # to be simulated; empty for a user's data

    @property
    def unchosen(self) -> set[str]:
        """The subjects that `subjects` in the config leaves out. Their results stay as they are."""
        others = set(subject_names(self.settings)) - set(self.subjects)
        return others if self.settings.subjects else set()


def open_project(
    configs: Sequence[Path] = (), typed: Mapping[str, Any] | None = None, home: Path = Path()
) -> Project:
    """Read config.yaml from the working folder, or else from `home`, and then `configs`."""
    own = [path for path in (Path(CONFIG_NAME), home / CONFIG_NAME) if path.is_file()]
    settings = load_settings([*own[:1], *configs], typed)
    _check_folders(settings)
    if settings.results_dir == Path():  # a result's path must show that it is one
        settings = changed(settings, {"results_dir": Path.cwd()})
    demo_files: tuple[Path, ...] = ()
    if _wants_demo(settings):
        folders = {key: getattr(settings, key) / DEMO_FOLDER for key in ("data_dir", "results_dir")}
        settings = changed(settings, {**DEMO_CONFIG, **folders, "files": Settings().files})
        demo_files = tuple(settings.data_dir / name for name in DEMO_FILES)
        _check_simulated(settings.data_dir)
    return Project(settings, find_subjects(settings, demo_files), demo_files)


def create_project(folder: Path) -> None:
    """`pollex init`. The rules stay in the package, so that a newer pollex brings its own."""
    from pollex.config.manual import default_config

    for name in ("Snakefile", CONFIG_NAME, "profiles"):
        if (folder / name).exists():
            raise PollexError(f"{folder / name} exists already. Choose a new folder.")
    (folder / "data").mkdir(parents=True, exist_ok=True)
    shutil.copytree(SHIPPED / "profiles", folder / "profiles", copy_function=shutil.copyfile)
    shutil.copyfile(SHIPPED / "Snakefile", folder / "Snakefile")
    (folder / CONFIG_NAME).write_text(default_config(), encoding="utf-8")


def choose(name: str, known: Mapping[str, Named], kind: str) -> Named:
    """The subject or run that a command line names."""
    if name not in known:
        raise PollexError(f"There is no {kind} {name}. Choose from {', '.join(list(known)[:20])}.")
    return known[name]


def is_project(folder: Path) -> bool:
    return (folder / CONFIG_NAME).is_file() or (folder / "Snakefile").is_file()


def _wants_demo(settings: Settings) -> bool:
    if settings.data_dir != Settings().data_dir or subject_names(settings):
        return False
    if loose := with_suffix(settings.data_dir.glob("*"), VIDEO_SUFFIXES):
        raise PollexError(
            f"{loose[0]} lies in no subject's folder. Move it into one, such as data/sub-01."
        )
    data, results = settings.data_dir, settings.results_dir
    made = (*results.glob("*/metrics.json"), *results.glob("*/model.json"))
    earlier = any(file.parent.name != DEMO_FOLDER for file in made)
    if earlier or (os.path.lexists(data) and not data.is_dir()):
        raise PollexError(
            f"{data} holds no subject"
            + (f", but {results} holds results" if earlier else ", as it leads nowhere")
            + ". If the recordings are on another disk, plug it in or mount it. "
            "For the simulated demo, make a new project with `pollex init`."
        )
    return True


def _check_folders(settings: Settings) -> None:
    for folder in (settings.data_dir, settings.results_dir):
        if not is_plain(str(folder)):
            raise PollexError(
                f"Snakemake cannot use {str(folder)!r}. Choose a path without braces or brackets."
            )
        if folder.is_file():
            raise PollexError(f"{folder} is a file. Give data_dir and results_dir as folders.")
    data, results = settings.data_dir.resolve(), settings.results_dir.resolve()
    if results.is_relative_to(data) or data.is_relative_to(results):
        raise PollexError(
            f"results_dir {settings.results_dir} and data_dir {settings.data_dir} lie one in the "
            "other. Keep them apart, so that no input is ever written to."
        )


def _check_simulated(demo_dir: Path) -> None:
    """The demo replaces its own files, so nobody's recordings may lie there."""
    for entry in demo_dir.glob("*"):
        files = [entry, *entry.rglob("[!.]*")]
        recordings = with_suffix(files, VIDEO_SUFFIXES)
        finished = [path for path in recordings if not any(map(is_hidden, path.parts))]
        if finished and not (entry / SIMULATED_NOTE).exists():
            raise PollexError(
                f"{demo_dir} is kept for the simulated demo, but holds {finished[0]}. "
                "Rename the folder if that is your recording, and delete it if not."
            )
