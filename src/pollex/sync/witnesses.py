"""Every flash and move that both cameras saw, given a rough alignment."""

import numpy as np

from pollex.arrays import Bools, Ints
from pollex.geometry.rig import StereoRig
from pollex.pulses.edges import nearest
from pollex.sync.lags import measure_lags
from pollex.sync.links import Links, pulse_links
from pollex.sync.moves import TIMING_SIGMA_S, Moves
from pollex.sync.view import View

LONGEST_SHOWN_DROP_S = 1.5  # that a single move or flash is believed for
MISFIT_PX = 0.6
REACTION_S = 3.0  # within which a move follows its flash
MOST_TRIED = 2000  # pairs of flashes between two links


def find_witnesses(
    views: tuple[View, View], moves: tuple[Moves, Moves], rig: StereoRig, rough: Links
) -> tuple[Links, Bools]:
    """The links, and (n, 2) whether each is sound up to its very start and its very end."""
    flashes = rough[~rough.is_move]
    by_moves, ends_alike, usual_px = _alike_moves(views, moves, rig, rough)
    if len(flashes) and len(by_moves):
        found = _cut_off_trials(views, moves, rig, flashes, usual_px)
        if len(found):
            flashes = flashes.merged(found)
            by_moves, ends_alike, _ = _alike_moves(views, moves, rig, flashes)
    if len(flashes) and not all(view.counts_frames for view in views):
        flashes = flashes.merged(_outermost_flashes(views, flashes))
    links = by_moves.merged(flashes)
    sound = np.ones((len(links), 2), bool)
    sound[links.is_move] = ends_alike
    return links, sound


def _alike_moves(
    views: tuple[View, View], moves: tuple[Moves, Moves], rig: StereoRig, rough: Links
) -> tuple[Links, Bools, float]:
    """The moves that both cameras saw alike, their ends' soundness, and their usual misfit."""
    i, j = _nearest_moves(moves, rough)
    if not len(i):
        return rough[i], np.empty((0, 2), bool), np.nan
    lags = measure_lags(views, moves, rig, i, j)
    usual_px = float(np.median(lags.rms_px))
    alike = _unrivalled(lags.links, lags.alike & (lags.worst_px < max(MISFIT_PX, 6 * usual_px)))
    return lags.links[alike], lags.ends_alike[alike], usual_px


def _nearest_moves(moves: tuple[Moves, Moves], rough: Links) -> tuple[Ints, Ints]:
    """For each move, camera 2's nearest by the reading before it and by the one after it."""
    if not len(moves[1].whole):
        return np.empty(0, int), np.empty(0, int)
    own = np.flatnonzero(moves[0].whole)
    after = np.searchsorted(rough.time_s, moves[0].middle_s[own])
    i, reading = np.r_[own, own], np.r_[after - 1, after].clip(0, len(rough) - 1)
    expected_s = moves[0].middle_s[i] + rough.offset_s[reading]
    j = nearest(moves[1].middle_s, expected_s)
    near = moves[1].whole[j] & (np.abs(moves[1].middle_s[j] - expected_s) < LONGEST_SHOWN_DROP_S)
    i, j = np.unique(np.c_[i, j][near], axis=0).T
    return i, j


def _unrivalled(links: Links, fits: Bools) -> Bools:
    once = [np.bincount(index, fits)[index] == 1 for index in (links.first, links.second)]
    return fits & once[0] & once[1]


def _cut_off_trials(
    views: tuple[View, View],
    moves: tuple[Moves, Moves],
    rig: StereoRig,
    flashes: Links,
    usual_px: float,
) -> Links:
    """Flashes too few for their intervals to place them, as between a pause and the end.

    One trial is enough where the move follows the flash as late, and takes the same path.
    """
    sides = zip(views, moves, (flashes.first, flashes.second), strict=True)
    (i, move_i, hole_i), (j, move_j, hole_j) = (_unlinked_trials(*side) for side in sides)
    pairs = [np.empty((2, 0), int)]
    for hole in np.intersect1d(hole_i, hole_j):
        grid = np.meshgrid(np.flatnonzero(hole_i == hole), np.flatnonzero(hole_j == hole))
        if grid[0].size <= MOST_TRIED:
            pairs.append(np.reshape(grid, (2, -1)))
    a, b = np.concatenate(pairs, axis=1)
    tried = pulse_links(views[0].flashes, views[1].flashes, i[a], j[b])
    timing_s = moves[1].middle_s[move_j[b]] - moves[0].middle_s[move_i[a]]
    near = np.abs(timing_s - tried.offset_s) < tried.reach_s + 3 * TIMING_SIGMA_S
    tried = tried[near]
    if not len(tried):
        return tried
    lags = measure_lags(views, moves, rig, move_i[a][near], move_j[b][near])
    in_step = np.abs(lags.links.offset_s - tried.offset_s) < tried.reach_s + lags.links.reach_s
    return tried[_unrivalled(tried, lags.alike & in_step & (lags.rms_px < 2 * usual_px))]


def _unlinked_trials(view: View, moves: Moves, linked: Ints) -> tuple[Ints, Ints, Ints]:
    """Flashes that are no links, the whole move after each, and how many links lie before it."""
    flash = np.setdiff1d(view.sharp_flashes, linked)
    flash_s = view.flashes.time_s[flash]
    move = np.searchsorted(moves.middle_s, flash_s).clip(None, len(moves.whole) - 1)
    answered = moves.whole[move] & (np.abs(moves.middle_s[move] - flash_s) < REACTION_S)
    answered &= view.unbroken(flash_s, moves.middle_s[move])
    return flash[answered], move[answered], np.searchsorted(linked, flash[answered])


def _outermost_flashes(views: tuple[View, View], flashes: Links) -> Links:
    """The flash before the first link and the one after the last, if a drop parts it from them."""
    found = flashes[np.empty(0, int)]
    for side, link in ((-1, [0]), (1, [-1])):
        inner = flashes.first[link], flashes.second[link]
        i, j = (index + side for index in inner)
        if i[0] in views[0].sharp_flashes and j[0] in views[1].sharp_flashes:
            outer = pulse_links(views[0].flashes, views[1].flashes, i, j)
            unbroken = all(
                view.unbroken(*view.flashes.time_s[[index, index + side]]).all()
                for view, index in zip(views, inner, strict=True)
            )
            if (
                unbroken
                and abs(outer.offset_s[0] - flashes.offset_s[link][0]) < LONGEST_SHOWN_DROP_S
            ):
                found = found.merged(outer)
    return found
