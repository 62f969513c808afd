"""The events in an EEG file, as synchronising needs them."""

from os import PathLike
from pathlib import Path

from pollex.eeg.read import pauses_s, read_eeg
from pollex.sync.triggers import Triggers, find_triggers


def read_triggers(path: str | PathLike[str]) -> Triggers:
    """Every train of events in an EEG file that could be the lamp's, for `synchronise`.

    Parameters
    ----------
    path
        The recording, in any format that pollex reads.
    """
    raw = read_eeg(Path(path), whole_stim=False)
    return find_triggers(raw, Path(path).name, pauses_s(raw))
