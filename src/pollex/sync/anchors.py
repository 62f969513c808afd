"""The flashes and moves that a camera shares with the cameras before it.

The flashes' intervals, or else the moves', line the cameras up roughly. Each move then gives the
offset to a fraction of a millisecond: a marker that moves across the epipolar lines leaves them
unless both views are of one instant. A move along those lines gives it only roughly, from when
each camera saw it. Without a calibration, the lines are fitted to the marker's rests.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.errors import PollexError
from pollex.geometry.marker import SAME_POINT_PX
from pollex.sync.clock import Anchors
from pollex.sync.match import BLOCK, Edges, Match, coinciding, is_periodic, match_trains, nearest
from pollex.sync.recorder import Recorder

# From (2, n, 2) points in two views to their (n,) signed distance from the epipolar lines.
Epipolar = Callable[[Floats], Floats]

TIMING_SIGMA_S = 0.012  # perspective and a bowed path shift the middle of a move between views
SEARCH_S = 1.5  # how far a move may lie from where the anchors beside it put it
REST_S = 0.08  # on both sides of a move, which give the epipolar error at rest
SHARP_S = 0.005  # an offset this exact proves that two moves are one
NOISE_PX = 0.02  # the least error of a whole move
BIAS_PX = 0.1  # an error that varies along a path, and so mimics a lag
MISFIT_PX = 0.6
NAME_THE_START = "Give the moment at which it starts under sync.cam2_start_s."


def align_roughly(run: Recorder, camera: Recorder, start_s: float | None) -> Anchors:
    """Match the flashes or, failing that, the moves. `start_s` is the user's hint.

    Raises
    ------
    PollexError
        If no alignment fits, or more than one.
    """
    hint_s, breaks_s = None if start_s is None else -start_s, (run.breaks_s, camera.breaks_s)
    first, second = run.dated, camera.dated
    by_lamp = match_trains(first, second, breaks_s, hint_s)
    if by_lamp.sure:
        return Anchors.of(first[by_lamp.first], second[by_lamp.second])
    middles_s = [each.moves.middle_s[each.moves.whole] for each in (run, camera)]
    for bound_s in (TIMING_SIGMA_S, 3 * TIMING_SIGMA_S):  # a winding move's middle differs more
        first, second = (Edges(time_s - bound_s, time_s + bound_s) for time_s in middles_s)
        by_moves = match_trains(first, second, breaks_s, hint_s)
        if by_moves.sure:
            anchors = Anchors.of(first[by_moves.first], second[by_moves.second])
            anchors = replace(anchors, view=0 * anchors.view)
            shared = shared_flashes(run, camera, anchors)
            same_lamp = len(shared) > min(len(run.flashes), len(camera.flashes)) / 2
            return shared if same_lamp else anchors
    raise PollexError(_why_not(run, camera, by_lamp, by_moves, min(len(first), len(second))))


def find_anchors(
    run: Recorder,
    camera: Recorder,
    rough: Anchors,
    views: Sequence[tuple[Recorder, Epipolar | None]],
) -> Anchors:
    """Every flash and move that a camera shares with the run.

    Parameters
    ----------
    run, camera
        The cameras so far as one, and the one that joins them.
    rough
        From `align_roughly`.
    views
        Each camera so far, and its epipolar lines with the new one if they are calibrated.
    """
    moves = rough[:0]
    for n, (view, lines) in enumerate(views):
        found = _shared_moves(view, camera, run, rough, lines)
        moves += replace(found, view=np.full(len(found), n))
    if len(moves):  # a move counts once, in the view that times it best
        own = nearest(camera.moves.middle_s, moves.time_s + moves.offset_s)
        order = np.argsort(moves.sigma_s)
        moves = moves[np.sort(order[np.unique(own[order], return_index=True)[1]])]
    if rough.is_move.any():
        return moves if len(moves) > len(rough) / 2 else rough
    return moves + shared_flashes(run, camera, rough + moves)


def _offsets_around(anchors: Anchors, time_s: Floats) -> Floats:
    """(2, n) the offsets of the anchors before and after each time."""
    after = np.searchsorted(anchors.time_s, time_s)
    return anchors.offset_s[np.clip([after - 1, after], 0, len(anchors) - 1)]


def shared_flashes(run: Recorder, camera: Recorder, anchors: Anchors) -> Anchors:
    """The flashes of `run` and `camera` that one of the `anchors` beside them pairs, one to one."""
    first, second = run.dated, camera.dated
    offsets_s = _offsets_around(anchors, first.time_s)
    pairs = [coinciding(first.later(by_s), second, 3 * TIMING_SIGMA_S) for by_s in offsets_s]
    i, j = np.unique(np.concatenate(pairs, axis=1), axis=1)
    once = (np.bincount(i)[i] == 1) & (np.bincount(j)[j] == 1)  # a pause may last just one trial
    return Anchors.of(first[i[once]], second[j[once]])


def _shared_moves(
    view: Recorder, camera: Recorder, run: Recorder, rough: Anchors, epipolar: Epipolar | None
) -> Anchors:
    """The moves that two cameras saw alike."""
    if not view.moves.whole.any() or not camera.moves.whole.any():
        return rough[:0]
    # A move's partner is sought by the anchor before it, the one after, and its own flash.
    middle_s, flashes = view.moves.middle_s, _cut_off_flashes(run, camera, rough)
    i = np.r_[np.tile(np.arange(len(middle_s)), 2), np.searchsorted(middle_s[:-1], flashes.time_s)]
    guess_s = np.r_[*_offsets_around(rough, middle_s), flashes.offset_s]
    leeway_s = np.r_[np.full(2 * len(middle_s), np.inf), flashes.tolerance_s]
    j = nearest(camera.moves.middle_s, middle_s[i] + guess_s)
    apart_s = np.abs(camera.moves.middle_s[j] - middle_s[i] - guess_s)
    near = apart_s < np.where(np.isinf(leeway_s), SEARCH_S, 4 * TIMING_SIGMA_S)
    duration_s = np.ptp(view.moves_s, axis=1)
    near &= duration_s[i] < 5 * np.median(duration_s[view.moves.whole])
    pairs = np.flatnonzero(near & view.moves.whole[i] & camera.moves.whole[j])
    pairs = pairs[np.unique(np.c_[i, j][pairs], axis=0, return_index=True)[1]]
    i, j, guess_s, leeway_s = i[pairs], j[pairs], guess_s[pairs], leeway_s[pairs]
    if not (usual := np.isinf(leeway_s)).any():
        return rough[:0]
    rests_px = view.points_at(view.moves.start_s[i]), camera.points_at(camera.moves.start_s[j])
    epipolar = _epipolar_lines(np.stack(rests_px)[:, usual], epipolar)
    anchors, alike, left_px = _time_moves(view, camera, i, j, epipolar)
    rms_px, worst_px = np.sqrt(np.nanmean(left_px**2, axis=1)), np.nanmax(np.abs(left_px), axis=1)
    usual_px = np.median(rms_px[usual])
    alike &= (worst_px < max(MISFIT_PX, 6 * usual_px)) & (usual | (rms_px < 2 * usual_px))
    alike &= np.abs(anchors.offset_s - guess_s) < anchors.tolerance_s + leeway_s
    return anchors[alike & (np.bincount(i, alike)[i] == 1) & (np.bincount(j, alike)[j] == 1)]


def _cut_off_flashes(run: Recorder, camera: Recorder, rough: Anchors) -> Anchors:
    """Every pairing of the flashes that are no anchors, between the same two that are.

    Between a pause and the end there may be too few flashes for their intervals to place them.
    One trial is enough if its move follows the flash as late, and takes the same path.
    """
    sides = []
    for flashes, offset_s in ((run.dated, 0), (camera.dated, rough.offset_s)):
        anchor_s, time_s = np.sort(rough.time_s + offset_s), flashes.time_s
        lone = np.flatnonzero(np.abs(anchor_s[nearest(anchor_s, time_s)] - time_s) > SEARCH_S)
        sides.append((flashes[lone[:BLOCK]], np.searchsorted(anchor_s, time_s[lone[:BLOCK]])))
    (first, place), (second, other_place) = sides
    i, j = np.nonzero(place[:, None] == other_place)
    return Anchors.of(first[i], second[j])


def _epipolar_lines(rests_px: Floats, calibrated: Epipolar | None) -> Epipolar:
    """The calibration's, if the (2, m, 2) rests bear it out, or else an affine fit to them."""
    rests_px = rests_px[:, np.isfinite(rests_px).all(axis=(0, 2))]
    if calibrated and np.mean(np.abs(calibrated(rests_px)) < SAME_POINT_PX) > 0.5:
        return calibrated
    rests = np.concatenate(rests_px, axis=1)
    normal, centre, kept = np.zeros(4), np.zeros(4), rests
    for _ in range(3 if len(rests) >= 8 else 0):  # twice as many as the plane has unknowns
        centre = kept.mean(axis=0)
        normal = np.sqrt(2) * np.linalg.svd(kept - centre, full_matrices=False)[2][-1]
        error_px = np.abs((rests - centre) @ normal)
        kept = rests[error_px <= np.quantile(error_px, 0.8)]
    return lambda points_px: (np.concatenate(points_px, axis=1) - centre) @ normal


