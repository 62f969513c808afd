"""The parts that a report is built from. All text is plain: the page escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Chart:
    """A figure for the page, also saved as <name>.svg beside its data, <name>.csv."""

    name: str
    caption: str
    figure: Figure
    data: pd.DataFrame


@dataclass(frozen=True)
class Table:
    caption: str
    rows: pd.DataFrame  # headings and values as the reader should see them


@dataclass(frozen=True)
class Widget:
    """A part with markup of its own: templates/<name>.html, which sees `data`."""

    name: str
    data: Mapping[str, Any]


Part = str | Chart | Table | Widget  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    title: str
    content: Sequence[Part]
