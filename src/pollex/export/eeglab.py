"""Epochs as an EEGLAB set, with each trial's row of trials.csv as fields of its event."""

import re
from collections.abc import Iterable
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from scipy.io import loadmat, savemat

from pollex.eeg.epochs import SPEED, event_names
from pollex.errors import PollexError
from pollex.export.runs import SIMULATED

MAX_SAMPLES = 500_000_000  # of four bytes each; a MATLAB variable holds 2 GB
EEGLAB_FIELDS = ("type", "latency", "duration", "epoch", "urevent")


def write_sets(folder: Path, epochs_files: Iterable[Path], *, simulated: bool) -> None:
    """movement-epo.fif becomes movement.set, and so on. A file with no epoch gives no set."""
    folder.mkdir(exist_ok=True)
    for path in epochs_files:
        epochs = mne.read_epochs(path, proj=False, preload=False, verbose="error")
        if len(epochs.events):
            write_eeglab(
                folder / path.name.replace("-epo.fif", ".set"), epochs, simulated=simulated
            )
    note = "One EEGLAB set for each file of epochs that is not empty.\n"
    (folder / "README.txt").write_text(f"{SIMULATED}\n" * simulated + note, encoding="utf-8")


def write_eeglab(path: Path, epochs: mne.BaseEpochs, *, simulated: bool) -> None:
    """The events' types are the moves. Trigger channels hold no voltage, and are left out."""
    if len(epochs) * len(epochs.ch_names) * len(epochs.times) > MAX_SAMPLES:
        raise PollexError(
            f"{path.name} would be over the 2 GB that an EEGLAB set can hold. "
            "Shorten epochs.tmin_s and epochs.tmax_s, or switch off export.eeglab."
        )
    kinds = epochs.get_channel_types()
    with mne.use_log_level("error"):
        signals = (
            epochs.copy().load_data().pick([n for n, kind in enumerate(kinds) if kind != "stim"])
        )
    if speeds := [name for name in signals.ch_names if name.startswith(f"{SPEED}_")]:
        signals.apply_function(lambda row: row / 1e6, speeds)  # MNE takes every channel for volts
    # MNE would place the recording's annotations by their time in the continuous data.
    signals.set_annotations(None).export(path, verbose="error")

    content = {key: value for key, value in loadmat(path).items() if not key.startswith("__")}
    fields = {_field_name(name): _cells(column) for name, column in epochs.metadata.items()}
    # In its own letters, which the FIF's event names may not be.
    fields["type"] = event_names(epochs.metadata)
    content["event"] = _with_fields(content["event"], fields)
    content["epoch"] = _with_fields(content["epoch"], {f"event{k}": v for k, v in fields.items()})
    types = [kind.upper() for kind in signals.get_channel_types()]
    content["chanlocs"] = _with_fields(content["chanlocs"], {"type": types})
    content["comments"] = SIMULATED if simulated else "Written by pollex."
    savemat(path, content, long_field_names=True)


def _field_name(column: str) -> str:
    """A name that MATLAB allows and EEGLAB does not use itself, which a log's may not be."""
    name = re.sub(r"\W", "_", column, flags=re.ASCII)[:50]
    return name if name[:1].isalpha() and name not in EEGLAB_FIELDS else f"log_{name}"


def _cells(column: pd.Series) -> list[float] | list[str]:
    """MATLAB's own ways to say "unknown": NaN among numbers, and empty text."""
    if pd.api.types.is_numeric_dtype(column) and column.notna().any():
        return list(column.to_numpy(float, na_value=np.nan))
    return ["" if pd.isna(cell) else str(cell) for cell in column]


def _with_fields(structs: np.ndarray, fields: dict[str, list]) -> np.ndarray:
    """A 1 × n MATLAB struct array with these fields added."""
    columns = {name: structs[name].ravel() for name in structs.dtype.names or ()} | fields
    joined = np.empty(structs.size, [(name, object) for name in columns])
    for name, cells in columns.items():
        joined[name] = cells
    return joined
