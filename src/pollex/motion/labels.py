"""labels.csv: rests that the user has named."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.config.settings import MAX_POSITIONS
from pollex.errors import PollexError
from pollex.motion.results import Motion
from pollex.tables import numbers, read_table

GRAZE_SHARE = 0.25  # of a move, that a label's rounded end may reach into
PAST_END_S = 1.0
CRISP = 0.9  # a rest with a lower largest membership may lie between classes
FAR_OVER_USUAL = 3.0  # times the median distance from a class's centre; at most two least moves
FAR_SHARE = 0.75  # of the way from its class to the nearest other
CLOCK_HINT = (
    "Use the times of positions.csv or the report: a video player's differ after dropped frames."
)


@dataclass(frozen=True)
class Label:
    where: str  # file and line, for messages
    start_s: float
    end_s: float
    position: str
    weight: float | None


def read_labels(path: Path, run: str) -> list[Label]:
    """The rows of a labels.csv. `run` names its folder in messages."""
    table = read_table(path, ("start_s", "end_s", "position"), ("weight",))
    weighted = table["weight"] != ""
    table.loc[~weighted, "weight"] = "1"
    start_s, end_s, weights = (
        numbers(table, name, path) for name in ("start_s", "end_s", "weight")
    )
    labels = []
    for row, (line, position) in enumerate(table["position"].items()):
        where = f"{run}/{path.name}, line {line}"
        if not position:
            raise PollexError(f"{where}: the position is empty. Name it, or remove the row.")
        if not end_s[row] > start_s[row]:
            raise PollexError(f"{where}: end_s is not after start_s. Correct the times.")
        if not 0 <= weights[row] <= 1:
            raise PollexError(f"{where}: the weight is {weights[row]:g}. Give one from 0 to 1.")
        weight = float(weights[row]) if weighted[line] else None
        labels.append(Label(where, start_s[row], end_s[row], " ".join(position.split()), weight))
    return labels


def one_spelling(
    labels: Mapping[str, list[Label]],
) -> tuple[tuple[str, ...], dict[str, list[Label]]]:
    """The classes, and each run's labels with "Left" and "left" spelt as most rows have it."""
    typed = [label.position for rows in labels.values() for label in rows]
    usual = {name.casefold(): name for name in sorted(sorted(set(typed)), key=typed.count)}
    classes = tuple(sorted(usual.values()))
    if typed and not 2 <= len(classes) <= MAX_POSITIONS:
        raise PollexError(
            f"the labels name {len(classes)} position(s): {', '.join(classes[:12])}. "
            f"Label rests at each position, and use 2 to {MAX_POSITIONS} names."
        )
    return classes, {
        run: [replace(label, position=usual[label.position.casefold()]) for label in rows]
        for run, rows in labels.items()
    }


def memberships(labels: Sequence[Label], motion: Motion, classes: Sequence[str]) -> Floats:
    """(n, k) each field's share in each of the `classes`, by a run's `labels` and `motion`.

    A row sums to 1, or to 0 where no label holds a measured rest.
    """
    weights = np.zeros((len(motion.rest), len(classes)))
    unweighted = np.full(len(motion.rest), -1)  # the label with no weight that covers each field
    for index, label in enumerate(labels):
        fields = _fields(label, motion)
        for other in np.unique(unweighted[fields]) if label.weight is None else ():
            if other >= 0 and labels[other].position != label.position:
                raise PollexError(
                    f"{label.where} says {label.position} where {labels[other].where} says "
                    f"{labels[other].position}. Remove one, or give each a weight."
                )
        if label.weight is None:
            unweighted[fields] = index
        column = classes.index(label.position)
        weight = 1.0 if label.weight is None else label.weight
        weights[fields, column] = np.maximum(weights[fields, column], weight)
    total = weights.sum(axis=1, keepdims=True)
    return np.divide(weights, total, out=weights, where=total > 0)


