from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from pollex.errors import PollexError
from pollex.geometry.board import Board, BoardFinder, refine_corners
from pollex.geometry.calibration import Calibration
from pollex.simulate import scenario
from pollex.simulate.board import corners_mm, draw_showing, render_board
from pollex.simulate.optics import aim, turn
from pollex.work import read_json, write_json
from tests.geometry.scenes import LENSES, THREE, calibrated, error_mm, noisy, seen_px

PRINTED = scenario.Board((9, 6), 11.0)
BOARD = Board((9, 6), 11.0)
POSES = draw_showing(PRINTED, np.random.default_rng(3), 12).poses


def photograph(poses, lens, printed=PRINTED):
    return [noisy(render_board(printed, pose, lens), n) for n, pose in enumerate(poses)]


@cache
def usual(camera):
    return tuple(photograph(POSES, THREE[camera]))


@pytest.fixture
def calibrate(tmp_path):
    def run(*cameras, **board):
        names = [f"cam{n + 1}" for n in range(len(cameras))]
        for name, pictures in zip(names, cameras, strict=True):
            (tmp_path / name).mkdir()
            for number, picture in enumerate(pictures, 1):
                cv2.imwrite(str(tmp_path / name / f"{number}.bmp"), picture)
        board = {"corners": (9, 6), "square_mm": 11} | board
        return calibrated(tmp_path.glob("cam?/*"), names, board=board)

    return run


def kinds(result):
    return [finding.kind for finding in result.findings]


def test_good_stills(calibrate, tmp_path):
    write_json(tmp_path / "calibration.json", calibrate(usual(0), usual(1)))
    result = read_json(tmp_path / "calibration.json", Calibration)
    assert error_mm(result.rig) < 0.003
    assert result.findings == ()
    camera = result.rig.cameras[1]
    np.testing.assert_allclose(camera.matrix, LENSES[1].matrix, atol=1.5)
    assert not camera.distortions[2:].any(), "no term that the lens does not have"
    figures = result.metrics()
    assert 0.001 < figures["held_out_mm"] < 0.02
    assert figures["views_used"] == 12 and 0.3 < min(figures["coverage"]) < 0.8
    placed_px = result.rig.project(result.board_pose.apply(BOARD.points_mm))
    np.testing.assert_allclose(placed_px, seen_px(corners_mm(PRINTED, POSES[0])), atol=0.05)


@pytest.mark.parametrize("spoil", ["comb", "glare", "finger"])
def test_corners_are_true_or_absent(spoil):
    pose, shift = POSES[0], np.array([0, 0, 0, 0.5, 0.3, 0])
    levels = render_board(PRINTED, pose, LENSES[0])
    true_px = LENSES[0].project(corners_mm(PRINTED, pose))
    rough_px = BoardFinder(BOARD).find(noisy(levels, 0))
    if spoil == "comb":
        for row, sign in enumerate((1, -1)):
            levels[row::2] = render_board(PRINTED, pose + sign * shift, LENSES[0])[row::2]
    elif spoil == "glare":
        levels *= 2
    else:
        cv2.circle(levels, (true_px[20] + 9).astype(int), 9, 150, -1)
    error_px = np.linalg.norm(refine_corners(noisy(levels, 0), rough_px, BOARD) - true_px, axis=1)
    assert list(np.flatnonzero(np.isnan(error_px))) == ([20] if spoil == "finger" else [])
    assert np.nanmax(error_px) < 0.08


def test_misnumbered_stills_are_paired_by_pose(calibrate):
    blank = np.full_like(usual(0)[0], 90)
    result = calibrate([*usual(0), blank], [*usual(1)[:3], *usual(1)[4:]])
    assert error_mm(result.rig) < 0.003
    assert kinds(result) == ["board_not_found", "stills_unpaired", "stills_renumbered"]
    assert result.findings[1].message.endswith("cam1/4.bmp.")


def test_a_camera_may_share_its_poses_with_any_other(calibrate):
    blank = [np.full_like(usual(0)[0], 90)] * 6
    result = calibrate(usual(0)[:6], [*blank, *usual(1)[6:]], usual(2))
    assert kinds(result) == ["board_not_found"] and result.metrics()["views_used"] == 12
    for index, pair in result.rig.pairs():
        assert error_mm(pair, [THREE[n] for n in index]) < 0.01


