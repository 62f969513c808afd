"""Small reads and searches in a file that holds DV."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from pollex.errors import PollexError
from pollex.video.dv.layout import BLOCK_BYTES, Layout

FRAME_HEADER = re.compile(rb"\x1f\x07\x00[\x3f\xbf]")
HEADER_BYTES = 5
SEARCH_BYTES = 1 << 20
LAYOUT_VOTERS = 15
MAX_BROKEN_PLACES = 5000
MAX_JUNK_BYTES = 1 << 28  # 70 s of tape without a single frame header


class Entry(NamedTuple):
    """A frame, or a piece of one."""

    offset: int
    size: int
    stamp_s: float  # by the container; NaN where it has lost count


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
