"""Which of each view's moving spots is the marker, and where a knocked camera spoils it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from pollex import intervals
from pollex.arrays import Bools, Floats, true_spans
from pollex.findings import Finding
from pollex.sync.anchors import SAME_POINT_PX, Epipolar
from pollex.sync.recorder import Recorder
from pollex.sync.trust import Run, spans_of

Calibrated = Mapping[tuple[str, str], Epipolar]  # for each ordered pair of cameras

GLANCE_S = 0.1  # spots are compared at this spacing
AGREEING_SHARE = 0.7  # of the time that both cameras see them, for two spots to be one thing
CLEARLY_MORE = 1.4
JUMP_PX = 10.0  # a change of step from one field to the next, which parts two tracklets
KNOCK_S = 0.3  # within which a knocked camera comes to rest
LEAST_KNOCK_PX = 2.0
OTHER_VIEW_SHARE = 0.04  # of a knock; a thumb hardly ever moves so exactly towards a camera


def choose_spots(
    views: Sequence[Recorder], flash_s: Floats, calibrated: Calibrated
) -> tuple[int, ...]:
    """A spot of each view: together one point in space, which moves after the flashes.

    Tracking's order stands, unless its first choices disagree or others move clearly more.
    """
    time_s = np.arange(0, views[0].span_s[1], GLANCE_S)
    spots_px = {
        (view.name, spot): view.points_at(time_s, spot)
        for view in views
        for spot in range(view.spots_px.shape[1])
    }
    errors_px = {
        (a, b): np.abs(calibrated[a[0], b[0]](np.stack([spots_px[a], spots_px[b]])))
        for a, b in combinations(spots_px, 2)
        if (a[0], b[0]) in calibrated
    }
    responses_px = {spot: _response_px(time_s, px, flash_s) for spot, px in spots_px.items()}
    choices = list(product(*([spot for spot in spots_px if spot[0] == v.name] for v in views)))
    agree = np.array(
        [all(_agree(errors_px[p]) for p in combinations(c, 2) if p in errors_px) for c in choices]
    )
    # If none agree the calibration is at fault, and its own check will say how.
    eligible = agree | ~agree.any()
    response_px = np.array([[responses_px[spot] for spot in choice] for choice in choices])
    share = (response_px / response_px[eligible].max(axis=0).clip(1e-9)).min(axis=1) * eligible
    best = choices[int(np.argmax(eligible & (share >= share.max() / CLEARLY_MORE)))]
    return tuple(spot for _, spot in best)


def _agree(error_px: Floats) -> bool:
    return bool(np.sum(error_px < SAME_POINT_PX) > AGREEING_SHARE * np.isfinite(error_px).sum())


def _response_px(time_s: Floats, points_px: Floats, flash_s: Floats) -> float:
    """How much further a spot travels in the third of a trial after each flash than before it."""
    third_s = np.median(np.diff(flash_s)) / 3 if len(flash_s) > 1 else 0.0
    rows = np.searchsorted(time_s, flash_s + np.array([[-third_s], [0], [third_s]]))
    before_px, after_px = np.linalg.norm(
        np.diff(points_px[rows.clip(max=len(time_s) - 1)], axis=0), axis=-1
    )
    return max(float(np.nansum(after_px - before_px)), 0)


def with_tracklets(views: Sequence[Recorder], calibrated: Calibrated) -> tuple[Recorder, ...]:
    """Take over each tracklet of another spot that agrees with a second view, if ours does not."""
    views = list(views)
    for n, m in product(range(len(views)), repeat=2):
        view, epipolar = views[n], calibrated.get((views[n].name, views[m].name))
        if epipolar is None or view.spots_px.shape[1] == 1:
            continue
        other_px, spots_px = views[m].points_at(view.time_s), view.spots_px.copy()
        own, *others = (
            np.abs(epipolar(np.stack([px, other_px]))) for px in spots_px.swapaxes(0, 1)
        )
        for spot, error_px in enumerate(others, 1):
            for start, stop in true_spans(_unbroken(spots_px[:, spot])):
                rows = slice(start, stop)
                # For less than a second, any spot may lie on the epipolar line by chance.
                lasts = np.isfinite(error_px[rows]).sum() * view.period_s > 1
                if lasts and _agree(2 * error_px[rows]) and not (own[rows] < SAME_POINT_PX).any():
                    spots_px[rows, 0] = spots_px[rows, spot]
        views[n] = replace(view, spots_px=spots_px)
    return tuple(views)


def _unbroken(points_px: Floats) -> Bools:
    jerk_px = np.pad(np.hypot(*np.diff(points_px, 2, axis=0).T), 1)
    return np.isfinite(points_px[:, 0]) & ~(jerk_px > JUMP_PX)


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
        others_px = np.fmax.reduce(np.delete(sizes_px, n, axis=0)) + 0 * sizes_px[n]
        others_px = np.r_[np.nan, others_px, np.nan]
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
