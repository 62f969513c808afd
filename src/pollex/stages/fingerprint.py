"""What Snakemake cannot see change: the code that a job imports, and replaced input files."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path

PACKAGE_DIR = Path(__file__).parents[1]
LIBRARIES = ("av", "mne", "numpy", "opencv-python-headless", "pandas", "scikit-learn", "scipy")
_IMPORT = re.compile(r"^\s*from (pollex[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def code_fingerprint(module: str) -> str:
    """Changes with the module, with all of pollex that it imports, and with the libraries."""
    digest = hashlib.sha256(_library_versions().encode())
    for path in sorted(source_files(module)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def source_files(module: str) -> set[Path]:
    found: set[Path] = set()
    waiting = list(_module_files(module))
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += _needed_by(path)
    return found


def stamp(path: Path) -> list[int]:
    """Size and time: `cp -p` can put a new file in place with an old timestamp."""
    files = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]  # EGI's .mff is a folder
    return [n for file in map(Path.stat, files) for n in (file.st_size, file.st_mtime_ns)]


@cache
def _library_versions() -> str:
    return " ".join(map(version, LIBRARIES))


@cache
def _needed_by(path: Path) -> tuple[Path, ...]:
    if path.suffix != ".py":
        return ()
    needed = [
        file
        for module, names in _IMPORT.findall(path.read_text(encoding="utf-8"))
        for name in re.findall(r"\w+", names)
        for file in _module_files(f"{module}.{name}")
    ]
    if path.name == "__init__.py" and path.parent != PACKAGE_DIR:
        templates = (file for file in path.parent.rglob("*") if not file.suffix.startswith(".py"))
        needed += [f for f in templates if f.is_file() and "__pycache__" not in f.parts]
    return tuple(needed)


def _module_files(module: str) -> Iterator[Path]:
    """The module's file, and those of the packages around it."""
    place = PACKAGE_DIR
    for name in module.split(".")[1:]:
        place /= name
        yield from filter(Path.is_file, (place / "__init__.py", place.with_suffix(".py")))
