"""How far each stretch of the EEG's clock holds beyond its outermost triggers."""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.pulses.edges import Edges
from pollex.sync.fitting import ClockFit
from pollex.sync.links import Links, first_and_last
from pollex.sync.view import union

SAME_OFFSET_S = 0.015
NEAR_MISS_S = 1.5  # an unmatched trigger this near to an unmatched flash is a step, not a stray,
STRAY_CHANCE = 0.1  # unless strays are so many that one is likelier than this to come so near
LEAST_REACH_S = 30.0  # beyond the triggers; more if they span a longer time


@dataclass(frozen=True)
class Reach:
    """What limits a stretch: a pause of either recorder, an unexplained step, or sheer distance."""

    links: Links
    fit: ClockFit
    stops_s: Floats  # the EEG's start, pauses and end, on its clock
    cuts_s: Floats  # where the cameras' clock was interrupted
    flashes: Edges
    events: Edges  # on the EEG's clock
    slack_s: float  # by which the bounds of a flash and of its trigger may miss each other
    cameras_count: bool  # a camera counts its frames, so that only the EEG can have lost time

    def pieces(self, stretch: Ints) -> tuple[Floats, Floats]:
        """The (m, 4) pieces of an `EegClock`, and the (k, 2) stretches that hide a step."""
        pieces, doubtful_s = [], []
        for n, ends in enumerate(zip(*first_and_last(stretch), strict=True)):
            span_s = []
            for side, link in zip((-1, 1), ends, strict=True):
                far_s, holds = self._outwards(n, link, side)
                edge_s = self.links.time_s[link]
                if not holds:
                    doubtful_s.append(sorted((edge_s, edge_s + side * far_s)))
                span_s.append(edge_s + side * (far_s if holds else self.links.reach_s[link]))
            pieces.append(self._lines(n, *span_s))
        return np.concatenate(pieces), union(np.array(doubtful_s))

    def _outwards(self, stretch: int, link: int, side: int) -> tuple[float, bool]:
        """The distance from an outermost link to the next limit, and whether the clock holds."""
        links, fit, link_s = self.links, self.fit, self.links.time_s[link]
        stops_s, events_s = (
            side * (eeg_s - fit.offset_s(eeg_s - fit.offsets_s[stretch], stretch) - link_s)
            for eeg_s in (self.stops_s, self.events.time_s)
        )
        cuts_s, flashes_s = (side * (t - link_s) for t in (self.cuts_s, self.flashes.time_s))
        walls_s = np.r_[stops_s, cuts_s]
        far_s = min(walls_s[walls_s > 0], default=links.reach_s[link])
        if 0 <= link + side < len(links):
            video_s = links.time_s[[link, link + side]]
            eeg_s = video_s + links.offset_s[[link, link + side]]
            marks = np.searchsorted(self.stops_s, eeg_s), np.searchsorted(self.cuts_s, video_s)
            if not np.ptp(marks, axis=1).any():
                return float(np.ptp(video_s)), False
            far_s = min(far_s, np.ptp(video_s))
        far_s = float(min(far_s, max(LEAST_REACH_S, np.ptp(links.time_s))))
        return far_s, not self._contradicted(flashes_s, events_s, far_s)

    def _contradicted(self, flashes_s: Floats, events_s: Floats, far_s: float) -> bool:
        """Whether, beyond the last match, a flash without a trigger has one that is out of step.

        Times count outwards from that match. Lost samples bring the triggers nearer to it.
        """
        i, j = ((t > 3 * SAME_OFFSET_S) & (t < far_s) for t in (flashes_s, events_s))
        nearer_s = flashes_s[i, None] - events_s[j]
        bounds_s = self.flashes.half_s[i, None] + self.events.half_s[j] + self.slack_s
        same = np.abs(nearer_s) < bounds_s
        nearer_s = nearer_s[~same.any(axis=1)][:, ~same.any(axis=0)]
        if len(nearer_s) >= 2:
            return nearer_s.size > 0
        strays = int(np.ptp(self.links.second)) + 1 - len(self.links)
        near_s = min(NEAR_MISS_S, STRAY_CHANCE * np.ptp(self.links.time_s) / max(strays, 1))
        least_s, most_s = 0 if self.cameras_count else -near_s, near_s if strays else np.inf
        return bool(((nearer_s > least_s) & (nearer_s < most_s)).any())

    def _lines(self, stretch: int, start_s: float, end_s: float) -> Floats:
        """One straight line between each two knots."""
        knots_s = self.fit.knots_s[1:]
        time_s = np.r_[start_s, knots_s[(knots_s > start_s) & (knots_s < end_s)], end_s]
        eeg_s = time_s + self.fit.offset_s(time_s, stretch)
        rate = np.diff(eeg_s) / np.diff(time_s)
        return np.c_[time_s[:-1], time_s[1:], eeg_s[:-1] - rate * time_s[:-1], rate]
