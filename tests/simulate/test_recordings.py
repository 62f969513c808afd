"""The simulated files, read by PyAV, OpenCV and MNE alone, hold what the truth says."""

import tomllib
from dataclasses import replace

import av
import cv2
import mne
import numpy as np
import pytest

from pollex.simulate import dv, filming
from pollex.simulate.board import corners_mm, draw_showing, render_board
from pollex.simulate.filming import field_times_s, film
from pollex.simulate.optics import aim
from pollex.simulate.scenario import (
    ARCHIVE,
    CAMERA_1,
    CAMERA_2,
    IDEAL,
    ROOM,
    Amplifier,
    Board,
    Scenario,
)
from pollex.simulate.subject import (
    simulate_calibration,
    simulate_eeg,
    simulate_subject,
    simulate_video,
)
from pollex.simulate.thumb import Recorded
from pollex.simulate.truth import draw_run

BRIEF = Scenario(trials=1, margin_s=1.0, eeg=None, look=IDEAL)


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
    copies, pictures = rng.integers(40, 60, (2, 576, 720), dtype=np.uint8), []
    for copy, count in [(1, 1620), (0, 1620), (1, 90), (0, 0), (1, 7)]:
        changed = rng.choice(1620, count, replace=False)
        dv.as_tiles(copies[copy])[np.divmod(changed, 45)] = rng.integers(1, 255, (count, 16, 16))
        pictures.append(dv.Picture(copies[copy].copy(), copy, changed))

    (frames,) = dv.encode_changes(iter(pictures))

    assert np.array_equal(frames, dv.encode(picture.luma for picture in pictures))


@pytest.mark.parametrize("look", [ROOM, replace(ARCHIVE, red_lamp=True)])
def test_drawing_only_what_changes_gives_the_whole_picture(look):
    scenario = replace(BRIEF, look=look, natural=True, margin_s=0.8, arm_s=(0.0,))
    time_s = field_times_s(CAMERA_1, np.arange(40))
    view = filming._View(scenario, CAMERA_1, draw_run(scenario).performance, time_s)
    for frame, (levels, _) in enumerate(view.frames()):
        whole = view._field(2 * frame + frame % 2, 0, 0, 720, 576)
        assert np.abs(levels[1 - frame % 2 :: 2] - whole).max() < 2  # OpenCV warps to 1/32 px


@pytest.mark.parametrize("marker", ["dome", "sphere", "sticker", "square"])
def test_a_lifelike_marker_is_near_its_true_pixels_along_a_given_path(tmp_path, marker):
    time_s = np.linspace(0, 0.4, 9)
    path = Recorded(time_s, np.outer(time_s - 0.2, [100, -40, 10]), pulse_s=np.array([]))
    scenario = replace(BRIEF, look=replace(ROOM, marker=marker))
    truth = film(tmp_path / "a.dv", scenario, CAMERA_1, path, np.random.default_rng(0))

    found_px = []
    for light, x, y in fields_near(decoded(tmp_path / "a.dv"), truth.marker_px, 18):
        weight = (light - 0.75 * light.max()).clip(min=0)
        found_px.append([weight.sum(0) @ x, weight.sum(1) @ y] / weight.sum())

    assert np.ptp(truth.marker_px[:, 0]) > 100
    assert 0.02 < np.abs(found_px - truth.marker_px).max() < 1.5


def test_a_lifelike_lamp_is_linear_only_in_its_halo(tmp_path):
    camera, still = replace(CAMERA_1, exposure_s=0.02), np.zeros((2, 3))
    flash = Recorded(np.array([0, 0.4]), still, pulse_s=np.array([0.124]))
    truth = film(
        tmp_path / "a.dv", replace(BRIEF, look=ROOM), camera, flash, np.random.default_rng(0)
    )
    signal = (decoded(tmp_path / "a.dv")[:, 1::2] - 16.0) / 219
    light = ((signal.clip(0) + 0.099) / 1.099) ** (1 / 0.45)
    y_px, x_px = np.ogrid[1:576:2, :720]
    distance_px = np.hypot(x_px - truth.lamp_px[0], y_px - truth.lamp_px[1])

    def share(near_px, far_px):
        dark, edge, lit = light[2:5, (distance_px > near_px) & (distance_px < far_px)].mean(axis=1)
        return (edge - dark) / (lit - dark)

    assert truth.lit[4:10:2] == pytest.approx([0, 0.3, 1])
    assert share(0, 6) > 0.8
    assert share(17, 23) == pytest.approx(0.3, abs=0.04)


def test_natural_moves_end_on_their_rests_and_the_thumb_then_sags():
    truth = draw_run(Scenario(trials=40, natural=True, setup_s=8))
    run = truth.performance
    landed_mm = run.position_mm(run.start_s + run.travel_s)
    sag_mm = run.position_mm(run.start_s[1:]) - landed_mm[:-1]
    assert np.abs(landed_mm - run.rest_mm[1:]).max() < 0.1
    assert sag_mm.mean(axis=0) == pytest.approx([0, 1, 0], abs=0.2)
    assert truth.trials["duration_s"].between(0.2, 0.6).all()
    assert (run.position_mm(np.array([0, run.duration_s]))[:, 1] > 150).all()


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


def test_the_muscle_leads_the_move_and_the_log_tells_the_larger_readiness():
    amplifier = Amplifier(channels=3, sampling_hz=500, emg=True, free_readiness_uv=15)
    raw, truth = simulate_eeg(Scenario(trials=60, interval_s=3, jitter_s=0, eeg=amplifier))
    onset_s = truth.trials["eeg_onset_s"].to_numpy()
    bursts, onsets = (raw.time_as_index(s)[:, None] for s in (onset_s - truth.emg_lead_s, onset_s))
    emg_uv, cz_uv = 1e6 * raw.get_data(["EMG", "Cz"])
    readiness_uv = cz_uv[onsets + np.arange(-20, 20)].mean(1) - cz_uv[onsets - 500].mean(1)
    free = truth.log()["condition"][1:] == "free"

    assert emg_uv[bursts - np.arange(5)].std() < 6 < 80 < emg_uv[bursts + np.arange(5, 10)].std()
    assert readiness_uv[free].mean() - readiness_uv[~free].mean() == pytest.approx(-14, abs=6)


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
