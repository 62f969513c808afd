"""A first look at a few stretches of the video: what moves, what is fixed, and what flashes."""

from dataclasses import dataclass, field, replace
from itertools import zip_longest

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.errors import PollexError
from pollex.tracking.detect import (
    MOST_SPOTS,
    PEAK,
    RADII_PX,
    Background,
    Response,
    clearest,
    responses,
    strength,
)
from pollex.tracking.follow import Follower
from pollex.tracking.lamp import Lamp
from pollex.tracking.lamp_search import LampSearch
from pollex.tracking.link import NAIL_RADII, find_tracklets
from pollex.tracking.pixels import DARK_RING, Hints, Pixels, in_boxes
from pollex.tracking.sightings import MIN_CONTRAST, NO_SIGHTINGS, SIZE_FACTOR, Sightings, Spotter
from pollex.video.source import Batch, VideoInfo, VideoSource

STRETCH_S = 16.0  # two or three flashes and moves of the usual protocol
STRETCH_THUMBNAIL_BYTES = 25_000_000  # shortens the stretch of a large, fast video
PICTURES_PER_STRETCH = 12
MOST_STRETCHES, STRETCHES_FOR_LAMP = 15, 8
RIVAL_SHARE, MOST_LOOKS = 1 / 3, 3  # a spot this clear and this often seen may be the marker too
RADIUS_TOLERANCE = 1.35  # of one that is set by hand
CLEAR_CONTRAST = 3 * MIN_CONTRAST  # of a spot that is taken for the marker though it never moves
RING_LUMA, RING_PIXELS = 60, 12  # how dark and how long a line must be, to be a printed one
RINGED_GAIN = 1.3
LEAST_FRAMES, LEAST_CONTRAST = 6, 2 * MIN_CONTRAST  # of a tracklet; noise makes lesser ones
LEAST_RADIUS_PX = 1.1
POINTING_PX = 4.0  # by which a click may miss the marker


@dataclass(frozen=True)
class Target:
    """What to look for in one camera's video."""

    view: Hints
    dark_marker: bool
    section: str  # of the settings, for messages
    ringed: bool = False  # the marker has dark lines within it; the survey finds that out

    def pixels(self, batch: Batch, info: VideoInfo) -> Pixels:
        """The batch, such that the marker is one bright spot."""
        return Pixels(batch, info, invert=self.dark_marker, fill=self.ringed)


@dataclass(frozen=True)
class Survey:
    """What was learnt. Pixels are those of the full frame."""

    target: Target
    looks: Floats  # (k, 2) radius and contrast of each spot that is to be followed
    candidates: int  # so many of the first may be the marker; the rest could be mistaken for it
    range_px: Floats  # (2, 2) corners of the box in which those were seen
    background: Background | None
    pointed_at: Sightings  # none, or one that is the marker by the settings or for want of others
    moves: bool  # some spot was seen to move
    lamp: Lamp | None

    @property
    def reflections_px(self) -> Floats:
        """(m, 3) x, y and radius of the fixed spots that are about as clear as the marker."""
        if not self.background:
            return np.zeros((0, 3))
        return np.insert(self.background.places_px, 2, self.looks[0, 0], axis=1)


@dataclass
class _Seen:
    """What the stretches have shown so far."""

    pictures: dict[int, Luma] = field(default_factory=dict)  # top fields, by frame
    sightings: Sightings = field(default_factory=NO_SIGHTINGS.copy)


