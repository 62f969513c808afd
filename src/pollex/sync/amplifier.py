"""The EEG's clock against the cameras', piece by piece between the pauses of either."""

from dataclasses import dataclass, replace

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.pulses.edges import Edges
from pollex.pulses.triggers import Triggers
from pollex.sync.cameras import Cameras
from pollex.sync.fitting import ClockFit, fit_clock
from pollex.sync.links import Links, find_stretches, first_and_last, pulse_links, renumbered
from pollex.sync.moves import find_moves
from pollex.sync.seams import INSIDE_S, moves_in_doubt
from pollex.sync.timeline import EegClock
from pollex.sync.trigger_choice import Choice, Lamp
from pollex.sync.view import Gap, past_gaps, spanning_gaps

SAME_OFFSET_S = 0.015
NEAR_MISS_S = 1.5  # an unmatched trigger this near to an unmatched flash is a step, not a stray
LEAST_REACH_S = 30.0  # how far a clock is trusted beyond its outermost trigger
NOTABLE_JITTER_S = 0.002


@dataclass(frozen=True)
class Amplifier:
    """The EEG on camera 1's clock."""

    clock: EegClock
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
    lost_s = past_gaps(links.time_s, gaps) - links.time_s
    links = replace(
        links,
        start_s=links.start_s + lost_s,
        end_s=links.end_s + lost_s,
        offset_s=links.offset_s - lost_s,
    )
    fit = fit_clock(links, stretch)
    excess_s = np.maximum(np.abs(fit.residuals_s(links, stretch)) - links.reach_s, 0)
    jitter_s = 1.5 * float(np.sqrt(np.mean(excess_s**2)))
    fit = fit_clock(replace(links, sigma_s=np.hypot(links.sigma_s, jitter_s)), stretch)

    flash_s = past_gaps(lamp.edges.time_s, gaps)
    cuts_s = np.sort(np.r_[cameras.joins_s, _centres_s(gaps, cameras.joins_s)])
    bounds = _Bounds(links, stretch, fit, triggers, cuts_s, flash_s, events.time_s)
    pieces = np.concatenate([_pieces(fit, n, *span_s) for n, span_s in enumerate(bounds.spans_s)])
    clock = EegClock(choice.train.name, pieces)
    time_s = clock.from_eeg(events.time_s)
    reach_s = events.half_s + 2 * jitter_s + fit.doubt_s.min()
    placed = Edges(time_s - reach_s, time_s + reach_s)[np.isfinite(time_s)]
    findings = bounds.findings + _pause_findings(triggers, clock)
    if jitter_s > NOTABLE_JITTER_S:
        message = f"The EEG's triggers jitter by about {1e3 * jitter_s:.0f} ms against the lamp."
        findings += (Finding("trigger_jitter", message),)
    return cameras, Amplifier(clock, placed, np.reshape(bounds.uncertain_s, (-1, 2)), findings)


def _sorted(links: Links, joins_s: Floats, name: str) -> tuple[Links, Ints]:
    """Without the triggers that are out of line, and the stretch of each that is left."""
    count = len(links)
    for _ in range(4):
        forced = np.diff(np.searchsorted(joins_s, links.time_s), prepend=0) > 0
        stretch = find_stretches(links, forced)
        placed, stretch = np.flatnonzero(stretch >= 0), renumbered(stretch[stretch >= 0])
        sizes = np.bincount(stretch)
        offsets_s = np.bincount(stretch, links.offset_s[placed]) / sizes
        returns = np.r_[False, np.abs(offsets_s[2:] - offsets_s[:-2]) < SAME_OFFSET_S, False]
        stray = ((sizes == 1) | ((sizes == 2) & returns[: len(sizes)]))[stretch]
        if not stray.any() or stray.all():
            break
        links = links[np.delete(np.arange(len(links)), placed[stray])]
    if stray.all() or len(placed) < count / 2 or len(sizes) > count / 4 + len(joins_s) + 2:
        raise PollexError(
            f"The triggers in {name} follow the flashes only loosely: no steady clock fits them "
            "within 20 ms. Name a trigger that comes straight from the lamp under eeg.trigger."
        )
    return (links[placed], stretch) if not stray.any() else _sorted(links, joins_s, name)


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
        gaps.append(Gap(after_s, before_s, round(step_s / view.period_s) * view.period_s))
    if not gaps:
        return cameras, gaps
    doubting = replace(cameras, uncertain_s=np.concatenate([cameras.uncertain_s, *doubtful_s]))
    mended = doubting.with_gaps(gaps)
    where_s = spanning_gaps(np.array([(g.after_s, g.before_s + INSIDE_S) for g in gaps]), gaps)
    found = tuple(
        Finding(*note, *span_s.tolist()) for note, span_s in zip(notes, where_s, strict=True)
    )
    return replace(mended, findings=mended.findings + found), gaps


