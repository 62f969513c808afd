"""Where in a file its DV frames lie, and the times that the container gives them.

In a raw file the frames follow each other with nothing between. In an AVI (type 1 or 2, with or
without OpenDML's extensions and an index) time is counted in chunks, for an empty chunk stands for
a dropped frame. FFmpeg closes those gaps in type 1, so its packets' timestamps are of no use.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import nan
from pathlib import Path
from typing import BinaryIO

import numpy as np
from av.container import InputContainer
from av.index import IndexEntries

from pollex.arrays import Bools, Floats, Ints
from pollex.errors import PollexError
from pollex.video.container import (
    MAX_FRAMES,
    check_frame_count,
    packets_of,
    readable,
    tick_s,
    video_stream,
)
from pollex.video.dv.layout import BLOCK_BYTES, ID_BYTES, SEQUENCE_VIDEO_BLOCKS, Layout

FRAME_HEADER = re.compile(rb"\x1f\x07\x00[\x3f\xbf]")
HEADER_BYTES = 5
SEARCH_BYTES = 1 << 20
LAYOUT_VOTERS = 15
MAX_BROKEN_PLACES = 5000
MAX_JUNK_BYTES = 1 << 28  # 70 s of tape without a single frame header

_MAX_WRAPPING_BYTES = 64

# A short frame misaligns all later ones, so a few probes find it. To look at every header would
# cost a seek for each frame.
_PROBES = 256

_CHUNK_HEADER = struct.Struct("<4sI")
_STREAM_HEADER = struct.Struct("<4s16xII")
_CHUNK_TAG = re.compile(rb"[\w ]{4}")
_FRAME_CHUNK = re.compile(rb"\d\d(?:d[cb]|__)...\x00" + FRAME_HEADER.pattern, re.DOTALL)
_MAX_CHUNKS = 4 * MAX_FRAMES
_MAX_CHUNK_BYTES = 1 << 26
_TRAILER_BYTES, _TRAILER_BYTES_PER_FRAME = 1 << 16, 48  # the last sound, and the index itself


# A frame, or a piece of one: offset, size, and time by the container; NaN where it lost count.
Entry = tuple[int, int, float]


@dataclass
class DvFile:
    """An open file."""

    name: str
    stream: BinaryIO
    size: int
    searches: int = 0

    def read(self, offset: int, size: int) -> bytes:
        self.stream.seek(offset)
        return self.stream.read(size)

    def has_header_at(self, offset: int) -> bool:
        return FRAME_HEADER.match(self.read(offset, HEADER_BYTES)) is not None

    def search(self, pattern: re.Pattern[bytes], start: int) -> int:
        """The offset of the next match, or else of the file's end."""
        self.searches += 1
        if self.searches > MAX_BROKEN_PLACES:
            raise PollexError(
                f"{self.name} is broken in more than {MAX_BROKEN_PLACES:,} places, or mixes PAL "
                "and NTSC. Capture it again."
            )
        for offset in range(start, self.size, SEARCH_BYTES):
            if offset - start > MAX_JUNK_BYTES:
                raise PollexError(
                    f"{self.name} holds no DV frame in the {MAX_JUNK_BYTES >> 20} MiB after byte "
                    f"{start}. Copy or capture it again."
                )
            if found := pattern.search(self.read(offset, SEARCH_BYTES + BLOCK_BYTES)):
                return offset + found.start()
        return self.size

    def vote_layout(self, offsets: list[int]) -> Layout:
        """The kind of DV that most of a sample of the frames at `offsets` claim to be."""
        voters = offsets[:: max(len(offsets) // LAYOUT_VOTERS, 1)]
        headers = (self.read(offset, HEADER_BYTES) for offset in voters)
        votes = Counter(
            Layout(is_pal=header[3] > 127, is_411=header[3] <= 127 or header[4] & 7 != 0)
            for header in headers
            if len(header) == HEADER_BYTES and FRAME_HEADER.match(header)
        )
        if not votes:
            raise PollexError(f"{self.name} holds no DV frame. Copy or capture it again.")
        return votes.most_common(1)[0][0]


@dataclass(frozen=True)
class FrameIndex:
    """The frames of one file, whole or not."""

    layout: Layout
    offsets: Ints
    is_whole: Bools
    stamps_s: Floats  # by the container; NaN where it has lost count


def index_frames(path: Path, container: InputContainer | None) -> FrameIndex:
    """Locate the frames without reading them. A raw file needs no container."""
    with readable(path) as stream:
        file = DvFile(path.name, stream, path.stat().st_size)
        entries = islice(_entries(file, container), MAX_FRAMES + 1)
        table = np.fromiter(entries, [("offset", "i8"), ("size", "i8"), ("stamp_s", "f8")])
        check_frame_count(path, len(table))
        table = table[(table["offset"] >= 0) & (table["offset"] <= file.size)]
        offsets = table["offset"].copy()
        layout = file.vote_layout(offsets.tolist())
    is_whole = np.minimum(table["size"], file.size - offsets) >= layout.frame_bytes
    return FrameIndex(layout, offsets, is_whole, table["stamp_s"].copy())


def _entries(file: DvFile, container: InputContainer | None) -> Iterator[Entry]:
    if container is None or container.format.name == "dv":
        return raw_frames(file)
    kinds, stream = container.format.name.split(","), video_stream(container)
    if "avi" in kinds:
        return avi_frames(file, stream.index_entries)
    if "mov" in kinds:
        unit_s = tick_s(stream)
        shown = (entry for entry in stream.index_entries if not entry.is_discard)
        return ((entry.pos, entry.size, entry.timestamp * unit_s) for entry in shown)
    return _demuxed_frames(file, container)


def _demuxed_frames(file: DvFile, container: InputContainer) -> Iterator[Entry]:
    """Matroska, MXF and others tell where a packet's wrapping begins, just before the frame."""
    unit_s = tick_s(video_stream(container))
    for packet in packets_of(container):
        start = packet.pos or 0
        skip = file.read(start, _MAX_WRAPPING_BYTES).find(memoryview(packet)[:HEADER_BYTES])
        stamp_s = np.nan if packet.pts is None else packet.pts * unit_s
        yield (start + skip, packet.size, stamp_s) if skip >= 0 else (start, 0, stamp_s)


def is_raw_dv25(path: Path) -> bool:
    """Whether the file opens with two frames in a row.

    FFmpeg judges by one byte of the first frame, which is where a tape is most often damaged.
    """
    with readable(path) as stream:
        start = stream.read(Layout(is_pal=True, is_411=False).frame_bytes + HEADER_BYTES)
    offsets = [match.start() for match in FRAME_HEADER.finditer(start)]
    return any(offsets[:2] == [0, Layout(is_pal, True).frame_bytes] for is_pal in (True, False))


def raw_frames(file: DvFile) -> Iterator[Entry]:
    """Every frame and piece of a frame, in order."""
    starts = [match.start() for match in FRAME_HEADER.finditer(file.read(0, 2 * SEARCH_BYTES))]
    layout = file.vote_layout(starts)
    frame_bytes, period_s = layout.frame_bytes, layout.frame_period_s
    offset, count = starts[0] % frame_bytes, 0
    while offset < file.size:
        leap = max(file.size // frame_bytes // _PROBES, 1)
        while leap and not file.has_header_at(offset + leap * frame_bytes):
            leap //= 2
        end = offset + leap * frame_bytes if leap else file.search(FRAME_HEADER, offset + 1)
        is_aligned = (end - offset) % frame_bytes == 0
        for start in range(offset, end, frame_bytes):
            size = min(frame_bytes, end - start)
            if size == frame_bytes and not is_aligned and not _ends_in_place(file, start, layout):
                size -= 1  # bytes are missing somewhere within it
            # A piece without a header may be the rest of any number of frames, or of none.
            yield (start, size, count * period_s if is_aligned or start == offset else nan)
            count += 1
        offset = end


def _ends_in_place(file: DvFile, start: int, layout: Layout) -> bool:
    last_id = file.read(start + layout.frame_bytes - BLOCK_BYTES, ID_BYTES)
    return (last_id[1] >> 4, last_id[2]) == (layout.sequences - 1, SEQUENCE_VIDEO_BLOCKS - 1)


def avi_frames(file: DvFile, index: IndexEntries) -> Iterator[Entry]:
    """Every frame and piece of a frame, in order."""
    streams, video_tags, tick_s, ticks = 0, set[bytes](), nan, 0
    for tag, offset, size in _chunks(file):
        if tag in video_tags:
            if size and _is_complete(index, offset, file.size):
                for entry in index:
                    yield (entry.pos + _CHUNK_HEADER.size, entry.size, entry.timestamp * tick_s)
                return
            if size:
                yield (offset, size, ticks * tick_s)
            ticks += 1
        elif tag == b"strh":
            header = file.read(offset, _STREAM_HEADER.size).ljust(_STREAM_HEADER.size)
            kind, scale, rate = _STREAM_HEADER.unpack(header)
            if kind in (b"iavs", b"vids") and not video_tags:
                video_tags = {b"%02d%s" % (streams, end) for end in (b"dc", b"db", b"__")}
                tick_s = scale / rate if rate else nan
            streams += 1
        elif not tag and ticks:
            yield (offset, 0, nan)


def _is_complete(index: IndexEntries, first_offset: int, file_bytes: int) -> bool:
    """Whether the index runs from this frame to the file's end. A cut-off capture's does not."""
    if len(index) < 2 or index[0].pos + _CHUNK_HEADER.size != first_offset:
        return False
    last = index[len(index) - 1]
    trailer_bytes = file_bytes - last.pos - last.size
    return 0 < trailer_bytes < _TRAILER_BYTES + _TRAILER_BYTES_PER_FRAME * len(index)


def _chunks(file: DvFile) -> Iterator[tuple[bytes, int, int]]:
    """Tag, offset and size of the data of each chunk; an empty tag stands for a broken stretch."""
    offset = 0
    for _ in range(_MAX_CHUNKS):
        if offset + _CHUNK_HEADER.size > file.size:
            return
        tag, size = _CHUNK_HEADER.unpack(file.read(offset, _CHUNK_HEADER.size))
        offset += _CHUNK_HEADER.size
        if tag in (b"RIFF", b"LIST"):
            offset += len(tag)  # step into it, past its name
        elif _CHUNK_TAG.match(tag) and size <= _MAX_CHUNK_BYTES:
            yield tag, offset, size
            offset += size + size % 2
        else:
            yield b"", offset, 0
            offset = file.search(_FRAME_CHUNK, offset - _CHUNK_HEADER.size + 1)
    raise PollexError(f"{file.name} holds more than {_MAX_CHUNKS:,} chunks. Cut it into runs.")
