"""Damaged and untidy DV files: time stays true, or there is a break."""

import numpy as np
import pytest

from pollex.config.video import VideoSettings
from pollex.errors import PollexError
from pollex.video import open_video, read_fields
from pollex.video.dv import reader
from tests.video.captures import (
    decoded_by_ffmpeg,
    encode_dv,
    kinds_of,
    set_clock,
    set_timecode,
    set_video_pack,
    slots_of,
    tape,
    timing_of,
    write_avi,
    write_muxed,
    write_raw,
)

KEPT = [0, 1, 2, 3, 5, 6, 7, 8, 14, 15, 16, 17]


@pytest.fixture
def raw(tmp_path):
    return lambda frames: write_raw(tmp_path / "cam1.dv", frames)


def assert_drops_found(timing):
    assert slots_of(timing) == KEPT
    assert not len(timing.breaks)
    gaps = [(f.start_s, f.end_s) for f in timing.findings if f.kind == "dropped_frames"]
    np.testing.assert_allclose(gaps, [(0.16, 0.2), (0.36, 0.56)])


@pytest.mark.parametrize("sources", [{"timecode"}, {"counter"}, {"timecode", "counter"}])
@pytest.mark.parametrize("suffix", [".dv", ".avi", ".mov"])
def test_drops_that_the_frames_show(tmp_path, suffix, sources):
    frames = tape(18, first=89990, **dict.fromkeys(sources, True))[KEPT]
    timing = timing_of(write_muxed(tmp_path / f"cam1{suffix}", frames))
    assert_drops_found(timing)
    assert timing.counts_frames == ("timecode" in sources)


@pytest.mark.parametrize("suffix", [".avi", ".mov", ".nut"])
def test_drops_that_the_timestamps_show(tmp_path, suffix):
    assert_drops_found(timing_of(write_muxed(tmp_path / f"cam1{suffix}", tape(18)[KEPT], KEPT)))


@pytest.mark.parametrize("timecode", [False, True])
@pytest.mark.parametrize("form", [{}, {"indexed": False}, {"riff_frames": 7}])
@pytest.mark.parametrize("avi_type", [1, 2])
def test_drops_that_empty_chunks_show(tmp_path, avi_type, form, timecode):
    frames = [f if n in KEPT else None for n, f in enumerate(tape(18, timecode=timecode))]
    path = write_avi(tmp_path / "cam1.avi", frames, avi_type=avi_type, **form)
    assert_drops_found(timing_of(path))
    ((_, last),) = open_video([path]).pictures(np.array([len(KEPT) - 1]))
    expected = decoded_by_ffmpeg(write_raw(tmp_path / "last.dv", frames[-1:]))
    np.testing.assert_array_equal(last, expected[0])


def test_read_fields_jumps_over_drops(raw):
    times_s = [time_s for time_s, _ in read_fields(raw(tape(18, timecode=True)[KEPT]))]
    np.testing.assert_allclose(times_s, (np.array(KEPT)[:, None] * 0.04 + [0, 0.02]).ravel())


@pytest.mark.parametrize("batch_frames", [4, 512])
@pytest.mark.parametrize("timecode", [False, True])
def test_duplicates_stand_for_the_lost_frames(raw, monkeypatch, timecode, batch_frames):
    monkeypatch.setattr(reader, "BATCH_FRAMES", batch_frames)
    latest = np.array(KEPT)[np.searchsorted(KEPT, np.arange(18), "right") - 1]
    timing = timing_of(raw(tape(18, timecode=timecode)[latest]))
    assert slots_of(timing) == KEPT
    assert kinds_of(timing) == ["duplicate_frames"] * 2


def test_a_duplicate_or_empty_chunk_that_stands_for_nothing_takes_no_time(tmp_path):
    frames = list(tape(12, timecode=True))
    frames[4:4] = [frames[3]]
    frames[9:9] = [None]
    timing = timing_of(write_avi(tmp_path / "cam1.avi", frames, avi_type=2))
    assert slots_of(timing) == list(range(12))
    assert not len(timing.breaks)


def test_a_still_scene_without_noise_is_no_duplicate_but_a_stall_in_a_move_is(raw):
    pictures = np.full((9, 576, 720), 40, np.uint8)
    for step, picture in enumerate(pictures):
        picture[100:110, 100 + 3 * step :][:, :10] = 220
    shown = [0] * 6 + [1, 2, 3, 3, 5, 6, 7] + [8] * 6
    timing = timing_of(raw(encode_dv(pictures)[shown]))
    assert np.flatnonzero(~timing.usable).tolist() == [9]


@pytest.mark.parametrize("frame", [0, 1, 5, 10, 11])
@pytest.mark.parametrize("wrong", [(0, 0, 0, 0), (0, 0, 4, 20), (7, 0, 0, 3)])
def test_one_corrupt_timecode_is_not_a_drop(raw, frame, wrong):
    frames = tape(12, timecode=True, first=100)
    set_timecode(frames[frame], *wrong)
    timing = timing_of(raw(frames))
    assert slots_of(timing) == list(range(12))
    assert kinds_of(timing) == ["corrupt_timecode"]


