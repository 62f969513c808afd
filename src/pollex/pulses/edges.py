"""When pulses began, as far as one recorder can tell."""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Edges:
    """Rising edges in time order. Each lies between two bounds, such as two samples."""

    early_s: Floats  # (n,)
    late_s: Floats  # (n,)

    @property
    def time_s(self) -> Floats:
        """The middle between the bounds."""
        return (self.early_s + self.late_s) / 2

    @property
    def half_s(self) -> Floats:
        """How far the true edge may lie from `time_s`."""
        return (self.late_s - self.early_s) / 2

    def __len__(self) -> int:
        return len(self.early_s)

    def __getitem__(self, which: Bools | Ints) -> "Edges":
        return Edges(self.early_s[which], self.late_s[which])

    def later(self, by_s: float | Floats) -> "Edges":
        """The same edges on a clock that is ahead by `by_s`."""
        return Edges(self.early_s + by_s, self.late_s + by_s)


def before_samples(samples: Ints, rate_hz: float) -> Edges:
    """Edges that an amplifier logged at the first sample after them."""
    return Edges((samples - 1) / rate_hz, samples / rate_hz)


def nearest(sorted_s: Floats, wanted_s: Floats) -> Ints:
    """Index of the time nearest to each wanted one; `sorted_s` must not be empty."""
    return np.searchsorted((sorted_s[1:] + sorted_s[:-1]) / 2, wanted_s)
