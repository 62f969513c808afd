import os
import subprocess
import sys
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from pollex.export.clip import write_clip
from pollex.geometry.calibration import Calibration
from pollex.simulate.filming import field_times_s
from pollex.simulate.optics import aim
from pollex.simulate.scenario import IDEAL, Scenario
from pollex.simulate.subject import simulate_subject
from pollex.sync.timeline import read_timeline
from pollex.tracking.scan import Scan, Scene
from pollex.video.source import field_index
from pollex.work import read_json

SCENARIO = Scenario(
    trials=2, interval_s=2, jitter_s=0, margin_s=1.5, reflections_mm=(), eeg=None, look=IDEAL
)
PANEL_PX = 786  # 720 PAL pixels, made square
DROPPED_ROW = 170


@pytest.fixture(scope="module")
def subject(tmp_path_factory, store):
    """Videos, and the results that a faultless workflow would make of them."""
    home = tmp_path_factory.mktemp("clip")
    simulate_subject(home / "data", SCENARIO)
    run = store(home / "sub-01" / "run-1" / "work", SCENARIO)
    timeline = read_timeline(run.files.timeline)
    scans = {}
    for number, camera in enumerate(SCENARIO.cameras):
        time_s = field_times_s(camera, np.arange(140))
        fields = field_index(np.arange(280) // 2, 1 - np.arange(280) % 2)
        marker_px = aim(camera).project(run.truth.performance.position_mm(time_s))
        scans[f"cam{number + 1}"] = Scan(
            name="cam.dv",
            size_px=(720, 576),
            period_s=0.02,
            time_s=time_s,
            field_index=fields,
            candidates_px=np.stack([marker_px + 100, marker_px], axis=1),
            looks=np.array([[7.0, 150]] * 2),
            lamp=np.zeros(280),
            breaks=np.empty(0, int),
            counts_frames=True,
            scene=Scene(np.zeros((1, 1), np.uint8), np.zeros(3), None, np.zeros((0, 3)), ""),
            findings=(),
        )
        timeline.field_index[number] = fields[np.abs(timeline.time_s[:, None] - time_s).argmin(1)]
    timeline.field_index[1, DROPPED_ROW] = -1
    videos = {name: [home / "data" / "run-1" / f"{name}.dv"] for name in scans}
    return (timeline, scans, videos), run


def centre_px(mask):
    return np.argwhere(mask).mean(axis=0)[::-1]


def test_each_field_is_shown_with_a_ring_on_the_marker(subject, tmp_path):
    footage, run = subject
    rig = read_json(run.files.calibration, Calibration).rig
    write_clip(tmp_path / "clip.mp4", "run-1", run.trials.iloc[1], *footage, rig)
    with av.open(tmp_path / "clip.mp4") as container:
        pictures = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    trial, time_s = run.trials.iloc[1], run.track.time_s
    rows = np.flatnonzero((time_s >= trial["pulse_s"] - 0.5) & (time_s <= trial["offset_s"] + 0.5))

    assert len(pictures) == len(rows)
    assert pictures[DROPPED_ROW - rows[0]][50:570, PANEL_PX + 9 :].mean() < 2
    for row, picture in zip(rows[-45:-25], pictures[-45:-25], strict=True):
        true_px = aim(SCENARIO.cameras[0]).project(run.track.xyz_mm[row]) * (PANEL_PX / 720, 1)
        for left in (0, PANEL_PX):
            red, _, blue = cv2.split(picture[:576, left : left + PANEL_PX].astype(np.int16))
            ring_px = centre_px(red - blue > 90)
            x, y = np.rint(ring_px).astype(int)
            # The marker's rim, on the side away from the trail.
            assert (red[y - 5 : y + 6 : 10, x - 3 : x + 4 : 6] > 150).sum() >= 3
            assert left or np.abs(ring_px - true_px).max() < 2


def test_one_camera_needs_no_calibration(subject, tmp_path):
    (timeline, scans, videos), run = subject
    timeline = replace(timeline, cameras=("cam1",))
    trial = run.trials.iloc[1].copy()
    trial[["pulse_s", "onset_s", "offset_s"]] = -0.3  # which leaves a few fields
    write_clip(tmp_path / "clip.mp4", "run-1", trial, timeline, scans, videos)
    with av.open(tmp_path / "clip.mp4") as container:
        assert next(container.decode(video=0)).width == 768


def test_the_same_pictures_give_the_same_file_whatever_memory_held(tmp_path):
    script = (
        "import sys, numpy as np; from pollex.export.clip import write_mp4\n"
        "blocks = np.random.default_rng(0).integers(0, 255, (16, 50, 3), np.uint8)\n"
        "picture = blocks.repeat(4, 0).repeat(4, 1)\n"
        "write_mp4(sys.argv[1], (np.roll(picture, step, 1) for step in range(20)))"
    )
    paths = {fill: tmp_path / f"{fill}.mp4" for fill in ("85", "200")}
    for fill, path in paths.items():
        environment = os.environ | {"MALLOC_PERTURB_": fill}  # what glibc fills new memory with
        subprocess.run([sys.executable, "-c", script, path], env=environment, check=True)
    assert paths["85"].read_bytes() == paths["200"].read_bytes()
