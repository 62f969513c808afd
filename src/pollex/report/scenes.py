"""What was found with no settings: marker, lamp, reflections, field order and trigger."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.report.metrics import Metrics
from pollex.report.parts import Part, Section, Table, Widget, plain
from pollex.report.pictures import LAMP_SHARE, Crop
from pollex.report.results import RunResults, SubjectResults
from pollex.report.style import fixed
from pollex.tracking.scan import Scene
from pollex.video import field_pictures

PICTURE_WIDTH_PX = 300
ALL_PICTURES_BYTES = 800_000
LIT = 0.8  # share of a field's exposure
RING_GAP = 3  # in percent of the picture's height: a ring must not cover what it marks


def scene_section(subject: SubjectResults, metrics: Metrics) -> Section:
    most_bytes = ALL_PICTURES_BYTES / (2 * sum(len(run.scans) for run in subject.runs))
    close_ups = [
        close_up
        for run in subject.runs
        for camera in range(len(run.scans))
        for close_up in _close_ups(run, camera, most_bytes)
    ]
    content: list[Part] = [
        "Check that the ring is on the thumb's marker, and the box on the lamp. Dashed rings are "
        "fixed reflections, which were ignored. Whole frames may show a face, so only "
        "`pollex look` shows them.",
        Widget("scenes", {"scenes": plain(close_ups)}),
        _videos(metrics),
        _triggers(metrics),
    ]
    return Section("What was found", content)


def _close_ups(run: RunResults, camera: int, most_bytes: float) -> Iterator[dict[str, Any]]:
    """The hand's surroundings, and the lamp's."""
    scan, scene = run.scans[camera], _during_a_flash(run, camera)
    lamp_px = None if scene.lamp_px is None else scene.lamp_px.reshape(2, 2)
    for what, points_px in (("hand", run.hand_px(camera)), ("lamp", lamp_px)):
        if points_px is None or np.isnan(points_px).all():
            continue
        # Of the lamp's box only the middle: that of a lamp which lights the room is the room.
        close_up = (points_px.mean(axis=0)[None], LAMP_SHARE) if what == "lamp" else (points_px,)
        crop = Crop.around(scan, *close_up)
        yield {
            "title": f"{run.name}, {run.timeline.cameras[camera]}: the {what}",
            "picture": crop.encode(scene.picture, PICTURE_WIDTH_PX, most_bytes),
            "width": 100 * crop.shape,
            "marker": _rings(crop, scene.marker_px[None]),
            "lamp": crop.place(points_px).ravel() if what == "lamp" else None,
            "reflections": _rings(crop, scene.reflections_px),
        }


def _rings(crop: Crop, spots_px: Floats) -> Floats:
    """x, y and radius in the crop, of those of the (m, 3) spots that lie within it."""
    places = crop.place(spots_px[:, :2])
    inside = ((places > 0) & (places < [100 * crop.shape, 100])).all(axis=1)
    return np.c_[places, 100 * np.nan_to_num(spots_px[:, 2]) / crop.size_px[1] + RING_GAP][inside]


def _during_a_flash(run: RunResults, camera: int) -> Scene:
    """Only a lit lamp shows that its box is right. The marker is the spot that was triangulated."""
    scan, fields = run.scans[camera], run.timeline.field_index[camera]
    points_px = run.timeline.points_px[camera]
    lamp = pd.Series(scan.lamp, scan.field_index).reindex(fields).to_numpy()
    rows = np.flatnonzero((lamp > LIT) & np.isfinite(points_px[:, 0]))
    rows = rows[len(rows) // 2 :][:1]  # amid the task
    for _, picture in field_pictures(run.videos[camera], fields[rows]):
        marker_px = np.r_[points_px[rows[0]], scan.scene.marker_px[2]]
        return replace(scan.scene, picture=picture, marker_px=marker_px)
    return scan.scene


def _videos(metrics: Metrics) -> Table:
    rows = [
        {
            "Run": name,
            "Camera": recorder,
            "File": camera["file"],
            "Picture (px)": "{} × {}".format(*camera["size_px"]),
            "Fields/s": fixed(camera["fields_per_s"], 2),
            "Field order": camera["field_order"].replace("_", " "),
            "Dropped (%)": fixed(camera["dropped_percent"], 2),
            "Marker radius (px)": fixed(camera["marker_radius_px"], 1),
            "Marker seen (%)": fixed(camera["marker_seen_percent"], 1),
            "Reflections": camera["reflections"],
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
