"""The folder of cleaned continuous EEG: a FIF file for each recording, and what was done."""

from dataclasses import dataclass
from pathlib import Path

import mne
from mne.io import BaseRaw

from pollex.eeg.epochs import Recordings
from pollex.eeg.names import fif_channel
from pollex.eeg.results import Cleaning
from pollex.stages.store import load, save

INDEX = "cleaning.npz"


@dataclass(frozen=True)
class Index:
    runs: tuple[tuple[str, ...], ...]  # that each recording covers
    cleaning: Cleaning


def write_cleaned(
    folder: Path, raws: list[BaseRaw], runs: list[list[str]], cleaning: Cleaning
) -> None:
    folder.mkdir(exist_ok=True)
    for number, raw in enumerate(raws, start=1):
        raw.rename_channels(fif_channel, verbose="error").save(
            _raw_file(folder, number), verbose="error"
        )
    save(folder / INDEX, Index(tuple(map(tuple, runs)), cleaning))


def read_cleaned(folder: Path) -> tuple[Recordings, Cleaning]:
    index = load(folder / INDEX, Index)
    by_run: dict[str, BaseRaw] = {}
    for number, runs in enumerate(index.runs, start=1):
        by_run |= dict.fromkeys(runs, mne.io.read_raw(_raw_file(folder, number), verbose="error"))
    return by_run, index.cleaning


def _raw_file(folder: Path, number: int) -> Path:
    return folder / f"recording{number}-raw.fif"
