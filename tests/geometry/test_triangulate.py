from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.optimize import least_squares

from pollex.geometry.camera import Pose, fit_pose
from pollex.geometry.triangulate import triangulate
from tests.geometry.scenes import THREE, THUMB_MM, rig_of, seen_px, table_of

XYZ = ["x_mm", "y_mm", "z_mm"]
PATH_MM = 20 * np.sin(np.arange(500)[:, None] * [0.02, 0.03, 0.05])
FULL_LENS = np.array([-0.3, 0.1, 0.002, -0.003, 0.05, 0.02, -0.01, 0.01, 1e-3, 2e-3, -1e-3, 1e-3])


@pytest.mark.parametrize("terms", [4, 5, 8, 12])
def test_the_lens_is_opencvs_and_can_be_undone(terms):
    camera = replace(rig_of().cameras[0], distortions=FULL_LENS[:terms])
    xyz_mm = THUMB_MM * 4
    arguments = xyz_mm, camera.rotation, camera.translation_mm, camera.matrix
    bent, straight = (
        cv2.projectPoints(*arguments, lens)[0].reshape(-1, 2) for lens in (camera.distortions, None)
    )
    np.testing.assert_allclose(camera.project(xyz_mm), bent, atol=1e-9)
    np.testing.assert_allclose(camera.undistort(bent), straight, atol=1e-6)


def test_a_pixel_that_no_ray_reaches_has_no_position():
    assert np.isnan(rig_of().cameras[0].undistort(np.array([[5000.0, 300.0]]))).any()


def test_triangulation_is_exact_and_keeps_gaps():
    points_px = seen_px(THUMB_MM)
    points_px[1, 7] = np.nan
    xyz_mm, error_px = rig_of().triangulate(points_px)
    assert np.isnan([*xyz_mm[7], error_px[7], rig_of().epipolar_px(points_px)[7]]).all()
    np.testing.assert_allclose(np.delete(xyz_mm - THUMB_MM, 7, axis=0), 0, atol=1e-7)
    assert rig_of().triangulate(points_px[:, :0])[0].shape == (0, 3)


def test_noisy_points_give_the_least_squares_answer():
    rig = rig_of()
    points_px = seen_px(THUMB_MM[:5]) + np.random.default_rng(0).normal(0, 1, (2, 5, 2))
    best = least_squares(lambda x: (seen_px(x.reshape(5, 3)) - points_px).ravel(), np.zeros(15))
    xyz_mm, error_px = rig.triangulate(points_px)
    np.testing.assert_allclose(xyz_mm.ravel(), best.x, atol=2e-3)
    np.testing.assert_allclose(abs(rig.epipolar_px(points_px)), 2 * error_px, rtol=0.01)


def test_each_field_uses_the_cameras_that_see_it_and_agree():
    points_px = seen_px(PATH_MM, THREE)
    points_px[0, 100:200] = points_px[1, 190:210] = np.nan
    points_px[2, 300:350] = points_px[2, 120:130] = (100, 400)  # a reflection
    track = triangulate(table_of(points_px), rig_of(THREE))
    views = np.full(500, 3)
    views[100:210] = views[300:350] = 2
    views[120:130] = views[190:200] = 0
    np.testing.assert_array_equal(track.views, views)
    np.testing.assert_allclose(track[XYZ], np.where(views[:, None], PATH_MM, np.nan), atol=1e-6)
    np.testing.assert_array_equal(track.cam3_x_px, points_px[2, :, 0])


def test_a_real_markers_offsets_cost_no_field_and_make_no_jump():
    points_px = seen_px(PATH_MM, THREE) + np.array([[1.5, 1], [-1.5, -0.5], [0, -1]])[:, None]
    points_px[1, :, 1] += 0.06 * PATH_MM[:, 0]  # the thumb tilts
    assert triangulate(table_of(points_px[:2]), rig_of()).epipolar_px.abs().max(skipna=False) < 0.5
    points_px[0, 100:200] = np.nan
    plain_mm = rig_of(THREE).triangulate(points_px)[0]
    track = triangulate(table_of(points_px), rig_of(THREE))
    assert abs(np.diff(plain_mm - PATH_MM, axis=0)).max() > 0.4
    assert abs(np.diff(track[XYZ] - PATH_MM, axis=0)).max() < 0.05


@pytest.mark.parametrize(("cameras", "rig"), [(2, None), (1, rig_of())])
def test_without_a_rig_or_a_second_view_there_are_no_millimetres(cameras, rig):
    track = triangulate(table_of(seen_px(PATH_MM)[:cameras]), rig)
    assert track[[*XYZ, "reprojection_px"]].isna().all(axis=None) and not track.views.any()


def test_a_camera_that_sees_nothing_leaves_the_others_as_they_are():
    points_px = seen_px(PATH_MM, THREE)
    points_px[0] = np.nan
    track = triangulate(table_of(points_px), rig_of(THREE))
    np.testing.assert_allclose(track[XYZ], PATH_MM, atol=1e-6)


def test_the_epipolar_error_is_signed_and_in_pixels():
    shift_px = np.array([[0, 0], [0, 1.0]])[:, None]
    down, up = (rig_of().epipolar_px(seen_px(THUMB_MM) + s * shift_px) for s in (1, -1))
    np.testing.assert_allclose(down, -up, atol=0.01)
    np.testing.assert_allclose(abs(down), 1, atol=0.1)


def test_a_rigid_motion_is_recovered_from_points_in_a_plane():
    pose, flat_mm = Pose(np.array([2.0, -1, 0.5]), np.array([5.0, 6, 7])), THUMB_MM * (1, 1, 0)
    undone = fit_pose(flat_mm, pose.apply(flat_mm)).inverse().after(pose)
    np.testing.assert_allclose(undone.apply(THUMB_MM), THUMB_MM, atol=1e-6)
