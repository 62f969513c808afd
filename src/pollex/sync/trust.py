"""The rule of trust.

A recorder's own count of frames or samples is believed, except where it shows a sign of lost time.
A running timecode overrules a sign, and so do agreeing anchors on both sides of it, unless both
recorders show one. `join` gathers that evidence, and `judge` applies the rule once, to all of it.
Only events need a time: where the thumb rests, it does not matter where a loss lies.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pollex import intervals
from pollex.arrays import Floats, Ints
from pollex.findings import Finding
from pollex.moves import MOVE_S
from pollex.sync.match import Edges, coinciding
from pollex.sync.pulses import together
from pollex.sync.recorder import LEAST_LOSS_S, Recorder
from pollex.sync.steps import OWN, RUN, Alignment, Step

INWARDS_S = np.array([0.1, -0.1])  # two views differ by this on where an event begins or ends
# The signs, besides those in an EEG file.
LEAPS = "the marker leaps"
OUT_OF_STEP = "the recorders' events are out of step"
LOST_ELSEWHERE = "it lost time unmarked elsewhere"
LOST_BY_ANOTHER = "another camera's loss would hide a smaller one"


def join(views: Sequence[Recorder], new: Recorder, aligned: Alignment) -> list[Recorder]:
    """The cameras so far and a new recorder, on one clock and with what each shows of the other."""
    views = [view.on(aligned.mended) for view in views]
    views[0] = replace(views[0], breaks_s=aligned.breaks_s)
    run, unjudged = together(views), new.on(aligned.clock)
    apart_s = _out_of_step(run, unjudged, aligned)
    views = [view.showing(OUT_OF_STEP, apart_s) for view in views]
    own = _placed(new, aligned, apart_s, run.watched_s)
    views, own = (
        [_vouched(view, own, _had_s(view, n, aligned)) for n, view in enumerate(views)],
        _vouched(own, views[0], aligned.segments_s),
    )
    if len(own.flashes) < len(unjudged.flashes):
        own = _unreliable(own)
    moves_s = np.vstack([each.moves_s for each in (*views, own)])
    for step in aligned.steps:
        if step.kind == "break" or (step.kind, step.loser, own.is_camera) == ("pause", OWN, False):
            continue
        finding = _describe(step, views, own, moves_s)
        views = [_after(step, finding, view, step.loser == RUN) for view in views]
        own = _after(step, finding, own, step.loser == OWN).noting(finding)
    return [*views, own]


def judge(recorders: Sequence[Recorder]) -> tuple[list[Recorder], Floats]:
    """Each without the events that it cannot time, and the (m, 2) times that are then uncertain."""
    views = [each for each in recorders if each.is_camera]
    moves_s, flash_s = np.vstack([view.moves_s for view in views]), together(views).flashes.time_s
    task_s = intervals.intersection(moves_s, [flash_s[0], 2 * flash_s[-1] - flash_s[-2:][0]])
    views = [_judged(view, moves_s, view.flashes.time_s) for view in views]
    amplifiers = [_judged(each, task_s, flash_s) for each in recorders[len(views) :]]
    carried_s = intervals.union(*(intervals.difference(v.span_s, v.untimed_s) for v in views))
    lost_s = intervals.difference(intervals.union(*(view.untimed_s for view in views)), carried_s)
    return views + amplifiers, intervals.union(lost_s, *(each.untimed_s for each in amplifiers))


def _judged(recorder: Recorder, moves_s: Floats, flash_s: Floats) -> Recorder:
    """Left out at those of the events that lie under a sign which nothing overrules."""
    events_s = np.r_[moves_s, flash_s[:, None].repeat(2, axis=1)]
    kind = "unconfirmed" if recorder.is_camera else "eeg_step"
    signs_s = {} if recorder.has_timecode else recorder.signs_s
    for reason, spans_s in (signs_s | {LEAPS: _leaps_s(recorder)}).items():
        for span_s in intervals.difference(spans_s, recorder.settled_s):
            if len(hull_s := _hull_s(events_s, span_s)):
                text = f"{recorder.title} may have lost time here, and is left out: {reason}."
                finding = Finding("unplaced_drop" if reason == LEAPS else kind, text, *hull_s)
                recorder = recorder.left_out(hull_s).settled(span_s).noting(finding)
    return recorder


def _placed(new: Recorder, aligned: Alignment, apart_s: Floats, watched_s: Floats) -> Recorder:
    """On the run's clock, except where its flashes would contradict those that the run watched."""
    ends_s = intervals.difference(apart_s, aligned.segments_s - INWARDS_S / 2)
    clock = aligned.clock.without(ends_s[intervals.overlaps(watched_s, *ends_s.T)])
    own = replace(new.on(clock), clock=clock, signs_s={})
    for reason, signs_s in new.signs_s.items():  # each covers all that it parts from the anchors
        clear_s = intervals.difference(aligned.limits_s, clock.intervals_to_run(signs_s))
        anchored_s = clear_s[intervals.overlaps(aligned.segments_s, *clear_s.T)]
        sure_s = np.r_[anchored_s, aligned.segments_s]
        own = own.showing(reason, intervals.difference(aligned.limits_s, sure_s))
    return own.showing(OUT_OF_STEP, apart_s)


