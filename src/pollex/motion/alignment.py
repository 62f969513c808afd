"""One steady frame for all of a subject's runs: other calibrations and the hand's drift undone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.findings import Finding
from pollex.geometry.camera import Camera
from pollex.geometry.pose import Pose
from pollex.motion.clusters import Clusters, find_clusters, shortest_mm
from pollex.motion.registration import Constellation, register
from pollex.motion.rests import centres, rest_fields
from pollex.motion.results import Alignment, Motion
from pollex.motion.smoothing import bridged

MIN_REST_S = 0.2  # a briefer one is too unsettled to learn from
NOTABLE_DRIFT_MM = 4.0
RISKY_SHARE = 0.5  # of the way between positions: after a larger jolt, one may pass for another
SAME_FRAME = Pose(np.zeros(3), np.zeros(3))


@dataclass(frozen=True)
class Recorded:
    """One run, as training sees it."""

    name: str
    motion: Motion
    camera: Camera  # camera 1, in the frame of the run's calibration

    @cached_property
    def rests(self) -> list[Ints]:
        return rest_fields(self.motion)

    @cached_property
    def settled(self) -> Bools:
        """(rests,) seen for long enough."""
        return np.array(list(map(len, self.rests))) * self.motion.track.period_s >= MIN_REST_S

    @cached_property
    def rests_mm(self) -> Floats:
        """(settled rests, 3)"""
        return centres(self.motion.track.xyz_mm, self.rests)[self.settled]

    @property
    def unaligned(self) -> Alignment:
        return Alignment(np.eye(3), np.zeros((len(self.rests), 3)))


def align_runs(
    runs: Sequence[Recorded], labels: Sequence[Sequence[str | None]], expected: int, apart_mm: float
) -> tuple[list[Alignment], Clusters, list[Finding]]:
    """Each run's alignment, and the clusters of all settled rests in order.

    `labels` holds each run's names for its settled rests, where the user gave any.
    """
    poses, findings = _register_frames(runs, labels, expected, apart_mm)
    clusters = _cluster(
        [p.apply(r.rests_mm) for p, r in zip(poses, runs, strict=True)], expected, apart_mm
    )
    owner = np.repeat(np.arange(len(runs)), [len(run.rests_mm) for run in runs])
    alignments = []
    for number, (run, pose) in enumerate(zip(runs, poses, strict=True)):
        drift_mm = np.zeros((len(run.rests), 3))
        if run.settled.any():
            drift_mm[run.settled] = clusters.drift_mm[owner == number]
            drift_mm = bridged(drift_mm, run.settled)
        doubtful = np.flatnonzero(run.settled)[clusters.doubtful[owner == number]].tolist()
        alignments.append(Alignment(pose.matrix, pose.translation_mm - drift_mm, tuple(doubtful)))
        if (reach_mm := np.linalg.norm(drift_mm, axis=1).max()) > NOTABLE_DRIFT_MM:
            message = (
                f"In {run.name} the hand drifts by up to {reach_mm:.0f} mm; the classes follow it."
            )
            findings.append(Finding("hand_drift", message))
    return alignments, clusters, [*findings, *_jolts(runs, clusters)]


def _jolts(runs: Sequence[Recorded], clusters: Clusters) -> list[Finding]:
    if len(clusters.centres_mm) < 2:
        return []
    starts = [
        (run.name, run.motion.track.time_s[run.rests[rest][0]])
        for run in runs
        for rest in np.flatnonzero(run.settled)
    ]
    jolts_mm = np.linalg.norm(np.diff(clusters.drift_mm, axis=0), axis=1)
    return [
        Finding(
            "hand_shifted",
            f"The hand has shifted by {jolt_mm:.0f} mm at {start_s:.0f} s of {name}, and the "
            "classes with it: check the trials there.",
        )
        for (name, start_s), jolt_mm in zip(starts[1:], jolts_mm, strict=True)
        if jolt_mm > RISKY_SHARE * shortest_mm(clusters.centres_mm)
    ]


def _cluster(rests_mm: Sequence[Floats], expected: int, apart_mm: float) -> Clusters:
    run = np.repeat(np.arange(len(rests_mm)), list(map(len, rests_mm)))
    return find_clusters(np.vstack(rests_mm), run, expected, apart_mm)


def _register_frames(
    runs: Sequence[Recorded], labels: Sequence[Sequence[str | None]], expected: int, apart_mm: float
) -> tuple[list[Pose], list[Finding]]:
    """For each run, the rigid motion into the first run's frame."""
    keys = [
        run.camera.pose.matrix.tobytes() + run.camera.pose.translation_mm.tobytes() for run in runs
    ]
    if len(set(keys)) == 1:
        return [SAME_FRAME] * len(runs), []
    frames = {}
    for key in dict.fromkeys(keys):
        rows = [row for row, own in enumerate(keys) if own == key]
        names = [name for row in rows for name in labels[row]]
        frames[key] = _constellation([runs[row] for row in rows], names, expected, apart_mm)
    fullest = max(frames.values(), key=lambda frame: len(frame.centres_mm))
    poses = {k: SAME_FRAME if f is fullest else register(f, fullest) for k, f in frames.items()}
    findings = [
        Finding(
            "registered",
            f"{frame.run} has its own calibration; its positions were laid on {runs[0].name}.",
        )
        for frame in list(frames.values())[1:]
    ]
    return [poses[keys[0]].inverse().after(poses[key]) for key in keys], findings


def _constellation(
    runs: Sequence[Recorded], names: Sequence[str | None], expected: int, apart_mm: float
) -> Constellation:
    """The positions of runs that share a calibration: clustered, or as labelled if that is more."""
    rests_mm = [run.rests_mm for run in runs]
    clusters = _cluster(rests_mm, expected, apart_mm)
    centres_mm, labels = clusters.centres_mm, _usual_labels(clusters, names)
    given: list[str | None] = [name for name in dict.fromkeys(names) if name]
    if len(given) > len(labels):
        rows = [np.flatnonzero([name == own for name in names]) for own in given]
        centres_mm, labels = centres(np.vstack(rests_mm), rows), given
    view = runs[0].camera.pose.matrix
    return Constellation(runs[0].name, centres_mm, labels, view, clusters.scatter_mm)


def _usual_labels(clusters: Clusters, names: Sequence[str | None]) -> list[str | None]:
    votes = [
        [name for name, member in zip(names, clusters.member, strict=True) if name and member == k]
        for k in range(len(clusters.centres_mm))
    ]
    return [max(given, key=given.count, default=None) for given in votes]
