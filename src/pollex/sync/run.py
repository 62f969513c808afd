"""From the scans and the EEG's triggers to one timeline.

The run begins as its first camera. Every other recorder then joins it in the same three steps:
find the anchors that it shares with the run, `align` its clock to them, and `join` it. Then one
rule is applied to all: `judge`.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, permutations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pollex import intervals
from pollex.arrays import Floats, Names
from pollex.config.sync import EegSettings, SyncSettings
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.marker import answering_spot, knocked_ends, with_agreeing_first
from pollex.privacy import eeg_names
from pollex.sync.anchors import Epipolar, align_roughly, find_anchors, shared_flashes
from pollex.sync.clock import Anchors
from pollex.sync.match import nearest
from pollex.sync.pulses import LONGEST_DELAY_S, Flashes, real_flashes, together
from pollex.sync.recorder import Recorder
from pollex.sync.steps import align
from pollex.sync.timeline import Timeline
from pollex.sync.triggers import Train, Triggers, choose_trigger, signs_of_loss_s
from pollex.sync.trust import join, judge

if TYPE_CHECKING:
    from pollex.geometry.triangulate import Rig
    from pollex.tracking.scan import Scan

Calibrated = Mapping[tuple[str, str], Epipolar]  # for each ordered pair of cameras

LONGEST_PAUSES_S = 6 * 3600.0  # a pause keeps its rows
NOTABLE_ERROR_S, WORST_ERROR_S = 0.0015, 0.006  # of a camera's offset: 0.3 and 1 mm in a fast move


def synchronise(
    scans: Mapping[str, "Scan"],
    triggers: Sequence[Triggers] = (),
    rig: "Rig | None" = None,
    sync: SyncSettings | None = None,
    eeg: EegSettings | None = None,
    run: str = "",
) -> Timeline:
    """Put a run's cameras and EEG files on one clock. What cannot be timed is marked, not guessed.

    Parameters
    ----------
    scans
        One or more, by camera: ``{"cam1": track_video("cam1.dv")}``. The first gives the clock.
    triggers
        Those of each EEG file, in any order. Each file finds its own part of the video.
    rig
        The calibration, if there is one. It sharpens the offset between the cameras, and tells
        which of several moving spots are one.
    sync, eeg
        The settings of those names.
    run
        The run's name, for settings that are given by run.

    Raises
    ------
    PollexError
        If no camera sees the lamp, if the recordings do not belong together, or if they fit in
        two ways.
    """
    sync, eeg = sync or SyncSettings(), eeg or EegSettings()
    cameras = [Recorder.of(name, scan) for name, scan in scans.items()]
    if not any(len(camera.dated) for camera in cameras):
        raise PollexError(
            f"No flashing lamp was found in {' or '.join(camera.file for camera in cameras)}. If a "
            f"camera does see it, give its place under tracking.{cameras[0].name}.lamp_px."
        )
    pairs = permutations(rig.select(scans).names, 2) if rig else ()
    calibrated = {pair: rig.select(pair).epipolar_px for pair in pairs if rig}
    cameras = [c.following(answering_spot(c.time_s, c.spots_px, c.flashes.time_s)) for c in cameras]
    views = cameras[:1]
    for camera in cameras[1:]:
        views = _join_camera(views, camera, sync.start_of(run, camera.name), calibrated)
    recorders, trains = _join_amplifiers(views, triggers, eeg, run)
    if (paused_s := recorders[0].span_s[1] - cameras[0].span_s[1]) > LONGEST_PAUSES_S:
        raise PollexError(
            f"{cameras[0].file} was paused for {paused_s / 3600:.1f} h; the limit is "
            f"{LONGEST_PAUSES_S / 3600:.0f} h. Make a run of each part."
        )
    return _timeline(*judge(recorders), trains, triggers)


def _join_camera(
    views: list[Recorder], camera: Recorder, start_s: float | None, lines: Calibrated
) -> list[Recorder]:
    camera, rough = _line_up(together(views), camera, start_s)
    for n, view in enumerate(views):
        if (view.name, camera.name) in lines:  # the newcomer yields first
            backwards = replace(rough.later(rough.offset_s), offset_s=-rough.offset_s)
            camera = _agreeing(camera, view, backwards, lines[camera.name, view.name])
            views[n] = _agreeing(view, camera, rough, lines[view.name, camera.name])
    if rough.is_move.any():  # at most one of the two has the lamp
        if _reaction_s(together(views)) <= _reaction_s(camera):
            camera = camera.without_lamp()
        else:
            views = [view.without_lamp() for view in views]
    run, pairs = together(views), [(view, lines.get((view.name, camera.name))) for view in views]
    aligned = align(run, camera, find_anchors(run, camera, rough, pairs))
    *views, camera = join(views, camera, aligned)
    if lines and (error_s := aligned.errors_s.max()) > NOTABLE_ERROR_S:
        text = f"{camera.title} is synchronised only to ±{1e3 * error_s:.1f} ms in places"
        camera = camera.noting(Finding("weak_sync", f"{text}, which bends a fast move's path."))
    camera = camera.blanked(aligned.limits_s[aligned.errors_s > WORST_ERROR_S])
    set_by = " and ".join(np.unique(np.where(aligned.anchors.is_move, "motion", "lamp")))
    return [*views, replace(camera, set_by=set_by)]


def _line_up(run: Recorder, camera: Recorder, start_s: float | None) -> tuple[Recorder, Anchors]:
    """A camera without the lamp lines up only by the right spot, so each is tried."""
    for spot in range(camera.spots_px.shape[1]):
        with suppress(PollexError):
            return camera.following(spot), align_roughly(run, camera.following(spot), start_s)
    return camera, align_roughly(run, camera, start_s)  # raises, about the likeliest spot


def _agreeing(view: Recorder, other: Recorder, rough: Anchors, epipolar: Epipolar) -> Recorder:
    if view.spots_px.shape[1] == 1:
        return view
    other_px = other.points_at(view.time_s + rough.offset_s[nearest(rough.time_s, view.time_s)])
    errors_px = np.abs([epipolar(np.stack([px, other_px])) for px in view.spots_px.swapaxes(0, 1)])
    return view.with_spots(with_agreeing_first(view.spots_px, errors_px, view.period_s))


def _reaction_s(camera: Recorder) -> float:
    """The usual time from a flash to the next move, which is long if the light is no cue."""
    flash_s, move_s = camera.flashes.time_s, np.r_[camera.moves.middle_s, np.inf]
    wait_s = move_s[np.searchsorted(move_s, flash_s)] - flash_s
    return float(np.median(wait_s)) if len(wait_s) > 1 else np.inf


def _join_amplifiers(
    views: list[Recorder], files: Sequence[Triggers], eeg: EegSettings, run_name: str
) -> tuple[list[Recorder], list[Train]]:
    """In the order in which they were recorded, so that no file moves the clock of one before."""
    lamp, found = together(views), []
    for file in files:
        choice = choose_trigger(file, lamp, eeg.trigger, eeg.first_flash_in(run_name, file.name))
        train = replace(choice.train, edges=choice.train.edges.later(-eeg.latency_s))
        span_s = np.array([0, file.duration_s])
        own = Recorder("eeg", file.name, span_s, file.pauses_s, train.edges, span_s[None])
        own = replace(own, signs_s=signs_of_loss_s(file, choice.train), set_by=train.name)
        rough = replace(choice.anchors, offset_s=choice.anchors.offset_s - eeg.latency_s)
        found.append((shared_flashes(lamp, own, rough), own, train))
    found.sort(key=lambda each: each[0].start_s[0])
    walls_s, flash_s = [], lamp.dated.time_s  # each file gives way half a trial before the next
    for (before, first, _), (after, second, _) in pairwise(found):
        if after.start_s[0] <= before.end_s[-1]:
            raise PollexError(
                f"{first.file} and {second.file} both fit the flashes from "
                f"{after.start_s[0]:.0f} s on. Remove the one that is a copy, or say where each "
                "belongs under eeg.first_flash_s."
            )
        walls_s.append(flash_s[flash_s < after.end_s[0]][-2:].mean())

    amplifiers, restored_s = [], 0.0
    for n, (anchors, own, _) in enumerate(found):
        aligned = align(together(views), own, anchors.later(restored_s), walls_s)
        steps = sum(step.kind == "drop" for step in aligned.steps)
        if len(aligned.anchors) <= len(anchors) / 2 or steps > len(anchors) / 4 + 1:
            raise PollexError(
                f"The triggers in {own.file} ({own.set_by}) follow the flashes only "
                "loosely: no steady clock fits them within 20 ms. Name a trigger that comes "
                "straight from the lamp under eeg.trigger."
            )
        restored_s -= aligned.mended.pieces[-1, 2]
        walls_s = aligned.mended.to_run(walls_s).tolist()
        pauses_s, (*views, own) = own.breaks_s, join(views, own, aligned)
        for pause_s in pauses_s:
            if np.isfinite(around_s := own.clock.to_run(pause_s + np.array([-1e-3, 1e-3]))).any():
                text = f"The EEG was paused after {pause_s:.1f} s of {own.file}."
                own = own.noting(
                    Finding("eeg_pause", text, np.nanmin(around_s), np.nanmax(around_s))
                )
        amplifiers.append(replace(own, name="eeg" if len(found) == 1 else f"eeg{n + 1}"))
    return views + amplifiers, [train for *_, train in found]


def _timeline(
    recorders: list[Recorder], uncertain_s: Floats, trains: list[Train], files: Sequence[Triggers]
) -> Timeline:
    """Every view at the first camera's instants, every flash, and all that was found on the way."""
    views = [each for each in recorders if each.is_camera]
    amplifiers = recorders[len(views) :]
    first, names = views[0], eeg_names(file.name for file in files)
    uncertain_s = intervals.union(uncertain_s, first.breaks_s.repeat(2))
    flashes, about_flashes = real_flashes(recorders, uncertain_s)
    undated_s = np.c_[flashes.edges.early_s, flashes.edges.late_s][~flashes.dated]
    findings = [finding for each in recorders for finding in each.findings]
    text = "Every camera broke off here, and no other recorder tells for how long."
    findings += [Finding("pause", text, at_s, at_s) for at_s in first.breaks_s]
    text = "The recorders do not tell when this flash began."
    findings += [*(Finding("undated_flash", text, *span_s) for span_s in undated_s), *about_flashes]
    for view in (view for view in views if view.spots_px.shape[1] > 1):
        x_px, y_px = np.nanmedian(view.spots_px[:, 0], axis=0)
        text = (
            f"More than one spot moves in {view.file}. The one near ({x_px:.0f}, {y_px:.0f}) "
            f"was taken for the marker; tracking.{view.name}.marker_at can point at another."
        )
        findings.append(Finding("second_object", text))

    time_s = np.arange(round(first.time_s[-1] / first.period_s) + 1) * first.period_s
    points_px = np.stack([view.points_at(time_s) for view in views])
    for n, span_s in list(knocked_ends(time_s, points_px, first.moves_s, first.breaks_s)):
        points_px[n, intervals.contains(span_s, time_s)] = np.nan
        text = f"{views[n].title} seems to have been knocked: the marker shifts in its view alone."
        findings.append(Finding("knocked_camera", f"{text} It is left out here.", *span_s))
    clocks, residuals = _tables(flashes, recorders)
    return Timeline(
        cameras=tuple(view.name for view in views),
        time_s=time_s,
        points_px=points_px,
        field_index=np.stack([view.fields_at(time_s) for view in views]),
        pulse_s=flashes.edges.time_s,
        trigger=_codes(flashes.edges.time_s, amplifiers, trains),
        uncertain_s=intervals.union(uncertain_s, undated_s),
        eeg={names[each.file]: each.clock for each in amplifiers},
        clocks=clocks,
        residuals=residuals,
        findings=tuple(findings),
        eeg_checksums={names[file.name]: file.checksum for file in files},
    )


