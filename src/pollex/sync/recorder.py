"""What one camera or amplifier recorded, on its own clock or on the run's."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from pollex import intervals
from pollex.arrays import Floats, Ints
from pollex.findings import Finding
from pollex.moves import Moves, find_moves
from pollex.sync.clock import Clock
from pollex.sync.flashes import find_flashes
from pollex.sync.match import Edges, nearest

if TYPE_CHECKING:
    from pollex.tracking.scan import Scan

LEAST_LOSS_S = 0.014  # a smaller step in a clock is taken for jitter
# Six fields follow the fastest move to a few thousandths of a pixel. Beside a gap they would all
# lie to one side, where so high an order magnifies the noise.
POINTS, POINTS_BESIDE_GAP = 6, 4
SAME_INSTANT_S = 1e-6
NO_MOVES = find_moves(np.empty(0), np.empty((0, 2)))
SAME_CLOCK = Clock(np.array([[-np.inf, np.inf, 0, 1]]))


@dataclass(frozen=True)
class Recorder:
    """The events of one recorder. An amplifier has triggers for flashes, and no fields."""

    name: str  # "cam1" or "eeg"
    file: str
    span_s: Floats  # (2,) its first and last instant
    breaks_s: Floats  # where the file shows that an unknown time passed
    flashes: Edges
    watched_s: Floats  # (m, 2) a flash in these would have been recorded, and at that time
    flash_width_s: float = np.nan
    sharp_s: float = np.inf  # bounds that are further apart do not date a flash
    has_timecode: bool = False
    period_s: float = 0.0  # from field to field
    frame_s: float = 0.0  # drops come in whole frames
    time_s: Floats = field(default_factory=lambda: np.empty(0))  # (n,)
    field_index: Ints = field(default_factory=lambda: np.empty(0, int))  # (n,)
    # (n, k, 2) each moving spot, the marker first
    spots_px: Floats = field(default_factory=lambda: np.empty((0, 1, 2)))
    moves: Moves = NO_MOVES  # the marker's
    findings: tuple[Finding, ...] = ()
    # For the rule of trust, each as (m, 2) intervals:
    signs_s: dict[str, Floats] = field(default_factory=dict)  # by the reason: it may have lost time
    settled_s: Floats = field(default_factory=lambda: np.empty((0, 2)))  # no sign matters there
    untimed_s: Floats = field(default_factory=lambda: np.empty((0, 2)))  # it is left out there
    # Once it has joined the run:
    clock: Clock = SAME_CLOCK
    set_by: str = "reference"  # "lamp and motion", or the trigger's name

    @classmethod
    def of(cls, camera: str, scan: "Scan") -> "Recorder":
        """A camera on its file's own clock."""
        time_s, period_s = scan.time_s, scan.period_s
        breaks = scan.breaks[(scan.breaks > 0) & (scan.breaks < len(time_s))]
        flashes, width_s = find_flashes(time_s, scan.lamp, period_s, breaks)
        return cls(
            name=camera,
            file=scan.name,
            span_s=time_s[[0, -1]] + [-period_s / 2, period_s / 2],
            breaks_s=time_s[breaks] - period_s / 2,
            flashes=flashes,
            watched_s=_covered_s(time_s[np.isfinite(scan.lamp)], period_s),
            flash_width_s=width_s,
            sharp_s=1.5 * period_s,
            has_timecode=scan.counts_frames,
            period_s=period_s,
            frame_s=period_s * (1 if scan.scene.field_order == "progressive" else 2),
            time_s=time_s,
            field_index=scan.field_index,
            findings=tuple(
                replace(f, message=f"{_title(camera)}: {f.message.removeprefix(f'{scan.name}: ')}")
                for f in scan.findings
            ),
        ).with_spots(scan.candidates_px.astype(float))

    @property
    def is_camera(self) -> bool:
        """Otherwise it is an amplifier."""
        return self.period_s > 0

    @property
    def title(self) -> str:
        """As a sentence begins with it."""
        return _title(self.name) if self.is_camera else self.file

    @property
    def least_loss_s(self) -> float:
        """The least step in its clock that can be lost time: over half a frame."""
        return max(0.55 * self.frame_s, LEAST_LOSS_S)

    @property
    def moves_s(self) -> Floats:
        """(m, 2) the start and end of each move."""
        return np.column_stack([self.moves.start_s, self.moves.end_s])

    @property
    def seen_s(self) -> Floats:
        """(m, 2) when it saw the marker."""
        return _covered_s(self.time_s[np.isfinite(self.spots_px[:, 0, 0])], self.period_s)

    @property
    def holes_s(self) -> Floats:
        """(m, 2) where the file itself leaves out frames."""
        return intervals.complement(_covered_s(self.time_s, self.period_s), *self.span_s)

    @property
    def dated(self) -> Edges:
        """The flashes whose edge it saw."""
        return self.flashes[2 * self.flashes.half_width_s <= self.sharp_s]

    def with_spots(self, spots_px: Floats) -> "Recorder":
        """And with the first one's moves. One across a break was not seen whole."""
        moves = _cut(find_moves(self.time_s, spots_px[:, 0]), self.breaks_s.repeat(2))
        return replace(self, spots_px=spots_px, moves=moves)

    def following(self, spot: int) -> "Recorder":
        """With another spot as the marker."""
        return self.with_spots(np.roll(self.spots_px, -spot, axis=1)) if spot else self

    def without_lamp(self) -> "Recorder":
        """As a camera that does not see the lamp."""
        none = self.flashes[np.empty(0, int)]
        return replace(self, flashes=none, flash_width_s=np.nan, watched_s=np.empty((0, 2)))

    def blanked(self, spans_s: Floats) -> "Recorder":
        """Without the marker in the (m, 2) intervals."""
        hidden = intervals.contains(spans_s, self.time_s)[:, None, None]
        spots_px = np.where(hidden, np.nan, self.spots_px)
        return replace(self, spots_px=spots_px, moves=_cut(self.moves, spans_s))

    def left_out(self, span_s: Floats) -> "Recorder":
        """With no trusted time in an interval. A camera keeps its flashes there, to be outvoted."""
        recorder = replace(self.blanked(span_s), untimed_s=intervals.union(self.untimed_s, span_s))
        if self.is_camera:
            return recorder
        return replace(
            recorder,
            flashes=self.flashes[~intervals.contains(span_s, self.flashes.time_s)],
            watched_s=intervals.difference(self.watched_s, span_s),
            clock=self.clock.without(span_s),
        )

    def showing(self, reason: str, spans_s: Floats) -> "Recorder":
        """With a sign of lost time."""
        spans_s = intervals.union(spans_s, self.signs_s.get(reason, []))
        return replace(self, signs_s=self.signs_s | {reason: spans_s})

    def settled(self, spans_s: Floats) -> "Recorder":
        """With more intervals in which it is known whether it lost time."""
        return replace(self, settled_s=intervals.union(self.settled_s, spans_s))

    def noting(self, *findings: Finding) -> "Recorder":
        """With more findings."""
        return replace(self, findings=self.findings + findings)

    def on(self, clock: Clock) -> "Recorder":
        """On the run's clock, without whatever has no place on it."""

        def moved(own_s: float | None) -> float | None:
            time_s = np.nan if own_s is None else float(clock.to_run(own_s))
            return None if np.isnan(time_s) else time_s

        time_s, breaks_s = clock.to_run(self.time_s), clock.to_run(self.breaks_s)
        placed = time_s > np.fmax.accumulate(np.r_[-np.inf, time_s[:-1]])  # known, and in order
        flashes = self.flashes.later(clock.to_run(self.flashes.late_s) - self.flashes.late_s)
        old = self.moves
        start_s, end_s, middle_s = clock.to_run([old.start_s, old.end_s, old.middle_s])
        kept = np.isfinite(start_s + end_s + middle_s)
        return replace(
            self,
            span_s=clock.intervals_to_run(self.span_s).ravel()[[0, -1]],
            breaks_s=breaks_s[np.isfinite(breaks_s)],
            flashes=flashes[np.isfinite(flashes.late_s)],
            watched_s=clock.intervals_to_run(self.watched_s),
            time_s=time_s[placed],
            field_index=self.field_index[placed],
            spots_px=self.spots_px[placed],
            moves=Moves(
                start_s[kept], end_s[kept], middle_s[kept], old.extent[kept], old.whole[kept]
            ),
            signs_s={why: clock.intervals_to_run(each_s) for why, each_s in self.signs_s.items()},
            settled_s=clock.intervals_to_run(self.settled_s),
            untimed_s=clock.intervals_to_run(self.untimed_s),
            findings=tuple(
                replace(f, start_s=moved(f.start_s), end_s=moved(f.end_s)) for f in self.findings
            ),
        )

    def fields_at(self, time_s: Floats) -> Ints:
        """The index in its file of the field nearest to each time; -1 where it has none."""
        row = nearest(self.time_s, time_s)
        taken = np.abs(self.time_s[row] - time_s) < 0.75 * self.period_s
        return np.where(taken, self.field_index[row], -1)

    def points_at(self, time_s: Floats) -> Floats:
        """(m, 2) the marker between fields."""
        return resample(self.time_s, self.spots_px[:, 0], self.period_s, time_s)


