"""Opening files with FFmpeg, and the limits on what they may hold."""

import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from pollex.arrays import Luma
from pollex.errors import PollexError

# Each limit lies well above real use.
MAX_FRAME_PERIOD_S = 2.0
MAX_FRAMES = 1_000_000  # 11 hours of PAL
MAX_SIDE_PX = 4096
MAX_DURATION_S = 12 * 3600

# FFmpeg gets an open file and no protocol, so a playlist cannot lead it to any other file or host.
_NO_OTHER_INPUT = {"protocol_whitelist": "none"}
_DECODER_OPTIONS = {"max_pixels": str(4 * MAX_SIDE_PX**2)}
_SPLITTABLE_FORMATS = {"mpegts", "mpeg"}  # streams that a camcorder cuts at any byte
_MAX_JOIN_S = 1.0  # a part's first and last timestamps are known to about a group of pictures
_WIDESCREEN_ASPECT = 14 / 9  # midway between 4:3 and 16:9
_TEXT_CODECS = {"ansi", "bintext", "xbin", "idf"}  # FFmpeg would draw a text file as a video


@contextmanager
def readable(path: Path) -> Iterator[BinaryIO]:
    """Open a file, unbuffered. Whatever fails on it becomes a `PollexError`."""
    if not path.is_file():
        raise PollexError(f"{path} is missing, or is not a file.")
    if path.stat().st_size == 0:
        raise PollexError(f"{path.name} is empty. Copy or capture it again.")
    try:
        with path.open("rb", buffering=0) as file:
            yield file
    except (av.FFmpegError, OSError) as error:
        raise PollexError(
            f"{path.name} cannot be read as video ({error.strerror}). "
            "Check that it is the recording itself, and that it was copied whole."
        ) from None


class _JoinedFiles(io.RawIOBase):
    """Open files, read as one."""

    def __init__(self, files: Sequence[BinaryIO]) -> None:
        self._files, self._position = files, 0
        self._starts = np.cumsum([0] + [file.seek(0, io.SEEK_END) for file in files]).tolist()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._starts[-1])[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        part = int(np.searchsorted(self._starts[1:-1], self._position, side="right"))
        self._files[part].seek(self._position - self._starts[part])
        data = self._files[part].read(size)
        self._position += len(data)
        return data


@contextmanager
def open_container(*paths: Path) -> Iterator[InputContainer]:
    """Open a local file that holds video, or the pieces into which one was cut."""
    with ExitStack() as stack:
        files = [stack.enter_context(readable(path)) for path in paths]
        file = _JoinedFiles(files) if files[1:] else files[0]
        container = stack.enter_context(
            av.open(file, "r", options=_DECODER_OPTIONS, container_options=_NO_OTHER_INPUT)
        )
        if not _video_streams(container):
            raise PollexError(f"{paths[0].name} holds no video. Check that it is the right file.")
        yield container


def continues_stream(pieces: Sequence[Path], part: Path) -> bool:
    """Whether `part` is the next piece of one MPEG stream, and so decodes only after the others."""
    with open_container(*pieces) as container:
        stream = video_stream(container)
        if container.format.name not in _SPLITTABLE_FORMATS:
            return False
        end_s = ((stream.start_time or 0) + (stream.duration or 0)) * tick_s(stream)
    try:
        with open_container(part) as container:
            stream = video_stream(container)
            if stream.start_time is not None and stream.codec_context.width:
                return abs(stream.start_time * tick_s(stream) - end_s) < _MAX_JOIN_S
    except PollexError:
        pass
    return part.suffix.lower() == pieces[0].suffix.lower()  # it holds no key frame


def video_stream(container: InputContainer) -> av.VideoStream:
    """The first stream of moving pictures."""
    return _video_streams(container)[0]


def _video_streams(container: InputContainer) -> list[av.VideoStream]:
    return [
        stream
        for stream in container.streams.video
        if stream.codec_context is not None
        and stream.codec_context.name not in _TEXT_CODECS
        and not stream.disposition & av.stream.Disposition.attached_pic
    ]


def tick_s(stream: av.VideoStream) -> float:
    """The unit of the stream's timestamps."""
    return float(stream.time_base or np.nan)


def is_widescreen(stream: av.VideoStream) -> bool | None:
    """Whether oblong pixels make the picture 16:9. Square ones are a transcoder's default: None."""
    if stream.sample_aspect_ratio in (None, 0, 1) or not stream.codec_context.height:
        return None
    aspect = stream.sample_aspect_ratio * stream.codec_context.width / stream.codec_context.height
    return max(aspect, 1 / (aspect or 1)) > _WIDESCREEN_ASPECT


@dataclass(frozen=True)
class Orientation:
    """What a player does to the stored pixels, in this order. Phones store them as they lie."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        """By the display matrix, which shows the pixel (x, y) at (a x + c y, b x + d y)."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        a, b, _, c, d = np.frombuffer(memoryview(matrix), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)


def is_turned(path: Path) -> bool:
    """Whether a player would turn or mirror the file's pictures."""
    with open_container(path) as container, suppress(av.FFmpegError):
        for frame in container.decode(video_stream(container)):
            return Orientation.of(frame) != Orientation()
    return False


def packets_of(container: InputContainer) -> Iterator[av.Packet]:
    """The video's packets from the present position, up to the end or to where it is cut off."""
    with suppress(av.InvalidDataError, av.EOFError):
        yield from (packet for packet in container.demux(video_stream(container)) if packet.size)


def luma_of(frame: av.VideoFrame) -> Luma:
    """(height, width) luma in 8 bits. Asking FFmpeg for "gray" would clip YUV above 235."""
    if target := _format_with_luma_plane(frame.format.name):
        frame = frame.reformat(format=target, threads=1)
    plane = frame.planes[0]
    rows = np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)
    return rows[:: 1 if plane.line_size > 0 else -1, : plane.width]


@cache
def _format_with_luma_plane(name: str) -> str | None:
    """What to convert to, unless the first plane is 8-bit luma already."""
    form = av.VideoFormat(name)
    if form.is_rgb or form.has_palette or len(form.components) < 3:
        return "gray"
    if form.components[0].bits != 8 or not form.is_planar:
        return "yuv422p" if "422" in name else "yuv420p"
    return None


def check_frame_count(path: Path, frame_count: int) -> None:
    if frame_count > MAX_FRAMES:
        raise PollexError(
            f"{path.name} holds more than {MAX_FRAMES:,} frames, the limit. "
            "Cut the recording into runs."
        )


def check_duration(name: str, duration_s: float) -> None:
    if duration_s > MAX_DURATION_S:
        raise PollexError(
            f"{name} spans {duration_s / 3600:.1f} hours, and the limit is "
            f"{MAX_DURATION_S // 3600}. Cut the recording into runs."
        )


def check_size(path: Path, size_px: tuple[int, int]) -> None:
    if max(size_px) > MAX_SIDE_PX:
        raise PollexError(
            f"{path.name} has pictures of {size_px[0]}×{size_px[1]} pixels, and the limit is "
            f"{MAX_SIDE_PX} on each side. Crop or scale the video."
        )
