"""Which of one folder's files are the videos, the EEG and the tables, judged by their names.

A file that is nearly named for a role is an error: passed over, it would change the results unseen.
"""

import difflib
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import combinations, pairwise
from pathlib import Path

from pollex.config.files import FileSettings
from pollex.config.section import CAMERA_NAME
from pollex.errors import PollexError
from pollex.text import folded

VIDEO_SUFFIXES = frozenset(
    ".dv .dif .avi .mov .qt .mp4 .m4v .mkv .webm .mxf .mts .m2ts .m2t .ts .mpg .mpeg .mod .tod "
    ".vob .wmv .asf .flv .3gp .ogv .nut .y4m .mjpeg .mjpg .h264 .264 .h265 .hevc".split()
)
EEG_SUFFIXES = frozenset(
    ".vhdr .ahdr .edf .bdf .gdf .set .fif .fif.gz .cnt .mff .raw .egi .cdt .dap .nedf .xdf .xdfz "
    ".xdf.gz .nxe .lay .data .ns3".split()
)
EEG_SIDECAR_SUFFIXES = frozenset(
    ".eeg .vmrk .amrk .fdt .dat .dpa .dpo .rs3 .cef .ceo .evt .21e .pnt .head".split()
)
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xls", ".ods", ".numbers"})

_PART = re.compile(r"(?P<base>.+?)[-_. ](?:part[-_ ]?)?(?P<number>\d+)", re.IGNORECASE)
# What a browser or Notepad adds when it saves a table.
_SAVED_AS = re.compile(r"(\s*\(\d+\))?(\.[ct]sv)?$", re.IGNORECASE)
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "lost+found", "system volume information")


def is_hidden(name: str) -> bool:
    """Hidden files, macOS's ._ copies, and the locks and indexes of other programs."""
    return name.startswith((".", "~$", "$", "@eaDir", "__MACOSX")) or name.lower() in _SYSTEM_FILES


def is_plain(name: str) -> bool:
    """Whether Snakemake can take it as a file's name: to it, {a} and <a> are variables."""
    return not re.search(r"\{.*\}|<[a-z][a-z0-9_]*>|[\x00-\x1f\ud800-\udfff]", name)


def is_unwieldy(name: str) -> bool:
    """Too long for the files that are named after it, or what Snakemake takes for a loop."""
    return len(name.encode(errors="replace")) > 200 or bool(re.search(r"(.+)\1{19}$", name))


def natural_order(name: str) -> list[tuple[int, str]]:
    """A key that sorts run-2 before run-10."""
    return [(int(digits or 0), digits + text) for digits, text in re.findall(r"(\d*)(\D*)", name)]


def matches(name: str, pattern: str) -> bool:
    """Whether `name` fits a pattern of the config's `files`."""
    return fnmatchcase(folded(name), folded(pattern))


def is_named(path: Path, pattern: str) -> bool:
    """Whether the file's name fits the pattern, with its suffix or without."""
    return matches(path.stem, pattern) or matches(path.name, pattern)


def resembles(path: Path, pattern: str) -> bool:
    """Named so, or nearly: with a slip of the pen, or with more words around it."""
    return is_named(path, f"*{pattern}*") or bool(
        difflib.get_close_matches(folded(path.stem), [folded(pattern)], cutoff=0.8)
    )


def with_suffix(paths: Iterable[Path], suffixes: Iterable[str]) -> list[Path]:
    """The files that end in one of `suffixes`, in either case, and are not hidden."""
    endings = tuple(suffixes)
    return [p for p in paths if p.name.lower().endswith(endings) and not is_hidden(p.name)]


def camera_videos(paths: Sequence[Path], patterns: FileSettings) -> dict[str, list[Path]]:
    """The parts of each camera that has a video among `paths`, from cam1 up."""
    videos = [p for p in with_suffix(paths, VIDEO_SUFFIXES) if not is_named(p, "*DLC*_labeled")]
    given = {name: pattern for name, pattern in patterns if re.fullmatch(CAMERA_NAME, name)}
    left_out = [name for name, pattern in given.items() if folded(pattern) == "none"]
    videos = [p for p in videos if not any(is_named(_whole(p), name) for name in left_out)]
    found = {name: camera_parts(videos, pattern) for name, pattern in given.items()}
    for one, other in combinations(found, 2):
        if shared := set(found[one]) & set(found[other]):
            raise PollexError(
                f"{min(shared).name} fits both cameras. Narrow files.{one} and files.{other}."
            )
    spare = [path for path in videos if not any(path in parts for parts in found.values())]
    for name in {folded(_whole(path).stem) for path in spare} - set(found):
        if re.fullmatch(CAMERA_NAME, name):
            found[name] = camera_parts(spare, name)
    cameras = {name: found[name] for name in sorted(found, key=natural_order) if found[name]}
    spare = [path for path in spare if not any(path in parts for parts in cameras.values())]
    for path in spare:
        for name, (first, *_) in cameras.items():
            if folded(_whole(first).stem) in folded(path.stem) and path.suffix == first.suffix:
                raise PollexError(
                    f"{path.name} looks like a part or a copy of {name}'s video. Number the parts "
                    f"as in {_whole(first).stem}-001{first.suffix}, or move it away."
                )
    absent = [name for name in given if name not in (*cameras, *left_out)]
    if not cameras or (spare and absent):
        name = absent[0] if absent else "cam1"
        present = ", ".join(path.name for path in [*spare, *paths][: len(spare) or 8]) or "nothing"
        raise PollexError(
            f"no video is named {patterns.camera(name)} (the folder holds {present}). Add it, or "
            f"give its name under files.{name}; give none there if that camera was not used."
        )
    return cameras


