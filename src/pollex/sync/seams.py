"""Where the offset between the cameras steps: which of them lost time, how much, and where.

A recorder can only lose time, so the sign of the step names it. The loss lies between the last
reading of one stretch and the first of the next. If the thumb rested all that while, it does not
matter where; otherwise the moves in between are in doubt.
"""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.sync.fitting import fit_clock
from pollex.sync.links import Links, find_stretches, first_and_last, renumbered
from pollex.sync.moves import Moves
from pollex.sync.view import Gap, View

TOGETHER_S = 0.5  # breaks this close may be one pause of both cameras, which no offset shows
LONGEST_DROP_S = 2.0  # a longer loss may be a pause, after which the fields fall elsewhere
WHOLE_FRAME_S = 0.004
MARGIN_S = 0.1  # around a move in doubt
INSIDE_S = 1e-6


@dataclass(frozen=True)
class Seam:
    """The place between two stretches. Each pair holds one entry for each camera, on its clock."""

    gaps: tuple[Gap, Gap]
    doubtful_s: tuple[Floats, Floats]  # (m, 2) stretches that the loss may lie before or after
    whole_frames: bool  # then the clocks run on in phase
    at_break: bool  # the file shows where the loss is
    open_ended: bool  # both cameras paused, so that neither can tell for how long


def sort_links(views: tuple[View, View], links: Links) -> tuple[Ints, Ints]:
    """The links to trust, and the stretch of each. One link alone seldom makes a stretch."""
    kept = np.setdiff1d(np.arange(len(links)), _unbacked(views, links))
    while True:
        stretch = find_stretches(links[kept], _both_paused(views, links[kept]))
        placed, stretch = kept[stretch >= 0], renumbered(stretch[stretch >= 0])
        lone = placed[_untrusted(views, links[placed], stretch)]
        if len(lone) in (0, len(placed)):
            return placed, stretch
        kept = np.setdiff1d(kept, lone)


def _unbacked(views: tuple[View, View], links: Links) -> list[int]:
    """An outermost move that hints at a lost frame but is too blunt to prove it."""
    half_frame_s = min(view.frame_s for view in views) / 2
    if len(links) < 3 or all(view.counts_frames for view in views):
        return []
    return [
        link
        for link, others in ((0, slice(1, 6)), (len(links) - 1, slice(-6, -1)))
        if links.is_move[link]
        and links.reach_s[link] > half_frame_s
        and abs(links.offset_s[link] - np.median(links.offset_s[others])) > half_frame_s
    ]


def _parts(views: tuple[View, View], links: Links) -> Ints:
    """(2, n) how many breaks of each camera lie before each link."""
    times_s = links.time_s, links.time_s + links.offset_s
    return np.array([np.searchsorted(v.breaks_s, t) for v, t in zip(views, times_s, strict=True)])


def _both_paused(views: tuple[View, View], links: Links) -> Bools:
    parts, paused = _parts(views, links), np.zeros(len(links), bool)
    for n in np.flatnonzero(np.diff(parts).all(axis=0)):
        apart_s = views[1].breaks_s[parts[1, n]] - views[0].breaks_s[parts[0, n]]
        paused[n + 1] = abs(apart_s - links.offset_s[n]) < TOGETHER_S
    return paused


def _untrusted(views: tuple[View, View], links: Links, stretch: Ints) -> Bools:
    """A lone link counts if it is clearly a frame away and a drop is possible there.

    A lone flash between other links does not: its first fields may be what was dropped.
    """
    lone = np.bincount(stretch)[stretch] == 1
    frame_s = min(view.frame_s for view in views)
    steps_s = np.abs(np.diff(links.offset_s, prepend=np.inf, append=np.inf))
    convincing = np.minimum(steps_s[:-1], steps_s[1:]) > np.maximum(0.55 * frame_s, links.reach_s)
    if all(view.counts_frames for view in views):
        broken = np.diff(_parts(views, links)).any(axis=0)
        convincing &= np.r_[False, broken] | np.r_[broken, False] | (links.reach_s < frame_s / 8)
    convincing[1:-1] &= links.is_move[1:-1]
    return lone & ~convincing


