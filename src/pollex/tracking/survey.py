"""A first look at a few stretches of the video, to learn the marker and the lamp."""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Floats, Ints, Luma
from pollex.config.tracking import ViewSettings
from pollex.errors import PollexError
from pollex.tracking.blobs import MIN_CONTRAST, Blob, find_blobs
from pollex.tracking.lamp import Lamp, lamp_in_box, lamp_of
from pollex.tracking.lamp_search import Blinker, find_blinkers, pool_blinkers, possible_lamps
from pollex.tracking.marker_search import Marker, choose_markers, choose_still_marker
from pollex.tracking.places import block_centres_px, inside_any, may_be_marker, near_any
from pollex.video.source import THUMBNAIL_STEP_PX, VideoInfo, VideoSource

STRETCH_S = 16.0  # two or three flashes and moves of the usual protocol
STRETCH_THUMBNAIL_BYTES = 25_000_000  # shortens the stretch of a large, fast video
MOST_STRETCHES = 15
# Once a marker has moved: how long to wait for a lamp, and for a rival of either to show itself.
STRETCHES_FOR_LAMP, STRETCHES_FOR_RIVAL = 8, 3
SAMPLES_PER_STRETCH = 20
MOTION_LUMA = 20  # a block's change between samples that is more than noise and drift


@dataclass(frozen=True)
class Target:
    """What to look for in one camera's video."""

    view: ViewSettings
    dark_marker: bool
    section: str  # of the settings, for messages


@dataclass(frozen=True)
class Survey:
    """What was learnt."""

    markers: list[Marker]  # the likeliest first
    lamp: Lamp | None
    thumbnails: Luma  # (n, h, w) of the sampled frames; the marker is bright in them


def survey_video(source: VideoSource, target: Target, fixed_px: Floats) -> Survey:
    """Read stretch after stretch, until the marker has moved and one lamp has flashed twice.

    `fixed_px` (m, 2) are spots that are already known to be reflections.
    """
    view, info = target.view, source.info
    _check_boxes(info, target)
    samples: list[list[Blob]] = []
    blinkers: list[Blinker] = []
    thumbnails = []
    for count, frames in enumerate(_stretches(info), 1):
        blobs, sampled, found = _read_stretch(source, frames, target)
        samples += [_apart_from(fixed_px, sample) for sample in blobs]
        blinkers += found
        thumbnails.append(sampled)
        markers = choose_markers(samples, np.concatenate(thumbnails), view.marker_radius_px)
        apart = [blinker for blinker in pool_blinkers(blinkers) if not _is_rest(blinker, markers)]
        lamps = possible_lamps(apart, info.frame_period_s)
        if markers and count >= _stretches_needed(markers[0], lamps, len(apart), view):
            break
    if count > 2:  # in so long a time, one flash is an accident
        lamps = [lamp for lamp in lamps if len(lamp.rises) > 1]
    sampled = np.concatenate(thumbnails)
    lamp = _lamp(lamps, source, target)
    if not markers and (view.marker_region_px or _is_still(sampled, lamp)):
        markers = choose_still_marker(samples, view.marker_radius_px)
    return Survey(markers, lamp, sampled)


def _check_boxes(info: VideoInfo, target: Target) -> None:
    width, height = info.size_px
    for key in ("marker_region_px", "lamp_px"):
        box = getattr(target.view, key)
        if isinstance(box, tuple) and (box[2] > width or box[3] > height):
            raise PollexError(
                f"{info.name}: {target.section}.{key} is {list(box)}, but the picture is "
                f"{width} by {height} pixels. Give left, top, right, bottom within it."
            )