def camera_parts(paths: Iterable[Path], pattern: str) -> list[Path]:
    """One camera's video, or its numbered parts in order; empty if there is none."""
    found = [
        path
        for path in with_suffix(paths, VIDEO_SUFFIXES)
        if is_named(path, pattern) or is_named(_whole(path), pattern)
    ]
    if len(found) < 2:
        return found
    parts = _numbered(found, f"the camera {pattern!r}")
    for before, after in pairwise(parts):
        if after != before + 1:
            raise PollexError(
                f"a part is missing between {parts[before].name} and {parts[after].name}. "
                "Add it or, if nothing is missing, number the parts without a gap."
            )
    return list(parts.values())


def eeg_recordings(paths: Sequence[Path], pattern: str) -> list[Path]:
    """The files that open the EEG among `paths`: none, one, or numbered ones in order."""
    recordings = with_suffix(paths, EEG_SUFFIXES)
    if not recordings:
        if markers := with_suffix(paths, [".vmrk"]):
            raise PollexError(
                f"{markers[0].name} lacks its header, the .vhdr file. Put it beside it."
            )
        recordings = with_suffix(paths, [".eeg"])  # then it is Nihon Kohden's, not BrainVision's
    found = [path for path in recordings if is_named(path, pattern)]
    if not found and (unknown := [path for path in paths if matches(path.name, "eeg.*")]):
        if unknown[0] in recordings:
            raise misnamed(unknown[0], "eeg", pattern)
        raise PollexError(
            f"{unknown[0].name} is no EEG recording that can be opened. Add its header file if it "
            "has one, export it as EDF, BDF or BrainVision, or move it away."
        )
    return list(_numbered(found, "the EEG").values()) if len(found) > 1 else found


def table_file(paths: Sequence[Path], role: str, pattern: str) -> Path | None:
    """The one table among `paths` for a role under `files` in the config, such as "labels"."""
    tables = with_suffix(paths, TABLE_SUFFIXES | WORKBOOK_SUFFIXES)
    named = [
        p for p in tables if is_named(p, pattern) or matches(_SAVED_AS.sub("", p.stem), pattern)
    ]
    found = with_suffix(named, TABLE_SUFFIXES)
    if len(found) > 1:
        raise several(found, f"the table {pattern!r}")
    if named and not found:
        raise PollexError(f"{named[0].name} is a workbook. Save it as CSV beside it.")
    if near := [path for path in tables if path not in named and resembles(path, pattern)]:
        raise misnamed(near[0], role, pattern)
    return found[0] if found else None


def misnamed(path: Path, role: str, pattern: str) -> PollexError:
    """The error for a file that seems meant for `role` but does not fit its pattern."""
    return PollexError(
        f"{path.name} looks like {'EEG' if role == 'eeg' else role} but is not named {pattern}. "
        f"Rename it, give its name under files.{role}, or move it away."
    )


def several(found: Sequence[Path], role: str) -> PollexError:
    """The error for files of which only one can have a role."""
    names = " and ".join(sorted(path.name for path in found))
    return PollexError(
        f"{names} could each be {role}. Keep one, or narrow the pattern under files in the config."
    )


def _numbered(found: Sequence[Path], role: str) -> dict[int, Path]:
    """Files that differ only in their numbers, by number."""
    parts = {int(part["number"]): path for path in found if (part := _PART.fullmatch(path.stem))}
    if len(parts) < len(found) or len({folded(_whole(path).name) for path in found}) > 1:
        raise PollexError(f"{several(found, role)} If all are needed, number them -1, -2, ...")
    return dict(sorted(parts.items()))


def _whole(path: Path) -> Path:
    """The name without its part number."""
    part = _PART.fullmatch(path.stem)
    return path.with_stem(part["base"]) if part else path
