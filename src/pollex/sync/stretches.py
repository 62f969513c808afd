"""Which of the cameras' links to trust, and over which stretches they keep step."""

import numpy as np

from pollex.arrays import Bools, Ints
from pollex.sync.links import Links, find_stretches, renumbered
from pollex.sync.view import View

TOGETHER_S = 0.5  # breaks this close may be one pause of both cameras, which no offset shows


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