def survey_video(source: VideoSource, target: Target) -> Survey:
    """Read stretch after stretch, until a spot has moved and one lamp has flashed twice."""
    view, info = target.view, source.info
    _check_settings(info, target)
    seen, lamps = _Seen(), LampSearch(info, view, target.section)
    for count, frames in enumerate(_stretches(info, source.key_frames()), 1):
        numbers, thumbnails = _read_stretch(source, frames, target, seen)
        if count == 1:
            target, seen = _with_rings_filled(source, frames, target, seen)
        tracks = _moving_tracks(seen.sightings, view)
        moving = np.concatenate([NO_SIGHTINGS, *tracks])
        lamps.watch(numbers, thumbnails, np.column_stack([moving["xy"], moving["radius"]]))
        # Only the pictures that show where the marker is can tell what else is there.
        telling = sorted(seen.pictures, key=lambda frame: frame not in moving["frame"])
        seen.pictures = {frame: seen.pictures[frame] for frame in telling[:PICTURES_PER_STRETCH]}
        if (tracks or view.marker_at) and (lamps.is_settled() or count >= STRETCHES_FOR_LAMP):
            break
    lamp = lamps.lamp()
    if view.marker_at:
        pointed_at = _pointed_at(source, target)
    elif not tracks and (view.marker_region_px or lamps.is_otherwise_still()):
        pointed_at = _only_spot(source, target, seen.pictures, lamp)
    else:
        pointed_at = NO_SIGHTINGS
    candidates, decoys = _marker_and_rivals(tracks, pointed_at)
    spots = [*candidates, *decoys]
    looks = np.array([_look(spot)[:2] for spot in spots]).reshape(-1, 2)
    places_px = np.concatenate([NO_SIGHTINGS, *spots])["xy"]
    range_px = np.array([places_px.min(axis=0, initial=np.inf), places_px.max(axis=0, initial=0)])
    background = _background(seen.pictures, moving, spots, looks)
    return Survey(
        target, looks, len(candidates), range_px, background, pointed_at, bool(len(moving)), lamp
    )


def _check_settings(info: VideoInfo, target: Target) -> None:
    width, height = info.size_px
    for key, corner in (("marker_at", 1), ("marker_region_px", 2), ("lamp_px", 2)):
        value = getattr(target.view, key)
        if isinstance(value, tuple) and (value[corner] > width or value[corner + 1] > height):
            raise PollexError(
                f"{info.name}: {target.section}.{key} is {list(value)}, but the picture is "
                f"{width} by {height} pixels. `pollex look` shows it, with its coordinates."
            )


def _stretches(info: VideoInfo, key_frames: Ints) -> list[Ints]:
    """Spread over the video, the middle first: at its ends the experiment may not be running."""
    columns, rows = info.size_tiles
    length = min(STRETCH_S / info.frame_period_s, STRETCH_THUMBNAIL_BYTES / (4 * columns * rows))
    count = max(1, round(info.frame_count / length))
    edges = np.linspace(0, info.frame_count, count + 1).astype(int)
    for index, edge in enumerate(edges[1:-1], 1):  # elsewhere, decoding cannot begin or go on
        near = key_frames[np.abs(key_frames - edge) < info.frame_count / count / 3]
        edges[index] = near[np.abs(near - edge).argmin()] if len(near) else edge
    # Steps of the golden ratio always land in the widest gap that is left.
    chosen = ((0.5 + 0.618034 * np.arange(3 * MOST_STRETCHES)) % 1 * count).astype(int)
    order = list(dict.fromkeys(chosen.tolist()))[:MOST_STRETCHES]
    return [np.arange(edges[index], edges[index + 1]) for index in order]


def _read_stretch(
    source: VideoSource, frames: Ints, target: Target, seen: _Seen
) -> tuple[Ints, Luma]:
    """Follow each spot that the picture before did not have. Returns frames and thumbnails."""
    view, (columns, rows) = target.view, source.info.size_tiles
    pictured = frames[np.linspace(0, len(frames) - 1, PICTURES_PER_STRETCH).astype(int)]
    numbers, thumbnails = [frames[:0]], [np.zeros((0, 2 * rows, 2 * columns), np.uint8)]
    spotter = Spotter(view, is_final=False)
    follower = Follower(spotter)
    before: list[Response] = []
    for batch in source.batches(frames):
        numbers.append(batch.frames)
        thumbnails.append(batch.thumbnails())
        pixels = target.pixels(batch, source.info)
        new = [np.zeros((0, 4))]
        for which in np.flatnonzero(np.isin(batch.frames, pictured)).tolist():
            top = seen.pictures[int(batch.frames[which])] = pixels.top_field(which)
            now = list(responses(top, _radii_px(view)))
            if before:
                new.append(np.insert(_new_spots(now, before, spotter), 0, which, axis=1))
            before = now
        seeds = spotter.sight(pixels, np.concatenate(new))
        found = follower.follow(pixels, seeds[_may_be_marker(seeds, view)])
        found["frame"] = batch.frames[found["frame"]]
        seen.sightings = np.concatenate([seen.sightings, found])
    return np.concatenate(numbers), np.concatenate(thumbnails)


