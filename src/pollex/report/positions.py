"""The report's section on space: the positions, and the paths between them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from pollex.arrays import Floats
from pollex.report.metrics import Metrics
from pollex.report.parts import Chart, Part, Section, Table, Widget, plain
from pollex.report.results import SubjectResults
from pollex.report.style import GREY, PALE, fixed, new_figure, position_colours

ELLIPSOID_SD = 2
XYZ = ["x_mm", "y_mm", "z_mm"]
NAMINGS = {
    "labels": "The positions have their names from labels.csv.",
    "model": "The positions and their names are those of an earlier model.",
    "order": "The positions were found by clustering, and named from left to right in camera 1.",
    "neutral": "A position was not visited, so the names say nothing about the places.",
}
# Each view's axes in the frame of camera 1 (x right, y down, z away), and their names.
FRONT = np.array([[1.0, 0, 0], [0, -1, 0]])
VIEWS = {
    "From camera 1": (FRONT, "Right (mm)", "Up (mm)"),
    "Turned by 90°": (np.array([[1.0, 0, 0], [0, 0, 1]]), "Right (mm)", "Away from camera 1 (mm)"),
}


def position_section(subject: SubjectResults, metrics: Metrics) -> Section:
    positions = metrics["positions"]
    rests = pd.concat(
        [
            run.positions.rests.assign(
                run=run.name, **dict(zip(XYZ, run.positions.places.T, strict=True))
            )
            for run in subject.runs
        ]
    )
    rests = rests.dropna(subset=XYZ)[["run", "start_s", "position", *XYZ]]
    paths = list(_paths(subject))
    content: list[Part] = [
        f"{NAMINGS[positions['naming']]} They are shown as the classifier sees them: in the frame "
        "of the first run, and less any drift of the hand.",
        Widget("space", _space(subject, positions, rests, paths)),
        _table(positions),
        _chart(positions, rests, paths),
    ]
    return Section("Positions", content)


def draw_classes(panel: Axes, positions: Metrics, view: Floats, shift_mm: Floats) -> Floats:
    """Draw the ellipsoids' outlines around `shift_mm`, and give their (k, 2) centres."""
    axes, colours = view @ positions["camera_1_axes"], position_colours(positions["classes"])
    angle = np.linspace(0, 2 * np.pi, 49)
    circle = ELLIPSOID_SD * np.array([np.cos(angle), np.sin(angle)])
    centres_mm = []
    for name, own in positions["classes"].items():
        centres_mm.append(axes @ (own["centre_mm"] - _middle_mm(positions)) + shift_mm)
        outline_mm = np.linalg.cholesky(axes @ own["covariance_mm2"] @ axes.T) @ circle
        panel.fill(*(outline_mm.T + centres_mm[-1]).T, fc=colours[name] + "30", ec=colours[name])
    return np.array(centres_mm)


def _middle_mm(positions: Metrics) -> Floats:
    return np.mean([own["centre_mm"] for own in positions["classes"].values()], axis=0)


def _paths(subject: SubjectResults) -> Iterator[dict[str, Any]]:
    for run in subject.runs:
        for trial in run.trials.table.dropna(subset=["onset_s", "offset_s"]).itertuples():
            rows = run.rows_within(trial.onset_s, trial.offset_s)
            yield {
                "names": {"run": run.name, "trial": trial.trial, "corrected": trial.corrected},
                "target": trial.to_position if trial.status == "ok" else None,
                "xyz_mm": run.positions.aligned[rows],
            }


def _space(
    subject: SubjectResults, positions: Metrics, rests: pd.DataFrame, paths: list[dict[str, Any]]
) -> dict[str, Any]:
    colours = position_colours(subject.layout.names)
    cameras = subject.runs[0].calibration.rig.cameras
    return plain(
        {
            "sd": ELLIPSOID_SD,
            "middle": _middle_mm(positions),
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
                {"colour": colours.get(path["target"], GREY), "points": path["xyz_mm"].round(2)}
                for path in paths
            ],
        }
    )


def _table(positions: Metrics) -> Table:
    rows = [
        {
            "Position": name,
            "Rests": own["rests"],
            **{f"{a} (mm)": fixed(mm, 1) for a, mm in zip("xyz", own["centre_mm"], strict=True)},
            "Widest SD (mm)": fixed(np.linalg.eigvalsh(own["covariance_mm2"]).max() ** 0.5, 2),
        }
        for name, own in positions["classes"].items()
    ]
    return Table("The centre and scatter of each class.", pd.DataFrame(rows))


def _chart(positions: Metrics, rests: pd.DataFrame, paths: list[dict[str, Any]]) -> Chart:
    colours = position_colours(positions["classes"])
    pen_up = np.full((1, 3), np.nan)
    ways_mm = np.vstack([pen_up, *(part for path in paths for part in (path["xyz_mm"], pen_up))])
    figure = new_figure(3.8)
    for panel, title in zip(figure.subplots(1, 2), VIEWS, strict=True):
        view, xlabel, ylabel = VIEWS[title]
        axes = view @ positions["camera_1_axes"]
        panel.plot(*axes @ (ways_mm - _middle_mm(positions)).T, color=PALE, lw=0.5, zorder=0)
        draw_classes(panel, positions, view, np.zeros(2))
        for name, own in rests.groupby("position"):
            flat_mm = axes @ (own[XYZ].to_numpy() - _middle_mm(positions)).T
            panel.plot(*flat_mm, ".", color=colours.get(name, GREY), ms=4)
        panel.set(title=title, xlabel=xlabel, ylabel=ylabel)
        panel.set_aspect("equal", adjustable="datalim")
    keys = [Line2D([], [], ls="", marker="o", color=c, label=name) for name, c in colours.items()]
    figure.legend(handles=keys, loc="outside upper right", ncols=len(keys))
    ways = [pd.DataFrame(path["xyz_mm"], columns=XYZ).assign(**path["names"]) for path in paths]
    data = pd.concat([rests.assign(what="rest"), *(way.assign(what="path") for way in ways)])
    caption = f"Rests (dots), paths (lines) and the classes' ellipsoids at {ELLIPSOID_SD} SD."
    return Chart("positions", caption, figure, data.convert_dtypes())
