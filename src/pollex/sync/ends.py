"""Before the cameras' first shared event and after their last, nothing would show a lost frame."""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Floats
from pollex.findings import Finding
from pollex.sync.links import Links
from pollex.sync.moves import Moves
from pollex.sync.seams import INSIDE_S, moves_in_doubt
from pollex.sync.view import View, union

SAME_FLASH_S = 0.03


@dataclass(frozen=True)
class Ends:
    """What cannot be trusted at both ends of a run, on the files' own clocks."""

    second_span_s: tuple[float, float]  # the part of camera 2 that has a place
    uncertain_s: Floats  # (m, 2)
    joins_s: Floats  # camera 1's breaks that camera 2 did not measure
    findings: tuple[Finding, ...]


def loose_ends(views: tuple[View, View], loose: tuple[Moves, Moves], links: Links) -> Ends:
    """`loose` are the moves that are no links."""
    spans_s, uncertain_s, findings = [], [np.empty((0, 2))], []
    for side, link, edge_s in ((-1, 0, links.start_s[0]), (1, -1, links.end_s[-1])):
        edge_s, offset_s = edge_s + side * INSIDE_S, links.offset_s[link]
        breaks_s = np.r_[views[0].breaks_s, views[1].breaks_s - offset_s]
        limit_s = side * min(side * breaks_s[side * breaks_s > side * edge_s], default=np.inf)
        if _flashes_disagree(views, *sorted((edge_s, limit_s)), offset_s):
            limit_s = edge_s
        spans_s.append(limit_s + offset_s)
        far_s = views[0].time_s[link]
        if side * limit_s < side * far_s:
            start_s, end_s = sorted((limit_s, far_s))
            uncertain_s.append(np.array([[start_s, end_s]]))
            message = "A pause or drop cuts this stretch off, and it is too short to be placed."
            findings.append(Finding("unplaced_stretch", message, start_s, end_s))
        if not all(view.counts_frames for view in views):
            shared_s = side * min(side * far_s, side * (views[1].time_s[link] - offset_s))
            for start_s, end_s in _unchecked(loose, edge_s, shared_s, side, offset_s):
                uncertain_s.append(np.array([[start_s, end_s]]))
                message = "Neither a frame count nor the other camera confirms this move's time."
                findings.append(Finding("unconfirmed_move", message, start_s, end_s))
    own_s = views[0].breaks_s
    joins_s = own_s[(own_s < links.start_s[0]) | (own_s > links.end_s[-1])]
    return Ends((spans_s[0], spans_s[1]), np.concatenate(uncertain_s), joins_s, tuple(findings))


def _unchecked(
    loose: tuple[Moves, Moves], edge_s: float, shared_s: float, side: int, offset_s: float
) -> Floats:
    """The moves of either camera between the outermost link and the end of what both filmed."""
    if side * shared_s <= side * edge_s:
        return np.empty((0, 2))
    start_s, end_s = sorted((edge_s, shared_s))
    other_s = moves_in_doubt(loose[1], start_s + offset_s, end_s + offset_s) - offset_s
    return union(np.r_[moves_in_doubt(loose[0], start_s, end_s), other_s])


def _flashes_disagree(
    views: tuple[View, View], start_s: float, end_s: float, offset_s: float
) -> bool:
    """Whether each camera saw a flash at a time when the other saw the lamp dark."""
    for own, other, shift_s in ((*views, offset_s), (*views[::-1], -offset_s)):
        flashes = own.flashes[own.sharp_flashes].later(shift_s)
        first_s = flashes.time_s - offset_s if own is views[0] else flashes.time_s
        time_s = flashes.time_s[(first_s > start_s) & (first_s < end_s)]
        away_s = np.abs(time_s[:, None] - other.flashes.time_s) - other.flashes.half_s
        missed = ~(away_s < SAME_FLASH_S).any(axis=1)
        if not (missed & other.watches(time_s, time_s + 2 * other.period_s)).any():
            return False
    return True
