"""Cluster tests and decoding scores, as figures and tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from pollex.eeg.results import ALPHA, MOST_LISTED, ClusterTest, Responses, Scalp, span_text
from pollex.report import eeg_panels as panels
from pollex.report.parts import Chart, Table
from pollex.report.style import GREY, INK, PALETTE

CONTRAST_TITLES = {
    "baseline": "Against baseline",
    "target": "Between targets",
    "move": "Between moves",
}
TASK_TITLES = {"move_vs_rest": "Move against rest", "target": "Target", "move": "Directed move"}
FEATURE_TITLES = {
    "slow_potentials": "Slow potentials",
    "band_power": "Band power (CSP)",
    "eog": "EOG (control)",
}
FEATURE_COLOURS = {"slow_potentials": INK, "band_power": PALETTE[5], "eog": PALETTE[3]}
MOST_CHANNEL_LABELS = 20
FULL_SCALE = {"t": 6.0, "F": 15.0}
ROW_RAD = 0.65  # about the spacing of the 10-20 system's rows
FADED = 0.2


def p_text(p_value: float) -> str:
    return "" if np.isnan(p_value) else f"{p_value:.3f}" if p_value >= 0.0005 else f"{p_value:.0e}"


def cluster_parts(responses: Responses) -> Iterator[Chart | Table]:
    tests, scalp = responses.tests, responses.scalp
    if not tests:
        return
    contrasts = list(dict.fromkeys(test.contrast for test in tests))
    measures = list(dict.fromkeys(test.measure for test in tests))
    figure, axes = panels.panel_grid(
        len(contrasts), len(measures), 2.2, gap_in=0.35, left_in=1.0, right_in=1.0
    )
    # From the front to the back, as the cap is read.
    across, forward, _ = scalp.directions.T
    order = np.lexsort((across, -(np.arcsin(forward.clip(-1, 1)) / ROW_RAD).round()))
    labelled = np.arange(0, len(order), -(-len(order) // MOST_CHANNEL_LABELS))
    for test in tests:
        line = axes[contrasts.index(test.contrast)]
        scale = _draw_test(line[measures.index(test.measure)], test, order)
        if test.measure == measures[0]:
            names = np.array(scalp.channels)[order][labelled]
            line[0].set_yticks(labelled, names, fontsize="x-small")
            line[0].set_ylabel(CONTRAST_TITLES[test.contrast])
            panels.add_scale(line[-1], scale, _symbol(test))
    for panel in axes.flat:
        panel.tick_params(axis="y", length=0)
    for panel in axes[-1]:
        panel.set_xlabel(panels.FROM_ONSET)
    caption = (
        f"Cluster permutation tests. Clusters with p < {ALPHA:g} are in full colour, and all else "
        "is pale. A significant cluster shows that there is an effect, not exactly where or when."
    )
    data = pd.concat([_points(test, scalp) for test in tests], ignore_index=True)
    yield Chart("eeg-cluster-tests", caption, figure, data)
    yield Table(
        f"Up to {MOST_LISTED} significant clusters of each test, or else its largest. Each p-value "
        "is corrected for channels and times, but not for the number of tests.",
        pd.DataFrame([row for test in tests for row in _cluster_rows(test, scalp)]),
    )


def decoding_chart(courses: pd.DataFrame, caption: str) -> Chart:
    """`courses` has task, features, time_s, accuracy, chance, and either p_value or margin."""
    tasks = [task for task in TASK_TITLES if task in set(courses["task"])]
    figure, axes = panels.panel_grid(1, len(tasks), 2.2, right_in=1.75)
    panels.title_columns(axes, [TASK_TITLES[task] for task in tasks])
    handles = {}
    for panel, task in zip(axes[0], tasks, strict=True):
        own = courses[courses["task"] == task]
        for kind in (kind for kind in FEATURE_TITLES if kind in set(own["features"])):
            course = own[own["features"] == kind]
            handles[FEATURE_TITLES[kind]] = _draw_course(panel, course, FEATURE_COLOURS[kind])
        chance = panel.axhline(100 * own["chance"].mean(), color=GREY, linestyle="--", lw=0.8)
        panel.axvline(0, color=GREY, linewidth=0.5)
        panel.set(xlabel=panels.FROM_ONSET, ylim=(0, 103))
    axes[0, 0].set_ylabel("Balanced accuracy (%)")
    panels.add_key(axes[0, -1], [*handles.values(), chance], [*handles, "Chance"])
    return Chart("eeg-decoding-over-time", caption, figure, courses)


def _draw_course(panel: Any, course: pd.DataFrame, colour: str) -> Any:
    time_s, percent = course["time_s"], 100 * course["accuracy"]
    if "margin" in course:
        reach = 100 * course["margin"]
        panel.fill_between(time_s, percent - reach, percent + reach, color=colour, alpha=0.12, lw=0)
    else:
        significant = course["p_value"] < ALPHA
        panel.plot(time_s[significant], percent[significant], "o", color=colour, markersize=4)
    return panel.plot(time_s, percent, color=colour, linewidth=1.2)[0]


def _symbol(test: ClusterTest) -> str:
    return "t" if test.contrast == "baseline" else "F"


def _point_p_values(test: ClusterTest) -> Any:
    return np.append(test.p_values, np.nan)[test.clusters]


def _draw_test(panel: Any, test: ClusterTest, order: Any) -> ScalarMappable:
    top, signed = FULL_SCALE[_symbol(test)], _symbol(test) == "t"
    scale = ScalarMappable(
        Normalize(-top if signed else 0, top), colormaps[panels.DIVERGING if signed else "Reds"]
    )
    strength = np.where(_point_p_values(test) < ALPHA, 1, FADED)[..., None]
    picture = 1 - strength * (1 - scale.to_rgba(test.statistic)[..., :3])
    extent = (*panels.edges(test.times_s), len(order) - 0.5, -0.5)
    panel.imshow(picture[order], extent=extent, aspect="auto", interpolation="none")
    panel.axvline(0, color="black", linewidth=0.5)
    panel.set_title(f"{test.measure.capitalize()}, p = {p_text(test.p_value)}", y=1, size="medium")
    panel.grid(False)
    return scale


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


def _cluster_rows(test: ClusterTest, scalp: Scalp) -> Iterator[dict[str, str]]:
    lead = {"Test": CONTRAST_TITLES[test.contrast], "Measure": test.measure, "n": str(test.count)}
    if not len(test.p_values):
        yield lead | {"Change": "no cluster", "Time": "", "Strongest at": "", "p": ""}
    for cluster in test.leading(scalp.channels):
        direction = "rise" if cluster["mass"] > 0 else "fall"
        yield lead | {
            "Change": direction if test.contrast == "baseline" else "differs",
            "Time": span_text(cluster["span_s"]),
            "Strongest at": ", ".join(cluster["strongest_at"]),
            "p": p_text(cluster["p_value"]),
        }
