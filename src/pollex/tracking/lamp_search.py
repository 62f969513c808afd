"""Finding the lamp in thumbnails.

The marker's path makes pixels blink too. But a movement begins gently and darkens one place as it
brightens the next, while a lamp comes on at once, out of stillness, darkens nothing, and does so
again in the same place.
"""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.errors import PollexError
from pollex.tracking.lamp import Lamp
from pollex.tracking.pixels import Hints, in_boxes
from pollex.video.source import THUMBNAIL_STEP_PX, Box, VideoInfo

NOISE_FLOOR, NOISE_FACTOR = 2, 4  # luma, and times a block's median change from frame to frame
MIN_FLICKER = 0.015  # of the room's light, from frame to frame
NEIGHBOURHOOD_SHARE, MIN_NEIGHBOURHOOD = 1 / 8, 9  # of the width; in blocks
QUIET_RATIO = 5  # of a flash's step to any other change nearby
MIN_SHARE_OF_RANGE = 0.35  # a flash of one field may be split over two frames
MAX_LIT_SHARE = 0.8  # of the time; beyond it, a spot is being covered, not switched on
MOST_BLINKERS = 4
BOX_SHARES, COMPACT_PX = (1 / 3, 3 / 4), 40
MIN_RIVAL_FLASHES, MIN_RIVAL_SHARE = 3, 0.25  # the share is of the clearest one's step
STATUS_LIGHT_PERIOD_S = 2.2  # a camcorder's own light blinks this fast or faster, and evenly
REST_FRAMES = 5  # a marker that merely passes the lamp is near it for less
MOTION_LUMA = 20  # a block's change that is more than noise and drift


@dataclass(frozen=True)
class _Blinker:
    """Something that flashes in one place."""

    box_px: Box
    best_px: Floats  # (2,) the middle of the block that shows it best
    step: float  # luma of that block, lit less dark
    rises: Ints  # frames in which it came on


@dataclass
class LampSearch:
    """What flashes in the stretches of a video that were watched so far."""

    info: VideoInfo
    view: Hints
    section: str  # of the settings, for messages
    _blinkers: list[_Blinker] = field(default_factory=list)
    _changed_px: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    _stretches: int = 0

    def watch(self, frames: Ints, thumbnails: Luma, moving_px: Floats) -> None:
        """Add the (n, h, w) thumbnails of consecutive frames.

        `moving_px` (m, 3) is where moving spots have been: a resting marker that is hidden and
        uncovered again looks just like a lamp.
        """
        self._stretches += 1
        blocks_px = _block_centres_px(thumbnails.shape)
        if len(frames):
            changed = np.ptp(thumbnails, axis=0).ravel() > MOTION_LUMA
            self._changed_px = np.concatenate([self._changed_px, blocks_px[changed]])
        if self.view.lamp_px == "none" or self.view.lamp_levels or len(frames) < 7:
            return
        allowed = ~in_boxes(blocks_px, self.view.ignore_px)
        if self.view.lamp_px != "auto":
            allowed = in_boxes(blocks_px, [self.view.lamp_px], THUMBNAIL_STEP_PX / 2)
        for blinker in _find_blinkers(frames, thumbnails, allowed):
            for index, known in enumerate(self._blinkers):
                if in_boxes(blinker.best_px, [known.box_px], THUMBNAIL_STEP_PX):
                    self._blinkers[index] = replace(known, rises=np.r_[known.rises, blinker.rises])
                    break
            else:
                self._blinkers.append(blinker)
        reach_px = moving_px[:, 2] + THUMBNAIL_STEP_PX / 2
        self._blinkers = [
            blinker
            for blinker in self._blinkers
            if (np.hypot(*(moving_px[:, :2] - blinker.best_px).T) < reach_px).sum() < REST_FRAMES
        ]

    def is_settled(self) -> bool:
        """Whether more stretches would add nothing. A second blinker gets time to show itself."""
        if self.view.lamp_px == "none" or self.view.lamp_levels:
            return True
        steps = np.array([blinker.step for blinker in self._blinkers])
        alone = (
            np.sum(steps > MIN_RIVAL_SHARE * steps.max(initial=0)) == 1
            or self._stretches >= MIN_RIVAL_FLASHES
        )
        return bool(alone) and len(self._possible_lamps()) == 1

    def is_otherwise_still(self) -> bool:
        """Whether nothing changed in the picture but what flashes."""
        boxes = [blinker.box_px for blinker in self._blinkers]
        return bool(in_boxes(self._changed_px, boxes, THUMBNAIL_STEP_PX).all())

    def lamp(self) -> Lamp | None:
        """The one lamp, if any. A box that is set by hand is read even if it never flashed."""
        lamps = self._possible_lamps()
        if isinstance(self.view.lamp_px, tuple) and len(lamps) != 1:
            return Lamp.in_box(self.view.lamp_px, self.view.lamp_levels)
        if len(lamps) > 1:
            raise PollexError(
                f"{self.info.name}: two things flash at different times, in the boxes "
                f"{list(lamps[0].box_px)} and {list(lamps[1].box_px)}. "
                f"Give the lamp's box as {self.section}.lamp_px."
            )
        return (
            Lamp.found(lamps[0].box_px, lamps[0].best_px, lamps[0].step, self.info)
            if lamps
            else None
        )

    def _possible_lamps(self) -> list[_Blinker]:
        """Those that flash about as often and as clearly as any, the clearest first."""
        repeated = [blinker for blinker in self._blinkers if len(blinker.rises) > 1]
        likely = [b for b in repeated if not self._is_status_light(b)] or repeated
        most = max((len(blinker.rises) for blinker in likely), default=0)
        likely = [blinker for blinker in likely if 2 * len(blinker.rises) > most]
        likely.sort(key=lambda blinker: -blinker.step * len(blinker.rises))
        rivals = [blinker for blinker in likely[1:] if len(blinker.rises) >= MIN_RIVAL_FLASHES]
        return likely[:1] + [b for b in rivals if b.step >= MIN_RIVAL_SHARE * likely[0].step]

    def _is_status_light(self, blinker: _Blinker) -> bool:
        intervals = np.diff(np.sort(blinker.rises))
        if len(intervals) < 4:
            return False
        usual = np.median(intervals)
        even = np.mean(np.abs(intervals - usual) <= 1) > 0.7
        return bool(even and usual * self.info.frame_period_s < STATUS_LIGHT_PERIOD_S)


