"""One classifier for each subject: from its labels, from its clustered rests, or applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.classify.examples import Examples
from pollex.classify.model import UNDECIDED, Model, train_model
from pollex.config.classifier import ClassifierSettings
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.motion.alignment import Recorded, align_runs
from pollex.motion.clusters import STRAY, Clusters
from pollex.motion.labels import Label, check_agreement, crisp_places, memberships, one_spelling
from pollex.motion.results import Alignment, Layout

MAX_STRAY_SHARE = 0.2
LEFT_OF_MM = 2.0  # positions less far apart across camera 1's picture have no clear order


@dataclass(frozen=True)
class Training:
    model: Model
    examples: Examples
    layout: Layout


def train(
    runs: Sequence[Recorded],
    labels: Mapping[str, list[Label]],
    names: Sequence[str],
    apart_mm: float,
    settings: ClassifierSettings,
) -> Training:
    """Learn the positions. `names` serve where there are no labels, left to right in camera 1."""
    if not any(run.settled.any() for run in runs):
        raise PollexError("the marker never rests. Check in the videos that it is the thumb's.")
    classes, labels = one_spelling(labels)
    if classes:
        return _from_labels(runs, labels, classes, len(names), apart_mm, settings)
    return _from_clusters(runs, names, apart_mm, settings)


def apply_model(runs: Sequence[Recorded], model: Model, source: str) -> Training:
    """Take a model as it is, if the rests of every run fall inside its classes."""
    members = [model.assign(run.rests_mm) for run in runs]
    for run, member in zip(runs, members, strict=True):
        outside = np.sum(member == UNDECIDED)
        excused = 1 if len(member) > 2 else 0  # or one half-way rest would condemn a short run
        if outside > max(MAX_STRAY_SHARE * len(member), excused):
            raise PollexError(
                f"{source} does not fit {run.name}: {outside} of {len(member)} rests lie outside "
                "its classes. It needs the same calibration and the hand at the same place; "
                "remove classifier.model to train on this subject."
            )
    alignments = [run.unaligned for run in runs]
    shares = _rest_memberships(runs, np.concatenate(members), len(model.classes))
    examples = _examples(runs, alignments, shares, model.classes, labelled=False)
    return _finish(runs, alignments, examples, model, "model", [])


def _from_labels(
    runs: Sequence[Recorded],
    labels: Mapping[str, list[Label]],
    classes: tuple[str, ...],
    expected: int,
    apart_mm: float,
    settings: ClassifierSettings,
) -> Training:
    shares = [memberships(labels.get(run.name, []), run.motion, classes) for run in runs]
    named = [_rest_labels(run, share, classes) for run, share in zip(runs, shares, strict=True)]
    alignments, clusters, findings = align_runs(runs, named, max(expected, len(classes)), apart_mm)
    places = [
        place
        for run, share, alignment in zip(runs, shares, alignments, strict=True)
        for place in crisp_places(
            labels.get(run.name, []), run.motion, share, alignment.apply(run.motion)
        )
    ]
    check_agreement(places, apart_mm)
    if len(clusters.centres_mm) > len(classes):
        message = "The thumb rests at a position that no label names; its trials are uncertain."
        findings.append(Finding("position_unlabelled", message))
    examples = _examples(runs, alignments, shares, classes, labelled=True)
    model = _trained(examples, clusters, settings)
    return _finish(runs, alignments, examples, model, "labels", findings)


def _from_clusters(
    runs: Sequence[Recorded], names: Sequence[str], apart_mm: float, settings: ClassifierSettings
) -> Training:
    unnamed = [[None] * len(run.rests_mm) for run in runs]
    alignments, clusters, findings = align_runs(runs, unnamed, len(names), apart_mm)
    count, strays = len(clusters.centres_mm), np.sum(clusters.member == STRAY)
    scattered = clusters.stray_share > MAX_STRAY_SHARE and strays > len(names)
    if scattered or not 2 <= count <= len(names):
        raise PollexError(
            f"the rests do not form {len(names)} positions of two visits or more (rests: "
            f"{len(clusters.member)}, positions: {count}, rests elsewhere: {strays}). Name rests "
            "in labels.csv, or give as many names under positions as the protocol has."
        )
    camera = runs[0].camera
    across_px = camera.project(clusters.centres_mm)[:, 0]
    order = np.argsort(across_px)
    depth_mm = np.linalg.norm(clusters.centres_mm.mean(axis=0) - camera.centre_mm)
    naming = "order"
    if count < len(names):
        naming, names = "neutral", [f"P{number + 1}" for number in range(count)]
        message = f"Only {count} positions were visited twice or more. They have neutral names."
        findings.append(Finding("position_not_visited", message))
    elif np.diff(across_px[order]).min() * depth_mm / camera.matrix[0, 0] < LEFT_OF_MM:
        message = "Two positions lie one above or behind the other in camera 1: check their names."
        findings.append(Finding("order_unclear", message))
    member = np.where(clusters.member == STRAY, STRAY, np.argsort(order)[clusters.member])
    shares = _rest_memberships(runs, member, count)
    examples = _examples(runs, alignments, shares, tuple(names), labelled=False)
    model = _trained(examples, clusters, settings)
    return _finish(runs, alignments, examples, model, naming, findings)


def _trained(examples: Examples, clusters: Clusters, settings: ClassifierSettings) -> Model:
    """A few labelled rests cannot tell how widely the thumb lands; all rests together can."""
    least_mm = max(settings.min_scatter_mm, clusters.scatter_mm)
    return train_model(examples, settings.model_copy(update={"min_scatter_mm": least_mm}))


def _rest_labels(run: Recorded, shares: Floats, classes: Sequence[str]) -> list[str | None]:
    totals = [
        shares[rows].sum(axis=0) for rows, ok in zip(run.rests, run.settled, strict=True) if ok
    ]
    return [classes[total.argmax()] if total.any() else None for total in totals]


def _rest_memberships(runs: Sequence[Recorded], member: Ints, count: int) -> list[Floats]:
    """Each run's (n, k), from the class of every settled rest in order (negative for none)."""
    shares, classes = [], iter(member)
    for run in runs:
        shares.append(np.zeros((len(run.motion.rest), count)))
        for rest in np.flatnonzero(run.settled):
            if (own := next(classes)) >= 0:
                shares[-1][run.rests[rest], own] = 1
    return shares


def _examples(
    runs: Sequence[Recorded],
    alignments: Sequence[Alignment],
    shares: Sequence[Floats],
    classes: tuple[str, ...],
    *,
    labelled: bool,
) -> Examples:
    firsts = np.cumsum([0, *(len(run.rests) for run in runs)])
    every = Examples(
        np.vstack([a.apply(run.motion) for a, run in zip(alignments, runs, strict=True)]),
        np.vstack(shares),
        np.concatenate([run.motion.rest + first for run, first in zip(runs, firsts, strict=False)]),
        classes,
        labelled,
    )
    return every.select(every.memberships.sum(axis=1) > 0)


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
        centres_mm=model.centres,
        covariances_mm2=model.covariances,
        centres_px=runs[0].camera.project(model.centres),
        naming=naming,
        findings=(*findings, *model.findings),
        alignments={run.name: a for run, a in zip(runs, alignments, strict=True)},
    )
    return Training(model, examples, layout)
