"""A subject's positions: learnt from labels or clusters, and given to every resting field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from pollex.arrays import Floats, Ints
from pollex.classify.examples import UNDECIDED, Examples
from pollex.classify.model import Model, train_model
from pollex.config.classifier import ClassifierSettings
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.motion.clusters import STRAY, Clusters
from pollex.motion.kinematics import in_views
from pollex.motion.labels import Label, check_agreement, crisp_places, memberships, one_spelling
from pollex.motion.registration import (
    Recorded,
    align_runs,
    in_common_coordinates,
    leading_motion,
    medians,
)
from pollex.motion.results import XYZ, Alignment, Layout, Motion, Positions, Track
from pollex.motion.track import is_known, regress, useful_views

MAX_STRAY_SHARE = 0.2
MAX_UNSEEN_SHARE = 0.1  # of the task: with more, a whole position may have gone unseen
LEFT_OF_SHARE = 0.05  # of the longest side: positions nearer across the picture have no order
EDGE_S = 1.0  # of a rest, that tell where a move ended or began
LOOK = "Run pollex look on the run's folder to see what is tracked."


@dataclass(frozen=True)
class Training:
    model: Model
    examples: Examples
    layout: Layout


def learn_positions(
    runs: Sequence[Recorded],
    labels: Mapping[str, list[Label]],
    names: Sequence[str],
    settings: ClassifierSettings,
) -> Training:
    """Train one classifier on all of a subject's runs.

    Parameters
    ----------
    runs
        In time order.
    labels
        The rows of each run's labels.csv, by the run's name. With none, the rests are clustered.
    names
        For the clusters, from left to right in camera 1.
    settings
        The setting `classifier`.
    """
    runs = in_common_coordinates(runs)
    classes, labels = one_spelling(labels)
    if classes:
        return _from_labels(runs, labels, classes, len(names), settings)
    return _from_clusters(runs, names, settings)


def apply_model(runs: Sequence[Recorded], model: Model, source: str) -> Training:
    """Take a model as it is, if the task's rests of every run fall inside its classes.

    `source` names the model's file in messages.
    """
    runs = in_common_coordinates(runs)
    advice = (
        "It needs the same cameras and calibration, and the hand at the same place; "
        "remove classifier.model to train on this subject."
    )
    if (count := runs[0].motion.path.shape[1]) != model.centres.shape[1]:
        raise PollexError(
            f"{source} takes {model.centres.shape[1]} coordinates, but {runs[0].name} has {count} "
            f"in {runs[0].motion.unit}. {advice}"
        )
    members = [model.assign(run.places) for run in runs]
    for run, member in zip(runs, members, strict=True):
        outside = np.sum(member == UNDECIDED)
        excused = 1 if len(member) > 2 else 0  # or one half-way rest would condemn a short run
        if outside > max(MAX_STRAY_SHARE * len(member), excused):
            raise PollexError(
                f"{source} does not fit {run.name}: {outside} of {len(member)} rests lie outside "
                f"its classes. {advice}"
            )
    alignments = [
        Alignment(run.motion.views, np.eye(count), np.zeros((len(run.task), count))) for run in runs
    ]
    shares = _rest_memberships(runs, np.concatenate(members), len(model.classes))
    examples = _examples(runs, alignments, shares, model.classes, labelled=False)
    return _finish(runs, alignments, examples, model, "model", [])


def classify_rests(motion: Motion, alignment: Alignment, model: Model) -> Positions:
    """Let a subject's classifier label each resting field of a run, and both ends of each rest.

    `alignment` is the run's entry in the subject's `Layout`.
    """
    motion = in_views(motion, alignment.views)
    aligned, rests, track = alignment.apply(motion), motion.rest_fields, motion.track
    sure = (motion.rest >= 0) & ~np.isin(motion.rest, alignment.doubtful)
    resting = np.where(sure[:, None], aligned, np.nan)
    places, edge = medians(resting, rests), round(EDGE_S / track.period_s)
    table = pd.DataFrame(
        {
            "start_s": [track.time_s[0], *(move.offset_s for move in motion.moves)],
            "end_s": [*(move.onset_s for move in motion.moves), track.time_s[-1]],
            "position": model.label(places),
            "confidence": model.confidence(places),
        }
    )
    for name, part in (("arrival", slice(edge)), ("departure", slice(-edge, None))):
        ends = medians(resting, [rows[part] for rows in rests])
        table[name], table[f"{name}_confidence"] = model.label(ends), model.confidence(ends)
    centres = np.array([alignment.undo(model.centres, rest) for rest in range(len(rests))])
    places_px = np.array([_in_picture(motion, camera, centres) for camera in track.views_px])
    return Positions(model.label(resting), aligned, table, places, places_px)


def positions_table(track: Track, positions: Positions) -> pd.DataFrame:
    """A run's positions.csv: a row for each field."""
    first_px = next(iter(track.views_px.values()))
    return pd.DataFrame(
        {
            "time_s": track.time_s,
            **dict(zip(XYZ, track.xyz_mm.round(4).T, strict=True)),
            "reprojection_px": track.reprojection_px.round(3),
            "filled": track.filled.astype(int),
            "position": positions.position,
            **dict(zip(("x_px", "y_px"), first_px.round(3).T, strict=True)),
        }
    )