def test_the_copies_of_a_timecode_vote(raw):
    frames = tape(18, timecode=True)[KEPT]
    set_timecode(frames[4, :4], 0, 0, 0, 4)
    frames[8, :11, 1:3, 3:] = 0xFF
    timing = timing_of(raw(frames))
    assert_drops_found(timing)
    assert "corrupt_timecode" not in kinds_of(timing)


def test_drop_frame_timecode_skips_numbers_not_frames(raw):
    frames = tape(6, kind="ntsc")
    labels = [(0, 59, 27), (0, 59, 28), (0, 59, 29), (1, 0, 2), (1, 0, 3), (1, 0, 4)]
    for frame, label in zip(frames, labels, strict=True):
        set_timecode(frame, 0, *label, flags=0x40)
    timing = timing_of(raw(frames))
    assert slots_of(timing, 1001 / 30000) == list(range(6))
    assert timing.counts_frames


@pytest.mark.parametrize("kept", [[0, 1, 3, 4], [0, 2, 3, 4], [0, 1, 2, 4]])
def test_a_drop_from_a_real_tape(real, raw, kept):
    frames = np.fromfile(real / "dv" / "sony_good_quality.dv", np.uint8).reshape(5, -1)
    assert slots_of(timing_of(raw(frames[kept])), 1001 / 30000) == kept


@pytest.mark.parametrize("restart", [0, 90000])
def test_a_timecode_that_resets_is_a_break(raw, restart):
    timing = timing_of(
        raw([*tape(6, timecode=True, first=50), *tape(6, timecode=True, first=restart)])
    )
    assert timing.breaks.tolist() == [6]
    assert slots_of(timing) == list(range(12))
    assert kinds_of(timing) == ["recording_break"]


@pytest.mark.parametrize(
    ("start_s", "pause_s", "breaks"), [(0, 0, []), (86399.5, 0, []), (0, 3, [20]), (9, 86400, [20])]
)
def test_the_clock_shows_a_pause_that_the_timecode_runs_across(raw, start_s, pause_s, breaks):
    frames = tape(40, timecode=True)
    times_s = start_s + np.arange(40) / 25 + pause_s * (np.arange(40) >= 20)
    times_s[33] += 1234  # one corrupt reading is no pause
    set_clock(frames, times_s)
    assert timing_of(raw(frames)).breaks.tolist() == breaks


@pytest.mark.parametrize("pack", ["video", "audio"])
def test_the_recording_start_flag_shows_a_pause(raw, pack):
    frames = tape(12, timecode=True)
    for number, frame in enumerate(frames):
        flag = 0 if number in (0, 1, 7, 8, 9) else 0x80
        if pack == "video":
            set_video_pack(frame, [0x61, 0x03, flag, 0xFC, 0xFF])
        else:
            frame[0::2, 70, 3:8] = frame[1::2, 22, 3:8] = [0x51, 0x03, flag | 0x4F, 0xA0, 0xFF]
    assert timing_of(raw(frames)).breaks.tolist() == [7]


@pytest.mark.parametrize(
    ("timecode", "gap", "breaks"), [(True, 0, []), (True, 70, []), (False, 0, [5])]
)
def test_parts_are_joined_by_their_timecode_or_not_at_all(tmp_path, timecode, gap, breaks):
    first = write_muxed(tmp_path / "cam1-001.avi", tape(5, timecode=timecode))
    second = write_muxed(tmp_path / "cam1-002.avi", tape(5, timecode=timecode, first=5 + gap))
    timing = timing_of(first, second)
    assert slots_of(timing) == [*range(5), *range(5 + gap, 10 + gap)]
    assert timing.breaks.tolist() == breaks


@pytest.mark.parametrize("evidence", ["timecode", "clock"])
def test_parts_out_of_order_are_named(tmp_path, evidence):
    frames = tape(30, timecode=evidence == "timecode")
    if evidence == "clock":
        set_clock(frames, np.arange(30) / 2 + 86400 * (np.arange(30) >= 20))
    parts = [write_raw(tmp_path / f"{n}.dv", frames[10 * n :][:10]) for n in range(3)]
    assert timing_of(*parts).usable.all()
    with pytest.raises(PollexError, match=r"1\.dv was filmed before 2\.dv"):
        timing_of(parts[0], parts[2], parts[1])


def test_a_new_tape_is_no_part_out_of_order(tmp_path):
    tapes = tape(9, timecode=True, first=90000), tape(9, timecode=True)
    parts = [write_raw(tmp_path / f"{n}.dv", frames) for n, frames in enumerate(tapes)]
    assert timing_of(*parts).breaks.tolist() == [9]


