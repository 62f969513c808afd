"""Writing PAL DV through FFmpeg's encoder, at a fraction of the cost where little moves.

DV codes each segment of five 16×16 tiles by itself. So only the segments that hold a changed tile
are encoded, side by side in carrier frames. The bytes are those that whole frames would give.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from pollex.arrays import Ints, Luma
from pollex.video.dv.layout import BLOCK_BYTES, ID_BYTES, MACROBLOCK_CELLS, Layout

PAL = Layout(is_pal=True, is_411=False)
WIDTH, HEIGHT = PAL.size_px
FRAME_RATE = 25
TILE = 16
TILES_ACROSS, TILES_DOWN = WIDTH // TILE, HEIGHT // TILE
TIMECODE_PACK = 0x13
COPIES = 8  # of the still scene, each with noise of its own
FRAMES_IN_BATCH = 50

Frames = NDArray[np.uint8]  # (n, 1800, 80) the blocks of n encoded frames


def _segment_tables() -> tuple[Ints, Ints]:
    """(324, 5) each: the tiles of every segment, and the blocks that hold them."""
    first_cell = PAL.cell_places[::MACROBLOCK_CELLS]  # a tile is two cells by two
    row, column = np.divmod(first_cell, 2 * TILES_ACROSS)
    tiles = row // 2 * TILES_ACROSS + column // 2
    return tiles.reshape(-1, 5), PAL.block_starts.reshape(-1, 5) // BLOCK_BYTES


SEGMENT_TILES, SEGMENT_BLOCKS = _segment_tables()
PLACE_OF_TILE = np.argsort(SEGMENT_TILES.ravel())  # 5 × segment + member


@dataclass(frozen=True)
class Picture:
    """A frame, and how it differs from the last that was made from the same copy of the scene."""

    luma: Luma  # (576, 720)
    copy: int
    changed: Ints  # its tiles, counted along the rows


def as_tiles(picture: NDArray) -> NDArray:
    """A (rows, columns, 16, 16) view of a picture."""
    return picture.reshape(len(picture) // TILE, TILE, -1, TILE).swapaxes(1, 2)


def _set_format(codec: av.VideoCodecContext) -> None:
    codec.width, codec.height, codec.pix_fmt = WIDTH, HEIGHT, "yuv420p"


def encode(pictures: Iterable[Luma]) -> Frames:
    """Grey, interlaced frames whose odd rows are the earlier field."""
    codec = av.VideoCodecContext.create("dvvideo", "w")
    _set_format(codec)
    codec.time_base = Fraction(1, FRAME_RATE)
    codec.thread_count = 1
    codec.options = {"flags": "+ildct"}  # as a camcorder does, code the fields apart where it pays
    planes = np.full((HEIGHT * 3 // 2, WIDTH), 128, np.uint8)
    coded = bytearray()
    for picture in pictures:
        planes[:HEIGHT] = picture
        (packet,) = codec.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p"))
        coded += bytes(packet)
    return np.frombuffer(coded, np.uint8).reshape(-1, PAL.frame_bytes // BLOCK_BYTES, BLOCK_BYTES)


def encode_changes(pictures: Iterator[Picture]) -> Iterator[Frames]:
    """Batches of frames, as `encode` gives them."""
    copies = encode([np.zeros((HEIGHT, WIDTH), np.uint8)]).repeat(COPIES, axis=0)
    while batch := [_changed_segments(each) for each in islice(pictures, FRAMES_IN_BATCH)]:
        coded = _encode_segments(np.concatenate([tiles for _, _, tiles in batch]))
        frames = np.empty((len(batch), *copies.shape[1:]), np.uint8)
        for frame, (copy, segments, _) in zip(frames, batch, strict=True):
            # A block's first bytes are its place in the frame.
            copies[copy, SEGMENT_BLOCKS[segments], ID_BYTES:] = coded[: len(segments), :, ID_BYTES:]
            frame[:], coded = copies[copy], coded[len(segments) :]
        yield frames


def _changed_segments(picture: Picture) -> tuple[int, Ints, Luma]:
    segments = np.unique(PLACE_OF_TILE[picture.changed] // 5)
    tiles = as_tiles(picture.luma)[np.divmod(SEGMENT_TILES[segments], TILES_ACROSS)]
    return picture.copy, segments, tiles


def _encode_segments(tiles: Luma) -> NDArray[np.uint8]:
    """(m, 5, 16, 16) tiles to the blocks (m or more, 5, 80) of their segments."""

    def carriers() -> Iterator[Luma]:
        for first in range(0, len(tiles), len(SEGMENT_TILES)):
            carrier, some = np.zeros((HEIGHT, WIDTH), np.uint8), tiles[first:][: len(SEGMENT_TILES)]
            as_tiles(carrier)[np.divmod(SEGMENT_TILES[: len(some)], TILES_ACROSS)] = some
            yield carrier

    return encode(carriers())[:, SEGMENT_BLOCKS].reshape(-1, 5, BLOCK_BYTES)


def stamp(frames: Frames, numbers: Ints) -> None:
    """Write in the timecode and the running counter, which FFmpeg leaves out."""
    seconds, frame = np.divmod(numbers, FRAME_RATE)
    digits = np.column_stack([frame, seconds % 60, seconds // 60 % 60, seconds // 3600 % 24])
    pack = np.column_stack([np.full(len(numbers), TIMECODE_PACK), digits // 10 * 16 + digits % 10])
    blocks = frames.reshape(len(frames), PAL.sequences, -1, BLOCK_BYTES)
    for start in range(6, 54, 8):  # six packs in each of the two subcode blocks
        blocks[:, :, 1:3, start : start + 5] = pack[:, None, None]
    counter = (numbers % 12).astype(np.uint8)[:, None, None]
    blocks[:, :, 3:, 0] = blocks[0, 0, 3:, 0] & 0xF0 | counter


def write_pictures(path: Path, pictures: Iterator[Picture], timecodes: Ints | None) -> None:
    """Save pictures as they come: as H.264 in .mp4, or as DV with each frame's timecode."""
    path.parent.mkdir(parents=True, exist_ok=True)

    def stamped() -> Iterator[Frames]:
        for batch, frames in enumerate(encode_changes(pictures)):
            if timecodes is not None:
                stamp(frames, timecodes[batch * FRAMES_IN_BATCH :][: len(frames)])
            yield frames

    if path.suffix == ".mp4":
        _write_h264(path, pictures)
    else:
        _write_dv(path, stamped())


