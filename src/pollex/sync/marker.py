"""Which of each view's moving spots is the marker, and where a knocked camera spoils it."""

from dataclasses import replace

import numpy as np

from pollex import intervals
from pollex.arrays import true_spans
from pollex.findings import Finding
from pollex.sync.anchors import SAME_POINT_PX, Epipolar
from pollex.sync.clock import Anchors
from pollex.sync.match import nearest
from pollex.sync.recorder import Recorder
from pollex.sync.trust import Run, spans_of

AGREEING_SHARE = 0.7  # of the time that both cameras see them, for two spots to be one object
CLEARLY_MORE = 1.4
JUMP_PX = 10.0  # a change of step from one field to the next, which parts two tracklets
KNOCK_S = 0.3  # within which a knocked camera comes to rest
LEAST_KNOCK_PX = 2.0
OTHER_VIEW_SHARE = 0.04  # of a knock; a thumb hardly ever moves so exactly towards a camera


def answering(camera: Recorder) -> Recorder:
    """With tracking's first spot as the marker, unless another answers the flashes clearly more.

    A spot answers by how much further it travels in the third of a trial after a flash than before.
    """
    flash_s = camera.flashes.time_s
    if len(flash_s) < 2:
        return camera
    around_s = flash_s + np.array([[-1], [0], [1]]) * np.median(np.diff(flash_s)) / 3
    steps_px = np.diff(camera.spots_px[nearest(camera.time_s, around_s)], axis=0)
    before_px, after_px = np.linalg.norm(steps_px, axis=-1)
    answers_px = np.nansum(after_px - before_px, axis=0).clip(0)
    return camera.following(int(np.argmax(answers_px >= answers_px.max() / CLEARLY_MORE)))


def agreeing(view: Recorder, other: Recorder, rough: Anchors, epipolar: Epipolar) -> Recorder:
    """Take over each tracklet of a spot that agrees with the other view, if the marker does not.

    `rough` gives the other camera's clock, and `epipolar` takes this view's points first.
    """
    if view.spots_px.shape[1] == 1:
        return view
    other_px = other.points_at(view.time_s + rough.offset_s[nearest(rough.time_s, view.time_s)])
    spots_px = view.spots_px.swapaxes(0, 1).copy()
    errors_px = np.abs([epipolar(np.stack([spot_px, other_px])) for spot_px in spots_px])
    for spot_px, error_px in zip(spots_px[1:], errors_px[1:], strict=True):
        jerk_px = np.pad(np.hypot(*np.diff(spot_px, 2, axis=0).T), 1)
        for start, stop in true_spans(np.isfinite(spot_px[:, 0]) & ~(jerk_px > JUMP_PX)):
            rows = slice(start, stop)
            # For less than a second, any spot may lie on the epipolar line by chance.
            least = max(AGREEING_SHARE * np.isfinite(error_px[rows]).sum(), 1 / view.period_s)
            own = np.sum(errors_px[0, rows] < SAME_POINT_PX)
            if np.sum(error_px[rows] < SAME_POINT_PX / 2) > least > own:
                spots_px[0, rows] = spot_px[rows]
    return replace(view, spots_px=spots_px.swapaxes(0, 1))


def without_knocked_ends(run: Run) -> Run:
    """Leave out a view at an end of the run where the marker shifts in that view alone.

    With a few moves on both sides of a knock, the calibration's check can see it; here it cannot.
    """
    views, moves_s = list(run.views), run.views[0].moves_s
    if len(views) < 2 or len(moves_s) < 5:
        return run
    time_s = views[0].time_s
    shifts_px = np.stack([v.points_at(time_s + KNOCK_S) - v.points_at(time_s) for v in views])
    shifts_px[:, intervals.overlaps(spans_of(run.suspects), time_s, time_s + KNOCK_S)] = np.nan
    sizes_px = np.linalg.norm(shifts_px, axis=-1)
    for n, view in enumerate(views):
        # From one field before each shift to one after it: it counts only if it was seen whole.
        others_px = np.fmax.reduce(np.delete(sizes_px, n, axis=0))
        others_px = np.r_[np.nan, np.where(np.isnan(sizes_px[n]), np.nan, others_px), np.nan]
        rows = [
            start + sizes_px[n, start:stop].argmax()
            for start, stop in true_spans(sizes_px[n] > LEAST_KNOCK_PX)
            if others_px[start : stop + 2].max() < OTHER_VIEW_SHARE * sizes_px[n, start:stop].max()
        ]
        at_s, by_px = time_s[rows], shifts_px[n, rows]
        early, late = at_s < moves_s[2, 0], at_s > moves_s[-3, 1]
        if not (early | late).all():
            continue  # in this run the thumb does move so, or the marker is often half hidden
        for knocks, end_s in zip((early, late), view.span_s, strict=True):
            if np.linalg.norm(by_px[knocks].sum(axis=0)) > LEAST_KNOCK_PX:
                span_s = np.sort(np.r_[at_s[knocks], at_s[knocks] + KNOCK_S, end_s])[[0, -1]]
                views[n] = views[n].blanked(span_s)
                text = (
                    f"{view.title} seems to have been knocked: the marker shifts in its view "
                    "alone. That view is left out at this end of the run."
                )
                run = run.noting(Finding("knocked_camera", text, *span_s))
    return replace(run, views=tuple(views))
