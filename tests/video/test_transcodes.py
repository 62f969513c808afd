"""Other codecs, through full decoding."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from pollex.errors import PollexError
from pollex.video import decode, open_video, packets, read_fields
from tests.video.captures import (
    decoded_by_ffmpeg,
    kinds_of,
    noisy_picture,
    slots_of,
    timing_of,
    transcode,
)

PICTURES = [noisy_picture(seed, 64, 96) for seed in range(60)]
DRIFTING = [np.roll(PICTURES[0], step, axis=1) for step in range(60)]  # so that B-frames pay


@pytest.mark.parametrize(("order", "parities"), [("tff", [0, 1]), ("bff", [1, 0]), (None, [])])
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mts", "libx264"),
        ("a.mkv", "ffv1"),
        ("a.avi", "ffv1"),
        ("a.mpg", "mpeg2video"),
    ],
)
def test_fields_come_in_the_order_of_the_flags(tmp_path, name, codec, order, parities):
    path = transcode(tmp_path / name, DRIFTING[:8], codec, order=order)
    frames = decoded_by_ffmpeg(path)
    expected = [frame[parity::2] for frame in frames for parity in parities] or frames
    times_s, fields = zip(*read_fields(path), strict=True)
    np.testing.assert_array_equal(fields, expected)
    np.testing.assert_allclose(times_s, np.linspace(0, 8 / 25, len(expected), endpoint=False))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mts", "a.avi", "a.h264"])
def test_seeking_gives_the_frames_of_a_straight_decode(tmp_path, name):
    path = transcode(tmp_path / name, DRIFTING, "libx264", g="10", bf="2")
    wanted = np.array([0, 9, 10, 33, 34, 51, 59])
    numbers, pictures = zip(*open_video([path]).pictures(wanted), strict=True)
    assert list(numbers) == wanted.tolist()
    np.testing.assert_array_equal(pictures, decoded_by_ffmpeg(path)[wanted])
    timing = timing_of(path)
    assert slots_of(timing) == list(range(60))
    assert not timing.findings


def test_a_seek_loses_no_frame_of_a_stream_that_is_refreshed_by_degrees(tmp_path):
    refresh = {"x264-params": "intra-refresh=1:keyint=12"}
    path, wanted = transcode(tmp_path / "a.mp4", DRIFTING, "libx264", **refresh), np.arange(36, 50)
    numbers, pictures = zip(*open_video([path]).pictures(wanted), strict=True)
    assert list(numbers) == wanted.tolist()
    np.testing.assert_array_equal(pictures, decoded_by_ffmpeg(path)[wanted])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mts"])
def test_a_seek_decodes_from_the_nearest_key_frame(tmp_path, monkeypatch, name):
    path = transcode(tmp_path / name, DRIFTING, "libx264", g="20", bf="2", sc_threshold="0")
    source, decoded = open_video([path]), []
    monkeypatch.setattr(packets, "_is_damaged", decoded.append)  # asked once about each frame
    assert [number for number, _ in source.pictures(np.array([43]))] == [43]
    assert len(decoded) == 4
    assert source.key_frames().tolist() == [0, 20, 40]


@pytest.mark.parametrize(
    ("codec", "pix_fmt"),
    [
        ("ffv1", "yuv422p10le"),
        ("ffv1", "yuv444p16le"),
        ("rawvideo", "uyvy422"),
        ("ffv1", "yuv411p"),
    ],
)
def test_deep_and_packed_luma_keeps_its_levels(tmp_path, codec, pix_fmt):
    ramp = np.arange(256, dtype=np.uint8)[None].repeat(16, axis=0)
    ((_, luma),) = read_fields(transcode(tmp_path / "a.avi", [ramp], codec, pix_fmt=pix_fmt))
    np.testing.assert_allclose(luma.astype(int), ramp, atol=1)


@pytest.mark.parametrize(
    ("codec", "pix_fmt"),
    [("ffv1", "bgr0"), ("ffv1", "gray"), ("png", "rgb24"), ("rawvideo", "bgr24")],
)
def test_rgb_and_grey_give_their_brightness(tmp_path, codec, pix_fmt):
    ramp = np.arange(16, 236, dtype=np.uint8)[:, None].repeat(16, axis=1)
    ((_, luma),) = read_fields(transcode(tmp_path / "a.avi", [ramp], codec, pix_fmt=pix_fmt))
    np.testing.assert_allclose(luma, (ramp - 16.0) * 255 / 219, atol=3)


@pytest.mark.parametrize("rate", [Fraction(30000, 1001), Fraction(60), Fraction(120)])
@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_rounded_timestamps_give_an_exact_grid_with_its_drops(tmp_path, name, rate):
    kept = [n for n in range(60) if n not in (20, 21, 40)]
    ticks = 1000 * np.array(kept)
    path = transcode(tmp_path / name, PICTURES[:57], "libx264", rate=rate, ticks=ticks)
    timing = timing_of(path)
    assert slots_of(timing, float(1 / rate)) == kept
    assert kinds_of(timing) == ["dropped_frames"] * 2


def test_a_variable_rate_keeps_its_timestamps(tmp_path):
    ticks = np.cumsum(np.r_[0, np.random.default_rng(1).integers(24, 56, 29) * 25])
    timing = timing_of(transcode(tmp_path / "a.mkv", PICTURES[:30], "ffv1", ticks=ticks))
    np.testing.assert_allclose(timing.time_s, ticks / 25000, atol=1e-9)
    assert "variable_frame_rate" in kinds_of(timing)


def test_duplicates_are_left_out_in_any_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(decode, "MAX_BATCH_FRAMES", 4)
    shown = [0, 1, 2, 3, 3, 5, 6, 6, 6, 9, 10, 11]
    timing = timing_of(transcode(tmp_path / "a.mkv", [PICTURES[n] for n in shown], "ffv1"))
    assert slots_of(timing) == sorted(set(shown))


def test_a_duplicate_amid_noise_that_the_codec_keeps_is_left_out(tmp_path):
    shown = [0, 1, 2, 3, 4, 4, 6, 7, 8, 9]
    path = transcode(tmp_path / "a.mp4", [PICTURES[n] for n in shown], "libx264", qp="0")
    assert slots_of(timing_of(path)) == sorted(set(shown))


def test_a_compressed_still_scene_is_no_duplicate(tmp_path):
    timing = timing_of(transcode(tmp_path / "a.mp4", PICTURES[:1] * 40, "libx264", g="10"))
    assert timing.usable.all()


def test_a_damaged_packet_costs_the_frames_up_to_the_next_key_frame(tmp_path):
    path = transcode(tmp_path / "a.mp4", PICTURES, "mpeg4", g="10", sc_threshold="1000000000")
    expected = decoded_by_ffmpeg(path)
    data = bytearray(path.read_bytes())
    at = len(data) * 4 // 10
    data[at : at + 200] = bytes(200)
    path.write_bytes(data)
    timing = timing_of(path)
    assert kinds_of(timing) == ["unreadable_frames"]
    assert 50 <= timing.usable.sum() < 60
    for number, luma in open_video([path]).pictures(np.flatnonzero(timing.usable)):
        np.testing.assert_array_equal(luma, expected[number])
        assert timing.time_s[number] == pytest.approx(number / 25)


def test_parts_that_each_count_from_zero_have_a_break_between(tmp_path):
    parts = [transcode(tmp_path / f"{n}.mkv", PICTURES[5 * n :][:5], "ffv1") for n in range(2)]
    assert timing_of(*parts).breaks.tolist() == [5]
    assert [b.frames.tolist() for b in open_video(parts).batches(np.array([4, 6]))] == [[4], [6]]


@pytest.fixture
def surveyed(tmp_path, monkeypatch):
    """Frames 20 to 39 were read in two batches, of whose 96 tiles 16 are held. One tile blinks."""
    monkeypatch.setattr(decode, "MAX_BATCH_FRAMES", 10)
    monkeypatch.setattr(decode, "EXCERPT_BYTES", 10 * 16 * 256)
    pictures = np.random.default_rng(0).integers(90, 110, (60, 128, 192), np.uint8)
    pictures[::3, 96:112, 144:160] += 100
    pictures[[20, 30, 40]] = pictures[[19, 29, 39]]
    source, decoded = open_video([transcode(tmp_path / "a.mkv", pictures, "ffv1", g="10")]), []
    list(source.batches(np.arange(20, 40)))
    monkeypatch.setattr(packets, "_is_damaged", decoded.append)  # asked once about each frame
    return source, pictures, decoded


@pytest.mark.parametrize(("column", "row", "decodings"), [(9, 6, 40), (10, 7, 40), (0, 0, 60)])
def test_a_pass_decodes_surveyed_frames_only_for_tiles_that_were_not_held(
    surveyed, column, row, decodings
):
    source, pictures, decoded = surveyed
    tiles = [
        batch.tiles(np.arange(10), *np.tile([[column], [row]], 10))[0] for batch in source.batches()
    ]
    expected = pictures[:, 16 * row :, 16 * column :][:, :16, :16]
    np.testing.assert_array_equal(np.concatenate(tiles), expected)
    assert len(decoded) == decodings


def test_surveyed_frames_still_give_whole_pictures(surveyed):
    source, pictures, _ = surveyed
    given = [batch.picture(which) for batch in source.batches() for which in range(10)]
    np.testing.assert_array_equal(given, pictures)


def test_a_surveyed_frame_that_no_longer_decodes_is_refused(surveyed, monkeypatch):
    source, _, _ = surveyed
    monkeypatch.setattr(packets, "_is_damaged", lambda _: True)
    with pytest.raises(PollexError, match=r"a\.mkv decodes differently"):
        [batch.picture(5) for batch in source.batches()]


def test_a_copy_is_seen_at_either_end_of_a_surveyed_batch(surveyed):
    source, _, _ = surveyed
    list(source.batches())
    assert np.flatnonzero(~source.timing().usable).tolist() == [20, 30, 40]


def test_timestamps_that_run_back_are_a_break(tmp_path):
    halves = [transcode(tmp_path / f"{n}.ts", DRIFTING[:20], "libx264") for n in range(2)]
    joined = tmp_path / "a.ts"
    joined.write_bytes(b"".join(half.read_bytes() for half in halves))
    timing = timing_of(joined)
    assert timing.breaks.tolist() == [20]
    assert timing.time_s[-1] == pytest.approx(39 / 25)


def test_a_packet_for_each_field_is_not_taken_for_twice_the_rate(tmp_path, monkeypatch):
    # No free encoder writes field pictures, so the second fields' packets are added to the index.
    def with_second_fields(path, container):
        index = index_packets(path, container)
        half = np.diff(index.pts)[0] // 2
        return replace(
            index,
            pts=(index.pts[:, None] + [0, half]).ravel(),
            stamps_s=(index.stamps_s[:, None] + [0, 0.02]).ravel(),
            key_frames=2 * index.key_frames,
        )

    index_packets = decode.index_packets
    monkeypatch.setattr(decode, "index_packets", with_second_fields)
    path = transcode(tmp_path / "a.mts", DRIFTING[:12], "libx264", order="tff")
    np.testing.assert_allclose([time_s for time_s, _ in read_fields(path)], np.arange(24) / 50)


def test_a_real_recording_of_a_lamp_keeps_all_its_frames(real):
    timing = timing_of(real / "motion" / "lamp.mov")
    assert timing.usable.sum() == 20739
    assert not timing.findings


def test_dv_at_50_megabits_is_decoded_in_full(tmp_path):
    pictures = [noisy_picture(seed) for seed in range(3)]
    path = transcode(tmp_path / "a.dv", pictures, "dvvideo", pix_fmt="yuv422p")
    times_s, fields = zip(*read_fields(path), strict=True)
    np.testing.assert_allclose(times_s, np.arange(6) / 50)
    np.testing.assert_array_equal(fields[::2], decoded_by_ffmpeg(path)[:, 1::2])
