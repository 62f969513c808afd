"""One steady frame for all of a subject's runs: other calibrations and the hand's drift undone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.findings import Finding
from pollex.motion.clusters import Clusters, find_clusters
from pollex.motion.registration import Constellation, register
from pollex.motion.rests import centres, rest_fields
from pollex.motion.results import Alignment, Motion
from pollex.motion.smoothing import bridged
from pollex.stereo.camera import Camera
from pollex.stereo.pose import Pose

MIN_REST_S = 0.2  # a briefer one is too unsettled to learn from
NOTABLE_DRIFT_MM = 4.0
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
    drifts_mm = np.split(clusters.drift_mm, np.cumsum([len(run.rests_mm) for run in runs])[:-1])
    alignments = []
    for run, pose, drift_mm in zip(runs, poses, drifts_mm, strict=True):
        every_mm = np.zeros((len(run.rests), 3))
        if len(drift_mm):
            every_mm[run.settled] = drift_mm
            every_mm = bridged(every_mm, run.settled)
        alignments.append(Alignment(pose.matrix, pose.translation_mm - every_mm))
        if (reach_mm := np.linalg.norm(every_mm, axis=1).max()) > NOTABLE_DRIFT_MM:
            message = (
                f"In {run.name} the hand drifts by up to {reach_mm:.0f} mm; the classes follow it."
            )
            findings.append(Finding("hand_drift", message))
    return alignments, clusters, findings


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
        clusters = _cluster([runs[row].rests_mm for row in rows], expected, apart_mm)
        names = [name for row in rows for name in labels[row]]
        first = runs[rows[0]]
        frames[key] = Constellation(
            first.name,
            clusters.centres_mm,
            _usual_labels(clusters, names),
            first.camera.pose.matrix,
        )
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


def _usual_labels(clusters: Clusters, names: Sequence[str | None]) -> list[str | None]:
    votes = [
        [name for name, member in zip(names, clusters.member, strict=True) if name and member == k]
        for k in range(len(clusters.centres_mm))
    ]
    return [max(given, key=given.count, default=None) for given in votes]
