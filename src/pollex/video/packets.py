"""A file's packets, and its frames decoded from the nearest key frame."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from pollex.arrays import Floats, Ints
from pollex.video.container import (
    MAX_FRAMES,
    check_frame_count,
    packets_of,
    tick_s,
    video_stream,
)

MAX_THREADS = 16  # each holds frames of its own, and FFmpeg gains nothing from more
_NO_STAMP = np.iinfo(np.int64).min
_SEEK_COST_FRAMES = 3


@dataclass(frozen=True)
class PacketIndex:
    """The frames of one file in the order of showing, learnt without decoding."""

    stamps_s: Floats  # NaN where the container gives none
    pts: Ints | None  # None where they cannot be trusted: frames are then counted from the start
    key_frames: Ints  # numbers of the frames at which decoding can begin
    key_stamps: Ints  # (keys, 2) the pts of each, and what to seek to

    def paired(self, first: int) -> "PacketIndex":
        """The index of a file with a packet for each field, in which a frame begins at `first`."""
        pts = None if self.pts is None else self.pts[first % 2 :: 2]
        return PacketIndex(
            self.stamps_s[first % 2 :: 2], pts, self.key_frames // 2, self.key_stamps
        )


def index_packets(path: Path, container: InputContainer) -> PacketIndex:
    """Read through the container once."""
    rows = (
        (_or_none(packet.pts), _or_none(packet.dts), packet.is_keyframe)
        for packet in packets_of(container)
        if not packet.is_discard
    )
    pts, dts, is_key = np.fromiter(islice(rows, MAX_FRAMES + 1), np.dtype((np.int64, 3))).T
    check_frame_count(path, len(pts))
    stream = video_stream(container)
    # AVI stores no times of showing, so FFmpeg's are a guess once frames are reordered.
    is_guessed = container.format.name == "avi" and stream.codec_context.has_b_frames
    runs_back = (np.diff(dts[dts != _NO_STAMP]) < 0).any()
    shown = np.unique(pts)
    if is_guessed or runs_back or _NO_STAMP in pts or len(shown) < len(pts):
        stamps_s = np.where(dts == _NO_STAMP, np.nan, dts * tick_s(stream))
        return PacketIndex(stamps_s, None, pts[:0], pts[:0])
    keys = np.flatnonzero(is_key)
    keys = keys[np.argsort(pts[keys])]
    key_stamps = np.c_[pts, np.where(dts == _NO_STAMP, pts, np.minimum(pts, dts))][keys]
    return PacketIndex(shown * tick_s(stream), shown, np.searchsorted(shown, pts[keys]), key_stamps)


def _or_none(stamp: int | None) -> int:
    return _NO_STAMP if stamp is None else stamp


class Decoder:
    """Goes forwards through one stream, and leaps to a key frame where that is less work."""

    def __init__(self, container: InputContainer, index: PacketIndex, threads: int = 1) -> None:
        codec = video_stream(container).codec_context
        codec.thread_count, codec.thread_type = min(threads, MAX_THREADS), "AUTO"
        self._container, self._index = container, index
        self._decoded = _decode_onward(container, index)
        self._number = -1
        self._frame: av.VideoFrame | None = None

    def frames(self, wanted: Ints) -> Iterator[tuple[int, av.VideoFrame]]:
        """Each wanted frame that decodes without an error, with its number.

        The numbers must rise, also from one call to the next.
        """
        index = self._index
        keys = np.searchsorted(index.key_frames, wanted, side="right") - 1
        for target, key in zip(wanted.tolist(), keys.tolist(), strict=True):
            if key > 0 and index.key_frames[key] > self._number + _SEEK_COST_FRAMES:
                self._decoded = _decode_from_key(self._container, index, key)
            while self._number < target:
                self._number, self._frame = next(self._decoded, (len(index.stamps_s), None))
            if self._number == target and self._frame is not None:
                yield target, self._frame


def _decode_from_key(
    container: InputContainer, index: PacketIndex, key: int
) -> Iterator[tuple[int, av.VideoFrame | None]]:
    """A seek may fall short, which costs only reading, or overshoot; then aim earlier.

    A stream that is refreshed by degrees shows no whole picture until the next key: begin earlier.
    """
    for aim, start in ((key, key), (key - 1, key), (key - 1, key - 1), (0, 0)):
        container.seek(int(index.key_stamps[aim, 1]), stream=video_stream(container))
        decoded = _decode_onward(container, index, from_pts=index.key_stamps[start, 0])
        first = next(decoded, None)
        if first is not None and (first[0] <= index.key_frames[key] or start == 0):
            yield first
            yield from decoded
            return


def _decode_onward(
    container: InputContainer, index: PacketIndex, from_pts: int = _NO_STAMP
) -> Iterator[tuple[int, av.VideoFrame | None]]:
    """None stands for a frame that is damaged, or is predicted from one that is."""
    is_intact, number = False, -1
    for frame in _frames_or_errors(container, from_pts):
        if frame is None:
            is_intact = False
            number += index.pts is None
            continue
        is_intact = (is_intact or frame.key_frame or number < 0) and not _is_damaged(frame)
        if index.pts is None:
            number += 1
        elif frame.pts is not None:
            place = int(index.pts.searchsorted(frame.pts))
            if place == len(index.pts) or index.pts[place] != frame.pts:
                continue
            number = place
        yield number, frame if is_intact else None


def _is_damaged(frame: av.VideoFrame) -> bool:
    return bool(frame.is_corrupt or frame.decode_error_flags)


def _frames_or_errors(container: InputContainer, from_pts: int) -> Iterator[av.VideoFrame | None]:
    """From the first key frame at or after `from_pts`."""

    def is_too_early(packet: av.Packet) -> bool:
        return not packet.is_keyframe or _or_none(packet.pts) < from_pts

    decoder = video_stream(container).codec_context
    for packet in dropwhile(is_too_early, packets_of(container)):
        try:
            yield from decoder.decode(packet)
        except av.FFmpegError:
            yield None
    with suppress(av.FFmpegError):
        yield from decoder.decode(None)
