"""A film of one trial: the cameras side by side, one picture for each field."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
import pandas as pd

from pollex.arrays import Floats, Ints, Luma, true_spans
from pollex.errors import PollexError
from pollex.export.runs import describe_trial
from pollex.geometry.triangulate import Rig
from pollex.sync.timeline import Timeline
from pollex.tracking.scan import Scan
from pollex.video import field_pictures

FRAME_RATE = 25  # PAL's fields then play at half speed
LEAD_S, TAIL_S = 0.5, 0.5
WAIT_S = 3.0  # shown after a pulse that has no single move
VIEW_HEIGHT_PX, CAPTION_HEIGHT_PX = 576, 72
RING_PX = 16
SUBPIXEL_BITS = 4  # of OpenCV's drawing
# Left to its AVX-512 code, x264 gives other pictures each time for the same input.
X264_OPTIONS = {"crf": "20", "preset": "veryfast", "x264-params": "cpu-independent=1"}
WHITE, ORANGE, BLUE = (255, 255, 255), (230, 159, 0), (86, 180, 233)


@dataclass(frozen=True)
class View:
    """One camera at each of the clip's n instants."""

    camera: str
    pictures: Iterable[Luma | None]  # None where the file has no field
    marker_px: Floats  # (n, 2) in those pictures; NaN where it was not measured
    size_px: tuple[int, int]
    pixel_aspect: float  # a pixel's width over its height

    @property
    def shown_px(self) -> tuple[int, int]:
        """With square pixels, and the even width that H.264 wants."""
        width, height = self.size_px
        return 2 * round(VIEW_HEIGHT_PX * self.pixel_aspect * width / height / 2), VIEW_HEIGHT_PX


def write_clip(
    output: Path,
    title: str,
    trial: pd.Series,
    timeline: Timeline,
    scans: Mapping[str, Scan],
    videos: Mapping[str, list[Path]],
    rig: Rig | None = None,
) -> None:
    """Write one trial as an MP4, which appears only once it is whole.

    Parameters
    ----------
    output, title
        The file, and the start of the caption.
    trial, timeline
        A row of the run's trials, and the run's clock.
    scans, videos
        By camera: what tracking found, and the recording's parts.
    rig
        Gives the pixels' true shape, if there is one.
    """
    rows = clip_rows(timeline.time_s, trial)
    if not len(rows):
        raise PollexError(f"{title}: trial {trial['trial']} lies outside the first camera's video.")
    matrices = {camera.name: camera.matrix for camera in rig.cameras} if rig else {}
    views = []
    for number, name in enumerate(timeline.cameras):
        scan, fields, matrix = scans[name], timeline.field_index[number, rows], matrices.get(name)
        marker_px = _as_measured(scan, fields, timeline.points_px[number, rows])
        aspect = scan.pixel_aspect if matrix is None else matrix[1, 1] / matrix[0, 0]
        views.append(View(name, _pictures(videos[name], fields), marker_px, scan.size_px, aspect))
    with TemporaryDirectory(dir=output.parent, prefix=".partial-") as folder:
        draft = Path(folder, "clip.mp4")
        write_mp4(draft, draw_clip(views, timeline.time_s[rows], trial, title))
        draft.replace(output)


def clip_rows(time_s: Floats, trial: pd.Series) -> Ints:
    """The fields from just before the trial's pulse or onset until just after its move."""
    start_s = np.fmin(trial["pulse_s"], trial["onset_s"]) - LEAD_S
    single = trial["status"] == "ok"
    end_s = np.fmax(trial["offset_s"] + TAIL_S, trial["pulse_s"] + (TAIL_S if single else WAIT_S))
    return np.flatnonzero((time_s >= start_s) & (time_s <= end_s))


