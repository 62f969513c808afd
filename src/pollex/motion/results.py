"""What the steps from a track to its trials hand on.

A *path* is the marker in the coordinates that there are: 3 in millimetres, or else x and y in
pixels for each of some cameras. Names without a unit are in the path's.
"""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from pollex import intervals
from pollex.arrays import Bools, Floats, Ints, Names, Table
from pollex.findings import Finding
from pollex.work import read_json, read_table, write_json, write_table

NAN = float("nan")
XYZ = ["x_mm", "y_mm", "z_mm"]
DECIMALS = 5  # in the CSV files
# Of trials.csv, with their types.
COLUMNS = {
    "trial": "int64",
    **dict.fromkeys(("status", "from_position", "to_position", "move"), "str"),
    **dict.fromkeys(("confidence", "pulse_s", "onset_s", "offset_s"), "float64"),
    **dict.fromkeys(("eeg_pulse_s", "eeg_onset_s", "reaction_s", "duration_s"), "float64"),
    **dict.fromkeys(("amplitude_mm", "path_mm", "peak_speed_mm_s", "rest_before_s"), "float64"),
    **dict.fromkeys(("previous_move", "corrected", "reason"), "str"),
    "views": "Int64",
    **dict.fromkeys(("eeg_file", "trigger"), "str"),
}
# A trial has the first of these that holds.
STATUSES = (
    "excluded",
    "timing_uncertain",
    "tracking_lost",
    "no_move",
    "multiple",
    "early",
    "uncertain",
    "ok",
)


@dataclass(frozen=True)
class Track:
    """The marker at each field of the first camera."""

    time_s: Floats  # (n,) evenly spaced
    xyz_mm: Floats  # (n, 3) in the frame of the run's calibration, not smoothed; NaN where unknown
    reprojection_px: Floats  # (n,)
    filled: Bools  # (n,) `xyz_mm` is interpolated across a short gap
    findings: tuple[Finding, ...] = ()
    views_px: dict[str, Floats] = field(default_factory=dict)  # by camera, (n, 2); NaN if unseen
    epipolar_px: Floats = field(
        default_factory=lambda: np.empty(0)
    )  # (n,) signed, from `triangulate`

    @property
    def period_s(self) -> float:
        return float(self.time_s[1] - self.time_s[0])

    @property
    def measured(self) -> Bools:
        """(n,) triangulated."""
        return ~np.isnan(self.xyz_mm[:, 0]) & ~self.filled

    @property
    def scaled(self) -> bool:
        """Whether any millimetres are known."""
        return bool(self.measured.any())

    @cached_property
    def seen(self) -> Bools:
        """(n,) measured by some camera."""
        return np.any([self.measured, *(~np.isnan(px[:, 0]) for px in self.views_px.values())], 0)


def task_fields(track: Track, windows_s: Floats) -> Bools:
    """(n,) the fields in the flashes' windows; all, if the marker is seen in none of those."""
    task = intervals.contains(windows_s, track.time_s)
    return task if track.seen[task].any() else np.ones_like(task)


@dataclass(frozen=True)
class Move:
    """One displacement of the marker. Where it is hidden, its times only bound it."""

    onset_s: float
    offset_s: float
    hidden: bool = False  # no camera saw its onset, its end and most of its middle
    views: int = 0  # cameras that did
    away_s: float = NAN  # when it had gone far enough to count
    amplitude_mm: float = NAN
    path_mm: float = NAN
    peak_speed_mm_s: float = NAN


@dataclass(frozen=True)
class Motion:
    """A track as moves, and the rests between them: rest i ends where move i begins."""

    track: Track
    moves: tuple[Move, ...]
    windows_s: Floats  # (p, 2) for each flash, the time in which its move may begin
    views: tuple[str, ...]  # the cameras whose pixels make up the path; none if it is in mm
    path: Floats  # (n, d) wherever any camera saw the marker, and across short gaps; else NaN
    per_mm: float  # units of the path; in pixels this is nominal, and serves thresholds only
    least: float  # a move is longer than this

    @property
    def unit(self) -> str:
        return "px" if self.views else "mm"

    @cached_property
    def in_task(self) -> Bools:
        """(n,) the fields of the task."""
        return task_fields(self.track, self.windows_s)

    @cached_property
    def rest(self) -> Ints:
        """(n,) the rest that each field belongs to; -1 in transit and where unknown."""
        time_s = self.track.time_s
        begun = np.searchsorted([move.onset_s for move in self.moves], time_s)
        ended = np.searchsorted([move.offset_s for move in self.moves], time_s, side="right")
        return np.where(~np.isnan(self.path[:, 0]) & (begun == ended), ended, -1)

    @property
    def latest_rest(self) -> Ints:
        """(n,) as `rest`, but a field in transit or unknown counts to the rest before it."""
        return np.maximum.accumulate(self.rest).clip(min=0)

    @cached_property
    def rest_fields(self) -> list[Ints]:
        """For each rest, the fields in which the marker was seen."""
        fields = np.flatnonzero(self.track.seen & (self.rest >= 0))
        return np.split(fields, np.searchsorted(self.rest[fields], np.arange(len(self.moves)) + 1))

    @cached_property
    def answers(self) -> list[range]:
        """For each flash, the moves that begin in its window. A hidden one may begin any time.

        After the first, one must also get away in time: a twitch may run into a later move.
        """
        latest_s = [move.offset_s if move.hidden else move.onset_s for move in self.moves]
        firsts = np.searchsorted(latest_s, self.windows_s[:, 0])
        stops = np.searchsorted([move.onset_s for move in self.moves], self.windows_s[:, 1])
        late = [
            stop - first > 1 and self.moves[stop - 1].away_s > end_s
            for first, stop, end_s in zip(firsts, stops, self.windows_s[:, 1], strict=True)
        ]
        return list(map(range, firsts, stops - np.array(late, int)))


