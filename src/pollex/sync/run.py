"""From the scans and the EEG's triggers to one timeline.

The run begins as its first camera. Every other recorder then joins it in the same three steps:
find the anchors that it shares with the run, `align` its clock to them, and `join` it where that
clock is trusted.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, permutations
from typing import TYPE_CHECKING

import numpy as np

from pollex.config.sync import EegSettings, SyncSettings
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.privacy import eeg_names
from pollex.sync.anchors import Epipolar, align_roughly, find_anchors, shared_flashes
from pollex.sync.clock import Anchors, Clock
from pollex.sync.marker import agreeing, answering, without_knocked_ends
from pollex.sync.pulses import make_timeline
from pollex.sync.recorder import Recorder
from pollex.sync.steps import align
from pollex.sync.timeline import Timeline
from pollex.sync.triggers import Train, Triggers, choose_trigger, signs_of_loss_s
from pollex.sync.trust import Run, join, with_leaps

if TYPE_CHECKING:
    from pollex.geometry.triangulate import Rig
    from pollex.tracking.scan import Scan

Calibrated = Mapping[tuple[str, str], Epipolar]  # for each ordered pair of cameras
Hints = Sequence[float | None]  # the start of each camera but the first, if the user gave it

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
    cameras = [answering(Recorder.of(name, scan)) for name, scan in scans.items()]
    if not any(len(camera.sharp().flashes) for camera in cameras):
        raise PollexError(
            f"No flashing lamp was found in {' or '.join(camera.file for camera in cameras)}. If a "
            f"camera does see it, give its place under tracking.{cameras[0].name}.lamp_px."
        )
    pairs = permutations(rig.select(scans).names, 2) if rig else ()
    calibrated = {pair: rig.select(pair).epipolar_px for pair in pairs if rig}
    starts_s = [sync.start_of(run, camera.name) for camera in cameras[1:]]
    joined = without_knocked_ends(with_leaps(_join_cameras(cameras, starts_s, calibrated)))
    joined, trains = _join_amplifiers(joined, triggers, eeg, run)
    if (paused_s := joined.views[0].span_s[1] - cameras[0].span_s[1]) > LONGEST_PAUSES_S:
        raise PollexError(
            f"{cameras[0].file} was paused for {paused_s / 3600:.1f} h; the limit is "
            f"{LONGEST_PAUSES_S / 3600:.0f} h. Make a run of each part."
        )
    timeline = make_timeline(joined, trains)
    names = eeg_names(file.name for file in triggers)
    return replace(
        timeline,
        eeg={names[file]: clock for file, clock in timeline.eeg.items()},
        eeg_checksums={names[file.name]: file.checksum for file in triggers},
    )


def _join_cameras(cameras: list[Recorder], starts_s: Hints, lines: Calibrated) -> Run:
    run = Run((cameras[0],), cameras[0].breaks_s)
    for camera, start_s in zip(cameras[1:], starts_s, strict=True):
        camera, rough = _line_up(run.recorder, camera, start_s)
        views = list(run.views)
        for n, view in enumerate(views):
            if (view.name, camera.name) in lines:  # the newcomer yields first
                backwards = replace(rough.later(rough.offset_s), offset_s=-rough.offset_s)
                camera = agreeing(camera, view, backwards, lines[camera.name, view.name])
                views[n] = agreeing(view, camera, rough, lines[view.name, camera.name])
        if rough.is_move.any():  # at most one of the two has the lamp
            if _reaction_s(run.recorder) <= _reaction_s(camera):
                camera = camera.without_lamp()
            else:
                views = [view.without_lamp() for view in views]
        run = replace(run, views=tuple(views))
        pairs = [(view, lines.get((view.name, camera.name))) for view in views]
        aligned = align(run.recorder, camera, find_anchors(run.recorder, camera, rough, pairs))
        set_by = " and ".join(np.unique(np.where(aligned.anchors.is_move, "motion", "lamp")))
        run = join(run, replace(camera, set_by=set_by), aligned)

        *others, camera = run.views
        camera = camera.blanked(aligned.limits_s[aligned.errors_s > WORST_ERROR_S])
        # Until a trigger tells them apart, the cameras share the error between their flashes.
        share_s = aligned.flash_error_s / np.sqrt(2)
        pooled = (replace(v, flash_error_s=v.flash_error_s or share_s) for v in (*others, camera))
        run = replace(run, views=tuple(pooled))
        if lines and (error_s := aligned.errors_s.max()) > NOTABLE_ERROR_S:
            text = f"{camera.title} is synchronised only to ±{1e3 * error_s:.1f} ms in places"
            run = run.noting(Finding("weak_sync", f"{text}, which bends the path of a fast move."))
    return run


def _line_up(run: Recorder, camera: Recorder, start_s: float | None) -> tuple[Recorder, Anchors]:
    """A camera without the lamp lines up only by the right spot, so each is tried."""
    for spot in range(camera.spots_px.shape[1]):
        with suppress(PollexError):
            return camera.following(spot), align_roughly(run, camera.following(spot), start_s)
    return camera, align_roughly(run, camera, start_s)  # raises, about the likeliest spot


def _reaction_s(camera: Recorder) -> float:
    """The usual time from a flash to the next move, which is long if the light is no cue."""
    flash_s, move_s = camera.flashes.time_s, np.r_[camera.moves.middle_s, np.inf]
    wait_s = move_s[np.searchsorted(move_s, flash_s)] - flash_s
    return float(np.median(wait_s)) if len(wait_s) > 1 else np.inf


def _join_amplifiers(
    run: Run, files: Sequence[Triggers], eeg: EegSettings, run_name: str
) -> tuple[Run, list[Train]]:
    """In the order in which they were recorded, so that no file moves the clock of one before."""
    lamp, found = run.recorder.sharp(), []
    for file in files:
        choice = choose_trigger(file, lamp, eeg.trigger, eeg.first_flash_in(run_name, file.name))
        train = replace(choice.train, edges=choice.train.edges.later(-eeg.latency_s))
        span_s = np.array([0, file.duration_s])
        own = Recorder("eeg", file.name, span_s, file.pauses_s, train.edges, span_s[None])
        own = replace(own, signs_of_loss_s=signs_of_loss_s(file, choice.train), set_by=train.name)
        rough = replace(choice.anchors, offset_s=choice.anchors.offset_s - eeg.latency_s)
        found.append((shared_flashes(lamp, own, rough), own, train))
    found.sort(key=lambda each: each[0].start_s[0])
    for (before, first, *_), (after, second, *_) in pairwise(found):
        if after.start_s[0] <= before.end_s[-1]:
            raise PollexError(
                f"{first.file} and {second.file} both fit the flashes from "
                f"{after.start_s[0]:.0f} s on. Remove the one that is a copy, or say where each "
                "belongs under eeg.first_flash_s."
            )

    # A file may be extrapolated up to half a trial before the next one's first trigger.
    flash_s = np.r_[-np.inf, lamp.flashes.time_s]
    firsts = [np.searchsorted(flash_s, anchors.start_s[0]) for anchors, *_ in found[1:]]
    walls_s = np.array([-np.inf, *(flash_s[n - 1 : n + 1].mean() for n in firsts), np.inf])
    restored_s = 0.0
    for n, (anchors, own, _) in enumerate(found):
        aligned = align(run.recorder, own, anchors.later(restored_s))
        steps = sum(step.kind == "drop" for step in aligned.steps)
        if len(aligned.anchors) <= len(anchors) / 2 or steps > len(anchors) / 4 + 1:
            raise PollexError(
                f"The triggers in {own.file} ({own.set_by}) follow the flashes only "
                "loosely: no steady clock fits them within 20 ms. Name a trigger that comes "
                "straight from the lamp under eeg.trigger."
            )
        added_s = -aligned.mended.pieces[-1, 2]
        walls_s[n + 1 :] += added_s
        restored_s += added_s
        name = "eeg" if len(found) == 1 else f"eeg{n + 1}"
        own = replace(own, name=name, flash_error_s=aligned.flash_error_s)
        run = join(run, own, aligned.within(walls_s[n : n + 2]))
        run = run.noting(*_pauses(own, run.amplifiers[-1].clock))
    return run, [train for *_, train in found]


def _pauses(amplifier: Recorder, clock: Clock) -> Iterator[Finding]:
    for pause_s in amplifier.breaks_s:
        if np.isfinite(around_s := clock.to_run(pause_s + np.array([-1e-3, 1e-3]))).any():
            text = f"The EEG was paused after {pause_s:.1f} s of {amplifier.file}."
            yield Finding("eeg_pause", text, np.nanmin(around_s), np.nanmax(around_s))
