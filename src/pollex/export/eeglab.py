"""Epochs as an EEGLAB set, with each trial's row of trials.csv as fields of its event."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd
from scipy.io import loadmat, savemat

from pollex.eeg.epochs import SPEED, event_names
from pollex.export.runs import SIMULATED

MAX_VARIABLE_BYTES = 2e9  # in a MAT file; EEGLAB reads more samples from an .fdt beside the set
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
    kinds = np.array(epochs.get_channel_types())
    picks, count, length = np.flatnonzero(kinds != "stim"), len(epochs), len(epochs.times)
    # MNE's export holds six copies of the samples, so it gives only the header, from one epoch.
    with mne.use_log_level("error"):
        epochs[0].load_data().pick(picks).set_annotations(None).export(path)
        to_uv = [1 if epochs.ch_names[pick].startswith(f"{SPEED}_") else 1e6 for pick in picks]
        samples = np.empty((count, length, len(picks)), "<f4")  # in MATLAB's order
        for row, epoch in zip(samples, epochs, strict=True):
            row[:] = epoch[picks].T * to_uv
    content = {key: value for key, value in loadmat(path).items() if not key.startswith("__")}
    content |= {"data": samples.T, "trials": float(count)}
    if samples.nbytes > MAX_VARIABLE_BYTES:
        samples.tofile(beside := path.with_suffix(".fdt"))
        content["data"] = beside.name

    numbers = np.arange(1.0, count + 1)
    latencies = content["event"]["latency"].item().item() + length * (numbers - 1)
    fields = {_field_name(name): _cells(column) for name, column in epochs.metadata.items()}
    # In its own letters, which the FIF's event names may not be.
    fields["type"] = event_names(epochs.metadata)
    event, epoch = (content[key].ravel().repeat(count) for key in ("event", "epoch"))
    content["event"] = _with_fields(event, fields | {"latency": latencies, "epoch": numbers})
    of_epoch = {f"event{name}": cells for name, cells in fields.items()}
    content["epoch"] = _with_fields(epoch, of_epoch | {"event": numbers})
    types = [kind.upper() for kind in kinds[picks].tolist()]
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


def _with_fields(structs: np.ndarray, fields: Mapping[str, Any]) -> np.ndarray:
    """A 1 × n MATLAB struct array with these fields added."""
    columns = {name: structs[name].ravel() for name in structs.dtype.names or ()} | dict(fields)
    joined = np.empty(structs.size, [(name, object) for name in columns])
    for name, cells in columns.items():
        joined[name] = cells
    return joined
