"""Which moving spot is the marker, and which of its positions to believe, by the second view."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pollex.arrays import Bools, Floats, true_spans
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.rig import StereoRig
from pollex.pulses.edges import nearest
from pollex.sync.lags import SAME_POINT_PX
from pollex.sync.links import Links
from pollex.sync.pairing import is_placed, roughly_on_second
from pollex.sync.resampling import resample
from pollex.sync.view import View
from pollex.tracking.scan import Scan

GLANCE_S = 0.1  # spots are compared at this spacing
FITTING_SHARE = 0.7  # of the time that both cameras see them, for two spots to be one thing
RESPONSE_S = 2.0  # after a flash, in which the thumb moves; as long before it, it rests
LEAST_PATH_S = 1.0  # a shorter spot may lie on the epipolar line by chance
JUMP_PX = 10.0  # change of step from one field to the next
CLEARLY_MORE = 1.4
ABOUT_AS_MUCH = (0.7, 0.9)  # in radius and in contrast: a nail may be somewhat the wider
GATE_SIGMAS = 6


@dataclass(frozen=True)
class _Thing:
    """A spot in each camera, which may be two views of one object."""

    columns: tuple[int, int]
    points_px: Floats  # (2, n, 2)
    fitting: Bools  # (n,)
    response_px: float  # how much further it travels after a flash than before one
    looks: Floats  # (2, 2) radius and contrast in each camera

    @property
    def solid(self) -> bool:
        seen = np.isfinite(self.points_px).all(axis=(0, 2))
        return bool(self.fitting.sum() > FITTING_SHARE * seen.sum())

    def outshines(self, other: "_Thing") -> bool:
        """Clearly larger or brighter in each camera, and about as much in the other."""
        ratios = self.looks / other.looks
        return bool((ratios > ABOUT_AS_MUCH).all() and (ratios > CLEARLY_MORE).any(axis=1).all())

    def __str__(self) -> str:
        x_px, y_px = np.median(self.points_px[0, self.fitting], axis=0)
        return f"({x_px:.0f}, {y_px:.0f})"


def choose_marker(
    scans: tuple[Scan, Scan], views: tuple[View, View], rough: Links, rig: StereoRig
) -> tuple[tuple[View, View], tuple[Finding, ...]]:
    """The pair of spots that is one point in space and that answers the flashes.

    Raises
    ------
    PollexError
        If two things do so alike, and look alike.
    """
    if all(scan.candidates_px.shape[1] == 1 for scan in scans):
        return views, ()
    things = [thing for thing in _things(scans, views, rough, rig) if thing.solid]
    if not things:  # the calibration is at fault, and its check says how
        return views, ()
    longest = max(thing.fitting.sum() for thing in things)
    best, *others = sorted(
        (thing for thing in things if thing.fitting.sum() > longest / 4),
        key=lambda thing: -thing.response_px,
    )
    rivals = [thing for thing in others if (thing.fitting & best.fitting).any()]
    why = "moves most after the flashes" if rivals else "is the one that both cameras agree on"
    if alike := [t for t in rivals if best.response_px <= CLEARLY_MORE * max(t.response_px, 0)]:
        best = _clearest([best, *alike], scans[0].name)
        why = "is the clearest of those that move alike"
    first, second = (
        replace(view, points_px=scan.candidates_px[:, column].astype(float))
        for scan, view, column in zip(scans, views, best.columns, strict=True)
    )
    message = f"More than one bright thing moves. The marker, near {best} in camera 1, {why}."
    return _completed(scans, (first, second), rough, rig), (Finding("second_object", message),)


def _clearest(things: list[_Thing], video: str) -> _Thing:
    """A nail moves as the marker does, but is no match for a reflector."""
    for thing in things:
        if all(thing.outshines(other) for other in things if other is not thing):
            return thing
    raise PollexError(
        f"Both cameras see two bright things that move alike after the flashes, near {things[0]} "
        f"and {things[1]} in {video}. Say which is the marker under tracking.cam1: "
        "marker_region_px, marker_radius_px or ignore_px."
    )


def _things(
    scans: tuple[Scan, Scan], views: tuple[View, View], rough: Links, rig: StereoRig
) -> list[_Thing]:
    own_s = np.arange(0, scans[0].time_s[-1], GLANCE_S)
    times_s = own_s, roughly_on_second(own_s, rough)
    spots = [
        [
            resample(scan.time_s, points_px, scan.period_s, time_s)
            for points_px in scan.candidates_px.swapaxes(0, 1)
        ]
        for scan, time_s in zip(scans, times_s, strict=True)
    ]
    lit = int(len(views[1].flashes) > len(views[0].flashes))
    flash = nearest(np.maximum.accumulate(times_s[lit]), views[lit].flashes.late_s)
    steps = np.array([-1, 0, 1])[:, None] * round(RESPONSE_S / GLANCE_S)
    around = (flash + steps).clip(0, len(own_s) - 1)
    things = []
    for i, j in product(range(len(spots[0])), range(len(spots[1]))):
        points_px = np.stack([spots[0][i], spots[1][j]])
        points_px[:, ~is_placed(own_s, rough)] = np.nan
        fitting = np.abs(rig.epipolar_px(points_px)) < SAME_POINT_PX
        before_px, after_px = np.linalg.norm(np.diff(points_px[:, around], axis=1), axis=-1).mean(0)
        gain_px = (after_px - before_px)[np.isfinite(after_px + before_px)]
        response_px = gain_px.sum() / max(len(gain_px), 3)
        looks = np.stack([scans[0].looks[i], scans[1].looks[j]])
        things.append(_Thing((i, j), points_px, fitting, response_px, looks))
    return things


def _completed(
    scans: tuple[Scan, Scan], views: tuple[View, View], rough: Links, rig: StereoRig
) -> tuple[View, View]:
    """Take over the stretches in which one camera followed the marker as another spot."""
    backwards = rough.shifted(rough.offset_s, -rough.offset_s)
    completed = list(views)
    for n, (scan, links) in enumerate(zip(scans, (rough, backwards), strict=True)):
        other_px = completed[1 - n].points_at(roughly_on_second(scan.time_s, links))
        points_px = completed[n].points_px.copy()
        own, *spots = (
            np.abs(rig.epipolar_px(np.stack([spot_px, other_px][:: 1 - 2 * n])))
            for spot_px in (points_px, *scan.candidates_px.swapaxes(0, 1))
        )
        for spot_px, error_px in zip(scan.candidates_px.swapaxes(0, 1), spots, strict=True):
            for rows in _unbroken_paths(spot_px):
                seen = np.isfinite(error_px[rows]).sum()
                fitting = (error_px[rows] < SAME_POINT_PX / 2).sum()
                needless = (own[rows] < SAME_POINT_PX).sum() > (1 - FITTING_SHARE) / 3 * seen
                enough = max(FITTING_SHARE * seen, LEAST_PATH_S / scan.period_s)
                if fitting > enough and not needless:
                    points_px[rows] = spot_px[rows]
        completed[n] = replace(completed[n], points_px=points_px)
    return completed[0], completed[1]


def _unbroken_paths(spot_px: Floats) -> list[slice]:
    """The stretches in which a spot is seen and makes no jump."""
    jerk_px = np.pad(np.hypot(*np.diff(spot_px, 2, axis=0).T), 1)
    return [slice(*span) for span in true_spans(np.isfinite(spot_px[:, 0]) & ~(jerk_px > JUMP_PX))]


def false_detections(epipolar_px: Floats, tolerance_px: float) -> Bools:
    """The fields in which the two cameras cannot both have measured the marker."""
    known = np.isfinite(epipolar_px)
    if not known.any():
        return known
    size_px = np.abs(epipolar_px - np.median(epipolar_px[known]))
    usual_px, often_px = np.quantile(size_px[known], [0.5, 0.85])
    # A calibration's error differs between positions, and must not cost the whole of one.
    gate_px = max(tolerance_px, GATE_SIGMAS * 1.48 * usual_px) + min(often_px, tolerance_px)
    return size_px > gate_px
