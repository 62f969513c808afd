"""The few things that are asked of FFmpeg directly."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from pollex.arrays import Luma
from pollex.errors import PollexError
from pollex.video.limits import MAX_SIDE_PX

# FFmpeg gets an open file and no protocol, so a playlist cannot lead it to any other file or host.
_NO_OTHER_INPUT = {"protocol_whitelist": "none"}
_DECODER_OPTIONS = {"threads": "1", "max_pixels": str(4 * MAX_SIDE_PX**2)}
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


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """Open a local file that holds video."""
    with (
        readable(path) as file,
        av.open(
            file, "r", options=_DECODER_OPTIONS, container_options=_NO_OTHER_INPUT
        ) as container,
    ):
        if not _video_streams(container):
            raise PollexError(f"{path.name} holds no video. Check that it is the right file.")
        yield container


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
