"""Synchronising simulated runs: its CPU time, and the trials that unmarked drops cost.

Run from the repository's root: python -m benchmarks.clocks
"""

import time
from dataclasses import replace

import numpy as np

from tests.sync.lab import Lab


def speed(trials: int) -> str:
    lab = Lab(1, trials=trials)
    scans = lab.scan(0), lab.scan(1)
    events_s = {"on": lab.pulse_s, "off": lab.pulse_s + lab.flash_s, "response": lab.onset_s}
    triggers = lab.triggers(*(lab.train(time_s, name) for name, time_s in events_s.items()))
    started_s = time.process_time()
    lab.timeline(triggers, scans)
    return f"{1e3 * (time.process_time() - started_s) / trials:.1f} ms of CPU a trial"


def losses(cameras: int, with_eeg: bool) -> str:
    """30 runs of 30 trials with no timecode: up to 3 drops and 8 occlusions in each camera."""
    errors = []
    for seed in range(30):
        lab = Lab(seed, trials=30)
        for camera in ("cam1", "cam2"):
            at_s = np.sort(lab.rng.uniform(lab.pulse_s[0] + 1, lab.end_s - 1, lab.rng.integers(4)))
            drops = [(t, 0.04 * lab.rng.integers(1, 13), "nothing") for t in at_s]
            hidden_s = [
                (t, t + lab.rng.uniform(0.06, 0.6)) for t in lab.rng.uniform(7, lab.end_s, 8)
            ]
            setattr(lab, camera, replace(getattr(lab, camera), losses=drops, hidden_s=hidden_s))
        scans = [replace(lab.scan(n), counts_frames=False) for n in range(cameras)]
        errors.append(lab.errors(lab.timeline("usual" if with_eeg else None, scans)))
    table = np.concatenate(errors)
    wrong = ~table["marked"] & ((table["eeg_ms"] > 12) | (table["worst_px"] > 4))
    return f"{100 * table['marked'].mean():.1f}% uncertain, {wrong.sum()} wrong"


if __name__ == "__main__":
    for trials in (30, 300, 3000):
        print(f"{trials} trials: {speed(trials)}")
    for cameras, with_eeg in ((2, True), (2, False), (1, True)):
        print(f"{cameras} cameras, {'with' if with_eeg else 'no'} EEG: {losses(cameras, with_eeg)}")
