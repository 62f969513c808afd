"""Calibrations in other programs' files: TOML (Anipose, Pose2Sim, Caliscope), OpenCV and DLT."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from pollex.arrays import Floats
from pollex.config.calibration import CalibrationSettings
from pollex.dataset.naming import natural_order
from pollex.errors import PollexError
from pollex.geometry.camera import IDENTITY, Camera, Pose
from pollex.geometry.sources import DLT_COEFFICIENTS, CameraChoice, calibration_text
from pollex.geometry.triangulate import Rig

MAX_NUMBERS = 16  # in one entry, and in one of its rows
MAX_MAGNITUDE = 1e9
ROTATION_TOLERANCE = 1e-3  # allows a matrix that was printed with four decimals
MAX_CONDITION = 1e7  # of K R, which is about the focal length in pixels
CAMERA_KEYS = {"matrix", "distortions", "rotation", "translation"}
NO_FISHEYE = "Calibrate without it, or put the board's videos in calibration/."

# OpenCV fixes no names. These are its samples' and its arguments', in lower case without "_".
_CAMERAS = {"1": "(1|l|left)", "2": "(2|r|right)"}
_LENS = {"M": "(m|k|mtx|cameramatrix)", "D": "(d|dist|distcoeffs|distortioncoefficients)"}
ALIASES = {
    **{
        part + number: f"{names}{side}|{side}{names}"
        for part, names in _LENS.items()
        for number, side in _CAMERAS.items()
    },
    "R": "r|rotation(matrix)?",
    "T": "t|translation(vector)?",
    "image_width": "(image)?width",
    "image_height": "(image)?height",
    "image_size": "(image)?size",
    "model": "(distortion|camera|lens)?model",
    "fisheye": "(is|use)?fisheye(model)?",
}


@dataclass(frozen=True)
class Entries:
    """Named values of a file. `where` names the file and the table, for messages."""

    values: Mapping[str, Any]
    where: str

    def numbers(self, key: str, *counts: int) -> Floats:
        """The flattened entry, which must hold one of these counts of finite numbers."""
        if key not in self.values:
            raise PollexError(f"{self.where} has no '{key}'. Export the calibration again.")
        value = self.values[key]
        rows = value[: MAX_NUMBERS + 1] if isinstance(value, list) else [value]
        cells = [cell for row in rows for cell in (row if isinstance(row, list) else [row])]
        try:
            numbers = np.array([float(cell) for cell in cells])
        except (TypeError, ValueError, OverflowError):
            numbers = np.array([np.nan])
        if len(numbers) not in counts or not (abs(numbers) < MAX_MAGNITUDE).all():
            raise self.fault(key, f"{' or '.join(map(str, counts))} finite numbers")
        return numbers

    def fault(self, key: str, expected: str) -> PollexError:
        return PollexError(f"{self.where}: '{key}' must hold {expected}. Correct the file.")

    def size_px(self, *keys: str) -> tuple[int, int]:
        """Width and height, from one entry or two."""
        size = np.concatenate([self.numbers(key, 2 // len(keys)) for key in keys])
        if (size < 1).any() or (size % 1).any():
            raise self.fault(keys[0], "the picture's size in whole pixels")
        return int(size[0]), int(size[1])

    def pose(self, rotation: str, translation: str, mm_per_unit: float) -> Pose:
        """From a Rodrigues vector or a matrix, and a translation."""
        turn, shift_mm = self.numbers(rotation, 3, 9), self.numbers(translation, 3) * mm_per_unit
        if len(turn) == 3:
            return Pose(turn, shift_mm)
        matrix = turn.reshape(3, 3)
        skewed = abs(matrix @ matrix.T - np.eye(3)).max() > ROTATION_TOLERANCE
        if skewed or np.linalg.det(matrix) < 0:
            raise self.fault(rotation, "a rotation")
        return Pose.from_matrix(matrix, shift_mm)

    def camera(
        self, name: str, size_px: tuple[int, int], matrix: str, distortions: str, pose: Pose
    ) -> Camera:
        """With the lens that the entries `matrix` and `distortions` describe."""
        inner = self.numbers(matrix, 9).reshape(3, 3)
        if np.tril(inner, -1).any() or inner[2, 2] != 1 or (inner.diagonal()[:2] < 10).any():
            raise self.fault(matrix, "[[fx, 0, cx], [0, fy, cy], [0, 0, 1]] in pixels")
        terms = self.numbers(distortions, 4, 5, 8, 12, 14)
        return Camera(name, size_px, inner, terms, pose.rotation, pose.translation_mm)


def write_toml(rig: Rig, path: str | PathLike[str]) -> None:
    """Write `rig` in Anipose's layout and in mm, with every digit."""
    tables: dict[str, Any] = {
        f"cam_{index}": {
            "name": camera.name,
            "size": list(camera.size_px),
            "matrix": camera.matrix.tolist(),
            "distortions": camera.distortions.tolist(),
            "rotation": camera.rotation.tolist(),
            "translation": camera.translation_mm.tolist(),
        }
        for index, camera in enumerate(rig.cameras)
    }
    lines = []
    for name, table in (tables | {"metadata": {"unit": "mm"}}).items():
        # JSON's lists are TOML's too, and keep a matrix on one line.
        lines += [
            f"[{name}]",
            *(f"{key} = {json.dumps(value)}" for key, value in table.items()),
            "",
        ]
    Path(path).write_text("\n".join(lines), encoding="utf-8")


