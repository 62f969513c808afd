"""Figures that set the subjects side by side."""

import numpy as np
import pandas as pd

from pollex.eeg.results import ALPHA
from pollex.report import eeg_panels as panels
from pollex.report.eeg_statistics import FEATURE_COLOURS, FEATURE_TITLES, TASK_TITLES
from pollex.report.parts import Chart
from pollex.report.style import GREY, position_colours

LAYOUTS_IN_A_ROW = 8
LAYOUT_RADIUS = 0.24  # of a tile, for a layout of unit spread


def layout_chart(layouts: pd.DataFrame) -> Chart:
    """All in one pair of axes, since there may be hundreds."""
    number, subjects = pd.factorize(layouts["subject"])
    row, column = np.divmod(number, LAYOUTS_IN_A_ROW)
    rows = int(row.max()) + 1
    figure, axes = panels.panel_grid(1, 1, 1.3 * rows, left_in=0.1, top_in=0.1, bottom_in=0.1)
    panel = axes[0, 0]
    x = column + LAYOUT_RADIUS * layouts["x"].to_numpy()
    y = 1.24 * row - LAYOUT_RADIUS * layouts["y"].to_numpy()
    for index, subject in enumerate(subjects):
        own = np.flatnonzero(number == index)
        first, ring = layouts.iloc[own[0]], [*own, own[0]]
        panel.plot(x[ring], y[ring], color=GREY, linewidth=0.5)
        note = f"{panels.shortened(subject)}\n{first['hand']} hand, {first['naming']}"
        top = column[own[0]], 1.24 * row[own[0]] - 0.4
        panel.text(*top, note, ha="center", va="bottom", size="x-small")
    # A position keeps the colour that it has in its subject's own report.
    colours = layouts.groupby("subject")["position"].transform(
        lambda names: names.map(position_colours(list(names)))
    )
    panel.scatter(x, y, 40, colours.tolist(), zorder=2)
    for name, *place in zip(layouts["position"], x, y + 0.07, strict=True):
        panel.text(*place, name[:10], ha="center", va="top", size="x-small")
    panel.set(xlim=(-0.55, LAYOUTS_IN_A_ROW - 0.45), ylim=(1.24 * rows - 0.74, -0.74))
    panel.set_axis_off()
    caption = (
        "Each subject's positions as camera 1 sees them, brought to one size. The names come from "
        "labels.csv (labels), a saved model (model) or their order from left to right (order), "
        "or say nothing of the place (neutral)."
    )
    return Chart("eeg-layouts", caption, figure, layouts)


def score_chart(scores: pd.DataFrame) -> Chart:
    tasks = [task for task in TASK_TITLES if task in set(scores["task"])]
    figure, axes = panels.panel_grid(1, len(tasks), 2.2, right_in=0.2, bottom_in=0.4)
    panels.title_columns(axes, [TASK_TITLES[task] for task in tasks])
    for panel, task in zip(axes[0], tasks, strict=True):
        of_task = scores[scores["task"] == task]
        for place, (kind, colour) in enumerate(FEATURE_COLOURS.items()):
            own = of_task[of_task["features"] == kind]
            across = place + np.linspace(-0.3, 0.3, len(own) + 2)[1:-1]
            faces = np.where(own["p_value"] < ALPHA, colour, "white")
            panel.scatter(across, 100 * own["accuracy"], 22, faces.tolist(), edgecolors=colour)
        panel.axhline(100 * of_task["chance"].mean(), color=GREY, linestyle="--", linewidth=0.8)
        panel.set_xticks(range(len(FEATURE_TITLES)), FEATURE_TITLES.values(), size="x-small")
        panel.set(xlim=(-0.5, len(FEATURE_TITLES) - 0.5), ylim=(0, 103))
    axes[0, 0].set_ylabel("Balanced accuracy (%)")
    caption = f"Each subject's score, filled where p < {ALPHA:g}. The dashed line is chance."
    return Chart("eeg-decoding-scores", caption, figure, scores)