def _from_labels(
    runs: Sequence[Recorded],
    labels: Mapping[str, list[Label]],
    classes: tuple[str, ...],
    expected: int,
    settings: ClassifierSettings,
) -> Training:
    shares = [memberships(labels.get(run.name, []), run.motion, classes) for run in runs]
    runs = [
        replace(run, labelled=tuple(np.unique(run.motion.rest[share.any(axis=1)])))
        for run, share in zip(runs, shares, strict=True)
    ]
    _check_task(runs)
    named = [_rest_labels(run, share, classes) for run, share in zip(runs, shares, strict=True)]
    alignments, clusters, findings = align_runs(runs, named, max(expected, len(classes)))
    places = [
        place
        for run, share, alignment in zip(runs, shares, alignments, strict=True)
        for place in crisp_places(
            labels.get(run.name, []), run.motion, share, alignment.apply(run.motion)
        )
    ]
    lead = leading_motion(runs)
    check_agreement(places, lead.least, lead.unit)
    if len(clusters.centres) > len(classes):
        message = "The thumb rests at a position that no label names; its trials are uncertain."
        findings.append(Finding("position_unlabelled", message))
    examples = _examples(runs, alignments, shares, classes, labelled=True)
    model = _trained(examples, clusters, lead.per_mm, settings)
    return _finish(runs, alignments, examples, model, "labels", findings)


def _from_clusters(
    runs: Sequence[Recorded], names: Sequence[str], settings: ClassifierSettings
) -> Training:
    _check_task(runs)
    unnamed = [[None] * len(run.places) for run in runs]
    alignments, clusters, findings = align_runs(runs, unnamed, len(names))
    count, strays = len(clusters.centres), np.sum(clusters.member == STRAY)
    scattered = clusters.stray_share > MAX_STRAY_SHARE and strays > len(names)
    if scattered or not 2 <= count <= len(names):
        raise PollexError(
            f"the rests do not form {len(names)} positions of two visits or more (rests: "
            f"{len(clusters.member)}, positions: {count}, rests elsewhere: {strays}). "
            + (
                _tracking_fault(runs)
                or f"{LOOK} If that is the marker throughout, name rests in labels.csv, or give "
                "as many names under positions as the protocol has."
            )
        )
    centres_px = _in_first_camera(runs, alignments, clusters.centres)
    order, naming = np.argsort(centres_px[:, 0]), "order"
    if count < len(names):
        naming, names = "neutral", [f"P{number + 1}" for number in range(count)]
        message = f"Only {count} positions were seen twice or more. They have neutral names. "
        findings.append(Finding("position_not_visited", (message + _tracking_fault(runs)).strip()))
    elif (
        np.diff(centres_px[order, 0]).min()
        < LEFT_OF_SHARE * scipy.spatial.distance.pdist(centres_px).max()
    ):
        message = "Two positions lie one above or behind the other in camera 1: check their names."
        findings.append(Finding("order_unclear", message))
    member = np.where(clusters.member == STRAY, STRAY, np.argsort(order)[clusters.member])
    shares = _rest_memberships(runs, member, count)
    in_view = sum(
        share[is_known(next(iter(run.motion.track.views_px.values())))].sum(axis=0)
        for run, share in zip(runs, shares, strict=True)
    )
    if naming == "order" and not np.all(in_view):
        message = "Camera 1 never sees one of the positions, so their order is an estimate."
        findings.append(Finding("order_unclear", f"{message} Check their names."))
    examples = _examples(runs, alignments, shares, tuple(names), labelled=False)
    model = _trained(examples, clusters, leading_motion(runs).per_mm, settings)
    return _finish(runs, alignments, examples, model, naming, findings)


