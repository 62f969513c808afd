"""Settings for the three clocks."""

from pydantic import Field

from pollex.config.section import Section


class SyncSettings(Section):
    """Synchronising the cameras."""

    cam2_start_s: float | dict[str, float] | None = None
    """Only where the offset is ambiguous: camera 1's time when camera 2 starts, within 1 s; one value, or {run: value}."""  # noqa: E501


class EegSettings(Section):
    """The EEG's trigger and clock."""

    trigger: str | None = Field(default=None, min_length=1)
    """An annotation's text, a channel, or "channel, code 1"; null: whichever matches the lamp."""
    latency_s: float = Field(default=0.0, ge=-1, le=1)
    """How long after the lamp lights the amplifier gets its trigger; negative if before."""
    first_flash_s: float | dict[str, float] | None = None
    """Only where the alignment is ambiguous: EEG time of the first filmed flash, within 1 s; one value, or {run: value}."""  # noqa: E501


def for_run(anchor: float | dict[str, float] | None, run: str) -> float | None:
    """The value of a setting that may be given for each run."""
    return anchor.get(run) if isinstance(anchor, dict) else anchor