def _radii_px(view: Hints) -> Floats:
    return np.array([view.marker_radius_px]) if view.marker_radius_px else RADII_PX


def _new_spots(now: list[Response], before: list[Response], spotter: Spotter) -> Floats:
    """(m, 3) the clearest spots of a picture that an earlier one, if any, did not have."""
    fixed = (np.asarray(cv2.dilate(old.contrast, PEAK), np.uint8) for old in before)
    spots = np.concatenate([new.spots(old, MIN_CONTRAST) for new, old in zip_longest(now, fixed)])
    return clearest(spots[spotter.allowed(spots[:, :2])])


def _strengths(sightings: Sightings) -> Floats:
    spots = sightings["spots"]
    return np.fmax(*strength(spots["radius"], spots["contrast"], spots["level"]).T)


def _may_be_marker(seeds: Sightings, view: Hints) -> Bools:
    large = seeds["radius"] > LEAST_RADIUS_PX
    return large & (seeds["contrast"] >= (view.min_contrast or LEAST_CONTRAST))


def _look(track: Sightings) -> Floats:
    """Its usual radius, contrast and strength."""
    return np.median([track["radius"], track["contrast"], _strengths(track)], axis=1)


def _moving_tracks(sightings: Sightings, view: Hints) -> list[Sightings]:
    """The tracklets that travel, and have the radius that is set."""
    if not len(sightings):
        return []
    tracklets = find_tracklets(sightings)
    chosen = tracklets.travels() & (tracklets.last - tracklets.first + 1 >= LEAST_FRAMES)
    chosen &= tracklets.looks()[:, 1] >= (view.min_contrast or LEAST_CONTRAST)
    if view.marker_radius_px:
        ratio = tracklets.looks()[:, 0] / view.marker_radius_px
        chosen &= np.abs(np.log(ratio)) < np.log(RADIUS_TOLERANCE)
    return [tracklets[index] for index in np.flatnonzero(chosen).tolist()]


def _with_rings_filled(
    source: VideoSource, frames: Ints, target: Target, seen: _Seen
) -> tuple[Target, _Seen]:
    """The stretch read anew with dark lines filled, if that shows a clearer marker.

    Printed rings are no spot by themselves, and a move blurs their middle away.
    """

    def marker(seen: _Seen) -> Sightings:
        spots, _ = _marker_and_rivals(_moving_tracks(seen.sightings, target.view), NO_SIGHTINGS)
        return spots[0] if spots else NO_SIGHTINGS

    plain, lined = marker(seen), []
    shown = plain[np.isin(plain["frame"], list(seen.pictures))]
    for frame, xy, radius_px in zip(shown["frame"], shown["xy"], shown["radius"], strict=True):
        size = np.rint(2 * NAIL_RADII * radius_px * np.array([2, 1])).astype(int).tolist()
        around = cv2.getRectSubPix(seen.pictures[frame], size, xy / (1, 2))
        lined.append(np.sum(cv2.morphologyEx(around, cv2.MORPH_BLACKHAT, DARK_RING) > RING_LUMA))
    if lined and np.median(lined) < RING_PIXELS:
        return target, seen
    ringed, filled = replace(target, ringed=True), _Seen()
    _read_stretch(source, frames, ringed, filled)
    is_clearer = _strengths(marker(filled)).sum() > RINGED_GAIN * _strengths(plain).sum()
    return (ringed, filled) if is_clearer else (target, seen)


