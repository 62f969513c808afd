"""Bring subjects with different caps, hands and epochs onto one montage and one time axis."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from pollex.arrays import Floats
from pollex.eeg.channels import GAZE
from pollex.eeg.results import Averages, Estimate, Responses
from pollex.eeg.scalp import (
    MIN_SPLINE_CHANNELS,
    STAND_IN_DEG,
    Scalp,
    angles_deg,
    mirrored,
    spline_matrix,
    standard_directions,
)

SAME_PLACE_DEG = 3.0
KEPT_SHARE = 0.75  # of the most frequent montage
COVERED_DEG = 35.0  # farther from every electrode, a spline invents more than it interpolates


@dataclass(frozen=True)
class Mapped:
    averages: dict[str, Averages]  # on the group's channels; empty if that cannot be done
    estimates: tuple[Estimate, ...]
    note: str


def common_scalp(scalps: Sequence[Scalp], hands: Sequence[str]) -> Scalp:
    """The most frequent montage, less any channel that some usable subject cannot supply."""
    montages = list(map(_as_for_a_right_hand, scalps, hands))
    counts = Counter(frozenset(montage.channels) for montage in montages)
    model = max(montages, key=lambda x: (x.placed, counts[frozenset(x.channels)], len(x.channels)))
    if not model.placed:
        return model
    kept = np.ones(len(model.channels), dtype=bool)
    fewest = KEPT_SHARE * len(kept) if len(kept) >= MIN_SPLINE_CHANNELS else min(len(kept), 3)
    for scalp, hand in zip(scalps, hands, strict=True):
        reach_deg = COVERED_DEG if len(scalp.channels) >= MIN_SPLINE_CHANNELS else SAME_PLACE_DEG
        supplied = _apart_deg(scalp, hand, model).min(axis=1) <= reach_deg
        # One small cap must not cost the group its maps: that subject stays out instead.
        if (kept & supplied).sum() >= fewest:
            kept &= supplied
    return Scalp(tuple(np.array(model.channels)[kept].tolist()), model.directions[kept])


def onto(
    responses: Responses,
    estimates: Sequence[Estimate],
    hand: str,
    group: Scalp,
    sites: tuple[str, ...],
) -> Mapped:
    """A subject's averages and estimates on the group's channels, mirrored for a left hand."""
    own = responses.scalp
    if not (own.placed and group.placed):
        if hand == "left" or not set(group.channels) <= set(own.channels):
            return Mapped({}, (), "its channels' places are unknown, so they cannot be matched")
        apart_deg = np.where(np.equal.outer(group.channels, own.channels), 0.0, np.inf)
    else:
        apart_deg = _apart_deg(own, hand, group)
    lacking = apart_deg.min(axis=1) > SAME_PLACE_DEG
    matrix = np.eye(len(own.channels), dtype=np.float32)[apart_deg.argmin(axis=1)]
    if lacking.any():
        if len(own.channels) < MIN_SPLINE_CHANNELS or apart_deg.min(axis=1).max() > COVERED_DEG:
            return Mapped({}, (), "its cap does not cover the group's montage")
        matrix[lacking] = spline_matrix(_directions(own, hand), group.directions[lacking])

    averages = {
        name: replace(each, channels=group.channels, mean=_mixed(matrix, each.mean), margin=None)
        for name, each in responses.averages.items()
        if name not in ("spectrogram", "lrp")
    }
    averages |= {name: each for name, each in responses.averages.items() if name == "lrp"}
    maps = responses.averages["spectrogram"]
    rows = [group.channels.index(site) for site in sites]
    site_deg = apart_deg[np.ix_(rows, [own.channels.index(name) for name in maps.channels])]
    if site_deg.min(axis=1).max() <= STAND_IN_DEG:
        mean = maps.mean[:, site_deg.argmin(axis=1)]
        averages["spectrogram"] = replace(maps, channels=sites, mean=mean)
    notes = ["mirrored"] * (hand == "left") + [
        f"{lacking.sum()} of the channels interpolated"
    ] * int(lacking.any())
    moved = tuple(_estimate_onto(each, matrix, hand) for each in estimates)
    return Mapped(averages, moved, ", ".join(notes))


def on_common_axes(subjects: Mapping[str, Averages]) -> dict[str, Averages]:
    """Cut to the times and frequencies that all subjects have."""
    times_s = reduce(np.intersect1d, [each.times_s for each in subjects.values()])
    spectra = [each.frequencies_hz for each in subjects.values() if each.frequencies_hz is not None]
    hz = min(spectra, key=len, default=None)
    cut = {}
    for subject, each in subjects.items():
        first = int(np.searchsorted(each.times_s, times_s[0]))
        mean = each.mean[..., first : first + len(times_s)]
        mean = mean if hz is None else mean[:, :, : len(hz)]
        cut[subject] = replace(each, times_s=times_s, mean=mean, frequencies_hz=hz)
    return cut


def _as_for_a_right_hand(scalp: Scalp, hand: str) -> Scalp:
    """A few electrodes around C4 stand for their mirror images around C3."""
    standard = standard_directions()
    if hand != "left" or not set(scalp.channels) <= set(standard):
        return scalp
    directions = mirrored(scalp.directions)
    apart_deg = angles_deg(directions, np.array(list(standard.values())))
    names = np.array(list(standard))[apart_deg.argmin(axis=1)].tolist()
    return scalp if set(names) == set(scalp.channels) else Scalp(tuple(names), directions)


def _estimate_onto(estimate: Estimate, matrix: Floats, hand: str) -> Estimate:
    if estimate.measure == "reaction_s":
        return estimate
    eyes = dict(estimate.eyes)
    if hand == "left" and estimate.measure == "potential" and GAZE in eyes:
        eyes[GAZE] = -eyes[GAZE]
    return replace(estimate, values=_mixed(matrix, estimate.values), eyes=eyes)


def _mixed(matrix: Floats, mean: Floats) -> Floats:
    """A flat channel, such as the reference, has no percent change. That must not spread."""
    unknown = abs(matrix) @ np.isnan(mean) > 0
    return np.where(unknown, np.nan, matrix @ np.nan_to_num(mean))


def _directions(scalp: Scalp, hand: str) -> Floats:
    return mirrored(scalp.directions) if hand == "left" else scalp.directions


def _apart_deg(scalp: Scalp, hand: str, group: Scalp) -> Floats:
    return angles_deg(group.directions, _directions(scalp, hand))
