"""Where in a file its DV frames lie, and the times that the container gives them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from av.container import InputContainer

from pollex.arrays import Bools, Floats, Ints
from pollex.video.container import packets_of, readable, tick_s, video_stream
from pollex.video.dv.avi import avi_frames
from pollex.video.dv.file import HEADER_BYTES, DvFile, Entry
from pollex.video.dv.layout import Layout
from pollex.video.dv.raw import raw_frames
from pollex.video.limits import MAX_FRAMES, check_frame_count

_MAX_WRAPPING_BYTES = 64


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
        return (Entry(entry.pos, entry.size, entry.timestamp * unit_s) for entry in shown)
    return _demuxed_frames(file, container)


def _demuxed_frames(file: DvFile, container: InputContainer) -> Iterator[Entry]:
    """Matroska, MXF and others tell where a packet's wrapping begins, just before the frame."""
    unit_s = tick_s(video_stream(container))
    for packet in packets_of(container):
        start = packet.pos or 0
        skip = file.read(start, _MAX_WRAPPING_BYTES).find(memoryview(packet)[:HEADER_BYTES])
        stamp_s = np.nan if packet.pts is None else packet.pts * unit_s
        yield Entry(start + skip, packet.size, stamp_s) if skip >= 0 else Entry(start, 0, stamp_s)
