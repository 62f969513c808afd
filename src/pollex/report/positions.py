"""The reports' figures of space: the positions, and the paths between them."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from pollex.arrays import Floats
from pollex.motion.results import XYZ
from pollex.report.metrics import Metrics
from pollex.report.parts import Chart, Part, Section, Table, Widget, plain
from pollex.report.results import SubjectResults
from pollex.report.style import GREY, INK, PAGE_WIDTH_IN, PALE, fixed, new_figure, position_colours

ELLIPSOID_SD = 2
LAYOUT_COLUMNS = (4, 5)  # the least and the most, on the dataset's page
SCALE_MM = 10
NAMINGS = {
    "labels": "The positions have their names from labels.csv.",
    "model": "The positions and their names are those of an earlier model.",
    "order": "The positions were found by clustering, and named from left to right in camera 1.",
    "neutral": "A position was not visited, so the names say nothing about the places.",
}
# Each view's axes in the frame of camera 1 (x right, y down, z away), and its upward one's name.
VIEWS = {
    "From camera 1": (np.array([[1.0, 0, 0], [0, -1, 0]]), "Up"),
    "Turned by 90°": (np.array([[1.0, 0, 0], [0, 0, 1]]), "Away from camera 1"),
}


def position_section(subject: SubjectResults, metrics: Metrics) -> Section:
    """A subject's positions, in millimetres or else in each camera's pixels."""
    positions, columns = metrics["positions"], _coordinates(subject)
    rests = pd.concat(
        run.positions.rests[["start_s", "position"]]
        .join(pd.DataFrame(run.positions.places, columns=columns))
        .assign(run=run.name)
        .loc[_during_task(run.positions.rests, run.trials.table)]
        for run in subject.runs
    )
    rests = rests.dropna(subset=columns)[["run", "start_s", "position", *columns]]
    paths = list(_paths(subject))
    content: list[Part] = [
        f"{NAMINGS[positions['naming']]} They are shown as the classifier sees them: in the frame "
        "of the first run, and less any drift of the hand."
    ]
    if subject.layout.unit == "px":
        content.append(
            "They are in pixels, as millimetres need two calibrated cameras in each run."
        )
    else:
        if any((run.trials.table["views"] == 1).any() for run in subject.runs):
            content.append("Where only one camera saw the marker, its depth here is an estimate.")
        content.append(Widget("space", _space(subject, positions, rests, paths)))
    return Section(
        "Positions", [*content, _table(subject, positions), _chart(subject, rests, paths)]
    )


def layout_chart(subjects: Sequence[Metrics]) -> Chart:
    """Every subject's classes side by side."""
    fronts = [_front(metrics["positions"]) for metrics in subjects]
    units = [metrics["positions"]["unit"] for metrics in subjects]
    reaches = np.array([_reach(*front) for front in fronts])
    # Subjects in millimetres share one scale, on which a cell is 1 wide; the others fill theirs.
    in_mm = np.array(units) == "mm"
    cells = 2.6 * np.where(in_mm, reaches[in_mm].max(initial=0), reaches)
    columns = int(np.clip(len(subjects), *LAYOUT_COLUMNS))
    rows = ceil(len(subjects) / columns)
    figure = new_figure(rows * PAGE_WIDTH_IN / columns)
    panel = figure.add_axes((0, 0, 1, 1))
    figure.set_layout_engine("none")
    records = []
    for number, (metrics, (centres, covariances)) in enumerate(zip(subjects, fronts, strict=True)):
        middle, cell = np.array([number % columns, -(number // columns)]), cells[number]
        names = list(metrics["positions"]["classes"])
        _draw_classes(panel, names, middle + centres / cell, covariances / cell**2)
        x, y = middle.tolist()
        panel.text(x, y + 0.44, metrics["subject"], ha="center", va="center", weight="bold")
        for name, (right, up) in zip(names, centres, strict=True):
            panel.text(x + right / cell, y + up / cell, name, ha="center", va="center")
            place = {f"right_{units[number]}": right, f"up_{units[number]}": up}
            records.append({"subject": metrics["subject"], "position": name, **place})
        panel.add_patch(Rectangle((x - 0.49, y - 0.49), 0.98, 0.98, fill=False, ec=PALE))
        scale = f"{SCALE_MM} mm" if in_mm[number] else "no scale"
        panel.text(x - 0.45, y - 0.44, scale, va="bottom", color=GREY, size="small")
        if in_mm[number]:
            panel.plot([x - 0.45, x - 0.45 + SCALE_MM / cell], [y - 0.45] * 2, color=INK)
    panel.set(xlim=(-0.5, columns - 0.5), ylim=(0.5 - rows, 0.5))
    panel.set_axis_off()
    caption = f"Each subject's classes at {ELLIPSOID_SD} SD, as camera 1 sees them."
    return Chart("positions", caption, figure, pd.DataFrame(records))


def _front(positions: Metrics) -> tuple[Floats, Floats]:
    """(k, 2) centres about their middle, and (k, 2, 2) covariances, with right and up as axes."""
    unit, classes = positions["unit"], positions["classes"].values()
    axes = VIEWS["From camera 1"][0]
    axes = axes @ positions["camera_1_axes"] if unit == "mm" else axes[:, :2]
    centres = np.array([own[f"centre_{unit}"] for own in classes]) @ axes.T
    covariances = np.array([own[f"covariance_{unit}2"] for own in classes])
    return centres - centres.mean(axis=0), axes @ covariances @ axes.T


def _reach(centres: Floats, covariances: Floats) -> float:
    widest = np.sqrt(np.linalg.eigvalsh(covariances).max())
    return float(np.linalg.norm(centres, axis=1).max() + ELLIPSOID_SD * widest)


def _draw_classes(panel: Axes, names: Sequence[str], centres: Floats, covariances: Floats) -> None:
    angle, colours = np.linspace(0, 2 * np.pi, 49), position_colours(names)
    circle = ELLIPSOID_SD * np.array([np.cos(angle), np.sin(angle)])
    for name, centre, covariance in zip(names, centres, covariances, strict=True):
        outline = centre[:, None] + np.linalg.cholesky(covariance) @ circle
        panel.fill(*outline, fc=colours[name] + "30", ec=colours[name])


def _cameras(subject: SubjectResults) -> tuple[str, ...]:
    """Those whose pixels the classifier takes; none if it takes millimetres."""
    return subject.layout.alignments[subject.runs[0].name].views


def _coordinates(subject: SubjectResults) -> list[str]:
    return [f"{camera}_{axis}_px" for camera in _cameras(subject) for axis in "xy"] or XYZ


def _during_task(rests: pd.DataFrame, trials: pd.DataFrame) -> pd.Series:
    """Where the hand lay during the set-up would only shrink the figures."""
    last_s = trials[["pulse_s", "offset_s"]].max(axis=None)
    return (rests["end_s"] >= trials[["pulse_s", "onset_s"]].min(axis=None)) & (
        rests["start_s"] <= last_s
    )


def _paths(subject: SubjectResults) -> Iterator[dict[str, Any]]:
    for run in subject.runs:
        for trial in run.trials.table.dropna(subset=["onset_s", "offset_s"]).itertuples():
            yield {
                "names": {"run": run.name, "trial": trial.trial, "corrected": trial.corrected},
                "target": trial.to_position if trial.status == "ok" else None,
                "points": run.positions.aligned[run.rows_within(trial.onset_s, trial.offset_s)],
            }


def _space(
    subject: SubjectResults, positions: Metrics, rests: pd.DataFrame, paths: list[dict[str, Any]]
) -> dict[str, Any]:
    colours = position_colours(subject.layout.names)
    calibration = subject.runs[0].calibration
    cameras = calibration.rig.cameras if calibration else ()
    return plain(
        {
            "sd": ELLIPSOID_SD,
            "middle": subject.layout.centres.mean(axis=0),
            "cameras": [camera.pose.matrix for camera in cameras],
            "classes": [
                {"name": name, "colour": colours[name], **own}
                for name, own in positions["classes"].items()
            ],
            "rests": [
                {"colour": colours.get(name, GREY), "point": np.round(point_mm, 2)}
                for name, *point_mm in rests[["position", *XYZ]].to_numpy()
            ],
            "paths": [
                {"colour": colours.get(path["target"], GREY), "points": path["points"].round(2)}
                for path in paths
            ],
        }
    )


def _table(subject: SubjectResults, positions: Metrics) -> Table:
    unit, rows = subject.layout.unit, []
    for name, own in positions["classes"].items():
        centre = zip("xyz", own[f"centre_{unit}"], strict=False)
        widest = np.linalg.eigvalsh(own[f"covariance_{unit}2"]).max() ** 0.5
        rows.append(
            {"Position": name, "Rests": own["rests"]}
            | {f"{axis} ({unit})": fixed(value, 1) for axis, value in centre}
            | {f"Widest SD ({unit})": fixed(widest, 2)}
        )
    return Table("The centre and scatter of each class.", pd.DataFrame(rows))


def _views(subject: SubjectResults) -> dict[str, tuple[Floats, str]]:
    """By each panel's title, its (2, d) directions right and up, and the latter's name."""
    cameras, calibration = _cameras(subject), subject.runs[0].calibration
    if calibration and not cameras:
        turn = calibration.rig.cameras[0].pose.matrix
        return {title: (axes @ turn, upward) for title, (axes, upward) in VIEWS.items()}
    return {
        f"Camera {name.removeprefix('cam')}": (
            np.eye(2, 2 * len(cameras), 2 * n) * [[1], [-1]],
            "Up",
        )
        for n, name in enumerate(cameras)
    }


def _chart(subject: SubjectResults, rests: pd.DataFrame, paths: list[dict[str, Any]]) -> Chart:
    layout, columns = subject.layout, _coordinates(subject)
    colours, middle = position_colours(layout.names), layout.centres.mean(axis=0)
    views = _views(subject)
    pen_up = np.full((1, len(columns)), np.nan)
    ways = np.vstack([pen_up, *(part for path in paths for part in (path["points"], pen_up))])
    figure = new_figure(3.8)
    panels = figure.subplots(1, len(views), squeeze=False)[0]
    for panel, (title, (axes, upward)) in zip(panels, views.items(), strict=True):
        panel.plot(*axes @ (ways - middle).T, color=PALE, lw=0.5, zorder=0)
        centres, covariances = (
            (layout.centres - middle) @ axes.T,
            axes @ layout.covariances @ axes.T,
        )
        _draw_classes(panel, layout.names, centres, covariances)
        for name, own in rests.groupby("position"):
            flat = axes @ (own[columns].to_numpy() - middle).T
            panel.plot(*flat, ".", color=colours.get(name, GREY), ms=4)
        panel.set(title=title, xlabel=f"Right ({layout.unit})", ylabel=f"{upward} ({layout.unit})")
        panel.set_aspect("equal", adjustable="datalim")
    keys = [Line2D([], [], ls="", marker="o", color=c, label=name) for name, c in colours.items()]
    figure.legend(handles=keys, loc="outside upper right", ncols=len(keys))
    points = pd.DataFrame(
        np.vstack([pen_up[:0], *(path["points"] for path in paths)]), columns=columns
    )
    owners = pd.DataFrame([path["names"] for path in paths for _ in path["points"]])
    data = pd.concat([rests.assign(what="rest"), points.join(owners).assign(what="path")])
    caption = f"Rests (dots), paths (lines) and the classes' ellipses at {ELLIPSOID_SD} SD."
    return Chart("positions", caption, figure, data.convert_dtypes())