def read_toml(path: Path, mm_per_unit: float, choice: CameraChoice) -> Rig:
    """The chosen cameras of the file, which are named cam1, cam2 and so on from here on.

    Parameters
    ----------
    path
        A calibration of Anipose, Pose2Sim, Caliscope or pollex.
    mm_per_unit
        The file's unit of length.
    choice
        Which of its cameras are wanted.
    """
    try:
        document = _lower_keys(tomllib.loads(calibration_text(path)))
    except (ValueError, RecursionError) as error:
        raise PollexError(f"{path.name} is not valid TOML: {error}. Correct the file.") from None
    metadata = document.get("metadata")
    if isinstance(metadata, dict) and metadata.get("unit") == "mm":
        mm_per_unit = 1.0  # our own file, in a dataset whose imports have another unit
    tables = _camera_tables(document)
    names = [str(table.get("name", key)) for key, table in tables]
    cameras = []
    for name, index in choice.among(names, path).items():
        entries = Entries(tables[index][1], f"{path.name}, table [{tables[index][0]}]")
        if entries.values.get("fisheye"):
            raise PollexError(
                f"{entries.where} uses the fisheye lens model, which is not supported. {NO_FISHEYE}"
            )
        pose = entries.pose("rotation", "translation", mm_per_unit)
        cameras.append(entries.camera(name, entries.size_px("size"), "matrix", "distortions", pose))
    return Rig(tuple(cameras))


def _lower_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key.lower(): _lower_keys(inner) for key, inner in value.items()}
    return value


