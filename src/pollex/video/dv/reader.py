"""One file of DV25 as thumbnails, tiles and whole pictures, with little of it decoded.

A thumbnail is a gather of bytes, for each cell begins with its mean. For tiles, the wanted
segments of many frames are packed into a few made-up *carrier* frames, which FFmpeg decodes.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.errors import PollexError
from pollex.video.container import luma_of
from pollex.video.dv import packs
from pollex.video.dv.index import index_frames
from pollex.video.dv.layout import (
    BLOCK_BYTES,
    CELL_PX,
    CELL_STARTS,
    CHROMA_STARTS,
    ID_BYTES,
    MACROBLOCK_CELLS,
    SEGMENT_BLOCKS,
    SEGMENT_BYTES,
    STATUS_BYTE,
    WIDTH_PX,
    Layout,
)
from pollex.video.dv.packs import MappedFrames, items_at_any_byte, map_frames
from pollex.video.evidence import BARELY_CHANGED, COUNTER_CYCLE, UNKNOWN, Evidence
from pollex.video.source import TILE_PX, Box, FieldOrder, VideoInfo

SEGMENT_CELLS = SEGMENT_BLOCKS * MACROBLOCK_CELLS
_END_OF_CELL = 0b0110

BATCH_FRAMES = 1920  # 276 MB of the file
_MAX_MAPPED_BYTES = 290 << 20
_GATHERED_BYTES = 1 << 15
_SAMPLED_BLOCKS = 9
_FLAG_VOTERS = 15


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
        self.blank = self._slots[self.segment_starts[0]].copy()

    def picture(self, segments: np.ndarray) -> Luma:
        """(height, width) luma, with `segments` in the first slots. Blank slots decode fastest."""
        self._slots[self.segment_starts[: len(segments)]] = segments
        self._slots[self.segment_starts[len(segments) :]] = self.blank
        (frame,) = self._decoder.decode(self._packet)
        return luma_of(frame)

    def half_tiles(self, segments: np.ndarray, wanted: Ints) -> Luma:
        """(m, 8, 16) luma of two cells side by side; the left is 20 * segment + cell within it."""
        capacity = len(self.segment_starts)
        load, cell = np.divmod(wanted, capacity * SEGMENT_CELLS)
        row, column = np.divmod(self._layout.cell_places[cell] // 2, WIDTH_PX // TILE_PX)
        lines = np.empty((len(wanted), CELL_PX), f"V{TILE_PX}")  # each moves as one item
        order = np.argsort(load, kind="stable")
        shares = np.split(order, np.flatnonzero(np.diff(load[order])) + 1)
        for first, share in zip(range(0, len(segments), capacity), shares, strict=False):
            picture = self.picture(segments[first : first + capacity]).view(lines.dtype)
            by_cell = picture.reshape(-1, CELL_PX, picture.shape[1])
            lines[share] = by_cell[row[share], :, column[share]]
        return lines.view(np.uint8).reshape(-1, CELL_PX, TILE_PX)


@dataclass(frozen=True)
class DvBatch:
    """Frames that are mapped into memory and not decoded."""

    frames: Ints
    mapped: MappedFrames
    layout: Layout
    carrier: Carrier

    def thumbnails(
        self, which: Ints | None = None, region: tuple[int, int, int, int] | None = None
    ) -> Luma:
        places = self.layout.mean_bytes
        if region is not None:
            left, top, right, bottom = (2 * edge for edge in region)
            places = np.ascontiguousarray(places[top:bottom, left:right])
        which = np.arange(len(self.frames)) if which is None else which
        means = np.empty((len(which), places.size), np.uint8)
        at_once = max(_GATHERED_BYTES // places.size, 1)  # the index stays in the cache
        for first in range(0, len(which), at_once):
            starts = self.mapped.starts[which[first : first + at_once], None]
            out = means[first : first + at_once]
            self.mapped.data.take(starts + places.ravel(), out=out, mode="clip")  # "raise" copies
        means = means.reshape(len(which), *places.shape)
        means ^= 0x80  # from int8 about mid-grey
        return means

    def tiles(self, which: Ints, columns: Ints, rows: Ints) -> tuple[Luma, Bools]:
        # A tile's upper and lower halves each lie in one macroblock: the same one in 4:2:0.
        cells = self.layout.cells[2 * rows[:, None] + (0, 1), 2 * columns[:, None]].ravel()
        segment, within = np.divmod(cells, SEGMENT_CELLS)
        places = self.mapped.starts[which].repeat(2) + self.carrier.segment_starts[segment]
        starts, number = np.unique(places, return_inverse=True)
        segments = items_at_any_byte(self.mapped.data, f"V{SEGMENT_BYTES}")[starts]
        wanted = number * SEGMENT_CELLS + within
        luma = self.carrier.half_tiles(segments, wanted)

        heads = segments.view("<u4")[:: BLOCK_BYTES // 4][wanted // MACROBLOCK_CELLS]
        damaged = heads >> 8 * STATUS_BYTE + 4 != 0
        damaged |= ~self.layout.is_in_place(cells // MACROBLOCK_CELLS, heads)
        return luma.reshape(-1, TILE_PX, TILE_PX), damaged[::2] | damaged[1::2]

    def picture(self, which: int) -> Luma:
        return _decode(self.mapped, which, self.carrier)


def _decode(mapped: MappedFrames, which: int, carrier: Carrier, spare: Ints | None = None) -> Luma:
    segments = mapped.read(carrier.segment_starts, f"V{SEGMENT_BYTES}", np.array([which]))
    if spare is not None:
        segments[0, spare] = carrier.blank
    return carrier.picture(segments[0])


class DvReader:
    """Reads one file, and notes the evidence on timing from every frame that a pass meets."""

    has_fixed_rate = True

    def __init__(self, path: Path, container: InputContainer | None = None) -> None:
        index = index_frames(path, container)
        self._path, self._layout, self._offsets = path, index.layout, index.offsets
        self._is_whole = index.is_whole
        if not self._is_whole.any():
            raise PollexError(f"{path.name} holds no whole DV frame. Copy or capture it again.")
        self._carrier = Carrier(self._layout)
        self._evidence = Evidence.from_stamps(index.stamps_s)
        self._evidence.readable[:] = self._is_whole
        self._is_noted = ~self._is_whole
        field_order, widescreen = self._vote_flags()
        self.info = VideoInfo(
            name=path.name,
            size_px=self._layout.size_px,
            frame_period_s=self._layout.frame_period_s,
            field_order=field_order,
            frame_count=len(self._offsets),
            widescreen=widescreen,
        )

    def batches(self, frames: Ints, first_number: int, *, again: bool) -> Iterator[DvBatch]:
        for group in self._groups(frames):
            mapped = self._map(group)
            is_stretch = group[-1] - group[0] < 2 * len(group)
            if is_stretch and not self._is_noted[group].all():
                self._note(group, mapped)
            yield DvBatch(group + first_number, mapped, self._layout, self._carrier)

    def pictures(self, frames: Ints, within: Box | None = None) -> Iterator[tuple[int, Luma]]:
        left, top, right, bottom = within or (0, 0, *self.info.size_px)
        rows, columns = (
            slice(a // CELL_PX, -(-b // CELL_PX)) for a, b in ((top, bottom), (left, right))
        )
        needed = self._layout.cells[rows, columns] // SEGMENT_CELLS
        spare = np.setdiff1d(np.arange(len(self._carrier.segment_starts)), needed)
        for frame in frames[self._is_whole[frames]]:
            yield int(frame), _decode(self._map(frame[None]), 0, self._carrier, spare)

    def key_frames(self) -> Ints:
        return np.flatnonzero(self._is_whole)

    def evidence(self) -> Evidence:
        for group in self._groups(np.flatnonzero(~self._is_noted)):
            self._note(group, self._map(group))
        return self._evidence

    def _groups(self, frames: Ints) -> Iterator[Ints]:
        """Whole frames, in groups that lie close together in the file."""
        frames = frames[self._is_whole[frames]]
        while len(frames):
            group = frames[:BATCH_FRAMES]
            too_far = np.abs(self._offsets[group] - self._offsets[group[0]]) > _MAX_MAPPED_BYTES
            count = int(too_far.argmax()) or len(group)
            yield group[:count]
            frames = frames[count:]

    def _map(self, frames: Ints) -> MappedFrames:
        return map_frames(self._path, self._offsets[frames], self._layout.frame_bytes)

    def _vote_flags(self) -> tuple[FieldOrder, bool | None]:
        """The field order, and whether it is 16:9. Damaged frames carry wrong flags."""
        whole = np.flatnonzero(self._is_whole)
        orders = Counter[FieldOrder]({"bottom_first": 0})  # the standard's, where no frame says
        aspects = Counter[bool | None]({None: 0})
        for group in self._groups(whole[:: max(len(whole) // _FLAG_VOTERS, 1)]):
            mapped = self._map(group)
            orders.update(packs.field_orders(mapped, self._layout))
            aspects.update(packs.widescreen_flags(mapped, self._layout))
        return orders.most_common(1)[0][0], aspects.most_common(1)[0][0]

    def _note(self, frames: Ints, mapped: MappedFrames) -> None:
        layout, evidence = self._layout, self._evidence
        evidence.timecode[frames] = packs.timecodes(mapped, layout)
        evidence.clock_s[frames] = packs.clock_s(mapped, layout)
        evidence.date[frames] = packs.dates(mapped, layout)
        evidence.recording_start[frames] = packs.recording_starts(mapped, layout)

        blocks = self._sampled_blocks()
        heads = mapped.read(layout.block_starts[blocks], "<i4")
        in_place = layout.is_in_place(blocks, heads)
        evidence.readable[frames] = 2 * in_place.sum(axis=1) > len(blocks)
        count = heads & 0xF
        evidence.counter[frames] = packs.vote(
            np.where(in_place & (count < COUNTER_CYCLE), count, UNKNOWN)
        )
        evidence.change[frames] = self._changes(frames, mapped)
        self._is_noted[frames] = True

    def _sampled_blocks(self) -> Ints:
        return np.linspace(0, len(self._layout.block_starts) - 1, _SAMPLED_BLOCKS).astype(np.int64)

    def _changes(self, frames: Ints, mapped: MappedFrames) -> Floats:
        """How each frame differs from the one before it in the file."""
        places = self._layout.block_starts[self._sampled_blocks()] + ID_BYTES + 1
        samples = mapped.read(places, "<u8")
        before = np.roll(samples, 1, axis=0)
        has_before = (frames > 0) & self._is_whole[frames - 1]
        for row in np.flatnonzero(has_before & (np.roll(frames, 1) != frames - 1)):
            before[row] = self._map(frames[row, None] - 1).read(places, "<u8")
        change = np.where(has_before, (samples != before).mean(axis=1), np.nan)
        alike = np.flatnonzero(change == 0)
        change[alike] = [
            0 if is_copy else BARELY_CHANGED for is_copy in self._copies(frames, mapped, alike)
        ]
        return change

    def _copies(self, frames: Ints, mapped: MappedFrames, rows: Ints) -> Iterator[bool]:
        """Whether each of those frames has exactly the picture of the one before it."""
        payload, telltale = self._layout.is_payload, 0
        for row in rows.tolist():
            if row and frames[row - 1] == frames[row] - 1:
                this, last = mapped.frame(row, len(payload)), mapped.frame(row - 1, len(payload))
            else:
                pair = self._map(frames[row] - np.arange(2))
                this, last = pair.frame(0, len(payload)), pair.frame(1, len(payload))
            # On a black ground only the marker changes, so look first where the last pair differed.
            if this[telltale] == last[telltale] or not payload[telltale]:
                telltale = int(((this != last) & payload).argmax())
            yield not payload[telltale]  # with no difference it is byte 0, of the header
