"""Writing PAL DV through FFmpeg's encoder, at a fraction of the cost where little moves.

DV codes each segment of five 16×16 tiles by itself. So a few noisy copies of the still scene are
encoded once, and after that only the segments that hold a changed tile, side by side in carrier
frames. The bytes are those that encoding each whole frame would give.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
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
class Changes:
    """Tiles that differ from the still scene."""

    frame: Ints  # (m,)
    tile: Ints  # (m,) counted along the rows
    pixels: Luma  # (m, 16, 16)


def to_tiles(picture: NDArray) -> NDArray:
    """(576, 720) to (1620, 16, 16)."""
    grid = picture.reshape(TILES_DOWN, TILE, TILES_ACROSS, TILE)
    return grid.swapaxes(1, 2).reshape(-1, TILE, TILE)


def from_tiles(tiles: Luma) -> Luma:
    grid = tiles.reshape(TILES_DOWN, TILES_ACROSS, TILE, TILE)
    return grid.swapaxes(1, 2).reshape(HEIGHT, WIDTH)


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


class Backdrops:
    """Copies of a still scene, encoded once, from which frames are made by changing tiles."""

    def __init__(self, pictures: list[Luma]) -> None:
        self._frames = encode(pictures)
        self._segments = np.stack([to_tiles(picture)[SEGMENT_TILES] for picture in pictures])

    def frames(self, backdrop: Ints, changes: Changes) -> Frames:
        """One frame for each entry of `backdrop`, which says what copy it starts from."""
        count = len(SEGMENT_TILES)
        segment, member = np.divmod(PLACE_OF_TILE[changes.tile], 5)
        touched, slot = np.unique(changes.frame * count + segment, return_inverse=True)
        frame, segment = np.divmod(touched, count)

        slots = np.zeros((-(-len(touched) // count) * count, 5, TILE, TILE), np.uint8)
        slots[: len(touched)] = self._segments[backdrop[frame], segment]
        slots[slot, member] = changes.pixels
        carriers = slots.reshape(-1, count * 5, TILE, TILE)
        coded = encode(from_tiles(tiles[PLACE_OF_TILE]) for tiles in carriers)
        blocks = coded[:, SEGMENT_BLOCKS].reshape(-1, 5, BLOCK_BYTES)[: len(touched)]

        frames = self._frames[backdrop]
        coded_part = slice(ID_BYTES, None)  # the rest is the block's place in its frame
        frames[frame[:, None], SEGMENT_BLOCKS[segment], coded_part] = blocks[..., coded_part]
        return frames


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


def write_video(path: Path, batches: Iterable[Frames]) -> None:
    """Save the frames as they come, in the container that the suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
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
