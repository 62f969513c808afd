"""The EEG's clock against the cameras', piece by piece between the pauses of either."""

from dataclasses import dataclass, replace

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.pulses.edges import Edges
from pollex.pulses.triggers import Triggers
from pollex.sync.cameras import Cameras
from pollex.sync.clock import Clock
from pollex.sync.fitting import fit_clock
from pollex.sync.links import Links, find_stretches, first_and_last, pulse_links, renumbered
from pollex.sync.moves import find_moves
from pollex.sync.reach import SAME_OFFSET_S, Reach
from pollex.sync.seams import INSIDE_S, LONGEST_DROP_S, WHOLE_FRAME_S, moves_in_doubt
from pollex.sync.trigger_choice import Choice, Lamp
from pollex.sync.view import Gap, past_gaps, spanning_gaps

NOTABLE_JITTER_S = 0.002
LEAST_SLACK_S = 0.004  # the fitted clock's own error, beyond its outermost triggers
FEW_TRIGGERS = 3  # so few can pass off a small step at an end, or a delay of their own, as jitter


@dataclass(frozen=True)
class Amplifier:
    """The EEG on camera 1's clock."""

    name: str
    trigger: str
    clock: Clock
    triggers: Edges  # those that have a place on it
    uncertain_s: Floats  # (m, 2)
    findings: tuple[Finding, ...]


def join_amplifier(
    cameras: Cameras, lamp: Lamp, triggers: Triggers, choice: Choice, latency_s: float
) -> tuple[Cameras, Amplifier]:
    """Fit the EEG's clock. It also measures any time that both cameras lost, which is put back."""
    events = choice.train.edges.later(-latency_s)
    links = pulse_links(lamp.edges, events, choice.match.first, choice.match.second)
    links, stretch = _sorted(links, cameras.joins_s, f"{triggers.name} ({choice.train.name})")
    cameras, gaps = _restore_common_loss(cameras, links, stretch)
    links = links.shifted(past_gaps(links.time_s, gaps) - links.time_s, 0)
    # A converter that rounds down puts a trigger a whole sample early; that is no step.
    slack_s = LEAST_SLACK_S + 2 * float(events.half_s.max())
    links, stretch = _without_outliers(links, stretch, slack_s)
    jitter_s = _jitter_s(links, stretch)
    fit = fit_clock(replace(links, sigma_s=np.hypot(links.sigma_s, jitter_s)), stretch)

    cuts_s = np.sort(np.r_[cameras.joins_s, past_gaps(np.array([g.middle_s for g in gaps]), gaps)])
    stops_s = np.r_[0, triggers.pauses_s, triggers.duration_s]
    flashes = lamp.edges.later(past_gaps(lamp.edges.time_s, gaps) - lamp.edges.time_s)
    counted = any(view.counts_frames for view in cameras.views)
    reach = Reach(links, fit, stops_s, cuts_s, flashes, events, slack_s + 3 * jitter_s, counted)
    pieces, uncertain_s = reach.pieces(stretch)
    clock = Clock(pieces)
    time_s = clock.to_run(events.time_s)
    reach_s = events.half_s + 2 * jitter_s + fit.doubt_s.min()
    placed = Edges(time_s - reach_s, time_s + reach_s)[np.isfinite(time_s)]
    message = "The EEG's clock steps at an unknown place here, as if samples had been lost."
    findings = tuple(Finding("eeg_step", message, *span_s) for span_s in uncertain_s.tolist())
    findings += _pause_findings(triggers, clock)
    if jitter_s > NOTABLE_JITTER_S:
        message = f"The EEG's triggers jitter by about {1e3 * jitter_s:.0f} ms against the lamp."
        findings += (Finding("trigger_jitter", message),)
    return cameras, Amplifier(
        triggers.name, choice.train.name, clock, placed, uncertain_s, findings
    )


def _sorted(links: Links, joins_s: Floats, name: str) -> tuple[Links, Ints]:
    """Without the triggers that are out of line, and the stretch of each that is left."""
    count = len(links)
    while len(links) > max(count / 2, 1):
        forced = np.diff(np.searchsorted(joins_s, links.time_s), prepend=0) > 0
        stretch = find_stretches(links, forced)
        placed, stretch = np.flatnonzero(stretch >= 0), renumbered(stretch[stretch >= 0])
        sizes = np.bincount(stretch)
        offsets_s = np.bincount(stretch, links.offset_s[placed]) / sizes
        returns = np.r_[False, np.abs(offsets_s[2:] - offsets_s[:-2]) < SAME_OFFSET_S, False]
        stray = ((sizes == 1) | ((sizes == 2) & returns[: len(sizes)]))[stretch]
        if stray.any():
            links = links[np.delete(np.arange(len(links)), placed[stray])]
        elif len(placed) > count / 2 and len(sizes) <= count / 4 + len(joins_s) + 2:
            return links[placed], stretch
        else:
            break
    raise PollexError(
        f"The triggers in {name} follow the flashes only loosely: no steady clock fits them "
        "within 20 ms. Name a trigger that comes straight from the lamp under eeg.trigger."
    )


