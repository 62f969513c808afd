"""One look for all figures."""

from collections.abc import Sequence
from itertools import cycle

from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
GREY = "#777777"
PAGE_WIDTH_IN = 10.0


def position_colours(names: Sequence[str]) -> dict[str, str]:
    """By alphabet, so that a position keeps its colour in every figure."""
    return dict(zip(sorted(names), cycle(PALETTE), strict=False))


def new_figure(height_in: float, width_in: float = PAGE_WIDTH_IN) -> Figure:
    return Figure(figsize=(width_in, height_in), layout="constrained")
