"""The DV fast path against FFmpeg's decoding of the whole file."""

import numpy as np
import pytest

from pollex.video import field_pictures, open_video, read_fields, timed_fields
from pollex.video.source import BOTH_PARITIES, field_index, windows
from tests.video.captures import (
    VIDEO_BLOCKS,
    decoded_by_ffmpeg,
    encode_dv,
    noisy_picture,
    tape,
    transcode,
    write_muxed,
    write_raw,
)

REAL_FILES = {
    "dv-pal-interlaced.mov": (25, 288, 1 / 50),
    "sony_good_quality.dv": (5, 240, 1001 / 60000),
    "sony_perfect.dv": (1, 240, 1001 / 60000),
    "sony_subcode_errors.dv": (1, 240, 1001 / 60000),
    "sony_head_clog.dv": (1, 240, 1001 / 60000),
    "sony_drop_frame.dv": (1, 240, 1001 / 60000),
}


def whole_frames(source):
    (batch,) = source.batches()
    which = np.arange(len(batch.frames))
    return batch, *windows(batch, which, 0 * which, 0 * which, source.info.size_tiles)


def assert_same_as_ffmpeg(path):
    expected = decoded_by_ffmpeg(path)
    source = open_video([path])
    batch, luma, _ = whole_frames(source)
    np.testing.assert_array_equal(luma, expected)
    np.testing.assert_array_equal(batch.picture(len(expected) - 1), expected[-1])
    np.testing.assert_array_equal([p for _, p in source.pictures(batch.frames)], expected)
    parts = [p[101:203, 333:450] for _, p in source.pictures(batch.frames, (333, 101, 450, 203))]
    np.testing.assert_array_equal(parts, expected[:, 101:203, 333:450])
    means = expected.reshape(len(expected), -1, 8, expected.shape[2] // 8, 8).mean(axis=(2, 4))
    assert np.abs(batch.thumbnails() - means).max() < 2


@pytest.mark.parametrize("kind", ["pal", "dvcpro", "ntsc"])
def test_every_layout_gives_the_pixels_of_a_full_decode(tmp_path, kind):
    assert_same_as_ffmpeg(write_raw(tmp_path / "cam1.dv", tape(3, kind=kind)))


@pytest.mark.parametrize("suffix", [".avi", ".mov", ".nut", ".mxf"])
def test_every_container_gives_the_pixels_of_a_full_decode(tmp_path, suffix):
    assert_same_as_ffmpeg(write_muxed(tmp_path / f"cam1{suffix}", tape(3)))


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files_give_the_pixels_of_a_full_decode(real, name):
    assert_same_as_ffmpeg(real / "dv" / name)


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files_give_all_their_fields(real, name):
    frames, rows, period_s = REAL_FILES[name]
    times_s, fields = zip(*read_fields(real / "dv" / name), strict=True)
    np.testing.assert_allclose(times_s, np.arange(2 * frames) * period_s)
    assert {field.shape for field in fields} == {(rows, 720)}


@pytest.mark.parametrize("kind", ["pal", "ntsc"])
def test_scattered_tiles_and_regions_match_the_general_source(tmp_path, kind):
    dv = write_raw(tmp_path / "cam1.dv", tape(5, kind=kind))
    lossless = transcode(tmp_path / "cam1.mkv", decoded_by_ffmpeg(dv), "rawvideo")
    frames = np.array([0, 1, 3, 4])
    (fast,), (general,) = (open_video([path]).batches(frames) for path in (dv, lossless))
    asked = np.random.default_rng(0).integers(0, [4, 45, 30], (900, 3)).T
    np.testing.assert_array_equal(fast.tiles(*asked)[0], general.tiles(*asked)[0])
    small = [batch.thumbnails(np.array([2, 0]), (40, 3, 45, 9)) for batch in (fast, general)]
    assert small[0].shape == (2, 12, 10)
    np.testing.assert_allclose(*np.array(small, float), atol=2)


def test_asking_for_nothing_gives_nothing(tmp_path):
    (batch,) = open_video([write_raw(tmp_path / "cam1.dv", tape(1))]).batches()
    nothing = np.zeros(0, int)
    assert batch.tiles(nothing, nothing, nothing)[0].shape == (0, 16, 16)
    assert batch.thumbnails(nothing).shape == (0, 72, 90)


@pytest.mark.parametrize("kind", ["pal", "ntsc"])
def test_a_dropout_flags_exactly_the_tiles_that_its_block_paints(tmp_path, kind):
    frames = tape(2, kind=kind)
    frames[1] = frames[0]
    block = frames[1, 4, VIDEO_BLOCKS[71]]
    block[3] |= 0xA0
    block[[4, 18, 32, 46]] ^= 0x80  # shows, through FFmpeg, where that block lies
    path = write_raw(tmp_path / "cam1.dv", frames)
    before, after = decoded_by_ffmpeg(path).astype(int)
    painted = np.abs(after - before).reshape(-1, 16, 45, 16).max(axis=(1, 3)) > 100
    _, _, damaged = whole_frames(open_video([path]))
    assert painted.any() and not damaged[0].any()
    np.testing.assert_array_equal(damaged[1], painted)


@pytest.mark.parametrize(
    ("name", "share"), [("perfect", 0), ("head_clog", 810 / 1350), ("drop_frame", 1)]
)
def test_real_dropouts_are_flagged(real, name, share):
    _, _, damaged = whole_frames(open_video([real / "dv" / f"sony_{name}.dv"]))
    assert damaged.mean() == pytest.approx(share)


def test_the_odd_rows_come_first_unblended_and_unclipped(tmp_path):
    picture = np.full((576, 720), 40, np.uint8)
    picture[1::2] = 250
    path = write_raw(tmp_path / "cam1.dv", encode_dv([picture]))
    (early_s, early), (late_s, late) = read_fields(path)
    assert (early_s, late_s) == (0, 0.02)
    np.testing.assert_allclose(early, 250, atol=1)
    np.testing.assert_allclose(late, 40, atol=1)


@pytest.mark.parametrize("height", [48, 49])
@pytest.mark.parametrize("parity", [0, 1])
def test_a_field_at_full_height_is_not_shifted(tmp_path, parity, height):
    ramp = np.arange(height, dtype=np.uint8)[:, None].repeat(32, axis=1) * 5
    picture = ramp.copy()
    picture[1 - parity :: 2] = 255
    path = transcode(tmp_path / "cam1.mkv", [picture], "ffv1")
    ((_, shown),) = field_pictures([path], [parity])
    np.testing.assert_array_equal(shown[1:-1], ramp[1:-1])
    assert shown.max() < 255


def test_fields_are_found_again_by_their_index_across_parts(tmp_path):
    parts = [write_raw(tmp_path / f"cam1-{n}.dv", tape(5, first=5 * n)) for n in range(2)]
    fields = list(timed_fields(parts, step=3))
    assert [field.parity for field in fields] == [1, 0] * 4
    assert [field.time_s for field in fields[::2]] == pytest.approx([0, 0.12, 0.24, 0.36])
    found = dict(field_pictures(parts, [field.index for field in reversed(fields)]))
    for field in fields:
        np.testing.assert_array_equal(found[field.index], field.picture())
        np.testing.assert_array_equal(found[field.index][field.parity :: 2], field.luma)


def test_a_picture_that_is_no_whole_number_of_tiles_repeats_its_edge(tmp_path):
    picture = noisy_picture(1, 38, 50)
    path = transcode(tmp_path / "cam1.mkv", [picture], "ffv1")
    _, luma, _ = whole_frames(open_video([path]))
    np.testing.assert_array_equal(luma[0], np.pad(picture, ((0, 10), (0, 14)), "edge"))
    ((_, shown),) = field_pictures([path], field_index(np.array([0]), BOTH_PARITIES))
    np.testing.assert_array_equal(shown, picture)
