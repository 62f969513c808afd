"""A first, rough alignment of the two cameras: by the lamp, or else by the moves."""

from dataclasses import replace
from itertools import product

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.errors import PollexError
from pollex.pulses.edges import nearest
from pollex.sync.links import Links, pulse_links
from pollex.sync.matching import Match, is_periodic, match_trains
from pollex.sync.moves import Moves, find_moves
from pollex.sync.view import View

ROUGHLY_S = 0.25
MOVE_BOUNDS_S = (0.012, 0.04)  # the middle of a winding move differs more between views
ANSWER_S = 1.0
NAME_THE_START = "Give the moment at which camera 2 starts under sync.cam2_start_s."


def rough_links(
    views: tuple[View, View], candidates_px: list[Floats], cam2_start_s: float | None
) -> tuple[tuple[View, View], Links]:
    """The flashes that both cameras saw or, failing that, the moves.

    A camera whose "lamp" turns out to be some other light is given back without it.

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
        return views, pulse_links(views[0].flashes, views[1].flashes, i, j)
    # Until the clocks agree, nothing tells which spot is the marker.
    spots = [
        [find_moves(replace(view, points_px=points_px)) for points_px in spots_px.swapaxes(0, 1)]
        for view, spots_px in zip(views, candidates_px, strict=True)
    ]
    failures = []
    for half_s, moves in product(MOVE_BOUNDS_S, product(*spots)):
        first, second = (found.events(half_s) for found in moves)
        by_moves = match_trains(first, second, breaks_s, anchor_s)
        if by_moves.sure:
            break
        failures.append(_why_not(views, by_lamp, by_moves, min(len(first), len(second))))
    else:
        raise PollexError(failures[0])
    links = pulse_links(first, second, by_moves.first, by_moves.second)
    links = replace(links, is_move=np.ones(len(links), bool))
    if not all(len(view.sharp_flashes) for view in views):
        return views, links
    flashes = _coinciding(views, links)
    if len(flashes) > min(len(view.sharp_flashes) for view in views) / 2:
        return views, links.merged(flashes)  # a lamp with even intervals
    if _answered(views[0], moves[0]) < _answered(views[1], moves[1]):
        return (views[0].without_lamp(), views[1]), links
    return (views[0], views[1].without_lamp()), links


def roughly_on_second(time_s: Floats, rough: Links) -> Floats:
    """Camera 2's time by the nearest reading: good enough while the marker rests."""
    return time_s + rough.offset_s[nearest(rough.time_s, time_s)]


def is_placed(time_s: Floats, rough: Links) -> Bools:
    """Whether each time lies between two readings that roughly agree."""
    steady = np.abs(np.diff(rough.offset_s, prepend=np.inf, append=np.inf)) < ROUGHLY_S
    return steady[np.searchsorted(rough.time_s, time_s)]


def _coinciding(views: tuple[View, View], rough: Links) -> Links:
    i, others = views[0].sharp_flashes, views[1].sharp_flashes
    expected_s = roughly_on_second(views[0].flashes.time_s[i], rough)
    j = others[nearest(views[1].flashes.time_s[others], expected_s)]
    near = np.abs(views[1].flashes.time_s[j] - expected_s) < ROUGHLY_S / 2
    return pulse_links(views[0].flashes, views[1].flashes, i[near], j[near])


def _answered(view: View, moves: Moves) -> float:
    """How many flashes a move follows, less a part of those that none follows."""
    flash_s = view.flashes.time_s
    wait_s = np.r_[moves.start_s, np.inf][np.searchsorted(moves.start_s, flash_s)] - flash_s
    return float(np.where(wait_s < ANSWER_S, 1, -0.5).sum())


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
        "run; a very short one needs sync.cam2_start_s."
    )
