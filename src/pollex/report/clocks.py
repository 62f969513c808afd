"""The report's section on time: each run's timeline, and how well its clocks agree."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pollex.arrays import Bools, Floats, true_spans
from pollex.report.metrics import Metrics, rms
from pollex.report.parts import Chart, Section, Table
from pollex.report.results import RunResults, SubjectResults
from pollex.report.style import GREY, INK, PALE, fixed, new_figure, titled_panels

# Greys and a dark red, as the palette's colours belong to the positions.
SPAN_COLOURS = {
    "recorded": "#E2E2E2",
    "marker not measured": "#8A8A8A",
    "dropped or paused": "#000000",
    "time in doubt": "#A3201B",
}
PULSE_MARKS = {"ok trial": "|", "other trial": "x"}
CAMERA_MARKS = "o+^sD"
EPIPOLAR_MARKS: dict[str, dict[str, Any]] = {
    "rest": {"marker": "_", "color": GREY},
    "move": {"marker": ".", "color": INK},
}
TIME_LABEL = "Time on the first camera's clock (s)"
LANE_IN = 0.22


def clock_section(subject: SubjectResults, metrics: Metrics) -> Section:
    runs = subject.runs
    parts: list[Chart | Table] = [_timelines(runs), _table(metrics), _residuals(runs)]
    if triangulated := tuple(run for run in runs if run.motion.track.scaled):
        parts.append(_epipolar(triangulated))
    return Section("Clocks", parts)


def recorder_name(recorder: str) -> str:
    """Camera 1 for cam1, and EEG or EEG 2 for eeg or eeg2."""
    return recorder.replace("cam", "Camera ").replace("eeg", "EEG ").strip()


def recorder_mark(recorder: str) -> dict[str, Any]:
    """How its residuals are drawn."""
    if recorder.startswith("eeg"):
        return {"marker": ".", "color": INK}
    shape = CAMERA_MARKS[(int(recorder.removeprefix("cam")) - 1) % len(CAMERA_MARKS)]
    return {"marker": shape, "color": GREY, "mfc": "none"}


def _table(metrics: Metrics) -> Table:
    rows = [
        {
            "Run": name,
            "Recorder": recorder_name(recorder),
            "Offset (s)": fixed(clock["offset_s"], 4),
            "Rate (ppm)": fixed(clock["rate_ppm"], 1),
            "Pulses": clock["pulses"],
            "Residual (ms RMS)": fixed(clock["residual_rms_ms"], 2),
            "Set by": clock["method"],
        }
        for name, run in metrics["runs"].items()
        for recorder, clock in run["clocks"].items()
    ]
    caption = "Each recorder's time when the first camera's is zero, and how much faster it runs."
    return Table(caption, pd.DataFrame(rows))


def _timelines(runs: tuple[RunResults, ...]) -> Chart:
    data = pd.DataFrame(
        [(run.name, *span) for run in runs for span in _spans(run)],
        columns=["run", "lane", "what", "start_s", "end_s"],
    )
    lanes = data[["run", "lane"]].drop_duplicates()
    heights = np.arange(len(lanes)) + 0.7 * pd.factorize(lanes["run"])[0]
    height_of = dict(zip(lanes.itertuples(index=False, name=None), heights, strict=True))
    figure = new_figure(LANE_IN * heights[-1] + 1.2)
    panel = figure.subplots()
    for (run, lane, what), own in data.groupby(["run", "lane", "what"], sort=False):
        y = height_of[run, lane]
        if what in PULSE_MARKS:
            panel.plot(own["start_s"], np.full(len(own), y), PULSE_MARKS[what], color=INK, ms=5)
        else:  # the edge keeps a single field visible
            bars = np.c_[own["start_s"], own["end_s"] - own["start_s"]]
            panel.broken_barh(bars, (y - 0.33, 0.66), color=SPAN_COLOURS[what], linewidth=0.8)
    panel.set_yticks(heights, [f"{run}: {lane}" for run, lane in height_of])
    panel.set(xlabel=TIME_LABEL, ylim=(heights[-1] + 0.7, -0.7), xmargin=0.005)
    panel.spines["left"].set_visible(False)
    panel.tick_params(left=False)
    keys = [
        *(Patch(color=colour, label=what) for what, colour in SPAN_COLOURS.items()),
        *(Line2D([], [], ls="", marker=m, color=INK, label=w) for w, m in PULSE_MARKS.items()),
    ]
    figure.legend(handles=keys, loc="outside upper right", ncols=len(keys))
    return Chart("timeline", "The course of each run.", figure, data)


def _spans(run: RunResults) -> Iterator[tuple[str, str, float, float]]:
    """Lane, what, start and end, in the order of drawing."""
    timeline, table = run.timeline, run.trials.table
    edges_s = np.r_[timeline.time_s, timeline.time_s[-1] + run.motion.track.period_s]

    def times_s(mask: Bools) -> Floats:
        return edges_s[true_spans(mask)]

    stretches_s = {}
    for number, has_field in enumerate(timeline.field_index >= 0):
        lane = recorder_name(timeline.cameras[number]).lower()
        running = np.maximum.accumulate(has_field) & np.maximum.accumulate(has_field[::-1])[::-1]
        unseen = has_field & np.isnan(timeline.points_px[number, :, 0])
        stretches_s[lane, "recorded"] = times_s(running)
        stretches_s[lane, "marker not measured"] = times_s(unseen)
        stretches_s[lane, "dropped or paused"] = times_s(running & ~has_field)
    for file, clock in timeline.eeg.items():
        lane = "EEG" if len(timeline.eeg) == 1 else file
        stretches_s[lane, "recorded"] = times_s(np.isfinite(clock.to_own(timeline.time_s)))
    stretches_s["pulses", "time in doubt"] = timeline.uncertain_s.clip(0, edges_s[-1])
    for what, own in zip(PULSE_MARKS, (True, False), strict=True):
        pulse_s = table["pulse_s"][(table["status"] == "ok") == own]
        stretches_s["pulses", what] = np.c_[pulse_s, pulse_s]
    for (lane, what), spans_s in stretches_s.items():
        yield from ((lane, what, start_s, end_s) for start_s, end_s in spans_s)


def _residuals(runs: tuple[RunResults, ...]) -> Chart:
    tables = {run.name: run.timeline.residuals for run in runs}
    data = pd.concat(tables, names=["run", None]).reset_index("run")
    caption = (
        "When each recorder saw each pulse, less the joint estimate. A fast shutter spreads a "
        "camera's over half a field either way. A step or a slope would be a fault."
    )
    return Chart("clock-residuals", caption, partial(_draw_residuals, tables), data)


def _draw_residuals(tables: dict[str, pd.DataFrame]) -> Figure:
    figure, panels = titled_panels(list(tables), 2.0)
    for panel, table in zip(panels, tables.values(), strict=True):
        panel.axhline(0, color=PALE, linewidth=0.8)
        for recorder, own in table.groupby("recorder"):
            panel.plot(own["pulse_s"], own["residual_ms"], ls="", ms=5, **recorder_mark(recorder))
        panel.set(xlabel=TIME_LABEL)
    for panel in panels[::2]:
        panel.set(ylabel="Residual (ms)")
    keys = [
        Line2D([], [], ls="", label=recorder_name(recorder), **recorder_mark(recorder))
        for recorder in sorted(set(pd.concat(tables)["recorder"]))
    ]
    figure.legend(handles=keys, loc="outside upper right", ncols=len(keys))
    return figure


def _epipolar(runs: tuple[RunResults, ...]) -> Chart:
    tables = {run.name: _epipolar_table(run) for run in runs}
    caption = (
        "Epipolar error: how far the two views disagree. At rest it tests the calibration; "
        "what a move adds to that comes from blur, or from an error between the cameras' clocks."
    )
    return Chart("epipolar-error", caption, partial(_draw_epipolar, tables), pd.concat(tables))


def _draw_epipolar(tables: dict[str, pd.DataFrame]) -> Figure:
    figure, panels = titled_panels(list(tables), 1.8)
    for panel, table in zip(panels, tables.values(), strict=True):
        for during, mark in EPIPOLAR_MARKS.items():
            own = table[table["during"] == during]
            panel.plot(own["start_s"], own["epipolar_rms_px"], ls="", **mark)
        panel.set(xlabel=TIME_LABEL)
    for panel in panels[::2]:
        panel.set(ylabel="Error (px RMS)")
    panels[0].set_ylim(bottom=0)
    keys = [Line2D([], [], ls="", label=during, **mark) for during, mark in EPIPOLAR_MARKS.items()]
    figure.legend(handles=keys, loc="outside upper right", ncols=2)
    return figure


def _epipolar_table(run: RunResults) -> pd.DataFrame:
    spans = [("move", move.onset_s, move.offset_s) for move in run.motion.moves]
    error_px = run.motion.track.epipolar_px
    rests = run.positions.rests.dropna(subset=["start_s", "end_s"])
    spans += [("rest", rest.start_s, rest.end_s) for rest in rests.itertuples()]
    rows = [
        (run.name, during, start_s, rms(error_px[run.rows_within(start_s, end_s)]))
        for during, start_s, end_s in spans
    ]
    return pd.DataFrame(rows, columns=["run", "during", "start_s", "epipolar_rms_px"])
