import numpy as np
import pytest

from pollex.errors import PollexError
from pollex.geometry.board import Board
from pollex.geometry.calibrate import calibrate_videos
from pollex.geometry.camera import Pose
from pollex.geometry.pairing import find_offset_s
from pollex.simulate import scenario
from pollex.simulate.board import draw_showing, film_board
from tests.geometry.scenes import LENSES, THREE, BoardVideo, calibrated, error_mm


def named(videos):
    return {f"cam{n}": video for n, video in enumerate(videos, 1)}


def waving(seed):
    """A hand that never stops."""
    rng = np.random.default_rng(seed)
    hertz, phase = rng.uniform(0.15, 0.5, (2, 6)), rng.uniform(0, 6, (2, 6))
    reach, middle = np.array([24, 14, 20, 30, 22, 35]), np.array([-16, 0, 45, 0, 0, 0])
    return lambda time_s: middle + reach * np.sin(2 * np.pi * hertz * time_s + phase).mean(axis=0)


def test_dv_files_of_a_board_that_pauses(tmp_path):
    rng = np.random.default_rng(0)
    showing = draw_showing(scenario.Board(), rng, 6)
    paths = tmp_path / "cam1.avi", tmp_path / "cam2.dv"
    for path, camera in zip(paths, (scenario.CAMERA_1, scenario.CAMERA_2), strict=True):
        film_board(path, showing, camera, rng)
    result = calibrated(paths, board={"corners": (9, 6), "square_mm": 11})
    assert error_mm(result.rig) < 0.005


def test_a_square_board_that_never_stops_with_a_paused_recording_and_a_fast_clock():
    printed = scenario.Board((6, 6))
    videos = [
        BoardVideo(printed, waving(0), LENSES[0], start_s=1.313, length_s=7),
        BoardVideo(printed, waving(0), LENSES[1], -2, 8, rate=1.001, breaks={30: 1.5}),
    ]
    result = calibrate_videos(named(videos), Board((6, 6), 11), "videos")
    assert error_mm(result.rig) < 0.005
    assert "board_video_paused" in [finding.kind for finding in result.findings]


def test_three_videos_of_which_two_share_no_moment():
    printed = scenario.Board((6, 6))
    spans_s = [(0, 4), (4.213, 4), (-0.517, 9)]
    videos = [BoardVideo(printed, waving(0), THREE[n], *span_s) for n, span_s in enumerate(spans_s)]
    rig = calibrate_videos(named(videos), Board((6, 6), 11), "videos").rig
    for index, pair in rig.pairs():
        assert error_mm(pair, [THREE[n] for n in index]) < 0.02


@pytest.mark.parametrize("frames", [10, 30])
def test_videos_with_another_pose_in_each_frame(frames):
    poses = draw_showing(scenario.Board(), np.random.default_rng(3), frames).poses

    def pose_at(time_s):
        return poses[int(25 * time_s + 0.01)]

    videos = [BoardVideo(scenario.Board(), pose_at, lens, 0, frames / 25) for lens in LENSES]
    result = calibrate_videos(named(videos), Board((9, 6), 11), "videos")
    assert error_mm(result.rig) < 0.005
    assert result.metrics()["views_used"] >= frames - 1


def test_real_videos_of_an_inverted_charuco_board(real):
    board = {"corners": (3, 4), "square_mm": 54, "marker_mm": 40.5, "dictionary": "DICT_4X4_1000"}
    result = calibrated((real / "charuco").glob("*.mp4"), ("cam_0", "cam_1"), board=board)
    assert result.quality.reprojection_px < 0.2
    assert result.quality.held_out_mm < 0.2
    assert result.rig.baseline_mm == pytest.approx(1149, rel=0.025)  # Caliscope's
    assert result.rig.cameras[1].matrix[0, 0] == pytest.approx(760, rel=0.02)


def test_an_endless_video_is_refused_unread():
    video = BoardVideo(None, None, None, 0, length_s=3600)
    with pytest.raises(PollexError, match="longer than 15 minutes"):
        calibrate_videos(named([video, video]), Board((6, 6), 11), "videos")


def offset_s(first, second, lead_s):
    """Between two cameras' rough sightings of landmarks that follow these paths."""
    rng, other = np.random.default_rng(0), Pose(np.array([0.1, 1.0, 0]), np.array([300.0, 0, 90]))
    times_s = [np.arange(0, 20, 0.12), np.delete(np.arange(0, 25, 0.1), np.s_[60:90])]
    marks_mm = [
        np.array([first(time_s).reshape(2, 3) for time_s in times_s[0]]),
        other.apply(np.array([second(time_s - lead_s).reshape(2, 3) for time_s in times_s[1]])),
    ]
    return find_offset_s(times_s, [m + rng.normal(0, 0.3, m.shape) for m in marks_mm], "videos")


@pytest.mark.parametrize("lead_s", [-11.507, 0, 2.333, 15.01])
def test_the_offset_is_found_within_a_field(lead_s):
    pausing = draw_showing(scenario.Board(), np.random.default_rng(1), 30).pose_at
    for path in (waving(1), pausing):
        assert offset_s(path, path, lead_s) == pytest.approx(lead_s, abs=0.01)


def test_videos_of_different_movements_stop():
    with pytest.raises(PollexError, match="not show the same movement"):
        offset_s(waving(1), waving(2), 0)


def test_a_turntable_fits_any_offset_and_stops():
    def circling(time_s):
        return np.outer([30, 50], [np.cos(time_s), np.sin(time_s), 0])

    with pytest.raises(PollexError, match="both fit"):
        offset_s(circling, circling, 1)