def _camera_tables(document: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """In the order of their keys, as Anipose takes them. Caliscope nests them in [cameras]."""
    nested = document.get("cameras")
    tables = [
        (key, table)
        for key, table in (nested if isinstance(nested, dict) else document).items()
        if isinstance(table, dict) and table.keys() & CAMERA_KEYS
    ]
    return sorted(tables, key=lambda item: natural_order(item[0]))


def read_opencv(
    paths: Sequence[Path], mm_per_unit: float, size_px: tuple[int, int], choice: CameraChoice
) -> Rig:
    """The result of `stereoCalibrate`, as FileStorage or PyYAML writes it, in one file or more.

    `size_px` holds if the files state none. `mm_per_unit` and `choice` are as for `read_toml`.
    """
    where = " and ".join(path.name for path in paths)
    values: dict[str, Any] = {}
    for key, value in (item for path in paths for item in _yaml_items(path)):
        for name, alias in ALIASES.items():
            named = re.fullmatch(alias, re.sub(r"[\W_]", "", key.lower()))
            if named and values.setdefault(name, value) != value:
                raise PollexError(f"{where}: '{key}' is given twice. Keep one calibration.")
    entries = Entries(values, where)
    if "image_size" in values:
        size_px = entries.size_px("image_size")
    elif "image_width" in values:
        size_px = entries.size_px("image_width", "image_height")
    poses = IDENTITY, entries.pose("R", "T", mm_per_unit)
    cameras = tuple(
        entries.camera(name, size_px, f"M{index + 1}", f"D{index + 1}", poses[index])
        for name, index in choice.among(list(_CAMERAS), paths[0]).items()
    )
    # The file need not say so, but `cv2.fisheye` returns four terms, and `cv2` five or more.
    if (
        str(values.get("fisheye", 0)).lower() not in ("0", "false", "no")
        or re.search("fisheye|equidistant", str(values.get("model")), re.IGNORECASE)
        or any(len(camera.distortions) == 4 for camera in cameras)
    ):
        raise PollexError(
            f"{where} seems to use OpenCV's fisheye lens model, which is not supported. "
            f"{NO_FISHEYE} If its four distortion terms are k1, k2, p1 and p2 of the ordinary "
            "model, add a fifth term of 0."
        )
    return Rig(cameras)


def _yaml_items(path: Path) -> list[tuple[str, Any]]:
    """Keys and values, a matrix as its flat list. The base loader ignores OpenCV's tags."""
    text = re.sub(r"^\s*%YAML.*", "", calibration_text(path), flags=re.MULTILINE)
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise yaml.YAMLError("it refers to its own parts with *")
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise PollexError(f"{path.name} cannot be read as YAML: {cause}. Correct it.") from None
    pairs = document.items() if isinstance(document, dict) else ()
    return [(key, value.get("data") if isinstance(value, dict) else value) for key, value in pairs]


def read_dlt(
    path: Path, mm_per_unit: float, choice: CameraChoice, settings: CalibrationSettings
) -> Rig:
    """Coefficients of the direct linear transformation: eleven rows, a column for each camera.

    `settings` give the picture's size and origin. The other parameters are as for `read_toml`.
    """
    from pollex.tables import numbers, read_rows  # pandas would double the time of other imports

    table, size_px, origin = read_rows(path), settings.picture_px, settings.dlt_origin
    if len(table) != DLT_COEFFICIENTS:
        raise PollexError(
            f"{path.name} has {len(table)} rows of numbers, from line {table.index[0]} on. DLT "
            f"coefficients have {DLT_COEFFICIENTS}, with a column for each camera; an object's "
            "points need the header x_mm, y_mm, z_mm, cam1_x_px, cam1_y_px, cam2_x_px, cam2_y_px."
        )
    table.columns = [f"column {number}" for number in range(1, table.shape[1] + 1)]
    columns = choice.among([name.split()[1] for name in table.columns], path)
    upright = np.eye(3)
    if origin == "bottom_left":
        upright[1] = 0, -1, size_px[1]
    in_mm = np.array([1, 1, 1, mm_per_unit])
    cameras = []
    for name, column in columns.items():
        matrix = np.r_[numbers(table, table.columns[column], path), 1].reshape(3, 4)
        cameras.append(camera_from_projection(name, upright @ matrix * in_mm, size_px, path))
    rig = Rig(tuple(cameras))
    if _looks_away(rig):
        raise PollexError(
            f"With the origin {origin}, {path.name} describes a mirror image. Either "
            "calibration.dlt_origin is wrong, or the calibration's x, y and z are left-handed: "
            "then change the signs of rows 3, 7 and 11."
        )
    return rig


def _looks_away(rig: Rig) -> bool:
    """Whether the lines of sight meet behind the cameras, and the world's origin is there too."""
    middles_px = np.array([camera.size_px for camera in rig.cameras])[:, None] / 2
    places_mm = np.vstack([rig.triangulate(middles_px)[0], np.zeros(3)])
    return bool((rig.cameras[0].depth_mm(places_mm) < 0).all())


def camera_from_projection(
    name: str, projection: Floats, size_px: tuple[int, int], path: Path
) -> Camera:
    """Split a (3, 4) matrix into lens and pose. A mirrored world ends up behind the camera."""
    turn = projection[:, :3]
    if not np.linalg.cond(turn) < MAX_CONDITION:
        raise PollexError(f"The numbers in {path.name} describe no camera for {name}. Check them.")
    projection = projection * np.sign(np.linalg.det(turn)) / np.linalg.norm(turn[2])
    _, inner, rotation, *_ = cv2.RQDecomp3x3(projection[:, :3])
    signs = np.sign(inner.diagonal())
    lens = np.triu(inner * signs) / abs(inner[2, 2]) + 0.0
    pose = Pose.from_matrix(signs[:, None] * rotation, np.linalg.solve(lens, projection[:, 3]))
    return Camera(name, size_px, lens, np.zeros(5), pose.rotation, pose.translation_mm)
