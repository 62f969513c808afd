"""The report's section on the calibration."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pollex.geometry.calibration import Quality
from pollex.geometry.triangulate import Rig
from pollex.report.metrics import Metrics
from pollex.report.parts import Chart, Part, Section, Table
from pollex.report.results import RunResults, SubjectResults
from pollex.report.style import GREY, INK, fixed, new_figure


def calibration_section(subject: SubjectResults, metrics: Metrics) -> Section:
    content: list[Part] = []
    for number, (runs, calibration) in enumerate(subject.calibrations, start=1):
        figures = metrics["runs"][runs[0]]["calibration"]
        content.append(_table(runs, figures))
        if calibration.quality:
            name = "calibration" if number == 1 else f"calibration-{number}"
            content.append(_chart(name, calibration.quality, calibration.rig))
    if calibrated := [run for run in subject.runs if run.calibration]:
        content += [_agreement(calibrated), _scale(calibrated)]
    for run in subject.runs:
        if not run.calibration:
            cause = "only one camera filmed" if len(run.scans) == 1 else "there is no calibration"
            content.append(
                f"{run.name} has no millimetres, as {cause}. Its labels and times need none, and "
                "come from the marker's pixels."
            )
    return Section("Calibration", content)


def _agreement(runs: list[RunResults]) -> Table:
    rows = [
        {
            "Run": run.name,
            "Marker (px)": fixed(run.agreement.marker_epipolar_px, 2),
            "Lamp (px)": fixed(run.agreement.lamp_epipolar_px, 2),
            "Background (px)": fixed(run.agreement.background_shift_px, 1),
            "Marker's diameter (mm)": fixed(run.agreement.marker_mm, 1),
        }
        for run in runs
    ]
    caption = (
        "How well the calibration fits each run: the epipolar errors of the resting marker and of "
        "the lamp, and the background's shift since the board was filmed. Empty: no evidence. "
        "A real marker may be a pixel or two off, as each camera sees another side of it."
    )
    return Table(caption, pd.DataFrame(rows))


def _scale(runs: list[RunResults]) -> str:
    if all(run.agreement.scale_confirmed for run in runs):
        return "The marker's diameter agrees with tracking.marker_mm: the unit is right."
    return (
        "Nothing confirms the scale: it rests on the board's size or the unit as they were given. "
        "Compare the marker's diameter above with the real one, or set tracking.marker_mm."
    )


def _table(runs: list[str], figures: Metrics) -> Table:
    row = {
        "Baseline (mm)": fixed(figures["baseline_mm"], 1),
        "Angle (°)": fixed(figures["angle_deg"], 1),
        "fx, fy (px)": "; ".join(f"{fx:.0f}, {fy:.0f}" for fx, fy in figures["focal_px"]),
    }
    if "held_out_mm" in figures:
        row |= {
            "Views used": figures["views_used"],
            "Views rejected": figures["views_rejected"],
            "Reprojection (px)": fixed(figures["reprojection_px"], 3),
            "Held-out error (mm)": fixed(figures["held_out_mm"], 3),
            "Uncertainty (mm)": fixed(figures["uncertainty_mm"], 3),
            "Coverage (%)": "; ".join(f"{100 * share:.0f}" for share in figures["coverage"]),
        }
    return Table(f"For {', '.join(runs)}, from the {figures['source']}.", pd.DataFrame([row]))


def _chart(name: str, quality: Quality, rig: Rig) -> Chart:
    views = pd.DataFrame(
        {
            "view": np.arange(len(quality.view_names)) + 1,
            "name": quality.view_names,
            "used": quality.view_used,
            "reprojection_px": quality.view_reprojection_px,
            "held_out_mm": quality.view_held_out_mm,
        }
    )
    corners = [
        pd.DataFrame(corners_px, columns=["x_px", "y_px"]).assign(camera=camera.name)
        for camera, corners_px in zip(rig.cameras, quality.corners_px, strict=True)
    ]
    caption = (
        "Left: the 3-D error of each view, by a fit that left it out; crosses are rejected views. "
        "Right: where the corners lay in each picture. They should surround the thumb."
    )
    drawing = partial(_draw, views, quality, rig)
    return Chart(name, caption, drawing, pd.concat([views, *corners]).convert_dtypes())


def _draw(views: pd.DataFrame, quality: Quality, rig: Rig) -> Figure:
    figure, count = new_figure(2.6), len(rig.cameras)
    errors, *pictures = figure.subplots(1, 1 + count, width_ratios=[1.5, *[1] * count])
    errors.plot(views["view"], views["held_out_mm"], "o", color=INK, ms=4, clip_on=False)
    rejected = views["view"][~views["used"]]
    errors.plot(rejected, np.zeros(len(rejected)), "x", color=GREY, clip_on=False)
    errors.set(xlabel="View", ylabel="Held-out error (mm)")
    errors.set_ylim(0, 1.15 * max(views["held_out_mm"].fillna(0).max(), 0.01))
    errors.locator_params(axis="x", integer=True)
    for panel, camera, corners_px in zip(pictures, rig.cameras, quality.corners_px, strict=True):
        width, height = camera.size_px
        panel.plot(*corners_px.T, ".", color=GREY, ms=2, mew=0, rasterized=True)
        panel.set(xlim=(0, width), ylim=(height, 0), xlabel="x (px)", ylabel="y (px)")
        panel.set_title(camera.name)
        panel.spines[:].set_visible(True)
    return figure
