"""One camera's video to a `Scan`: survey it, follow every spot and read the lamp, then judge."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints, true_spans
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.tracking.centre import Spots, centres_px, comb_px, no_spots
from pollex.tracking.cover import partly_covered
from pollex.tracking.fields import order_by_motion, repeated_frames
from pollex.tracking.link import best_paths, find_tracklets
from pollex.tracking.marker import MarkerSearch
from pollex.tracking.scan import Scan, Scene
from pollex.tracking.sightings import Sightings
from pollex.tracking.survey import Survey, Target, survey_video
from pollex.video.source import (
    BOTH_PARITIES,
    PARITIES,
    FieldOrder,
    Timing,
    VideoInfo,
    VideoSource,
    field_index,
)

MAX_COMB_PX = 0.5  # between the two fields of the picture that the report shows
MOST_GAPS_LISTED = 50


@dataclass(frozen=True)
class _Track:
    """One spot in every field."""

    xy_px: Floats  # (n, 2)
    covered: Bools  # (n,) it was seen in part, and so has no position


def scan_video(source: VideoSource, target: Target, *, order_by_hand: bool = False) -> Scan:
    """The marker's candidates and the lamp's level in every field; NaN for what is not there.

    Parameters
    ----------
    source
        The open video.
    target
        What the settings say of the marker and the lamp.
    order_by_hand
        Whether the source's field order is a setting, which the motion may not overrule.
    """
    info, survey = source.info, survey_video(source, target)
    marker = _read(source, survey)
    timing = source.timing()
    if not timing.usable.any():
        raise PollexError(f"{info.name} holds no frame that can be read. Copy or capture it again.")
    spots = _linked(marker.sightings(), survey, timing)
    by_motion = order_by_motion(spots[0]["xy"])
    order = info.field_order if order_by_hand else by_motion or info.field_order
    repeated = repeated_frames(spots[0]["xy"])
    frames, spots = np.flatnonzero(timing.usable)[~repeated], spots[:, ~repeated]

    # (fields, halves) the parities that make up each field of a frame, in time order.
    parities = np.array([[0, 1] if own == BOTH_PARITIES else [own] for own in PARITIES[order]])
    period_s = timing.frame_period_s / len(parities)
    time_s = (timing.time_s[frames, None] + period_s * np.arange(len(parities))).ravel()
    tracks = [_track(spot, parities, timing.frame_period_s, survey) for spot in spots]
    lamp, lamp_centre_px = np.full(len(time_s), np.nan), None
    if survey.lamp:
        lamp, lamp_centre_px = survey.lamp.lit_share(frames, parities, timing.frame_period_s)
    dropouts = marker.dropouts[frames].repeat(len(parities))
    breaks = np.searchsorted(frames, timing.breaks) * len(parities)

    # The report shows the first frame in which the marker rests, so that its fields weave.
    shown = int(np.maximum(np.nan_to_num(comb_px(spots[0]), nan=np.inf), MAX_COMB_PX).argmin())
    [(_, picture)] = source.pictures(frames[[shown]])
    return Scan(
        name=info.name,
        size_px=info.size_px,
        widescreen=info.widescreen,
        period_s=period_s,
        time_s=time_s,
        field_index=field_index(frames[:, None], np.array(PARITIES[order])).ravel(),
        candidates_px=np.stack([track.xy_px for track in tracks], axis=1),
        looks=np.r_[survey.looks, np.full((1, 2), np.nan)][: len(tracks)],
        lamp=lamp.ravel(),
        breaks=np.unique(breaks[(breaks > 0) & (breaks < len(time_s))]),
        counts_frames=timing.counts_frames,
        scene=Scene(
            picture=picture,
            marker_px=np.r_[spots["xy"][0, shown, 0], spots["radius"][0, shown, 0]],
            lamp_px=np.array(survey.lamp.box_px, float) if survey.lamp else None,
            lamp_centre_px=lamp_centre_px,
            reflections_px=survey.reflections_px,
            field_order=order,
        ),
        findings=(
            *timing.findings,
            *_of_fields(info, by_motion, order, repeated),
            *_of_marker(info.name, time_s, tracks, dropouts, survey),
            *(_of_lamp(info.name, lamp) if target.view.lamp_px != "none" else ()),
        ),
    )


def _read(source: VideoSource, survey: Survey) -> MarkerSearch:
    """The one pass over the video."""
    marker = MarkerSearch(survey, source.info)
    with _progress(source.info) as advance:
        for batch in source.batches():
            marker.read(batch)
            if survey.lamp:
                survey.lamp.read(batch)
            advance(len(batch.frames))
            del batch  # its memory is free before the next is read
    return marker


@contextmanager
def _progress(info: VideoInfo) -> Iterator[Callable[[int], object]]:
    """A bar on a terminal. Elsewhere its import would be a fiftieth of the work, for nothing."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(total=info.frame_count, desc=info.name, unit="frame") as bar:
            yield bar.update
    else:
        yield lambda _: None


