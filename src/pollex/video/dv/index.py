"""Where in a file its DV frames lie, and the times that the container gives them."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from av.container import InputContainer

from pollex.arrays import Floats, Ints
from pollex.errors import PollexError
from pollex.video.container import packets_of, video_stream
from pollex.video.dv.layout import BLOCK_BYTES, ID_BYTES, SEQUENCE_VIDEO_BLOCKS, Layout
from pollex.video.limits import MAX_FRAMES, check_frame_count

_FRAME_HEADER = re.compile(rb"\x1f\x07\x00[\x3f\xbf]")
_HEADER_BYTES = 5
_SEARCH_BYTES = 1 << 20
_MAX_JUNK_BYTES = 1 << 28  # 70 s of tape without a single frame header
_LAYOUT_VOTERS = 15
_MAX_AVI_CHUNKS = 8 * MAX_FRAMES
_MAX_CHUNK_BYTES = 1 << 26
_CHUNK_TAG = re.compile(rb"[\w ]{4}")
_FRAME_CHUNK = re.compile(rb"\d\d(?:d[cb]|__)...\x00" + _FRAME_HEADER.pattern, re.DOTALL)
_MAX_PACKET_HEADER_BYTES = 64


@dataclass(frozen=True)
class FrameIndex:
    """The frames of one file, whole or not."""

    layout: Layout
    offsets: Ints
    sizes: Ints  # bytes that are really there
    stamps_s: Floats  # by the container; NaN where it has lost count


def index_frames(path: Path, container: InputContainer) -> FrameIndex:
    """Locate the frames without reading them."""
    file_bytes = path.stat().st_size
    kinds = container.format.name.split(",")
    with path.open("rb", buffering=0) as file:
        if "dv" in kinds:
            rows = _raw_frames(file, file_bytes, path)
        elif "avi" in kinds:
            rows = _avi_frames(file, file_bytes, path)
        elif "mov" in kinds:
            rows = _listed_frames(container)
        else:
            rows = _demuxed_frames(file, container)
        table = np.fromiter(rows, [("offset", "i8"), ("size", "i8"), ("stamp_s", "f8")])
        check_frame_count(path, len(table))
        table = table[(table["offset"] >= 0) & (table["offset"] < file_bytes)]
        voters = table["offset"][:: max(len(table) // _LAYOUT_VOTERS, 1)]
        layout = _vote_layout(file, voters.tolist(), path)
    sizes = np.minimum(table["size"], file_bytes - table["offset"])
    return FrameIndex(layout, table["offset"].copy(), sizes, table["stamp_s"].copy())


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _vote_layout(file: BinaryIO, offsets: list[int], path: Path) -> Layout:
    headers = (_read(file, offset, _HEADER_BYTES) for offset in offsets)
    votes = Counter(
        Layout(is_pal=header[3] > 127, is_411=header[3] <= 127 or header[4] & 7 != 0)
        for header in headers
        if len(header) == _HEADER_BYTES and _FRAME_HEADER.match(header)
    )
    if not votes:
        raise PollexError(f"{path.name} holds no DV frame. Copy or capture it again.")
    return votes.most_common(1)[0][0]


def _raw_frames(file: BinaryIO, file_bytes: int, path: Path) -> Iterator[tuple[int, int, float]]:
    """Frames follow each other with nothing between; after a short one, look for the next."""
    first = _FRAME_HEADER.finditer(_read(file, 0, 2 * _SEARCH_BYTES))
    starts = [match.start() for match in first]
    layout = _vote_layout(file, starts, path)
    frame_bytes, period_s = layout.frame_bytes, layout.frame_period_s
    check_frame_count(path, file_bytes // frame_bytes)
    offset, count = starts[0], 0
    while offset < file_bytes and count <= MAX_FRAMES:
        if _FRAME_HEADER.match(_read(file, offset + frame_bytes, _HEADER_BYTES)):
            yield offset, frame_bytes, count * period_s
            offset, count = offset + frame_bytes, count + 1
            continue
        end = _search(file, _FRAME_HEADER, offset + 1, file_bytes, path)
        for start in range(offset, end, frame_bytes):
            size = min(frame_bytes, end - start)
            if size == frame_bytes and not _ends_in_place(file, start, layout):
                size -= 1  # bytes are missing somewhere within it
            # A piece without a header may be the rest of any number of frames, or of none.
            is_counted = start == offset or (end - offset) % frame_bytes == 0
            yield start, size, count * period_s if is_counted else np.nan
            count += 1
        offset = end


def _ends_in_place(file: BinaryIO, start: int, layout: Layout) -> bool:
    last_id = _read(file, start + layout.frame_bytes - BLOCK_BYTES, ID_BYTES)
    return (last_id[1] >> 4, last_id[2]) == (layout.sequences - 1, SEQUENCE_VIDEO_BLOCKS - 1)


def _search(
    file: BinaryIO, pattern: re.Pattern[bytes], start: int, file_bytes: int, path: Path
) -> int:
    """The offset of the next match, or else of the file's end."""
    for offset in range(start, file_bytes, _SEARCH_BYTES):
        if offset - start > _MAX_JUNK_BYTES:
            raise PollexError(
                f"{path.name} holds no DV frame in the {_MAX_JUNK_BYTES >> 20} MiB after byte "
                f"{start}. Copy or capture it again."
            )
        if found := pattern.search(_read(file, offset, _SEARCH_BYTES + BLOCK_BYTES)):
            return offset + found.start()
    return file_bytes


