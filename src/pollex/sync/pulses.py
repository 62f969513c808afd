"""The flashes by all recorders together: when each was, which are real, and who errs on them.

Each recorder bounds a flash, and the flash is where the bounds of most overlap (Marzullo's
algorithm).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pollex import intervals
from pollex.arrays import Bools, Floats, Ints
from pollex.findings import Finding
from pollex.sync.clock import EDGE_NOISE_S, Anchors, excess_scatter_s, negative_log_likelihood
from pollex.sync.match import Edges, coinciding, nearest
from pollex.sync.recorder import LEAST_LOSS_S, Recorder

LONGEST_DELAY_S = 0.5  # of a flash, by something that covers the lamp
AGREE_SIGMAS = 4  # by which each recorder's bounds are widened before the vote
NOTABLE_SCATTER_S = 0.002
IN_RHYTHM = 0.7  # of the short intervals: no real flash comes sooner after another


@dataclass(frozen=True)
class Flashes:
    """The flashes of r recorders, in one list of n."""

    edges: Edges
    dated: Bools  # (n,) it is known to about a field
    each: Edges  # (r, n) each recorder's own edge; NaN where it has none
    agrees: Bools  # (r, n) that edge belongs to the majority
    findings: tuple[Finding, ...]  # on recorders whose edges scatter

    @property
    def has(self) -> Bools:
        """(r, n) whether each recorder has each flash."""
        return np.isfinite(self.each.late_s)

    def __getitem__(self, which: Bools | Ints) -> "Flashes":
        parts = self.edges[which], self.dated[which], self.each[which], self.agrees[:, which]
        return Flashes(*parts, self.findings)


def together(views: Sequence[Recorder]) -> Recorder:
    """Several cameras as one, with the first one's fields."""
    return replace(
        views[0],
        flashes=combine(views).edges,
        flash_width_s=max(views, key=lambda view: len(view.flashes)).flash_width_s,
        watched_s=intervals.union(*(view.watched_s for view in views)),
        has_timecode=any(view.has_timecode for view in views),
        sharp_s=_sharp_s(views),
    )


def combine(recorders: Sequence[Recorder]) -> Flashes:
    """Every flash that any recorder has. The cameras come first, and all are on one clock.

    Of two cameras the earlier is right, since what covers a lamp can only delay it. Between one
    camera and one trigger nothing decides, and the flash is that much in doubt.
    """
    views = [recorder for recorder in recorders if recorder.is_camera]
    each = _grouped([recorder.flashes for recorder in recorders])
    sharp = 2 * each.half_width_s <= _sharp_s(views)
    errors_s, findings = _errors_s(each, sharp, views)
    sigma_s = np.hypot(errors_s, EDGE_NOISE_S)[:, None]
    early_s, late_s = each.early_s - AGREE_SIGMAS * sigma_s, each.late_s + AGREE_SIGMAS * sigma_s
    votes = np.where(sharp, 1, 0.1)
    votes[len(views) :] = 0.9
    # An overlap ends at some recorder's late bound, so only those need be tried.
    holds = (early_s <= late_s[:, None]) & (late_s[:, None] <= late_s)  # tried, recorder, flash
    winner = np.lexsort((late_s, -(holds * votes).sum(axis=1)), axis=0)[0]
    agrees = holds[winner, :, np.arange(len(winner))].T

    # The mean time within the overlap, and the bound of an even error with the same spread.
    first_s = np.max(early_s, axis=0, where=agrees, initial=-np.inf)
    grid_s = np.linspace(first_s, np.min(late_s, axis=0, where=agrees, initial=np.inf), 64)
    error_s = np.nan_to_num(grid_s[:, None] - each.time_s)
    costs = negative_log_likelihood(error_s, np.nan_to_num(each.half_width_s), sigma_s)
    cost = costs.sum(axis=1, where=agrees)
    weights = np.exp(cost.min(axis=0) - cost)
    time_s = np.average(grid_s, axis=0, weights=weights)
    bound_s = np.sqrt(3 * np.average((grid_s - time_s) ** 2, axis=0, weights=weights))

    apart_s = np.abs(each.time_s - time_s)
    contested = sharp & ~agrees & ((sharp & agrees).sum(axis=0) == 1)
    contested[: len(views)] &= apart_s[: len(views)] > LONGEST_DELAY_S
    bound_s += np.max(apart_s, axis=0, where=contested, initial=0)
    edges, dated = Edges(time_s - bound_s, time_s + bound_s), 2 * bound_s <= _sharp_s(views)
    return Flashes(edges, dated, each, agrees, findings)[np.argsort(time_s, kind="stable")]


def _sharp_s(views: Sequence[Recorder]) -> float:
    return max((view.sharp_s for view in views if len(view.flashes)), default=0)