def _codes(pulse_s: Floats, amplifiers: Sequence[Recorder], trains: Sequence[Train]) -> Names:
    codes = np.full(len(pulse_s), "")
    for each, train in zip(amplifiers, trains, strict=True):
        own_s = each.clock.to_own(pulse_s)
        event = nearest(train.edges.time_s, own_s)
        near = np.abs(train.edges.time_s[event] - own_s) < LONGEST_DELAY_S
        codes = np.where(near, train.codes[event], codes)
    return codes


def _tables(flashes: Flashes, recorders: Sequence[Recorder]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each recorder's clock, and one for each flash that it dates."""
    pulse_s, rows, residuals = flashes.edges.time_s, [], []
    for n, each in enumerate(recorders):
        name, (offset_s, rate) = each.name, each.clock.pieces[0, 2:]
        late_ms = 1e3 * (flashes.each.time_s[n] - pulse_s)
        table = pd.DataFrame({"recorder": name, "pulse_s": pulse_s, "residual_ms": late_ms})
        residuals.append(table := table[2 * flashes.each.half_width_s[n] <= each.sharp_s])
        rms_ms = (table.residual_ms**2).mean() ** 0.5
        rows.append((name, offset_s, 1e6 * (rate - 1), len(table), rms_ms, each.set_by))
    columns = ["recorder", "offset_s", "rate_ppm", "pulses", "residual_rms_ms", "method"]
    return pd.DataFrame(rows, columns=columns), pd.concat(residuals, ignore_index=True)
