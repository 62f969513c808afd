"""Calibration from two simulated videos of a board, and from stills, beside an OpenCV script.

usage: python benchmarks/calibration.py [--poses 18]    (a pose takes 1.1 s of video)

The script is the usual one, and is told the true offset between the videos. The error is the RMS
over a 40 mm cube after a rigid fit, against the simulator's cameras.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from pollex.arrays import Floats, Luma
from pollex.config.calibration import BoardSettings, CalibrationSettings
from pollex.geometry.calibrate import calibrate
from pollex.geometry.camera import Camera, Pose, misfit_mm
from pollex.geometry.triangulate import Rig
from pollex.simulate.board import draw_showing, film_board, photograph_board
from pollex.simulate.optics import aim
from pollex.simulate.scenario import CAMERA_1, CAMERA_2, Board

BOARD, CAMERAS, SIZE_PX = Board(), (CAMERA_1, CAMERA_2), (720, 576)
PEER_VIEWS = 40
SUBPIXEL = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_MAX_ITER, 30, 0.001)


def ours(files: list[list[Path]]) -> Rig:
    board = BoardSettings(corners=BOARD.corners, square_mm=BOARD.square_mm)
    return calibrate(files[0] + files[1], settings=CalibrationSettings(board=board)).rig


def peer(files: list[list[Path]]) -> Rig:
    first, second = ([peer_corners(picture) for picture in pictures(paths)] for paths in files)
    if len(files[0]) == 1:
        second = second[round(25 * (CAMERA_1.clock.start_s - CAMERA_2.clock.start_s)) :]
    pairs = [pair for pair in zip(first, second, strict=False) if all(c is not None for c in pair)]
    seen = list(zip(*pairs[:: max(1, len(pairs) // PEER_VIEWS)], strict=True))
    grid = np.indices((*BOARD.corners, 1)).T.reshape(-1, 3) * BOARD.square_mm
    points = [grid.astype(np.float32)] * len(seen[0])
    lenses = [cv2.calibrateCamera(points, corners, SIZE_PX, None, None)[1:3] for corners in seen]
    rotation, translation = cv2.stereoCalibrate(points, *seen, *lenses[0], *lenses[1], SIZE_PX)[5:7]
    poses = Pose(np.zeros(3), np.zeros(3)), Pose.from_matrix(rotation, translation.ravel())
    one, two = (
        Camera("", SIZE_PX, matrix, distortions.ravel(), pose.rotation, pose.translation_mm)
        for (matrix, distortions), pose in zip(lenses, poses, strict=True)
    )
    return Rig((one, two))


def pictures(paths: list[Path]) -> Iterator[Luma]:
    for path in paths:
        if path.suffix == ".png":
            yield cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
            continue
        with av.open(path) as container:
            container.streams.video[0].codec_context.thread_count = 1
            yield from (frame.to_ndarray()[: SIZE_PX[1]] for frame in container.decode(video=0))


def peer_corners(picture: Luma) -> Floats | None:
    found, corners = cv2.findChessboardCorners(picture, BOARD.corners)
    return cv2.cornerSubPix(picture, corners, (11, 11), (-1, -1), SUBPIXEL) if found else None


def measure(method: Callable[[list[list[Path]]], Rig], files: list[list[Path]]) -> Floats:
    """CPU seconds and the error in mm."""
    start_s = time.process_time()
    rig = method(files)
    spent_s = time.process_time() - start_s
    true_mm = np.random.default_rng(0).uniform(-20, 20, (500, 3))
    found_mm = rig.triangulate(np.stack([aim(camera).project(true_mm) for camera in CAMERAS]))[0]
    return np.array([spent_s, np.sqrt(np.mean(misfit_mm(found_mm, true_mm) ** 2))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--poses", type=int, default=18)
    rng = np.random.default_rng(0)
    showing = draw_showing(BOARD, rng, parser.parse_args().poses)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        places = [Path(scratch, name) for name in ("cam1", "cam2")]
        for place, camera in zip(places, CAMERAS, strict=True):
            film_board(place.with_suffix(".dv"), showing, camera, rng)
            photograph_board(place, showing, camera, rng)
        inputs = {
            f"two videos of {showing.duration_s:.0f} s": [[p.with_suffix(".dv")] for p in places],
            f"{len(showing.poses)} pairs of stills": [sorted(p.glob("*.png")) for p in places],
        }
        for name, files in inputs.items():
            (our_s, our_mm), (peer_s, peer_mm) = measure(ours, files), measure(peer, files)
            print(
                f"{name} (simulated): pollex {our_s:.2f} s, {our_mm:.4f} mm; "
                f"OpenCV {peer_s:.2f} s, {peer_mm:.4f} mm; {peer_s / our_s:.1f} times as fast"
            )


if __name__ == "__main__":
    main()