def crisp_places(
    labels: Sequence[Label], motion: Motion, shares: Floats, path: Floats
) -> list[tuple[Label, Floats]]:
    """Each label that is not fuzzy, with the place where the marker then lay.

    `shares` is `memberships` of these `labels` and `motion`, and `path` is the aligned one.
    """
    places = []
    for label in labels:
        fields = _fields(label, motion)
        weighty = label.weight is None or label.weight >= CRISP
        if len(fields) and weighty and shares[fields].max(axis=1).mean() >= CRISP:
            places.append((label, np.median(path[fields], axis=0)))
    return places


def check_agreement(places: Sequence[tuple[Label, Floats]], least: float, unit: str) -> None:
    """Refuse a label that contradicts its class's other rests, and two names for one place.

    `places` is from `crisp_places`; `least` is the least move, in `unit`.
    """
    names = np.array([label.position for label, _ in places])
    points = np.array([place for _, place in places])
    centres = {name: _most_central(points[names == name]) for name in dict.fromkeys(names)}
    _refuse_far_rests(places, centres, least, unit)
    # The name with the fewest rows is the likely slip.
    for label, _ in sorted(places, key=lambda place: np.sum(names == place[0].position)):
        other, way = _nearest_other(centres[label.position], label, centres)
        if way < least:
            raise PollexError(
                f"{label.where}: {label.position} lies at the same place as {other}. "
                f"Correct its name or its times. {CLOCK_HINT}"
            )


def _refuse_far_rests(
    places: Sequence[tuple[Label, Floats]], centres: Mapping[str, Floats], least: float, unit: str
) -> None:
    offs = [np.linalg.norm(place - centres[label.position]) for label, place in places]
    for (label, place), off in zip(places, offs, strict=True):
        if off <= max(least, min(FAR_OVER_USUAL * np.median(offs), 2 * least)):
            continue
        other, to_other = _nearest_other(place, label, centres)
        _, way = _nearest_other(centres[label.position], label, centres)
        if to_other < off / 2 or off > FAR_SHARE * way:
            near = f", and nearer to {other}" if to_other < off else ""
            raise PollexError(
                f"{label.where}: this rest lies {off:.0f} {unit} from the other rests named "
                f"{label.position}{near}. Correct its name or its times. {CLOCK_HINT}"
            )


def _nearest_other(place: Floats, label: Label, centres: Mapping[str, Floats]) -> tuple[str, float]:
    """The class nearest to a place, other than the label's own, and how far it is."""
    others = [
        (name, float(np.linalg.norm(place - centre)))
        for name, centre in centres.items()
        if name != label.position
    ]
    return min(others, key=lambda other: other[1], default=("", np.inf))


def _most_central(points: Floats) -> Floats:
    """The mean of the nearer half around the most central place: a wrong row does not pull it."""
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    order = distances[distances.sum(axis=1).argmin()].argsort(kind="stable")
    return points[order[: (len(order) + 1) // 2]].mean(axis=0)


def _fields(label: Label, motion: Motion) -> Ints:
    """The measured, resting fields under a label, which must lie within one rest."""
    time_s = motion.track.time_s
    if label.start_s > time_s[-1] or label.end_s < 0 or label.end_s > 2 * time_s[-1] + PAST_END_S:
        raise PollexError(
            f"{label.where}: {label.start_s:g} to {label.end_s:g} s lies outside the video, "
            f"which ends at {time_s[-1]:.1f} s. Give the times in seconds."
        )
    for move in motion.moves:
        overlap_s = min(label.end_s, move.offset_s) - max(label.start_s, move.onset_s)
        across = label.start_s < move.onset_s and label.end_s > move.offset_s
        if across or (not move.hidden and overlap_s > GRAZE_SHARE * (move.offset_s - move.onset_s)):
            raise PollexError(
                f"{label.where}: {label.start_s:g} to {label.end_s:g} s spans the move from "
                f"{move.onset_s:.2f} to {move.offset_s:.2f} s. {CLOCK_HINT}"
            )
    fields = np.arange(*np.searchsorted(time_s, [label.start_s, label.end_s + 1e-9]))
    return fields[(motion.rest[fields] >= 0) & motion.track.seen[fields]]
