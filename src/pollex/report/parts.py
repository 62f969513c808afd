"""The parts that a page is built from. All text is plain: the page escapes it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pollex.privacy import without_folders

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIGNIFICANT_DIGITS = 6


@dataclass(frozen=True)
class Chart:
    """A figure for the page, also saved as <name>.svg beside its data, <name>.csv.

    One that outlasts a correction is given as a `partial`, which is called only if it is new.
    """

    name: str
    caption: str
    drawing: "Figure | partial[Figure]"
    data: pd.DataFrame

    @cached_property
    def figure(self) -> "Figure":
        return self.drawing() if isinstance(self.drawing, partial) else self.drawing


@dataclass(frozen=True)
class Table:
    """A table for the page, also saved as <section>-table-<number>.csv."""

    caption: str
    rows: pd.DataFrame  # headings and values as the reader should see them


@dataclass(frozen=True)
class Widget:
    """A part with markup of its own: templates/<name>.html, which sees `data`."""

    name: str
    data: Mapping[str, Any]
    rows: pd.DataFrame | None = None  # what it tabulates, saved as a `Table` is


Part = str | Chart | Table | Widget  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    """A heading, and what stands under it."""

    title: str
    content: Sequence[Part]


def anchor(title: str) -> str:
    """The name by which links find the section of that title."""
    return "-".join(re.findall(r"\w+", title.lower()))


def quantity(value: float | None, unit: str) -> str:
    """With three digits, or as few as it has."""
    if value is None:
        return "not measured"
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3
    return f"{round(value, decimals):zg}\N{NO-BREAK SPACE}{unit}".rstrip()


def plain(value: Any) -> Any:
    """The same in JSON's own types, without absolute paths and without digits that are noise."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        digits = SIGNIFICANT_DIGITS + 3 * (abs(value) >= 100)  # late times keep their milliseconds
        return float(f"{value:.{digits}g}") if isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, str) and not value.startswith("data:image/"):
        return without_folders(value)
    return None if value is pd.NA else value
