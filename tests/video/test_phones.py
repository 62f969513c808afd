"""Files as phones, webcams and AVCHD camcorders write them."""

from fractions import Fraction

import av
import numpy as np
import pytest

from pollex.errors import PollexError
from pollex.video import open_video, read_fields
from tests.video.captures import (
    decoded_by_ffmpeg,
    kinds_of,
    noisy_picture,
    slots_of,
    tape,
    timing_of,
    transcode,
    write_muxed,
)

DRIFTING = [np.roll(noisy_picture(0, 64, 96), step, axis=1) for step in range(90)]
# The display matrix's a, b, c, d, and what a player then shows.
SHOWN = {
    (0, 1, -1, 0): lambda picture: np.rot90(picture, -1),
    (0, -1, 1, 0): np.rot90,
    (-1, 0, 0, -1): lambda picture: np.rot90(picture, 2),
    (-1, 0, 0, 1): np.fliplr,
    (1, 0, 0, -1): np.flipud,
    (0, 1, 1, 0): np.transpose,
}


def flag(path, a, b, c, d):
    data = bytearray(path.read_bytes())
    at = data.rindex(b"tkhd") + 44
    data[at : at + 20] = (np.array([a, b, 0, c, d]) << 16).astype(">i4").tobytes()
    path.write_bytes(data)
    return path


def filmed(times_s, noise=1.5):
    """A spot that changes place at uneven intervals, each time after a short flash."""
    starts_s = 1 + np.cumsum(np.r_[0, np.random.default_rng(0).uniform(1.2, 1.9, 40)])
    done = np.clip((times_s[:, None] - starts_s) / 0.5, 0, 1)
    x_px = 15 + 65 * ((3 * done**2 - 2 * done**3) * (-1) ** np.arange(len(starts_s))).sum(axis=1)
    is_lit = (np.abs(times_s[:, None] - starts_s + 0.14) < 0.05).any(axis=1)
    y, x = np.mgrid[:32, :96]
    pictures = 50 + 160 * np.clip(5 - np.hypot(x - x_px[:, None, None], y - 20), 0, 1)
    pictures[is_lit, :8, :8] = 220
    return (pictures + np.random.default_rng(1).normal(0, noise, pictures.shape)).astype(np.uint8)


@pytest.mark.parametrize("matrix", SHOWN)
def test_pictures_are_turned_and_mirrored_as_a_player_shows_them(tmp_path, matrix):
    path = flag(transcode(tmp_path / "a.mp4", DRIFTING[:3], "libx264"), *matrix)
    expected = [SHOWN[matrix](picture) for picture in decoded_by_ffmpeg(path)]
    source = open_video([path])
    assert source.info.size_px == expected[0].shape[::-1]
    np.testing.assert_array_equal(next(source.batches()).luma, expected)
    np.testing.assert_array_equal([luma for _, luma in read_fields(path)], expected)


def test_the_fields_of_upside_down_dv_keep_their_order_in_time(tmp_path):
    path = write_muxed(tmp_path / "a.mov", tape(2))
    expected = [np.rot90(luma, 2) for _, luma in read_fields(path)]
    fields = [luma for _, luma in read_fields(flag(path, -1, 0, 0, -1))]
    np.testing.assert_array_equal(fields, expected)
    with pytest.raises(PollexError, match="interlaced and flagged as turned by 90°"):
        open_video([flag(path, 0, 1, -1, 0)])


@pytest.mark.parametrize("slow_from", [20, 70])
def test_a_rate_that_halves_loses_no_frame_and_shows_no_drop(tmp_path, slow_from):
    ticks = np.cumsum(np.r_[0, np.where(np.arange(89) < slow_from, 1000, 2000)])
    timing = timing_of(transcode(tmp_path / "a.mp4", DRIFTING, "libx264", rate=60, ticks=ticks))
    np.testing.assert_allclose(timing.time_s[timing.usable], ticks / 60000, atol=1e-9)
    assert timing.frame_period_s == pytest.approx(1 / 30)
    assert kinds_of(timing) == ["variable_frame_rate"]


def padded(path, taken_s, file_hz, codec="libx264", **options):
    """The timing of a file that shows the newest frame in each slot, and the true frames' times."""
    newest = np.searchsorted(taken_s, np.arange(0, taken_s[-1], 1 / file_hz) + 0.003, "right") - 1
    options |= {"preset": "superfast"} if codec == "libx264" else {}
    transcode(path, filmed(taken_s)[newest], codec, rate=file_hz, **options)
    return timing_of(path), newest


@pytest.mark.parametrize(
    ("camera_hz", "file_hz", "codec"),
    [
        (25, 30, "libx264"),
        (23.976, 30, "libx264"),
        (15, 30, "libx264"),
        (25, 60, "libx264"),
        (20, 25, "ffv1"),
    ],
)
def test_a_padded_camera_gives_each_frame_once_at_its_own_time(tmp_path, camera_hz, file_hz, codec):
    taken_s = np.arange(0, 20, 1 / camera_hz)
    timing, newest = padded(tmp_path / "a.mkv", taken_s, file_hz, codec)
    shown = newest[timing.usable]
    assert len(np.setxor1d(shown, newest)) + len(shown) - len(set(shown)) <= 4
    assert np.std(timing.time_s[timing.usable] - taken_s[shown]) < 0.004
    assert timing.frame_period_s == pytest.approx(1 / camera_hz, rel=1e-3)
    assert "padded_frame_rate" in kinds_of(timing)


