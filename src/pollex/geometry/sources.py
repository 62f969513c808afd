"""What the files of a calibration are: views of a board, an object's points, or a finished rig."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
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
    files: dict[str, tuple[Path, ...]]  # by camera; text files, which are of all, under ""
    mm_per_unit: float = 1.0

    def describe(self) -> str:
        """A phrase that can follow "the"."""
        if self.kind == "stills":
            return (
                " + ".join(str(len(own)) for own in self.files.values()) + f" {_WORDS[self.kind]}"
            )
        names = " and ".join(path.name for group in self.files.values() for path in group)
        return f"{_WORDS[self.kind]} in {names}"


@dataclass(frozen=True)
class CameraChoice:
    """Which cameras of an imported file to take."""

    patterns: Mapping[str, str]  # of the videos' names, for each camera that filmed
    wanted: tuple[str, ...] | None  # the setting calibration.cameras

    def among(self, names: Sequence[str], path: Path) -> dict[str, int]:
        """Each camera's index in `names`: by the setting, the videos' names, or else in order."""
        if len(names) < 2:
            raise PollexError(
                f"{path.name} describes {len(names)} of the two or more cameras needed. "
                "Export the calibration again, with each camera's lens and pose."
            )
        if self.wanted:
            found = _named({f"cam{n}": name for n, name in enumerate(self.wanted, 1)}, names)
            if len(found) == len(self.wanted):
                return found
        else:
            for patterns in (self.patterns, {camera: camera for camera in self.patterns}):
                if len(found := _named(patterns, names)) >= 2:
                    return found
            if len(names) <= max(2, *(int(name.removeprefix("cam")) for name in self.patterns)):
                return {f"cam{index + 1}": index for index in range(len(names))}
        raise PollexError(
            f"{path.name} has the cameras {', '.join(names[:20])}. Name camera 1, camera 2 and "
            "any others among them, in that order, under calibration.cameras."
        )


def _named(patterns: Mapping[str, str], names: Sequence[str]) -> dict[str, int]:
    """The cameras whose pattern fits one name, which no other camera's fits."""
    hits = {
        camera: [index for index, name in enumerate(names) if naming.matches(name.strip(), pattern)]
        for camera, pattern in patterns.items()
    }
    taken = [index for own in hits.values() for index in own]
    return {name: own[0] for name, own in hits.items() if len(own) == 1 == taken.count(own[0])}


def identify_calibration(
    sources: Sequence[Path], cameras: Mapping[str, str], settings: CalibrationSettings
) -> CalibrationSource:
    """The one calibration among `sources`; `cameras` has the pattern of each camera's files.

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
            f"calibration/ a video or a folder of pictures of the board for each of "
            f"{' and '.join(cameras.values())}, or another program's file (TOML, OpenCV YAML, DLT "
            "coefficients)."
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


def _videos(paths: Sequence[Path], cameras: Mapping[str, str]) -> list[CalibrationSource]:
    parts = {name: naming.camera_parts(paths, pattern) for name, pattern in cameras.items()}
    files = {name: tuple(own) for name, own in parts.items() if own}
    return [CalibrationSource("videos", files)] if files else []


def _stills(paths: Sequence[Path], cameras: Mapping[str, str]) -> list[CalibrationSource]:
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

    files = {name: own for name, pattern in cameras.items() if (own := of_camera(pattern, name))}
    # A snapshot beside a calibration is not a second one.
    return [CalibrationSource("stills", files)] if any(own[1:] for own in files.values()) else []


def _text_files(paths: Sequence[Path]) -> list[CalibrationSource]:
    """A file that is alone or named calibration.* is meant as one; others count by their text."""
    texts = naming.with_suffix(paths, TEXT_SUFFIXES)
    yaml_files = tuple(naming.with_suffix(texts, frozenset({".yml", ".yaml"})))
    found = []
    for path in texts:
        meant = len(paths) == 1 or _is_named_calibration(path)
        if (meant or path.stat().st_size <= MAX_TEXT_BYTES) and (kind := _kind(path, meant)):
            # OpenCV's own sample keeps the lenses in one file and the pose in another.
            found.append(CalibrationSource(kind, {"": yaml_files if kind == "opencv" else (path,)}))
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
    source: CalibrationSource, cameras: Mapping[str, str], settings: CalibrationSettings
) -> None:
    for name, pattern in cameras.items():
        files = source.files.get(name, ())
        if not files and len(source.files) < 2:
            raise PollexError(
                f"calibration/ has no {_WORDS[source.kind]} from the camera {pattern!r}. "
                "Add them, or correct the pattern under files in the config."
            )
        if len(files) > MAX_STILLS:
            raise PollexError(
                f"calibration/ has {len(files)} files from the camera {pattern!r}, and the limit "
                f"is {MAX_STILLS}. Keep a few dozen that differ."
            )
    for one, other in combinations(source.files.values(), 2):
        if shared := set(one) & set(other):
            raise PollexError(
                f"{min(shared).name} fits the patterns of two cameras. Narrow them under files."
            )
    if not (settings.board.corners and settings.board.square_mm):
        raise PollexError(
            f"The {source.describe()} need the board's size. Set calibration.board.corners (inner "
            "corners, such as [9, 6]) and calibration.board.square_mm."
        )


def _mm_per_unit(source: CalibrationSource, settings: CalibrationSettings) -> float:
    if settings.unit:
        return MM_PER_UNIT[settings.unit]
    if source.kind == "toml" and _is_named_calibration(source.files[""][0]):
        return 1.0
    raise PollexError(
        f"No unit of length is known for the {source.describe()}. Set calibration.unit to mm, cm, "
        "m or inch: Pose2Sim and Caliscope use m, others the unit in which the board was given."
    )
