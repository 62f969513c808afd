"""Which times can be trusted once a recorder has joined the run.

A time is trusted if the anchors on both sides of it agree, or if a running timecode covers it.
Beyond its outermost anchors a recorder's own count of frames or samples serves as its timecode,
unless the run or the file shows that count to be false. Only events need a time: where the thumb
rests, it does not matter where a loss lies.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pollex import intervals
from pollex.arrays import Floats
from pollex.findings import Finding
from pollex.sync.flashes import coinciding, combine
from pollex.sync.match import Edges
from pollex.sync.recorder import Recorder, retimed
from pollex.sync.steps import LONGEST_DROP_S, OWN, RUN, Alignment, Step

MARGIN_S = 0.1  # by which two views differ on where an event begins or ends
INWARDS_S = np.array([MARGIN_S, -MARGIN_S])
EEG_STEP = "eeg_step"
NOWHERE = np.empty((0, 2))


@dataclass(frozen=True)
class Run:
    """The recorders that have joined so far, on the run's clock."""

    views: tuple[Recorder, ...]
    breaks_s: Floats  # where every camera broke off, for a time that nobody has measured
    suspects: tuple[Finding, ...] = ()  # untrusted, unless a later recorder's anchors agree there
    findings: tuple[Finding, ...] = ()
    amplifiers: tuple[Recorder, ...] = ()

    def noting(self, *findings: Finding) -> "Run":
        """With more findings."""
        return replace(self, findings=self.findings + findings)

    @cached_property
    def recorder(self) -> Recorder:
        """All cameras as one, with the first one's fields."""
        views = self.views
        trains, errors_s = [v.flashes for v in views], [v.flash_error_s for v in views]
        sharp_s = max((view.sharp_s for view in views if len(view.flashes)), default=0)
        return replace(
            views[0],
            flashes=combine(trains, errors_s, len(views), sharp_s).edges,
            flash_width_s=max(views, key=lambda view: len(view.flashes)).flash_width_s,
            breaks_s=self.breaks_s,
            watched_s=intervals.union(*(view.watched_s for view in views)),
            has_timecode=any(view.has_timecode for view in views),
            sharp_s=sharp_s,
        )


def join(run: Run, own: Recorder, aligned: Alignment) -> Run:
    """The run with one more recorder, and without whatever is not trusted."""
    suspects = retimed(run.suspects, aligned.mended)
    confirmed = intervals.covers(aligned.segments_s, *spans_of(suspects).T)
    run = Run(
        tuple(view.on(aligned.mended) for view in run.views),
        aligned.breaks_s,
        tuple(suspect for suspect, sure in zip(suspects, confirmed, strict=True) if not sure),
        retimed(run.findings, aligned.mended),
        run.amplifiers,  # they all lie before the new one's first step
    )
    judge = _Judge(run, own.on(aligned.clock), aligned)
    for n, step in enumerate(aligned.steps):
        judge.step(n, step)
    judge.contradictions()
    kinds = ["break", *(step.kind for step in aligned.steps), "break"]
    for n, side in np.ndindex(aligned.limits_s.shape):
        if kinds[n + side] in ("break", "pause"):
            judge.extrapolation(n, side)

    clock = aligned.clock.without(judge.unplaced_s)
    own = replace(judge.mend(own.on(clock), OWN), clock=clock)
    return replace(
        run,
        views=tuple(judge.mend(view, RUN) for view in run.views) + (own,) * own.is_camera,
        amplifiers=run.amplifiers + (own,) * (not own.is_camera),
        suspects=(*run.suspects, *judge.suspects),
        findings=(*run.findings, *judge.notes),
    )


def spans_of(findings: tuple[Finding, ...]) -> Floats:
    """(m, 2) the start and end of each."""
    return np.array([(f.start_s, f.end_s) for f in findings], float).reshape(-1, 2)