def _linked(sightings: Sightings, survey: Survey, timing: Timing) -> Spots:
    """(candidates, usable frames, 2) the marker and its rivals, by parity."""
    turn = np.cumsum(timing.usable) - 1  # repeats and unreadable frames take none
    sightings, pointed_at = sightings[timing.usable[sightings["frame"]]], survey.pointed_at.copy()
    sightings["frame"], pointed_at["frame"] = turn[sightings["frame"]], turn[pointed_at["frame"]]
    spots = no_spots(max(survey.candidates, 1), turn[-1] + 1, 2)
    if len(sightings):
        time_frames = timing.time_s[timing.usable] / timing.frame_period_s
        tracklets = find_tracklets(sightings, cautious=True)
        paths = best_paths(tracklets, time_frames, survey.looks, survey.background, pointed_at)
        for spot, path in zip(spots, paths, strict=False):
            which, parity = np.nonzero(np.isfinite(path["spots"]["radius"]))
            spot[path["frame"][which], parity] = path["spots"][which, parity]
    return spots


def _track(spots: Spots, parities: Ints, frame_period_s: float, survey: Survey) -> _Track:
    """From (frames, 2) spots by parity. A progressive frame is the mean of its two halves."""
    halves = spots[:, parities.ravel()].ravel()
    covered = partly_covered(halves, frame_period_s / 2, survey.background)
    halves[covered] = no_spots(1)
    xy_px = centres_px(halves).reshape(-1, parities.shape[1], 2).mean(axis=1)
    return _Track(xy_px, np.asarray(covered.reshape(len(xy_px), -1).any(axis=1)))


def _of_fields(
    info: VideoInfo, by_motion: FieldOrder | None, used: FieldOrder, repeated: Bools
) -> Iterator[Finding]:
    if by_motion not in (None, info.field_order):
        claim = "the file says" if used == by_motion else "video.field_order is"
        yield Finding(
            "field_order",
            f"{info.name}: {claim} {info.field_order}, but the marker moves as in {by_motion} "
            f"video; it was read as {used}.",
        )
    if repeated.any():
        message = f"{info.name}: {repeated.sum()} frames repeat the one before, and were left out."
        yield Finding("duplicate_frames", message)


def _of_marker(
    name: str, time_s: Floats, tracks: list[_Track], dropouts: Bools, survey: Survey
) -> Iterator[Finding]:
    hidden, *others = (np.isnan(track.xy_px[:, 0]) for track in tracks)
    if hidden.all():
        yield Finding("no_marker", f"{name}: no marker was found.")
        return
    gaps = true_spans(hidden)
    longest = np.sort(np.argsort(gaps[:, 0] - gaps[:, 1], kind="stable")[:MOST_GAPS_LISTED])
    for start, stop in gaps[longest].tolist():
        fields = f"{stop - start} field{'s' * (stop - start > 1)}"
        message = f"{name}: the marker is not seen in {fields}."
        yield Finding("marker_hidden", message, float(time_s[start]), float(time_s[stop - 1]))
    counted = {
        "marker_hidden": (len(gaps) - len(longest), "the marker is not seen in {} shorter gaps"),
        "marker_partly_hidden": (
            tracks[0].covered.sum(),
            "the marker was partly hidden, or touched something bright, in {} fields, left empty",
        ),
        "dropout_over_marker": (
            (dropouts & hidden).sum(),
            "the marker lay under a tape dropout in {} fields, left empty",
        ),
        "second_moving_spot": (
            np.sum(~np.all(others, axis=0)),
            "another spot moves in {} fields, and was kept apart",
        ),
        "reflections": (len(survey.reflections_px), "fixed spots ignored: {}"),
        "marker_still": (
            not survey.moves,
            "no spot was seen to move, so a still one is the marker",
        ),
    }
    for kind, (count, message) in counted.items():
        if count:
            yield Finding(kind, f"{name}: {message.format(count)}.")


def _of_lamp(name: str, lamp: Floats) -> Iterator[Finding]:
    unknown = np.isnan(lamp)
    if unknown.all():
        yield Finding("no_lamp", f"{name}: no flashing lamp was found.")
    elif unknown.any():
        yield Finding(
            "dropout_over_lamp",
            f"{name}: the lamp was not read in {unknown.sum()} fields, under a tape dropout or "
            "behind something.",
        )
