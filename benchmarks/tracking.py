"""Time and memory of `pollex track`, beside what a lab would write instead.

usage: python benchmarks/tracking.py [VIDEO]

With no video, ten minutes of PAL DV are simulated (2.2 GB, deleted afterwards). Each contender is
a process of its own, start-up included, with the file in the page cache. PyAV decodes on one
thread; OpenCV's reader, and pollex in any codec but DV, decode on every core.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

PEERS = {
    "decoding": "PyAV decoding alone",
    "contours": "PyAV + OpenCV contours",
    "opencv": "OpenCV alone, contours",
}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
REPEATS = 3  # of pollex, which is short enough to be disturbed by other work


def by_pyav(video: Path) -> Iterator["np.ndarray"]:
    import av
    import numpy as np

    with av.open(str(video)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        for frame in container.decode(stream):
            plane = frame.planes[0]
            yield np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[:, : plane.width]


def by_opencv(video: Path) -> Iterator["np.ndarray"]:
    import cv2

    capture = cv2.VideoCapture(str(video))
    while (picture := capture.read()[1]) is not None:
        yield cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)


def track(frames: Iterator["np.ndarray"], *, contours: bool) -> None:
    """The usual tracker: decode, threshold each field, take the largest contour's centroid."""
    import cv2
    import numpy as np

    cv2.setNumThreads(1)
    centres = []
    for luma in frames:
        for field in (luma[1::2], luma[::2]) if contours else ():
            _, mask = cv2.threshold(field, 160, 255, cv2.THRESH_BINARY)
            found, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            moments = cv2.moments(max(found, key=cv2.contourArea)) if found else None
            if moments and moments["m00"]:
                centres.append(np.divide([moments["m10"], moments["m01"]], moments["m00"]))


def simulate(video: Path) -> None:
    """One camera's view of a hundred trials."""
    import numpy as np

    from pollex.simulate.filming import film
    from pollex.simulate.scenario import CAMERA_1, Scenario
    from pollex.simulate.thumb import perform

    scenario, rng = Scenario(trials=100), np.random.default_rng(0)
    film(video, scenario, CAMERA_1, perform(scenario, rng), rng)


def cost(*command: str | Path) -> tuple[float, float, float]:
    """Seconds of CPU and of wall time, and peak MB (mapped pages included), of a Python process."""
    start_s = time.perf_counter()
    process = subprocess.Popen([sys.executable, *command], env=os.environ | ONE_THREAD)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"failed: {command}")
    peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start_s, peak_mb


def compare(video: Path, folder: Path) -> None:
    """Print one line for each contender."""
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)  # as an installer does
    ours = "-c", "from pollex.cli import main; main()", "track", video, "-o", folder / "track.csv"
    costs = {name: cost(__file__, video, "--only", peer) for peer, name in PEERS.items()}
    costs["pollex track"] = sorted(cost(*ours) for _ in range(REPEATS))[REPEATS // 2]
    print(f"{'':24}{'CPU s':>8}{'wall s':>8}{'peak MB':>9}{'CPU ÷ pollex':>14}")
    for name, (cpu_s, wall_s, peak_mb) in costs.items():
        ratio = cpu_s / costs["pollex track"][0]
        print(f"{name:24}{cpu_s:8.2f}{wall_s:8.2f}{peak_mb:9.0f}{ratio:14.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", nargs="?", type=Path)
    parser.add_argument("--only", choices=[*PEERS, "simulating"])
    arguments = parser.parse_args()
    if arguments.only == "simulating":
        simulate(arguments.video)
    elif arguments.only:
        read = by_opencv if arguments.only == "opencv" else by_pyav
        track(read(arguments.video), contours=arguments.only != "decoding")
    else:
        with tempfile.TemporaryDirectory() as name:
            video = arguments.video or Path(name, "simulated.dv")
            if not arguments.video:  # apart, as a child's peak memory starts from its parent's
                cost(__file__, video, "--only", "simulating")
            compare(video, Path(name))


if __name__ == "__main__":
    main()