def _time_moves(
    view: Recorder, camera: Recorder, i: Ints, j: Ints, epipolar: Epipolar
) -> tuple[Anchors, Bools, Floats]:
    """The anchors of the moves `i` and `j`, whether they are alike, and the error left in each.

    Each row of the arrays holds the fields of one move, padded with NaN.
    """
    start_s, end_s = view.moves.start_s[i], view.moves.end_s[i]
    first, stop = np.searchsorted(view.time_s, [start_s - REST_S, end_s + REST_S])
    rows = first[:, None] + np.arange((stop - first).max() + 1)
    used, rows = rows < stop[:, None], rows.clip(max=len(view.time_s) - 1)
    own_px = np.where(used[..., None], view.spots_px[rows, 0], np.nan)

    def other_px(offset_s: Floats) -> Floats:
        time_s = view.time_s[rows] + offset_s[:, None]
        points_px = camera.points_at(time_s.ravel()).reshape(own_px.shape)
        return np.where(used[..., None], points_px, np.nan)

    def error_px(points_px: Floats) -> Floats:
        return epipolar(np.stack([own_px, points_px]).reshape(2, -1, 2)).reshape(used.shape)

    timing_s = offset_s = camera.moves.middle_s[j] - view.moves.middle_s[i]
    # From the neighbouring fields, whose noise is not that of the error. Least squares on the
    # error itself would favour offsets of half a field, where interpolation smooths the noise.
    points_px = other_px(offset_s)
    earlier, later = (error_px(np.roll(points_px, shift, axis=1)) for shift in (1, -1))
    speed_px_s = (later - earlier) / (2 * view.period_s)
    # The error at rest differs from one place to the next: the first two columns take that up.
    design = np.stack([np.ones(used.shape), _progress(own_px), speed_px_s], axis=-1)
    ridge = np.diag([1e-9, 1e-9, (BIAS_PX / TIMING_SIGMA_S) ** 2])
    for _ in range(4):
        apart_px = error_px(points_px)
        known = np.isfinite(apart_px + design.sum(axis=-1))
        x = np.where(known[..., None], design, 0)
        y = np.where(known, apart_px - speed_px_s * (offset_s - timing_s)[:, None], 0)
        fit = np.linalg.solve(x.mT @ x + ridge, x.mT @ y[..., None])
        offset_s = timing_s - fit[:, 2, 0]
        points_px = other_px(offset_s)
    left_px = np.where(known, y - (x @ fit)[..., 0], np.nan)
    left_px[~known.any(axis=1)] = np.inf

    rms_px = np.sqrt(np.nanmean(left_px**2, axis=1))
    peak_px_s, total_px_s = (np.linalg.norm(x[..., 2], p, axis=1) + 1e-9 for p in (np.inf, 2))
    sigma_s = np.minimum(np.hypot(rms_px / total_px_s, NOISE_PX / peak_px_s), TIMING_SIGMA_S)
    tolerance_s = 3 * np.minimum((BIAS_PX + rms_px) / peak_px_s, TIMING_SIGMA_S)

    progress = np.stack([_progress(own_px), _progress(points_px)])
    ahead = np.abs(progress[0] - progress[1])
    alike = ~(ahead > 0.3).any(axis=1) & (np.abs(offset_s - timing_s) < 4 * TIMING_SIGMA_S)
    alike |= tolerance_s < SHARP_S  # a winding move looks different in each view
    alike &= ~(np.abs(apart_px) > 2 * SAME_POINT_PX).any(axis=1)
    # Where the views differ at the very start or end, frames may be missing there.
    start_differs, end_differs = (
        ((way < 0.15) & (ahead > 0.4 * way + 0.005)).any(axis=1)
        for way in np.abs([progress, 1 - progress]).max(axis=1)
    )
    middle_s = view.moves.middle_s[i]
    start_s, end_s = np.where([start_differs, end_differs], middle_s, [start_s, end_s])
    return (
        Anchors(start_s, end_s, offset_s, 0 * sigma_s, sigma_s, tolerance_s, 0 * i),
        alike,
        left_px,
    )