def test_a_board_that_slipped_between_two_pictures_is_rejected(calibrate):
    second = list(usual(1))
    second[0:1] = photograph([POSES[0] + (0, 0, 0, 0.3, 0.4, 0)], LENSES[1])
    result = calibrate(usual(0), second)
    assert error_mm(result.rig) < 0.003
    assert list(result.quality.view_names[~result.quality.view_used]) == ["1.bmp"]
    assert kinds(result) == ["board_views_rejected"]


@pytest.mark.parametrize(("corners", "roll_deg"), [((8, 6), 180), ((6, 6), 90)])
def test_a_symmetric_board_and_a_camera_that_is_turned(calibrate, corners, roll_deg):
    lenses = LENSES[0], replace(LENSES[1], rotation=turn([0, 0, roll_deg]) @ LENSES[1].rotation)
    pictures = [photograph(POSES, lens, scenario.Board(corners, 11)) for lens in lenses]
    assert error_mm(calibrate(*pictures, corners=corners).rig, lenses) < 0.005


@pytest.mark.parametrize(
    ("poses", "cause"),
    [
        (POSES[:4], "Too few.*: 4, of.*Show the cameras"),
        (POSES[[0, 1] * 4], "Too few.*: 2, of"),
        (POSES * (0.05, 0.05, 1, 1, 1, 1), "too similar.*Show the cameras"),
    ],
)
def test_too_few_or_too_similar_views_stop(calibrate, poses, cause):
    with pytest.raises(PollexError, match=cause):
        calibrate(*(photograph(poses, lens) for lens in LENSES))


def test_pictures_of_different_showings_stop(calibrate):
    others = draw_showing(PRINTED, np.random.default_rng(4), 12).poses
    with pytest.raises(PollexError, match="same moments"):
        calibrate(usual(0), photograph(others, LENSES[1]))


def test_cameras_that_are_zoomed_in_from_afar(calibrate):
    cameras = scenario.CAMERA_1, scenario.CAMERA_2
    lenses = [aim(replace(camera, focal_px=9000, distance_mm=3000)) for camera in cameras]
    assert error_mm(calibrate(*(photograph(POSES, lens) for lens in lenses)).rig, lenses) < 0.01


def test_a_square_given_in_cm_stops(calibrate):
    with pytest.raises(PollexError, match=r"not plausible.*square_mm"):
        calibrate(usual(0)[:8], usual(1)[:8], square_mm=1.1)


def test_squares_counted_for_corners_stop(calibrate):
    with pytest.raises(PollexError, match="has 9 × 6 inner corners, not 10 × 7"):
        calibrate(usual(0)[:2], usual(1)[:2], corners=(10, 7))


def test_a_board_that_is_given_too_small_is_told_its_size(calibrate):
    with pytest.raises(PollexError, match=r"has 9 × 6 inner.*board\.corners"):
        calibrate(usual(0)[:3], usual(1)[:3], corners=(8, 6))


@pytest.mark.parametrize(("inverted", "corners"), [(False, (6, 5)), (True, (5, 6))])
def test_charuco_as_either_opencv_prints_it(calibrate, monkeypatch, inverted, corners):
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    layout = cv2.aruco.CharucoBoard((7, 6), 16, 10, markers)
    layout.setLegacyPattern(inverted)
    sheet = layout.generateImage((7 * 48 + 60, 6 * 48 + 60), marginSize=30)
    sheet = cv2.GaussianBlur(30 + 0.7 * (~sheet if inverted else sheet).astype("f"), (0, 0), 1)
    monkeypatch.setattr("pollex.simulate.board._texture", lambda corners: sheet)
    poses = POSES * (1, 1, 1, 2, 2, 1)  # partly outside the picture
    pictures = [photograph(poses, lens, scenario.Board((6, 5), 16)) for lens in LENSES]
    board = {"square_mm": 16, "marker_mm": 10, "dictionary": "DICT_4X4_50"}
    assert error_mm(calibrate(*pictures, corners=corners, **board).rig) < 0.01


def test_real_pairs(real):
    board = {"corners": (9, 6), "square_mm": 25}
    result = calibrated((real / "chessboard").iterdir(), ("left", "right"), board=board)
    assert result.quality.reprojection_px < 0.25
    assert result.rig.baseline_mm == pytest.approx(3.34 * 25, rel=0.01)
    published = [[535.9, 0, 342.3], [0, 535.9, 235.6]]
    np.testing.assert_allclose(result.rig.cameras[0].matrix[:2], published, atol=3)
