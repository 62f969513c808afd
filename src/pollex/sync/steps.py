"""Where a recorder's offset from the run steps: who lost time, how much, and where.

A recorder can only lose time, so the sign of a step names the loser. If that is the run, which is
to say every recorder before this one, the time is put back into the run's clock.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pollex import intervals
from pollex.arrays import Bools, Floats, Ints
from pollex.sync.clock import Anchors, Clock, Fit, excess_scatter_s, find_segments, fit_clock
from pollex.sync.recorder import LEAST_LOSS_S, Recorder

LONGEST_DROP_S = 2.0  # a longer loss may be a pause, after which the fields fall elsewhere
WHOLE_FRAME_S = 0.004  # by which a measured drop may miss a whole number of frames
TOGETHER_S = 0.5  # breaks this close may be one pause of both recorders, which no offset shows
RUN, OWN = 0, 1
Kind = Literal["drop", "pause", "padding", "break"]


@dataclass(frozen=True)
class Step:
    """What happened between two segments."""

    # drop: no file shows it. pause: at the loser's break. padding: the file made time up.
    # break: both broke off, so that nothing tells for how long.
    kind: Kind
    loser: int  # RUN or OWN
    lost_s: float
    between_s: Floats  # (2,) from the anchor before it to the one after
    gap_s: Floats  # (2,) where it is put


@dataclass(frozen=True)
class Alignment:
    """A recorder against the run. Times are on the run's new clock."""

    clock: Clock  # of the recorder, each segment extrapolated as far as the next break or step
    mended: Clock  # of the run as it was before
    anchors: Anchors
    segments_s: Floats  # (k, 2) from each segment's first anchor to its last
    limits_s: Floats  # (k, 2) how far each is extrapolated
    errors_s: Floats  # (k,) the standard error of each segment's offset
    steps: list[Step]  # (k - 1,)
    breaks_s: Floats  # those of the run's that are still of unknown length


def align(run: Recorder, own: Recorder, anchors: Anchors, walls_s: ArrayLike = ()) -> Alignment:
    """Fit a recorder's clock to the run's, and put back the time that either lost.

    The clock is not extrapolated across a break, nor across one of `walls_s` on the run's clock.
    """
    anchors, segment, fit = _segmented(run, own, anchors)
    run_s = _spans(anchors, segment)
    own_s = np.array([fit.clock(n).to_own(span_s) for n, span_s in enumerate(run_s)])
    steps, phase, cuts_s = [], [0], [np.full(2, -np.inf)]
    lost_s = np.zeros((len(run_s), 2))  # by each side, before each segment
    for n, size_s in enumerate(np.diff(fit.offsets_s) / (1 + fit.slopes[0])):
        between_s = np.array([each_s.ravel()[2 * n + 1 : 2 * n + 3] for each_s in (run_s, own_s)])
        error_s = np.hypot(*fit.errors_s[n : n + 2])
        kind, loser, by_s, in_phase, cut_s = _explain((run, own), between_s, size_s, error_s)
        lost_s[n + 1 :, loser] += by_s
        gap_s = np.sort([0, by_s]) + cut_s[RUN] + lost_s[n, RUN]
        steps.append(Step(kind, loser, by_s, between_s[RUN] + lost_s[n : n + 2, RUN], gap_s))
        phase.append(phase[-1] + (not in_phase))
        cuts_s.append(cut_s)
    (run_lost_s, own_lost_s), (run_cuts_s, own_cuts_s) = lost_s.T, np.transpose(cuts_s)
    bounds_s = np.c_[run_cuts_s, np.r_[run_cuts_s[1:], np.inf]] + run_lost_s[:, None]
    mended = Clock(np.c_[bounds_s, -run_lost_s, np.ones(len(lost_s))])

    # Segments that stay in phase share one offset, and so pool their anchors.
    anchors = replace(anchors, offset_s=anchors.offset_s + own_lost_s[segment])
    anchors = anchors.later(run_lost_s[segment])
    fit = fit_clock(anchors, np.take(phase, segment))
    fit = replace(fit, offsets_s=fit.offsets_s[phase] - own_lost_s, errors_s=fit.errors_s[phase])

    # A break of the run is measured if the recorder ran through it.
    own_breaks_s = np.interp(own.breaks_s, np.sort(own_s, axis=None), run_s.ravel())
    through_s = intervals.difference(run_s, own_breaks_s[:, None] + [-TOGETHER_S, TOGETHER_S])
    paused_s = run_cuts_s[1:][[(step.kind, step.loser) == ("pause", RUN) for step in steps]]
    measured = intervals.contains(through_s, run.breaks_s) | np.isin(run.breaks_s, paused_s)
    breaks_s = mended.to_run(run.breaks_s[~measured])

    segments_s, limits_s, pieces = run_s + run_lost_s[:, None], [], []
    for n, (first_s, last_s) in enumerate(segments_s):
        own_walls_s = fit.clock(n).to_run(np.r_[own.span_s, own.breaks_s, own_cuts_s[1:]])
        ends_s = np.r_[own_walls_s, breaks_s, mended.to_run(walls_s)]
        margin_s = min(WHOLE_FRAME_S, (last_s - first_s) / 2)
        start_s = max(ends_s[ends_s < first_s + margin_s], default=first_s)
        limits_s.append([start_s, min(ends_s[ends_s > last_s - margin_s], default=last_s) - 1e-6])
        pieces.append(fit.clock(n).without(intervals.complement(limits_s[-1])).pieces)
    clock = Clock(np.vstack(pieces))
    return Alignment(
        clock, mended, anchors, segments_s, np.array(limits_s), fit.errors_s, steps, breaks_s
    )


