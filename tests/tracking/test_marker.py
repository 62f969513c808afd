from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from pollex.tracking.pixels import Hints
from pollex.tracking.scanning import scan_video
from pollex.tracking.survey import Target
from tests.tracking.scenes import (
    FLASHES_S,
    RESTS,
    Disc,
    MemoryVideo,
    Set,
    beside,
    during,
    fixed_at,
    thumb_path,
)


def rms(errors):
    return np.sqrt(np.nanmean(errors**2))


def kinds(scan):
    return {finding.kind for finding in scan.findings}


def three_times(time_s):
    return 3 * thumb_path(time_s)


@pytest.mark.parametrize(
    ("scene", "limit_px"),
    [
        pytest.param(Set(), 0.02, id="plain"),
        pytest.param(Set(marker=Disc(level=700)), 0.03, id="saturated"),
        pytest.param(Set(marker=Disc(level=125)), 0.07, id="dim"),
        pytest.param(Set(marker=Disc(radius=2.2)), 0.04, id="tiny"),
        pytest.param(Set(marker=Disc(radius=7, aspect=1.46)), 0.02, id="widescreen"),
        pytest.param(Set(exposure_s=0.02), 0.035, id="blurred"),
        pytest.param(Set(thumb=None), 0.045, id="textured ground"),
        pytest.param(Set(thumb=Disc(beside(11, 0), 13, 120)), 0.1, id="on the thumb's edge"),
        pytest.param(Set(inverted=True), 0.02, id="dark"),
        pytest.param(Set(gain=lambda t: 0.55 + 0.06 * t), 0.03, id="drifting exposure"),
        pytest.param(
            Set(frame_period_s=1001 / 30000, gain=lambda t: 1 + 0.15 * np.sin(200 * np.pi * t)),
            0.025,
            id="flicker",
        ),
        pytest.param(
            Set(marker=Disc(three_times, 20, edge=1), thumb=None, lamp=None, size_px=(400, 304)),
            0.05,
            id="large",
        ),
        pytest.param(
            Set(marker=Disc(lambda t: thumb_path(np.maximum(t - 6.2, 0))), thumb=None),
            0.06,
            id="one late move",
        ),
    ],
)
def test_every_field_gets_a_true_centre(scene, limit_px):
    scan = scene.scan()
    errors = scene.errors_px(scan)
    assert scan.candidates_px.shape[1] == 1
    assert np.isfinite(errors).all()
    assert rms(errors) < limit_px


def test_a_streak_longer_than_the_marker_is_still_measured():
    scene = Set(marker=Disc(partial(thumb_path, move_s=0.16), 4), thumb=None, exposure_s=0.02)
    errors = scene.errors_px(scene.scan())
    assert np.isnan(errors).sum() <= 2
    assert np.nanmax(errors) < 1


def test_glimpses_count_at_a_position_that_the_survey_did_not_see():
    def with_a_late_position(time_s):
        late = np.clip((np.asarray(time_s)[..., None] - 33) / 0.8, 0, 1)
        return thumb_path(time_s - 20) + late**2 * (3 - 2 * late) * np.array([100, 0])

    hidden_s = tuple((start, start + 0.6) for start in np.arange(42, 48.0))
    scene = Set(
        marker=Disc(with_a_late_position, hidden_s=hidden_s),
        thumb=None,
        flashes_s=tuple(FLASHES_S + 20),
        duration_s=48,
        size_px=(224, 128),
    )
    scan = scene.scan()
    shown = ~during(scan.time_s, hidden_s)
    assert (scene.errors_px(scan)[shown] < 0.3).all()


def test_each_field_of_a_rest_is_measured_by_itself():
    def trembling(time_s):
        return thumb_path(time_s) + 0.2 * np.cos(50 * np.pi * time_s)[..., None]

    scene = Set(marker=Disc(trembling), exposure_s=0.001)
    assert rms(scene.errors_px(scene.scan())) < 0.025


@pytest.mark.parametrize(
    "hidden_s",
    [
        pytest.param(((0, 0.3), (1.5, 1.8), (2.4, 3.1), (4.6, 4.7), (4.9, 5.11)), id="scattered"),
        pytest.param(((3.9, 4.4), (5.6, 6.1)), id="both moves around a rest"),
    ],
)
def test_the_marker_has_no_position_exactly_while_it_is_hidden(hidden_s):
    glints = Disc(fixed_at(60, 108), level=240), Disc(fixed_at(108, 50), level=240)
    scene = Set(marker=Disc(hidden_s=hidden_s), behind=glints)
    scan = scene.scan()
    errors = scene.errors_px(scan)
    np.testing.assert_array_equal(np.isnan(errors), during(scan.time_s, hidden_s))
    assert np.nanmax(errors) < 0.1
    starts_s = [f.start_s for f in scan.findings if f.kind == "marker_hidden"]
    assert starts_s == pytest.approx([start for start, _ in hidden_s], abs=0.021)


