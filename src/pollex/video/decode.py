"""One file of any codec as thumbnails, tiles and whole pictures, by decoding it in full."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.filter import Graph

from pollex.arrays import Floats, Ints, Luma
from pollex.errors import PollexError
from pollex.video.batches import BLOCKS_PER_TILE, DecodedBatch, Excerpt, RecalledBatch, block_means
from pollex.video.container import (
    MAX_FRAME_PERIOD_S,
    Orientation,
    check_size,
    is_widescreen,
    luma_of,
    open_container,
    video_stream,
)
from pollex.video.evidence import BARELY_CHANGED, Evidence
from pollex.video.packets import Decoder, index_packets
from pollex.video.source import TILE_PX, Batch, Box, FieldOrder, VideoInfo
from pollex.video.timing import RATE_TOLERANCE

BATCH_BYTES, MAX_BATCH_FRAMES = 144 << 20, 512  # 73 frames of 1080p
EXCERPT_BYTES = BATCH_BYTES // 6  # for the tiles of one batch
MOST_EXCERPTS = 10  # of one recording: half a minute of 1080p in 300 MB
_FLAG_VOTERS = 5
_SAMPLES_EACH_WAY = 8

# FFmpeg's AVFieldOrder; its muxers write "top coded first, bottom shown first" for top first.
_CONTAINER_ORDERS: dict[int, FieldOrder] = {
    2: "top_first",
    3: "bottom_first",
    4: "top_first",
    5: "bottom_first",
}


class DecodingReader:
    """Reads one stream, and notes how each frame that it decodes differs from the one before."""

    has_fixed_rate = False

    def __init__(
        self, pieces: list[Path], container: InputContainer, threads: int, most_excerpts: int
    ) -> None:
        path, stream = pieces[0], video_stream(container)
        check_size(path, (stream.codec_context.width, stream.codec_context.height))
        self._pieces, self._threads = pieces, threads
        self._index = index_packets(path, container)
        every = np.arange(len(self._index.stamps_s))
        with open_container(*pieces) as anew:
            decoded = dict(islice(Decoder(anew, self._index).frames(every), _FLAG_VOTERS))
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
        self._excerpts: dict[tuple[int, ...], Excerpt] = {}  # by the frames that were asked for
        self._most_excerpts, self._liveliness = most_excerpts, np.zeros(self.info.size_tiles[::-1])
        self._last: tuple[int, Luma, Luma] | None = None  # number, picture and thumbnail

    def batches(self, frames: Ints, first_number: int, *, again: bool) -> Iterator[Batch]:
        columns, rows = self.info.size_tiles
        capacity = np.clip(BATCH_BYTES // (rows * columns * TILE_PX**2), 1, MAX_BATCH_FRAMES)
        store = np.empty((min(capacity, len(frames)), rows * TILE_PX, columns * TILE_PX), np.uint8)
        with open_container(*self._pieces) as container:
            decoder = Decoder(container, self._index, self._threads)
            decode = partial(self._decode, decoder, store, first_number)
            for group in self._groups(frames, len(store)):
                key = tuple(group.tolist())
                if key in self._excerpts:
                    yield self._recall(self._excerpts[key], decode, first_number)
                elif len((batch := decode(group + first_number)).frames):
                    if again and len(self._excerpts) < self._most_excerpts:
                        self._liveliness += batch.liveliness()
                        count = EXCERPT_BYTES // (len(store) * TILE_PX**2)
                        self._excerpts[key] = batch.excerpt(self._liveliness, count)
                    yield batch

    def pictures(self, frames: Ints, within: Box | None = None) -> Iterator[tuple[int, Luma]]:
        with open_container(*self._pieces) as container:
            yield from self._pictures(Decoder(container, self._index, self._threads), frames)

    def key_frames(self) -> Ints:
        return self._index.key_frames

    def evidence(self) -> Evidence:
        return self._evidence

    def _groups(self, frames: Ints, most: int) -> Iterator[Ints]:
        """The frames in batches, which begin and end where the excerpts do."""
        edges = sorted(edge for key in self._excerpts for edge in (key[0], key[-1] + 1))
        for between in np.split(frames, np.searchsorted(frames, edges)):
            if len(between):
                yield from np.array_split(between, -(-len(between) // most))

    def _pictures(self, decoder: Decoder, frames: Ints) -> Iterator[tuple[int, Luma]]:
        for number, frame in decoder.frames(frames):
            if (frame.width, frame.height) != self._stored_px:
                raise PollexError(
                    f"{self.info.name} changes its picture size at frame {number}. "
                    "Cut it there: each size needs its own run and calibration."
                )
            yield number, _upright(luma_of(frame), self._orientation)

    def _decode(self, decoder: Decoder, store: Luma, first: int, frames: Ints) -> DecodedBatch:
        """Into `store`. The recording's numbers, as in `frames`, are `first` more than ours."""
        (width, height), wanted, numbers = self.info.size_px, frames - first, []
        columns, rows = (BLOCKS_PER_TILE * count for count in self.info.size_tiles)
        means = np.empty((len(frames), rows, columns), np.uint8)
        for row, (number, luma) in enumerate(self._pictures(decoder, wanted)):
            store[row, :height, :width] = luma
            store[row, :height, width:] = luma[:, -1:]
            store[row, height:] = store[row, height - 1]
            means[row] = block_means(store[row])  # now, while it is in the processor's cache
            self._note(number, luma, means[row])
            numbers.append(number + first)
        self._evidence.readable[wanted] = np.isin(frames, numbers)
        count = len(numbers)
        return DecodedBatch(np.array(numbers), means[:count], store[:count], (width, height))

    def _recall(
        self, excerpt: Excerpt, decode: Callable[[Ints], DecodedBatch], first: int
    ) -> Batch:
        def decode_again() -> DecodedBatch:
            if len((batch := decode(excerpt.frames)).frames) < len(excerpt.frames):
                raise PollexError(
                    f"{self.info.name} decodes differently the second time. Check that it is not "
                    "still being written, and copy it again."
                )
            return batch

        for end, number in enumerate(excerpt.ends.frames - first):
            self._note(number, excerpt.ends.picture(end), excerpt.ends.means[end])
        return RecalledBatch(**vars(excerpt), decode=decode_again)

    def _note(self, number: int, luma: Luma, means: Luma) -> None:
        if self._last and self._last[0] == number - 1:
            _, last, last_means = self._last
            grid = tuple(np.s_[:: -(-side // _SAMPLES_EACH_WAY)] for side in luma.shape)
            differs = luma[grid] != last[grid]
            change = np.count_nonzero(differs) / differs.size
            if change == 0 and not np.array_equal(luma, last):
                change = BARELY_CHANGED
            self._evidence.change[number] = change
            self._evidence.motion_luma[number] = cv2.norm(means, last_means, cv2.NORM_INF)
        self._last = number, luma, means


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
