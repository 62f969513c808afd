"""How many splices are found in EEG files, and how many are imagined.

usage: python benchmarks/splices.py EEG_FILE...

Samples are cut from a copy of each file every 7 s, and the copy is read as pollex reads any.
"""

import sys
import tempfile
from pathlib import Path

import mne
import numpy as np

from pollex.eeg.read import read_eeg
from pollex.eeg.triggers import read_triggers

REPEATS = 5


def share_found(raw: mne.io.BaseRaw, lost_s: float, copy: Path) -> float:
    rate_hz, samples, found = raw.info["sfreq"], raw.get_data(), []
    count, rng = round(lost_s * rate_hz), np.random.default_rng(0)
    for _ in range(REPEATS):
        at_s = np.arange(3, raw.times[-1] - 8, 7)
        at = (rate_hz * (at_s + rng.uniform(0, 4, len(at_s)))).astype(int)
        spliced = np.delete(samples, at[:, None] + range(count), axis=1)
        mne.io.RawArray(spliced, raw.info).save(copy, overwrite=True)
        true_s = (at - count * np.arange(len(at))) / rate_hz
        apart_s = np.abs(read_triggers(copy).splices_s - true_s[:, None])
        found += list(apart_s.min(axis=1, initial=np.inf) < 0.05)
    return float(np.mean(found))


if __name__ == "__main__":
    mne.set_log_level("error")
    with tempfile.TemporaryDirectory() as folder:
        for path in map(Path, sys.argv[1:]):
            raw, copy = read_eeg(path), Path(folder, "copy_raw.fif")
            shares = (f"{share_found(raw, s, copy):.0%} of {s} s" for s in (0.05, 0.3))
            imagined = len(read_triggers(path).splices_s) / raw.times[-1]
            print(f"{path.name}: {', '.join(shares)}; imagined in {imagined:.1%} of the seconds")
