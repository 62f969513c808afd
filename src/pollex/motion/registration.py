"""One steady frame for all of a subject's runs, whatever the cameras and the hand's drift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np
import scipy

from pollex.arrays import Bools, Floats, Ints
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.camera import Camera
from pollex.motion.clusters import Clusters, find_clusters
from pollex.motion.kinematics import in_views
from pollex.motion.results import Alignment, Motion
from pollex.motion.track import bridged, useful_views

MIN_REST_S = 0.2  # a briefer one is too unsettled to learn from
RISKY_SHARE = 0.5  # of the way between positions: after a larger shift, one may pass for another
FIT_SHARE = 0.2  # of the shortest side: how far matched positions may lie apart
SAME_VIEW_DEG = 30.0  # camera 1 still looks from about the same side
VIEW_SHARE = 0.1  # of that side: settles only the turn that positions in a line leave open

Labels = Sequence[str | None]


@dataclass(frozen=True)
class Recorded:
    """One run, as its subject's positions are learnt from it."""

    name: str
    motion: Motion
    camera: Camera | None = None  # camera 1 of the run's calibration
    session: str = ""
    labelled: tuple[int, ...] = ()  # rests that the user has named

    @cached_property
    def task(self) -> Bools:
        """(rests,) those that an answer to a flash left or reached, and the labelled ones.

        Where the hand lay during the set-up, or after it left, is no position.
        """
        rests = self.motion.rest_fields
        task = np.zeros(len(rests), bool)
        for moves in filter(None, self.motion.answers):
            task[moves.start : moves.stop + 1] = True
        task[list(self.labelled)] = True
        return task & (np.array(list(map(len, rests))) * self.motion.track.period_s >= MIN_REST_S)

    @cached_property
    def places(self) -> Floats:
        """(the task's rests, d)"""
        return medians(self.motion.path, self.motion.rest_fields)[self.task]

    @property
    def frame(self) -> object:
        """Equal for runs with the same coordinates. Cameras are taken to stand for a session."""
        if self.motion.views or self.camera is None:
            return self.session, self.motion.views
        return self.camera.pose.matrix.tobytes(), self.camera.pose.translation_mm.tobytes()


def medians(path: Floats, groups: Sequence[Ints]) -> Floats:
    """(groups, d) of those rows of an (n, d) path; NaN for a group with none."""
    unseen = np.full(path.shape[1], np.nan)
    return np.array([np.median(path[rows], axis=0) if len(rows) else unseen for rows in groups])


def in_common_coordinates(runs: Sequence[Recorded]) -> list[Recorded]:
    """Millimetres if every run has them; else the pixels of the cameras that all runs have."""
    if not any(run.motion.views for run in runs):
        return list(runs)
    own = [useful_views(run.motion.track, run.motion.in_task) for run in runs]
    common = [camera for camera in own[0] if all(camera in views for views in own)]
    return [
        replace(run, motion=in_views(run.motion, common or views[:1]))
        for run, views in zip(runs, own, strict=True)
    ]


def leading_motion(runs: Sequence[Recorded]) -> Motion:
    """Of the fullest run in the first one's frame, whose scale serves for all."""
    peers = [run for run in runs if run.frame == runs[0].frame]
    return max(peers, key=lambda run: run.task.sum()).motion


def align_runs(
    runs: Sequence[Recorded], labels: Sequence[Labels], expected: int
) -> tuple[list[Alignment], Clusters, list[Finding]]:
    """Each run's alignment, the clusters of all the task's rests in order, and what was found.

    Parameters
    ----------
    runs
        In common coordinates.
    labels
        For each run, the user's name for each of the task's rests, or None.
    expected
        The number of positions in the protocol.
    """
    maps, findings = _register_frames(runs, labels, expected)
    places = [run.places @ m[:-1, :-1].T + m[:-1, -1] for run, m in zip(runs, maps, strict=True)]
    clusters = _cluster(runs, places, expected)
    owner = np.repeat(np.arange(len(runs)), list(map(len, places)))
    alignments, lead = [], leading_motion(runs)
    for number, (run, affine) in enumerate(zip(runs, maps, strict=True)):
        drift = np.full((len(run.task), len(affine) - 1), np.nan if run.task.any() else 0.0)
        drift[run.task] = clusters.drift[owner == number]
        drift = bridged(drift)
        doubtful = np.flatnonzero(run.task)[clusters.doubtful[owner == number]].tolist()
        shift = affine[:-1, -1] - drift
        alignments.append(Alignment(run.motion.views, affine[:-1, :-1], shift, tuple(doubtful)))
        if (far := np.linalg.norm(drift, axis=1).max()) > lead.least:
            message = (
                f"In {run.name} the hand drifts by up to {far:.0f} {lead.unit}; "
                "the classes follow it."
            )
            findings.append(Finding("hand_drift", message))
    return alignments, clusters, [*findings, *_hand_shifts(runs, clusters)]


