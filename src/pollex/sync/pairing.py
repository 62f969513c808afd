"""A first, rough alignment of the two cameras: by the lamp, or else by the moves."""

from dataclasses import replace

import numpy as np

from pollex.errors import PollexError
from pollex.sync.links import Links, pulse_links
from pollex.sync.matching import Match, is_periodic, match_trains
from pollex.sync.moves import find_moves
from pollex.sync.view import View

NAME_THE_START = "Give the moment at which camera 2 starts under sync.cam2_start_s."


def rough_links(views: tuple[View, View], cam2_start_s: float | None) -> Links:
    """The flashes that both cameras saw or, failing that, the moves.

    Raises
    ------
    PollexError
        If no alignment fits, or more than one.
    """
    anchor_s = None if cam2_start_s is None else -cam2_start_s
    breaks_s = views[0].breaks_s, views[1].breaks_s
    first, second = (view.flashes[view.sharp_flashes] for view in views)
    by_lamp = match_trains(first, second, breaks_s, anchor_s)
    if by_lamp.sure:
        i, j = views[0].sharp_flashes[by_lamp.first], views[1].sharp_flashes[by_lamp.second]
        return pulse_links(views[0].flashes, views[1].flashes, i, j)
    moves = [find_moves(view) for view in views]
    first, second = (found.edges[found.whole] for found in moves)
    by_moves = match_trains(first, second, breaks_s, anchor_s)
    if not by_moves.sure:
        raise PollexError(_why_not(views, by_lamp, by_moves, min(len(first), len(second))))
    links = pulse_links(first, second, by_moves.first, by_moves.second)
    return replace(links, is_move=np.ones(len(links), bool))


def _why_not(views: tuple[View, View], by_lamp: Match, by_moves: Match, moves: int) -> str:
    both = f"{views[0].name} and {views[1].name}"
    for match in (by_lamp, by_moves):
        if match.rival_offset_s is not None:
            return (
                f"{both} line up in two ways: camera 2 starts at {-match.offset_s:.1f} s of "
                f"camera 1, or at {-match.rival_offset_s:.1f} s. {NAME_THE_START}"
            )
    flashes = min(len(view.flashes) for view in views)
    if flashes and is_periodic(views[0].flashes):
        return (
            f"{both} cannot be lined up: the lamp flashes at even intervals, so that any flash "
            f"fits any other, and the moves do not settle it. {NAME_THE_START}"
        )
    return (
        f"{both} do not match: at best {len(by_lamp.first)} of {flashes} flashes and "
        f"{len(by_moves.first)} of {moves} moves line up. Check that both videos belong to this "
        f"run. If they do and the run is very short: {NAME_THE_START}"
    )
