import av
import cv2
import numpy as np
import pytest

from pollex.errors import PollexError
from pollex.simulate.filming import field_times_s
from pollex.simulate.optics import aim
from pollex.simulate.scenario import Scenario
from pollex.simulate.subject import simulate_subject
from pollex.stages import paths
from pollex.stages.clip import write_clip
from pollex.sync.timeline import read_timeline, write_timeline
from pollex.tracking.scan import Scan, Scene, write_scan
from pollex.video.source import field_index

SCENARIO = Scenario(trials=2, interval_s=2, jitter_s=0, margin_s=1.5, reflections_mm=(), eeg=None)
PANEL_PX = 786  # 720 PAL pixels, made square
DROPPED_ROW = 170


@pytest.fixture(scope="module")
def subject(tmp_path_factory, store):
    """Videos, and the results that a faultless workflow would make of them."""
    home = tmp_path_factory.mktemp("clip")
    simulate_subject(home / "data", SCENARIO)
    run = store(home / "sub-01" / "run-1" / "work", SCENARIO)
    timeline = read_timeline(run.files.timeline)
    for number, camera in enumerate(SCENARIO.cameras):
        time_s = field_times_s(camera, np.arange(140))
        fields = field_index(np.arange(280) // 2, 1 - np.arange(280) % 2)
        marker_px = aim(camera).project(run.truth.performance.position_mm(time_s))
        scan = Scan(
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
        stored = paths.SCAN.format(subject="sub-01", run="run-1", camera=f"cam{number + 1}")
        write_scan(home / stored, scan)
        timeline.field_index[number] = fields[np.abs(timeline.time_s[:, None] - time_s).argmin(1)]
    timeline.field_index[1, DROPPED_ROW] = -1
    write_timeline(run.files.timeline, timeline)
    videos = tuple([home / "data" / "run-1" / f"cam{number}.dv"] for number in (1, 2))
    return home / "sub-01", videos, run


def centre_px(mask):
    return np.argwhere(mask).mean(axis=0)[::-1]


def test_each_field_is_shown_with_a_ring_on_the_marker(subject, tmp_path):
    results, videos, run = subject
    write_clip(results, "run-1", 2, videos, tmp_path / "clip.mp4")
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


@pytest.mark.parametrize(
    ("run", "trial", "name", "cause"),
    [
        ("run-1", 3, "clip.mp4", "no trial 3. Its trials are 1 to 2"),
        ("run-2", 1, "clip.mp4", "no results yet"),
        ("run-1", 1, "absent/clip.mp4", "folder that exists"),
        ("run-1", 1, "cam1.dv", "Name an .mp4"),
    ],
)
def test_a_wrong_request_is_named_and_writes_nothing(subject, tmp_path, run, trial, name, cause):
    with pytest.raises(PollexError, match=cause):
        write_clip(subject[0], run, trial, subject[1], tmp_path / name)
    assert not list(tmp_path.iterdir())