class _Judge:
    """Goes through the intervals that no two agreeing anchors vouch for."""

    def __init__(self, run: Run, own: Recorder, aligned: Alignment) -> None:
        self.views, self.sides, self.aligned = run.views, (run.recorder, own), aligned
        self.blank_s = [NOWHERE, NOWHERE]  # where each side's marker has no trusted time
        self.drops: tuple[list[Floats], list[Floats]] = [], []  # (2, 2) bounds and gap of each
        self.unplaced_s = NOWHERE  # where the recorder's clock does not hold at all
        # A recorder that lost time unmarked may do so again, but two cameras vouch for each other.
        self.losers = {step.loser for step in aligned.steps if step.kind == "drop"}
        self.losers -= {RUN} if len(run.views) > 1 else set()
        self.suspects: list[Finding] = []
        self.notes: list[Finding] = []

    def step(self, n: int, step: Step) -> None:
        """Between the segments n and n + 1."""
        own, loser = self.sides[OWN], self.sides[step.loser]
        between_s = self.aligned.segments_s.ravel()[2 * n + 1 : 2 * n + 3]
        pieces_s = (self.aligned.mended.pieces[:, :2], self.aligned.limits_s)[step.loser]
        gap_s = np.sort(pieces_s.ravel()[2 * n + 1 : 2 * n + 3])
        who = "The cameras" if step.loser == RUN and len(self.views) > 1 else loser.title
        by = f"by {own.file}" if step.loser == RUN else "by the other recorders"
        if step.kind == "padding":
            text = f"{who} made up {-step.lost_s:.2f} s here, {by}: taken out."
            self.notes.append(Finding("padded_frames", text, *gap_s[[0, 0]].tolist()))
        elif step.kind == "pause" and loser.is_camera:
            text = f"{who} paused for {step.lost_s:.2f} s, {by}."
            (self.notes if own.is_camera else self.suspects).append(Finding("pause", text, *gap_s))
        elif step.kind == "drop" and loser.is_camera:
            self.drops[step.loser].append(np.array([between_s, gap_s]))
            text = f"{who} lost {step.lost_s:.2f} s unmarked, {by}. The time is restored. "
            if len(moves_s := self._moves_in(between_s)):
                text += "Its view of the moves here is left out."
                self._distrust([step.loser], moves_s, Finding("unplaced_drop", text))
            else:
                self.notes.append(Finding("hidden_drop", text + "The thumb rested.", *between_s))
        elif step.kind == "drop":  # unlike the thumb, the EEG never rests
            text = f"{own.file} lost {step.lost_s:.2f} s of samples somewhere here, unmarked."
            self._distrust([OWN], between_s + INWARDS_S / 2, Finding(EEG_STEP, text))

    def contradictions(self) -> None:
        """Between agreeing anchors, where the cameras differ on a flash by as much as a drop.

        One may have lost frames before it, and the other as many after it.
        """
        run, own = self.sides
        if not own.is_camera or run.has_timecode or own.has_timecode:
            return
        first, second = run.sharp().flashes, own.sharp().flashes
        i, j = coinciding(first, second, LONGEST_DROP_S)
        first, second, anchors = first[i], second[j], self.aligned.anchors
        apart_s = np.abs(first.time_s - second.time_s) - first.half_width_s - second.half_width_s
        inside = intervals.contains(self.aligned.segments_s, first.time_s)
        differing_s = first.time_s[inside & (apart_s > own.least_loss_s)]
        gaps_s = intervals.complement(np.c_[anchors.start_s, anchors.end_s])
        for between_s in gaps_s[intervals.overlaps(differing_s.repeat(2), *gaps_s.T)]:
            if len(moves_s := self._moves_in(between_s)):
                text = "The cameras differ on a flash here: both may have lost frames."
                self._distrust([RUN, OWN], moves_s, Finding("unconfirmed", text))

    def extrapolation(self, n: int, side: int) -> None:
        """From segment n's first anchor backwards (`side` 0), or from its last one onwards."""
        run, own = self.sides
        span_s = np.sort([self.aligned.segments_s[n, side], self.aligned.limits_s[n, side]])
        if np.ptp(span_s) <= 2 * MARGIN_S:
            return
        kind = "unconfirmed" if own.is_camera else EEG_STEP
        if len(events_s := self._out_of_step(span_s)):
            text = f"{own.file} and {run.file} have no event in common here: time may be lost."
            self._end_clock(span_s, side, Finding(kind, text, events_s.min(), events_s.max()))
            self.losers |= set() if own.is_camera else {OWN}
            return
        if len(events_s := self._beyond_a_sign_of_loss(span_s, side)):
            text = f"{own.file} jumps, or cuts a trigger short, near here: samples may be lost."
            self._end_clock(span_s, side, Finding(kind, text, events_s.min(), events_s.max()))
        if self.losers and len(moves_s := self._moves_in(span_s)):
            text = "Time was lost unmarked elsewhere, and nothing shows that none was lost here."
            self._distrust(sorted(self.losers), moves_s, Finding(kind, text))

    def mend(self, recorder: Recorder, side: int) -> Recorder:
        """Without the marker where its time is not trusted; a flash there may be on either side."""
        flashes, watched_s = recorder.flashes, recorder.watched_s
        for between_s, gap_s in self.drops[side]:
            inner_s = between_s + INWARDS_S / 2
            lost_s = np.ptp(gap_s) * intervals.contains(inner_s, flashes.late_s)
            after = flashes.late_s > gap_s[0]
            flashes = Edges(flashes.early_s - lost_s * after, flashes.late_s + lost_s * ~after)
            watched_s = intervals.difference(watched_s, between_s)
        return replace(recorder, flashes=flashes, watched_s=watched_s).blanked(self.blank_s[side])

    def _out_of_step(self, span_s: Floats) -> Floats:
        """(m, 2) the events in an interval without anchors, if they show that time was lost."""
        (run, own), inner_s = self.sides, span_s + INWARDS_S
        flashes_s = _lone_flashes_s(run, own, inner_s), _lone_flashes_s(own, run, inner_s)
        moves_s = _lone_moves_s(run, own, inner_s), _lone_moves_s(own, run, inner_s)
        if own.is_camera:
            lost = all(len(flashes_s[each]) + len(moves_s[each]) for each in (RUN, OWN))
        else:  # lost samples take a trigger with them, or bring it nearer
            lost = len(flashes_s[RUN]) > (0 if len(flashes_s[OWN]) else self._misses())
        # Where a flash lacks its partner, the step may lie anywhere since the anchor.
        since_s = self._moves_in(span_s) if len(flashes_s[RUN]) else NOWHERE
        return np.concatenate([*flashes_s, *moves_s, since_s]) if lost else NOWHERE

    def _beyond_a_sign_of_loss(self, span_s: Floats, side: int) -> Floats:
        """(m, 2) the events in such an interval that a sign of loss parts from the anchor."""
        run, own = self.sides
        if not len(own.signs_of_loss_s):
            return NOWHERE
        flash_s = run.flashes.time_s
        task_s = [flash_s[0], flash_s[-1] + np.median(np.diff(flash_s))]
        # With the anchor's own trigger, and without the jump of a pause at the other end.
        where_s = intervals.intersection(span_s + INWARDS_S[side], task_s)
        signs_s = own.signs_of_loss_s[intervals.contains(where_s, own.signs_of_loss_s)]
        if not len(signs_s):
            return NOWHERE
        beyond_s = np.array([signs_s.min(), span_s[1]] if side else [span_s[0], signs_s.max()])
        flashes_s = _lone_flashes_s(run, own, beyond_s + INWARDS_S)
        return np.concatenate([flashes_s, self._moves_in(beyond_s)])

    def _end_clock(self, span_s: Floats, side: int, suspect: Finding) -> None:
        """Extrapolate the recorder's clock into an interval only as far as a suspect time."""
        around_s = spans_of((suspect,))[0].clip(*span_s + INWARDS_S) - INWARDS_S / 2
        beyond_s = np.sort([around_s[1 - side], span_s[side]])
        self.unplaced_s = intervals.union(self.unplaced_s, beyond_s)
        self.suspects.append(suspect)

    def _distrust(self, losers: list[int], spans_s: Floats, finding: Finding) -> None:
        """Leave the losers out. The time is still trusted if the other's timecode covers it."""
        hull_s = float(spans_s.min()), float(spans_s.max())
        for side in losers:
            self.blank_s[side] = intervals.union(self.blank_s[side], hull_s)
        if OWN in losers and not self.sides[OWN].is_camera:
            self.unplaced_s = intervals.union(self.unplaced_s, hull_s)
        covered = self.sides[OWN].is_camera and any(
            other.has_timecode and not intervals.contains(hull_s, other.breaks_s).any()
            for side, other in enumerate(self.sides)
            if side not in losers
        )
        finding = replace(finding, start_s=hull_s[0], end_s=hull_s[1])
        (self.notes if covered else self.suspects).append(finding)

    def _moves_in(self, span_s: Floats) -> Floats:
        """(m, 2) any camera's moves that reach into an interval."""
        found = []
        for view in (*self.views, self.sides[OWN]):
            moves_s, whole = view.moves_s, view.moves.whole[:, None]
            inside = (moves_s[:, 1] > span_s[0] + MARGIN_S) & (moves_s[:, 0] < span_s[1] - MARGIN_S)
            found.append(np.where(whole, moves_s, moves_s.clip(*span_s))[inside])
        return np.concatenate(found)

    def _misses(self) -> int:
        """The lost and stray triggers between agreeing anchors, where no loss explains them."""
        segments_s = self.aligned.segments_s - INWARDS_S
        flash_s = np.concatenate([side.sharp().flashes.time_s for side in self.sides])
        return int(intervals.contains(segments_s, flash_s).sum()) - 2 * len(self.aligned.anchors)