def _find_blinkers(numbers: Ints, thumbnails: Luma, allowed: Bools) -> list[_Blinker]:
    """The things that flash independently, in the blocks that are `allowed`."""
    frames, blocks, steps = _flashes(_without_flicker(thumbnails))
    if not len(frames):  # the lamp may light the whole picture, and was scaled away as flicker
        frames, blocks, steps = _flashes(thumbnails)
    keep, blocks_px = allowed[blocks], _block_centres_px(thumbnails.shape)
    blinkers: list[_Blinker] = []
    while keep.any() and len(blinkers) < MOST_BLINKERS:
        best = int(np.bincount(blocks[keep], steps[keep]).argmax())
        own = np.flatnonzero(keep & (blocks == best))
        own = own[np.diff(frames[own], prepend=-2) > 1]
        along = keep & np.isin(frames, frames[own, None] + np.arange(-1, 2))
        strength = np.bincount(blocks[along], steps[along], len(allowed))
        box_px = _box(strength.astype(float).reshape(thumbnails.shape[1:]), best)
        step = float(np.median(steps[own]))
        blinkers.append(_Blinker(box_px, blocks_px[best], step, numbers[frames[own]]))
        keep &= ~along & ~in_boxes(blocks_px[blocks], [box_px], THUMBNAIL_STEP_PX)
    return blinkers


def _without_flicker(thumbnails: Luma) -> Luma:
    """Scaled to one brightness, if the room's light changes from each frame to the next."""
    means = thumbnails[:, ::4, ::4].mean(axis=(1, 2)) + 1
    gains = np.median(means) / means
    if np.median(np.abs(np.diff(gains))) < MIN_FLICKER:
        return thumbnails
    return np.stack(
        [cv2.convertScaleAbs(t, alpha=g) for t, g in zip(thumbnails, gains, strict=True)]
    )


def _flashes(thumbnails: Luma) -> tuple[Ints, Ints, Floats]:
    """Frame, flat block index and step of each time that a block came on like a lamp."""
    luma, width = thumbnails.reshape(len(thumbnails), -1), thumbnails.shape[2]
    rises, falls, noise = _changes(luma)
    # `rises[t]` leads from frame t, the last dark one, to the next.
    dark, blocks = np.divmod(np.flatnonzero(rises[2:-3] > 0), luma.shape[1])
    dark += 2
    steps = np.maximum(luma[dark + 1, blocks], luma[dark + 2, blocks]).astype(float)
    steps -= luma[dark, blocks]
    square = np.ones((max(MIN_NEIGHBOURHOOD, int(NEIGHBOURHOOD_SHARE * width)) | 1,) * 2)
    brightened, darkened = (
        cv2.dilate(change.reshape(-1, width), square).reshape(change.shape)
        for change in (rises, falls)
    )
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


def _box(strength: Floats, block: int) -> Box:
    """Around the blocks that touch this one and flash nearly as strongly.

    A wide box may be the room that the lamp lights, and is drawn again more strictly.
    """
    for share in BOX_SHARES:
        strong = (strength >= share * strength.flat[block]).astype(np.uint8)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(strong)
        left, top, width, height = (stats[int(labels.flat[block]), :4] * THUMBNAIL_STEP_PX).tolist()
        if max(width, height) <= COMPACT_PX:
            break
    return left, top, left + width, top + height


def _block_centres_px(shape: tuple[int, ...]) -> Floats:
    """(h * w, 2) x and y of the middle of each block of (n, h, w) thumbnails."""
    rows, columns = np.indices(shape[1:]).reshape(2, -1)
    return (np.column_stack([columns, rows]) + 0.5) * THUMBNAIL_STEP_PX - 0.5
