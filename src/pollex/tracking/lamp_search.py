"""Finding the lamp in thumbnails.

The marker's path makes pixels blink too. But a movement begins gently and darkens one place as it
brightens the next, while a lamp comes on at once, out of stillness, and darkens nothing.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.tracking.places import Box, block_centres_px, inside_any
from pollex.video.source import THUMBNAIL_STEP_PX

NOISE_FLOOR = 2  # luma; a block's mean is rounded
NOISE_FACTOR = 4.0  # times a block's median change from frame to frame
MIN_FLICKER = 0.015
NEIGHBOURHOOD_SHARE, MIN_NEIGHBOURHOOD = 1 / 8, 9  # of the width; in blocks
QUIET_RATIO = 5  # of a flash's step to any other change nearby
MIN_SHARE_OF_RANGE = 0.35  # a flash of one field may be split over two frames
MAX_LIT_SHARE = 0.8  # of the time; beyond it, a spot is being covered, not switched on
CLIPPED_LUMA = 230
MOST_BLINKERS = 4
MIN_RIVAL_FLASHES, MIN_RIVAL_SHARE = 3, 0.25  # the share is of the clearest one's step
STATUS_LIGHT_PERIOD_S = 2.2  # a camcorder's own light blinks this fast or faster, and evenly


@dataclass(frozen=True)
class Blinker:
    """Something that flashes in one place."""

    box_px: Box
    best_px: Floats  # (2,) the middle of the block that shows it best
    step: float  # luma of that block, lit less dark
    rises: Ints  # frames in which it came on, the clearest first
    ground_tile: tuple[int, int] | None  # under flicker, one that flickers like its own


def find_blinkers(thumbnails: Luma, numbers: Ints, allowed: Bools) -> list[Blinker]:
    """The things that flash independently in the (n, h, w) thumbnails of the frames `numbers`."""
    if len(thumbnails) < 7:
        return []
    steadied = _without_flicker(thumbnails)
    if steadied is not None and len((flashes := _flashes(steadied))[0]):
        frames, blocks, steps = flashes
    else:  # the lamp may light the whole picture, and would be scaled away with the flicker
        steadied, (frames, blocks, steps) = None, _flashes(thumbnails)
    keep = allowed.ravel()[blocks]
    peaks = thumbnails.max(axis=0)
    # A clipped block is not linear in the light, so a dimmer one at the lamp's rim is better.
    merits = steps * np.where(peaks.ravel()[blocks] < CLIPPED_LUMA, 1, 0.3)
    centres_px = block_centres_px(peaks.shape).reshape(-1, 2)
    blinkers: list[Blinker] = []
    while keep.any() and len(blinkers) < MOST_BLINKERS:
        best = int(np.bincount(blocks[keep], merits[keep]).argmax())
        own = np.flatnonzero(keep & (blocks == best))
        own = own[np.diff(frames[own], prepend=-2) > 1]
        own = own[np.argsort(-steps[own], kind="stable")]
        along = keep & np.isin(frames, frames[own, None] + np.arange(-1, 2))
        strength = np.bincount(blocks[along], steps[along], peaks.size).reshape(peaks.shape)
        row, column = divmod(best, peaks.shape[1])
        step = float(np.median(steps[own]))
        ground = None if steadied is None else _ground_tile(steadied, column // 2, row // 2)
        box_px = _box(strength.astype(float), row, column)
        blinkers.append(Blinker(box_px, centres_px[best], step, numbers[frames[own]], ground))
        keep &= ~along & ~inside_any(centres_px[blocks], [box_px], THUMBNAIL_STEP_PX)
    return blinkers


def pool_blinkers(blinkers: list[Blinker]) -> list[Blinker]:
    """Join what different stretches saw in the same place."""
    pooled: list[Blinker] = []
    for blinker in blinkers:
        for index, known in enumerate(pooled):
            if inside_any(blinker.best_px, [known.box_px], THUMBNAIL_STEP_PX):
                pooled[index] = replace(known, rises=np.r_[known.rises, blinker.rises])
                break
        else:
            pooled.append(blinker)
    return pooled


def possible_lamps(blinkers: list[Blinker], frame_period_s: float) -> list[Blinker]:
    """Those that flash about as often and as clearly as any, the clearest first."""
    likely = [b for b in blinkers if not _is_status_light(b, frame_period_s)] or blinkers
    most = max((len(blinker.rises) for blinker in likely), default=0)
    likely = [blinker for blinker in likely if 2 * len(blinker.rises) > most]
    likely.sort(key=lambda blinker: -blinker.step * len(blinker.rises))
    rivals = [blinker for blinker in likely[1:] if len(blinker.rises) >= MIN_RIVAL_FLASHES]
    return likely[:1] + [b for b in rivals if b.step >= MIN_RIVAL_SHARE * likely[0].step]


def _without_flicker(thumbnails: Luma) -> Luma | None:
    """Scaled to one brightness, if the room's light changes from each frame to the next."""
    means = thumbnails[:, ::2, ::2].mean(axis=(1, 2)) + 1
    gains = np.median(means) / means
    if np.median(np.abs(np.diff(gains))) < MIN_FLICKER:
        return None
    return np.stack(
        [cv2.convertScaleAbs(t, alpha=g) for t, g in zip(thumbnails, gains, strict=True)]
    )


