"""Settings for the three clocks."""

from pydantic import Field

from pollex.config.section import Section


class SyncSettings(Section):
    """Synchronising the cameras."""

    cam2_start_s: float | dict[str, float] | None = None
    """Only where the offset is ambiguous: camera 1's time when camera 2 starts, within 1 s; one value, or by run or camera: {run-1: 2, cam3: -1}."""  # noqa: E501

    def start_of(self, run: str, camera: str) -> float | None:
        """`cam2_start_s` for one camera of a run. A value that names no camera is camera 2's."""
        named = isinstance(self.cam2_start_s, dict) and any(
            key.endswith(camera) for key in self.cam2_start_s
        )
        return _by_name(self.cam2_start_s, run, camera) if named or camera == "cam2" else None


class EegSettings(Section):
    """The EEG's trigger and clock."""

    trigger: str | None = Field(default=None, min_length=1)
    """An annotation's text, a channel, or "channel, code 1"; null: whichever matches the lamp."""
    latency_s: float = Field(default=0.0, ge=-1, le=1)
    """How long after the lamp lights the amplifier gets its trigger; negative if before."""
    first_flash_s: float | dict[str, float] | None = None
    """Only where the alignment is ambiguous: EEG time of the first filmed flash, within 1 s; one value, or by run or file: {run-1: 9, eeg-2.edf: -110}."""  # noqa: E501

    def first_flash_in(self, run: str, file: str) -> float | None:
        """`first_flash_s` for one EEG file of a run."""
        return _by_name(self.first_flash_s, run, file)


def _by_name(hint: float | dict[str, float] | None, run: str, part: str) -> float | None:
    if isinstance(hint, dict):
        return hint.get(f"{run}/{part}", hint.get(part, hint.get(run)))
    return hint
