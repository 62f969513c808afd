"""One file of any codec as thumbnails, tiles and whole pictures, by decoding it in full."""

import heapq
import os
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import IO

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.filter import Graph

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.errors import PollexError
from pollex.video.container import (
    MAX_FRAME_PERIOD_S,
    Orientation,
    check_size,
    is_widescreen,
    luma_of,
    video_stream,
)
from pollex.video.evidence import BARELY_CHANGED, Evidence
from pollex.video.packets import decode_frames, index_packets
from pollex.video.source import THUMBNAIL_STEP_PX, TILE_PX, Box, FieldOrder, VideoInfo
from pollex.video.timing import RATE_TOLERANCE

BATCH_BYTES = 48 << 20
MAX_BATCH_FRAMES = 512
KEPT_BYTES = 4_000_000_000  # on disk: a minute of 1080p
KEPT_SHARE = 1 / 8  # of that disk's free space, which other jobs want too
_FLAG_VOTERS = 5
_SAMPLES_EACH_WAY = 8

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
        means = self._block_means
        if region is not None:
            left, top, right, bottom = (TILE_PX // THUMBNAIL_STEP_PX * edge for edge in region)
            means = means[:, top:bottom, left:right]
        return means.copy() if which is None else means[which]

    @cached_property
    def _block_means(self) -> Luma:
        height, width = (side // THUMBNAIL_STEP_PX for side in self.luma.shape[1:])
        means = np.empty((len(self.luma), height, width), np.uint8)
        for row, picture in enumerate(self.luma):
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


class _KeptPictures:
    """Decoded pictures in a nameless temporary file, which is faster to read than the video."""

    def __init__(self, size_px: tuple[int, int], most_bytes: int) -> None:
        self.offsets: dict[int, int] = {}  # by frame
        self._size_px, self._most_bytes = size_px, most_bytes

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def add(self, number: int, luma: Luma) -> None:
        """If there is room."""
        room = min(self._most_bytes, KEPT_SHARE * shutil.disk_usage(tempfile.gettempdir()).free)
        if number not in self.offsets and (len(self.offsets) + 1) * luma.size <= room:
            self.offsets[number] = self._file.seek(0, os.SEEK_END)
            self._file.write(np.ascontiguousarray(luma).data)

    def read(self, number: int) -> Luma:
        width, height = self._size_px
        self._file.seek(self.offsets[number])
        return np.frombuffer(self._file.read(width * height), np.uint8).reshape(height, width)


class DecodingReader:
    """Reads one stream, and notes how each frame that it decodes differs from the one before."""

    has_fixed_rate = False

    def __init__(
        self, pieces: list[Path], container: InputContainer, threads: int, kept_bytes: int
    ) -> None:
        path, stream = pieces[0], video_stream(container)
        check_size(path, (stream.codec_context.width, stream.codec_context.height))
        self._pieces, self._threads = pieces, threads
        self._index = index_packets(path, container)
        every = np.arange(len(self._index.stamps_s))
        decoded = dict(islice(decode_frames(pieces, self._index, every), _FLAG_VOTERS))
        if not decoded:
            raise PollexError(f"{path.name} holds no frame that decodes. Copy it again.")
        if set(np.diff(list(decoded))) == {2}:  # AVCHD camcorders code each field by itself
            self._index = self._index.paired(min(decoded))
        stamps_s, first = self._index.stamps_s, list(decoded.values())
        codec = stream.codec_context.codec
        skips_detail = codec.lossy and not codec.intra_only
        self._evidence = Evidence.from_stamps(stamps_s, skips_detail=skips_detail)
        self._orientation = Orientation.of(first[0])
        self._stored_px = first[0].width, first[0].height
        height, width = _upright(luma_of(first[0]), self._orientation).shape
        order = Counter(_field_order(frame, stream) for frame in first).most_common(1)[0][0]
        self.info = VideoInfo(
            name=path.name,
            size_px=(width, height),
            frame_period_s=_frame_period_s(path, stream, stamps_s),
            field_order=_upright_order(path, order, self._orientation, height),
            frame_count=len(stamps_s),
            widescreen=is_widescreen(stream),
        )
        self._kept = _KeptPictures((width, height), kept_bytes)

    def batches(self, frames: Ints, first_number: int, *, again: bool) -> Iterator[DecodedBatch]:
        width, height = self.info.size_px
        columns, rows = self.info.size_tiles
        capacity = np.clip(BATCH_BYTES // (rows * columns * TILE_PX**2), 1, MAX_BATCH_FRAMES)
        store = np.empty((min(capacity, len(frames)), rows * TILE_PX, columns * TILE_PX), np.uint8)
        pictures = self._noted(frames, self._recalled(frames, keep=again))
        last_number, last_means = -2, np.zeros((1, 2 * rows, 2 * columns), np.uint8)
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
            batch = DecodedBatch(np.array(numbers) + first_number, filled, (width, height))
            means = np.concatenate([last_means, batch.thumbnails()]).reshape(len(numbers) + 1, -1)
            follows = np.diff(numbers, prepend=last_number) == 1
            motion_luma = cv2.absdiff(means[1:], means[:-1]).max(axis=1)
            self._evidence.motion_luma[np.array(numbers)[follows]] = motion_luma[follows]
            last_number, last_means = numbers[-1], batch.thumbnails(np.array([-1]))
            yield batch

    def pictures(self, frames: Ints, within: Box | None = None) -> Iterator[tuple[int, Luma]]:
        for number, frame in decode_frames(self._pieces, self._index, frames, self._threads):
            if (frame.width, frame.height) != self._stored_px:
                raise PollexError(
                    f"{self.info.name} changes its picture size at frame {number}. "
                    "Cut it there: each size needs its own run and calibration."
                )
            yield number, _upright(luma_of(frame), self._orientation)

    def key_frames(self) -> Ints:
        return self._index.key_frames

    def evidence(self) -> Evidence:
        return self._evidence

    def _recalled(self, frames: Ints, *, keep: bool) -> Iterator[tuple[int, Luma]]:
        """The pictures, of which those that were kept are not decoded again."""
        is_kept = np.isin(frames, list(self._kept.offsets))
        kept = ((number, self._kept.read(number)) for number in frames[is_kept].tolist())
        for number, luma in heapq.merge(kept, self.pictures(frames[~is_kept]), key=itemgetter(0)):
            if keep:
                self._kept.add(number, luma)
            yield number, luma

    def _noted(
        self, frames: Ints, pictures: Iterator[tuple[int, Luma]]
    ) -> Iterator[tuple[int, Luma]]:
        width, height = self.info.size_px
        grid = np.s_[:: -(-height // _SAMPLES_EACH_WAY), :: -(-width // _SAMPLES_EACH_WAY)]
        delivered = np.zeros(self.info.frame_count, bool)
        last_number, last = None, np.empty((height, width), np.uint8)
        for number, luma in pictures:
            if last_number == number - 1:
                differs = luma[grid] != last[grid]
                change = np.count_nonzero(differs) / differs.size
                if change == 0 and not np.array_equal(luma, last):
                    change = BARELY_CHANGED
                self._evidence.change[number] = change
            delivered[number], last_number, last = True, number, luma
            yield number, luma
        self._evidence.readable[frames] = delivered[frames]


def _upright(luma: Luma, orientation: Orientation) -> Luma:
    picture: np.ndarray = cv2.transpose(luma) if orientation.transpose else luma
    if orientation.flip_x or orientation.flip_y:
        picture = cv2.flip(
            picture, -1 if orientation.flip_x == orientation.flip_y else int(orientation.flip_x)
        )
    return picture


def _upright_order(
    path: Path, order: FieldOrder, orientation: Orientation, height: int
) -> FieldOrder:
    """Upside down, the even rows of an even number become the odd ones."""
    if order == "progressive":
        return order
    if orientation.transpose:
        raise PollexError(
            f"{path.name} is interlaced and flagged as turned by 90°, so its fields are columns. "
            "Use the camcorder's own file, or remove the rotation flag."
        )
    if orientation.flip_y and height % 2 == 0:
        return "top_first" if order == "bottom_first" else "bottom_first"
    return order


def _frame_period_s(path: Path, stream: av.VideoStream, stamps_s: Floats) -> float:
    """The declared rate is exact where stamps are rounded, but may count fields, or be a guess."""
    steps_s = np.diff(stamps_s)
    steps_s = steps_s[steps_s > 0]
    # Without stamps, as in a bare H.264 stream, FFmpeg's guess is 25 whatever the truth.
    rate = stream.codec_context.framerate if np.isnan(stamps_s).all() else stream.guessed_rate
    declared_s = float(1 / rate) if rate else np.nan
    usual_s = float(np.quantile(steps_s, 0.5, method="lower")) if len(steps_s) else declared_s
    if np.isnan(usual_s):
        raise PollexError(
            f"{path.name} states no frame rate. Wrap it with the rate that it was filmed at, as "
            f"in `ffmpeg -r 30 -i {path.name} -c copy {path.stem}.mp4`."
        )
    if usual_s > MAX_FRAME_PERIOD_S:
        raise PollexError(
            f"{path.name} has one frame every {usual_s:.4g} s, too few to show a move. "
            "Check that it is the recording itself, and not a time-lapse or a slide show."
        )
    fitting = (s for s in (declared_s, 2 * declared_s) if abs(s / usual_s - 1) < RATE_TOLERANCE)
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