def _grouped(trains: Sequence[Edges]) -> Edges:
    """(r, n) each train's edge of each flash; NaN for none."""
    intervals_s = np.diff(max(trains, key=len).late_s)
    within_s = np.median(intervals_s) / 4 if len(intervals_s) else LONGEST_DELAY_S
    known_s, each_s = np.empty((2, 0)), np.full((2, len(trains), sum(map(len, trains))), np.nan)
    for n, train in enumerate(trains):
        bounds_s = np.array([train.early_s, train.late_s])
        i, j = coinciding(Edges(*known_s), train, float(within_s))
        count, known_s = known_s.shape[1], np.c_[known_s, np.delete(bounds_s, j, axis=1)]
        each_s[:, n, i], each_s[:, n, count : known_s.shape[1]] = bounds_s[:, j], known_s[:, count:]
    return Edges(*each_s[..., : known_s.shape[1]])


def _errors_s(
    each: Edges, sharp: Bools, views: Sequence[Recorder]
) -> tuple[Floats, tuple[Finding, ...]]:
    """Each recorder's standard error beyond its bounds, and a finding for each that is notable.

    Two cameras share what they differ by. What a camera and the triggers differ by is the camera's
    if it keeps the flashes in order, and otherwise the triggers' as far as every camera shows it.
    """
    bounds_s = np.where(sharp, [each.early_s, each.late_s], np.nan)
    lamps = [Edges(*bounds_s[:, n]) for n in range(len(views))]
    triggers = Edges(*np.fmax.reduce(bounds_s[:, len(views) :], axis=1, initial=np.nan))
    mutual_s = [[_scatter_s(one, other) for other in lamps if other is not one] for one in lamps]
    errors_s = np.nan_to_num(np.fmin.reduce(mutual_s, axis=1, initial=np.nan)) / np.sqrt(2)
    apart_s = np.array([_scatter_s(triggers, lamp) for lamp in lamps])
    in_order = np.array([s > NOTABLE_SCATTER_S for s in apart_s])
    for n in np.flatnonzero(in_order).tolist():
        in_order[n] = _keeps_order(views[n], triggers, lamps[n])
    common = np.nansum(apart_s**2 - errors_s**2).clip(0) / max(np.isfinite(apart_s).sum(), 1)
    jitter_s = 0.0 if in_order.any() else float(np.sqrt(common))
    errors_s = np.where(np.isnan(apart_s), errors_s, np.sqrt((apart_s**2 - jitter_s**2).clip(0)))
    findings = [
        Finding(
            "lamp_misread",
            f"{view.title} times the lamp only to about {1e3 * error_s:.0f} ms. Its picture of "
            "the lamp may be overexposed, or the lamp may light slowly.",
        )
        for view, error_s, sure in zip(views, errors_s, in_order, strict=True)
        if sure or error_s > 2 * max(NOTABLE_SCATTER_S, jitter_s)
    ]
    if jitter_s > NOTABLE_SCATTER_S:
        text = f"The EEG's triggers jitter by about {1e3 * jitter_s:.0f} ms against the lamp."
        findings.append(Finding("trigger_jitter", text))
    return np.r_[errors_s, [jitter_s] * (len(sharp) - len(views))], tuple(findings)


def _scatter_s(first: Edges, second: Edges) -> float:
    """Between two recorders' edges of the same flashes, but for those that are plainly wrong."""
    both = np.abs(first.time_s - second.time_s) < 3 * LEAST_LOSS_S
    pairs = Anchors.of(first[both], second[both])
    if len(pairs) <= 3:
        return np.nan
    return min(excess_scatter_s(pairs, pairs.offset_s - s) for s in (0, pairs.offset_s.mean()))


def _keeps_order(view: Recorder, triggers: Edges, lamp: Edges) -> bool:
    """Whether a flash that is later within its field by the trigger is never earlier by the camera.

    However a camera distorts the lamp's level, a field that was lit for longer is no darker. So a
    misread lamp keeps this order, and triggers that jitter do not. The worst flash is left out.
    """
    late_s = lamp.time_s - triggers.time_s
    kept = np.argsort(np.abs(late_s - np.nanmedian(late_s)))[: np.isfinite(late_s).sum() - 1]
    pairs_s = np.array([triggers.time_s[kept], lamp.time_s[kept]])
    pairs_s -= view.time_s[nearest(view.time_s, pairs_s[0])]
    pairs_s = np.c_[pairs_s, pairs_s + view.period_s]  # the phase is circular
    trigger_s, lamp_s = pairs_s[:, np.argsort(pairs_s[1])]
    before = np.searchsorted(lamp_s, lamp_s - NOTABLE_SCATTER_S)
    latest_s = np.r_[-np.inf, np.maximum.accumulate(trigger_s)][before]
    return bool((latest_s - trigger_s).max() < 2 * triggers.half_width_s[kept].max())


