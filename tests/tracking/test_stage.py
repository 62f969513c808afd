import subprocess
import sys
from dataclasses import replace

import av
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from pollex.arrays import true_spans
from pollex.config.tracking import TrackingSettings, ViewSettings
from pollex.config.video import VideoSettings
from pollex.errors import PollexError
from pollex.simulate.filming import film
from pollex.simulate.optics import aim
from pollex.simulate.scenario import CAMERA_1, IDEAL, TINY
from pollex.simulate.thumb import perform
from pollex.tracking import read_scan, require_marker, survey, track_to_csv, track_video, write_scan
from pollex.tracking.pixels import Hints, Pixels
from pollex.video import decode, packets
from tests.tracking.scenes import Disc, MemoryVideo, Set, beside
from tests.video.captures import transcode

DEFAULTS = {"video": VideoSettings(), "tracking": TrackingSettings()}
MORSE = {
    ".--": "W", "....": "H", ".-": "A", "-": "T", "--.": "G",
    "---": "O", "-..": "D", ".-.": "R", "..-": "U",
}  # fmt: skip


def encode(scene, path):
    """Without loss, and flagged as progressive whatever it is."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", rate=25)
        codec = stream.codec_context
        (codec.width, codec.height), codec.pix_fmt = scene.size_px, "gray"
        for luma in scene.frames():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(luma, format="gray")))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return encode(Set(duration_s=3), tmp_path_factory.mktemp("tracking") / "cam.mkv")


def test_dv_with_dropped_frames_is_tracked_on_the_true_clock(tmp_path):
    scenario, rng = replace(TINY, trials=3, look=IDEAL, natural=False), np.random.default_rng(1)
    camera = replace(CAMERA_1, dropped_frames=(90, 91, 92), hidden_s=((1.01, 1.29),))
    performance = perform(scenario, rng)
    film(tmp_path / "cam1.dv", scenario, camera, performance, rng)
    write_scan(tmp_path / "scan.parquet", track_video([tmp_path / "cam1.dv"]))
    scan = read_scan(tmp_path / "scan.parquet")
    errors = scan.candidates_px[:, 0] - aim(camera).project(performance.position_mm(scan.time_s))
    assert np.isnan(errors[:, 0]).sum() == 14
    assert np.sqrt(np.nanmean(errors**2)) < 0.02
    rises_s = scan.time_s[true_spans(scan.lamp > 0.5)[:, 0]]
    np.testing.assert_allclose(rises_s, performance.pulse_s + 0.01, atol=0.011)


def test_the_table_has_a_row_for_each_field_and_empty_cells_for_gaps(tmp_path):
    ring = Disc(beside(22, 22), 3.5, 200)
    scene = Set(marker=Disc(hidden_s=((1.5, 1.7),)), in_front=(ring,), duration_s=3)
    track_to_csv(encode(scene, tmp_path / "cam.mkv"), tmp_path / "out.csv", **DEFAULTS)
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table) == ["time_s", "x_px", "y_px", "lamp", "x2_px", "y2_px"]
    np.testing.assert_allclose(table.time_s, np.arange(150) / 50)
    assert "nan" not in (tmp_path / "out.csv").read_text()
    seen = table.dropna(subset="x_px")
    assert len(seen) == 140
    np.testing.assert_allclose(seen[["x_px", "y_px"]], scene.marker.path(seen.time_s), atol=0.06)
    assert {path.name for path in tmp_path.iterdir()} == {"cam.mkv", "out.csv"}


def test_a_compressed_video_is_decoded_once_though_part_of_it_is_surveyed(tmp_path, monkeypatch):
    scene, decoded = Set(size_px=(384, 256)), []
    options = {"g": "50", "sc_threshold": "0", "crf": "18"}
    path = transcode(tmp_path / "a.mp4", scene.frames(), "libx264", **options)
    monkeypatch.setattr(survey, "STRETCH_S", 2.8)  # ends between two key frames
    monkeypatch.setattr(decode, "EXCERPT_BYTES", 50 * 384 * 256 * 2 // 3)
    monkeypatch.setattr(packets, "_is_damaged", decoded.append)  # asked once about each frame
    scan = track_video([path])
    assert np.sqrt(np.mean(scene.errors_px(scan) ** 2)) < 0.15
    assert len(true_spans(scan.lamp > 0.5)) == len(scene.flashes_s)
    assert 200 <= len(decoded) < 210  # with a few for the flags, and the report's picture


@pytest.mark.parametrize("crf", ["23", "26"])
def test_the_few_fields_that_compression_dents_are_left_empty_and_named(tmp_path, crf):
    scene, options = Set(size_px=(384, 256)), {"g": "50", "sc_threshold": "0", "crf": crf}
    scan = track_video([transcode(tmp_path / "a.mp4", scene.frames(), "libx264", **options)])
    errors_px = scene.errors_px(scan)
    empty = np.isnan(errors_px)
    assert empty.mean() < 0.01
    assert np.sqrt(np.mean(errors_px[~empty] ** 2)) < 0.15
    named_s = [finding.start_s for finding in scan.findings if finding.kind == "marker_hidden"]
    assert named_s == scan.time_s[true_spans(empty)[:, 0]].tolist()


def test_the_table_never_replaces_the_video(video, tmp_path):
    before, link = video.read_bytes(), tmp_path / "link.csv"
    link.symlink_to(video)
    for target in (video, link):
        with pytest.raises(PollexError, match="the video itself"):
            track_to_csv(video, target, **DEFAULTS)
    assert video.read_bytes() == before


def test_a_table_in_a_missing_folder_is_refused(video, tmp_path):
    with pytest.raises(PollexError, match="folder that exists"):
        track_to_csv(video, tmp_path / "absent" / "out.csv", **DEFAULTS)


def test_a_failure_leaves_the_old_table(tmp_path):
    empty = encode(Set(marker=None, thumb=None, lamp=None, duration_s=1), tmp_path / "cam.mkv")
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(PollexError, match="neither a marker nor a lamp"):
        track_to_csv(empty, tmp_path / "out.csv", **DEFAULTS)
    assert (tmp_path / "out.csv").read_text() == "old"


def test_the_workflow_needs_a_marker_and_says_what_to_set(tmp_path):
    dark = encode(Set(inverted=True, lamp=None, duration_s=3), tmp_path / "cam2.mkv")
    with pytest.raises(PollexError, match=r"cam2.mkv: no marker.*tracking.marker: dark"):
        require_marker(track_video([dark], "cam2"), "cam2", TrackingSettings())
    scan = track_video([dark], "cam2", TrackingSettings(marker="dark"))
    assert np.isfinite(scan.candidates_px).all()


def test_a_stored_scan_shows_only_the_hand_and_the_lamp(tmp_path):
    scan = Set(size_px=(400, 304), duration_s=3).scan()
    write_scan(tmp_path / "scan.parquet", scan)
    stored = read_scan(tmp_path / "scan.parquet")
    np.testing.assert_array_equal(stored.candidates_px, scan.candidates_px)
    assert stored.findings == scan.findings
    picture = stored.scene.picture
    assert not picture[130:].any()
    assert not picture[:, 200:].any()
    assert picture[85, 50] == scan.scene.picture[85, 50] > 200
    assert picture[24, 160] == scan.scene.picture[24, 160] > 0


def test_each_camera_reads_its_own_settings(video):
    tracking = TrackingSettings(cam2=ViewSettings(lamp_px="none"))
    for camera, has_lamp in (("cam1", True), ("cam2", False)):
        assert np.isfinite(track_video([video], camera, tracking).lamp).any() == has_lamp


@pytest.mark.parametrize(
    "view",
    [
        {"lamp_px": (10, 10, 5, 20)},
        {"lamp_levels": (20, 200)},
        {"lamp_px": (0, 0, 9, 9), "lamp_levels": (200, 20)},
        {"marker_radius_px": 0},
    ],
)
def test_impossible_settings_are_refused(view):
    with pytest.raises(ValidationError):
        ViewSettings(**view)


def test_hints_have_the_settings_names_and_defaults():
    assert Hints(**dict(ViewSettings())) == Hints()


def test_tracking_imports_no_heavy_library():
    code = "import sys, pollex.tracking; print(*{'pandas', 'scipy', 'pydantic'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


NOISE = MemoryVideo(Set(marker=None, thumb=None, noise=30, duration_s=0.12))


@given(
    field=st.integers(0, 5),
    x=st.integers(-30, 220),
    row=st.integers(-20, 80),
    half_size=st.tuples(st.integers(1, 30), st.integers(1, 15)),
)
def test_a_crop_is_a_slice_of_the_field(field, x, row, half_size):
    [batch] = NOISE.batches()
    around_px = np.array([[x, 2 * row + field % 2]], float)
    crops = Pixels(batch, NOISE.info, invert=False).crop(
        np.array([field]), around_px, np.array([half_size]) * (1, 2)
    )
    padded = np.pad(NOISE.luma[field // 2, field % 2 :: 2], 100)
    columns, rows = half_size
    expected = padded[100 + row - rows : 101 + row + rows, 100 + x - columns : 101 + x + columns]
    np.testing.assert_array_equal(crops.luma[0], expected)
    assert crops.middle_px.tolist() == around_px.tolist()


def test_a_real_signal_lamp_spells_its_message(real, tmp_path):
    track_to_csv(real / "motion" / "lamp.mov", tmp_path / "out.csv", **DEFAULTS)
    spans = true_spans(pd.read_csv(tmp_path / "out.csv").lamp.to_numpy() > 0.5)
    marks, pauses = np.diff(spans).ravel(), np.r_[spans[1:, 0] - spans[:-1, 1], 0]
    dot = np.quantile(marks, 0.25)
    code = "".join(
        ".-"[int(mark > 2 * dot)] + " " * int(pause > 2 * dot)
        for mark, pause in zip(marks, pauses, strict=True)
    )
    text = "".join(MORSE.get(letter, "?") for letter in code.split())
    assert text.count("WHATHATHGODWROUGHT") >= 15
