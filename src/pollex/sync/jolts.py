"""Changes of place that no thumb makes, where neither clocks nor epipolar lines show a fault.

A leap in both views at once is time that both cameras lost. A shift in one view alone is a knock
on that camera.
"""

from dataclasses import replace

import numpy as np

from pollex.arrays import Floats, true_spans
from pollex.findings import Finding
from pollex.sync.cameras import Cameras
from pollex.sync.moves import find_moves
from pollex.sync.seams import MARGIN_S
from pollex.sync.view import View, within

LEAP_RATIO = 2.0  # to the steps before and after; one lost frame gives 3 or, if progressive, 2
LEAST_LEAP_PX, LEAP_PERIOD_S = 2.0, 0.02  # a real move's steps differ as the cube of the period
KNOCK_S = 0.3  # within which a knocked camera comes to rest
LEAST_KNOCK_PX = 2.0
OTHER_VIEW_SHARE = 0.04  # of a knock; a thumb hardly ever moves so exactly towards a camera
ENDS_MOVES = 2  # with as many moves on each side of a knock, the calibration's check can see it


def without_jolts(cameras: Cameras) -> Cameras:
    """Doubt the moves that leap, and leave out an end of the run that a knock parts from it."""
    return _without_knocked_ends(_doubting_leaps(cameras))


def _doubting_leaps(cameras: Cameras) -> Cameras:
    first_s, second_s = (_leaps_s(view) for view in cameras.views)
    together = within(first_s, np.c_[second_s - MARGIN_S, second_s + MARGIN_S])
    leaps_s = first_s[together & ~within(first_s, cameras.uncertain_s)]
    spans_s = np.c_[leaps_s - MARGIN_S, leaps_s + MARGIN_S]
    message = "The marker leaps in both views, as if both cameras had lost frames."
    findings = tuple(Finding("unplaced_drop", message, *span_s) for span_s in spans_s.tolist())
    uncertain_s = np.r_[cameras.uncertain_s, spans_s]
    return replace(cameras, uncertain_s=uncertain_s, findings=cameras.findings + findings)


def _leaps_s(view: View) -> Floats:
    """When the marker goes much further from one field to the next than just before and after."""
    step_px = np.hypot(*np.diff(view.points_px, axis=0).T)
    step_px[np.diff(view.time_s) > 1.5 * view.period_s] = np.nan
    least_px = LEAST_LEAP_PX * max(view.period_s / LEAP_PERIOD_S, 1) ** 3
    leaps = step_px[1:-1] > LEAP_RATIO * np.maximum(step_px[:-2], step_px[2:]) + least_px
    return view.time_s[1:-2][leaps] + view.period_s / 2


def _without_knocked_ends(cameras: Cameras) -> Cameras:
    moves, time_s = find_moves(cameras.views[0]), cameras.views[0].time_s
    if len(moves.whole) <= 2 * ENDS_MOVES:
        return cameras
    middle_s = moves.start_s[ENDS_MOVES], moves.end_s[-1 - ENDS_MOVES]
    views, findings = list(cameras.views), cameras.findings
    shifts_px = np.stack([v.points_at(time_s + KNOCK_S) - v.points_at(time_s) for v in views])
    shifts_px[:, within(time_s, cameras.uncertain_s - [KNOCK_S, 0])] = np.nan
    for n in (0, 1):
        knocks = _knocks(time_s, shifts_px[n], shifts_px[1 - n])
        for span_s in _parted_ends_s(*knocks, middle_s, time_s[-1]):
            views[n] = views[n].blanked(np.array([span_s]))
            message = (
                f"Camera {n + 1} seems to have been knocked: the marker shifts in its view alone. "
                "This end of the run counts as missing."
            )
            findings += (Finding("knocked_camera", message, *span_s),)
    return replace(cameras, views=(views[0], views[1]), findings=findings)


def _parted_ends_s(
    knocks_s: Floats, knocks_px: Floats, middle_s: tuple[float, float], last_s: float
) -> list[tuple[float, float]]:
    """The stretches before and after the middle of the run that knocks left shifted against it."""
    early, late = knocks_s < middle_s[0], knocks_s > middle_s[1]
    if not (early | late).all():
        return []  # in this run the thumb does move so, or the marker is often half hidden
    spans_s = []
    if np.hypot(*knocks_px[early].sum(axis=0)) > LEAST_KNOCK_PX:
        spans_s.append((0.0, float(knocks_s[early][-1] + KNOCK_S)))
    if np.hypot(*knocks_px[late].sum(axis=0)) > LEAST_KNOCK_PX:
        spans_s.append((float(knocks_s[late][0] - KNOCK_S), float(last_s + KNOCK_S)))
    return spans_s


def _knocks(time_s: Floats, own_px: Floats, other_px: Floats) -> tuple[Floats, Floats]:
    """The (m,) times and (m, 2) sizes of the shifts over `KNOCK_S` that one view alone shows."""
    size_px = np.hypot(*own_px.T)
    spans = true_spans(size_px > LEAST_KNOCK_PX)
    # From one field before each shift to one after it: it counts only if it was seen whole.
    seen_px = np.r_[np.nan, np.where(np.isnan(size_px), np.nan, np.hypot(*other_px.T)), np.nan]
    rows = [
        start + size_px[start:stop].argmax()
        for start, stop in spans
        if seen_px[start : stop + 2].max() < OTHER_VIEW_SHARE * size_px[start:stop].max()
    ]
    return time_s[rows] + KNOCK_S / 2, own_px[rows]
