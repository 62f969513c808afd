"""From what each camera saw to one path: false detections out, views joined, short gaps filled.

Near the thumb every view is an affine image of the same motion. So where the path's own
coordinates are missing, a regression on any camera that still sees the marker supplies them.
That is good enough for labels and times, and is never reported as a measurement.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy

from pollex.arrays import Bools, Floats, true_spans
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.motion.results import Track
from pollex.moves import least_move_px

MIN_SEEN_S = 1.0
USEFUL_SHARE = 0.1  # of the task: a source that has less of it gives the path no coordinates
FILL_CUTOFF_HZ = 15.0  # above what a thumb does
# How far a field may lie off the cubic through its four neighbours: a share of the least move
# that is twice what the quickest move gives at 50 fields a second, or many times the usual.
SPIKE_SHARE, SPIKE_PERIOD_S, SPIKE_OVER_USUAL = 0.1, 0.02, 8.0
SPIKE_MISFIT = 0.25  # a step or a zigzag departs from a spike's shape by a third


def make_track(
    time_s: Floats,
    views_px: Mapping[str, Floats],
    xyz_mm: Floats | None = None,
    reprojection_px: Floats | float = np.nan,
    epipolar_px: Floats | float = np.nan,
    *,
    max_fill_s: float,
    min_mm: float,
) -> Track:
    """The measurements less the false ones, with short gaps in the millimetres filled.

    Parameters
    ----------
    time_s
        (n,) evenly spaced.
    views_px
        (n, 2) for each camera, the reference first. NaN where it does not see the marker.
    xyz_mm, reprojection_px, epipolar_px
        (n, 3), (n,) and (n,) from the triangulation, if there is a calibration.
    max_fill_s, min_mm
        As the settings `gaps.max_fill_s` and `moves.min_mm`.
    """
    period_s = float(time_s[1] - time_s[0])
    xyz_mm = np.full((len(time_s), 3), np.nan) if xyz_mm is None else xyz_mm
    false = _spikes(xyz_mm, period_s, min_mm)
    measured = is_known(xyz_mm) & ~false
    # Views that could be triangulated and were not disagree, and nothing tells which is right.
    seeing = np.sum([is_known(px) for px in views_px.values()], axis=0)
    disagree = (seeing > 1) & ~measured & measured.any()
    cleaned_px = {}
    for camera, px in views_px.items():
        spikes = _spikes(px, period_s, least_move_px(time_s, px)) & ~measured
        cleaned_px[camera] = np.where((spikes | disagree)[:, None], np.nan, px)
        false |= spikes
    seen = np.any([measured, *map(is_known, cleaned_px.values())], axis=0)
    if seen.sum() * period_s < MIN_SEEN_S:
        raise PollexError(
            f"the marker was tracked for less than {MIN_SEEN_S:g} s. "
            "Run pollex look on this run's folder to see what each camera shows."
        )
    xyz_mm = fill_gaps(np.where(measured[:, None], xyz_mm, np.nan), period_s, max_fill_s)
    filled = is_known(xyz_mm) & ~measured
    findings = _findings(time_s, seen | filled, is_known(xyz_mm), filled, false)
    error_px = np.where(measured, reprojection_px, np.nan)
    epipolar_px = np.full(len(time_s), epipolar_px)
    return Track(time_s, xyz_mm, error_px, filled, findings, cleaned_px, epipolar_px)


def useful_views(track: Track, task: Bools) -> tuple[str, ...]:
    """The cameras that see the marker in a fair part of the task's (n,) fields."""
    return tuple(
        camera for camera, px in track.views_px.items() if is_useful(is_known(px), track, task)
    )


def is_useful(known: Bools, track: Track, task: Bools) -> bool:
    """Whether (n,) `known` holds a fair part of the task's fields that any camera saw."""
    return bool(known.any() and known[task].sum() >= USEFUL_SHARE * track.seen[task].sum())


def join_views(track: Track, views: Sequence[str], task: Bools) -> tuple[Floats, list[Floats]]:
    """The marker in the pixels of `views` side by side, or in millimetres if none is named.

    Returns
    -------
    path
        (n, d) wherever any camera saw the marker. It does not jump where the source changes.
    sources
        (n, d) each, in the same coordinates: as measured, then as each camera alone tells it.
    """
    measured_mm = np.where(track.measured[:, None], track.xyz_mm, np.nan)
    blocks = [track.views_px[camera] for camera in views] or [measured_mm]
    paths, sources = [], []
    for block in blocks:
        told = [regress(px, block, task) for px in track.views_px.values()]
        path = block
        for estimate in told:
            if is_known(error := path - estimate).any():
                path = np.where(np.isnan(path), estimate + bridged(error), path)
        paths.append(path)
        sources.append([block, *told])
    return np.hstack(paths), [np.hstack(parts) for parts in zip(*sources, strict=True)]


