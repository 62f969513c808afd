"""What was found with no settings: marker, lamp, reflections, field order and trigger."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.report.metrics import Metrics
from pollex.report.parts import Part, Section, Table, Widget, plain
from pollex.report.pictures import Crop
from pollex.report.results import RECORDERS, RunResults, SubjectResults
from pollex.report.style import fixed
from pollex.tracking.scan import Scene
from pollex.video import field_pictures

PICTURE_WIDTH_PX = 640
ALL_PICTURES_BYTES = 800_000
LIT = 0.8  # share of a field's exposure
RING_GAP = 1.5  # in percent of the picture's height: a ring must not cover what it marks


def scene_section(subject: SubjectResults, metrics: Metrics) -> Section:
    most_bytes = ALL_PICTURES_BYTES / (2 * len(subject.runs))
    scenes = [_scene(run, camera, most_bytes) for run in subject.runs for camera in (0, 1)]
    content: list[Part] = [
        "Check that the ring is on the thumb's marker, and the box on the lamp. "
        "Dashed rings are fixed reflections, which were ignored.",
        Widget("scenes", {"scenes": plain(scenes)}),
        _videos(metrics),
        _triggers(metrics),
    ]
    return Section("What was found", content)


def _scene(run: RunResults, camera: int, most_bytes: float) -> dict[str, Any]:
    scene, crop = _during_a_flash(run, camera), Crop.whole(run.calibration.rig.cameras[camera])

    def ring(spot_px: Floats) -> Floats:
        return np.r_[crop.place(spot_px[:2]), 100 * spot_px[2] / crop.size_px[1] + RING_GAP]

    return {
        "title": f"{run.name}, camera {camera + 1}",
        "picture": crop.encode(scene.picture, PICTURE_WIDTH_PX, most_bytes),
        "width": 100 * crop.shape,
        "marker": ring(scene.marker_px) if np.isfinite(scene.marker_px).all() else None,
        "lamp": None if scene.lamp_px is None else crop.place(scene.lamp_px.reshape(2, 2)).ravel(),
        "reflections": [ring(spot_px) for spot_px in scene.reflections_px],
    }


def _during_a_flash(run: RunResults, camera: int) -> Scene:
    """Only a lit lamp shows that its box is right. The marker is the spot that was triangulated."""
    scan, fields = run.scans[camera], run.timeline.field_index[camera]
    points_px = run.timeline.points_px[camera]
    lamp = pd.Series(scan.lamp, scan.field_index).reindex(fields).to_numpy()
    rows = np.flatnonzero((lamp > LIT) & np.isfinite(points_px[:, 0]))[:1]
    for _, picture in field_pictures(run.videos[camera], fields[rows]):
        marker_px = np.r_[points_px[rows[0]], scan.scene.marker_px[2]]
        return replace(scan.scene, picture=picture, marker_px=marker_px)
    return scan.scene


def _videos(metrics: Metrics) -> Table:
    rows = [
        {
            "Run": name,
            "Camera": RECORDERS[recorder],
            "File": camera["file"],
            "Picture (px)": "{} × {}".format(*camera["size_px"]),
            "Fields/s": fixed(camera["fields_per_s"], 2),
            "Field order": camera["field_order"].replace("_", " "),
            "Dropped (%)": fixed(camera["dropped_percent"], 2),
            "Marker radius (px)": fixed(camera["marker_radius_px"], 1),
            "Marker seen (%)": fixed(camera["marker_seen_percent"], 1),
            "Lamp": "seen" if camera["lamp_px"] else "not seen",
        }
        for name, run in metrics["runs"].items()
        for recorder, camera in run["cameras"].items()
    ]
    return Table("The videos.", pd.DataFrame(rows))


def _triggers(metrics: Metrics) -> Table:
    rows = [
        {
            "Run": name,
            "Length (s)": fixed(run["duration_s"], 1),
            "Pulses": sum(run["trials"].values()),
            "Matching triggers": run["clocks"].get("eeg", {}).get("pulses", ""),
            "Trigger": run["trigger"] or "no EEG",
        }
        for name, run in metrics["runs"].items()
    ]
    return Table("The lamp's pulses, and the EEG trigger that matches them.", pd.DataFrame(rows))
