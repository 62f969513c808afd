"""Where the offset between the cameras steps: which of them lost time, how much, and where.

A recorder can only lose time, so the sign of the step names it. The loss lies between the last
reading of one stretch and the first of the next. If the thumb rested all that while, it does not
matter where; otherwise the moves in between are in doubt.
"""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.sync.fitting import fit_clock
from pollex.sync.links import Links, first_and_last
from pollex.sync.moves import Moves
from pollex.sync.view import Gap, View, within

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

    @property
    def camera(self) -> int:
        """The one whose time is corrected more. A negative loss is time that its file made up."""
        return int(abs(self.gaps[1].lost_s) > abs(self.gaps[0].lost_s))


@dataclass(frozen=True)
class _Step:
    """A change in the offset between the cameras, from one link to the next."""

    ranges_s: tuple[Floats, Floats]  # within which it lies, on each camera's clock
    size_s: float
    doubt_s: float
    shaky_s: Floats  # (m, 2) those of the two links that may hold it themselves
    offset_s: float  # before it

    @property
    def loser(self) -> int:
        return int(self.size_s < 0)

    def may_be(self, lost_s: float) -> bool:
        return abs(lost_s - abs(self.size_s)) < max(WHOLE_FRAME_S, 3 * self.doubt_s)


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
        step = _Step(ranges_s, step_s, doubt_s, shaky_s, links.offset_s[left])
        seams.append(_seam(views, loose, step))
    return seams


def _seam(views: tuple[View, View], loose: tuple[Moves, Moves], step: _Step) -> Seam:
    breaks_s = [
        view.breaks_s[(view.breaks_s > after_s) & (view.breaks_s < before_s)]
        for view, (after_s, before_s) in zip(views, step.ranges_s, strict=True)
    ]
    loser, none_s = step.loser, np.empty((0, 2))
    at_break, open_ended = len(breaks_s[loser]) > 0, all(map(len, breaks_s))
    if not any(map(len, breaks_s)) and (padding := _padding(views, step)):
        return Seam(padding, (none_s, none_s), whole_frames=True, at_break=False, open_ended=False)
    gaps, whole_frames = _gaps(views, breaks_s, step)

    doubtful_s = [none_s, none_s]
    for n, gap in enumerate(gaps):
        if open_ended or (n == loser and len(breaks_s[n]) > 1):
            doubtful_s[n] = np.array([[gap.after_s - INSIDE_S, gap.before_s + INSIDE_S]])
        elif not at_break:
            doubtful_s[n] = moves_in_doubt(loose[n], *step.ranges_s[n])
        elif n == loser and not all(view.counts_frames for view in views):
            # The break does not explain a move that it left whole: a drop may lie there, too.
            whole = loose[n].without(np.flatnonzero(~loose[n].whole))
            doubtful_s[n] = moves_in_doubt(whole, *step.ranges_s[n])
    if not at_break:
        doubtful_s[0] = np.r_[doubtful_s[0], step.shaky_s + np.array([-MARGIN_S, MARGIN_S])]
    return Seam(gaps, (doubtful_s[0], doubtful_s[1]), whole_frames, at_break, open_ended)


def _gaps(
    views: tuple[View, View], breaks_s: list[Floats], step: _Step
) -> tuple[tuple[Gap, Gap], bool]:
    """What each camera lost and where, and whether that is a whole number of frames."""
    lost_s, frame_s = np.maximum([step.size_s, -step.size_s], 0), views[step.loser].frame_s
    in_frames_s = round(abs(step.size_s) / frame_s) * frame_s
    whole_frames = bool(
        not len(breaks_s[step.loser])
        and 0 < in_frames_s < LONGEST_DROP_S
        and step.may_be(in_frames_s)
        and step.doubt_s < frame_s / 4
    )
    if whole_frames:
        lost_s[step.loser] = in_frames_s
    bounds_s = [b[[0, -1]] if len(b) else r for b, r in zip(breaks_s, step.ranges_s, strict=True)]
    if all(map(len, breaks_s)) and abs(step.size_s) > WHOLE_FRAME_S:
        # Both stood still for at least as long as it takes to keep before and after apart.
        stops_s, starts_s = np.array([bounds_s[0], bounds_s[1] - step.offset_s]).T
        lost_s += max(stops_s.max() - (starts_s + lost_s).min(), 0)
    lost_s[0] = views[0].in_fields(lost_s[0], step.doubt_s)
    first, second = (Gap(bounds_s[n][0], bounds_s[n][1], lost_s[n]) for n in (0, 1))
    return (first, second), whole_frames


def _padding(views: tuple[View, View], step: _Step) -> tuple[Gap, Gap] | None:
    """The step as time that the other camera's file made up: a hole of just that length in it.

    A capture program that keeps up with the sound adds repeats or empty frames where none was lost.
    """
    view = views[1 - step.loser]
    time_s = view.time_s[within(view.time_s, step.ranges_s[1 - step.loser])]
    holes_s = np.diff(time_s) - view.period_s
    fitting = [n for n in np.flatnonzero(holes_s > view.period_s / 2) if step.may_be(holes_s[n])]
    if view.counts_frames or len(fitting) != 1:
        return None
    at_s = time_s[fitting[0]] + view.period_s / 2
    after_s, before_s = step.ranges_s[step.loser]
    made_up, nothing = Gap(at_s, at_s, -holes_s[fitting[0]]), Gap(after_s, before_s, 0.0)
    return (made_up, nothing) if step.loser else (nothing, made_up)


def moves_in_doubt(moves: Moves, after_s: float, before_s: float) -> Floats:
    """(m, 2) the moves that reach into a stretch, with a margin."""
    inside = moves.overlapping(after_s, before_s)
    return np.c_[moves.start_s[inside] - MARGIN_S, moves.end_s[inside] + MARGIN_S]
