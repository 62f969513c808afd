"""Where the picture lies in a frame of 25 Mbit/s DV (IEC 61834).

A frame is 10 or 12 sequences of 150 blocks of 80 bytes. A video block holds one macroblock: four
luma *cells* of 8 by 8 pixels, and chroma. Five video blocks in a row are a segment, which decodes
by itself; its macroblocks come from five distant places in the picture.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pollex.arrays import Bools, Ints

WIDTH_PX = 720
CELL_PX = 8
BLOCK_BYTES = 80
SEQUENCE_BYTES = 150 * BLOCK_BYTES
SEGMENT_BLOCKS = 5
SEGMENT_BYTES = SEGMENT_BLOCKS * BLOCK_BYTES
SEQUENCE_VIDEO_BLOCKS = 135
MACROBLOCK_CELLS = 4
ID_BYTES = 3  # each block begins with its kind, sequence and number
STATUS_BYTE = 3  # its high nibble (STA) is non-zero where the tape could not be read
CELL_STARTS = np.array([4, 18, 32, 46])  # each begins with the cell's mean, as int8
CHROMA_STARTS = np.array([60, 70])
_VIDEO_KIND = 4

# For each of a segment's five macroblocks: its vertical band, and how many bands of rows down.
_BAND = np.array([2, 1, 3, 0, 4])
_ROW_SHIFT = np.array([2, 6, 8, 0, 4])


@dataclass(frozen=True)
class Layout:
    """One of the three kinds of DV25: PAL 4:2:0, PAL 4:1:1 (DVCPRO) and NTSC 4:1:1."""

    is_pal: bool
    is_411: bool

    @property
    def sequences(self) -> int:
        return 12 if self.is_pal else 10

    @property
    def frame_bytes(self) -> int:
        return self.sequences * SEQUENCE_BYTES

    @property
    def size_px(self) -> tuple[int, int]:
        return WIDTH_PX, 48 * self.sequences

    @property
    def frame_period_s(self) -> float:
        return 1 / 25 if self.is_pal else 1001 / 30000

    @cached_property
    def block_starts(self) -> Ints:
        """(blocks,) byte at which each video block begins. An audio block precedes every 15."""
        sequence, k = self._sequence_and_number()
        return sequence * SEQUENCE_BYTES + (7 + k + k // 15) * BLOCK_BYTES

    @cached_property
    def is_payload(self) -> Bools:
        """(frame_bytes,) whether a byte is part of the coded picture."""
        mask = np.zeros(self.frame_bytes, bool)
        mask[self.block_starts[:, None] + np.arange(ID_BYTES, BLOCK_BYTES)] = True
        return mask

    @cached_property
    def cell_places(self) -> Ints:
        """(blocks * 4,) where each cell stands in the picture, counted row by row."""
        row, column = self._places_411() if self.is_411 else self._places_420()
        return (row * (WIDTH_PX // CELL_PX) + column).ravel()

    @cached_property
    def cells(self) -> Ints:
        """(height / 8, width / 8) the cell at each place, as 4 * video block + cell within it."""
        return np.argsort(self.cell_places).reshape(-1, WIDTH_PX // CELL_PX)

    @cached_property
    def mean_bytes(self) -> Ints:
        """(height / 8, width / 8) the byte that holds the mean luma at each place."""
        return (self.block_starts[:, None] + CELL_STARTS).ravel()[self.cells]

    def is_in_place(self, blocks: Ints, heads: np.ndarray) -> Bools:
        """Whether `heads`, the first bytes of those video blocks as integers, name those blocks."""
        sequence, k = np.divmod(blocks, SEQUENCE_VIDEO_BLOCKS)
        return heads & 0xFFF0E0 == (k << 16 | sequence << 12 | _VIDEO_KIND << 5).astype(heads.dtype)

    def _sequence_and_number(self) -> tuple[Ints, Ints]:
        return np.divmod(np.arange(self.sequences * SEQUENCE_VIDEO_BLOCKS), SEQUENCE_VIDEO_BLOCKS)

    def _shuffle(self) -> tuple[Ints, Ints, Ints]:
        """(blocks, 1) each: vertical band, band of 48 rows, and position along their crossing."""
        sequence, k = self._sequence_and_number()
        along, member = np.divmod(k[:, None], SEGMENT_BLOCKS)
        return _BAND[member], (sequence[:, None] + _ROW_SHIFT[member]) % self.sequences, along

    def _places_420(self) -> tuple[Ints, Ints]:
        band, row_band, along = self._shuffle()
        column, row = _serpentine(along, 3)
        down, across = np.divmod(np.arange(MACROBLOCK_CELLS), 2)
        return 2 * (3 * row_band + row) + down, 2 * (9 * band + column) + across

    def _places_411(self) -> tuple[Ints, Ints]:
        # Macroblocks are 32 by 8, so a band is 4.5 wide; those at the right edge are 16 by 16.
        band, row_band, along = self._shuffle()
        column, row = _serpentine(along + 3 * (band % 2), 6)
        left = MACROBLOCK_CELLS * (9 * band // 2 + column)
        cell = np.arange(MACROBLOCK_CELLS)
        at_edge = left + MACROBLOCK_CELLS > WIDTH_PX // CELL_PX
        return (
            6 * row_band + np.where(at_edge, 2 * row + cell // 2, row),
            left + np.where(at_edge, cell % 2, cell),
        )


def _serpentine(along: Ints, rows: int) -> tuple[Ints, Ints]:
    """Column and row on a path that runs down one column and up the next."""
    column, row = np.divmod(along, rows)
    return column, np.where(column % 2 == 0, row, rows - 1 - row)
