"""One pass over a camera's video: survey it, measure every field, then judge the measurements."""

from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from pollex.arrays import Bools, Floats, Ints
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.tracking import faults
from pollex.tracking.candidates import Candidates, find_candidates
from pollex.tracking.centres import SIGHTING, Sightings
from pollex.tracking.following import Follower
from pollex.tracking.lamp import lit_share
from pollex.tracking.marker_search import Marker
from pollex.tracking.pixels import Pixels
from pollex.tracking.scan import Scan, Scene
from pollex.tracking.survey import Survey, Target, survey_video
from pollex.tracking.witness import order_by_motion, repeated_frames
from pollex.video.source import PARITIES, FieldOrder, Timing, VideoInfo, VideoSource, field_index

MOST_PASSES = 2
MAX_COMB_PX = 0.5  # between the two fields of the picture that the report shows


@dataclass(frozen=True)
class _Measurements:
    """What the pass saw."""

    kinds: list[tuple[Marker, Sightings]]
    brightness: Floats  # (frames, 2) of the lamp, by parity
    dropouts: Bools  # (frames,) a tile near the marker was damaged
    timing: Timing


@dataclass(frozen=True)
class _Verdict:
    """What the sightings amount to."""

    candidates: Candidates
    order: FieldOrder
    findings: list[Finding]


def scan_video(source: VideoSource, target: Target, *, order_by_hand: bool = False) -> Scan:
    """The marker's candidates and the lamp's level in every field; NaN for what is not there."""
    info, fixed_px = source.info, np.zeros((0, 2))
    for _ in range(MOST_PASSES):
        survey = survey_video(source, target, fixed_px)
        seen = _measure(source, survey, target)
        verdict = _judge(seen, info, order_by_hand=order_by_hand)
        if not survey.markers or np.isfinite(verdict.candidates.centres_px).any():
            break
        # Reflections that the hand covers in turn passed for a marker, and may outshine it.
        fixed_px = np.concatenate([fixed_px, *(marker.rests_px for marker in survey.markers)])
    return _assemble(source, target, survey, seen, verdict)


def _assemble(
    source: VideoSource, target: Target, survey: Survey, seen: _Measurements, verdict: _Verdict
) -> Scan:
    """One row for each field of the frames that are no copies."""
    info, candidates, order = source.info, verdict.candidates, verdict.order
    repeated = repeated_frames(candidates.centres_px[:, :, 0])
    frames = np.flatnonzero(seen.timing.usable & ~repeated)
    parities = np.array(PARITIES[order])
    period_s = seen.timing.frame_period_s / len(parities)
    time_s = (seen.timing.time_s[frames, None] + period_s * np.arange(len(parities))).ravel()
    centres_px = _in_time_order(candidates.centres_px[frames], order).reshape(len(time_s), -1, 2)
    lamp = _lamp(_in_time_order(seen.brightness[frames], order), info.frame_period_s, target)
    refused = _in_time_order(np.isfinite(candidates.refused_px[frames, :, 0]), order).ravel() > 0
    dropouts = seen.dropouts[frames].repeat(len(parities)) & np.isnan(centres_px[:, 0, 0])
    breaks = np.searchsorted(frames, seen.timing.breaks) * len(parities)
    return Scan(
        name=info.name,
        size_px=info.size_px,
        period_s=period_s,
        time_s=time_s,
        field_index=field_index(frames[:, None], parities).ravel(),
        candidates_px=centres_px,
        looks=candidates.looks,
        lamp=lamp.ravel(),
        breaks=np.unique(breaks[(breaks > 0) & (breaks < len(time_s))]),
        counts_frames=seen.timing.counts_frames,
        scene=_scene(source, survey, candidates, order, frames),
        findings=(
            *seen.timing.findings,
            *verdict.findings,
            *faults.of_repeats(info, repeated),
            *faults.of_marker(info, time_s, centres_px, survey.markers),
            *faults.of_unmeasured(info, refused, dropouts),
            *faults.of_reflections(info, candidates.reflections_px),
            *faults.of_lamp(info, lamp, target.view),
        ),
    )


def _judge(seen: _Measurements, info: VideoInfo, *, order_by_hand: bool) -> _Verdict:
    """The candidates, and the field order that their motion bears out."""
    candidates = find_candidates(seen.kinds, info.frame_count, info.field_order)
    by_motion = order_by_motion(np.fmax(candidates.centres_px[:, :, 0], candidates.refused_px))
    order = info.field_order if order_by_hand else by_motion or info.field_order
    if order != info.field_order:  # speeds and links were judged in the wrong order
        candidates = find_candidates(seen.kinds, info.frame_count, order)
    return _Verdict(candidates, order, faults.of_field_order(info, by_motion, order))


def _measure(source: VideoSource, survey: Survey, target: Target) -> _Measurements:
    info = source.info
    followers = [Follower(marker, survey, info, target) for marker in survey.markers]
    found = [[np.zeros(0, SIGHTING)] for _ in followers]
    brightness = np.full((info.frame_count, 2), np.nan)
    dropouts = np.zeros(info.frame_count, bool)
    with tqdm(total=info.frame_count, desc=info.name, unit="frame", disable=None) as progress:
        for batch in source.batches():
            pixels = Pixels(batch, info, invert=target.dark_marker)
            for follower, parts in zip(followers, found, strict=True):
                parts.append(follower.follow(batch, pixels))
            dropouts[batch.frames] = pixels.damaged_frames()
            if survey.lamp:
                brightness[batch.frames] = survey.lamp.brightness(batch)
            progress.update(len(batch.frames))
    timing = source.timing()
    if not timing.usable.any():
        raise PollexError(f"{info.name} holds no frame that can be read. Copy or capture it again.")
    kinds = [
        (marker, np.concatenate([part[timing.usable[part["field"] // 2]] for part in parts]))
        for marker, parts in zip(survey.markers, found, strict=True)
    ]
    return _Measurements(kinds, brightness, dropouts, timing)


def _in_time_order(by_parity: Floats | Bools, order: FieldOrder) -> Floats:
    """(frames, 2, ...) to (frames, fields, ...). A progressive frame is the mean of its halves."""
    if order == "progressive":
        return by_parity.mean(axis=1, keepdims=True)
    return by_parity[:, PARITIES[order]].astype(float)


def _lamp(brightness: Floats, frame_period_s: float, target: Target) -> Floats:
    if target.view.lamp_levels is None:
        return lit_share(brightness, frame_period_s)
    dark, lit = target.view.lamp_levels
    return np.clip((brightness - dark) / (lit - dark), 0, 1)


def _scene(
    source: VideoSource, survey: Survey, candidates: Candidates, order: FieldOrder, frames: Ints
) -> Scene:
    """From the first frame in which the marker rests, so that its fields weave without a comb."""
    top_px, bottom_px = candidates.centres_px[:, 0, 0], candidates.centres_px[:, 1, 0]
    comb_px = np.nan_to_num(np.hypot(*(top_px - bottom_px).T), nan=max(source.info.size_px))
    frame = frames[np.maximum(comb_px[frames], MAX_COMB_PX).argmin()]
    [(_, picture)] = source.pictures(np.array([frame]))
    radius_px = survey.markers[0].look.radius_px if survey.markers else np.nan
    return Scene(
        picture=picture,
        marker_px=np.r_[top_px[frame], radius_px],
        lamp_px=np.array(survey.lamp.box_px, float) if survey.lamp else None,
        reflections_px=candidates.reflections_px,
        field_order=order,
    )