def _avi_frames(file: BinaryIO, file_bytes: int, path: Path) -> Iterator[tuple[int, int, float]]:
    """Walk the chunks: FFmpeg hides the empty ones, and a cut-off capture has no index."""
    streams, video_tags, tick_s, ticks = 0, set[bytes](), np.nan, 0
    for tag, offset, size in _avi_chunks(file, file_bytes, path):
        if tag in video_tags:
            if size:
                yield offset, size, ticks * tick_s
            ticks += 1
        elif tag == b"strh":
            kind, scale, rate = struct.unpack("<4s16xII", _read(file, offset, 28).ljust(28))
            if kind in (b"vids", b"iavs") and not video_tags:  # type 2 and type 1
                video_tags = {b"%02d%s" % (streams, end) for end in (b"dc", b"db", b"__")}
                tick_s = scale / rate if rate else np.nan
            streams += 1
        elif not tag:
            yield offset, 1, np.nan


def _avi_chunks(file: BinaryIO, file_bytes: int, path: Path) -> Iterator[tuple[bytes, int, int]]:
    """Tag, offset and size of the data of each chunk; an empty tag stands for a broken stretch."""
    offset = 0
    for _ in range(_MAX_AVI_CHUNKS):
        if offset + 8 > file_bytes:
            return
        tag, size = struct.unpack("<4sI", _read(file, offset, 8))
        if tag in (b"RIFF", b"LIST"):
            offset += 12
        elif _CHUNK_TAG.match(tag) and size <= _MAX_CHUNK_BYTES:
            yield tag, offset + 8, size
            offset += 8 + size + size % 2
        else:
            yield b"", offset, 0
            offset = _search(file, _FRAME_CHUNK, offset + 1, file_bytes, path)


def _listed_frames(container: InputContainer) -> Iterator[tuple[int, int, float]]:
    stream = video_stream(container)
    tick_s = float(stream.time_base or np.nan)
    for entry in stream.index_entries:
        if not entry.is_discard:
            yield entry.pos, entry.size, entry.timestamp * tick_s


def _demuxed_frames(file: BinaryIO, container: InputContainer) -> Iterator[tuple[int, int, float]]:
    """Matroska, MXF and others tell where a packet's wrapping begins, just before the frame."""
    tick_s = float(video_stream(container).time_base or np.nan)
    for packet in packets_of(container):
        near = _read(file, packet.pos or 0, _MAX_PACKET_HEADER_BYTES)
        skip = near.find(bytes(memoryview(packet)[:_HEADER_BYTES]))
        stamp_s = np.nan if packet.pts is None else packet.pts * tick_s
        yield (packet.pos or 0) + max(skip, 0), packet.size if skip >= 0 else 1, stamp_s
