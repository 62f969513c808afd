"""One list of flashes from all recorders: each narrows the others' bounds, and none is dropped."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.findings import Finding
from pollex.pulses.edges import Edges, nearest
from pollex.sync.view import SHARP_PERIODS, View, within

CAMERAS_AGREE_S = 0.003  # by which bounds may miss each other
TRIGGER_AGREES_S = 0.008
SAME_TRIGGER_S = 0.15  # a trigger further from a flash is a stray
SAME_FLASH_S = 0.5  # edges further apart are two flashes
IN_RHYTHM = 0.7  # of the short intervals: no real flash comes sooner after another
FALSE_FLASH = "There is a light that no other recorder saw, out of rhythm: ignored."
STRAY_TRIGGER = "There is an EEG trigger with no flash: ignored."
UNFILMED_FLASH = "There is a flash that no camera could see: timed by the EEG."


@dataclass(frozen=True)
class Sightings:
    """Flashes, and which edge of each recorder belongs to each."""

    edges: Edges
    index: Ints  # (recorders, n); -1 where that recorder has none

    def __getitem__(self, which: Bools | Ints) -> "Sightings":
        return Sightings(self.edges[which], self.index[:, which])


def filmed(views: tuple[View, View]) -> Sightings:
    """Every flash that either camera saw."""
    own = Sightings(views[0].flashes, np.arange(len(views[0].flashes))[None])
    intervals_s = np.diff(max((view.flashes.late_s for view in views), key=len))
    within_s = min(SAME_FLASH_S, np.median(intervals_s) / 3) if len(intervals_s) else SAME_FLASH_S
    return _merged(own, views[1].flashes, within_s, _by_both_cameras)


def is_sharp(edges: Edges, views: tuple[View, View]) -> Bools:
    """Whether the bounds are narrow enough to date a flash."""
    period_s = max(view.period_s for view in views if len(view.flashes))
    return 2 * edges.half_s <= SHARP_PERIODS * period_s


def settle(
    views: tuple[View, View], uncertain_s: Floats, triggers: Edges | None
) -> tuple[Sightings, tuple[Finding, ...]]:
    """Add the EEG's triggers, and leave out what is no flash."""
    seen = filmed(views)
    if triggers is not None:
        seen = _merged(seen, triggers, SAME_TRIGGER_S, _by_film_and_trigger)
    time_s, witnesses = seen.edges.time_s, (seen.index >= 0).sum(axis=0)
    on_film = (seen.index[0] >= 0) | (seen.index[1] >= 0)
    fits = _in_rhythm(seen.edges, witnesses > 1, on_film) | (on_film & within(time_s, uncertain_s))
    width_s = max(np.nanmax([0.0, *(view.flash_width_s for view in views)]) / 2, views[0].period_s)
    watching = np.array([view.watches(time_s, time_s + width_s) for view in views])
    during = (time_s > views[0].time_s[0]) & (time_s < views[0].time_s[-1])
    real = (witnesses > 1) | (fits & (on_film | (during & ~watching.any(axis=0))))

    findings = (
        *_at_each("false_flash", FALSE_FLASH, time_s[on_film & ~real]),
        *_at_each("stray_trigger", STRAY_TRIGGER, time_s[during & ~on_film & ~real]),
        *_at_each("unfilmed_flash", UNFILMED_FLASH, time_s[real & ~on_film]),
    )
    for n, missed in enumerate(real & watching & (seen.index[:2] < 0)):
        if missed_s := time_s[missed & ~within(time_s, uncertain_s)].tolist():
            message = f"Camera {n + 1} shows a dark lamp at {len(missed_s)} of the flashes."
            findings += (Finding("covered_lamp", message, missed_s[0], missed_s[-1]),)
    return seen[real], findings


def _at_each(kind: str, message: str, time_s: Floats) -> list[Finding]:
    return [Finding(kind, message, at_s, at_s) for at_s in time_s.tolist()]


def _by_both_cameras(first: Edges, second: Edges) -> tuple[Floats, Floats]:
    """Where the cameras disagree the earlier is right: what covers a lamp can only delay it."""
    earlier = first.late_s < second.late_s
    bounds_s = np.where(earlier, [first.early_s, first.late_s], [second.early_s, second.late_s])
    return _common(first, second, CAMERAS_AGREE_S, bounds_s)


