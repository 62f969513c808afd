"""Which of the surveyed spots is the marker: the clearest kind that is seen in changing places."""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.tracking.appearance import Appearance, learn_appearance, learning_half_size
from pollex.tracking.blobs import Blob
from pollex.video.source import THUMBNAIL_STEP_PX

SAME_PLACE_PX = 2.0
FIXED_SHARE = 0.85  # of the samples; a spot that is in one place so often is a reflection
ALIKE_RADIUS, ALIKE_CONTRAST = 1.25, 1.5  # ratios
MIN_COVERAGE = 0.3  # of the samples
MOST_AT_ONCE = 4  # more spots of one kind are a pattern, such as a shaking camera's scene
MOST_KINDS = 3
MIN_RIVAL_SCORE = 0.25  # as a share of the best
MIN_RIVAL_CONTRAST = 0.35
MOST_EXAMPLES_PER_PLACE = 10
FAINT_SHARE = 0.25  # of the marker's contrast; a fainter fixed spot needs no watching
MAX_REFLECTION_RADII = 2.5  # and nor does a larger one
MIN_LONE_CONTRAST = 30.0


@dataclass(frozen=True)
class Marker:
    """What the survey knows about the marker."""

    look: Appearance
    rests_px: Floats  # (m, 2) where it stayed
    lone_rests_px: Floats  # those that cannot be a lamp or a reflection
    reflections_px: Floats  # (r, 3) x, y and radius of the fixed spots
    moved: bool
    outshone: bool  # by a fixed spot, which may yet be a marker that has not moved so far


@dataclass(frozen=True)
class _Census:
    """The blobs of all samples as columns."""

    blobs: list[Blob]
    sample: Ints
    xy: Floats
    radius: Floats
    contrast: Floats
    place: Ints  # the first blob that was seen there
    presence: Floats  # share of the samples with a blob at that place

    def alike(self, index: int) -> Bools:
        return _within(self.radius / self.radius[index], ALIKE_RADIUS) & _within(
            self.contrast / self.contrast[index], ALIKE_CONTRAST
        )


def choose_markers(
    samples: list[list[Blob]], thumbnails: Luma, radius_px: float | None
) -> list[Marker]:
    """The kinds of spot that move, the likeliest first, from the blobs of scattered pictures.

    One camera cannot be sure which of a marker and a ring is which, so both are followed.
    """
    if not any(samples):
        return []
    census = _census(samples)
    eligible = (census.presence < FIXED_SHARE) & _sized(census, radius_px)
    eligible &= _comes_and_goes(census, thumbnails)
    markers: list[Marker] = []
    least_score = 0.0
    while eligible.any() and len(markers) < MOST_KINDS:
        kinds = [eligible & census.alike(index) for index in _one_per_place(census, eligible)]
        kinds = [_with_home(census, kind) for kind in kinds]
        scores = [_score(census, kind, len(samples)) for kind in kinds]
        if max(scores) <= least_score:
            break
        kind = kinds[int(np.argmax(scores))]
        markers.append(_marker(census, kind, moved=True))
        least_score = least_score or MIN_RIVAL_SCORE * max(scores)
        eligible &= ~_overlapping(census, kind)
        eligible &= census.contrast > MIN_RIVAL_CONTRAST * markers[0].look.contrast
    return markers


def choose_still_marker(samples: list[list[Blob]], radius_px: float | None) -> list[Marker]:
    """The one clear spot that is mostly there, if no other comes near to it in contrast."""
    census = _census(samples)
    clear = (census.presence >= 0.5) & (census.contrast >= MIN_LONE_CONTRAST)
    clear &= _sized(census, radius_px)
    clear &= census.contrast >= census.contrast[clear].max(initial=0) / 2
    if not clear.any() or np.ptp(census.xy[clear], axis=0).max() > 2 * SAME_PLACE_PX:
        return []
    return [_marker(census, clear, moved=False)]


def _census(samples: list[list[Blob]]) -> _Census:
    blobs = [blob for sample in samples for blob in sample]
    xy = np.array([blob.centre_px for blob in blobs]).reshape(-1, 2)
    place, presence = np.full(len(xy), -1), np.zeros(len(xy))
    for index in range(len(xy)):
        if place[index] < 0:
            there = (np.hypot(*(xy - xy[index]).T) <= SAME_PLACE_PX) & (place < 0)
            place[there], presence[there] = index, there.sum() / len(samples)
    return _Census(
        blobs,
        np.repeat(np.arange(len(samples)), [len(sample) for sample in samples]),
        xy,
        np.array([blob.radius_px for blob in blobs]),
        np.array([blob.contrast for blob in blobs], float),
        place,
        presence,
    )


def _within(ratio: Floats, limit: float) -> Bools:
    return (ratio < limit) & (ratio > 1 / limit)


def _sized(census: _Census, radius_px: float | None) -> Bools:
    if radius_px is None:
        return np.ones(len(census.radius), bool)
    return _within(census.radius / radius_px, 1.1 * ALIKE_RADIUS)