def regress(source: Floats, target: Floats, rows: Bools, at: Floats | None = None) -> Floats:
    """(n, e) `target` as an affine function of (n, d) `source`, fitted where `rows` have both.

    It is evaluated at `source`, or else at the (..., d) points `at`. NaN if no row has both.
    """
    at = source if at is None else at
    rows = rows & is_known(source) & is_known(target)
    if not rows.any():
        return np.full((*at.shape[:-1], target.shape[1]), np.nan)
    origin, level = source[rows].mean(axis=0), target[rows].mean(axis=0)
    slopes = np.linalg.lstsq(source[rows] - origin, target[rows] - level)[0]
    return np.asarray(level + (at - origin) @ slopes)


def fill_gaps(path: Floats, period_s: float, max_fill_s: float) -> Floats:
    """(n, d) with the path of least jerk across each gap of up to `max_fill_s`."""
    known, short = is_known(path), np.zeros(len(path), bool)
    for start, stop in true_spans(~known):
        inner = start > 0 and stop < len(path)
        short[start:stop] = inner and stop - start <= fields_in(max_fill_s, period_s)
    if not short.any():
        return path
    return np.where(short[:, None], smooth(path, FILL_CUTOFF_HZ, period_s), path)


def fields_in(duration_s: float, period_s: float) -> int:
    """How many whole fields a time holds, despite rounding."""
    return int(duration_s / period_s + 0.01)


def smooth(path: Floats, cutoff_hz: float, period_s: float) -> Floats:
    """(n, d) Whittaker's smoother, with a penalty on jerk. It carries on across NaN.

    `path` has a point every `period_s`, and a wave at `cutoff_hz` is halved.
    """
    jerk, count = np.array([-1.0, 3.0, -3.0, 1.0]), len(path)
    penalty = (2 * np.sin(np.pi * min(cutoff_hz * period_s, 0.3))) ** -6
    bands = np.zeros((len(jerk), count))
    for band in range(len(jerk)):
        for tap in range(len(jerk) - band):
            bands[band, tap : tap + max(count - 3, 0)] += penalty * jerk[tap] * jerk[tap + band]
    weights = np.where(is_known(path), 1.0, 1e-8)  # keeps the equations solvable in long gaps
    bands[0] += weights
    level = np.nanmean(path, axis=0)
    return level + scipy.linalg.solveh_banded(
        bands, weights[:, None] * (bridged(path) - level), lower=True
    )


def bridged(path: Floats) -> Floats:
    """(n, d) with straight lines across the gaps, and level beyond the ends."""
    rows, known = np.arange(len(path)), is_known(path)
    return np.column_stack([np.interp(rows, rows[known], axis[known]) for axis in path.T])


def is_known(path: Floats) -> Bools:
    """(n,) the rows of (n, d) that hold no NaN."""
    return ~np.isnan(path.sum(axis=1))


def _spikes(path: Floats, period_s: float, least: float) -> Bools:
    """(n,) single fields that leave the path and return to it, as no thumb can."""
    off = np.diff(np.pad(path, ((3, 3), (0, 0)), constant_values=np.nan), 4, axis=0) / 6
    size = np.linalg.norm(off[1:-1], axis=1)
    usual = np.nanmedian(size) if np.isfinite(size).any() else 0.0
    quickest = SPIKE_SHARE * least * max(period_s / SPIKE_PERIOD_S, 1) ** 3
    # A spike puts each neighbour off by two thirds of its size, the other way.
    misfit = np.linalg.norm([off[:-2], off[2:]] + 2 / 3 * off[1:-1], axis=2).max(axis=0)
    return (size > max(quickest, SPIKE_OVER_USUAL * usual)) & (misfit < SPIKE_MISFIT * size)


def _findings(
    time_s: Floats, seen: Bools, in_mm: Bools, filled: Bools, false: Bools
) -> tuple[Finding, ...]:
    lacks = "No 3-D position" if in_mm.any() else "No camera sees the marker"
    findings = [
        Finding(
            "gap",
            f"{lacks} for {time_s[stop] - time_s[start]:.2f} s; the cells are empty.",
            float(time_s[start]),
            float(time_s[stop]),
        )
        for start, stop in true_spans(~(in_mm if in_mm.any() else seen))
        if start > 0 and stop < len(time_s) and stop - start > 1
    ]
    if filled.any():
        message = (
            f"Short gaps interpolated: {len(true_spans(filled))}, {filled.sum()} fields in all."
        )
        findings.append(Finding("gaps_filled", message))
    if false.any():
        message = f"Single fields far off the marker's path, taken as gaps: {false.sum()}."
        findings.append(Finding("spikes", message))
    return tuple(findings)