def draw_clip(
    views: Sequence[View], time_s: Floats, trial: pd.Series, title: str
) -> Iterator[Luma]:
    """(height, width, 3) RGB for each instant."""
    panels = [_draw_view(view, view.camera.replace("cam", "camera ")) for view in views]
    for now_s, *pair in zip(time_s, *panels, strict=True):
        picture = np.pad(np.hstack(pair), [(0, CAPTION_HEIGHT_PX), (0, 0), (0, 0)])
        moving = trial["onset_s"] <= now_s <= trial["offset_s"]
        clock = f"{now_s:.2f} s   {now_s - trial['pulse_s']:+.2f} s from the pulse"
        _write(picture, f"{title}: {describe_trial(trial)}", VIEW_HEIGHT_PX + 28, WHITE)
        _write(
            picture,
            clock + "   moving" * bool(moving),
            VIEW_HEIGHT_PX + 58,
            ORANGE if moving else WHITE,
        )
        yield picture


def write_mp4(path: Path, pictures: Iterable[Luma]) -> None:
    """H.264, as browsers and slide shows play it."""
    with av.open(path, "w", format="mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", FRAME_RATE, X264_OPTIONS)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.pix_fmt, codec.thread_count = "yuv420p", 1
        for number, picture in enumerate(pictures):
            if number == 0:
                codec.height, codec.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts, frame.time_base = number, Fraction(1, FRAME_RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _as_measured(scan: Scan, fields: Ints, used_px: Floats) -> Floats:
    """The candidate that was taken for the marker in each field.

    The timeline's own point for camera 2 lies between two fields, and so beside a fast marker.
    """
    row_of_field = {field: row for row, field in enumerate(scan.field_index.tolist())}
    marker_px = np.full_like(used_px, np.nan)
    for now, field in enumerate(fields.tolist()):
        if field in row_of_field:
            candidates_px = scan.candidates_px[row_of_field[field]]
            distance_px = np.linalg.norm(candidates_px - used_px[now], axis=1)
            if np.isfinite(distance_px).any():
                marker_px[now] = candidates_px[np.nanargmin(distance_px)]
    return marker_px


def _pictures(parts: list[Path], fields: Ints) -> Iterator[Luma | None]:
    """In the order of time, which within a frame may not be that of the indices."""
    coming = field_pictures(parts, fields[fields >= 0])
    held: dict[int, Luma] = {}
    for field in fields.tolist():
        while max(held, default=-1) < field and (found := next(coming, None)):
            held[found[0]] = found[1]
        yield held.get(field)
        held = {index: picture for index, picture in held.items() if index >= field - 1}


def _draw_view(view: View, name: str) -> Iterator[Luma]:
    """The path so far, with no line across a gap, and a ring that leaves the marker in sight."""
    shown_px = (view.marker_px + 0.5) * np.divide(view.shown_px, view.size_px) - 0.5
    known = np.isfinite(shown_px[:, 0])
    points = np.rint(np.nan_to_num(shown_px) * 2**SUBPIXEL_BITS).astype(np.int32)
    for now, luma in enumerate(view.pictures):
        grey = np.zeros((1, 1), np.uint8) if luma is None else luma
        panel = np.asarray(
            cv2.cvtColor(cv2.resize(grey, view.shown_px), cv2.COLOR_GRAY2RGB), np.uint8
        )
        lines = [points[start:stop] for start, stop in true_spans(known[: now + 1])]
        cv2.polylines(panel, lines, False, BLUE, 2, cv2.LINE_AA, SUBPIXEL_BITS)
        if known[now]:
            radius = RING_PX << SUBPIXEL_BITS
            cv2.circle(panel, points[now].tolist(), radius, ORANGE, 2, cv2.LINE_AA, SUBPIXEL_BITS)
        note = ": no picture" if luma is None else "" if known[now] else ": marker not measured"
        _write(panel, name + note, 28, WHITE)
        yield panel


def _write(picture: Luma, text: str, y_px: int, colour: tuple[int, int, int]) -> None:
    font = cv2.FONT_HERSHEY_SIMPLEX
    (width, height), below = cv2.getTextSize(text, font, 0.7, 1)
    cv2.rectangle(picture, (8, y_px - height - 4), (16 + width, y_px + below + 2), (0, 0, 0), -1)
    cv2.putText(picture, text, (12, y_px), font, 0.7, colour, 1, cv2.LINE_AA)
