"""The frames of a raw DV file. They follow each other with nothing between."""

from collections.abc import Iterator
from math import nan
from pathlib import Path

from pollex.video.container import readable
from pollex.video.dv.file import FRAME_HEADER, HEADER_BYTES, SEARCH_BYTES, DvFile, Entry
from pollex.video.dv.layout import BLOCK_BYTES, ID_BYTES, SEQUENCE_VIDEO_BLOCKS, Layout

# A short frame misaligns all later ones, so a few probes find it. To look at every header would
# cost a seek for each frame.
_PROBES = 256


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
            yield Entry(start, size, count * period_s if is_aligned or start == offset else nan)
            count += 1
        offset = end


def _ends_in_place(file: DvFile, start: int, layout: Layout) -> bool:
    last_id = file.read(start + layout.frame_bytes - BLOCK_BYTES, ID_BYTES)
    return (last_id[1] >> 4, last_id[2]) == (layout.sequences - 1, SEQUENCE_VIDEO_BLOCKS - 1)
