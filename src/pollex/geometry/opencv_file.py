"""The result of OpenCV's stereoCalibrate, as its FileStorage or PyYAML writes it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pollex.dataset.calibration import CameraChoice, calibration_text
from pollex.errors import PollexError
from pollex.geometry.entries import Entries
from pollex.geometry.pose import Pose
from pollex.geometry.rig import StereoRig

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
}


def read_opencv(
    paths: Sequence[Path], mm_per_unit: float, size_px: tuple[int, int], choice: CameraChoice
) -> StereoRig:
    """From one file or several that complete each other. `size_px` holds if they state none."""
    where = " and ".join(path.name for path in paths)
    values: dict[str, Any] = {}
    for key, value in (item for path in paths for item in _items(path)):
        for name, alias in ALIASES.items():
            named = re.fullmatch(alias, re.sub(r"[\W_]", "", key.lower()))
            if named and values.setdefault(name, value) != value:
                raise PollexError(f"{where}: '{key}' is given twice. Keep one calibration.")
    entries = Entries(values, where)
    if "image_size" in values:
        size_px = entries.size_px("image_size")
    elif "image_width" in values:
        size_px = entries.size_px("image_width", "image_height")
    poses = Pose(np.zeros(3), np.zeros(3)), entries.pose("R", "T", mm_per_unit)
    first, second = (
        entries.camera(f"cam{number}", size_px, f"M{index + 1}", f"D{index + 1}", poses[index])
        for number, index in enumerate(choice.among(list(_CAMERAS), paths[0]), 1)
    )
    return StereoRig((first, second))


def _items(path: Path) -> list[tuple[str, Any]]:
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
