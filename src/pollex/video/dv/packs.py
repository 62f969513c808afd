"""What a DV frame says about itself, read from the file in place.

Timecode, clock and flags are kept in packs of five bytes. Each is stored many times in a frame,
and the copies vote.
"""

import mmap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pollex.arrays import Bools, Ints
from pollex.video.container import readable
from pollex.video.dv.layout import BLOCK_BYTES, ID_BYTES, SEQUENCE_BYTES, Layout
from pollex.video.evidence import UNKNOWN
from pollex.video.source import FieldOrder

_STREAMING_BYTES = 8 << 20

_TIMECODE, _AUDIO_CONTROL, _VIDEO_CONTROL, _DATE, _TIME = 0x13, 0x51, 0x61, 0x62, 0x63
_PACK_BYTES = 5
_QUICK_COPIES = 3  # where so many copies from different tracks agree, the rest are not read

# In a pack's four data bytes, read as one little-endian number:
_NOT_RECORDING_START = 0x80 << 8
_BOTTOM_FIRST, _INTERLACED = 0x40 << 16, 0x10 << 16
_DISPLAY_MODE, _WIDE_MODES = 0x07 << 8, (0x02 << 8, 0x07 << 8)
_DROP_FRAME = 0x40


@dataclass(frozen=True)
class MappedFrames:
    """A stretch of a file. It is unmapped, and its memory given back, with the last reference."""

    data: NDArray[np.uint8]
    starts: Ints  # (n,) of the frames in `data`

    def frame(self, which: int, frame_bytes: int) -> NDArray[np.uint8]:
        return self.data[self.starts[which] :][:frame_bytes]

    def read(self, places: Ints, dtype: str, which: Ints | slice = slice(None)) -> np.ndarray:
        """(frames, places) the item that begins at each of those bytes of each frame."""
        return items_at_any_byte(self.data, dtype)[self.starts[which, None] + places]


def map_frames(path: Path, offsets: Ints, frame_bytes: int) -> MappedFrames:
    """Map the stretch of the file that holds the frames at `offsets`."""
    first = int(offsets.min()) // mmap.ALLOCATIONGRANULARITY * mmap.ALLOCATIONGRANULARITY
    length = int(offsets.max()) + frame_bytes - first
    with readable(path) as file:
        memory = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=first)
    if length >= _STREAMING_BYTES and 2 * len(offsets) * frame_bytes > length:
        # The system then caches the file in large pages, which take far less time to map.
        with suppress(AttributeError, OSError):  # only advice, and not every system takes it
            memory.madvise(mmap.MADV_SEQUENTIAL)
            memory.madvise(mmap.MADV_HUGEPAGE)
    return MappedFrames(np.frombuffer(memory, np.uint8), offsets - first)


def items_at_any_byte(data: NDArray[np.uint8], dtype: str) -> np.ndarray:
    """A view whose item i begins at byte i, so that one index moves a whole item."""
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))


