"""What the files of a calibration are: views of a board, an object's points, or a finished rig."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pollex.config.calibration import MM_PER_UNIT, CalibrationSettings
from pollex.dataset import naming
from pollex.errors import PollexError
from pollex.text import read_text

PICTURE_SUFFIXES = frozenset(
    [".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp"]
)
TEXT_SUFFIXES = naming.TABLE_SUFFIXES | {".toml", ".yml", ".yaml", ".dlt"}
MAX_STILLS = 300  # for each camera
MAX_TEXT_BYTES = 2_000_000
DLT_COEFFICIENTS = 11

Kind = Literal["videos", "stills", "object", "toml", "opencv", "dlt"]
_WORDS = {
    "videos": "videos of the board",
    "stills": "pictures of the board",
    "object": "points of the object",
    "toml": "calibration",
    "opencv": "OpenCV calibration",
    "dlt": "DLT coefficients",
}
_STILL_NUMBER = re.compile(r"[-_. ]?\(?\d+\)?$")
_OBJECT_HEADER = re.compile(r"cam[\W_]*1[\W_]*x", re.IGNORECASE)
_OPENCV_POSE = re.compile(r"^[\s\"']*(r|rotation\w*)[\s\"']*:", re.IGNORECASE | re.MULTILINE)
_NUMBER_ROW = re.compile(r"^[ \"';,|]*[-−+.,]*\d[-−+.,;|\deE \"']*$", re.MULTILINE)


@dataclass(frozen=True)
class CalibrationSource:
    """Files that are known to be enough, with the settings, to try a calibration."""

    kind: Kind
    files: tuple[tuple[Path, ...], ...]  # a group for each camera, or for a text file one group
    mm_per_unit: float = 1.0

    def describe(self) -> str:
        """A phrase that can follow "the"."""
        if self.kind == "stills":
            return f"{len(self.files[0])} + {len(self.files[1])} {_WORDS[self.kind]}"
        names = " and ".join(path.name for group in self.files for path in group)
        return f"{_WORDS[self.kind]} in {names}"


@dataclass(frozen=True)
class CameraChoice:
    """Which two cameras of an imported file to take."""

    patterns: tuple[str, str]  # of the videos' names
    wanted: tuple[str, str] | None

    def among(self, names: Sequence[str], path: Path) -> tuple[int, int]:
        """By the setting, else by the names of the videos, else the only two in their order."""
        hits = [
            [index for index, name in enumerate(names) if naming.matches(name.strip(), pattern)]
            for pattern in self.wanted or self.patterns
        ]
        if len(hits[0]) == len(hits[1]) == 1 and hits[0] != hits[1]:
            return hits[0][0], hits[1][0]
        if len(names) < 2:
            raise PollexError(
                f"{path.name} describes {len(names)} of the two cameras needed. "
                "Export the calibration again, with each camera's lens and pose."
            )
        if len(names) == 2 and not self.wanted:
            return 0, 1
        raise PollexError(
            f"{path.name} has the cameras {', '.join(names[:20])}. Name camera 1 and camera 2 "
            "among them under calibration.cameras."
        )


def identify_calibration(
    sources: Sequence[Path], cameras: tuple[str, str], settings: CalibrationSettings
) -> CalibrationSource:
    """The one calibration among `sources`; `cameras` are the patterns of the videos' names.

    Raises
    ------
    PollexError
        If there is none, more than one, or a setting that it needs is missing.
    """
    paths = sorted(sources, key=lambda path: naming.natural_order(naming.folded(str(path))))
    found = [*_videos(paths, cameras), *_stills(paths, cameras), *_text_files(paths)]
    if len(found) > 1:
        raise PollexError(
            f"There are two calibrations: the {found[0].describe()}, and the "
            f"{found[1].describe()}. Keep one, and move the other away."
        )
    if not found:
        names = ", ".join(path.name for path in paths[:6]) or "nothing"
        raise PollexError(
            f"No calibration was recognised (found: {names}). Give calibration.toml, or in "
            f"calibration/ a video or a folder of pictures of the board for each of {cameras[0]} "
            f"and {cameras[1]}, or another program's file (TOML, OpenCV YAML, DLT coefficients)."
        )
    source = found[0]
    if source.kind in ("videos", "stills"):
        _require_board(source, cameras, settings)
    if source.kind in ("videos", "stills", "object"):
        return source
    if source.kind == "dlt" and not settings.dlt_origin:
        raise PollexError(
            f"The {source.describe()} do not say where the picture's origin is. Set "
            "calibration.dlt_origin to top_left (DLTdv 8) or bottom_left (Argus, DLTdv up to 7)."
        )
    return CalibrationSource(source.kind, source.files, _mm_per_unit(source, settings))


def calibration_text(path: Path) -> str:
    """With the plain line ends and spaces that TOML and YAML insist on."""
    lines = read_text(path, MAX_TEXT_BYTES).splitlines()
    return "\n".join(lines).expandtabs(4)


def _videos(paths: Sequence[Path], cameras: tuple[str, str]) -> list[CalibrationSource]:
    files = tuple(tuple(naming.camera_parts(paths, pattern)) for pattern in cameras)
    return [CalibrationSource("videos", files)] if any(files) else []


def _stills(paths: Sequence[Path], cameras: tuple[str, str]) -> list[CalibrationSource]:
    """In a folder named for the camera, or named for it themselves, with a number."""
    pictures = naming.with_suffix(paths, PICTURE_SUFFIXES)

    def of_camera(pattern: str, default: str) -> tuple[Path, ...]:
        inside = [
            path
            for path in pictures
            if naming.matches(path.parent.name, pattern)
            or naming.matches(path.parent.name, default)
        ]
        named = [
            path
            for path in pictures
            if naming.matches(_STILL_NUMBER.sub("", path.stem), pattern)
            or naming.is_named(path, pattern)
        ]
        return tuple(inside or named)

    files = of_camera(cameras[0], "cam1"), of_camera(cameras[1], "cam2")
    # A snapshot beside a calibration is not a second one.
    return [CalibrationSource("stills", files)] if max(map(len, files)) > 1 else []


def _text_files(paths: Sequence[Path]) -> list[CalibrationSource]:
    """A file that is alone or named calibration.* is meant as one; others count by their text."""
    texts = naming.with_suffix(paths, TEXT_SUFFIXES)
    yaml_files = tuple(naming.with_suffix(texts, frozenset({".yml", ".yaml"})))
    found = []
    for path in texts:
        meant = len(paths) == 1 or _is_named_calibration(path)
        if (meant or path.stat().st_size <= MAX_TEXT_BYTES) and (kind := _kind(path, meant)):
            # OpenCV's own sample keeps the lenses in one file and the pose in another.
            found.append(CalibrationSource(kind, (yaml_files if kind == "opencv" else (path,),)))
    return found


def _kind(path: Path, meant: bool) -> Kind | None:
    suffix, text = path.suffix.lower(), calibration_text(path)
    if suffix == ".toml":
        return "toml" if meant or "translation" in text.lower() else None
    if suffix in (".yml", ".yaml"):
        return "opencv" if meant or _OPENCV_POSE.search(text) else None
    if _OBJECT_HEADER.search(text):
        return "object"
    rows = len(_NUMBER_ROW.findall(text))
    return "dlt" if rows == DLT_COEFFICIENTS or (meant and rows > 1) else None


def _is_named_calibration(path: Path) -> bool:
    return naming.folded(path.stem) == "calibration"


def _require_board(
    source: CalibrationSource, cameras: tuple[str, str], settings: CalibrationSettings
) -> None:
    for files, pattern in zip(source.files, cameras, strict=True):
        if not files:
            raise PollexError(
                f"calibration/ has no {_WORDS[source.kind]} from the camera {pattern!r}. "
                "Add them, or correct the pattern under files in the config."
            )
        if len(files) > MAX_STILLS:
            raise PollexError(
                f"calibration/ has {len(files)} files from the camera {pattern!r}, and the limit "
                f"is {MAX_STILLS}. Keep a few dozen that differ."
            )
    if shared := set(source.files[0]) & set(source.files[1]):
        raise PollexError(
            f"{min(shared).name} fits the patterns of both cameras. Narrow them under files."
        )
    if not (settings.board.corners and settings.board.square_mm):
        raise PollexError(
            f"The {source.describe()} need the board's size. Set calibration.board.corners (inner "
            "corners, such as [9, 6]) and calibration.board.square_mm."
        )


def _mm_per_unit(source: CalibrationSource, settings: CalibrationSettings) -> float:
    if settings.unit:
        return MM_PER_UNIT[settings.unit]
    if source.kind == "toml" and _is_named_calibration(source.files[0][0]):
        return 1.0
    raise PollexError(
        f"No unit of length is known for the {source.describe()}. Set calibration.unit to mm, cm, "
        "m or inch: Pose2Sim and Caliscope use m, others the unit in which the board was given."
    )
