"""The simulated files, read by PyAV, OpenCV and MNE alone, hold what the truth says."""

import tomllib
from dataclasses import replace

import av
import cv2
import mne
import numpy as np
import pytest

from pollex.simulate import dv
from pollex.simulate.board import corners_mm, draw_showing, render_board
from pollex.simulate.filming import field_times_s
from pollex.simulate.optics import aim
from pollex.simulate.scenario import CAMERA_1, CAMERA_2, Amplifier, Board, Scenario
from pollex.simulate.subject import (
    simulate_calibration,
    simulate_eeg,
    simulate_subject,
    simulate_video,
)
from pollex.simulate.truth import draw_run

BRIEF = Scenario(trials=1, margin_s=1.0, eeg=None)


def decoded(path):
    with av.open(path) as container:
        return np.array([frame.to_ndarray()[:576] for frame in container.decode(video=0)])


def fields_near(frames, centres_px, reach_px):
    """Each field's levels above the ground around a point, with their x and y."""
    for number, (x, y) in enumerate(np.rint(centres_px).astype(int)):
        rows = np.arange(y - reach_px, y + reach_px)
        rows = rows[rows % 2 != number % 2]
        columns = np.arange(x - reach_px, x + reach_px)
        window = frames[number // 2][np.ix_(rows, columns)].astype(float)
        yield window - np.median(window), columns, rows


def test_changing_tiles_gives_the_bytes_of_encoding_whole_frames():
    rng = np.random.default_rng(0)
    pictures = list(rng.integers(40, 60, (2, 576, 720), dtype=np.uint8))
    tiles = rng.choice(1620, 900, replace=False)
    changes = dv.Changes(np.arange(900) % 3, tiles, rng.integers(1, 255, (900, 16, 16), np.uint8))
    backdrop = np.array([1, 0, 1])
    whole = np.array([dv.to_tiles(pictures[index]) for index in backdrop])
    whole[changes.frame, changes.tile] = changes.pixels

    frames = dv.Backdrops(pictures).frames(backdrop, changes)

    assert np.array_equal(frames, dv.encode(map(dv.from_tiles, whole)))


@pytest.mark.parametrize("container", ["dv", "avi", "mov"])
def test_the_marker_is_where_the_written_calibration_projects_the_path(tmp_path, container):
    truth = simulate_video(tmp_path / f"cam2.{container}", BRIEF, camera=2)
    simulate_calibration(tmp_path, BRIEF)
    table = tomllib.loads((tmp_path / "calibration.toml").read_text())["cam2"]
    frames = decoded(tmp_path / f"cam2.{container}")
    xyz_mm = truth.performance.position_mm(field_times_s(CAMERA_2, np.arange(len(frames))))
    keys = ("rotation", "translation", "matrix", "distortions")
    true_px = cv2.projectPoints(xyz_mm, *(np.array(table[key]) for key in keys))[0].reshape(-1, 2)

    found_px = []
    for light, x, y in fields_near(frames, true_px, 18):
        weight = (light - 15).clip(min=0)
        found_px.append([weight.sum(0) @ x, weight.sum(1) @ y] / weight.sum())

    assert np.ptp(true_px, axis=0).max() > 50
    assert np.sqrt(np.mean((found_px - true_px) ** 2)) < 0.04


def test_the_lamp_lights_each_field_for_its_share_of_the_exposure(tmp_path):
    camera = replace(CAMERA_1, exposure_s=0.02)
    truth = simulate_video(tmp_path / "cam1.dv", replace(BRIEF, cameras=(camera, CAMERA_2)))
    frames = decoded(tmp_path / "cam1.dv")
    lamp_px = np.tile(aim(camera).project(np.array(BRIEF.lamp_mm)), (2 * len(frames), 1))
    light = np.array([window.sum() for window, _, _ in fields_near(frames, lamp_px, 32)])
    share = (light - np.median(light)) / (light.max() - np.median(light))

    edge = np.argmax(share > 0.9)
    rise_s = edge * 0.02 + 0.01 - 0.02 * share[edge - 1 : edge + 1].sum()
    assert rise_s == pytest.approx(truth.trials["pulse_s"][0], abs=0.001)


def test_the_timecode_jumps_over_dropped_frames(tmp_path):
    camera = replace(CAMERA_1, dropped_frames=(3, 4))
    simulate_video(tmp_path / "cam1.dv", replace(BRIEF, cameras=(camera, CAMERA_2)))
    with av.open(tmp_path / "cam1.dv") as container:
        assert container.metadata["timecode"] == "00:00:49:09"
    frames = np.fromfile(tmp_path / "cam1.dv", np.uint8).reshape(-1, 144_000)
    assert [f"{byte:02x}" for byte in frames[:5, 87]] == ["09", "10", "11", "14", "15"]


def test_opencv_finds_the_boards_corners_where_they_are():
    lens, board = aim(CAMERA_2), Board()
    for pose in draw_showing(board, np.random.default_rng(0)).poses[:4]:
        picture = render_board(board, pose, lens).round().astype(np.uint8)
        found, rough = cv2.findChessboardCorners(picture, board.corners)
        assert found
        stop = (cv2.TERM_CRITERIA_COUNT, 20, 0)
        corners_px = cv2.cornerSubPix(picture, rough, (7, 7), (-1, -1), stop).reshape(-1, 2)
        true_px = lens.project(corners_mm(board, pose))
        assert min(np.abs(order - true_px).max() for order in (corners_px, corners_px[::-1])) < 0.15


@pytest.mark.parametrize("kind", ["vhdr", "edf"])
def test_triggers_follow_the_flashes_within_a_sample(tmp_path, kind):
    truth = simulate_subject(tmp_path, replace(BRIEF, eeg=Amplifier(format=kind, channels=3)))
    raw = mne.io.read_raw(tmp_path / "run-1" / f"eeg.{kind}", verbose="error")
    (trigger_s,) = raw.annotations.onset
    assert raw.ch_names == ["C3", "Cz", "C4", "VEOG", "HEOG"]
    assert 0 <= trigger_s - truth.runs["run-1"].trials["eeg_pulse_s"][0] <= 0.004


def test_the_planted_effects_are_in_the_eeg():
    raw, truth = simulate_eeg(Scenario(trials=100, eeg=Amplifier(channels=3)))
    onsets = np.rint(truth.trials["eeg_onset_s"].to_numpy() * 250).astype(int)[:, None]
    during, before = onsets + np.arange(-60, 190), onsets + np.arange(-560, -310)
    cz_uv = 1e6 * raw.get_data("Cz")[0]
    mu = raw.filter(8, 13, verbose="error").get_data(["C3", "C4"]) ** 2
    c3_change, c4_change = mu[:, during].mean((1, 2)) / mu[:, before].mean((1, 2)) - 1

    assert c3_change < -0.5
    assert abs(c4_change) < 0.2
    assert cz_uv[during[:, 35:60]].mean() - cz_uv[before].mean() < -5


def test_odd_trials_are_what_they_are_called():
    truth = draw_run(Scenario(odd_trials={2: "no_move", 4: "early", 6: "multiple"}))
    counts = truth.moves["trial"].value_counts().reindex(range(1, 8), fill_value=0)
    assert counts.tolist() == [1, 0, 1, 1, 1, 2, 1]
    assert truth.trials["reaction_s"][3] < 0
    assert truth.trials.query("status == 'ok'")["reaction_s"].min() > 0.1
    assert (truth.moves["from_position"][1:] == truth.moves["to_position"].shift()[1:]).all()


def test_the_seed_decides_every_byte(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        simulate_video(tmp_path / f"{name}.dv", replace(BRIEF, seed=seed))
    first, again, other = ((tmp_path / f"{name}.dv").read_bytes() for name in "abc")
    assert first == again != other