def test_reflections_beside_the_path_are_listed_and_pull_no_centre():
    places = [(84, 93), (132, 90)]
    scene = Set(in_front=tuple(Disc(fixed_at(*place), level=240) for place in places))
    scan = scene.scan()
    errors = scene.errors_px(scan)
    assert np.isnan(errors).sum() < 10
    assert np.nanmax(errors) < 0.15
    np.testing.assert_allclose(sorted(scan.scene.reflections_px[:, :2].tolist()), places, atol=1)


def test_a_dim_marker_is_measured_while_it_rests_beside_a_glaring_reflection():
    glare = Disc(fixed_at(*(RESTS[1] - (12, 13))), 8, 250)
    scene = Set(marker=Disc(level=160), in_front=(glare,))
    errors = scene.errors_px(scene.scan())
    assert np.isnan(errors).sum() < 5
    assert np.nanmax(errors) < 0.2


@pytest.mark.parametrize("level", [220, 140])
def test_reflections_that_the_thumb_covers_in_turn_are_not_the_marker(level):
    glints = tuple(Disc(fixed_at(x + 3, y + 16), level=240) for x, y in RESTS)
    scene = Set(marker=Disc(level=level), thumb=Disc(beside(0, 6), 20, 88), behind=glints)
    scan = scene.scan()
    errors = scene.errors_px(scan)
    assert scan.candidates_px.shape[1] == 1
    assert np.isnan(errors).mean() < 0.08
    assert np.nanmax(errors) < 0.2


@pytest.mark.parametrize("direction", [(1, 0), (0, 1)])
def test_a_partly_hidden_marker_gives_no_biased_centre(direction):
    def finger(time_s):
        gap_px = np.interp(time_s, [2.95, 3.4, 3.8, 3.9], [3, -7, -7, 9])
        return thumb_path(time_s) + (35.5 + gap_px)[..., None] * np.array(direction)

    scene = Set(in_front=(Disc(finger, 30, 88, hidden_s=((0, 2.95), (3.9, 9)), aspect=1),))
    scan = scene.scan()
    errors = scene.errors_px(scan)
    assert np.isnan(errors[during(scan.time_s, [(3.2, 3.8)])]).all()
    assert np.isfinite(errors[~during(scan.time_s, [(3.0, 3.9)])]).all()
    assert np.nanmax(errors) < 0.2
    assert "marker_partly_hidden" in kinds(scan)


@pytest.mark.parametrize("direction", [(1, 0), (-1, 0), (0, 1), (0.6, -0.8)])
def test_a_move_does_not_pass_a_partly_hidden_marker_off_as_blurred(direction):
    def path(time_s):
        return thumb_path(time_s, move_s=0.2)

    def finger(time_s):
        return path(time_s) + 32 * np.array(direction)

    in_front = (Disc(finger, 30, 88, hidden_s=((0, 3.8), (4.5, 9)), aspect=1),)
    scene = Set(marker=Disc(path, 7), thumb=None, exposure_s=0.002, in_front=in_front)
    assert np.nanmax(scene.errors_px(scene.scan())) < 0.2


@pytest.mark.parametrize("gap_px", [1.5, -0.7, -1.5])
def test_a_sliver_of_a_saturated_marker_is_not_the_marker(gap_px):
    finger = Disc(beside(60 + gap_px, 0), 60, 88, ((0, 3.1), (3.7, 9)), edge=0.1, aspect=1)
    scene = Set(Disc(radius=7.5, level=500), Disc(radius=20, level=88), in_front=(finger,))
    assert np.nanmax(scene.errors_px(scene.scan())) < 0.2


def test_an_edge_behind_one_rest_is_not_taken_for_a_dent():
    table = Disc(fixed_at(RESTS[2, 0] + 30, RESTS[2, 1]), 30, 150, aspect=1)
    scene = Set(thumb=None, behind=(table,))
    assert scene.errors_px(scene.scan()).max() < 0.3


