"""What a job's results depend on, as hashes: its code, its settings and the names of its inputs."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pollex.workflow import SHIPPED

PACKAGE_DIR = Path(__file__).parents[1]
SCRIPTS_DIR = SHIPPED / "workflow" / "scripts"
LIBRARIES = ("av", "mne", "numpy", "opencv-python-headless", "pandas", "scikit-learn", "scipy")
_PLACES = ("owner", "subject", "run")  # the wildcards that name folders
_IMPORT = re.compile(r"from (pollex[\w.]*) import (\([^)]*\)|.*)")


def short_hash(value: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def place_of(wildcards: Mapping[str, str]) -> str:
    """The folder of a job's results, such as "sub-01/run-1"; empty for the dataset."""
    return "/".join(wildcards[key] for key in _PLACES if key in wildcards)


def job_name(rule: str, wildcards: Mapping[str, str]) -> tuple[str, str]:
    """A job's place and its name there, such as "track-cam1"."""
    others = [text for key, text in wildcards.items() if key not in _PLACES]
    return place_of(wildcards), "-".join([rule, *others])


def input_names(files: Iterable[str], root: Path) -> dict[str, str]:
    """Each input under the name that a record gives it.

    That of a user's file is a hash, since it may hold a person's name. It leaves out all but the
    last folder, so that the data can move.
    """
    prefix, names = f"{root}/", {}
    for file in dict.fromkeys(files):
        name = file.removeprefix(prefix)
        if name == file:
            name = short_hash(file.split("/")[-2:])
            while name in names:
                name += "+"
        names[name] = file
    return names


@cache
def code_hash(script: str) -> str:
    """Changes with a rule's script, with all of pollex that it imports, and with the libraries."""
    digest = hashlib.sha256(_library_versions().encode())
    for content in sorted(map(_content, source_files(script))):
        digest.update(content)
    return digest.hexdigest()[:16]


def source_files(script: str) -> set[Path]:
    """The script, and what its lines of `from pollex... import` lead to."""
    found: set[Path] = set()
    waiting = [SCRIPTS_DIR / f"{script}.py"]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += _needed_by(path)
    return found


@cache
def _content(path: Path) -> bytes:
    return path.read_bytes()


@cache
def _library_versions() -> str:
    from importlib.metadata import version

    return " ".join(map(version, LIBRARIES))


@cache
def _needed_by(path: Path) -> tuple[Path, ...]:
    if path.suffix != ".py":
        return ()
    imported = {
        ".".join(parts[:depth])
        for module, names in _IMPORT.findall(_content(path).decode())
        if not module.startswith("pollex.workflow")  # it has no say in any result
        for parts in ([*module.split(".")[1:], name] for name in re.findall(r"\w+", names))
        for depth in range(1, len(parts) + 1)
    }
    needed = [_modules()[name] for name in imported & _modules().keys()]
    if path.name == "__init__.py":
        templates = (file for file in path.parent.rglob("*") if not file.suffix.startswith(".py"))
        needed += [f for f in templates if f.is_file() and "__pycache__" not in f.parts]
    return tuple(needed)


@cache
def _modules() -> dict[str, Path]:
    """The file of each module and subpackage, by a name such as "eeg.stats"."""
    names = {
        path: path.relative_to(PACKAGE_DIR).with_suffix("") for path in PACKAGE_DIR.rglob("*.py")
    }
    return {".".join(name.parts).removesuffix(".__init__"): path for path, name in names.items()}