def _cluster(runs: Sequence[Recorded], places: Sequence[Floats], expected: int) -> Clusters:
    run = np.repeat(np.arange(len(places)), list(map(len, places)))
    return find_clusters(np.vstack(places), run, expected, leading_motion(runs).least)


def _hand_shifts(runs: Sequence[Recorded], clusters: Clusters) -> list[Finding]:
    risky = RISKY_SHARE * scipy.spatial.distance.pdist(clusters.centres).min(initial=np.inf)
    rests = [(run, rest) for run in runs for rest in np.flatnonzero(run.task)]
    shifts = np.linalg.norm(np.diff(clusters.drift, axis=0), axis=1)
    return [
        Finding(
            "hand_shifted",
            f"The hand has shifted by {shift:.0f} {run.motion.unit} at "
            f"{run.motion.track.time_s[run.motion.rest_fields[rest][0]]:.0f} s of {run.name}, "
            "and the classes with it: check the trials there.",
        )
        for (run, rest), shift in zip(rests[1:], shifts, strict=True)
        if shift > risky
    ]


@dataclass(frozen=True)
class _Constellation:
    """The positions as they lie in one frame."""

    run: Recorded  # the first in that frame
    centres: Floats  # (k, d)
    labels: Labels  # of each centre
    scatter: float


def _register_frames(
    runs: Sequence[Recorded], labels: Sequence[Labels], expected: int
) -> tuple[list[Floats], list[Finding]]:
    """For each run, the (d + 1, d + 1) affine map into the first run's frame."""
    same = np.eye(runs[0].motion.path.shape[1] + 1)
    if all(run.frame == runs[0].frame for run in runs):
        return [same] * len(runs), []
    frames = {}
    for key in dict.fromkeys(run.frame for run in runs):
        rows = [row for row, run in enumerate(runs) if run.frame == key]
        names = [name for row in rows for name in labels[row]]
        frames[key] = _constellation([runs[row] for row in rows], names, expected)
    fullest = max(frames.values(), key=lambda frame: len(frame.centres))
    maps = {key: same if own is fullest else _register(own, fullest) for key, own in frames.items()}
    findings = [
        Finding(
            "registered",
            f"{frame.run.name} has its own set-up of the cameras; "
            f"its positions were laid on {runs[0].name}.",
        )
        for frame in list(frames.values())[1:]
    ]
    return [np.linalg.inv(maps[runs[0].frame]) @ maps[run.frame] for run in runs], findings


def _constellation(runs: Sequence[Recorded], names: Labels, expected: int) -> _Constellation:
    """The positions of runs that share a frame: clustered, or as labelled if that is more."""
    places = [run.places for run in runs]
    if not names:
        return _Constellation(runs[0], places[0], [], 0.0)
    clusters = _cluster(runs, places, expected)
    given = list(dict.fromkeys(filter(None, names)))
    if len(given) > len(clusters.centres):
        rows = [np.flatnonzero([name == own for name in names]) for own in given]
        return _Constellation(runs[0], medians(np.vstack(places), rows), given, clusters.scatter)
    votes = [
        [name for name, member in zip(names, clusters.member, strict=True) if name and member == k]
        for k in range(len(clusters.centres))
    ]
    usual = [max(own, key=own.count, default=None) for own in votes]
    return _Constellation(runs[0], clusters.centres, usual, clusters.scatter)


