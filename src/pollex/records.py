"""What each job wrote, and from what: the evidence that a file is pollex's own, and is fresh.

A record is a small JSON file in a `.pollex` folder beside the results that it describes, so it
travels with any copy of them. Nothing but this module moves or deletes a result, and it does so
only while the file is exactly as recorded.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple

from pollex.dataset.naming import VIDEO_SUFFIXES
from pollex.errors import PollexError

FOLDER = ".pollex"
OUTDATED = "outdated"
# Reading all of a video would take as long as tracking it.
VIDEO_SAMPLES, SAMPLE_BYTES = 256, 16_384

File = str | Path


class Stamp(NamedTuple):
    """A file's content, and the facts that spare reading it again."""

    size: int
    mtime_ns: int
    inode: int
    digest: str


def stamp(path: File, digest: str | None = None) -> Stamp:
    """The stamp of a file, or of a folder that is one recording. Reads it, lacking `digest`."""
    status = os.stat(path)  # noqa: PTH116  a Path costs more than the call
    parts = [file.stat() for file in _files_in(path)] if S_ISDIR(status.st_mode) else [status]
    size, mtime_ns = sum(p.st_size for p in parts), max((p.st_mtime_ns for p in parts), default=0)
    return Stamp(size, mtime_ns, status.st_ino, _digest(path) if digest is None else digest)


def confirm(path: File, known: Stamp, *, is_input: bool = False) -> Stamp | None:
    """The file's present stamp if it still is what `known` describes, or a copy of it.

    An input that was written to in place counts as changed, as it does for Snakemake.
    """
    try:
        now = stamp(path, known.digest)
        if now[:2] == known[:2]:
            return known
        if now.size != known.size or (is_input and now.inode == known.inode):
            return None
        return now if _digest(path) == known.digest else None
    except OSError:
        return None


@dataclass
class Record:
    """One job's files. Names count from `root`."""

    root: Path
    name: str  # of the record's own file
    key: str = ""  # a hash of the job's settings and code; empty once its results are withdrawn
    inputs: dict[str, Stamp] = field(default_factory=dict)
    outputs: dict[str, Stamp] = field(default_factory=dict)

    @property
    def place(self) -> str:
        """The subject, session or run that the job was for; empty for the dataset."""
        return self.name.rpartition(FOLDER)[0].rstrip("/")

    def write(self) -> None:
        path = self.root / self.name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = {key: value for key, value in vars(self).items() if key != "root"}
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(content), encoding="ascii")
        draft.replace(path)

    def owns(self, name: str) -> bool:
        """Whether that file stands as this job wrote it."""
        return name in self.outputs and bool(confirm(f"{self.root}/{name}", self.outputs[name]))

    def altered(self) -> list[Path]:
        """The outputs that somebody has changed or replaced."""
        changed = [self.root / name for name in self.outputs if not self.owns(name)]
        return list(filter(os.path.lexists, changed))

    def delete(self, names: Iterable[str]) -> None:
        """Delete those of these outputs that nobody has changed."""
        for name in filter(self.owns, names):
            (self.root / name).unlink()
            prune((self.root / name).parent, self.root)

    def withdraw(self) -> list[str]:
        """Move the results to outdated/, and return their names.

        Work files stay: only jobs read them, and they spare the tracking if a subject returns.
        """
        names = [name for name in self.outputs if not is_work(name) and self.owns(name)]
        if not names:
            return []
        aside = Record(self.root / OUTDATED, self.name)
        aside.outputs = {name: self.outputs[name] for name in names}
        if earlier := read_record(aside.root, self.name):
            earlier.delete(earlier.outputs)
        refuse_to_replace(filter(os.path.lexists, (aside.root / name for name in names)))
        aside.write()
        for name in names:
            (aside.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.root / name, aside.root / name)
            prune((self.root / name).parent, self.root)
        return names


def record_name(place: str, job: str) -> str:
    """Where the record of a job, such as "track-cam1", lies for a place such as "sub-01/run-1"."""
    return f"{place}/{FOLDER}/{job}.json".lstrip("/")


def read_record(root: Path, name: str) -> Record | None:
    """None if there is none, or if it came here with a copy of another subject's folder."""
    try:
        with open(f"{root}/{name}", "rb") as file:  # noqa: PTH123
            content = json.load(file)
        stamps = [
            {k: Stamp(*v) for k, v in content[side].items()} for side in ("inputs", "outputs")
        ]
        return Record(root, name, content["key"], *stamps) if content["name"] == name else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def record_names(root: Path, place: str = "", depth: int = 3) -> Iterator[str]:
    """Those of a place, and of the folders down to `depth` below it: subject, session and run."""
    with suppress(OSError), os.scandir(root / place) as entries:
        for entry in entries:
            if entry.name == FOLDER:
                files = Path(entry).glob("*.json")
                yield from (record_name(place, file.stem) for file in files)
            elif depth and entry.is_dir() and entry.name not in ("work", "logs", "figures"):
                yield from record_names(root, f"{place}/{entry.name}".lstrip("/"), depth - 1)


def read_records(root: Path, place: str = "", depth: int = 3) -> list[Record]:
    """The records that `record_names` finds."""
    records = (read_record(root, name) for name in record_names(root, place, depth))
    return [record for record in records if record]


def drop_replaced(root: Path) -> None:
    """Delete from outdated/ each result that has a successor."""
    for aside in read_records(root / OUTDATED):
        successor = read_record(root, aside.name)
        replaced = [name for name in aside.outputs if (root / name).exists()]
        has_rerun = successor and successor.key and successor.outputs.keys() & replaced
        aside.delete(aside.outputs if has_rerun else replaced)
        if not any(map(aside.owns, aside.outputs)):
            (aside.root / aside.name).unlink()
            prune((aside.root / aside.name).parent, root)


def refuse_to_replace(paths: Iterable[Path]) -> None:
    """Raise if there are any: they stand where a result belongs, and are not pollex's own."""
    if names := sorted(set(map(str, paths))):
        more = [f"and {len(names) - 10} more"] * (len(names) > 10)
        error = PollexError(
            "\n  ".join(["These files are in the way of the results:", *names[:10], *more])
            + "\nPollex did not write them, or they were changed since, so it leaves them alone. "
            "Move them away, or choose another results_dir, and run again."
        )
        raise error from FileExistsError()


def is_work(name: str) -> bool:
    return "work" in name.split("/")


def prune(folder: Path, root: Path) -> None:
    """Remove a folder below `root` if that is now empty, and so on upwards."""
    with suppress(OSError):
        while root in folder.parents:
            folder.rmdir()
            folder = folder.parent


def _files_in(folder: File) -> list[Path]:
    return sorted(filter(Path.is_file, Path(folder).rglob("[!.]*")))


def _digest(path: File) -> str:
    digest = hashlib.sha256()
    for part in _files_in(path) if Path(path).is_dir() else [Path(path)]:
        size = part.stat().st_size
        with part.open("rb") as file:
            if part.suffix.lower() in VIDEO_SUFFIXES and size > VIDEO_SAMPLES * SAMPLE_BYTES:
                for sample in range(VIDEO_SAMPLES):
                    file.seek((size - SAMPLE_BYTES) * sample // (VIDEO_SAMPLES - 1))
                    digest.update(file.read(SAMPLE_BYTES))
            else:
                hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()[:20]