@pytest.mark.parametrize("suffix", [".dv", ".avi"])
def test_a_truncated_end_loses_only_its_last_frame(tmp_path, suffix):
    path = write_muxed(tmp_path / f"cam1{suffix}", tape(6))
    path.write_bytes(path.read_bytes()[:-50000])
    timing = timing_of(path)
    assert slots_of(timing) == list(range(5))
    assert kinds_of(timing) == ["truncated_end"]


@pytest.mark.parametrize("timecode", [False, True])
@pytest.mark.parametrize("missing", [slice(72000, None), slice(50001, 50778), slice(143920, None)])
@pytest.mark.parametrize("suffix", [".dv", ".avi", ".mov"])
def test_a_short_frame_does_not_disturb_the_later_ones(tmp_path, suffix, missing, timecode):
    frames = list(tape(8, timecode=timecode))
    expected = decoded_by_ffmpeg(write_raw(tmp_path / "whole.dv", frames[-1:]))[0]
    frames[3] = np.delete(frames[3], missing)
    path = write_muxed(tmp_path / f"cam1{suffix}", frames)
    timing = timing_of(path)
    assert slots_of(timing) == [0, 1, 2, 4, 5, 6, 7]
    assert kinds_of(timing) == ["unreadable_frames"]
    np.testing.assert_array_equal(next(open_video([path]).pictures(np.array([7])))[1], expected)


def test_a_short_frame_is_found_between_sparse_probes(raw, monkeypatch):
    monkeypatch.setattr("pollex.video.dv.index._PROBES", 2)
    frames = list(tape(20))
    frames[13] = frames[13][:5]
    assert slots_of(timing_of(raw(frames))) == [n for n in range(20) if n != 13]


@pytest.mark.parametrize("timecode", [False, True])
@pytest.mark.parametrize("suffix", [".dv", ".avi"])
def test_a_hole_across_frames_is_measured_by_timecode_or_is_a_break(tmp_path, suffix, timecode):
    path = write_muxed(tmp_path / f"cam1{suffix}", tape(14, timecode=timecode))
    data = path.read_bytes()
    path.write_bytes(data[: 4 * 144000 + 100000] + data[7 * 144000 + 30001 :])
    timing = timing_of(path)
    assert len(timing.breaks) == (not timecode)
    if timecode:
        slots = slots_of(timing)
        assert slots[:4] == [0, 1, 2, 3] and slots[-5:] == [9, 10, 11, 12, 13]


def test_a_capture_that_begins_mid_frame_or_has_a_bad_header(raw):
    frames = tape(8, timecode=True)
    frames[4, 0, 0] = 0
    assert slots_of(timing_of(raw([frames[0, 7:], *frames[1:]]))) == list(range(7))


@pytest.mark.parametrize(
    ("flags", "order"), [(0xFC, "bottom_first"), (0xBC, "top_first"), (0xEC, "progressive")]
)
def test_the_field_order_is_voted_and_can_be_set(raw, flags, order):
    frames = tape(5)
    for number, frame in enumerate(frames):
        set_video_pack(frame, [0x61, 0x03, 0x82, flags ^ (0x50 if number == 0 else 0), 0xFF])
    path = raw(frames)
    assert open_video([path]).info.field_order == order
    assert len(list(read_fields(path))) == (5 if order == "progressive" else 10)
    assert (
        open_video([path], VideoSettings(field_order="top_first")).info.field_order == "top_first"
    )


@pytest.mark.parametrize(("place", "byte"), [(3, 0x3F), (4, 0xF9), (451, 0x24), (451, 0x29)])
def test_a_damaged_first_frame_does_not_decide_the_kind_of_dv(tmp_path, raw, place, byte):
    frames = tape(4)
    expected = decoded_by_ffmpeg(write_raw(tmp_path / "sound.dv", frames))
    frames.reshape(-1)[place] = byte
    pictures = [luma for _, luma in open_video([raw(frames)]).pictures(np.arange(4))]
    np.testing.assert_array_equal(pictures, expected)


def test_a_blank_first_frame_keeps_its_time(raw):
    frames = tape(6)
    frames[0] = 0
    assert slots_of(timing_of(raw(frames))) == [1, 2, 3, 4, 5]


def test_widescreen_is_told_and_changes_no_pixel(tmp_path, raw):
    frames = tape(2)
    narrow = decoded_by_ffmpeg(write_raw(tmp_path / "narrow.dv", frames))
    for frame in frames:
        set_video_pack(frame, [0x61, 0x03, 0x82, 0xFC, 0xFF])
    _, first = next(read_fields(raw(frames)))
    assert open_video([raw(frames)]).info.widescreen is True
    assert open_video([tmp_path / "narrow.dv"]).info.widescreen is False
    np.testing.assert_array_equal(first, narrow[0, 1::2])
