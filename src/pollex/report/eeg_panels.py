"""Grids of small panels, for the EEG figures and the decision regions.

Their margins are fixed in inches: a constrained layout would take longer than the analyses.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from pollex.arrays import Floats
from pollex.eeg.results import Averages
from pollex.report.style import PAGE_WIDTH_IN

DIVERGING = "RdBu_r"
MICROVOLTS = "µV"
PERCENT = "Change (%)"
FROM_ONSET = "Time from onset (s)"
LONGEST_LABEL = 22


def panel_grid(
    rows: int,
    columns: int,
    row_in: float = 1.6,
    *,
    gap_in: float = 0.15,
    left_in: float = 0.85,
    right_in: float = 1.5,
    top_in: float = 0.35,
    bottom_in: float = 0.55,
    sharex: Any = "col",
    sharey: Any = "row",
) -> tuple[Figure, Any]:
    """A figure and its (rows, columns) axes, with room on the right for a key."""
    height_in = rows * row_in + (rows - 1) * gap_in + top_in + bottom_in
    figure = Figure(figsize=(PAGE_WIDTH_IN, height_in))
    margins = {
        "left": left_in / PAGE_WIDTH_IN,
        "right": 1 - right_in / PAGE_WIDTH_IN,
        "top": 1 - top_in / height_in,
        "bottom": bottom_in / height_in,
        "hspace": gap_in / row_in,
        "wspace": 0.14,
    }
    axes = figure.subplots(
        rows, columns, sharex=sharex, sharey=sharey, squeeze=False, gridspec_kw=margins
    )
    for (row, column), panel in np.ndenumerate(axes):
        panel.locator_params(nbins=5)
        # Ticks are most of a panel's time, so a shared axis has them only where they are labelled.
        panel.xaxis.set_visible(not sharex or row == rows - 1)
        panel.yaxis.set_visible(not sharey or column == 0)
    return figure, axes


def title_columns(axes: Any, titles: Sequence[str]) -> None:
    for panel, title in zip(axes[0], titles, strict=True):
        panel.set_title(title, y=1, fontsize="medium")


def add_key(panel: Any, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """A legend to the right of a panel."""
    key = panel.legend(
        handles,
        [""] * len(labels),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        fontsize="small",
        labelspacing=0.4,
    )
    for text, label in zip(key.get_texts(), labels, strict=True):
        text.set_text(label)  # given to `legend`, a leading underscore would hide it


def add_scale(panel: Any, image: ScalarMappable, label: str, values: Floats) -> None:
    """A colour bar to the right of a panel, with a point at each end that `values` go beyond."""
    box, height_in = panel.get_position(original=True), panel.figure.get_figheight()
    height = min(box.height, 2 / height_in)
    bar = panel.figure.add_axes((box.x1 + 0.015, box.y1 - height, 0.012, height))
    low, high = image.get_clim()
    beyond = int((values < low).any() + 2 * (values > high).any())
    ends = ("neither", "min", "max", "both")[beyond]
    panel.figure.colorbar(image, bar, label=label, extend=ends)
    bar.locator_params(nbins=4)


def shortened(label: str) -> str:
    """The middle gives way, so that both positions of a move still show."""
    half = LONGEST_LABEL // 2
    return label if len(label) <= LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"


def counted(averages: Averages, row: int, separator: str = "\n") -> str:
    """A condition's name, and how many trials and subjects it holds."""
    counts = {"trial": averages.counts[row]}
    if averages.subjects is not None:
        counts = {"subject": averages.subjects[row]} | counts
    words = [f"{count} {unit}{'s' * int(count != 1)}" for unit, count in counts.items()]
    name = shortened(averages.conditions[row].level or "all moves")
    return f"{name}{separator}{', '.join(words)}"


def tidy(
    averages: Averages, rows: Sequence[int], channels: Sequence[str], value: str
) -> pd.DataFrame:
    """A row for each point of the chosen conditions and channels."""
    columns = [averages.channels.index(name) for name in channels]
    hz = {} if averages.frequencies_hz is None else {"frequency_hz": averages.frequencies_hz}
    axes = {"condition": rows, "channel": channels, **hz, "time_s": averages.times_s}
    table = pd.MultiIndex.from_product(list(axes.values()), names=list(axes)).to_frame(index=False)
    table.insert(1, "trials", averages.counts[table["condition"]])
    if averages.subjects is not None:
        table.insert(1, "subjects", averages.subjects[table["condition"]])
    table["condition"] = np.array([key.label for key in averages.conditions])[table["condition"]]
    mean = averages.mean[np.ix_(rows, columns)].ravel().astype(float)
    table[value] = mean.round(3)
    if averages.margin is not None:
        margin = averages.margin[np.ix_(rows, columns)].ravel()
        table["lower_95"], table["upper_95"] = (mean - margin).round(3), (mean + margin).round(3)
    return table


def edges(centres: Floats) -> tuple[float, float]:
    """Where an image of evenly spaced points begins and ends."""
    half = (centres[-1] - centres[0]) / (len(centres) - 1) / 2 if len(centres) > 1 else 0.01
    return centres[0] - half, centres[-1] + half
