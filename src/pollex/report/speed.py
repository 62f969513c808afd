"""The marker's speed around each pulse."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from pollex.arrays import Floats
from pollex.report.parts import Chart
from pollex.report.results import SubjectResults
from pollex.report.style import GREY, INK, new_figure, position_colours

STEP_S = 0.02
LONGEST_SIDE_S = 6.0
AROUND_ONSET_S = (-0.3, 1.2)
MOST_VECTOR_TRACES = 60
LINE_STYLES = ("-", "--", ":", "-.")


def median_speed(subject: SubjectResults) -> dict[str, Any]:
    """Of the ok trials, around the pulse."""
    time_s = _around_pulse_s(subject)
    median = _median(subject, _traces(subject, "pulse_s", time_s)).round(1)
    speeds = {"median_mm_s": None} | {f"median_{subject.layout.unit}_s": median}
    return {"start_s": time_s[0], "step_s": STEP_S, **speeds}


def subjects_speed_chart(subjects: Sequence[Mapping[str, Any]]) -> Chart:
    """Each subject's median speed, from its metrics, with a panel for each unit."""
    units = sorted({metrics["positions"]["unit"] for metrics in subjects})
    figure, tables = new_figure(2.8), []
    for panel, unit in zip(figure.subplots(1, len(units), squeeze=False)[0], units, strict=True):
        own = [metrics for metrics in subjects if metrics["positions"]["unit"] == unit]
        named, lines = len(own) <= len(LINE_STYLES), []
        panel.axvline(0, color=GREY, linewidth=0.8)
        for number, metrics in enumerate(own):
            speed = metrics["speed"]
            median = np.array(speed[f"median_{unit}_s"], float)
            time_s = speed["start_s"] + speed["step_s"] * np.arange(len(median))
            look = {"linestyle": LINE_STYLES[number]} if named else {"alpha": 0.4}
            lines += panel.plot(time_s, median, color=INK, linewidth=1, **look)
            columns = {"subject": metrics["subject"], "time_s": time_s, f"speed_{unit}_s": median}
            tables.append(pd.DataFrame(columns))
        if named:
            panel.legend(lines, [metrics["subject"] for metrics in own])
        panel.set(xlabel="Time from the pulse (s)", ylabel=f"Speed ({unit}/s)", xmargin=0)
        panel.set_ylim(0, None)
    caption = "Each subject's median speed over the ok trials."
    return Chart("speed", caption, figure, pd.concat(tables))


def speed_chart(subject: SubjectResults) -> Chart:
    """Every trial's speed, around its pulse and around its onset."""
    unit = subject.layout.unit
    trials, colours = subject.trials, position_colours(subject.layout.names)
    ok = (trials["status"] == "ok").to_numpy()
    figure = new_figure(3.2)
    panels = figure.subplots(1, 2, sharey=True, width_ratios=[2, 1])
    grids_s = {"pulse": _around_pulse_s(subject), "onset": _grid_s(*AROUND_ONSET_S)}
    look = {"linewidths": 0.7, "rasterized": len(trials) > MOST_VECTOR_TRACES}
    tables = []
    for panel, (event, time_s) in zip(panels, grids_s.items(), strict=True):
        speeds = _traces(subject, f"{event}_s", time_s)
        lines = np.stack(np.broadcast_arrays(time_s, speeds), axis=-1)
        tints = trials["to_position"][ok].map(colours).tolist()
        panel.axvline(0, color=GREY, linewidth=0.8)
        panel.add_collection(LineCollection(lines[ok], colors=tints, alpha=0.6, **look))
        panel.add_collection(LineCollection(lines[~ok], colors=GREY, linestyles=":", **look))
        panel.plot(time_s, _median(subject, speeds), color=INK, linewidth=1.6)
        panel.set(xlabel=f"Time from the {event} (s)", xlim=time_s[[0, -1]])
        tables.append(_long_table(trials, event, time_s, speeds))
    panels[0].set(ylabel=f"Speed ({unit}/s)", ylim=(0, None))
    keys = [Line2D([], [], color=colour, label=f"to {name}") for name, colour in colours.items()]
    keys.append(Line2D([], [], color=INK, label="median of the ok trials"))
    keys.append(Line2D([], [], color=GREY, linestyle=":", label="not ok"))
    figure.legend(handles=keys, loc="outside upper right", ncols=min(len(keys), 5))
    data = pd.concat(tables).rename(columns={"speed": f"speed_{unit}_s"})
    return Chart("speed", "The speed in every trial, lightly smoothed.", figure, data)


def _grid_s(start_s: float, end_s: float) -> Floats:
    return np.arange(round(start_s / STEP_S), round(end_s / STEP_S) + 1, dtype=float) * STEP_S


def _around_pulse_s(subject: SubjectResults) -> Floats:
    rules = subject.settings.trials
    return _grid_s(*np.clip([-rules.before_s, rules.after_s], -LONGEST_SIDE_S, LONGEST_SIDE_S))


def _traces(subject: SubjectResults, event: str, time_s: Floats) -> Floats:
    """(trials, times), NaN where unknown."""
    return np.vstack(
        [
            np.interp(
                run.trials.table[[event]].to_numpy() + time_s,
                run.timeline.time_s,
                run.trials.speed,
                left=np.nan,
                right=np.nan,
            )
            for run in subject.runs
        ]
    )


def _median(subject: SubjectResults, speeds: Floats) -> Floats:
    return pd.DataFrame(speeds[subject.trials["status"] == "ok"]).median().to_numpy()


def _long_table(trials: pd.DataFrame, event: str, time_s: Floats, speeds: Floats) -> pd.DataFrame:
    columns = ["run", "trial", "status", "corrected", "to_position"]
    table = trials.loc[trials.index.repeat(len(time_s)), columns]
    return table.assign(
        zero=event, time_s=np.tile(time_s, len(trials)), speed=speeds.ravel().round(2)
    )
