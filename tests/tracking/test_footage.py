"""Lifelike simulated footage, and real clips."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pollex.config.tracking import TrackingSettings, ViewSettings
from pollex.errors import PollexError
from pollex.simulate.filming import film
from pollex.simulate.scenario import ARCHIVE, CAMERA_1, ROOM, TINY
from pollex.simulate.truth import draw_run
from pollex.tracking import track_video
from tests.tracking.scenes import Disc, Set, beside, fixed_at, thumb_path


def filmed(folder, look, seed, **changes):
    scenario = replace(TINY, seed=seed, trials=3, look=look, **changes)
    camera = replace(CAMERA_1, exposure_s=0.02, dropped_frames=(), hidden_s=())
    action, rng = draw_run(scenario).performance, np.random.default_rng(seed)
    truth = film(folder / "cam1.dv", scenario, camera, action, rng)
    return track_video([folder / "cam1.dv"]), truth


def early_ms(scan, truth):
    """By how much each flash would be dated too early."""
    rises = np.flatnonzero(np.diff((truth.lit > 0).astype(int)) > 0) + 1
    return np.array([20 * (scan.lamp - truth.lit)[rise - 1 : rise + 2].sum() for rise in rises])


@pytest.mark.parametrize(
    ("marker", "look", "limit_px"),
    [
        ("dome", ROOM, 0.7),
        ("sphere", ARCHIVE, 0.2),
        ("sticker", ARCHIVE, 0.5),
        ("square", ROOM, 1.5),
        ("ball", ROOM, 0.3),
    ],
)
def test_one_marker_beside_a_glinting_nail_is_one_track(tmp_path, marker, look, limit_px):
    scan, truth = filmed(tmp_path, replace(look, marker=marker), seed=41)
    errors = scan.candidates_px[:, 0] - truth.marker_px
    errors = np.hypot(*(errors - np.nanmedian(errors, axis=0)).T)  # a constant one bends no path
    assert scan.candidates_px.shape[1] == 1
    assert np.isnan(errors).mean() < 0.03
    assert np.sqrt(np.nanmean(errors**2)) < limit_px
    assert abs(early_ms(scan, truth).mean()) < 2


def test_a_flash_that_triples_the_rooms_light_is_timed_under_auto_exposure(tmp_path):
    scan, truth = filmed(tmp_path, replace(ARCHIVE, flash=2.0), seed=42)
    assert np.abs(early_ms(scan, truth)).max() < 2


def test_an_arm_that_passes_the_lamp_is_no_flash():
    def arm(time_s):
        return np.stack([160 + 0 * time_s, 24 - 400 * np.abs(time_s - 4.5) ** 2], axis=-1)

    scene = Set(in_front=(Disc(arm, 30, 170, aspect=1),), marker=None, thumb=None)
    scan = scene.scan()
    assert not (scan.lamp[scene.lit(scan.time_s) == 0] > 0.3).any()
    assert (scan.lamp[scene.lit(scan.time_s) == 1] > 0.9).all()


def test_a_bright_diagonal_bar_is_no_marker():
    bar = tuple(Disc(fixed_at(20 + 3 * step, 20 + 3 * step), 7, 240) for step in range(8))
    scene = Set(behind=bar, marker=Disc(level=170))
    assert scene.errors_px(scene.scan()).max() < 0.2


def test_a_glint_that_touches_the_marker_does_not_pull_it():
    scene = Set(marker=Disc(radius=8), thumb=Disc(radius=20, level=88))
    scene = replace(scene, in_front=(Disc(beside(6, 8), 3.5, 200, edge=1),))
    assert np.sqrt(np.mean(scene.errors_px(scene.scan()) ** 2)) < 0.25  # a centroid's is near 1


@pytest.mark.parametrize("right_px", [0, 40])
def test_pointing_chooses_between_twins(right_px):
    scene = Set(thumb=None, in_front=(Disc(beside(40, 0)),))
    x_px, y_px = thumb_path(3.0) + np.array([right_px + 2, -2])
    scan = scene.scan(marker_at=(3.0, x_px, y_px))
    assert scan.candidates_px.shape[1] == 1
    np.testing.assert_allclose(scan.candidates_px[:, 0], beside(right_px, 0)(scan.time_s), atol=0.3)


@pytest.mark.parametrize(
    ("marker_at", "cause"),
    [((1, 20, 20), "no bright spot is there"), ((9, 50, 84), "ends at"), ((1, 500, 9), "192 by")],
)
def test_pointing_at_nothing_is_refused(marker_at, cause):
    with pytest.raises(PollexError, match=cause):
        Set(duration_s=2).scan(marker_at=marker_at)


def test_a_real_ball_is_followed_past_a_ruler_and_nothing_else_is(real):
    scan = track_video([real / "marker" / "ball.mov"])
    truth = pd.read_csv(real / "marker" / "ball.csv")
    errors = np.hypot(*(scan.candidates_px[truth.frame, 0] - truth[["x_px", "y_px"]].to_numpy()).T)
    assert (errors < 3).sum() >= 19
    assert not (errors >= 3).any()
    assert np.isnan(scan.candidates_px[:9]).all()  # it is still in the hand
    assert scan.candidates_px.shape == (32, 1, 2)
    assert np.isnan(scan.lamp).all()


@pytest.mark.parametrize(
    ("dot", "frame"), [("middle", 0), ("top_right", 250), ("bottom_left", 500)]
)
def test_a_real_dot_that_is_pointed_at_is_followed_throughout(real, dot, frame):
    truth = pd.read_csv(real / "marker" / "dots.csv").query("dot == @dot")
    truth_px = truth[["x_px", "y_px"]].to_numpy()
    view = ViewSettings(marker_at=(frame / 25, *truth_px[frame].round()))
    scan = track_video([real / "marker" / "dots.mp4"], tracking=TrackingSettings(cam1=view))
    assert (np.hypot(*(scan.candidates_px[:, 0] - truth_px).T) < 1).mean() > 0.98
    assert np.isnan(scan.lamp).all()
