"""Figures that set the subjects side by side. Each is one panel, however many they are."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle

from pollex.report.clocks import RECORDER_MARKS
from pollex.report.metrics import Metrics
from pollex.report.parts import Chart
from pollex.report.positions import ELLIPSOID_SD, FRONT, draw_classes
from pollex.report.results import RECORDERS
from pollex.report.style import GREY, INK, PAGE_WIDTH_IN, PALE, new_figure

LAYOUT_COLUMNS = 5
SCALE_MM = 10
MOST_NAMED_SUBJECTS = 60
LINE_STYLES = ("-", "--", ":", "-.")


def layout_chart(subjects: Sequence[Metrics]) -> Chart:
    cell_mm = 2.6 * max(_reach_mm(metrics["positions"]) for metrics in subjects)
    columns = int(np.clip(len(subjects), 4, LAYOUT_COLUMNS))
    rows = ceil(len(subjects) / columns)
    figure = new_figure(rows * PAGE_WIDTH_IN / columns)
    panel = figure.add_axes((0, 0, 1, 1))
    figure.set_layout_engine("none")
    records = []
    for number, metrics in enumerate(subjects):
        middle_mm = cell_mm * np.array([number % columns, -(number // columns)])
        centres_mm = draw_classes(panel, metrics["positions"], FRONT, middle_mm)
        x_mm, y_mm = middle_mm + np.array([0, 0.44 * cell_mm])
        panel.text(x_mm, y_mm, metrics["subject"], ha="center", va="center", weight="bold")
        for name, centre_mm in zip(metrics["positions"]["classes"], centres_mm, strict=True):
            panel.text(centre_mm[0], centre_mm[1], name, ha="center", va="center")
            records.append((metrics["subject"], name, *(centre_mm - middle_mm)))
        side_mm = 0.98 * cell_mm
        panel.add_patch(Rectangle(middle_mm - side_mm / 2, side_mm, side_mm, fill=False, ec=PALE))
    left_mm, bottom_mm = -cell_mm / 2, cell_mm * (0.5 - rows)
    bar_x_mm, bar_y_mm = left_mm + 0.05 * cell_mm, bottom_mm + 0.05 * cell_mm
    panel.plot([bar_x_mm, bar_x_mm + SCALE_MM], [bar_y_mm] * 2, color=INK)
    panel.text(bar_x_mm, bar_y_mm + 0.01 * cell_mm, f"{SCALE_MM} mm", va="bottom")
    panel.set(xlim=(left_mm, left_mm + columns * cell_mm), ylim=(bottom_mm, cell_mm / 2))
    panel.set_axis_off()
    caption = f"Each subject's classes at {ELLIPSOID_SD} SD, as camera 1 sees them, on one scale."
    data = pd.DataFrame(records, columns=["subject", "position", "right_mm", "up_mm"])
    return Chart("positions", caption, figure, data)


def _reach_mm(positions: Metrics) -> float:
    """How far the ellipsoids reach from their middle."""
    classes = positions["classes"].values()
    centres_mm = np.array([own["centre_mm"] for own in classes])
    widest_mm = np.sqrt(np.linalg.eigvalsh([own["covariance_mm2"] for own in classes]).max())
    distances_mm = np.linalg.norm(centres_mm - centres_mm.mean(axis=0), axis=1)
    return float(distances_mm.max() + ELLIPSOID_SD * widest_mm)


def speed_chart(subjects: Sequence[Metrics]) -> Chart:
    figure = new_figure(2.8)
    panel = figure.subplots()
    panel.axvline(0, color=GREY, linewidth=0.8)
    named = len(subjects) <= len(LINE_STYLES)
    tables, lines = [], []
    for number, metrics in enumerate(subjects):
        speed = metrics["speed"]
        speed_mm_s = np.array(speed["median_mm_s"], float)
        time_s = speed["start_s"] + speed["step_s"] * np.arange(len(speed_mm_s))
        look = {"linestyle": LINE_STYLES[number]} if named else {"alpha": 0.4}
        lines += panel.plot(time_s, speed_mm_s, color=INK, linewidth=1, **look)
        columns = {"subject": metrics["subject"], "time_s": time_s, "speed_mm_s": speed_mm_s}
        tables.append(pd.DataFrame(columns))
    if named:
        panel.legend(lines, [metrics["subject"] for metrics in subjects])
    panel.set(xlabel="Time from the pulse (s)", ylabel="Speed (mm/s)", xmargin=0, ylim=(0, None))
    caption = "Each subject's median speed over the ok trials."
    return Chart("speed", caption, figure, pd.concat(tables))


def residual_chart(subjects: Sequence[Metrics]) -> Chart:
    data = pd.DataFrame(
        [
            (metrics["subject"], name, recorder, clock["residual_rms_ms"])
            for metrics in subjects
            for name, run in metrics["runs"].items()
            for recorder, clock in run["clocks"].items()
        ],
        columns=["subject", "run", "recorder", "residual_rms_ms"],
    ).astype({"residual_rms_ms": float})
    places, names = pd.factorize(data["subject"])
    figure = new_figure(2.8)
    panel = figure.subplots()
    for turn, (recorder, own) in enumerate(data.groupby("recorder")):
        place, label = places[own.index] + 0.1 * (turn - 1), RECORDERS[recorder]
        panel.plot(place, own["residual_rms_ms"], ls="", label=label, **RECORDER_MARKS[recorder])
    step = ceil(len(names) / MOST_NAMED_SUBJECTS)
    panel.set_xticks(range(0, len(names), step), names[::step], rotation=90 * (len(names) > 8))
    panel.set(ylabel="Residual (ms RMS)", ylim=(0, None), xlim=(-0.6, len(names) - 0.4))
    figure.legend(loc="outside upper right", ncols=3)
    caption = (
        "How far each recorder's pulses lie from the joint estimate, in each run. "
        "A fast shutter alone gives a camera 0.29 of a field: 5.8 ms in PAL."
    )
    return Chart("clock-residuals", caption, figure, data)
