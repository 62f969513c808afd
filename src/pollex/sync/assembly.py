"""The timeline and its tables, once every recorder is on one clock."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pollex.arrays import Floats, Ints
from pollex.findings import Finding
from pollex.geometry.rig import StereoRig
from pollex.pulses.edges import nearest
from pollex.sync.amplifier import Amplifier
from pollex.sync.cameras import Cameras
from pollex.sync.flashes import Sightings, is_sharp, settle
from pollex.sync.marker import false_detections
from pollex.sync.timeline import Timeline
from pollex.sync.view import View, union

RECORDERS = ("cam1", "cam2", "eeg")


def assemble(
    cameras: Cameras, amplifier: Amplifier | None, rig: StereoRig, findings: tuple[Finding, ...]
) -> Timeline:
    """Both views at camera 1's instants, every flash, and all that was found on the way."""
    views = cameras.views
    time_s = np.arange(round(views[0].time_s[-1] / views[0].period_s) + 1) * views[0].period_s
    points_px = np.stack([view.blanked(cameras.uncertain_s).points_at(time_s) for view in views])
    epipolar_px = rig.epipolar_px(points_px)
    false = false_detections(epipolar_px, rig.tolerance_px)
    points_px[:, false], epipolar_px[false] = np.nan, np.nan
    if false.any():
        message = f"In {false.sum()} fields the two views are not of one point: counted as missing."
        findings += (Finding("false_detections", message),)

    triggers = amplifier.triggers if amplifier else None
    flashes, about_flashes = settle(views, cameras.uncertain_s, triggers)
    vague_s = np.c_[flashes.edges.early_s, flashes.edges.late_s][~is_sharp(flashes.edges, views)]
    message = "The recorders do not tell when this flash began."
    findings += cameras.findings + about_flashes
    findings += tuple(Finding("undated_flash", message, *span_s) for span_s in vague_s)
    uncertain_s = np.r_[cameras.uncertain_s, vague_s]
    if amplifier:
        uncertain_s = np.r_[uncertain_s, amplifier.uncertain_s]
        findings += amplifier.findings + _without_trigger(flashes, amplifier)
    residuals = _residuals(flashes, views, amplifier)
    return Timeline(
        time_s=time_s,
        points_px=points_px,
        field_index=np.stack([_nearest_fields(view, time_s) for view in views]),
        epipolar_px=epipolar_px,
        pulse_s=flashes.edges.time_s,
        uncertain_s=union(uncertain_s),
        eeg={amplifier.name: amplifier.clock} if amplifier else {},
        trigger=np.where(flashes.index[2] >= 0, amplifier.trigger, "")
        if amplifier
        else np.full(len(flashes.edges), ""),
        cameras=RECORDERS[:2],
        clocks=_clocks(cameras, amplifier, residuals),
        residuals=residuals,
        findings=_of_scans(views) + findings,
    )


def _of_scans(views: tuple[View, View]) -> tuple[Finding, ...]:
    return tuple(
        replace(finding, message=f"Camera {n}: {finding.message.removeprefix(f'{view.name}: ')}")
        for n, view in enumerate(views, 1)
        for finding in view.findings
    )


def _nearest_fields(view: View, time_s: Floats) -> Ints:
    row = nearest(view.time_s, time_s)
    taken = np.abs(view.time_s[row] - time_s) < 0.75 * view.period_s
    return np.where(taken, view.field_index[row], -1)


def _without_trigger(flashes: Sightings, amplifier: Amplifier) -> tuple[Finding, ...]:
    time_s = flashes.edges.time_s[flashes.index[2] < 0]
    recorded = np.isfinite(amplifier.clock.to_own(time_s))
    message = "The EEG has no trigger for this flash; its time there comes from the clock."
    findings = tuple(Finding("lost_trigger", message, t, t) for t in time_s[recorded].tolist())
    if outside_s := time_s[~recorded].tolist():
        message = f"No EEG can be placed at {len(outside_s)} of {len(flashes.edges)} flashes."
        findings += (Finding("outside_eeg", message, outside_s[0], outside_s[-1]),)
    return findings


def _residuals(
    flashes: Sightings, views: tuple[View, View], amplifier: Amplifier | None
) -> pd.DataFrame:
    trains = [view.flashes for view in views] + ([amplifier.triggers] if amplifier else [])
    tables = []
    for recorder, edges, index in zip(RECORDERS, trains, flashes.index, strict=False):
        pulse_s, own = flashes.edges.time_s[index >= 0], edges[index[index >= 0]]
        columns = {
            "recorder": recorder,
            "pulse_s": pulse_s,
            "residual_ms": 1e3 * (own.time_s - pulse_s),
        }
        tables.append(pd.DataFrame(columns)[is_sharp(own, views) | (recorder == "eeg")])
    return pd.concat(tables, ignore_index=True)


def _clocks(cameras: Cameras, amplifier: Amplifier | None, residuals: pd.DataFrame) -> pd.DataFrame:
    rows = [(0.0, 0.0, "reference"), (cameras.offset_s, cameras.rate, cameras.method)]
    if amplifier:
        offset_s, rate = amplifier.clock.pieces[0, 2:]
        rows.append((offset_s, rate - 1, amplifier.trigger))
    table = []
    for recorder, (offset_s, rate, method) in zip(RECORDERS, rows, strict=False):
        own_ms = residuals.residual_ms[residuals.recorder == recorder]
        table.append(
            (recorder, offset_s, 1e6 * rate, len(own_ms), (own_ms**2).mean() ** 0.5, method)
        )
    columns = ["recorder", "offset_s", "rate_ppm", "pulses", "residual_rms_ms", "method"]
    return pd.DataFrame(table, columns=columns)