def _by_film_and_trigger(first: Edges, second: Edges) -> tuple[Floats, Floats]:
    """Where lamp and trigger disagree, the flash keeps the lamp's time and is that doubtful."""
    doubt_s = np.abs(second.time_s - first.time_s) + second.half_s
    return _common(first, second, TRIGGER_AGREES_S, first.time_s + np.array([-doubt_s, doubt_s]))


def _common(
    first: Edges, second: Edges, miss_s: float, otherwise_s: Floats
) -> tuple[Floats, Floats]:
    """The time that both allow, or the point between bounds that just miss each other."""
    early_s, late_s = (
        np.maximum(first.early_s, second.early_s),
        np.minimum(first.late_s, second.late_s),
    )
    middle_s = (early_s + late_s) / 2
    common_s = np.minimum(early_s, middle_s), np.maximum(late_s, middle_s)
    early_s, late_s = np.where(early_s - late_s < miss_s, common_s, otherwise_s)
    return early_s, late_s


def _merged(
    known: Sightings,
    new: Edges,
    within_s: float,
    combine: Callable[[Edges, Edges], tuple[Floats, Floats]],
) -> Sightings:
    """Add one more recorder's edges."""
    i, j = _partners(known.edges, new, within_s)
    early_s, late_s = known.edges.early_s.copy(), known.edges.late_s.copy()
    early_s[i], late_s[i] = combine(known.edges[i], new[j])
    alone = np.setdiff1d(np.arange(len(new)), j)
    index = np.full((len(known.index) + 1, len(early_s) + len(alone)), -1)
    index[:-1, : len(early_s)] = known.index
    index[-1, np.r_[i, len(early_s) + np.arange(len(alone))]] = np.r_[j, alone]
    edges = Edges(np.r_[early_s, new.early_s[alone]], np.r_[late_s, new.late_s[alone]])
    return Sightings(edges, index)[np.argsort(edges.time_s, kind="stable")]


def _partners(first: Edges, second: Edges, within_s: float) -> tuple[Ints, Ints]:
    """Pairs of edges, the closest first. Wide bounds are those of a flash before or after a gap."""
    if not len(first) or not len(second):
        return np.empty(0, int), np.empty(0, int)
    order = [np.argsort(edges.time_s) for edges in (first, second)]
    pairs = [
        (np.arange(len(own)), order[1 - n][nearest(other.time_s[order[1 - n]], at_s)])[:: 1 - 2 * n]
        for n, (own, other) in enumerate(((first, second), (second, first)))
        for at_s in (own.early_s, own.time_s, own.late_s)
    ]
    i, j = np.unique(np.concatenate(pairs, axis=1), axis=1)
    a, b = first[i], second[j]
    near = np.abs(a.time_s - b.time_s) - a.half_s - b.half_s < within_s
    apart_s = np.minimum(np.abs(a.early_s - b.early_s), np.abs(a.late_s - b.late_s))
    chosen: dict[int, int] = {}
    taken = set()
    for n in np.flatnonzero(near)[np.argsort(apart_s[near], kind="stable")]:
        if i[n] not in chosen and j[n] not in taken:
            chosen[i[n]] = j[n]
            taken.add(j[n])
    return np.array(list(chosen), int), np.array(list(chosen.values()), int)


def _in_rhythm(edges: Edges, confirmed: Bools, on_film: Bools) -> Bools:
    """Whether there is room for each flash between those that are surer than it."""
    fits = np.ones(len(edges), bool)
    intervals_s = np.diff(edges.time_s[confirmed])
    if len(intervals_s) < 2:
        return on_film
    shortest_s = IN_RHYTHM * np.quantile(intervals_s, 0.05)
    for judged, surer in ((on_film & ~confirmed, confirmed), (~on_film, on_film)):
        surer_s, time_s = edges.time_s[surer & fits], edges.time_s[judged]
        room_s = np.abs(surer_s[nearest(surer_s, time_s)] - time_s) + edges.half_s[judged]
        fits[judged] = room_s > shortest_s
    return fits
