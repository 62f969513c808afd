"""From two scans and the EEG's triggers to one timeline."""

import numpy as np
import pandas as pd

from pollex.config.sync import EegSettings, SyncSettings, for_run
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.calibration import Calibration
from pollex.geometry.checks import Footage, check_calibration
from pollex.geometry.rig import StereoRig
from pollex.pulses.triggers import Triggers
from pollex.sync.amplifier import join_amplifier
from pollex.sync.assembly import assemble
from pollex.sync.cameras import Cameras, join_cameras
from pollex.sync.flashes import filmed, is_sharp
from pollex.sync.jolts import without_jolts
from pollex.sync.links import Links
from pollex.sync.marker import choose_marker
from pollex.sync.moves import find_moves
from pollex.sync.pairing import is_placed, rough_links, roughly_on_second
from pollex.sync.timeline import Timeline
from pollex.sync.trigger_choice import Lamp, choose_trigger
from pollex.sync.view import View, within
from pollex.tracking.scan import Scan

MOST_FLASHES = 6000  # ten hours of trials
SETTLED_S = 0.5  # from any move; the rough clock is better than that
CHECKED_EVERY_S = 0.06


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
    findings += _check_geometry(views, rough, rig, scans)
    cameras, amplifier = join_cameras(views, rough, rig), None
    if triggers is not None:
        lamp = _lamp(cameras)
        choice = choose_trigger(triggers, lamp, eeg.trigger, for_run(eeg.first_flash_s, run))
        cameras, amplifier = join_amplifier(cameras, lamp, triggers, choice, eeg.latency_s)
    return assemble(without_jolts(cameras), amplifier, rig, findings)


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
    views: tuple[View, View], rough: Links, rig: StereoRig, scans: tuple[Scan, Scan]
) -> tuple[Finding, ...]:
    every = max(round(CHECKED_EVERY_S / views[0].period_s), 1)
    time_s = views[0].time_s[::every]
    other_s = roughly_on_second(time_s, rough)
    still = is_placed(time_s, rough)
    for view, own_s in zip(views, (time_s, other_s), strict=True):
        moves = find_moves(view)
        still &= ~within(own_s, np.c_[moves.start_s - SETTLED_S, moves.end_s + SETTLED_S])
    points_px = np.stack([views[0].points_px[::every], views[1].points_at(other_s)])
    columns = [f"{name}_{axis}_px" for name in rig.names for axis in "xy"]
    points = pd.DataFrame(np.hstack(list(points_px)), columns=columns).assign(time_s=time_s)
    footage = dict(zip(rig.names, map(Footage.of, scans), strict=True))
    return check_calibration(Calibration(rig, "files given"), points[still], footage).findings


def _lamp(cameras: Cameras) -> Lamp:
    edges = filmed(cameras.views).edges
    width_s = max(cameras.views, key=lambda view: len(view.flashes)).flash_width_s
    return Lamp(edges[is_sharp(edges, cameras.views)], width_s, cameras.joins_s)
