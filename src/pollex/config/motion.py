"""Settings for the marker's path and its trials."""

from pydantic import Field

from pollex.config.section import Section


class GapSettings(Section):
    """Gaps in the marker's path."""

    max_fill_s: float = Field(default=0.1, ge=0, le=0.5)
    """Longest gap that is interpolated, and marked as filled."""


class MoveSettings(Section):
    """What counts as a move."""

    min_mm: float = Field(default=5.0, ge=1)
    """A move displaces the marker by more than this. With no scale, the usual move is 35 mm."""
    onset_share: float = Field(default=0.1, ge=0.02, le=0.5)
    """Onset and offset are where the speed crosses this share of the move's peak."""


class TrialSettings(Section):
    """Which moves belong to a pulse, and the trial's status."""

    before_s: float = Field(default=1.0, ge=0)
    """A move belongs to a pulse if it begins at most this long before it."""
    after_s: float = Field(default=3.0, gt=0)
    """A move belongs to a pulse if it begins at most this long after it."""
    early_s: float = Field(default=0.1, ge=0)
    """A move that begins sooner than this after the pulse is early."""
    min_confidence: float = Field(default=0.5, ge=0, le=1)
    """A trial with less confidence in either of its rests is uncertain."""
