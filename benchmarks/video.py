"""Reading a simulated video in each form, beside PyAV's decoding of the same file.

usage: python benchmarks/video.py [--trials 6]    (a trial takes 6 s of video)

A pass asks what tracking asks of each frame: a thumbnail of a region, and six tiles.
"""

import argparse
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np

from pollex.simulate.scenario import Scenario
from pollex.simulate.subject import simulate_video
from pollex.video import field_pictures, open_video, read_fields
from pollex.video.source import field_index, windows

TRANSCODES = {
    "h264.mp4": ("libx264", {"preset": "veryfast", "crf": "18", "g": "25", "flags": "+ildct"}),
    "mpeg2.mpg": ("mpeg2video", {"b": "8M", "bf": "2", "flags": "+ildct"}),
    "ffv1.mkv": ("ffv1", {}),
}
PICTURES_A_MINUTE = 40  # as in a report
REPEATS = 3


def decode_alone(path: Path) -> None:
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        deque(container.decode(video=0), maxlen=0)


def one_pass(path: Path) -> None:
    source = open_video([path])
    for batch in source.batches():
        batch.thumbnails(region=(15, 10, 29, 24))
        which = np.arange(len(batch.frames))
        windows(batch, which, np.full_like(which, 21), np.full_like(which, 16), (3, 2))
    source.timing()


def all_fields(path: Path) -> None:
    deque(read_fields(path), maxlen=0)


def scattered_pictures(path: Path) -> None:
    info = open_video([path]).info
    count = round(PICTURES_A_MINUTE * info.frame_count * info.frame_period_s / 60)
    frames = np.random.default_rng(0).choice(info.frame_count, count, replace=False)
    deque(field_pictures([path], field_index(frames, 1)), maxlen=0)


def transcode(source: Path, target: Path, codec: str, options: dict[str, str]) -> None:
    with av.open(source) as reading, av.open(target, "w") as writing:
        stream = writing.add_stream(codec, rate=25, options=options, width=720, height=576)
        assert isinstance(stream, av.VideoStream)
        for frame in reading.decode(video=0):
            frame.pict_type = av.video.frame.PictureType.NONE  # or every frame stays a key frame
            writing.mux(stream.encode(frame))
        writing.mux(stream.encode())


def cpu_s(work: Callable[[Path], None], path: Path) -> float:
    start_s = time.process_time()
    work(path)
    return time.process_time() - start_s


def report(path: Path) -> None:
    works = decode_alone, one_pass, all_fields, scattered_pictures
    peer_s, *ours_s = np.min([[cpu_s(work, path) for work in works] for _ in range(REPEATS)], 0)
    shares = "".join(f"{time_s / peer_s:>13.3f}" for time_s in ours_s)
    print(f"{path.name:<10}{peer_s:>10.2f} s{shares}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=6)
    scenario = Scenario(trials=parser.parse_args().trials)
    print("CPU time, as a share of decoding alone")
    print(f"{'file':<10}{'decoding':>12}{'a pass':>13}{'read_fields':>13}{'pictures':>13}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for suffix in ("dv", "avi", "mov"):
            simulate_video(folder / f"pal.{suffix}", scenario)
            report(folder / f"pal.{suffix}")
        for file_name, (codec, options) in TRANSCODES.items():
            transcode(folder / "pal.dv", folder / file_name, codec, options)
            report(folder / file_name)


if __name__ == "__main__":
    main()
