"""Input that is not a recording gives a short message; damaged input never gives a traceback."""

import wave

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pollex.errors import PollexError
from pollex.video import container, open_video, read_fields
from pollex.video.source import windows
from tests.video.captures import (
    noisy_picture,
    tape,
    timing_of,
    transcode,
    write_avi,
    write_muxed,
    write_raw,
)


@pytest.mark.parametrize("name", ["cam1.dv", "cam1.avi", "cam1.mov", "cam1.txt"])
@pytest.mark.parametrize(
    "content",
    [b"", b"trial,onset_s\n1,0.5\n" * 50, bytes(300000), np.random.default_rng(0).bytes(300000)],
    ids=["empty", "text", "zeros", "noise"],
)
def test_a_file_of_the_wrong_kind_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(PollexError, match=name):
        open_video([tmp_path / name])


def test_a_missing_file_a_folder_and_sound_alone_are_named(tmp_path):
    with pytest.raises(PollexError, match=r"cam1\.dv is missing"):
        open_video([tmp_path / "cam1.dv"])
    with pytest.raises(PollexError, match="not a file"):
        open_video([tmp_path])
    with wave.open(str(tmp_path / "cam1.avi"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    with pytest.raises(PollexError, match="holds no video"):
        open_video([tmp_path / "cam1.avi"])


def test_less_than_a_frame_is_refused(tmp_path):
    with pytest.raises(PollexError, match="no whole DV frame"):
        open_video([write_raw(tmp_path / "cam1.dv", [tape(1)[0, :9]])])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cam1.avi", "ffconcat version 1.0\nfile other.ts\n"),
        ("cam1.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_not_followed(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    other = transcode(tmp_path / "other.ts", [noisy_picture(0, 64, 96)] * 25, "libx264")
    assert open_video([other]).info.frame_count == 25
    (tmp_path / name).write_text(text)
    with pytest.raises(PollexError, match=name):
        open_video([tmp_path / name])


@pytest.mark.parametrize("name", ["Příliš žluťoučký 01.DV", "concat:cam1.dv", "100%d.dif"])
def test_any_file_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_raw(tmp_path / name, tape(2))
    assert len(list(read_fields(name))) == 4


def test_parts_of_different_kinds_are_refused(tmp_path):
    parts = [write_raw(tmp_path / f"{kind}.dv", tape(2, kind=kind)) for kind in ("pal", "ntsc")]
    with pytest.raises(PollexError, match=r"ntsc\.dv \(720×480, 29.97 frames/s\) cannot continue"):
        open_video(parts)


def test_the_limits_hold(tmp_path, monkeypatch):
    wide = transcode(
        tmp_path / "wide.mkv", [noisy_picture(0, 16, container.MAX_SIDE_PX + 16)], "ffv1"
    )
    with pytest.raises(PollexError, match="4112×16 pixels"):
        open_video([wide])
    path = write_raw(tmp_path / "cam1.dv", tape(6))
    monkeypatch.setattr(container, "MAX_DURATION_S", 0.1)
    with pytest.raises(PollexError, match="spans"):
        timing_of(path)
    monkeypatch.setattr(container, "MAX_FRAMES", 5)
    with pytest.raises(PollexError, match="more than 5 frames"):
        open_video([path])


def test_a_file_of_nothing_but_frame_headers_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pollex.video.dv.index.MAX_BROKEN_PLACES", 50)
    path = write_raw(tmp_path / "cam1.dv", [*tape(2), *[tape(1)[0, 0, :7]] * 100])
    with pytest.raises(PollexError, match="broken in more than 50 places"):
        open_video([path])


@pytest.fixture(scope="module")
def sound_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    frames = tape(5, timecode=True, counter=True)
    small = [noisy_picture(seed, 48, 64) for seed in range(12)]
    paths = [
        write_muxed(folder / f"a{suffix}", frames) for suffix in (".dv", ".avi", ".mov", ".nut")
    ]
    paths.append(write_avi(folder / "type1.avi", frames, avi_type=1, indexed=False))
    paths.append(transcode(folder / "a.mp4", small, "libx264"))
    return {path.name: path.read_bytes() for path in paths}


# Headers and indexes lie at the ends of a file, and near the start of each frame.
PLACES = st.integers(-1200, 6500) | st.integers(0, 720000) | st.integers(144000, 150500)
EDITS = st.tuples(PLACES, st.sampled_from([0, 1, 4, 80, 12000, 10**6]), st.binary(max_size=8))


@pytest.mark.parametrize("name", ["a.dv", "a.avi", "type1.avi", "a.mov", "a.nut", "a.mp4"])
@given(edits=st.lists(EDITS, min_size=1, max_size=4), in_place=st.booleans())
def test_a_mangled_file_is_read_or_refused(sound_files, tmp_path_factory, name, edits, in_place):
    data = bytearray(sound_files[name])
    for place, removed, inserted in edits:
        start = place % max(len(data), 1)
        data[start : start + (len(inserted) if in_place else removed)] = inserted
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(data)
    try:
        source = open_video([path])
        for batch in source.batches():
            which = np.arange(len(batch.frames))
            assert len(batch.thumbnails()) == len(which)
            assert windows(batch, which, 0 * which, 0 * which, (1, 1))[0].shape[1:] == (16, 16)
        timing = source.timing()
    except PollexError as error:
        assert name in str(error)
    else:
        assert len(timing.time_s) == source.info.frame_count
        assert timing.time_s[0] == 0 and timing.usable.any()
        assert (np.diff(timing.time_s[timing.usable]) > 0).all()
