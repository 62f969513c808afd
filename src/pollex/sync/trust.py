"""Which times can be trusted once a recorder has joined the run.

A time is trusted if the anchors on both sides of it agree, or if a running timecode covers it.
Beyond its outermost anchors a recorder's own count of frames or samples serves as its timecode,
unless the run shows that count to be false. Only events need a time: where the thumb rests, it does
not matter where a loss lies.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pollex import intervals
from pollex.arrays import Floats
from pollex.findings import Finding
from pollex.sync.clock import Clock
from pollex.sync.flashes import combine
from pollex.sync.match import Edges
from pollex.sync.recorder import Recorder
from pollex.sync.steps import OWN, RUN, Alignment, Step

MARGIN_S = 0.1  # by which two views differ on where an event begins or ends
INWARDS_S = np.array([MARGIN_S, -MARGIN_S])
EEG_STEP = "eeg_step"
NOWHERE = np.empty((0, 2))


@dataclass(frozen=True)
class Run:
    """The cameras that have joined so far, on the run's clock."""

    views: tuple[Recorder, ...]
    breaks_s: Floats  # where all of them broke off, for a time that nobody has measured
    suspects: tuple[Finding, ...] = ()  # untrusted, unless a later recorder's anchors agree there
    findings: tuple[Finding, ...] = ()

    @cached_property
    def recorder(self) -> Recorder:
        """All cameras as one, with the first one's fields."""
        views = self.views
        trains, errors_s = [v.flashes for v in views], [v.flash_error_s for v in views]
        return replace(
            views[0],
            flashes=combine(trains, errors_s, len(views)).edges,
            flash_width_s=max(views, key=lambda view: len(view.flashes)).flash_width_s,
            breaks_s=self.breaks_s,
            watched_s=intervals.union(*(view.watched_s for view in views)),
            has_timecode=any(view.has_timecode for view in views),
            sharp_s=max((view.sharp_s for view in views if len(view.flashes)), default=0),
        )


def retimed(findings: tuple[Finding, ...], clock: Clock) -> tuple[Finding, ...]:
    """A recorder's findings on the run's clock. A time that has no place there is left out."""

    def moved(own_s: float | None) -> float | None:
        time_s = np.nan if own_s is None else float(clock.to_run(own_s))
        return None if np.isnan(time_s) else time_s

    return tuple(replace(f, start_s=moved(f.start_s), end_s=moved(f.end_s)) for f in findings)


def join(run: Run, own: Recorder, aligned: Alignment) -> tuple[Run, Recorder, Clock]:
    """The run and the recorder on one clock, each without what is not trusted, and that clock."""
    suspects = retimed(run.suspects, aligned.mended)
    confirmed = intervals.covers(aligned.segments_s, *spans_of(suspects).T)
    run = Run(
        tuple(view.on(aligned.mended) for view in run.views),
        aligned.breaks_s,
        tuple(suspect for suspect, sure in zip(suspects, confirmed, strict=True) if not sure),
        retimed(run.findings, aligned.mended),
    )
    judge = _Judge(run, own.on(aligned.clock), aligned)
    for n, step in enumerate(aligned.steps):
        judge.step(n, step)
    kinds = ["break", *(step.kind for step in aligned.steps), "break"]
    for n, side in np.ndindex(aligned.limits_s.shape):
        if kinds[n + side] in ("break", "pause"):
            judge.extrapolation(n, side)

    clock = aligned.clock.without(judge.unplaced_s)
    views = tuple(judge.mend(view, RUN) for view in run.views)
    run = Run(views, run.breaks_s, (*run.suspects, *judge.suspects), (*run.findings, *judge.notes))
    return run, judge.mend(own.on(clock), OWN), clock


def spans_of(findings: tuple[Finding, ...]) -> Floats:
    """(m, 2) the start and end of each."""
    return np.array([(f.start_s, f.end_s) for f in findings], float).reshape(-1, 2)