def _centres_s(gaps: list[Gap], joins_s: Floats) -> Floats:
    """Where the restored gaps begin on the mended clock, but for those that are joins already."""
    start_s = past_gaps(np.array([gap.middle_s for gap in gaps]), gaps)
    return start_s[~(np.abs(start_s[:, None] - joins_s) < 1e-3).any(axis=1)]


class _Bounds:
    """How far each stretch's clock holds beyond its outermost triggers."""

    def __init__(
        self,
        links: Links,
        stretch: Ints,
        fit: ClockFit,
        triggers: Triggers,
        cuts_s: Floats,
        flash_s: Floats,
        event_s: Floats,
    ) -> None:
        self.uncertain_s: list[tuple[float, float]] = []
        self.findings: tuple[Finding, ...] = ()
        self.spans_s: list[tuple[float, float]] = []
        first, last = first_and_last(stretch)
        stops_s = np.r_[0, triggers.pauses_s, triggers.duration_s]
        for n, (a, b) in enumerate(zip(first, last, strict=True)):
            reach_s = max(LEAST_REACH_S, links.time_s[-1] - links.time_s[0])
            span_s = []
            for side, link in ((-1, a), (1, b)):
                edge_s = links.time_s[link] + side * links.reach_s[link]

                def to_video(eeg_s: Floats, n: int = n) -> Floats:
                    return eeg_s - fit.offset_s(eeg_s - fit.offsets_s[n], n)

                # Seen from the outermost link, with distances growing outwards.
                walls_s = side * (np.r_[to_video(stops_s), cuts_s] - links.time_s[link])
                far_s = min(walls_s[walls_s > 0], default=0.0)
                flashes_s, events_s = (side * (t - edge_s) for t in (flash_s, to_video(event_s)))
                if 0 <= link + side < len(links):
                    far_s = self._up_to_neighbour(links, link, side, far_s, stops_s, cuts_s)
                far_s = min(far_s, reach_s)
                if _contradicted(flashes_s, events_s, far_s):
                    self._doubt(*sorted((edge_s, edge_s + side * far_s)))
                    far_s = 0.0
                span_s.append(links.time_s[link] + side * (far_s or links.reach_s[link]))
            self.spans_s.append((span_s[0], span_s[1]))

    def _up_to_neighbour(
        self, links: Links, link: int, side: int, far_s: float, stops_s: Floats, cuts_s: Floats
    ) -> float:
        pair = sorted((link, link + side))
        video_s = links.time_s[pair]
        eeg_s = video_s + links.offset_s[pair]
        if np.ptp(np.searchsorted(stops_s, eeg_s)) or np.ptp(np.searchsorted(cuts_s, video_s)):
            return min(far_s, float(np.ptp(video_s)))
        if side > 0:
            self._doubt(*video_s)
        return 0.0

    def _doubt(self, start_s: float, end_s: float) -> None:
        message = "The EEG's clock steps at an unknown place here, as if samples had been lost."
        self.uncertain_s.append((start_s, end_s))
        self.findings += (Finding("eeg_step", message, float(start_s), float(end_s)),)


def _contradicted(flashes_s: Floats, events_s: Floats, far_s: float) -> bool:
    """Whether, beyond the last match, there are both flashes and triggers that fit nothing."""
    flashes_s, events_s = (t[(t > 0.05) & (t < far_s)] for t in (flashes_s, events_s))
    apart_s = np.abs(flashes_s[:, None] - events_s)
    same = apart_s < 2 * SAME_OFFSET_S
    apart_s = apart_s[~same.any(axis=1)][:, ~same.any(axis=0)]
    return min(apart_s.shape) >= 2 or bool((apart_s < NEAR_MISS_S).any())


def _pieces(fit: ClockFit, stretch: int, start_s: float, end_s: float) -> Floats:
    """One straight line between each two knots."""
    knots_s = fit.knots_s[1:]
    time_s = np.r_[start_s, knots_s[(knots_s > start_s) & (knots_s < end_s)], end_s]
    eeg_s = time_s + fit.offset_s(time_s, stretch)
    rate = np.diff(eeg_s) / np.diff(time_s)
    return np.c_[time_s[:-1], time_s[1:], eeg_s[:-1] - rate * time_s[:-1], rate]


def _pause_findings(triggers: Triggers, clock: EegClock) -> tuple[Finding, ...]:
    findings = []
    for pause_s in triggers.pauses_s:
        around_s = clock.from_eeg(pause_s + np.array([-1e-3, 1e-3]))
        if np.isfinite(around_s).any():
            message = f"The EEG was paused after {pause_s:.1f} s of {triggers.name}."
            start_s, end_s = float(np.nanmin(around_s)), float(np.nanmax(around_s))
            findings.append(Finding("eeg_pause", message, start_s, end_s))
    return tuple(findings)
