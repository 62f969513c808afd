"""From video of a thumb and EEG to labelled epochs, statistics and reports."""

from importlib import import_module
from typing import Any

# Each is imported when it is first used, since tracking must not wait for MNE or pandas.
_HOMES = {
    "calibrate": "pollex.geometry.calibrate",
    "find_trials": "pollex.motion.steps",
    "load": "pollex.results",
    "PollexError": "pollex.errors",
    "read_triggers": "pollex.eeg.triggers",
    "synchronise": "pollex.sync.run",
    "track_video": "pollex.tracking",
    "triangulate": "pollex.geometry.triangulate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pollex' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