class _Judge:
    """Goes through the intervals that no two agreeing anchors enclose."""

    def __init__(self, run: Run, own: Recorder, aligned: Alignment) -> None:
        self.views, self.sides, self.aligned = run.views, (run.recorder, own), aligned
        self.blank_s = [NOWHERE, NOWHERE]  # where each side's marker has no trusted time
        self.drops: tuple[list[Floats], list[Floats]] = [], []  # (2, 2) bounds and gap of each
        self.unplaced_s = NOWHERE  # where the recorder's clock does not hold at all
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

    def extrapolation(self, n: int, side: int) -> None:
        """From segment n's first anchor backwards (`side` 0), or from its last one onwards."""
        run, own = self.sides
        edge_s, limit_s = self.aligned.segments_s[n, side], self.aligned.limits_s[n, side]
        span_s = np.sort([edge_s, limit_s])
        inner_s = span_s + INWARDS_S
        if inner_s[0] >= inner_s[1]:
            return
        flashes_s = [
            _unanswered_flashes_s(a, b, inner_s) for a, b in (self.sides, self.sides[::-1])
        ]
        moves_s = [_unanswered_moves_s(a, b, inner_s) for a, b in (self.sides, self.sides[::-1])]
        if own.is_camera:
            out_of_step = all(len(f) + len(m) for f, m in zip(flashes_s, moves_s, strict=True))
        else:  # lost samples take a trigger with them, or bring it nearer
            out_of_step = len(flashes_s[RUN]) > (0 if len(flashes_s[OWN]) else self._misses())
        if out_of_step:
            # Flashes out of step do not tell where the step is; moves can differ for other reasons.
            events_s = [*flashes_s, *moves_s] + [self._moves_in(span_s)] * bool(len(flashes_s[RUN]))
            hull_s = _hull(np.concatenate(events_s))[0]
            unplaced_s = np.sort(
                [hull_s[1 - side].clip(*inner_s) + (1 - 2 * side) * MARGIN_S / 2, limit_s]
            )
            self.unplaced_s = intervals.union(self.unplaced_s, unplaced_s)
            text = f"{own.file} and {run.file} have no event in common here: time may be lost."
            self.suspects.append(
                Finding("unconfirmed" if own.is_camera else EEG_STEP, text, *hull_s)
            )
            return
        # A recorder that lost time unmarked may do so again, but two cameras vouch for each other.
        losers = {step.loser for step in self.aligned.steps if step.kind == "drop"}
        losers -= {RUN} if len(self.views) > 1 else set()
        if losers and len(unconfirmed_s := self._moves_in(span_s)):
            text = "Time was lost unmarked elsewhere, and nothing shows that none was lost here."
            kind = "unconfirmed" if own.is_camera or RUN in losers else EEG_STEP
            self._distrust(sorted(losers), unconfirmed_s, Finding(kind, text))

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

    def _distrust(self, losers: list[int], spans_s: Floats, finding: Finding) -> None:
        """Leave the losers out. The time is still trusted if the other's timecode covers it."""
        hull_s = _hull(spans_s)
        for side in losers:
            self.blank_s[side] = intervals.union(self.blank_s[side], hull_s)
        if OWN in losers and not self.sides[OWN].is_camera:
            self.unplaced_s = intervals.union(self.unplaced_s, hull_s)
        covered = any(
            other.has_timecode and not intervals.contains(hull_s, other.breaks_s).any()
            for side, other in enumerate(self.sides)
            if side not in losers and finding.kind != EEG_STEP
        )
        finding = replace(finding, start_s=float(hull_s[0, 0]), end_s=float(hull_s[0, 1]))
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
        counts = [
            intervals.contains(segments_s, s.sharp().flashes.time_s).sum() for s in self.sides
        ]
        return int(sum(counts)) - 2 * len(self.aligned.anchors)


def _hull(spans_s: Floats) -> Floats:
    return np.array([[spans_s.min(), spans_s.max()]])


def _unanswered_flashes_s(one: Recorder, other: Recorder, span_s: Floats) -> Floats:
    """(m, 2) the flashes of one recorder in an interval, which the other would have recorded."""
    time_s = one.sharp().flashes.time_s
    time_s = time_s[intervals.contains(intervals.intersection(span_s, other.watched_s), time_s)]
    return time_s.repeat(2).reshape(-1, 2)


def _unanswered_moves_s(one: Recorder, other: Recorder, span_s: Floats) -> Floats:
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