def _write_h264(path: Path, pictures: Iterator[Picture]) -> None:
    options = {"preset": "ultrafast", "crf": "20", "g": "25", "x264-params": "bff=1"}
    planes = np.full((HEIGHT * 3 // 2, WIDTH), 128, np.uint8)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=FRAME_RATE, options=options)
        assert isinstance(stream, av.VideoStream)
        _set_format(stream.codec_context)
        stream.codec_context.thread_count = 1
        stream.codec_context.flags |= av.codec.context.Flags.interlaced_dct
        for picture in pictures:
            planes[:HEIGHT] = picture.luma
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())


def _write_dv(path: Path, batches: Iterable[Frames]) -> None:
    if path.suffix == ".dv":
        with path.open("wb") as file:
            file.writelines(frames.data for frames in batches)
        return
    with av.open(path, "w") as container:
        stream = container.add_stream("dvvideo", rate=FRAME_RATE)
        assert isinstance(stream, av.VideoStream)
        _set_format(stream.codec_context)
        for number, frame in enumerate(frame for frames in batches for frame in frames):
            packet = av.Packet(frame.tobytes())
            packet.stream, packet.time_base = stream, Fraction(1, FRAME_RATE)
            packet.pts = packet.dts = number
            packet.duration, packet.is_keyframe = 1, True
            container.mux(packet)
