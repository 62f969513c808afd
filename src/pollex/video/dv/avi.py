"""The frames of an AVI file: type 1 or 2, with or without OpenDML's extensions and an index.

Time is counted in chunks, for an empty chunk stands for a dropped frame. FFmpeg closes those
gaps in type 1, so its packets' timestamps are of no use; its index is right where there is one.
"""

import re
import struct
from collections.abc import Iterator
from math import nan

from av.index import IndexEntries

from pollex.errors import PollexError
from pollex.video.dv.file import FRAME_HEADER, DvFile, Entry
from pollex.video.limits import MAX_FRAMES

_CHUNK_HEADER = struct.Struct("<4sI")
_STREAM_HEADER = struct.Struct("<4s16xII")
_CHUNK_TAG = re.compile(rb"[\w ]{4}")
_FRAME_CHUNK = re.compile(rb"\d\d(?:d[cb]|__)...\x00" + FRAME_HEADER.pattern, re.DOTALL)
_MAX_CHUNKS = 4 * MAX_FRAMES
_MAX_CHUNK_BYTES = 1 << 26
_TRAILER_BYTES, _TRAILER_BYTES_PER_FRAME = 1 << 16, 48  # the last sound, and the index itself


def avi_frames(file: DvFile, index: IndexEntries) -> Iterator[Entry]:
    """Every frame and piece of a frame, in order."""
    streams, video_tags, tick_s, ticks = 0, set[bytes](), nan, 0
    for tag, offset, size in _chunks(file):
        if tag in video_tags:
            if size and _is_complete(index, offset, file.size):
                for entry in index:
                    yield Entry(
                        entry.pos + _CHUNK_HEADER.size, entry.size, entry.timestamp * tick_s
                    )
                return
            if size:
                yield Entry(offset, size, ticks * tick_s)
            ticks += 1
        elif tag == b"strh":
            header = file.read(offset, _STREAM_HEADER.size).ljust(_STREAM_HEADER.size)
            kind, scale, rate = _STREAM_HEADER.unpack(header)
            if kind in (b"iavs", b"vids") and not video_tags:
                video_tags = {b"%02d%s" % (streams, end) for end in (b"dc", b"db", b"__")}
                tick_s = scale / rate if rate else nan
            streams += 1
        elif not tag and ticks:
            yield Entry(offset, 0, nan)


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