def test_padding_that_begins_in_mid_file_is_found(tmp_path):
    taken_s = np.r_[np.arange(0, 20, 1 / 30), np.arange(20, 40, 1 / 15)]
    timing, newest = padded(tmp_path / "a.mp4", taken_s, 30)
    assert newest[timing.usable].tolist() == np.unique(newest).tolist()


@pytest.mark.parametrize(("crf", "noise"), [("17", 1.5), ("30", 1.5), ("23", 0)])
def test_rests_and_flashes_are_no_repeats_however_hard_they_are_compressed(tmp_path, crf, noise):
    pictures = filmed(np.arange(0, 25, 1 / 30), noise)
    path = transcode(tmp_path / "a.mp4", pictures, "libx264", crf=crf, preset="superfast")
    timing = timing_of(path)
    assert slots_of(timing) == list(range(len(pictures)))
    assert not timing.findings


def test_a_camera_that_is_put_down_loses_none_of_its_still_frames(tmp_path):
    path = transcode(tmp_path / "a.mp4", DRIFTING + DRIFTING[-1:] * 60, "libx264")
    assert timing_of(path).usable.all()


@pytest.mark.parametrize("name", ["marker/ball.mov", "marker/dots.mp4", "charuco/cam_0.mp4"])
def test_real_clips_keep_every_frame(real, name):
    assert timing_of(real / name).usable.all()


@pytest.mark.parametrize("cuts", [[0.45], [0.3, 0.62], [0.99]])
@pytest.mark.parametrize(("suffix", "codec"), [(".mts", "libx264"), (".mpg", "mpeg2video")])
def test_a_stream_that_is_cut_at_any_byte_is_read_as_one(tmp_path, suffix, codec, cuts):
    whole = transcode(tmp_path / f"a{suffix}", DRIFTING, codec, g="15", bf="2")
    data = np.fromfile(whole, np.uint8)
    parts = [tmp_path / f"{n}{suffix}" for n in range(len(cuts) + 1)]
    for part, piece in zip(parts, np.split(data, [int(c * len(data)) for c in cuts]), strict=True):
        piece.tofile(part)
    timing = timing_of(*parts)
    assert slots_of(timing) == list(range(90))
    assert not timing.findings
    pictures = [luma for _, luma in open_video(parts).pictures(np.array([5, 44, 89]))]
    np.testing.assert_array_equal(pictures, decoded_by_ffmpeg(whole)[[5, 44, 89]])


def test_streams_that_were_recorded_apart_have_a_break_between(tmp_path):
    parts = [transcode(tmp_path / f"{n}.mts", DRIFTING[:50], "libx264") for n in range(2)]
    assert timing_of(*parts).breaks.tolist() == [50]


def test_a_bare_stream_is_read_at_the_rate_that_it_states_or_refused(tmp_path):
    timing = timing_of(transcode(tmp_path / "a.h264", DRIFTING[:9], "libx264", rate=30))
    assert slots_of(timing, 1 / 30) == list(range(9))
    silent = {"x265-params": "vui-timing-info=0:log-level=none:pools=none"}
    with pytest.raises(PollexError, match=r"b\.hevc states no frame rate"):
        open_video([transcode(tmp_path / "b.hevc", DRIFTING[:9], "libx265", rate=30, **silent)])


def test_a_time_lapse_is_refused(tmp_path):
    path = transcode(tmp_path / "a.mkv", DRIFTING[:5], "ffv1", rate=Fraction(1, 3600))
    with pytest.raises(PollexError, match="one frame every 3600 s"):
        open_video([path])


def test_threads_change_no_picture(tmp_path):
    path = transcode(tmp_path / "a.mp4", DRIFTING, "libx264", g="10", bf="2")
    wanted = np.r_[0:12, 47, 80:90]
    pictures = [luma for _, luma in open_video([path], threads=3).pictures(wanted)]
    np.testing.assert_array_equal(pictures, decoded_by_ffmpeg(path)[wanted])


@pytest.mark.parametrize(
    ("pixel_aspect", "wide"),
    [(Fraction(8, 9), False), (Fraction(32, 27), True), (Fraction(1), None)],
)
def test_the_container_tells_a_widescreen_picture(tmp_path, pixel_aspect, wide):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=25, width=96, height=64)
        stream.codec_context.sample_aspect_ratio = pixel_aspect
        container.mux(stream.encode(av.VideoFrame.from_ndarray(DRIFTING[0], "gray")))
        container.mux(stream.encode())
    assert open_video([tmp_path / "a.mp4"]).info.widescreen is wide