def _without_outliers(links: Links, stretch: Ints, slack_s: float) -> tuple[Links, Ints]:
    """Without the first, last or worst few triggers, if they alone keep the clock from fitting."""
    if not _jitter_s(links, stretch):
        return links, stretch
    room_s = links.reach_s - np.abs(fit_clock(links, stretch).residuals_s(links, stretch))
    for count in range(1, min(FEW_TRIGGERS, len(links) // 4) + 1):
        for odd in (np.arange(count), -1 - np.arange(count), np.argsort(room_s)[:count]):
            kept = np.delete(np.arange(len(links)), odd)
            if not np.isin(stretch[odd], stretch[kept]).all():
                continue
            off_s = fit_clock(links[kept], stretch[kept]).residuals_s(links[odd], stretch[odd])
            apart = (np.abs(off_s) > links.reach_s[odd] + slack_s).all()
            if apart and not _jitter_s(links[kept], stretch[kept]):
                return links[kept], stretch[kept]
    return links, stretch


def _jitter_s(links: Links, stretch: Ints) -> float:
    """The scatter that the bounds of flashes and triggers do not explain; 0 if they all hold."""
    residuals_s = fit_clock(links, stretch).residuals_s(links, stretch)
    excess_s = np.maximum(np.abs(residuals_s) - links.reach_s, 0)
    if not excess_s.any():
        return 0.0
    unexplained = np.mean(residuals_s**2 - links.half_s**2 / 3 - links.sigma_s**2)
    return float(np.sqrt(max(unexplained, 2 * np.mean(excess_s**2))))


def _restore_common_loss(
    cameras: Cameras, links: Links, stretch: Ints
) -> tuple[Cameras, list[Gap]]:
    """Where more time passed in the EEG than in both videos, the cameras lost it."""
    view, fit = cameras.views[0], fit_clock(links, stretch)
    first, last = first_and_last(stretch)
    gaps, doubtful_s, notes = [], [np.empty((0, 2))], []
    for n, step_s in enumerate(np.diff(fit.offsets_s) / (1 + fit.rate)):
        if step_s < 0.75 * view.frame_s:
            continue
        after_s, before_s = links.end_s[last[n]] + INSIDE_S, links.start_s[first[n + 1]] - INSIDE_S
        joins_s = cameras.joins_s[(cameras.joins_s > after_s) & (cameras.joins_s < before_s)]
        if len(joins_s):
            after_s, before_s = joins_s[0] + INSIDE_S, joins_s[-1] + INSIDE_S
            notes.append(("pause", f"By the EEG, the cameras paused for {step_s:.2f} s more."))
        else:
            notes.append(("unplaced_drop", f"By the EEG, both cameras lost {step_s:.2f} s here."))
        doubtful_s += [moves_in_doubt(find_moves(v), after_s, before_s) for v in cameras.views]
        doubt_s = np.hypot(*fit.doubt_s[n : n + 2]) + WHOLE_FRAME_S * (step_s < LONGEST_DROP_S)
        gaps.append(Gap(after_s, before_s, view.in_fields(step_s, doubt_s)))
    if not gaps:
        return cameras, gaps
    doubting = replace(cameras, uncertain_s=np.concatenate([cameras.uncertain_s, *doubtful_s]))
    mended = doubting.with_gaps(gaps)
    where_s = spanning_gaps(np.array([(g.after_s, g.before_s + INSIDE_S) for g in gaps]), gaps)
    found = tuple(
        Finding(*note, *span_s.tolist()) for note, span_s in zip(notes, where_s, strict=True)
    )
    return replace(mended, findings=mended.findings + found), gaps


def _pause_findings(triggers: Triggers, clock: Clock) -> tuple[Finding, ...]:
    findings = []
    for pause_s in triggers.pauses_s:
        around_s = clock.to_run(pause_s + np.array([-1e-3, 1e-3]))
        if np.isfinite(around_s).any():
            message = f"The EEG was paused after {pause_s:.1f} s of {triggers.name}."
            start_s, end_s = float(np.nanmin(around_s)), float(np.nanmax(around_s))
            findings.append(Finding("eeg_pause", message, start_s, end_s))
    return tuple(findings)
