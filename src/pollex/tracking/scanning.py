"""One pass over a camera's video: survey it, measure every field, then judge the measurements."""

from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from pollex.arrays import Bools, Floats
from pollex.tracking import faults
from pollex.tracking.centres import SIGHTING, Sightings
from pollex.tracking.field_order import order_by_motion
from pollex.tracking.following import Follower
from pollex.tracking.lamp import lit_share
from pollex.tracking.linking import sort_out
from pollex.tracking.marker_search import Marker
from pollex.tracking.scan import Scan, Scene
from pollex.tracking.screening import is_sound
from pollex.tracking.survey import Survey, Target, survey_video
from pollex.video.source import PARITIES, FieldOrder, VideoSource, field_index


@dataclass(frozen=True)
class _Candidates:
    """By frame, and by parity within it."""

    centres_px: Floats  # (frames, 2, k, 2)
    refused: Bools  # (frames, 2) the marker was seen, but not whole
    reflections_px: Floats  # (m, 3)


def scan_video(source: VideoSource, target: Target, *, order_by_hand: bool = False) -> Scan:
    """The marker's candidates and the lamp's level in every field; NaN for what is not there."""
    info, survey = source.info, survey_video(source, target)
    found, brightness = _measure(source, survey, target)
    timing = source.timing()
    frame_count = len(timing.time_s)
    found = found[timing.usable[found["field"] // 2]]
    brightness = np.where(timing.usable[:, None], brightness[:frame_count], np.nan)

    candidates = _candidates(found, frame_count, info.field_order, survey.marker)
    moving_order = order_by_motion(candidates.centres_px[:, :, 0])
    order = info.field_order if order_by_hand else moving_order or info.field_order
    if order != info.field_order:  # speeds and links were judged in the wrong order
        candidates = _candidates(found, frame_count, order, survey.marker)

    parities = np.array(PARITIES[order])
    period_s = info.frame_period_s / len(parities)
    time_s = (timing.time_s[:, None] + period_s * np.arange(len(parities))).ravel()
    centres_px = _in_time_order(candidates.centres_px, order)
    centres_px = centres_px.reshape(len(time_s), -1, 2)
    lamp = _lamp(_in_time_order(brightness, order), info.frame_period_s, target).ravel()
    refused = _in_time_order(candidates.refused, order).ravel() > 0
    return Scan(
        name=info.name,
        size_px=info.size_px,
        period_s=period_s,
        time_s=time_s,
        field_index=field_index(np.arange(frame_count)[:, None], parities).ravel(),
        candidates_px=centres_px,
        lamp=lamp,
        breaks=timing.breaks * len(parities),
        counts_frames=timing.counts_frames,
        scene=_scene(source, survey, candidates, order),
        findings=(
            *timing.findings,
            *faults.of_field_order(info, moving_order, order),
            *faults.of_marker(info, time_s, centres_px, refused, survey.marker),
            *faults.of_reflections(info, candidates.reflections_px),
            *faults.of_lamp(info, lamp, target.view),
        ),
    )


def _measure(source: VideoSource, survey: Survey, target: Target) -> tuple[Sightings, Floats]:
    """All sightings, and the lamp's (frames, 2) brightness by parity."""
    info = source.info
    follower = Follower(survey.marker, survey, info, target) if survey.marker else None
    found, brightness = [np.zeros(0, SIGHTING)], np.full((info.frame_count, 2), np.nan)
    with tqdm(total=info.frame_count, desc=info.name, unit="frame", disable=None) as progress:
        for batch in source.batches():
            if follower:
                found.append(follower.follow(batch))
            if survey.lamp:
                brightness[batch.frames] = survey.lamp.brightness(batch)
            progress.update(len(batch.frames))
    return np.concatenate(found), brightness


def _candidates(
    found: Sightings, frame_count: int, order: FieldOrder, marker: Marker | None
) -> _Candidates:
    if marker is None or not len(found):
        nowhere = np.full((frame_count, 2, 1, 2), np.nan)
        return _Candidates(nowhere, np.zeros((frame_count, 2), bool), np.zeros((0, 3)))
    swap = int(order == "bottom_first")
    found = found[np.argsort(found["field"] ^ swap, kind="stable")]
    things = sort_out(found, (found["field"] ^ swap).astype(int), 2 * frame_count, marker)
    centres_px = np.where(things.columns[:, :, None] < 0, np.nan, found["xy"][things.columns])
    turns = np.flatnonzero(things.columns[:, 0] >= 0)
    refused = np.zeros(2 * frame_count, bool)
    refused[turns] = ~is_sound(found[things.columns[turns, 0]], turns, marker.look, order)
    centres_px[refused, 0] = np.nan
    by_parity = np.arange(2 * frame_count).reshape(-1, 2) ^ swap
    return _Candidates(centres_px[by_parity], refused[by_parity], things.reflections_px)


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
    source: VideoSource, survey: Survey, candidates: _Candidates, order: FieldOrder
) -> Scene:
    """From the first frame in which the marker rests, so that its fields weave without a comb."""
    top_px, bottom_px = candidates.centres_px[:, 0, 0], candidates.centres_px[:, 1, 0]
    comb_px = np.nan_to_num(np.hypot(*(top_px - bottom_px).T), nan=np.inf)
    frame = int(np.maximum(comb_px, 0.5).argmin())
    [(_, picture)] = source.pictures(np.array([frame]))
    radius_px = survey.marker.look.radius_px if survey.marker else np.nan
    return Scene(
        picture=picture,
        marker_px=np.r_[top_px[frame], radius_px],
        lamp_px=np.array(survey.lamp.box_px, float) if survey.lamp else None,
        reflections_px=candidates.reflections_px,
        field_order=order,
    )