def _ground_tile(steadied: Luma, column: int, row: int) -> tuple[int, int]:
    """The steady tile whose level is nearest to that of the given one while it is dark."""
    count, height, width = steadied.shape
    tiles = steadied.reshape(count, height // 2, 2, width // 2, 2).sum(axis=(2, 4), dtype=np.int16)
    dark = np.quantile(tiles[:, row, column], 1 - MAX_LIT_SHARE)
    best_row, best_column = divmod(int(np.abs(tiles - int(dark)).max(axis=0).argmin()), width // 2)
    return best_column, best_row


def _flashes(thumbnails: Luma) -> tuple[Ints, Ints, Floats]:
    """Frame, flat block index and step of each time that a block came on like a lamp."""
    luma = thumbnails.reshape(len(thumbnails), -1)
    rises, falls, noise = _changes(luma)
    # `rises[t]` leads from frame t, the last dark one, to the next.
    dark, blocks = np.divmod(np.flatnonzero(rises[2:-3] > 0), luma.shape[1])
    dark += 2
    steps = np.maximum(luma[dark + 1, blocks], luma[dark + 2, blocks]).astype(float)
    steps -= luma[dark, blocks]
    brightened, darkened = (_most_nearby(change, thumbnails.shape[2]) for change in (rises, falls))
    unrest = [brightened[dark + lag, blocks] for lag in (-2, -1, 2, 3)]
    unrest += [darkened[dark + lag, blocks] for lag in (-2, -1, 0)]
    low, high = luma.min(axis=0), luma.max(axis=0)
    lit_share = (luma[::7] > low + (high - low) // 2).mean(axis=0)
    goes_out = falls.max(axis=0) > 0
    flash = (steps / QUIET_RATIO > np.max(unrest, axis=0)) & (steps / 2 > noise[blocks])
    flash &= steps >= MIN_SHARE_OF_RANGE * (high - low)[blocks]
    flash &= (goes_out & (lit_share < MAX_LIT_SHARE))[blocks]
    return dark[flash] + 1, blocks[flash], steps[flash]


def _changes(luma: Luma) -> tuple[Luma, Luma, Luma]:
    """By how much more than its noise each block rises and falls, and that noise."""
    rises = np.asarray(cv2.subtract(luma[1:], luma[:-1]), np.uint8)
    falls = np.asarray(cv2.subtract(luma[:-1], luma[1:]), np.uint8)
    some = np.linspace(0, len(rises) - 1, 31).astype(int)
    usual = np.sort((rises[some] | falls[some]).astype(np.int16), axis=0)[len(some) // 2]
    noise = np.minimum(NOISE_FLOOR + NOISE_FACTOR * usual, 255).astype(np.uint8)
    for change in (rises, falls):
        np.maximum(change, noise, out=change)
        change -= noise
    return rises, falls, noise


def _most_nearby(changes: Luma, width: int) -> Luma:
    side = max(MIN_NEIGHBOURHOOD, int(NEIGHBOURHOOD_SHARE * width)) | 1
    square = np.ones((side, side), np.uint8)
    most = cv2.dilate(changes.reshape(-1, width), square)
    return np.asarray(most, np.uint8).reshape(changes.shape)


def _box(strength: Floats, row: int, column: int) -> Box:
    """Around the blocks that touch this one and flash at least a third as strongly."""
    strong = (strength >= strength[row, column] / 3).astype(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(strong)
    left, top, width, height = (stats[labels[row, column], :4] * THUMBNAIL_STEP_PX).tolist()
    return left, top, left + width, top + height


def _is_status_light(blinker: Blinker, frame_period_s: float) -> bool:
    intervals = np.diff(np.sort(blinker.rises))
    if len(intervals) < 4:
        return False
    usual = np.median(intervals)
    even = np.mean(np.abs(intervals - usual) <= 1) > 0.7
    return bool(even and usual * frame_period_s < STATUS_LIGHT_PERIOD_S)