def _check_task(runs: Sequence[Recorded]) -> None:
    if not any(run.task.any() for run in runs):
        raise PollexError(
            "no move from one rest to another follows a flash. "
            + (_tracking_fault(runs) or f"Tracking may follow the wrong spot or lamp. {LOOK}")
        )


def _tracking_fault(runs: Sequence[Recorded]) -> str:
    """A sentence if the marker was lost so often that this explains any lack of positions."""
    unseen = [np.mean(~run.motion.track.seen[run.motion.in_task]) for run in runs]
    if max(unseen) <= MAX_UNSEEN_SHARE:
        return ""
    return (
        f"Tracking lost the marker in {max(unseen):.0%} of the task in "
        f"{runs[unseen.index(max(unseen))].name}, which is the likely cause. {LOOK}"
    )


def _trained(
    examples: Examples, clusters: Clusters, per_mm: float, settings: ClassifierSettings
) -> Model:
    """A few labelled rests cannot tell how widely the thumb lands; all rests together can."""
    lengths = {
        "min_scatter_mm": max(settings.min_scatter_mm * per_mm, clusters.scatter),
        "sigma_mm": settings.sigma_mm and settings.sigma_mm * per_mm,
    }
    return train_model(examples, settings.model_copy(update=lengths))


def _rest_labels(run: Recorded, shares: Floats, classes: Sequence[str]) -> list[str | None]:
    totals = [shares[run.motion.rest_fields[rest]].sum(axis=0) for rest in np.flatnonzero(run.task)]
    return [classes[total.argmax()] if total.any() else None for total in totals]


def _rest_memberships(runs: Sequence[Recorded], member: Ints, count: int) -> list[Floats]:
    """Each run's (n, k), from the class of each of the task's rests in order (negative: none)."""
    shares, classes = [], iter(member)
    for run in runs:
        shares.append(np.zeros((len(run.motion.rest), count)))
        for rest in np.flatnonzero(run.task):
            if (own := next(classes)) >= 0:
                shares[-1][run.motion.rest_fields[rest], own] = 1
    return shares


def _examples(
    runs: Sequence[Recorded],
    alignments: Sequence[Alignment],
    shares: Sequence[Floats],
    classes: tuple[str, ...],
    *,
    labelled: bool,
) -> Examples:
    firsts = np.cumsum([0, *(len(run.task) for run in runs)])
    every = Examples(
        np.vstack([a.apply(run.motion) for a, run in zip(alignments, runs, strict=True)]),
        np.vstack(shares),
        np.concatenate([run.motion.rest + first for run, first in zip(runs, firsts, strict=False)]),
        classes,
        labelled,
    )
    return every.select(every.memberships.sum(axis=1) > 0)


def _in_picture(motion: Motion, camera: str, points: Floats) -> Floats:
    """(..., 2) where (..., d) points of the run's own frame lie in a camera's picture."""
    return regress(motion.path, motion.track.views_px[camera], motion.in_task, points)


def _in_first_camera(
    runs: Sequence[Recorded], alignments: Sequence[Alignment], centres: Floats
) -> Floats:
    """(k, 2) in camera 1, in the first run that shows it the task; or else in the next camera."""
    _, camera, number = min(
        (not run.task.any(), camera, number)
        for number, run in enumerate(runs)
        for camera in useful_views(run.motion.track, run.motion.in_task)
    )
    run = runs[number]
    own = alignments[number].undo(centres, int(run.task.argmax()))
    if run.camera and run.camera.name == camera and run.motion.unit == "mm":
        return run.camera.project(own)
    return _in_picture(run.motion, camera, own)


def _finish(
    runs: Sequence[Recorded],
    alignments: Sequence[Alignment],
    examples: Examples,
    model: Model,
    naming: str,
    findings: Sequence[Finding],
) -> Training:
    layout = Layout(
        names=model.classes,
        centres=model.centres,
        covariances=model.covariances,
        centres_px=_in_first_camera(runs, alignments, model.centres),
        naming=naming,
        findings=(*findings, *model.findings),
        alignments={run.name: a for run, a in zip(runs, alignments, strict=True)},
    )
    return Training(model, examples, layout)
