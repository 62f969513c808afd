"""From sightings to the marker's track: one best path.

Sightings that plainly continue each other form tracklets. The track is the best path through
those (Viterbi): each field of a tracklet earns by how like the marker it looks, each step from one
tracklet to the next costs by the acceleration that it needs, and being hidden is free. So a
reflection, which is also there while the marker is seen, cannot fill the marker's gaps.
"""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.tracking.centre import comb_px
from pollex.tracking.detect import Background
from pollex.tracking.sightings import MAX_BRIGHTENING, MAX_GROWTH, Sightings

MAX_STEP_RADII = 2.0  # a step of a tracklet, or its change from the step before
NAIL_RADII = 3.5  # a glint within this of the marker is on the same nail
TRAVEL_RADII = 1.5  # a fixed spot that is being covered seems to move by up to one

LOOK_SPREAD = np.log([2.0, 4.0])  # a radius or contrast off by this factor earns nothing
DOUBTFUL_SHARE = 0.2  # of what a tracklet earns, if it never travels; it must be more alike too
RANGE_SIZES = 1.5  # how far from the middle of all motion the marker may stay
PASSING_FRAMES = 2  # so short a tracklet at a fixed spot may be the marker passing over it
FIXED_SHARE = 0.25  # of a spot's contrast; its response is about half of that contrast
UNKNOWN_SPEED_RADII = 4.0  # in each frame
MOST_COST = 50.0  # in fields; frames that a capture dropped unseen make the marker jump
LOOK_BACK = 64  # tracklets


@dataclass(frozen=True)
class Tracklets:
    """Chains of sightings in consecutive frames."""

    sightings: Sightings  # by tracklet, and within each by frame
    first: Ints  # (m,) index of each one's first sighting
    last: Ints  # (m,)

    def __getitem__(self, tracklet: int) -> Sightings:
        return self.sightings[self.first[tracklet] : self.last[tracklet] + 1]

    def mean(self, values: Floats) -> Floats:
        """(m, d) the mean over each tracklet of (sightings, d) values."""
        return np.add.reduceat(values, self.first) / (self.last + 1 - self.first)[:, None]

    def looks(self) -> Floats:
        """(m, 2) each one's mean radius and contrast."""
        return self.mean(np.column_stack([self.sightings["radius"], self.sightings["contrast"]]))

    def travels(self) -> Bools:
        """Whether each moves further than a fixed spot could seem to."""
        steps = np.diff(self.sightings["xy"], axis=0, prepend=0)
        steps[self.first] = 0
        # Only steps that the one before or after bears out: a hop between spots is none.
        ahead = [(steps * np.roll(steps, lag, axis=0)).sum(axis=1) for lag in (-1, 1)]
        smooth = np.maximum(*ahead) > (steps**2).sum(axis=1) / 4
        xy = np.cumsum(steps * smooth[:, None], axis=0)
        span_px = np.maximum.reduceat(xy, self.first) - np.minimum.reduceat(xy, self.first)
        return np.hypot(*span_px.T) > TRAVEL_RADII * self.looks()[:, 0]


def find_tracklets(sightings: Sightings, *, cautious: bool = False) -> Tracklets:
    """Join each sighting to its mutual nearest in the next frame, if the step is plain.

    If `cautious`, a tracklet also ends where another begins or ends beside it, since the two may
    have changed places. The best path can then take either.
    """
    sightings = sightings[np.argsort(sightings["frame"], kind="stable")]
    own, places = np.arange(len(sightings)), sightings["xy"] @ (1, 1j)
    after, before = (_nearest(sightings, lag) for lag in (1, -1))
    step = np.where((after != own) & (before[after] == own), places[after] - places, np.nan)
    step_before = np.where((before != own) & (after[before] == own), step[before], np.nan)
    change = np.fmin(np.abs(step - step_before), np.abs(step - step[after]))
    radius_px = sightings["radius"]
    joined = np.fmin(np.abs(step), change) < MAX_STEP_RADII * radius_px
    for name, factor in (("radius", MAX_GROWTH), ("contrast", MAX_BRIGHTENING)):
        joined &= np.abs(np.log(sightings[name][after] / sightings[name])) < np.log(factor)
    # Fields that are further apart than the steps around them show two things.
    mixed = comb_px(sightings["spots"]) > np.fmax(np.abs(step), np.abs(step_before)) + radius_px
    joined &= ~(mixed | mixed[after])
    if cautious:
        starts = np.ones(len(own), bool)
        starts[after[joined]] = False
        other = _nearest(sightings, 0)
        beside = (other != own) & (np.abs(places[other] - places) < NAIL_RADII * radius_px[other])
        joined[np.r_[before[other[starts & beside]], other[~joined & beside]]] = False
    head = own.copy()
    head[after[joined]] = own[joined]
    while (head[head] != head).any():
        head = head[head]
    order = np.argsort(head, kind="stable")
    first = np.flatnonzero(head[order] == order)
    return Tracklets(sightings[order], first, np.r_[first, len(order)][1:] - 1)