def _stretches(info: VideoInfo) -> list[Ints]:
    """Spread over the video, the middle first: at its ends the experiment may not be running."""
    columns, rows = info.size_tiles
    length = min(STRETCH_S / info.frame_period_s, STRETCH_THUMBNAIL_BYTES / (4 * columns * rows))
    count = max(1, round(info.frame_count / length))
    edges = np.linspace(0, info.frame_count, count + 1).astype(int)
    # Steps of the golden ratio always land in the widest gap that is left.
    chosen = ((0.5 + 0.618034 * np.arange(3 * MOST_STRETCHES)) % 1 * count).astype(int)
    order = list(dict.fromkeys(chosen.tolist()))[:MOST_STRETCHES]
    return [np.arange(edges[index], edges[index + 1]) for index in order]


def _stretches_needed(
    marker: Marker, lamps: list[Blinker], blinkers: int, view: ViewSettings
) -> int:
    if view.lamp_px == "auto" and not (len(lamps) == 1 and len(lamps[0].rises) > 1):
        return STRETCHES_FOR_LAMP
    return STRETCHES_FOR_RIVAL if marker.outshone or blinkers > 1 else 1


def _read_stretch(
    source: VideoSource, frames: Ints, target: Target
) -> tuple[list[list[Blob]], Luma, list[Blinker]]:
    """The blobs and the thumbnails of some of the frames, and what flashes in all of them."""
    view = target.view
    wanted = frames[np.linspace(0, len(frames) - 1, SAMPLES_PER_STRETCH).astype(int)]
    columns, rows = source.info.size_tiles
    parts = [np.zeros((0, 2 * rows, 2 * columns), np.uint8)]
    samples, sampled, numbers = [], parts.copy(), [frames[:0]]
    for batch in source.batches(frames):
        parts.append(batch.thumbnails())
        numbers.append(batch.frames)
        chosen = np.flatnonzero(np.isin(batch.frames, wanted))
        sampled.append(~parts[-1][chosen] if target.dark_marker else parts[-1][chosen])
        for which in chosen.tolist():
            picture = batch.picture(which)
            least = view.min_contrast or MIN_CONTRAST
            blobs = find_blobs(~picture if target.dark_marker else picture, least)
            samples.append([blob for blob in blobs if may_be_marker(blob.centre_px, view)])
    allowed = ~inside_any(block_centres_px(parts[0].shape), view.ignore_px)
    blinkers = []
    if view.lamp_px == "auto":
        blinkers = find_blinkers(np.concatenate(parts), np.concatenate(numbers), allowed)
    return samples, np.concatenate(sampled), blinkers


def _apart_from(fixed_px: Floats, blobs: list[Blob]) -> list[Blob]:
    return [b for b in blobs if not near_any(b.centre_px[None], fixed_px, b.radius_px)[0]]


def _is_rest(blinker: Blinker, markers: list[Marker]) -> bool:
    """A resting marker that is hidden and uncovered again looks just like a lamp."""
    return any(
        near_any(blinker.best_px[None], m.lone_rests_px, m.look.radius_px + THUMBNAIL_STEP_PX)[0]
        for m in markers
    )


def _lamp(lamps: list[Blinker], source: VideoSource, target: Target) -> Lamp | None:
    if isinstance(target.view.lamp_px, tuple):
        return lamp_in_box(target.view.lamp_px)
    if len(lamps) > 1:
        raise PollexError(
            f"{source.info.name}: two things flash at different times, in the boxes "
            f"{list(lamps[0].box_px)} and {list(lamps[1].box_px)}. "
            f"Give the lamp's box as {target.section}.lamp_px."
        )
    return lamp_of(lamps[0], source) if lamps else None


def _is_still(thumbnails: Luma, lamp: Lamp | None) -> bool:
    """Where a hand moves and a spot does not, that spot is a reflection and no marker."""
    if not len(thumbnails):
        return False
    changed = np.ptp(thumbnails, axis=0) > MOTION_LUMA
    boxes = [lamp.box_px] if lamp else []
    changed &= ~inside_any(block_centres_px(changed.shape), boxes, THUMBNAIL_STEP_PX)
    return not changed.any()
