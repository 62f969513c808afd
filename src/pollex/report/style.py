"""One look for all figures."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from math import ceil, isfinite
from zlib import crc32

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
_USUAL_NAMES = (  # by colour; yellow is the last resort
    *("a p1 left flexion", "b p2 up extension", "c p3 right abduction", "d p4 down adduction"),
    *("e p5 middle mid centre center", "f p6 rest neutral"),
)
INK, GREY, PALE = "#222222", "#777777", "#CCCCCC"
PAGE_WIDTH_IN = 10.0
RASTER_DPI = 150  # of what is too dense for vectors

_LOOK = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.titley": 1.0,  # no panel has ticks on top, so none need be measured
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


def position_colours(names: Iterable[str]) -> dict[str, str]:
    """By the name, so that a position has one colour in every figure and for every subject.

    Only where two names would share a colour does the later one take the next that is free.
    """
    usual = {name: slot for slot, own in enumerate(_USUAL_NAMES) for name in own.split()}
    slots: dict[str, int] = {}
    for name in sorted(set(names), key=lambda name: (name.lower() not in usual, name)):
        wanted = usual.get(name.lower(), crc32(name.encode()) % len(_USUAL_NAMES))
        turn = [(wanted + step) % len(PALETTE) for step in range(len(PALETTE))]
        slots[name] = next((slot for slot in turn if slot not in slots.values()), wanted)
    return {name: PALETTE[slots[name]] for name in sorted(slots)}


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