def timecodes(frames: MappedFrames, layout: Layout) -> Ints:
    """(n,) frames since 00:00:00:00."""
    slots = (BLOCK_BYTES * np.array([[1], [2]]) + 6 + 8 * np.arange(6)).ravel()
    pack = _read_pack(frames, _places(layout, slots, slots), _TIMECODE, 0x3F7F7F7F)
    rate = round(1 / layout.frame_period_s)
    seconds = _seconds_of_day(pack)
    frame = _decimal(pack & 0x3F, below=rate)
    count = seconds * rate + frame
    if not layout.is_pal:
        # Drop-frame timecode skips two numbers in each minute but every tenth.
        skipped = 2 * (seconds // 60 - seconds // 600)
        count -= np.where(pack & _DROP_FRAME, skipped, 0)
    return np.where((seconds == UNKNOWN) | (frame == UNKNOWN), UNKNOWN, count)


def clock_s(frames: MappedFrames, layout: Layout) -> Ints:
    """(n,) the camcorder's time of day."""
    return _seconds_of_day(_read_pack(frames, _video_places(layout, _TIME), _TIME, 0x3F7F7F00))


def dates(frames: MappedFrames, layout: Layout) -> Ints:
    """(n,) a number that changes with the camcorder's date."""
    return _read_pack(frames, _video_places(layout, _DATE), _DATE, 0xFF1F3F00)


def recording_starts(frames: MappedFrames, layout: Layout) -> Ints:
    """(n,) 1 in the first frames after the record button was pressed, else 0."""
    audio_slots = (6 + 16 * np.array([[4], [1]])) * BLOCK_BYTES + ID_BYTES
    audio = _read_pack(frames, _places(layout, *audio_slots), _AUDIO_CONTROL, _NOT_RECORDING_START)
    video = _video_control(frames, layout, _NOT_RECORDING_START)
    unknown = (audio == UNKNOWN) & (video == UNKNOWN)
    return np.where(unknown, UNKNOWN, (audio == 0) | (video == 0))


def field_orders(frames: MappedFrames, layout: Layout) -> list[FieldOrder]:
    """What those frames claim that make a claim."""
    flags = _video_control(frames, layout, _BOTTOM_FIRST | _INTERLACED)
    names: dict[int, FieldOrder] = {
        _INTERLACED | _BOTTOM_FIRST: "bottom_first",
        _INTERLACED: "top_first",
    }
    return [names.get(flag, "progressive") for flag in flags[flags != UNKNOWN].tolist()]


def widescreen_flags(frames: MappedFrames, layout: Layout) -> list[bool]:
    """Whether the picture is 16:9, for those frames that say."""
    modes = _video_control(frames, layout, _DISPLAY_MODE)
    return [mode in _WIDE_MODES for mode in modes[modes != UNKNOWN].tolist()]


def vote(copies: Ints) -> Ints:
    """(n,) the value that more than half of the known copies in each row of (n, k) hold."""
    known = (copies != UNKNOWN).sum(axis=1)
    ranked = np.sort(copies, axis=1)  # unknown copies come first
    middle = ranked[np.arange(len(copies)), -1 - known // 2]
    has_majority: Bools = 2 * (copies == middle[:, None]).sum(axis=1) > known
    return np.where(has_majority, middle, UNKNOWN)


def _video_control(frames: MappedFrames, layout: Layout, mask: int) -> Ints:
    return _read_pack(frames, _video_places(layout, _VIDEO_CONTROL), _VIDEO_CONTROL, mask)


def _video_places(layout: Layout, kind: int) -> Ints:
    """The main packs, from 0x60 on, close an even sequence's VAUX blocks and open an odd one's."""
    block, slot = np.divmod(np.array([[39], [0]]) + kind - 0x60, 15)
    return _places(layout, *((3 + block) * BLOCK_BYTES + ID_BYTES + _PACK_BYTES * slot))


def _places(layout: Layout, in_even: Ints, in_odd: Ints) -> Ints:
    """(sequences, slots) bytes of the frame, from those within even and odd sequences."""
    sequence = np.arange(layout.sequences)[:, None]
    return sequence * SEQUENCE_BYTES + np.where(sequence % 2 == 0, in_even, in_odd)


def _read_pack(frames: MappedFrames, places: Ints, kind: int, mask: int) -> Ints:
    def copies(at: Ints, which: Ints | slice) -> Ints:
        packs = frames.read(at, "<i8", which)
        data = packs >> 8 & 0xFFFFFFFF
        return np.where((packs & 0xFF == kind) & (data != 0xFFFFFFFF), data & mask, UNKNOWN)

    few = copies(places[: 3 * _QUICK_COPIES : 3, 0], slice(None))
    value = few[:, 0].copy()
    unsettled = np.flatnonzero((few != value[:, None]).any(axis=1) | (value == UNKNOWN))
    if len(unsettled):
        value[unsettled] = vote(copies(places.ravel(), unsettled))
    return value


def _seconds_of_day(pack: Ints) -> Ints:
    parts = [_decimal(pack >> at & 0xFF, below) for at, below in ((24, 24), (16, 60), (8, 60))]
    hours, minutes, seconds = parts
    return np.where(
        np.min(parts, axis=0) == UNKNOWN, UNKNOWN, (hours * 60 + minutes) * 60 + seconds
    )


def _decimal(digits: Ints, below: int) -> Ints:
    """Two binary-coded decimal digits."""
    tens, units = digits >> 4, digits & 0xF
    value = 10 * tens + units
    return np.where((units < 10) & (value < below), value, UNKNOWN)
