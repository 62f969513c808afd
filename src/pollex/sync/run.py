"""From two scans and the EEG's triggers to one timeline."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pollex.arrays import Floats, Ints
from pollex.config.sync import EegSettings, SyncSettings, for_run
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.pulses.edges import nearest
from pollex.pulses.triggers import Triggers
from pollex.stereo.checks import check_rig, check_sizes
from pollex.stereo.rig import StereoRig
from pollex.sync.amplifier import Amplifier, join_amplifier
from pollex.sync.cameras import Cameras, join_cameras
from pollex.sync.flashes import Sightings, filmed, is_sharp, settle
from pollex.sync.links import Links
from pollex.sync.marker import choose_marker, false_detections
from pollex.sync.moves import find_moves
from pollex.sync.pairing import is_placed, rough_links, roughly_on_second
from pollex.sync.timeline import Timeline
from pollex.sync.trigger_choice import Lamp, choose_trigger
from pollex.sync.view import View, union, within
from pollex.tracking.scan import Scan

MOST_FLASHES = 6000  # ten hours of trials
SETTLED_S = 0.5  # from any move; the rough clock is better than that
CHECKED_EVERY_S = 0.06
RECORDERS = ("cam1", "cam2", "eeg")


def build_timeline(
    scans: tuple[Scan, Scan],
    rig: StereoRig,
    triggers: Triggers | None,
    sync: SyncSettings,
    eeg: EegSettings,
    run: str = "",
) -> Timeline:
    """Put the cameras and the EEG on one clock. What cannot be timed is marked, never guessed.

    Raises
    ------
    PollexError
        If the recordings or the calibration do not belong together, or if two readings fit.
    """
    sizes_px = [scan.size_px for scan in scans]
    check_sizes(rig, sizes_px)
    views = View.of(scans[0]), View.of(scans[1])
    _check_lamp(views)
    views, rough = rough_links(
        views, [scan.candidates_px for scan in scans], for_run(sync.cam2_start_s, run)
    )
    views, findings = choose_marker(scans, views, rough, rig)
    message = "Camera {} does not see the lamp, and was synchronised by the marker's motion."
    findings += tuple(
        Finding("no_lamp", message.format(n + 1)) for n in (0, 1) if not len(views[n].flashes)
    )
    findings += _check_geometry(views, rough, rig, sizes_px)
    cameras, amplifier = join_cameras(views, rough, rig), None
    if triggers is not None:
        lamp = _lamp(cameras)
        choice = choose_trigger(triggers, lamp, eeg.trigger, for_run(eeg.first_flash_s, run))
        cameras, amplifier = join_amplifier(cameras, lamp, triggers, choice, eeg.latency_s)
    return _assemble(cameras, amplifier, rig, findings)


def _check_lamp(views: tuple[View, View]) -> None:
    counts = [len(view.flashes) for view in views]
    if not any(len(view.sharp_flashes) for view in views):
        raise PollexError(
            f"No flashing lamp was found in {views[0].name} or {views[1].name}. If a camera does "
            "see it, give its place under tracking.cam1.lamp_px or tracking.cam2.lamp_px."
        )
    if max(counts) > MOST_FLASHES:
        raise PollexError(
            f"{views[int(np.argmax(counts))].name} shows {max(counts)} flashes; the limit is "
            f"{MOST_FLASHES} in a run. Check that the lamp was found rightly, or split the run."
        )


def _check_geometry(
    views: tuple[View, View], rough: Links, rig: StereoRig, sizes_px: list[tuple[int, int]]
) -> tuple[Finding, ...]:
    every = max(round(CHECKED_EVERY_S / views[0].period_s), 1)
    time_s = views[0].time_s[::every]
    other_s = roughly_on_second(time_s, rough)
    still = is_placed(time_s, rough)
    for view, own_s in zip(views, (time_s, other_s), strict=True):
        moves = find_moves(view)
        still &= ~within(own_s, np.c_[moves.start_s - SETTLED_S, moves.end_s + SETTLED_S])
    points_px = np.stack([views[0].points_px[::every], views[1].points_at(other_s)])
    return check_rig(rig, time_s, points_px, still, sizes_px)


def _lamp(cameras: Cameras) -> Lamp:
    edges = filmed(cameras.views).edges
    width_s = max(cameras.views, key=lambda view: len(view.flashes)).flash_width_s
    return Lamp(edges[is_sharp(edges, cameras.views)], width_s, cameras.joins_s)


def _assemble(
    cameras: Cameras, amplifier: Amplifier | None, rig: StereoRig, findings: tuple[Finding, ...]
) -> Timeline:
    views = cameras.views
    time_s = np.arange(round(views[0].time_s[-1] / views[0].period_s) + 1) * views[0].period_s
    points_px = np.stack([view.blanked(cameras.uncertain_s).points_at(time_s) for view in views])
    epipolar_px = rig.epipolar_px(points_px)
    false = false_detections(epipolar_px, rig.tolerance_px)
    points_px[:, false], epipolar_px[false] = np.nan, np.nan
    if false.any():
        message = (
            f"In {false.sum()} fields the views do not meet in one point; they count as missing."
        )
        findings += (Finding("false_detections", message),)

    flashes, about_flashes = settle(
        views, cameras.uncertain_s, amplifier.triggers if amplifier else None
    )
    vague = flashes.edges[~is_sharp(flashes.edges, views)]
    vague_s = np.c_[vague.early_s, vague.late_s]
    message = "No recorder saw when this flash began."
    about_flashes += tuple(
        Finding("undated_flash", message, *span_s.tolist()) for span_s in vague_s
    )
    uncertain_s = [cameras.uncertain_s, vague_s]
    if amplifier:
        uncertain_s.append(amplifier.uncertain_s)
        about_flashes += amplifier.findings + _without_trigger(flashes, amplifier)
    residuals = _residuals(flashes, views, amplifier)
    of_scans = tuple(
        replace(finding, message=f"Camera {n}: {finding.message}")
        for n, view in enumerate(views, 1)
        for finding in view.findings
    )
    return Timeline(
        time_s=time_s,
        points_px=points_px,
        field_index=np.stack([_nearest_fields(view, time_s) for view in views]),
        epipolar_px=epipolar_px,
        pulse_s=flashes.edges.time_s,
        uncertain_s=union(np.concatenate(uncertain_s)),
        eeg=amplifier.clock if amplifier else None,
        clocks=_clocks(cameras, amplifier, residuals),
        residuals=residuals,
        findings=of_scans + findings + cameras.findings + about_flashes,
    )


def _nearest_fields(view: View, time_s: Floats) -> Ints:
    row = nearest(view.time_s, time_s)
    return np.where(
        np.abs(view.time_s[row] - time_s) < 0.75 * view.period_s, view.field_index[row], -1
    )


def _without_trigger(flashes: Sightings, amplifier: Amplifier) -> tuple[Finding, ...]:
    time_s = flashes.edges.time_s[flashes.index[2] < 0]
    recorded = np.isfinite(amplifier.clock.to_eeg(time_s))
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
        rows.append((offset_s, rate - 1, amplifier.clock.trigger))
    table = []
    for recorder, (offset_s, rate, method) in zip(RECORDERS, rows, strict=False):
        own_ms = residuals.residual_ms[residuals.recorder == recorder]
        table.append(
            (recorder, offset_s, 1e6 * rate, len(own_ms), (own_ms**2).mean() ** 0.5, method)
        )
    columns = ["recorder", "offset_s", "rate_ppm", "pulses", "residual_rms_ms", "method"]
    return pd.DataFrame(table, columns=columns)