def best_paths(
    tracklets: Tracklets,
    time_frames: Floats,
    looks: Floats,
    background: Background | None,
    pointed_at: Sightings,
) -> list[Sightings]:
    """One track for each look, no two of which share a tracklet.

    Parameters
    ----------
    tracklets
        All that was seen.
    time_frames
        When each frame was taken, in frame periods.
    looks
        (k, 2) the usual radius and contrast of the marker, and then of its rivals.
    background
        The fixed spots. A tracklet that stays on one of them is no part of any track.
    pointed_at
        None or one sighting, through which the marker's track must pass.
    """
    sightings, travels = tracklets.sightings, tracklets.travels()
    fields = np.add.reduceat(np.isfinite(sightings["spots"]["radius"]).sum(axis=1), tracklets.first)
    unlikeness = ((np.log(tracklets.looks() / looks[:, None]) / LOOK_SPREAD) ** 2).sum(axis=2)
    stays = ~travels & (tracklets.last > tracklets.first)
    doubtful = stays | (unlikeness > unlikeness.min(axis=0))  # or it is more like a rival
    earnings = fields * np.where(doubtful, DOUBTFUL_SHARE * (1 - 3 * unlikeness), 1 - unlikeness)
    free = _is_foreground(tracklets, background)
    if len(pointed_at):
        there = np.hypot(*(sightings["xy"] - pointed_at["xy"]).T) < pointed_at["radius"]
        there &= sightings["frame"] == pointed_at["frame"]
        chosen = np.logical_or.reduceat(there, tracklets.first)
        earnings[0, chosen], free[chosen] = 2 * len(time_frames), True
    paths = []
    for earned, radius_px in zip(earnings, looks[:, 0], strict=True):
        path = _best_path(tracklets, np.flatnonzero(free), earned, time_frames, radius_px)
        free[path] = False
        paths.append(np.concatenate([sightings[:0], *(tracklets[step] for step in path)]))
    return paths


def _is_foreground(tracklets: Tracklets, background: Background | None) -> Bools:
    """Whether each is no fixed spot, neither a known one nor one that the hand used to hide."""
    sightings, lengths = tracklets.sightings, tracklets.last + 1 - tracklets.first
    free = np.ones(len(lengths), bool)
    if background:
        response, level = background.at(sightings["xy"])
        darker, contrast = np.fmax(*sightings["spots"]["level"].T) - level, sightings["contrast"]
        fixed = (response > FIXED_SHARE * contrast) & (darker < contrast / 2)
        free = (2 * np.add.reduceat(fixed, tracklets.first) < lengths) | (lengths <= PASSING_FRAMES)
    travels = tracklets.travels() & free
    if travels.any():
        low, high = np.quantile(sightings["xy"][np.repeat(travels, lengths)], [0.02, 0.98], axis=0)
        off_px = np.abs(tracklets.mean(sightings["xy"]) - (low + high) / 2).max(axis=1)
        free &= travels | (off_px < RANGE_SIZES * (high - low).max())
    return free


def _nearest(sightings: Sightings, lag: int) -> Ints:
    """Index of the other sighting that each continues best, `lag` frames on; else its own."""
    frames, places = sightings["frame"], sightings["xy"] @ (1, 1j)
    halfway = lag * sightings["velocity"] @ (0.5, 0.5j)
    start, stop = (np.searchsorted(frames, frames + lag, side) for side in ("left", "right"))
    others = start[:, None] + np.arange((stop - start).max(initial=1))
    others = np.minimum(others, stop[:, None] - 1)
    apart = np.abs((places - halfway)[others] - (places + halfway)[:, None])
    for name, spread in zip(("radius", "contrast"), LOOK_SPREAD, strict=True):
        unlike = np.abs(np.log(sightings[name][others] / sightings[name][:, None])) / spread
        apart += unlike * MAX_STEP_RADII * sightings["radius"][:, None]
    own = np.arange(len(frames))
    nearest = np.where(others == own[:, None], np.inf, apart).argmin(axis=1)
    return np.where(stop > start, start + nearest, own)


def _best_path(
    tracklets: Tracklets, free: Ints, earned: Floats, time_frames: Floats, radius_px: float
) -> list[int]:
    """The tracklets, among the `free` ones, of the path with the highest score."""
    sightings = tracklets.sightings
    free = free[np.argsort(sightings["frame"][tracklets.last[free]], kind="stable")]
    first, last = tracklets.first[free], tracklets.last[free]
    places, times = sightings["xy"] @ (1, 1j), time_frames[sightings["frame"]]
    entry = places[np.minimum(first + 1, last)] - places[first]
    exit_ = places[last] - places[np.maximum(last - 1, first)]
    has_velocity = (last > first).astype(int)
    # Two may share a frame, of which each has one field.
    earlier = np.minimum(np.searchsorted(times[last], times[first], "right"), np.arange(len(free)))
    score, previous = np.zeros(len(free)), np.full(len(free), -1)
    leader = np.zeros(len(free), int)  # the best of the tracklets up to each
    for step, stop in enumerate(earlier.tolist()):
        if stop:
            others = np.r_[leader[stop - 1], max(stop - LOOK_BACK, 0) : stop]
            gap = times[first[step]] - times[last[others]]
            known = has_velocity[others] + has_velocity[step]
            velocity = (exit_[others] + entry[step]) / np.maximum(known, 1)
            # A move does not last, so a velocity tells only of the next frame or two.
            expected = places[last[others]] + velocity * gap.clip(max=2)
            miss_px = np.abs(places[first[step]] - expected)
            spread_px = radius_px * (1 + gap + UNKNOWN_SPEED_RADII * (known < 2))
            offers = score[others] - np.minimum((miss_px / spread_px) ** 2, MOST_COST)
            if offers.max() > 0:
                score[step], previous[step] = offers.max(), others[offers.argmax()]
        score[step] += earned[free[step]]
        leads = not step or score[step] > score[leader[step - 1]]
        leader[step] = step if leads else leader[step - 1]
    path, step = [], leader[-1] if len(free) and score.max() > 0 else -1
    while step >= 0:
        path.append(int(free[step]))
        step = previous[step]
    return path[::-1]
