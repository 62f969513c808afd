"""Onsets of a real thumb's strokes, filmed by the simulator and found by the whole chain.

usage: python -m benchmarks.onsets HAND.tsv    (Qualisys, with a marker thumb_tip)
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import pollex
from pollex.config.settings import Settings
from pollex.geometry.camera import Camera, Pose
from pollex.geometry.triangulate import Rig
from pollex.motion.steps import track_motion
from pollex.simulate.dv import HEIGHT, WIDTH
from pollex.simulate.filming import film
from pollex.simulate.optics import aim
from pollex.simulate.scenario import ROOM, Scenario
from pollex.simulate.thumb import Recorded
from tests.motion.strokes import real_strokes

FASTER, STROKES, REACTION_S = 3, 16, 0.3


def performance(path: Path) -> tuple[Recorded, np.ndarray]:
    """The strokes one after each flash, each turned to whichever side is nearer the middle."""
    strokes = real_strokes(path, FASTER)[:STROKES]
    pulse_s = np.cumsum(np.random.default_rng(0).uniform(2, 2.8, len(strokes)))
    time_s = np.arange(0, pulse_s[-1] + 2.5, 0.002)
    xyz_mm = np.zeros((len(time_s), 3))
    for stroke, start_s in zip(strokes, pulse_s + REACTION_S, strict=True):
        way_mm = stroke.at(time_s - start_s)
        xyz_mm += way_mm * np.where(way_mm[-1] * xyz_mm[-1] > 0, -1, 1)
    onset_s = pulse_s + REACTION_S + [stroke.onset_s for stroke in strokes]
    return Recorded(time_s, xyz_mm, pulse_s), onset_s


def main(path: Path) -> None:
    scenario, (action, true_s) = Scenario(look=ROOM, marker_mm=6), performance(path)
    scans, cameras = {}, []
    with tempfile.TemporaryDirectory() as folder:
        for number, camcorder in enumerate(scenario.cameras, 1):
            name, lens, video = f"cam{number}", aim(camcorder), Path(folder) / f"{number}.dv"
            film(video, scenario, camcorder, action, np.random.default_rng(number))
            scans[name] = pollex.track_video([video], name)
            pose = Pose.from_matrix(lens.rotation, lens.translation_mm)
            optics = lens.matrix, lens.distortions, pose.rotation, pose.translation_mm
            cameras.append(Camera(name, (WIDTH, HEIGHT), *optics))
    cases = {
        "two calibrated cameras": (scans, Rig(tuple(cameras))),
        "two cameras": (scans, None),
        "one camera": ({"cam1": scans["cam1"]}, None),
    }
    for name, (own, rig) in cases.items():
        timeline = pollex.synchronise(own)
        motion = track_motion(pollex.triangulate(timeline.points, rig), timeline, Settings())
        found_s = np.array([move.onset_s for move in motion.moves if not move.hidden])
        late_ms = 1e3 * (found_s[np.abs(found_s - true_s[:, None]).argmin(axis=1)] - true_s)
        print(
            f"{name}: {len(found_s)} moves for {len(true_s)} strokes; onsets {late_ms.mean():+.1f} "
            f"ms on average, {np.sqrt(np.mean(late_ms**2)):.1f} RMS, "
            f"{abs(late_ms).max():.1f} at worst"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