@pytest.mark.parametrize(("radius", "level"), [(3.5, 200), (5.5, 170), (8, 150), (8, 245)])
def test_a_ring_and_the_marker_each_keep_a_column(radius, level):
    hidden_s, ring = ((1.5, 2),), beside(22, 22)
    scene = Set(marker=Disc(hidden_s=hidden_s), in_front=(Disc(ring, radius, level),))
    scan = scene.scan()
    markers, rings = np.swapaxes(scan.candidates_px, 0, 1)[:: 1 if level < 220 else -1]
    np.testing.assert_array_equal(np.isnan(markers[:, 0]), during(scan.time_s, hidden_s))
    assert rms(markers - thumb_path(scan.time_s)) < 0.02
    assert np.isfinite(rings).mean() > 0.9
    assert rms(rings - ring(scan.time_s)) < 0.1
    assert "second_moving_spot" in kinds(scan)


@pytest.mark.parametrize(
    "view",
    [
        {"marker_radius_px": 5},
        {"marker_region_px": (0, 0, 192, 102)},
        {"ignore_px": ((0, 102, 192, 176),)},
    ],
)
def test_settings_pick_the_marker_from_beside_a_brighter_ring(view):
    scene = Set(in_front=(Disc(beside(0, 68), 9, 250),), size_px=(192, 176))
    scan = scene.scan(**view)
    assert scan.candidates_px.shape[1] == 1
    assert scene.errors_px(scan).max() < 0.1


def test_a_contrast_set_above_the_markers_finds_none():
    assert np.isnan(Set().scan(min_contrast=200).candidates_px).all()


def test_a_dropout_over_the_marker_is_missing_and_one_elsewhere_is_not():
    scene = Set(damage=((5, 8, 50, 84), (12, 14, 10, 10)))
    scan = scene.scan()
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(scene.errors_px(scan))), range(10, 18))
    assert "dropout_over_marker" in kinds(scan)


@pytest.mark.parametrize("places", [[(30, 30)], [(60, 90), (100, 50), (20, 20)]])
def test_reflections_are_no_marker_when_the_thumb_has_none(places):
    thumb = [Disc(beside(0, below_px), 13, 88) for below_px in range(8, 90, 8)]
    scan = Set(marker=None, behind=(*(Disc(fixed_at(*place)) for place in places), *thumb)).scan()
    assert np.isnan(scan.candidates_px).all()
    assert "no_marker" in kinds(scan)


def test_the_one_spot_of_a_still_scene_is_the_marker():
    scene = Set(marker=Disc(fixed_at(50.2, 60.7)), thumb=None, duration_s=1)
    scan = scene.scan()
    assert scene.errors_px(scan).max() < 0.08
    assert "marker_still" in kinds(scan)


@pytest.mark.parametrize(
    ("order", "claimed"),
    [
        ("top_first", "bottom_first"),
        ("bottom_first", "top_first"),
        ("progressive", "bottom_first"),
        ("bottom_first", "progressive"),
    ],
)
def test_the_motion_overrules_a_wrong_field_order(order, claimed):
    scene = Set(order=order, claimed_order=claimed)
    scan = scene.scan()
    assert scan.scene.field_order == order
    assert scan.period_s == (0.04 if order == "progressive" else 0.02)
    assert scene.errors_px(scan).max() < 0.1
    assert np.abs(scan.lamp - scene.lit(scan.time_s)).max() < 0.05
    assert "field_order" in kinds(scan)


def test_an_order_set_by_hand_is_kept_and_the_conflict_reported():
    scan = Set(order="top_first", claimed_order="bottom_first").scan(order_by_hand=True)
    assert scan.scene.field_order == "bottom_first"
    assert "field_order" in kinds(scan)


@pytest.mark.parametrize("order", ["bottom_first", "progressive"])
def test_a_frame_repeated_in_mid_move_is_left_out(order):
    scene = Set(order=order)
    video = MemoryVideo(scene)
    video.luma[28] = video.luma[27] ^ 1
    scan = scan_video(video, Target(Hints(), False, "tracking.cam1"))
    assert set(range(200)) - set(scan.field_index // 3) == {28}
    assert np.nanmax(scene.errors_px(scan)) < 0.1
    assert "duplicate_frames" in kinds(scan)


def test_the_size_of_a_batch_changes_no_centre():
    scene = replace(Set(), marker=Disc(hidden_s=((1.5, 1.8),)))
    target = Target(Hints(), False, "tracking.cam1")
    small, large = (scan_video(MemoryVideo(scene, frames), target) for frames in (7, 200))
    np.testing.assert_allclose(small.candidates_px, large.candidates_px, atol=0.02)