def _lone_flashes_s(one: Recorder, other: Recorder, span_s: Floats) -> Floats:
    """(m, 2) the flashes of one recorder in an interval, which the other would have recorded."""
    time_s = one.sharp().flashes.time_s
    time_s = time_s[intervals.contains(intervals.intersection(span_s, other.watched_s), time_s)]
    return time_s.repeat(2).reshape(-1, 2)


def _lone_moves_s(one: Recorder, other: Recorder, span_s: Floats) -> Floats:
    """(m, 2) the same for moves. Under two timecodes, any move at the same time is an answer."""
    moves_s = one.moves_s[one.moves.whole & intervals.contains(span_s, one.moves.middle_s)]
    answers_s = other.moves_s[~other.moves.whole | (one.has_timecode and other.has_timecode)]
    watched = intervals.covers(other.seen_s, *moves_s.T)
    return moves_s[watched & ~intervals.overlaps(answers_s, *moves_s.T)]


def with_leaps(run: Run) -> Run:
    """Suspect a leap of the marker in every view that has it, as when all lost the same frames."""
    leaps_s = [_leaps_s(view)[:, None] - INWARDS_S for view in run.views]
    smooth_s = [intervals.difference(v.seen_s, s) for v, s in zip(run.views, leaps_s, strict=True)]
    spans_s = intervals.union(*leaps_s)
    spans_s = spans_s[~intervals.contains(intervals.union(*smooth_s), spans_s.mean(axis=1))]
    text = "The marker leaps, as if frames had been lost."
    leaps = (Finding("unplaced_drop", text, *span_s) for span_s in spans_s.tolist())
    return replace(run, suspects=(*run.suspects, *leaps))


def _leaps_s(view: Recorder) -> Floats:
    """When the marker goes over twice as far from one field to the next as just before and after.

    One lost frame makes that three times. A real move's steps differ by under 2 px at 50 fields a
    second, and as the cube of the period.
    """
    step_px = np.hypot(*np.diff(view.spots_px[:, 0], axis=0).T)
    step_px[np.diff(view.time_s) > 1.5 * view.period_s] = np.nan
    least_px = 2 * max(50 * view.period_s, 1) ** 3
    leaps = step_px[1:-1] > 2 * np.maximum(step_px[:-2], step_px[2:]) + least_px
    return view.time_s[1:-2][leaps] + view.period_s / 2
