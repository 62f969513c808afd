"""Which points of each view are the marker, by the flashes and by the other views."""

from collections.abc import Iterator

import numpy as np

from pollex import intervals
from pollex.arrays import Floats, true_spans

CLEARLY_MORE = 1.4
AGREEING_SHARE = 0.7  # of the time that both cameras see them, for two spots to be one object
SAME_POINT_PX = 4.0  # epipolar error up to which two views may be of one point
JUMP_PX = 10.0  # a change of step from one field to the next, which parts two tracklets
KNOCK_S = 0.3  # within which a knocked camera comes to rest
LEAST_KNOCK_PX = 2.0
OTHER_VIEW_SHARE = 0.04  # of a knock; a thumb hardly ever moves so exactly towards a camera


def answering_spot(time_s: Floats, spots_px: Floats, flash_s: Floats) -> int:
    """The first of the (n, k, 2) spots, unless another answers the flashes clearly more.

    A spot answers by how much further it travels in the third of a trial after a flash than before.
    """
    if len(flash_s) < 2:
        return 0
    around_s = flash_s + np.array([[-1], [0], [1]]) * np.median(np.diff(flash_s)) / 3
    steps_px = np.diff(spots_px[np.searchsorted(time_s[:-1], around_s)], axis=0)
    before_px, after_px = np.linalg.norm(steps_px, axis=-1)
    answers_px = np.nansum(after_px - before_px, axis=0).clip(0)
    return int(np.argmax(answers_px >= answers_px.max() / CLEARLY_MORE))


def with_agreeing_first(spots_px: Floats, errors_px: Floats, period_s: float) -> Floats:
    """Put first each tracklet that agrees with another view, where the first spot does not.

    `errors_px` (k, n) is each of the (n, k, 2) spots' distance from that view's epipolar line.
    """
    spots_px = spots_px.swapaxes(0, 1).copy()
    for spot_px, error_px in zip(spots_px[1:], errors_px[1:], strict=True):
        jerk_px = np.pad(np.hypot(*np.diff(spot_px, 2, axis=0).T), 1)
        for start, stop in true_spans(np.isfinite(spot_px[:, 0]) & ~(jerk_px > JUMP_PX)):
            rows = slice(start, stop)
            # For less than a second, any spot may lie on the epipolar line by chance.
            least = max(AGREEING_SHARE * np.isfinite(error_px[rows]).sum(), 1 / period_s)
            own = np.sum(errors_px[0, rows] < SAME_POINT_PX)
            if np.sum(error_px[rows] < SAME_POINT_PX / 2) > least > own:
                spots_px[0, rows] = spot_px[rows]
    return spots_px.swapaxes(0, 1)


def knocked_ends(
    time_s: Floats, points_px: Floats, moves_s: Floats, breaks_s: Floats
) -> Iterator[tuple[int, Floats]]:
    """Each knocked view's number, and the (2,) interval from the knock to that end of the run.

    The marker then shifts in that view alone. With a few moves on both sides of a knock,
    `epipolar` sees it; near an end it cannot.

    Parameters
    ----------
    time_s, points_px
        (n,) evenly spaced, and (c, n, 2) the marker in each view.
    moves_s
        (m, 2) the start and end of each move.
    breaks_s
        Where the recording broke off, so that a shift means nothing.
    """
    if len(points_px) < 2 or len(moves_s) < 5:
        return
    lag = round(KNOCK_S / (time_s[1] - time_s[0]))
    from_s, to_s, shifts_px = time_s[:-lag], time_s[lag:], points_px[:, lag:] - points_px[:, :-lag]
    shifts_px[:, intervals.overlaps(breaks_s.repeat(2), from_s, to_s)] = np.nan
    sizes_px = np.linalg.norm(shifts_px, axis=-1)
    for view, size_px in enumerate(sizes_px):
        # From one field before each shift to one after it: it counts only if it was seen whole.
        others_px = np.fmax.reduce(np.delete(sizes_px, view, axis=0))
        others_px = np.r_[np.nan, np.where(np.isnan(size_px), np.nan, others_px), np.nan]
        rows = [
            start + size_px[start:stop].argmax()
            for start, stop in true_spans(size_px > LEAST_KNOCK_PX)
            if others_px[start : stop + 2].max() < OTHER_VIEW_SHARE * size_px[start:stop].max()
        ]
        at_s, by_px = from_s[rows], shifts_px[view, rows]
        early, late = at_s < moves_s[2, 0], at_s > moves_s[-3, 1]
        if not (early | late).all():
            continue  # in this run the thumb does move so, or the marker is often half hidden
        for knocks, end_s in zip((early, late), time_s[[0, -1]], strict=True):
            if np.linalg.norm(by_px[knocks].sum(axis=0)) > LEAST_KNOCK_PX:
                yield view, np.sort(np.r_[at_s[knocks], at_s[knocks] + KNOCK_S, end_s])[[0, -1]]
