"""Calibrations in TOML: Anipose's layout, which Pose2Sim shares, and Caliscope's."""

import json
import tomllib
from pathlib import Path
from typing import Any

from pollex.dataset.calibration import CameraChoice, calibration_text
from pollex.dataset.naming import natural_order
from pollex.errors import PollexError
from pollex.geometry.camera import Camera
from pollex.geometry.entries import Entries
from pollex.geometry.rig import StereoRig

CAMERA_KEYS = {"matrix", "distortions", "rotation", "translation"}


def write_toml(rig: StereoRig, path: Path) -> None:
    """In Anipose's layout and in mm, with every digit."""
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
    path.write_text("\n".join(lines), encoding="utf-8")


def read_toml(path: Path, mm_per_unit: float, choice: CameraChoice) -> StereoRig:
    """The two chosen cameras of the file, which are named cam1 and cam2 from here on."""
    try:
        document = _lower_keys(tomllib.loads(calibration_text(path)))
    except (ValueError, RecursionError) as error:
        raise PollexError(f"{path.name} is not valid TOML: {error}. Correct the file.") from None
    metadata = document.get("metadata")
    if isinstance(metadata, dict) and metadata.get("unit") == "mm":
        mm_per_unit = 1.0  # our own file, in a dataset whose imports have another unit
    tables = _camera_tables(document)
    names = [str(table.get("name", key)) for key, table in tables]
    chosen = [tables[index] for index in choice.among(names, path)]
    first, second = (
        _camera(f"cam{number}", Entries(table, f"{path.name}, table [{key}]"), mm_per_unit)
        for number, (key, table) in enumerate(chosen, 1)
    )
    return StereoRig((first, second))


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


def _camera(name: str, entries: Entries, mm_per_unit: float) -> Camera:
    if entries.values.get("fisheye"):
        raise PollexError(
            f"{entries.where} uses the fisheye lens model, which is not supported. "
            "Calibrate without it, or put the board's videos in calibration/."
        )
    pose = entries.pose("rotation", "translation", mm_per_unit)
    return entries.camera(name, entries.size_px("size"), "matrix", "distortions", pose)
