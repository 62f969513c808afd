"""One camera's recording, from one file or from numbered parts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from pollex.arrays import Ints, Luma
from pollex.errors import PollexError
from pollex.video.container import (
    check_duration,
    check_frame_count,
    continues_stream,
    is_turned,
    open_container,
    video_stream,
)
from pollex.video.dv.index import is_raw_dv25
from pollex.video.dv.reader import DvReader
from pollex.video.evidence import Evidence, was_filmed_before
from pollex.video.source import Batch, Box, FieldOrder, Timing, VideoInfo, VideoSource
from pollex.video.timing import time_frames

if TYPE_CHECKING:
    from pollex.config.video import VideoSettings

_DV25_FORMATS = {"yuv420p", "yuv411p", None}  # None if the first frame is damaged
_SAME_RATE = 0.02
MIN_READABLE_SHARE = 0.5


class Reader(Protocol):
    """One file, or the pieces of one stream. Frames are given by their number within it."""

    info: VideoInfo
    has_fixed_rate: bool

    def batches(self, frames: Ints, first_number: int, *, again: bool) -> Iterator[Batch]:
        """`again` says that the frames will be asked for once more, as after a survey."""

    def pictures(self, frames: Ints, within: Box | None = None) -> Iterator[tuple[int, Luma]]: ...
    def key_frames(self) -> Ints: ...
    def evidence(self) -> Evidence: ...


def open_video(
    parts: Sequence[Path], settings: "VideoSettings | None" = None, threads: int = 1
) -> VideoSource:
    """Open one camera's recording. None of its files stays open.

    Parameters
    ----------
    parts : its files, in order.
    settings : the field order, if it is set by hand.
    threads : how many may decode at once. DV needs only one.

    Raises
    ------
    PollexError
        If a part is not video, is past the limits, or differs from the first in size or rate.
    """
    streams: list[list[Path]] = []
    for part in map(Path, parts):
        if streams and not is_raw_dv25(streams[-1][0]) and continues_stream(streams[-1], part):
            streams[-1].append(part)
        else:
            streams.append([part])
    recording = Recording([_open_stream(pieces, threads, len(streams)) for pieces in streams])
    check_frame_count(Path(parts[0]), recording.info.frame_count)
    if settings is not None and settings.field_order != "auto":
        recording.info = replace(recording.info, field_order=settings.field_order)
    return recording


def _open_stream(pieces: list[Path], threads: int, streams: int) -> Reader:
    path = pieces[0]
    if is_raw_dv25(path):
        return DvReader(path)
    with open_container(*pieces) as container:
        codec = video_stream(container).codec_context
        is_dv25 = codec.name == "dvvideo" and codec.pix_fmt in _DV25_FORMATS
        if is_dv25 and (container.format.name == "avi" or not is_turned(path)):
            return DvReader(path, container)
        from pollex.video.decode import MOST_EXCERPTS, DecodingReader  # DV needs no OpenCV

        return DecodingReader(pieces, container, threads, -(-MOST_EXCERPTS // streams))


class Recording:
    """The parts as one `VideoSource`."""

    def __init__(self, readers: list[Reader]) -> None:
        self._readers = readers
        first = readers[0].info
        orders = Counter[FieldOrder]()
        for reader in readers:
            _check_alike(first, reader.info)
            orders[reader.info.field_order] += reader.info.frame_count
        self._starts = np.cumsum([0] + [reader.info.frame_count for reader in readers])
        self.info = replace(
            first, frame_count=int(self._starts[-1]), field_order=orders.most_common(1)[0][0]
        )

    def batches(self, frames: Ints | None = None) -> Iterator[Batch]:
        wanted = np.arange(self.info.frame_count) if frames is None else frames
        for reader, start, within in self._by_part(wanted):
            yield from reader.batches(within, start, again=frames is not None)

    def pictures(self, frames: Ints, within: Box | None = None) -> Iterator[tuple[int, Luma]]:
        for reader, start, own in self._by_part(frames):
            for number, luma in reader.pictures(own, within):
                yield start + number, luma

    def key_frames(self) -> Ints:
        parts = zip(self._readers, self._starts, strict=False)
        return np.concatenate([start + reader.key_frames() for reader, start in parts])

    def timing(self) -> Timing:
        parts = [reader.evidence() for reader in self._readers]
        for (first, earlier), (second, later) in combinations(
            zip(self._readers, parts, strict=True), 2
        ):
            if was_filmed_before(later, earlier, self.info.frame_period_s):
                raise PollexError(
                    f"{second.info.name} was filmed before {first.info.name}, by the camcorder's "
                    "timecode or clock. Number the parts in the order of filming."
                )
        evidence = Evidence.joined(parts)
        if evidence.readable.mean() <= MIN_READABLE_SHARE:
            raise PollexError(
                f"{self.info.name}: only {evidence.readable.sum()} of {len(evidence.readable)} "
                "frames can be read. Copy or capture it again."
            )
        timing = time_frames(
            evidence,
            self.info.frame_period_s,
            part_starts=self._starts[1:-1],
            has_fixed_rate=all(reader.has_fixed_rate for reader in self._readers),
        )
        check_duration(self.info.name, timing.time_s[-1])
        return timing

    def _by_part(self, frames: Ints) -> Iterator[tuple[Reader, int, Ints]]:
        frames = np.asarray(frames, np.int64)
        edges = np.searchsorted(frames, self._starts)
        for part, reader in enumerate(self._readers):
            if edges[part] < edges[part + 1]:
                start = int(self._starts[part])
                yield reader, start, frames[edges[part] : edges[part + 1]] - start


def _check_alike(first: VideoInfo, other: VideoInfo) -> None:
    same_rate = abs(other.frame_period_s / first.frame_period_s - 1) < _SAME_RATE
    if other.size_px != first.size_px or not same_rate:
        raise PollexError(
            f"{_describe(other)} cannot continue {_describe(first)}. "
            "Parts of one recording must be alike; move the stray file away."
        )


def _describe(info: VideoInfo) -> str:
    width, height = info.size_px
    return f"{info.name} ({width}×{height}, {1 / info.frame_period_s:.5g} frames/s)"
