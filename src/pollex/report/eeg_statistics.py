"""Figures of the cluster tests, of the decoding, and of the subjects' layouts."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from pollex.arrays import Floats, Ints
from pollex.eeg.results import AGAINST_REST, ClusterTest, Responses, p_text
from pollex.eeg.scalp import Scalp
from pollex.eeg.stats import ALPHA
from pollex.report import eeg_panels as panels
from pollex.report.parts import Chart
from pollex.report.style import GREY, INK, PALETTE, position_colours

FEATURE_TITLES = {
    "slow_potentials": "Slow potentials",
    "band_power": "Band power",
    "eog": "Eyes (control)",
}
FEATURE_COLOURS = {"slow_potentials": INK, "band_power": PALETTE[5], "eog": PALETTE[3]}
MOST_CHANNEL_LABELS = 20
FULL_SCALE = {"t": 10.0, "F": 25.0}
ROW_RAD = 0.65  # about the spacing of the 10-20 system's rows
FADED = 0.2
LAYOUTS_IN_A_ROW = 8
LAYOUT_RADIUS = 0.24  # of a tile, for a layout of unit spread


def task_title(task: str) -> str:
    return "move against rest" if task == AGAINST_REST else task


def cluster_chart(responses: Responses) -> Chart:
    tests, scalp = responses.tests, responses.scalp
    contrasts = list(dict.fromkeys(test.contrast for test in tests))
    measures = list(dict.fromkeys(test.measure for test in tests))
    figure, axes = panels.panel_grid(
        len(contrasts), len(measures), 1.9, gap_in=0.35, left_in=1.0, right_in=1.0
    )
    # From the front to the back, as the cap is read.
    across, forward, _ = scalp.directions.T
    order = np.lexsort((across, -(np.arcsin(forward.clip(-1, 1)) / ROW_RAD).round()))
    labelled = np.arange(0, len(order), -(-len(order) // MOST_CHANNEL_LABELS))
    for contrast, line in zip(contrasts, axes, strict=True):
        own = [test for test in tests if test.contrast == contrast]
        symbol = "t" if own[0].signed else "F"
        top = FULL_SCALE[symbol]
        colours = colormaps[panels.DIVERGING if own[0].signed else "Reds"]
        scale = ScalarMappable(Normalize(-top * own[0].signed, top), colours)
        for test in own:
            _draw_test(line[measures.index(test.measure)], test, order, scale)
        line[0].set_yticks(labelled, np.array(scalp.channels)[order][labelled], fontsize="x-small")
        line[0].set_ylabel(panels.shortened(contrast))
        panels.add_scale(line[-1], scale, symbol, np.hstack([test.statistic for test in own]))
    for panel in axes[-1]:
        panel.set_xlabel(panels.FROM_ONSET)
    caption = (
        "The tests. Claimed clusters are in full colour, and all else is pale. A cluster shows "
        "that there is an effect, not exactly where or when."
    )
    data = pd.concat([_points(test, scalp) for test in tests], ignore_index=True)
    return Chart("eeg-cluster-tests", caption, figure, data)


def decoding_chart(courses: pd.DataFrame) -> Chart:
    """`courses` has task, features, time_s, accuracy, null_mean, p_value, and perhaps margin."""
    tasks = list(dict.fromkeys(courses["task"]))
    figure, axes = panels.panel_grid(1, len(tasks), 2.0, right_in=1.7)
    panels.title_columns(axes, [panels.shortened(task_title(task)) for task in tasks])
    handles = {}
    for panel, task in zip(axes[0], tasks, strict=True):
        for kind, own in courses[courses["task"] == task].groupby("features", sort=False):
            handles[FEATURE_TITLES[kind]] = _draw_course(panel, own, FEATURE_COLOURS[kind])
        panel.axvline(0, color=GREY, linewidth=0.5)
        panel.set(xlabel=panels.FROM_ONSET, ylim=(0, 103))
    axes[0, 0].set_ylabel("Balanced accuracy (%)")
    panels.add_key(axes[0, -1], list(handles.values()), list(handles))
    caption = (
        "Decoding over time. Dashed lines are the mean with permuted labels, and dots mark "
        f"p < {ALPHA:g} above it, corrected for all times. Each point uses only the EEG up to its "
        "time: 0.25 s of the slow potentials, or 0.5 s of power. The zero-phase high-pass can "
        "still leak a trace of later activity back."
    )
    return Chart("eeg-decoding-over-time", caption, figure, courses)


def score_chart(scores: pd.DataFrame) -> Chart:
    tasks = list(dict.fromkeys(scores["task"]))
    figure, axes = panels.panel_grid(1, len(tasks), 2.0, right_in=0.2, bottom_in=0.5)
    panels.title_columns(axes, [panels.shortened(task_title(task)) for task in tasks])
    for panel, task in zip(axes[0], tasks, strict=True):
        for place, (kind, colour) in enumerate(FEATURE_COLOURS.items()):
            own = scores[(scores["task"] == task) & (scores["features"] == kind)]
            across = place + np.linspace(-0.4, 0.4, len(own) + 2)[1:-1]
            faces = np.where(own["p_value"] < ALPHA, colour, "white")
            panel.plot(across, 100 * own["null_mean"], "_", color=GREY)
            panel.scatter(across, 100 * own["accuracy"], 18, faces.tolist(), edgecolors=colour)
        titles = [title.replace(" ", "\n") for title in FEATURE_TITLES.values()]
        panel.set_xticks(range(len(titles)), titles, size="x-small")
        panel.set(xlim=(-0.5, len(titles) - 0.5), ylim=(0, 103))
    axes[0, 0].set_ylabel("Balanced accuracy (%)")
    caption = f"Each subject's score, filled where p < {ALPHA:g}. A dash is its permuted mean."
    return Chart("eeg-decoding-scores", caption, figure, scores)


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
        hand = f"{first['hand']} hand, " if first["hand"] in ("left", "right") else ""
        note = f"{panels.shortened(subject)}\n{hand}{first['naming']}"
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


def _draw_course(panel: Any, course: pd.DataFrame, colour: str) -> Any:
    time_s, percent = course["time_s"], 100 * course["accuracy"]
    if "margin" in course:
        half = 100 * course["margin"]
        panel.fill_between(time_s, percent - half, percent + half, color=colour, alpha=0.12, lw=0)
    significant = course["p_value"] < ALPHA
    panel.plot(time_s[significant], percent[significant], "o", color=colour, markersize=4)
    panel.plot(time_s, 100 * course["null_mean"], "--", color=colour, linewidth=0.7)
    return panel.plot(time_s, percent, color=colour, linewidth=1.2)[0]


def _point_p_values(test: ClusterTest) -> Floats:
    return np.append(test.p_values, np.nan)[test.clusters]


def _draw_test(panel: Any, test: ClusterTest, order: Ints, scale: ScalarMappable) -> None:
    strength = np.where(test.claimed & (_point_p_values(test) < ALPHA), 1, FADED)[..., None]
    picture = 1 - strength * (1 - scale.to_rgba(test.statistic)[..., :3])
    extent = (*panels.edges(test.times_s), len(order) - 0.5, -0.5)
    panel.imshow(picture[order], extent=extent, aspect="auto", interpolation="none")
    panel.axvline(0, color="black", linewidth=0.5)
    outcome = f"p = {p_text(test.p_value)}" if test.claimed else test.outcome.partition(":")[0]
    panel.set_title(f"{test.measure.capitalize()}: {outcome}", y=1, size="medium")
    panel.tick_params(axis="y", length=0)


def _points(test: ClusterTest, scalp: Scalp) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "contrast": test.contrast,
            "measure": test.measure,
            "channel": np.repeat(scalp.channels, len(test.times_s)),
            "time_s": np.tile(test.times_s, len(scalp.channels)),
            "statistic": test.statistic.ravel().astype(float).round(3),
            "cluster": pd.Series(test.clusters.ravel() + 1, dtype="Int64").replace(0, pd.NA),
            "cluster_p_value": _point_p_values(test).ravel().round(5),
        }
    )