def _had_s(view: Recorder, number: int, aligned: Alignment) -> Floats:
    """(m, 2) the parts of the segments between anchors that this camera has itself."""
    anchors = aligned.anchors[np.isin(aligned.anchors.view, [-1, number])]
    flashes_s = np.c_[view.dated.early_s - LEAST_LOSS_S, view.dated.late_s + LEAST_LOSS_S]
    has = anchors.is_move | intervals.overlaps(flashes_s, anchors.start_s, anchors.end_s)
    between_s = np.c_[anchors.start_s[:-1], anchors.end_s[1:]][has[:-1] & has[1:]]
    return intervals.intersection(aligned.segments_s, np.r_[between_s, anchors.spans_s[has]])


def _vouched(one: Recorder, other: Recorder, agreed_s: Floats) -> Recorder:
    """Settled where it agrees with another, unless both may have lost as much."""
    signs_s = (intervals.union(_leaps_s(each), *each.signs_s.values()) for each in (one, other))
    return one.settled(intervals.difference(agreed_s, intervals.intersection(*signs_s)))


def _unreliable(recorder: Recorder) -> Recorder:
    """What lost time unmarked once may do so anywhere."""
    return recorder.showing(LOST_ELSEWHERE, np.r_[recorder.watched_s, recorder.seen_s])


def _describe(step: Step, views: Sequence[Recorder], own: Recorder, moves_s: Floats) -> Finding:
    """A step in `own`'s clock, with the time that it costs the loser."""
    loser = views[0] if step.loser == RUN else own
    who = "The cameras" if step.loser == RUN and len(views) > 1 else loser.title
    by = f"by {own.file}" if step.loser == RUN else "by the other recorders"
    if step.kind == "padding":
        text = f"{who} made up {-step.lost_s:.2f} s here, {by}: taken out."
        return Finding("padded_frames", text, *step.gap_s[[0, 0]])
    if step.kind == "pause":
        return Finding("pause", f"{who} paused for {step.lost_s:.2f} s, {by}.", *step.gap_s)
    text = f"{who} lost {step.lost_s:.2f} s unmarked somewhere here, {by}."
    if not loser.is_camera:  # unlike the thumb, the EEG never rests
        return Finding("eeg_step", text, *step.between_s + INWARDS_S / 2)
    if len(hull_s := _hull_s(moves_s, step.between_s)):
        return Finding("unplaced_drop", f"{text} Its view of the moves is left out.", *hull_s)
    return Finding("hidden_drop", f"{text} The thumb rested.", *step.between_s)


def _after(step: Step, finding: Finding, recorder: Recorder, is_loser: bool) -> Recorder:
    """With what a step shows of it."""
    if is_loser and finding.kind in ("pause", "unplaced_drop", "eeg_step"):
        recorder = recorder.left_out(np.array([finding.start_s, finding.end_s]))
    if step.kind != "drop":
        return recorder
    if not is_loser:
        hides = recorder.is_camera and finding.kind != "eeg_step"
        return recorder.showing(LOST_BY_ANOTHER, step.between_s) if hides else recorder
    flashes = recorder.flashes  # one that is no anchor may lie on either side of the gap
    lost_s = step.lost_s * intervals.contains(step.between_s + INWARDS_S / 2, flashes.late_s)
    after = flashes.late_s > step.gap_s[0]
    return replace(
        _unreliable(recorder.settled(step.between_s)),
        has_timecode=False,
        flashes=Edges(flashes.early_s - lost_s * after, flashes.late_s + lost_s * ~after),
        watched_s=intervals.difference(recorder.watched_s, step.between_s),
    )


