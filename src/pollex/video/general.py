"""One file of any codec as thumbnails, tiles and whole pictures, by decoding it in full."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.filter import Graph

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.errors import PollexError
from pollex.video.container import luma_of, video_stream
from pollex.video.decoding import decode_frames, index_packets
from pollex.video.evidence import BARELY_CHANGED, Evidence
from pollex.video.limits import check_size
from pollex.video.source import THUMBNAIL_STEP_PX, TILE_PX, FieldOrder, VideoInfo

BATCH_BYTES = 48 << 20
MAX_BATCH_FRAMES = 512
KEPT_BYTES = 180 << 20  # of a recording: the 16 s of PAL that tracking surveys first
_FLAG_VOTERS = 5
_SAMPLES_EACH_WAY = 8
_RATE_TOLERANCE = 0.1

# FFmpeg's AVFieldOrder; its muxers write "top coded first, bottom shown first" for top first.
_CONTAINER_ORDERS: dict[int, FieldOrder] = {
    2: "top_first",
    3: "bottom_first",
    4: "top_first",
    5: "bottom_first",
}


@dataclass(frozen=True)
class DecodedBatch:
    """Frames that are decoded in full."""

    frames: Ints
    luma: Luma  # (n, height, width), padded to whole tiles
    size_px: tuple[int, int]

    def thumbnails(
        self, which: Ints | None = None, region: tuple[int, int, int, int] | None = None
    ) -> Luma:
        luma = self.luma
        if region is not None:
            left, top, right, bottom = (TILE_PX * edge for edge in region)
            luma = luma[:, top:bottom, left:right]
        chosen = range(len(luma)) if which is None else which
        height, width = (side // THUMBNAIL_STEP_PX for side in luma.shape[1:])
        means = np.empty((len(chosen), height, width), np.uint8)
        for row, frame in enumerate(chosen):
            picture: np.ndarray = luma[frame]
            for scale in (4, 2, 1):  # OpenCV halves much faster than it divides by 8
                size = (scale * width, scale * height)
                picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
            means[row] = picture
        return means

    def tiles(self, which: Ints, columns: Ints, rows: Ints) -> tuple[Luma, Bools]:
        count, height, width = self.luma.shape
        grid = self.luma.reshape(count, height // TILE_PX, TILE_PX, width // TILE_PX, TILE_PX)
        return grid[which, rows, :, columns], np.zeros(len(which), bool)

    def picture(self, which: int) -> Luma:
        width, height = self.size_px
        return self.luma[which, :height, :width].copy()


class GeneralReader:
    """Reads one file, and notes which of the frames that it decodes are damaged or repeated."""

    has_fixed_rate = False

    def __init__(self, path: Path, container: InputContainer, parts: int) -> None:
        stream = video_stream(container)
        check_size(path, (stream.codec_context.width, stream.codec_context.height))
        self._path, self._index = path, index_packets(path, container)
        every = np.arange(len(self._index.stamps_s))
        decoded = dict(islice(decode_frames(path, self._index, every), _FLAG_VOTERS))
        if not decoded:
            raise PollexError(f"{path.name} holds no frame that decodes. Copy it again.")
        if set(np.diff(list(decoded))) == {2}:  # AVCHD camcorders code each field by itself
            self._index = self._index.paired(min(decoded))
        stamps_s, first = self._index.stamps_s, list(decoded.values())
        orders = Counter(_field_order(frame, stream) for frame in first)
        codec = stream.codec_context.codec
        skips_detail = codec.lossy and not codec.intra_only
        self._evidence = Evidence.from_stamps(stamps_s, skips_detail=skips_detail)
        self.info = VideoInfo(
            name=path.name,
            size_px=(first[0].width, first[0].height),
            frame_period_s=_frame_period_s(path, stream, stamps_s),
            field_order=orders.most_common(1)[0][0],
            frame_count=len(stamps_s),
        )
        self._kept: dict[int, Luma] = {}
        self._most_kept = KEPT_BYTES // (parts * first[0].width * first[0].height)

    def batches(self, frames: Ints, first_number: int) -> Iterator[DecodedBatch]:
        width, height = self.info.size_px
        columns, rows = self.info.size_tiles
        capacity = np.clip(BATCH_BYTES // (rows * columns * TILE_PX**2), 1, MAX_BATCH_FRAMES)
        store = np.empty((min(capacity, len(frames)), rows * TILE_PX, columns * TILE_PX), np.uint8)
        pictures = self._noted(frames)
        while True:
            numbers = []
            for slot, (number, luma) in zip(store, pictures, strict=False):
                slot[:height, :width] = luma
                numbers.append(number)
            if not numbers:
                return
            filled = store[: len(numbers)]
            filled[:, :height, width:] = filled[:, :height, width - 1 : width]
            filled[:, height:] = filled[:, height - 1 : height]
            yield DecodedBatch(np.array(numbers) + first_number, filled, (width, height))

    def pictures(self, frames: Ints) -> Iterator[tuple[int, Luma]]:
        for number, frame in decode_frames(self._path, self._index, frames):
            if (frame.width, frame.height) != self.info.size_px:
                raise PollexError(
                    f"{self._path.name} changes its picture size at frame {number}. "
                    "Cut it there: each size needs its own run and calibration."
                )
            yield number, luma_of(frame)

    def evidence(self) -> Evidence:
        return self._evidence

    def _recalled(self, frames: Ints) -> Iterator[tuple[int, Luma]]:
        """The first frames that are asked for are kept, so that a pass after a survey has them."""
        is_kept = np.isin(frames, list(self._kept))
        kept = [(number, self._kept[number]) for number in frames[is_kept].tolist()]
        for number, luma in heapq.merge(kept, self.pictures(frames[~is_kept]), key=itemgetter(0)):
            if len(self._kept) < self._most_kept and number not in self._kept:
                self._kept[number] = luma.copy()  # the view would hold the decoder's buffer
            yield number, luma

    def _noted(self, frames: Ints) -> Iterator[tuple[int, Luma]]:
        width, height = self.info.size_px
        grid = np.s_[:: -(-height // _SAMPLES_EACH_WAY), :: -(-width // _SAMPLES_EACH_WAY)]
        delivered = np.zeros(self.info.frame_count, bool)
        last_number, last = None, np.empty((height, width), np.uint8)
        for number, luma in self._recalled(frames):
            if last_number == number - 1:
                differs = luma[grid] != last[grid]
                change = np.count_nonzero(differs) / differs.size
                if change == 0 and not np.array_equal(luma, last):
                    change = BARELY_CHANGED
                self._evidence.change[number] = change
            delivered[number], last_number, last = True, number, luma
            yield number, luma
        self._evidence.readable[frames] = delivered[frames]


def _frame_period_s(path: Path, stream: av.VideoStream, stamps_s: Floats) -> float:
    """The declared rate is exact where stamps are rounded, but may count fields, or be a guess."""
    steps_s = np.diff(stamps_s)
    steps_s = steps_s[steps_s > 0]
    declared_s = float(1 / stream.guessed_rate) if stream.guessed_rate else np.nan
    usual_s = float(np.quantile(steps_s, 0.5, method="lower")) if len(steps_s) else declared_s
    if np.isnan(usual_s):
        raise PollexError(f"{path.name} gives no frame rate. Save it as .mov, .mkv or .avi.")
    fitting = (s for s in (declared_s, 2 * declared_s) if abs(s / usual_s - 1) < _RATE_TOLERANCE)
    return next(fitting, usual_s)


def _field_order(frame: av.VideoFrame, stream: av.VideoStream) -> FieldOrder:
    if not frame.interlaced_frame:
        return _CONTAINER_ORDERS.get(stream.codec_context.field_order, "progressive")
    # PyAV does not show a frame's top-field-first flag, but a filter can select by it.
    graph = Graph()
    graph.link_nodes(
        graph.add_buffer(
            width=frame.width, height=frame.height, format=frame.format, time_base=stream.time_base
        ),
        graph.add("select", "eq(interlace_type,TOPFIRST)"),
        graph.add("buffersink"),
    ).configure()
    graph.push(frame)
    try:
        graph.pull()
    except av.BlockingIOError:
        return "bottom_first"
    return "top_first"
