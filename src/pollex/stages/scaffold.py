"""`pollex init`: a new project."""

import shutil
from pathlib import Path

from pollex.config.manual import default_config
from pollex.errors import PollexError
from pollex.stages.project import CONFIG_NAME, SHIPPED


def create_project(folder: Path) -> None:
    """The rules stay in the package, so that a newer pollex brings its own."""
    if taken := [
        name for name in ("Snakefile", CONFIG_NAME, "profiles") if (folder / name).exists()
    ]:
        raise PollexError(f"{folder / taken[0]} exists already. Choose a new folder.")
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for profile in (SHIPPED / "profiles").glob("*/config.yaml"):
        target = folder / profile.relative_to(SHIPPED)
        target.parent.mkdir(parents=True)
        shutil.copyfile(profile, target)
    shutil.copyfile(SHIPPED / "Snakefile", folder / "Snakefile")
    (folder / CONFIG_NAME).write_text(default_config(), encoding="utf-8")