def real_flashes(
    recorders: Sequence[Recorder], uncertain_s: Floats
) -> tuple[Flashes, tuple[Finding, ...]]:
    """Those of the task's lamp, and what each recorder lacks or has too much."""
    flashes = combine(recorders)
    time_s, has = flashes.edges.time_s, flashes.has
    views = [recorder for recorder in recorders if recorder.is_camera]
    watching = np.array([_watching(recorder, time_s) for recorder in recorders])
    filmed, triggered, watched, recorded = (
        part.sum(axis=0) > 0 for rows in (has, watching) for part in np.split(rows, [len(views)])
    )
    during, in_doubt = (intervals.contains(s, time_s) for s in (views[0].span_s, uncertain_s))
    seen_s = intervals.union(*(view.seen_s for view in views))
    in_sight = intervals.overlaps(seen_s, time_s - LONGEST_DELAY_S, time_s + LONGEST_DELAY_S)
    # No rhythm holds across a break.
    apart_s = time_s + np.ptp(time_s) * np.searchsorted(views[0].breaks_s, time_s)
    real = _with_room(flashes, apart_s, filmed, during & ~watched)
    real |= filmed & flashes.dated & in_doubt
    real[real] = _chained(apart_s[real], (triggered | (in_sight | in_doubt) & flashes.dated)[real])
    timed = [~intervals.contains(recorder.untimed_s, time_s) for recorder in recorders]
    flashes = replace(flashes, dated=flashes.dated & (has & timed).any(axis=0))
    findings = list(flashes.findings)
    for kind, chosen, text in (
        ("false_flash", filmed & ~real, "A light out of rhythm: ignored."),
        ("stray_trigger", during & ~filmed & ~real, "An EEG trigger with no flash: ignored."),
        ("unfilmed_flash", real & ~filmed, "A flash that no camera could see: timed by the EEG."),
        ("lost_trigger", real & recorded & ~triggered, "No trigger here: the clock stands in."),
    ):
        findings += [Finding(kind, text, at_s, at_s) for at_s in time_s[chosen].tolist()]
    if len(recorders) > len(views) and (outside_s := time_s[real & ~recorded].tolist()):
        text = f"No EEG can be placed at {len(outside_s)} of {real.sum()} flashes."
        findings.append(Finding("outside_eeg", text, outside_s[0], outside_s[-1]))
    sure = real & ~in_doubt
    return flashes[real], (*findings, *_faults(flashes[sure], recorders, watching[:, sure]))


def _watching(recorder: Recorder, time_s: Floats) -> Bools:
    """Whether it would have recorded a flash at each time."""
    lit_s = max(np.nan_to_num(recorder.flash_width_s) / 2, recorder.period_s)
    return intervals.overlaps(recorder.watched_s, time_s, time_s + lit_s)


def _with_room(flashes: Flashes, time_s: Floats, filmed: Bools, unwatched: Bools) -> Bools:
    """The flashes that two recorders have, or that leave room and that no camera saw dark."""
    dated = flashes.dated
    real = dated & (flashes.agrees.sum(axis=0) > 1)
    real = real if real.sum() > 2 else dated & filmed  # a lone camera has nothing to confirm it
    if real.sum() <= 2:
        return filmed
    shortest_s = IN_RHYTHM * np.quantile(np.diff(time_s[real]), 0.05)
    leeway_s = flashes.edges.half_width_s * (flashes.agrees == flashes.has).all(axis=0)
    for candidates in (filmed & dated, ~filmed & unwatched, filmed):  # the surer first
        room_s = np.abs(time_s[real][nearest(time_s[real], time_s)] - time_s) + leeway_s
        real = real | (candidates & (room_s > shortest_s))
    return real


def _chained(time_s: Floats, attended: Bools) -> Bools:
    """The flashes with a trigger, or dated with the marker in sight, and those in their rhythm.

    A chessboard that passes the lamp's place flashes too, and in every camera at once.
    """
    intervals_s = np.diff(time_s)
    if not len(usual_s := intervals_s[attended[:-1] & attended[1:]]):
        return np.ones_like(attended)
    rhythm_s = np.quantile(usual_s, [0.05, 0.95]) * [IN_RHYTHM, 1 / IN_RHYTHM]
    chain = np.cumsum(np.r_[0, ~intervals.contains(rhythm_s, intervals_s)])
    return np.isin(chain, chain[attended])


def _faults(flashes: Flashes, recorders: Sequence[Recorder], watching: Bools) -> Iterator[Finding]:
    time_s = flashes.edges.time_s
    for n, recorder in enumerate(recorders):
        if not len(recorder.flashes):
            text = f"{recorder.title} does not see the lamp, and follows the marker's moves."
            yield Finding("no_lamp", text)
        elif recorder.is_camera and (dark_s := time_s[watching[n] & ~flashes.has[n]].tolist()):
            text = f"{recorder.title} shows a dark lamp at {len(dark_s)} of the flashes."
            yield Finding("covered_lamp", text, dark_s[0], dark_s[-1])
        late_s = flashes.each.time_s[n] - time_s
        outvoted = ~flashes.agrees[n] & (np.abs(late_s) > LEAST_LOSS_S)
        for k in np.flatnonzero(outvoted & (flashes.agrees.sum(axis=0) > 1)):
            text = f"{recorder.title} has this flash {1e3 * late_s[k]:+.0f} ms from the others."
            yield Finding("outvoted", text, time_s[k], time_s[k])
