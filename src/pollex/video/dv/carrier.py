"""Decoding chosen segments of many frames by packing them into a few made-up frames."""

import av
import numpy as np

from pollex.arrays import Ints, Luma
from pollex.video.container import luma_of
from pollex.video.dv.layout import (
    CELL_PX,
    CELL_STARTS,
    CHROMA_STARTS,
    MACROBLOCK_CELLS,
    SEGMENT_BLOCKS,
    SEGMENT_BYTES,
    Layout,
)
from pollex.video.dv.mapping import items_at_any_byte

SEGMENT_CELLS = SEGMENT_BLOCKS * MACROBLOCK_CELLS
_END_OF_CELL = 0b0110


class Carrier:
    """A frame whose slots take segments from anywhere. FFmpeg decodes each as it would at home.

    Its header is our own, so a damaged header in the file cannot mislead the decoder.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._decoder = av.VideoCodecContext.create("dvvideo", "r")
        self._decoder.thread_count = 1
        self._packet = av.Packet(layout.frame_bytes)
        frame = np.frombuffer(memoryview(self._packet), np.uint8)
        frame[:] = 0
        frame[3:5] = layout.is_pal << 7, layout.is_pal and layout.is_411
        frame[layout.block_starts[:, None] + np.r_[CELL_STARTS, CHROMA_STARTS] + 1] = _END_OF_CELL
        self._slots = items_at_any_byte(frame, f"V{SEGMENT_BYTES}")
        self.segment_starts = layout.block_starts[::SEGMENT_BLOCKS]
        self._blank = self._slots[self.segment_starts[0]].copy()

    def picture(self, segments: np.ndarray) -> Luma:
        """(height, width) luma, with `segments` in the first slots. Blank slots decode fastest."""
        self._slots[self.segment_starts[: len(segments)]] = segments
        self._slots[self.segment_starts[len(segments) :]] = self._blank
        (frame,) = self._decoder.decode(self._packet)
        return luma_of(frame)

    def cells(self, segments: np.ndarray, wanted: Ints) -> Luma:
        """(m, 8, 8) luma of the cells `wanted`, each given as 20 * segment + cell within it."""
        capacity = len(self.segment_starts)
        load, cell = np.divmod(wanted, capacity * SEGMENT_CELLS)
        row, column = np.divmod(self._layout.cell_places[cell], self._layout.cells.shape[1])
        order = np.argsort(load, kind="stable")
        # A cell's row of 8 pixels moves as one 64-bit word.
        words = np.empty((len(wanted), CELL_PX), np.uint64)
        shares = np.split(order, np.flatnonzero(np.diff(load[order])) + 1)
        for first, share in zip(range(0, len(segments), capacity), shares, strict=False):
            picture = self.picture(segments[first : first + capacity]).view(np.uint64)
            by_cell = picture.reshape(-1, CELL_PX, picture.shape[1])
            words[share] = by_cell[row[share], :, column[share]]
        return words.view(np.uint8).reshape(-1, CELL_PX, CELL_PX)
