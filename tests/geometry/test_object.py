import numpy as np
import pytest

from pollex.errors import PollexError
from tests.geometry.scenes import THREE, THUMB_MM, calibrated, error_mm, seen_px

HEADER = "X (mm),Y (mm),Z (mm),cam1 x (px),cam1 y (px),cam2 x (px),cam2 y (px)"


def marked(count=24, noise_px=0.2, extent_mm=(50, 45, 50)):
    rng = np.random.default_rng(count)
    xyz_mm = rng.uniform(-1, 1, (count, 3)) * extent_mm
    return np.hstack([xyz_mm, *seen_px(xyz_mm) + rng.normal(0, noise_px, (2, count, 2))])


def calibrate(rows, folder):
    np.savetxt(folder / "frame.csv", rows, "%.5f", ",", header=HEADER, comments="")
    return calibrated([folder / "frame.csv"])


def test_exact_points_give_the_lens_and_the_objects_frame(tmp_path):
    rig = calibrate(marked(noise_px=0), tmp_path).rig
    np.testing.assert_allclose(rig.triangulate(seen_px(THUMB_MM))[0], THUMB_MM, atol=1e-3)
    assert rig.cameras[0].distortions[0] == pytest.approx(-0.25, abs=0.01)


@pytest.mark.parametrize("count", [10, 24])
def test_clicked_points_are_judged_honestly(tmp_path, count):
    result = calibrate(marked(count), tmp_path)
    assert error_mm(result.rig) < min(0.1, 3 * result.quality.uncertainty_mm)
    assert 0.08 < result.quality.held_out_mm < 0.5
    assert result.findings == ()


def test_a_third_camera_has_two_more_columns(tmp_path):
    rows = marked(noise_px=0)
    rows = np.hstack([rows, THREE[2].project(rows[:, :3])])
    header = f"{HEADER},cam3_x_px,cam3_y_px"
    np.savetxt(tmp_path / "frame.csv", rows, "%.5f", ",", header=header, comments="")
    rig = calibrated([tmp_path / "frame.csv"], ("cam1", "cam2", "cam3")).rig
    assert error_mm(rig.select(["cam3", "cam2"]), THREE[:0:-1]) < 1e-3


def test_a_misplaced_point_is_left_out(tmp_path):
    rows = marked()
    rows[4, 5] += 15
    result = calibrate(rows, tmp_path)
    assert error_mm(result.rig) < 0.05
    assert result.findings[0].message.endswith("line 6.")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (marked(7), "has 7 points"),
        (marked(extent_mm=(50, 50, 1)), "one plane"),
        (marked() * (1, 1, -1, 1, 1, 1, 1), "mirror image"),
        (marked() * (1, 1, 1, 2, 2, 2, 2), "outside a picture"),
        (marked() * (1, 1, 1, 0, 0, 1, 1), "describe no camera"),
        (marked() * (0.001, 0.001, 0.001, 1, 1, 1, 1), "frame.csv"),
        (np.hstack([marked()[:, :5], marked()[::-1, 5:]]), "frame.csv"),
    ],
)
def test_unsound_points_stop(tmp_path, rows, cause):
    with pytest.raises(PollexError, match=cause):
        calibrate(rows, tmp_path)