def _comes_and_goes(census: _Census, thumbnails: Luma) -> Bools:
    """Whether the picture changes where each blob is. A faint fixed one is only found at times."""
    gains = thumbnails.mean(axis=(1, 2)) + 1
    columns, rows = (census.xy // THUMBNAIL_STEP_PX).astype(int).T
    levels = thumbnails[:, rows, columns] * (gains.mean() / gains)[:, None]
    expected = census.contrast * least_block_share(census.radius)
    return np.ptp(levels, axis=0) > np.maximum(expected / 2, 3)


def least_block_share(radius_px: Floats | float) -> Floats:
    """How much of a thumbnail's block a spot fills when it is spread evenly over four."""
    return np.minimum(1, np.pi * radius_px**2 / (4 * THUMBNAIL_STEP_PX**2))


def _overlapping(census: _Census, kind: Bools) -> Bools:
    """The blobs of a kind, and those that touch one, such as the fingertip that carries it."""
    apart_px = np.linalg.norm(census.xy[:, None] - census.xy[kind], axis=2)
    touch = apart_px < census.radius[:, None] + census.radius[kind]
    return (touch & (census.sample[:, None] == census.sample[kind])).any(axis=1)


def _one_per_place(census: _Census, chosen: Bools) -> Ints:
    """The chosen blob of middling contrast in each place."""
    order = np.flatnonzero(chosen)[np.lexsort((census.contrast[chosen], census.place[chosen]))]
    _, starts, counts = np.unique(census.place[order], return_index=True, return_counts=True)
    return order[starts + counts // 2]


def _with_home(census: _Census, kind: Bools) -> Bools:
    """Add a place that is nearly always taken, but seldom while this kind is elsewhere."""
    away = np.unique(census.sample[kind])
    homes = (census.presence >= FIXED_SHARE) & census.alike(int(kind.argmax()))
    for place in np.unique(census.place[homes]):
        there = census.place == place
        if np.isin(away, census.sample[there]).mean() < 0.6:
            kind = kind | there
    return kind


def _score(census: _Census, kind: Bools, sample_count: int) -> float:
    """How much a kind of spot behaves like one clear thing that travels; 0 if it does not."""
    at_once = np.bincount(census.sample[kind], minlength=sample_count)
    coverage = np.mean(at_once > 0)
    travel_px = np.hypot(*np.ptp(census.xy[kind], axis=0))
    crowded = np.median(at_once[at_once > 0]) > MOST_AT_ONCE
    if crowded or coverage < MIN_COVERAGE or travel_px < np.median(census.radius[kind]) + 2:
        return 0.0
    # Two reflections that the hand covers in turn also make two places, but never a third.
    variety = 1.0 if len(np.unique(census.place[kind])) > 2 else 0.7
    # Glare is smaller than a marker, and may be as bright.
    bulk = np.sqrt(np.median(census.radius[kind]))
    return float(coverage * variety * bulk * np.median(census.contrast[kind]))


def _marker(census: _Census, kind: Bools, *, moved: bool) -> Marker:
    places, counts = np.unique(census.place[kind], return_counts=True)
    rests = places[counts >= min(2, counts.max())]
    # A lamp or a reflection of the same look is seen as well as the marker, never instead of it.
    at_once = np.bincount(census.sample[kind])[census.sample[kind]]
    alone = at_once <= np.quantile(at_once, 0.15)
    lone = [place for place in rests if alone[census.place[kind] == place].mean() > 0.5]
    contrast = np.median(census.contrast[kind])
    fixed = (census.presence >= FIXED_SHARE) & ~kind & (census.contrast > FAINT_SHARE * contrast)
    fixed &= census.radius < MAX_REFLECTION_RADII * np.median(census.radius[kind])
    reflections = [
        np.median(np.c_[census.xy, census.radius][census.place == place], axis=0)
        for place in np.unique(census.place[fixed])
    ]
    examples = [
        census.blobs[index]
        for place in lone or rests
        for index in np.flatnonzero(kind & (census.place == place))[:MOST_EXAMPLES_PER_PLACE]
    ]
    return Marker(
        look=_learn(examples),
        rests_px=census.xy[rests],
        lone_rests_px=census.xy[lone],
        reflections_px=np.reshape(reflections, (-1, 3)),
        moved=moved,
        outshone=bool((census.contrast[fixed] > 2 * contrast).any()),
    )


def _learn(blobs: list[Blob]) -> Appearance:
    """From those blobs that are closest to the usual size, and so to the usual look."""
    radii = np.array([blob.radius_px for blob in blobs])
    radius_px = float(np.sort(radii)[len(radii) // 2])
    usual = [blob for blob in blobs if abs(blob.radius_px - radius_px) < 0.3 + 0.05 * radius_px]
    columns, rows = learning_half_size(radius_px)
    crops = [
        blob.patch[y - rows : y + rows + 1, x - columns : x + columns + 1].ravel()
        for blob in usual
        for y, x in [np.array(blob.patch.shape) // 2]
    ]
    stretch = np.median([blob.stretch for blob in usual], axis=0)
    offsets_px = np.array([blob.centre_px - blob.middle_px for blob in usual])
    return learn_appearance(
        np.array(crops, float), offsets_px, radius_px, stretch / np.sqrt(np.linalg.det(stretch))
    )