def find_seams(
    views: tuple[View, View],
    loose: tuple[Moves, Moves],
    links: Links,
    stretch: Ints,
    sound: Bools,
) -> list[Seam]:
    """`loose` are the moves that are no links; `sound` is (n, 2), as from `find_witnesses`."""
    fit = fit_clock(links, stretch)
    first, last = first_and_last(stretch)
    seams = []
    for n, (left, right) in enumerate(zip(last[:-1], first[1:], strict=True)):
        ends_s = np.array([links.end_s[left] + INSIDE_S, links.start_s[right] - INSIDE_S])
        # A move whose views differ at the near end may have lost its first or last frames.
        sure = np.array([sound[left, 1], sound[right, 0]]) & (ends_s[0] < ends_s[1])
        far_s = np.array([links.start_s[left] + INSIDE_S, links.end_s[right] - INSIDE_S])
        own_s = np.where(sure, ends_s, far_s)
        ranges_s = own_s, np.sort(own_s + links.offset_s[[left, right]])
        step_s = (fit.offsets_s[n + 1] - fit.offsets_s[n]) / (1 + fit.rate)
        shaky_s = np.array([[far_s[0], ends_s[0]], [ends_s[1], far_s[1]]])[~sure]
        doubt_s = float(np.hypot(*fit.doubt_s[n : n + 2]))
        seams.append(_seam(views, loose, ranges_s, step_s, doubt_s, shaky_s, links.offset_s[left]))
    return seams


def _seam(
    views: tuple[View, View],
    loose: tuple[Moves, Moves],
    ranges_s: tuple[Floats, Floats],
    step_s: float,
    doubt_s: float,
    shaky_s: Floats,
    offset_s: float,
) -> Seam:
    breaks_s = [
        view.breaks_s[(view.breaks_s > after_s) & (view.breaks_s < before_s)]
        for view, (after_s, before_s) in zip(views, ranges_s, strict=True)
    ]
    loser, lost_s = int(step_s < 0), np.maximum([step_s, -step_s], 0)
    at_break, open_ended = len(breaks_s[loser]) > 0, all(map(len, breaks_s))
    frame_s = views[loser].frame_s
    in_frames_s = round(lost_s[loser] / frame_s) * frame_s
    whole_frames = (
        not at_break
        and 0 < in_frames_s < LONGEST_DROP_S
        and abs(in_frames_s - lost_s[loser]) < max(WHOLE_FRAME_S, 3 * doubt_s)
        and doubt_s < frame_s / 4
    )
    if whole_frames:
        lost_s[loser] = in_frames_s
    bounds_s = [b[[0, -1]] if len(b) else r for b, r in zip(breaks_s, ranges_s, strict=True)]
    if open_ended and abs(step_s) > WHOLE_FRAME_S:
        # Both stood still for at least as long as it takes to keep before and after apart.
        stops_s, starts_s = np.array([bounds_s[0], bounds_s[1] - offset_s]).T
        lost_s += max(stops_s.max() - (starts_s + lost_s).min(), 0)
    lost_s[0] = views[0].in_fields(lost_s[0], doubt_s)
    first, second = (Gap(bounds_s[n][0], bounds_s[n][1], lost_s[n]) for n in (0, 1))
    gaps = first, second

    doubtful_s = [np.empty((0, 2)), np.empty((0, 2))]
    for n, gap in enumerate(gaps):
        if open_ended or (n == loser and len(breaks_s[n]) > 1):
            doubtful_s[n] = np.array([[gap.after_s - INSIDE_S, gap.before_s + INSIDE_S]])
        elif not at_break:
            doubtful_s[n] = moves_in_doubt(loose[n], *ranges_s[n])
    if not at_break:
        doubtful_s[0] = np.r_[doubtful_s[0], shaky_s + np.array([-MARGIN_S, MARGIN_S])]
    return Seam(gaps, (doubtful_s[0], doubtful_s[1]), whole_frames, at_break, open_ended)


def moves_in_doubt(moves: Moves, after_s: float, before_s: float) -> Floats:
    """(m, 2) the moves that reach into a stretch, with a margin."""
    inside = moves.overlapping(after_s, before_s)
    return np.c_[moves.start_s[inside] - MARGIN_S, moves.end_s[inside] + MARGIN_S]
