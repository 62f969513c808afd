from dataclasses import replace

import numpy as np
import pytest

from tests.sync.lab import RIG, Lab


def ring(lab, share):
    """On the same thumb, so that it makes a share of each move."""
    return lambda true_s: share * lab.marker_mm(true_s) + [0, 35, 10]


def other_hand(true_s):
    return np.outer(np.sin(true_s * 1.3), [40, 10, 0]) + np.array([0, -50, 0])


def assert_marker(lab, scans):
    timeline = lab.timeline(scans=scans)
    assert lab.errors(timeline).path_mm.max() < 0.04
    return timeline


@pytest.mark.parametrize("order", [(1, 1), (1, -1), (-1, -1)])
@pytest.mark.parametrize("on_thumb", [True, False])
def test_the_marker_is_what_answers_the_flashes(order, on_thumb):
    lab = Lab(1)
    things = [lab.marker_mm, ring(lab, 0.5) if on_thumb else other_hand]
    timeline = assert_marker(
        lab, (lab.scan(0, things[:: order[0]]), lab.scan(1, things[:: order[1]]))
    )
    assert [finding.kind for finding in timeline.findings] == ["second_object"] * 2


def test_a_spot_that_one_camera_prefers_and_the_other_lacks():
    lab = Lab(2)
    assert_marker(lab, (lab.scan(0, [ring(lab, 1.5), lab.marker_mm]), lab.scan(1)))


def test_a_camera_without_the_lamp_that_prefers_the_wrong_spot():
    lab = Lab(2)
    lab.cam2 = replace(lab.cam2, lamp=False)
    assert_marker(lab, (lab.scan(0), lab.scan(1, [other_hand, lab.marker_mm])))


@pytest.mark.parametrize("share", [0.9, 1.1])
@pytest.mark.parametrize("order", [1, -1])
def test_of_spots_that_move_alike_both_views_take_the_first_ones_choice(share, order):
    lab = Lab(3)
    things = [lab.marker_mm, ring(lab, share)]
    timeline = assert_marker(lab, (lab.scan(0, things), lab.scan(1, things[::order])))
    assert "marker_at" in timeline.findings[0].message


def test_one_camera_takes_the_spot_that_answers_the_flashes():
    lab = Lab(3)
    lab.rig = None
    timeline = lab.timeline(scans=[lab.scan(0, [other_hand, lab.marker_mm])])
    assert lab.errors(timeline).worst_px.max() < 0.2


def test_the_ring_does_not_stand_in_for_a_hidden_marker():
    lab = Lab(4)
    lab.cam1, lab.cam2 = (replace(c, hidden_s=((40, 43),)) for c in (lab.cam1, lab.cam2))
    things = [lab.marker_mm, ring(lab, 0.5)]
    timeline = lab.timeline(scans=(lab.scan(0, things), lab.scan(1, things)))
    hidden = np.abs(timeline.time_s - lab.cam1.local(41.5)) < 1.4
    assert np.isnan(timeline.points_px[:, hidden]).all()


def test_a_stretch_that_one_camera_follows_as_another_spot():
    lab = Lab(5)
    second = lab.scan(1, [lab.marker_mm, ring(lab, 0.5)])
    second.candidates_px[2000:3000] = second.candidates_px[2000:3000, ::-1].copy()
    timeline = assert_marker(lab, (lab.scan(0), second))
    error_px = RIG.select(timeline.cameras).epipolar_px(timeline.points_px[:, 500:-500])
    assert np.sum(~(np.abs(error_px) < 1)) < 16