@dataclass(frozen=True)
class Alignment:
    """Takes one run to where the classifier works: the first run's frame, less the drift."""

    views: tuple[str, ...]  # of the path that it applies to, as in `Motion`
    matrix: Floats  # (d, d)
    shift: Floats  # (rests, d) added after the matrix
    doubtful: tuple[int, ...] = ()  # rests that may lie on either side of a shift of the hand

    def apply(self, motion: Motion) -> Floats:
        """(n, d) the run's path, aligned."""
        return motion.path @ self.matrix.T + self.shift[motion.latest_rest]

    def undo(self, aligned: Floats, rest: int) -> Floats:
        """Where (k, d) aligned points lie in the run's own frame, during that rest."""
        return np.asarray(np.linalg.solve(self.matrix, (aligned - self.shift[rest]).T).T, float)


@dataclass(frozen=True)
class Layout:
    """Where a subject's positions lie, and how they got their names."""

    names: tuple[str, ...]  # of the positions that were visited
    centres: Floats  # (k, d) in the first run's frame
    covariances: Floats  # (k, d, d) as the classifier sees the classes
    centres_px: Floats  # (k, 2) in camera 1 of the first run
    # labels: by labels.csv; model: by an applied model; order: left to right in camera 1;
    # neutral: the names say nothing about the place
    naming: str
    findings: tuple[Finding, ...] = ()
    alignments: dict[str, Alignment] = field(default_factory=dict)  # by run

    @property
    def unit(self) -> str:
        return "mm" if self.centres.shape[1] == 3 else "px"


@dataclass(frozen=True)
class Positions:
    """The class of each field and each rest of one run."""

    position: Names  # (n,) empty in transit, where unknown, and where unlike any class
    aligned: Floats  # (n, d) the path as the classifier sees it
    # One row for each rest: start_s, end_s, position, confidence, and the class just after the
    # move before and just before the move after it: arrival, arrival_confidence, departure,
    # departure_confidence. One that is unseen or in doubt has "" and 0.
    rests: Table
    places: Floats  # (rests, d) aligned; NaN for such a rest
    places_px: Floats  # (cameras, rests, k, 2) where each position then lay in each picture


@dataclass(frozen=True)
class Trials:
    """One run, cut at its flashes."""

    table: Table  # trials.csv
    # Every move: onset_s, offset_s, eeg_onset_s, eeg_offset_s, trial (or NA), hidden, eeg_file.
    moves: Table
    speed: Floats  # (n,) in the layout's unit a second, lightly smoothed; NaN where unknown
    findings: tuple[Finding, ...] = ()
    emg_uv: Floats = field(default_factory=lambda: np.empty(0))  # (n,) RMS; empty with no EMG


# A Layout and Trials go through `pollex.work.write_json`. What has a row for each field is a
# Parquet table, with the rest in a JSON file of the same stem.


@dataclass(frozen=True)
class _MotionNotes:
    moves: tuple[Move, ...]
    windows_s: Floats
    views: tuple[str, ...]
    per_mm: float
    least: float
    cameras: tuple[str, ...]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _RestNotes:
    rests: Table
    places: Floats
    places_px: Floats


def write_motion(path: Path, motion: Motion) -> None:
    """Write the fields to `path`, a .parquet file, and the moves beside it."""
    track = motion.track
    columns = {"time_s": track.time_s, **dict(zip(XYZ, track.xyz_mm.T, strict=True))}
    columns |= {"reprojection_px": track.reprojection_px, "epipolar_px": track.epipolar_px}
    for camera, px in track.views_px.items():
        columns |= {f"{camera}_x_px": px[:, 0], f"{camera}_y_px": px[:, 1]}
    write_table(path, {**columns, "filled": track.filled, **_numbered("path", motion.path)})
    own = motion.moves, motion.windows_s, motion.views, motion.per_mm, motion.least
    write_json(path.with_suffix(".json"), _MotionNotes(*own, tuple(track.views_px), track.findings))


def read_motion(path: Path) -> Motion:
    """What `write_motion` wrote."""
    table, notes = read_table(path), read_json(path.with_suffix(".json"), _MotionNotes)
    track = Track(
        table["time_s"].to_numpy(),
        table[XYZ].to_numpy(),
        table["reprojection_px"].to_numpy(),
        table["filled"].to_numpy(),
        notes.findings,
        {name: table[[f"{name}_x_px", f"{name}_y_px"]].to_numpy() for name in notes.cameras},
        table["epipolar_px"].to_numpy(),
    )
    points = table.filter(like="path_").to_numpy()
    return Motion(
        track, notes.moves, notes.windows_s, notes.views, points, notes.per_mm, notes.least
    )


def write_positions(path: Path, positions: Positions) -> None:
    """Write the fields to `path`, a .parquet file, and the rests beside it."""
    write_table(path, {"position": positions.position, **_numbered("aligned", positions.aligned)})
    notes = _RestNotes(positions.rests, positions.places, positions.places_px)
    write_json(path.with_suffix(".json"), notes)


def read_positions(path: Path) -> Positions:
    """What `write_positions` wrote."""
    table, notes = read_table(path), read_json(path.with_suffix(".json"), _RestNotes)
    aligned = table.filter(like="aligned_").to_numpy()
    return Positions(table["position"].to_numpy(str), aligned, **vars(notes))


def _numbered(name: str, points: Floats) -> dict[str, Floats]:
    return {f"{name}_{axis}": values for axis, values in enumerate(points.T, 1)}
