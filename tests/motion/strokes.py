"""A real thumb's strokes from a Qualisys file, at the size and pace of the task."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import signal
from scipy.interpolate import CubicSpline

RATE_HZ, BANDWIDTH_HZ, SIZE_MM = 100, 14, 35


@dataclass
class Stroke:
    spline: CubicSpline

    def at(self, time_s):
        """At rest before time 0 and after the stroke."""
        return self.spline(np.clip(time_s, 0, self.spline.x[-1]))

    @property
    def onset_s(self):
        time_s = np.arange(0, self.spline.x[-1], 1e-4)
        speed = np.linalg.norm(self.spline(time_s, 1), axis=1)
        return time_s[np.argmax(speed >= 0.1 * speed.max())]


def real_strokes(path, faster):
    """From each halt to the next, played that many times as fast."""
    lines = path.read_text().splitlines()
    header = next(n for n, line in enumerate(lines) if line.startswith("Frame"))
    table = pd.read_csv(path, sep="\t", skiprows=header, index_col=False)
    xyz_mm = table[[f"thumb_tip {axis}" for axis in "XYZ"]].replace(0, np.nan).interpolate("cubic")

    def below(cutoff_hz):
        return signal.sosfiltfilt(signal.butter(2, cutoff_hz, fs=RATE_HZ, output="sos"), xyz_mm, 0)

    speed = RATE_HZ * np.linalg.norm(np.gradient(below(BANDWIDTH_HZ), axis=0), axis=1)
    halts = signal.find_peaks(-speed, height=-20, distance=RATE_HZ)[0]
    path_mm = below(BANDWIDTH_HZ / faster)
    ways_mm = [path_mm[a:b] - path_mm[a] for a, b in pairwise(halts) if b - a <= 3 * RATE_HZ]
    ways_mm = [way * SIZE_MM / np.linalg.norm(way, axis=1).max() for way in ways_mm]
    return [Stroke(CubicSpline(np.arange(len(way)) / RATE_HZ / faster, way)) for way in ways_mm]
