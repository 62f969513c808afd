"""One look for all figures."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import cycle
from math import ceil, isfinite

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
INK, GREY, PALE = "#222222", "#777777", "#CCCCCC"
PAGE_WIDTH_IN = 10.0
RASTER_DPI = 150  # of what is too dense for vectors

_LOOK = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.color": GREY,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "savefig.dpi": RASTER_DPI,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "pollex",  # the same file from the same data
    "text.parse_math": False,  # a position may be named $x$
}


def report_style() -> AbstractContextManager[None]:
    """Figures are made and saved inside this, whatever the user's matplotlibrc says."""
    return style.context(_LOOK, after_reset=True)


def position_colours(names: Sequence[str]) -> dict[str, str]:
    """By alphabet, so that a position keeps its colour in every figure."""
    return dict(zip(sorted(names), cycle(PALETTE), strict=False))


def new_figure(height_in: float, width_in: float = PAGE_WIDTH_IN) -> Figure:
    return Figure(figsize=(width_in, height_in), layout="constrained")


def titled_panels(titles: Sequence[str], height_in: float) -> tuple[Figure, list[Axes]]:
    """Panels on one vertical scale, two to a row; `height_in` is that of a row."""
    columns = min(len(titles), 2)
    rows = ceil(len(titles) / columns)
    figure = new_figure(rows * height_in + 0.5)
    panels = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
    for spare in panels[len(titles) :]:
        spare.remove()
    for panel, title in zip(panels, titles, strict=False):
        panel.set_title(title, loc="left")
    return figure, panels[: len(titles)]


def fixed(value: float | None, decimals: int) -> str:
    """A number for the reader; empty if it is not known."""
    if value is None or not isfinite(value):
        return ""
    return f"{value:z.{decimals}f}".replace("-", "−")
