"""Before the cameras' first shared event and after their last, nothing would show a lost frame."""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.findings import Finding
from pollex.sync.links import Links
from pollex.sync.moves import Moves
from pollex.sync.seams import INSIDE_S, moves_in_doubt
from pollex.sync.view import View, union, within

IN_STEP_S = 0.03  # between two views of one flash
OUT_OF_STEP_MOVES = 4  # each move counts twice once the cameras are out of step
CUT_OFF = "A pause or drop cuts this stretch off, and it is too short to be placed."
UNCONFIRMED = "Neither a frame count nor the other camera confirms this move's time."


@dataclass(frozen=True)
class Ends:
    """What cannot be trusted at both ends of a run, on the files' own clocks."""

    second_span_s: tuple[float, float]  # the part of camera 2 that has a place
    uncertain_s: Floats  # (m, 2)
    joins_s: Floats  # camera 1's breaks that camera 2 did not measure
    findings: tuple[Finding, ...]


def loose_ends(
    views: tuple[View, View], loose: tuple[Moves, Moves], links: Links, drops_hidden: bool
) -> Ends:
    """`loose` are the moves that are no links; `drops_hidden`, whether this run had such drops."""
    limits_s, findings = [], []
    for side, link, edge_s in ((-1, 0, links.start_s[0]), (1, -1, links.end_s[-1])):
        edge_s, offset_s = edge_s + side * INSIDE_S, links.offset_s[link]
        breaks_s = np.r_[views[0].breaks_s, views[1].breaks_s - offset_s]
        limit_s = side * min(side * breaks_s[side * breaks_s > side * edge_s], default=np.inf)
        far_s = views[0].time_s[link]
        shared_s = side * min(side * np.array([far_s, limit_s, views[1].time_s[link] - offset_s]))
        span_s = np.sort([edge_s, side * max(side * shared_s, side * edge_s)])
        moves_s, seen_whole = _unconfirmed(loose, span_s, offset_s)
        if seen_whole.sum() >= OUT_OF_STEP_MOVES or _flashes_disagree(views, span_s, offset_s):
            limit_s = edge_s
        elif not all(view.counts_frames for view in views):
            # Being partly hidden explains a mismatch, unless this capture drops frames unseen.
            doubtful_s = moves_s[seen_whole | drops_hidden]
            findings += [Finding("unconfirmed_move", UNCONFIRMED, *move_s) for move_s in doubtful_s]
        if side * limit_s < side * far_s:
            findings.append(Finding("unplaced_stretch", CUT_OFF, *np.sort([limit_s, far_s])))
        limits_s.append(limit_s + offset_s)
    own_s = views[0].breaks_s
    joins_s = own_s[(own_s < links.start_s[0]) | (own_s > links.end_s[-1])]
    uncertain_s = np.array([(f.start_s, f.end_s) for f in findings], float).reshape(-1, 2)
    return Ends((limits_s[0], limits_s[1]), uncertain_s, joins_s, tuple(findings))


def _unconfirmed(
    loose: tuple[Moves, Moves], span_s: Floats, offset_s: float
) -> tuple[Floats, Bools]:
    """(m, 2) the moves that the cameras did not see alike, and whether both saw each whole."""
    moves_s = union(
        np.r_[
            moves_in_doubt(loose[0], *span_s),
            moves_in_doubt(loose[1], *(span_s + offset_s)) - offset_s,
        ]
    )
    seen_whole = [
        loose[0].whole[loose[0].overlapping(*move_s)].all()
        and loose[1].whole[loose[1].overlapping(*(move_s + offset_s))].all()
        for move_s in moves_s
    ]
    return moves_s, np.array(seen_whole, bool)


def _flashes_disagree(views: tuple[View, View], span_s: Floats, offset_s: float) -> bool:
    """Whether each camera saw a flash at a time when the other saw the lamp dark."""
    for own, other, shift_s in ((*views, offset_s), (*views[::-1], -offset_s)):
        flashes = own.flashes[own.sharp_flashes].later(shift_s)
        first_s = flashes.time_s - offset_s if own is views[0] else flashes.time_s
        time_s = flashes.time_s[within(first_s, span_s)]
        away_s = np.abs(time_s[:, None] - other.flashes.time_s) - other.flashes.half_s
        missed = ~(away_s < IN_STEP_S).any(axis=1)
        if not (missed & other.watches(time_s, time_s + 2 * other.period_s)).any():
            return False
    return True