def _progress(points_px: Floats) -> Floats:
    """Share of the way from each row's first known point to its last."""
    known = np.isfinite(points_px[..., 0])
    rows, last = np.arange(len(known)), known.shape[1] - 1 - known[:, ::-1].argmax(axis=1)
    start_px = points_px[rows, known.argmax(axis=1)][:, None]
    way_px = points_px[rows, last][:, None] - start_px
    return ((points_px - start_px) * way_px).sum(axis=-1) / ((way_px**2).sum(axis=-1) + 1e-9)


def _why_not(run: Recorder, camera: Recorder, by_lamp: Match, by_moves: Match, moves: int) -> str:
    both = f"{run.file} and {camera.file}"
    for match in (by_lamp, by_moves):
        if match.rival_offset_s is not None:
            return (
                f"{both} line up in two ways: the second starts at {-match.offset_s:.1f} s of "
                f"the first, or at {-match.rival_offset_s:.1f} s. {NAME_THE_START}"
            )
    flashes = min(len(run.flashes), len(camera.flashes))
    if flashes and is_periodic(run.flashes):
        return (
            f"{camera.file} cannot be lined up with {run.file}: the lamp flashes at even "
            f"intervals, so that any flash fits any other, and the moves do not settle it. "
            f"{NAME_THE_START}"
        )
    return (
        f"{both} do not match: at best {len(by_lamp.first)} of {flashes} flashes and "
        f"{len(by_moves.first)} of {moves} moves line up. Check that both videos belong to this "
        "run; a very short one needs sync.cam2_start_s."
    )