def _register(moving: _Constellation, fixed: _Constellation) -> Floats:
    """The affine map that lays `moving` on `fixed`, which has at least as many positions.

    Three positions often form a triangle with two equal sides, which fits both ways round. Labels
    then decide, or else the one way in which camera 1 sees the hand much as before.
    """
    where = f"{moving.run.name} and {fixed.run.name} have different set-ups of the cameras, and"
    if len(moving.centres) < 2:
        raise PollexError(
            f"{moving.run.name}: it has another set-up of the cameras than {fixed.run.name}, and "
            "visits too few positions to match them. Name its rests in labels.csv, or skip it."
        )
    side = scipy.spatial.distance.pdist(fixed.centres).min()
    matches = [
        _lay(moving, fixed, list(order), side)
        for order in permutations(range(len(fixed.centres)), len(moving.centres))
        if all(
            label in (None, fixed.labels[to]) or not (fixed.labels[to] or label in fixed.labels)
            for label, to in zip(moving.labels, order, strict=True)
        )
    ]
    matches = [match for match in matches if match.misfit < FIT_SHARE * side + moving.scatter]
    if not matches:
        raise PollexError(
            f"{where} their positions do not have the same shape or labels. Check each run's "
            "calibration, its unit and labels.csv, or give the run a subject's folder of its own."
        )
    same_view = [match for match in matches if match.turn_deg < SAME_VIEW_DEG]
    if len(matches) == 1 and (same_view or not fixed.run.motion.views or any(moving.labels)):
        return matches[0].affine
    # A picture changes its shape with the point of view; millimetres must also fit as well.
    slack = np.inf if fixed.run.motion.views else FIT_SHARE * fixed.run.motion.least
    best = min(match.misfit for match in matches)
    if len(same_view) == 1 and same_view[0].misfit < best + slack + moving.scatter:
        return same_view[0].affine
    ways = " or by ".join(f"{match.turn_deg:.0f}°" for match in matches[:3])
    raise PollexError(
        f"{where} their positions match in more than one way, or only if turned: by {ways}. "
        "Name one rest at each position in labels.csv, in both runs."
    )


@dataclass(frozen=True)
class _Match:
    affine: Floats  # (d + 1, d + 1)
    misfit: float
    turn_deg: float  # of the hand as the cameras see it


def _lay(moving: _Constellation, fixed: _Constellation, order: list[int], side: float) -> _Match:
    """Millimetres by a rigid motion; each camera's pixels by a turn and a zoom."""
    source_centre, target_centre = moving.centres.mean(axis=0), fixed.centres[order].mean(axis=0)
    source, target = moving.centres - source_centre, fixed.centres[order] - target_centre
    affine = np.eye(source.shape[1] + 1)
    if moving.run.camera and fixed.run.camera and not fixed.run.motion.views:
        axes, fixed_axes = moving.run.camera.pose.matrix, fixed.run.camera.pose.matrix
        weight = VIEW_SHARE * side
        rotation = scipy.spatial.transform.Rotation.align_vectors(
            [*target, *weight * fixed_axes], [*source, *weight * axes]
        )
        affine[:3, :3] = rotation[0].as_matrix()
        turn = scipy.spatial.transform.Rotation.from_matrix(
            fixed_axes @ affine[:3, :3] @ axes.T
        ).magnitude()
    else:
        before, after = (xy[:, ::2] + 1j * xy[:, 1::2] for xy in (source, target))
        factors = np.sum(before.conj() * after, axis=0) / np.sum(np.abs(before) ** 2, axis=0)
        quarter_turn = np.array([[0, -1], [1, 0]])
        affine[:-1, :-1] = np.kron(np.diag(factors.real), np.eye(2))
        affine[:-1, :-1] += np.kron(np.diag(factors.imag), quarter_turn)
        turn = np.abs(np.angle(factors)).max()
    affine[:-1, -1] = target_centre - affine[:-1, :-1] @ source_centre
    misfit = np.linalg.norm(source @ affine[:-1, :-1].T - target, axis=1).max()
    return _Match(affine, float(misfit), float(np.degrees(turn)))