def _cut(moves: Moves, spans_s: Floats) -> Moves:
    return replace(
        moves, whole=moves.whole & ~intervals.overlaps(spans_s, moves.start_s, moves.end_s)
    )


def _title(camera: str) -> str:
    return camera.replace("cam", "Camera ")


def _covered_s(time_s: Floats, period_s: float) -> Floats:
    """(m, 2) the time that some fields stand for."""
    ends = np.diff(time_s, prepend=-np.inf, append=np.inf) > 1.5 * period_s
    return np.column_stack([time_s[ends[:-1]] - period_s / 2, time_s[ends[1:]] + period_s / 2])


def resample(time_s: Floats, points_px: Floats, period_s: float, wanted_s: Floats) -> Floats:
    """(m, 2) a path between its fields, by a local polynomial; NaN unless both neighbours exist.

    Parameters
    ----------
    time_s, points_px
        (n,) and (n, 2) the fields, with NaN where the marker is unseen.
    period_s
        From field to field. A longer step is a gap, which is not bridged.
    wanted_s
        (m,) in any order.
    """
    known = np.isfinite(points_px[:, 0]) & np.isfinite(time_s)
    time_s, points_px = time_s[known], points_px[known]
    if not len(time_s):
        return np.full((len(wanted_s), 2), np.nan)
    stretch = np.cumsum(np.diff(time_s, prepend=-np.inf) > 1.5 * period_s)
    after = np.searchsorted(time_s, wanted_s + SAME_INSTANT_S).clip(1)
    first, stop = np.searchsorted(stretch, stretch[after - 1] + [[0], [1]])
    inside = np.abs(wanted_s.clip(time_s[first], time_s[stop - 1]) - wanted_s) < SAME_INSTANT_S
    centred = np.minimum(after - first, stop - after) >= POINTS // 2
    count = np.where(centred, POINTS, np.minimum(stop - first, POINTS_BESIDE_GAP))
    result = np.where(inside[:, None], np.zeros(2), np.nan)
    for n in np.unique(count[inside]):
        rows = np.flatnonzero(inside & (count == n))
        nodes = np.clip(after - n // 2, first, stop - n)[rows] + np.arange(n)[:, None]
        node_s = time_s[nodes] - wanted_s[rows]
        for k in range(n):  # Lagrange's formula
            others_s = np.delete(node_s, k, axis=0)
            weight = np.prod(others_s / (others_s - node_s[k]), axis=0)
            result[rows] += weight[:, None] * points_px[nodes[k]]
    return result