def _marker_and_rivals(
    tracklets: list[Sightings], pointed_at: Sightings
) -> tuple[list[Sightings], list[Sightings]]:
    """The spots that may be the marker, the clearest first, and those that only resemble it.

    Tracklets of one size that are never seen together are taken for one spot. A decoy, such as a
    glint on the nail, is followed too, so that the marker's track does not stray onto it.
    """
    spots: list[Sightings] = []
    for tracklet in sorted(tracklets, key=lambda tracklet: -_strengths(tracklet).sum()):
        for index, spot in enumerate(spots):
            alike = abs(np.log(_look(spot)[0] / _look(tracklet)[0])) < np.log(RADIUS_TOLERANCE)
            if alike and not np.isin(tracklet["frame"], spot["frame"]).any():
                spots[index] = np.concatenate([spot, tracklet])
                break
        else:
            spots.append(tracklet)
    if len(pointed_at):
        ratios = [_look(spot)[0] / pointed_at["radius"][0] for spot in spots]
        alike = [s for s, r in zip(spots, ratios, strict=True) if 1 / SIZE_FACTOR < r < SIZE_FACTOR]
        return [pointed_at], alike[1:MOST_SPOTS]
    if not spots:
        return [], []
    totals = np.array([_strengths(spot).sum() for spot in spots])
    marker = spots[totals.argmax()]
    others = [spots[n] for n in np.argsort(-totals)[1:] if totals[n] > RIVAL_SHARE * totals.max()]
    others = [
        other
        for other in others
        if 2 * np.isin(marker["frame"], other["frame"]).sum() > len(marker)
    ]
    rivals = [other for other in others if _is_apart(other, marker)]
    decoys = [other for other in others if not _is_apart(other, marker)]
    return [marker, *rivals][:MOST_LOOKS], decoys[:1]


def _is_apart(rival: Sightings, marker: Sightings) -> bool:
    """Whether they are further apart than a marker and its nail."""
    _, own, other = np.intersect1d(rival["frame"], marker["frame"], return_indices=True)
    apart_px = np.hypot(*(rival["xy"][own] - marker["xy"][other]).T)
    return bool(np.median(apart_px / marker["radius"][other]) > NAIL_RADII)


def _background(
    pictures: dict[int, Luma], moving: Sightings, spots: list[Sightings], looks: Floats
) -> Background | None:
    """From the pictures in which it is known where the marker is."""
    telling = moving if not spots or len(spots[0]) == 1 else spots[0]
    frames = [frame for frame in pictures if frame in telling["frame"]]
    if not frames or not spots:
        return None
    moving_px = [moving["xy"][moving["frame"] == frame] for frame in frames]
    luma = float(np.nanmedian(spots[0]["spots"]["level"]))
    return Background.learn([pictures[frame] for frame in frames], moving_px, looks[0], luma)


def _sightings_in(source: VideoSource, target: Target, frame: int, spots_px: Floats) -> Sightings:
    found = NO_SIGHTINGS
    for batch in source.batches(np.array([frame])):
        pixels = target.pixels(batch, source.info)
        found = Spotter(target.view).sight(pixels, np.insert(spots_px, 0, 0, axis=1))
    found["frame"] = frame
    return found


def _pointed_at(source: VideoSource, target: Target) -> Sightings:
    """The spot that `marker_at` names."""
    assert target.view.marker_at
    (time_s, x_px, y_px), timing = target.view.marker_at, source.timing()
    setting = f"{source.info.name}: {target.section}.marker_at is {[time_s, x_px, y_px]}"
    if time_s > timing.time_s[-1] + source.info.frame_period_s:
        raise PollexError(f"{setting}, but the video ends at {timing.time_s[-1]:.1f} s.")
    frame = int(np.where(timing.usable, np.abs(timing.time_s - time_s), np.inf).argmin())
    spots_px = np.column_stack([np.tile([x_px, y_px], (len(RADII_PX), 1)), RADII_PX])
    found = _sightings_in(source, target, frame, spots_px)
    off_radii = (np.hypot(*(found["xy"] - (x_px, y_px)).T) - POINTING_PX) / found["extent"].max(
        axis=1
    )
    if not (off_radii < 1).any():
        raise PollexError(
            f"{setting}, but no {'dark' if target.dark_marker else 'bright'} spot is there at "
            "that time. Click the marker in `pollex look`, and paste the line that it gives."
        )
    return found[off_radii < 1][:1]


def _only_spot(
    source: VideoSource, target: Target, pictures: dict[int, Luma], lamp: Lamp | None
) -> Sightings:
    """The one clear spot of a scene in which nothing moves, if there is just one."""
    for frame, top in list(pictures.items())[:1]:
        now = list(responses(top, _radii_px(target.view)))
        found = _sightings_in(source, target, frame, _new_spots(now, [], Spotter(target.view)))
        found = found[~in_boxes(found["xy"], [lamp.box_px] if lamp else [])]
        clear = found[_strengths(found) > RIVAL_SHARE * _strengths(found).max(initial=0)]
        if len(clear) == 1 and clear["contrast"] > (target.view.min_contrast or CLEAR_CONTRAST):
            return clear
    return NO_SIGHTINGS