def _out_of_step(run: Recorder, own: Recorder, aligned: Alignment) -> Floats:
    """(m, 2) the stretches without an anchor in which each side has an event that the other lacks.

    Between agreeing anchors, one camera may have lost frames before a flash, and the other as many
    after it. An EEG's lost samples take a trigger with them, or bring it nearer.
    """
    known_s = [step.between_s for step in aligned.steps if step.kind in ("drop", "padding")]
    spans_s = intervals.difference(aligned.limits_s, [*aligned.anchors.spans_s, *known_s])
    outer = ~intervals.contains(aligned.segments_s, spans_s.mean(axis=1))
    sides = (run, own), (own, run)
    flashes = [_count(_unmatched_s(a, b), b.watched_s, spans_s) for a, b in sides]
    if own.is_camera:
        moves = [_count(_unanswered_s(a, b), b.seen_s, spans_s) for a, b in sides]
        return spans_s[np.all(flashes + outer * np.array(moves), axis=0)]
    # A flash long before or after the others is a test of the lamp, and needs no trigger.
    task_s = aligned.segments_s + np.array([-1.5, 1.5]) * np.median(np.diff(run.dated.time_s))
    missing = _count(run.dated.time_s, intervals.intersection(own.watched_s, task_s), spans_s)
    usual = (missing + flashes[OWN])[~outer].sum()  # a line that loses some may lose the last, too
    return spans_s[outer & (np.all(flashes, axis=0) | (missing > usual))]


def _count(time_s: Floats, watched_s: Floats, spans_s: Floats) -> Ints:
    """(m,) how many of the times that are watched lie well inside each span."""
    time_s = np.sort(time_s[intervals.contains(watched_s, time_s)])
    return np.diff(np.searchsorted(time_s, spans_s + INWARDS_S))[:, 0].clip(0)


def _unmatched_s(one: Recorder, other: Recorder) -> Floats:
    """Flashes that might be anchors, and undated ones that fit none of the other's."""
    undated = np.delete(one.flashes.late_s, coinciding(one.flashes, other.flashes, 0)[0])
    return np.union1d(one.dated.late_s, undated)


def _unanswered_s(one: Recorder, other: Recorder) -> Floats:
    """Whole moves that might be anchors. Under two timecodes, any move at the time is an answer."""
    answers_s = other.moves_s[~other.moves.whole | (one.has_timecode and other.has_timecode)]
    lone = one.moves.whole & ~intervals.overlaps(answers_s, *one.moves_s.T)
    return one.moves.middle_s[lone & intervals.covers(other.seen_s, *one.moves_s.T)]


def _leaps_s(view: Recorder) -> Floats:
    """(m, 2) where the marker goes over twice as far in a field as just before and after.

    One lost frame makes that three times. A real move's steps differ by under 2 px at 50 fields a
    second, and as the cube of the period.
    """
    step_px = np.hypot(*np.diff(view.spots_px[:, 0], axis=0).T)
    step_px[np.diff(view.time_s) > 1.5 * view.period_s] = np.nan
    step_px[np.diff(np.searchsorted(view.breaks_s, view.time_s)) > 0] = np.nan
    least_px = 2 * max(50 * view.period_s, 1) ** 3
    leaps = step_px[1:-1] > 2 * np.maximum(step_px[:-2], step_px[2:]) + least_px
    return view.time_s[1:-2][leaps, None] + view.period_s / 2 - INWARDS_S


def _hull_s(events_s: Floats, span_s: Floats) -> Floats:
    """(2,) from the first event that reaches into an interval to the last; empty if none does."""
    first_s, last_s = span_s + INWARDS_S
    inside_s = events_s[(events_s[:, 1] > first_s) & (events_s[:, 0] < last_s)]
    if not len(inside_s):
        return np.empty(0)
    hull_s = np.array([inside_s.min(), inside_s.max()]) - INWARDS_S
    return hull_s.clip(span_s[0] - MOVE_S, span_s[1] + MOVE_S)  # a hidden move may last long