def _spans(anchors: Anchors, segment: Ints) -> Floats:
    """(k, 2) the time that each segment's anchors vouch for."""
    first = np.flatnonzero(np.diff(segment, prepend=-1))
    last = np.r_[first[1:], len(segment)] - 1
    spans_s = np.c_[anchors.start_s[first], anchors.end_s[last]]
    # Two anchors that overlap, and differ, vouch for neither's whole length.
    crossed = np.flatnonzero(spans_s[:-1, 1] >= spans_s[1:, 0])
    spans_s[crossed, 1] = anchors.start_s[last[crossed]]
    spans_s[crossed + 1, 0] = anchors.end_s[first[crossed + 1]]
    return np.maximum.accumulate(spans_s.ravel()).reshape(-1, 2)


def _segmented(run: Recorder, own: Recorder, anchors: Anchors) -> tuple[Anchors, Ints, Fit]:
    """Without the anchors that are out of line, with the segment of each, and their fit."""
    while True:
        segment = find_segments(anchors, (-own.least_loss_s, run.least_loss_s))
        placed = np.flatnonzero(segment >= 0) if (segment >= 0).any() else np.arange(1)
        kept, segment = anchors[placed], np.unique(segment[placed], return_inverse=True)[1]
        fit = fit_clock(kept, segment)
        odd = _unsupported(run, own, kept, segment, fit)
        if not odd.any():
            slack_s = 3 * excess_scatter_s(kept, fit.residuals_s)
            odd = np.abs(fit.residuals_s) > np.maximum(kept.tolerance_s + slack_s, LEAST_LOSS_S)
        if odd.all() or not odd.any():
            return kept, segment, fit
        anchors = anchors[np.delete(np.arange(len(anchors)), placed[odd])]


def _unsupported(run: Recorder, own: Recorder, anchors: Anchors, segment: Ints, fit: Fit) -> Bools:
    """The anchors of segments that a stray or a late event explains as well as lost time does.

    One flash makes no segment, since its first fields may be what was dropped; nor do two, if the
    offset then returns. One move does, if it is clearly a frame away and a drop is possible.
    Beyond a break any offset is possible, so one anchor there may be luck.
    """
    sizes = np.bincount(segment)
    offsets_s = np.r_[-np.inf, fit.offsets_s, np.inf]
    steps_s = np.abs(np.diff(offsets_s))
    returns = np.abs(offsets_s[2:] - offsets_s[:-2]) < LEAST_LOSS_S
    least_s = np.maximum(anchors.tolerance_s, min(run.least_loss_s, own.least_loss_s))
    proves = anchors.is_move & (np.minimum(steps_s[:-1], steps_s[1:])[segment] > least_s)
    if run.has_timecode and own.has_timecode:
        proves &= anchors.tolerance_s < WHOLE_FRAME_S
    own_part = np.searchsorted(own.breaks_s, anchors.time_s + anchors.offset_s)
    part = np.searchsorted(run.breaks_s, anchors.time_s) + own_part
    lucky = np.bincount(part)[part] == 1
    return lucky | ((sizes <= 1 + returns) & (np.bincount(segment, proves) == 0))[segment]


def _explain(
    recorders: tuple[Recorder, Recorder], between_s: Floats, size_s: float, error_s: float
) -> tuple[Kind, int, float, bool, Floats]:
    """A step of the offset by `size_s`, within an interval on each clock: (2, 2) `between_s`.

    Returns its kind, the loser, the time lost, whether the fields fall as before, and where it is
    put on each clock.
    """
    breaks_s = [
        recorder.breaks_s[intervals.contains(span_s, recorder.breaks_s)]
        for recorder, span_s in zip(recorders, between_s, strict=True)
    ]
    loser, lost_s = (RUN, size_s) if size_s > 0 else (OWN, -size_s)
    counts = [len(each) for each in breaks_s]
    allowed_s = max(WHOLE_FRAME_S, 3 * error_s)

    def cuts_s(side: int, at_s: float) -> Floats:
        """The same instant on both clocks, by the segment before the step."""
        return np.minimum(at_s + (between_s[:, 0] - between_s[side, 0]), between_s[:, 1])

    if counts[RUN] and (counts != [1, 0] or loser == OWN):
        own_s = breaks_s[OWN][0] if counts[OWN] else cuts_s(RUN, breaks_s[RUN][0])[OWN]
        return "break", OWN, 0.0, False, np.array([breaks_s[RUN][0], own_s])
    period_s, frame_s = recorders[loser].period_s, recorders[loser].frame_s
    if counts[loser]:
        # Whole fields if it may be, so that the run's fields stay as they were taken.
        whole_s = round(lost_s / period_s) * period_s if loser == RUN else lost_s
        lost_s = whole_s if abs(whole_s - lost_s) < 2 * error_s else lost_s
        return "pause", loser, lost_s, False, cuts_s(loser, breaks_s[loser][0])

    # A capture program that keeps up with the sound adds frames where none was lost.
    winner = recorders[1 - loser]
    holes_s = intervals.intersection(winner.holes_s, between_s[1 - loser])
    holes_s = holes_s[np.abs(np.diff(holes_s)[:, 0] - lost_s) < allowed_s]
    if len(holes_s) == 1 and winner.is_camera and not winner.has_timecode:
        return "padding", 1 - loser, -np.ptp(holes_s), True, cuts_s(1 - loser, holes_s.mean())

    whole_s = round(lost_s / frame_s) * frame_s if frame_s else 0.0
    in_phase = 0 < whole_s < LONGEST_DROP_S and abs(whole_s - lost_s) < allowed_s < 0.75 * frame_s
    lost_s = whole_s if in_phase else lost_s
    return "drop", loser, lost_s, bool(in_phase), cuts_s(loser, between_s[loser].mean())
