"""One camera's recording, on its way from the file's clock to the run's."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.findings import Finding
from pollex.pulses.edges import Edges
from pollex.pulses.lamp import find_flashes
from pollex.sync.resampling import resample
from pollex.tracking.scan import Scan

IN_PHASE_S = 0.0005
SHARP_PERIODS = 1.25  # bounds that are further apart do not date a flash


@dataclass(frozen=True)
class Gap:
    """Time that a recording lacks, somewhere between two of its instants."""

    after_s: float
    before_s: float
    lost_s: float

    @property
    def middle_s(self) -> float:
        """Where the missing fields are put."""
        return (self.after_s + self.before_s) / 2


@dataclass(frozen=True)
class View:
    """The marker and the lamp, field by field."""

    name: str
    period_s: float
    frame_s: float  # drops come in whole frames
    counts_frames: bool
    time_s: Floats  # (n,) rising
    field_index: Ints  # (n,)
    points_px: Floats  # (n, 2) NaN where the marker is not known
    watched: Bools  # (n,) a flash in this field would have been seen, and at this time
    breaks_s: Floats  # where an unknown time passed
    flashes: Edges
    flash_width_s: float
    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, scan: Scan) -> "View":
        """On the file's own clock, with the likeliest candidate as the marker."""
        breaks = scan.breaks[(scan.breaks > 0) & (scan.breaks < len(scan.time_s))]
        flashes = find_flashes(scan.time_s, scan.lamp, scan.period_s, breaks)
        return cls(
            name=scan.name,
            period_s=scan.period_s,
            frame_s=scan.period_s * (1 if scan.scene.field_order == "progressive" else 2),
            counts_frames=scan.counts_frames,
            time_s=scan.time_s,
            field_index=scan.field_index,
            points_px=scan.candidates_px[:, 0].astype(float),
            watched=np.isfinite(scan.lamp),
            breaks_s=scan.time_s[breaks] - scan.period_s / 2,
            flashes=flashes.edges,
            flash_width_s=flashes.width_s,
            findings=scan.findings,
        )

    @property
    def sharp_flashes(self) -> Ints:
        """The flashes whose edge was seen."""
        return np.flatnonzero(2 * self.flashes.half_s <= SHARP_PERIODS * self.period_s)

    def points_at(self, time_s: Floats) -> Floats:
        """(m, 2) the marker between fields."""
        return resample(self.time_s, self.points_px, self.period_s, time_s)

    def in_fields(self, lost_s: float, doubt_s: float) -> float:
        """A whole number of fields if it may be one, so that the fields after it stay as taken."""
        whole_s = round(lost_s / self.period_s) * self.period_s
        return whole_s if abs(whole_s - lost_s) < 2 * doubt_s + IN_PHASE_S else lost_s

    def unbroken(self, first_s: Floats, second_s: Floats) -> Bools:
        """Whether no break lies between each two times."""
        return np.searchsorted(self.breaks_s, first_s) == np.searchsorted(self.breaks_s, second_s)

    def watches(self, start_s: Floats, end_s: Floats) -> Bools:
        """Whether the lamp was in sight at some time within each stretch."""
        watched_s = self.time_s[self.watched]
        return np.searchsorted(watched_s, end_s) > np.searchsorted(watched_s, start_s)

    def with_gaps(self, gaps: list[Gap]) -> "View":
        """Put the lost time back. A flash that may lie on either side of a gap spans both."""
        unsure = within(self.time_s, np.array([(gap.after_s, gap.before_s) for gap in gaps]))
        early_s, late_s = spanning_gaps(np.repeat(self.flashes.late_s, 2), gaps).T
        flashes = Edges(early_s - 2 * self.flashes.half_s, late_s)
        moved = self.retimed(lambda time_s: past_gaps(time_s, gaps))
        return replace(moved, flashes=flashes, watched=moved.watched & ~unsure)

    def retimed(self, clock: Callable[[Floats], Floats]) -> "View":
        """The same on another clock."""
        return replace(
            self,
            time_s=np.maximum.accumulate(clock(self.time_s)),
            breaks_s=clock(self.breaks_s),
            flashes=Edges(clock(self.flashes.early_s), clock(self.flashes.late_s)),
            findings=retimed(self.findings, clock),
        )

    def without_lamp(self) -> "View":
        """As a camera that does not see the lamp."""
        none = self.flashes[np.empty(0, int)]
        return replace(self, flashes=none, flash_width_s=np.nan, watched=self.watched & False)

    def blanked(self, stretches_s: Floats) -> "View":
        """Without the marker in the (m, 2) stretches."""
        hidden = within(self.time_s, stretches_s)[:, None]
        return replace(self, points_px=np.where(hidden, np.nan, self.points_px))

    def between(self, start_s: float, end_s: float) -> "View":
        """Without the fields and flashes outside a stretch."""
        rows = (self.time_s >= start_s) & (self.time_s <= end_s)
        flash_s = self.flashes.late_s
        return replace(
            self,
            time_s=self.time_s[rows],
            field_index=self.field_index[rows],
            points_px=self.points_px[rows],
            watched=self.watched[rows],
            flashes=self.flashes[(flash_s >= start_s) & (flash_s <= end_s)],
        )


def retimed(
    findings: tuple[Finding, ...], clock: Callable[[Floats], Floats]
) -> tuple[Finding, ...]:
    """The same findings on another clock."""

    def moved(time_s: float | None) -> float | None:
        return None if time_s is None else float(clock(np.array([time_s]))[0])

    return tuple(replace(f, start_s=moved(f.start_s), end_s=moved(f.end_s)) for f in findings)


def past_gaps(time_s: Floats, gaps: list[Gap]) -> Floats:
    """Times after the lost time was put back. The gaps are in time order."""
    lost_s = np.cumsum([0, *(gap.lost_s for gap in gaps)])
    return time_s + lost_s[np.searchsorted([gap.middle_s for gap in gaps], time_s)]


def spanning_gaps(stretches_s: Floats, gaps: list[Gap]) -> Floats:
    """(m, 2) stretches after the lost time was put back, wherever within its bounds it was lost."""
    start_s, end_s = stretches_s.reshape(-1, 2).T
    lost_s = np.array([gap.lost_s for gap in gaps])
    return np.c_[
        start_s + (start_s[:, None] > [gap.before_s for gap in gaps]) @ lost_s,
        end_s + (end_s[:, None] > [gap.after_s for gap in gaps]) @ lost_s,
    ]


def within(time_s: Floats, stretches_s: Floats) -> Bools:
    """Whether each time lies in one of the (m, 2) stretches, which may overlap."""
    start_s, end_s = np.sort(stretches_s.reshape(-1, 2), axis=0).T
    return np.searchsorted(start_s, time_s, "right") > np.searchsorted(end_s, time_s)


def union(stretches_s: Floats) -> Floats:
    """The (m, 2) stretches in order, those that overlap made one."""
    start_s, end_s = np.sort(stretches_s.reshape(-1, 2), axis=0).T
    begins = start_s > np.r_[-np.inf, end_s[:-1]]
    return np.c_[start_s[begins], end_s[np.roll(begins, -1)]]
