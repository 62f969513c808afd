"""Which of a folder's files is the video, the EEG or a table, judged by name alone."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from pollex.errors import PollexError

VIDEO_SUFFIXES = frozenset(
    ".dv .dif .avi .mov .qt .mp4 .m4v .mkv .webm .mxf .mts .m2ts .m2t .ts .mpg .mpeg .mod .tod "
    ".vob .wmv .asf .flv .3gp .ogv .nut .y4m .mjpeg .mjpg .h264 .264 .h265 .hevc".split()
)
EEG_SUFFIXES = frozenset(
    ".vhdr .ahdr .edf .bdf .gdf .set .fif .gz .cnt .mff .egi .cdt .nxe .lay .nedf".split()
)
EEG_SIDECAR_SUFFIXES = frozenset(".eeg .vmrk .amrk .fdt .dat .dpa .ceo .evt .21e .pnt".split())
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xls", ".ods", ".numbers"})

_PART = re.compile(r"(?P<base>.+?)[-_. ](?:part[-_ ]?)?(?P<number>\d+)", re.IGNORECASE)
# What a browser or Notepad adds when it saves a table.
_SAVED_AS = re.compile(r"(\s*\(\d+\))?(\.csv)?$", re.IGNORECASE)


def is_hidden(name: str) -> bool:
    """Hidden files, macOS's ._ copies, and the locks and indexes of other programs."""
    return name.startswith((".", "~$", "$", "@eaDir", "__MACOSX")) or name.casefold() in {
        "thumbs.db",
        "desktop.ini",
        "lost+found",
        "system volume information",
    }


def is_plain(name: str) -> bool:
    """Whether Snakemake can take it as a file's name: it reads {a} as a wildcard."""
    return not re.search(r"\{.*\}|[\x00-\x1f\ud800-\udfff]", name)


def folded(name: str) -> str:
    """One spelling for either case, and for both ways of storing an accent."""
    return unicodedata.normalize("NFC", name).casefold()


def natural_order(name: str) -> list[tuple[int, str]]:
    """Sorts run-2 before run-10."""
    return [(int(digits or 0), digits + text) for digits, text in re.findall(r"(\d*)(\D*)", name)]


def matches(name: str, pattern: str) -> bool:
    return fnmatchcase(folded(name), folded(pattern))


def is_named(path: Path, pattern: str) -> bool:
    return matches(path.stem, pattern) or matches(path.name, pattern)


def resembles(path: Path, pattern: str) -> bool:
    """Named so, or nearly: with a slip of the pen, or with more words around it."""
    near = difflib.get_close_matches(folded(path.stem), [folded(pattern)], cutoff=0.8)
    return bool(near) or is_named(path, f"*{pattern}*")


def with_suffix(paths: Iterable[Path], suffixes: frozenset[str]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in suffixes and not is_hidden(path.name)]


def camera_parts(paths: Iterable[Path], pattern: str) -> list[Path]:
    """One camera's video, or its numbered parts in order; empty if there is none."""
    found = [
        path
        for path in with_suffix(paths, VIDEO_SUFFIXES)
        if is_named(path, pattern) or is_named(_whole(path), pattern)
    ]
    if len(found) < 2:
        return found
    parts = {int(part["number"]): path for path in found if (part := _PART.fullmatch(path.stem))}
    if len(parts) < len(found) or len({folded(_whole(path).name) for path in found}) > 1:
        raise _several(found, f"the camera {pattern!r}")
    order = sorted(parts)
    for before, after in pairwise(order):
        if after != before + 1:
            raise PollexError(
                f"a part is missing between {parts[before].name} and {parts[after].name}. "
                "Add it or, if nothing is missing, number the parts without a gap."
            )
    return [parts[number] for number in order]


def eeg_file(paths: Sequence[Path], pattern: str) -> Path | None:
    """The file that MNE should open, if there is one."""
    found = [
        path
        for path in with_suffix(paths, EEG_SUFFIXES)
        if is_named(path, pattern) and not re.search(r"(?<!\.fif)\.gz$", path.name.lower())
    ]
    markers = with_suffix(paths, frozenset({".vmrk"}))
    if markers and not with_suffix(paths, EEG_SUFFIXES):
        raise PollexError(f"{markers[0].name} lacks its header, the .vhdr file. Put it beside it.")
    if not found and not markers:  # then a .eeg is not BrainVision's, but Nihon Kohden's
        found = [p for p in with_suffix(paths, frozenset({".eeg"})) if is_named(p, pattern)]
    if len(found) > 1:
        raise _several(found, "the EEG")
    return found[0] if found else None


def table_file(paths: Sequence[Path], pattern: str) -> Path | None:
    named = [
        p for p in paths if is_named(p, pattern) or matches(_SAVED_AS.sub("", p.stem), pattern)
    ]
    found = with_suffix(named, TABLE_SUFFIXES)
    if len(found) > 1:
        raise _several(found, f"the table {pattern!r}")
    if not found and (workbooks := with_suffix(named, WORKBOOK_SUFFIXES)):
        raise PollexError(f"{workbooks[0].name} is a workbook. Save it as CSV beside it.")
    return found[0] if found else None


def _whole(path: Path) -> Path:
    """The name without its part number."""
    part = _PART.fullmatch(path.stem)
    return path.with_stem(part["base"]) if part else path


def _several(found: Sequence[Path], role: str) -> PollexError:
    names = " and ".join(sorted(path.name for path in found))
    return PollexError(
        f"{names} could each be {role}. Keep one, or narrow the pattern under files in the config."
    )
