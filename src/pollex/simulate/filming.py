"""A camcorder: from the light of the scene to the luma on its tape.

Light passes the lens (blur, bloom), the exposure, the BT.709 curve with a knee, sharpening,
clipping, noise and the codec. Only the parts of a frame that differ from the last are drawn.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.simulate import dv, scene
from pollex.simulate.dv import HEIGHT, TILE, WIDTH
from pollex.simulate.optics import aim
from pollex.simulate.scenario import Camcorder, Look, Scenario

Levels = NDArray[np.float32]

BLACK, WHITE = 16.0, 235.0
KNEE, KNEE_SLOPE = 0.9, 0.3  # of the signal, on which white is 1
RED_SHARE = 0.299  # of DV's luma
MARGIN_PX = 4  # drawn around each box, for the sharpening
STILL_PX = 0.6  # a cut-out is drawn anew when it has moved this far; the marker always is
STILL_LEVELS = 0.25  # a tile that changes less than this is kept
FIRST_TIMECODE = 1234  # the tape has been used before


class Action(Protocol):
    """What is filmed: a `thumb.Performance` or a `thumb.Recorded` path."""

    @property
    def duration_s(self) -> float: ...
    @property
    def pulse_s(self) -> Floats: ...
    def position_mm(self, time_s: Floats) -> Floats: ...


@dataclass(frozen=True)
class Footage:
    """The truth about each of the n fields in one camera's file."""

    time_s: Floats  # (n,) the middle of the exposure, on camera 1's clock
    marker_px: Floats  # (n, 2) its centre, or that of a dome's base; NaN during `hidden_s`
    radius_px: Floats  # (n,) across
    lit: Floats  # (n,) share of the exposure for which the lamp shone
    lamp_px: Floats  # (2,)


def film(
    path: Path, scenario: Scenario, camera: Camcorder, action: Action, rng: np.random.Generator
) -> Footage:
    """Write one camera's video, and return what it truly shows.

    Parameters
    ----------
    path
        Its suffix chooses the format: DV for .dv, .avi and .mov, interlaced H.264 for .mp4.
    scenario
        Gives the scene: its `look`, the marker's size, and the lamp.
    camera
        Where the camera stands, its clock and its faults.
    action
        The marker's path and the flashes.
    rng
        For the noise.
    """
    count = int((action.duration_s - camera.clock.start_s) * dv.FRAME_RATE)
    kept = np.setdiff1d(np.arange(count), camera.dropped_frames)
    view = _View(scenario, camera, action, field_times_s(camera, kept))
    pictures = with_noise(view.frames(), camera.noise, rng)
    dv.write_pictures(path, pictures, FIRST_TIMECODE + kept if camera.timecode else None)
    return Footage(
        time_s=view.time_s,
        marker_px=np.where(view.marker.shown[:, None], view.marker.centre_px, np.nan),
        radius_px=view.marker.radii_px[:, 0],
        lit=view.lit,
        lamp_px=aim(camera).project(np.array(scenario.lamp_mm)),
    )


def field_times_s(camera: Camcorder, frames: Ints) -> Floats:
    """(2n,) the middle of each field's exposure, on camera 1's clock."""
    own_s = (frames[:, None] + np.array([0, 0.5])).ravel() / dv.FRAME_RATE
    return camera.clock.start_s + own_s / camera.clock.rate


def empty_room(scenario: Scenario, camera: Camcorder) -> Levels:
    """(576, 720) the luma of the scene without the hand, free of noise."""
    light, levels = scene.room_light(scenario, aim(camera)), np.empty((HEIGHT, WIDTH), np.float32)
    for first_row in (0, 1):
        levels[first_row::2] = _develop(_signal(light[first_row::2], scenario.look), scenario.look)
    return levels


def expose(levels: NDArray, noise: float, rng: np.random.Generator) -> Luma:
    """Add the sensor's noise, and round to the levels that DV allows."""
    return _round(levels + noise * rng.standard_normal(levels.shape, dtype=np.float32))


class _View:
    """What one camera sees in each field. A box is left, top, right, bottom in pixels."""

    def __init__(
        self, scenario: Scenario, camera: Camcorder, action: Action, time_s: Floats
    ) -> None:
        lens, half_s = aim(camera), camera.exposure_s / 2
        xyz_mm = action.position_mm(time_s + half_s * np.array([[-1], [0], [1]]))
        shown = np.ones(len(time_s), bool)
        for start_s, end_s in camera.hidden_s:
            shown[(time_s >= start_s) & (time_s <= end_s)] = False
        self.look, self.time_s = scenario.look, time_s
        self.room, self.lamp = scene.room_light(scenario, lens), scene.lamp_light(scenario, lens)
        self.marker = scene.see_marker(scenario, lens, xyz_mm, shown)
        hand = scene.see_hand(lens, xyz_mm) if self.look.hand else []
        arm = [scene.see_arm(lens, time_s, scenario.arm_s)] if scenario.arm_s else []
        self.behind, self.in_front = list(map(_Held, hand)), list(map(_Held, arm))
        lit_s = [
            _lit_until_s(time_s + s, action.pulse_s, scenario.flash_s) for s in (-half_s, half_s)
        ]
        self.lit = ((lit_s[1] - lit_s[0]) / camera.exposure_s).round(6)
        self.gain = self._exposure_gain()

    def frames(self) -> Iterator[tuple[Levels, Bools]]:
        """Each frame's luma without noise, and (36, 45) its tiles that have changed."""
        levels = np.zeros((HEIGHT, WIDTH), np.float32)
        for frame, boxes in enumerate(self._changed_boxes()):
            changed = np.zeros((dv.TILES_DOWN, dv.TILES_ACROSS), bool)
            for left, top, right, bottom in _merged(boxes):
                old = levels[top:bottom, left:right]
                new = np.empty_like(old)
                for field in (2 * frame, 2 * frame + 1):  # the earlier has the odd rows
                    new[1 - field % 2 :: 2] = self._field(field, left, top, right, bottom)
                differs = dv.as_tiles(abs(new - old) > STILL_LEVELS).any(axis=(2, 3))
                dv.as_tiles(old)[differs] = dv.as_tiles(new)[differs]
                changed[top // TILE : bottom // TILE, left // TILE : right // TILE] |= differs
            yield levels, changed

    def _exposure_gain(self) -> Floats:
        """Auto-exposure follows the picture's mean light with a lag."""
        gain = np.ones(len(self.lit))
        if self.look.auto_exposure_s:
            brighter = 1 + self.lit * (self.look.flash + self.lamp.mean() / self.room.mean())
            rate = 1 - np.exp(-0.5 / dv.FRAME_RATE / self.look.auto_exposure_s)
            for field in range(1, len(gain)):
                gain[field] = gain[field - 1] + rate * (1 / brighter[field - 1] - gain[field - 1])
        return gain.round(2)  # in steps, as an iris moves

    def _changed_boxes(self) -> Ints:
        """(frames, k, 4) boxes of whole tiles, some empty, that hold all that changes."""

        def where_changed(state: NDArray, box: NDArray) -> Floats:
            """A frame's box covers both of its fields, and both of the frame before."""
            state, boxes = state.reshape(-1, 2), np.broadcast_to(box, (len(self.lit), 4))
            boxes = np.concatenate([boxes, np.roll(boxes, 2, axis=0)], axis=1).reshape(-1, 4, 4)
            both = np.hstack([boxes[..., :2].min(axis=1) - 2, boxes[..., 2:].max(axis=1) + 2])
            return both * (np.diff(state, axis=0, prepend=np.nan) != 0).any(axis=1, keepdims=True)

        centre_px, reach_px = self.marker.centre_px, self.marker.reach_px
        left, top, width, height = cv2.boundingRect((self.lamp > 1e-4).astype(np.uint8))
        whole = np.array([0, 0, WIDTH, HEIGHT])
        boxes = np.stack(
            [
                where_changed(self.gain * (1 + self.look.flash * self.lit), whole),
                where_changed(self.lit, np.array([left, top, left + width, top + height])),
                *(where_changed(held.field, held.box) for held in self.behind + self.in_front),
                where_changed(self.time_s, np.hstack([centre_px - reach_px, centre_px + reach_px])),
            ],
            axis=1,
        )
        tiles = np.dstack([np.floor(boxes[..., :2] / TILE), np.ceil(boxes[..., 2:] / TILE)])
        return (TILE * tiles).clip(0, [WIDTH, HEIGHT] * 2).astype(int)

    def _field(self, field: int, left: int, top: int, right: int, bottom: int) -> Levels:
        """The luma of this field's rows in a box."""
        x0, y0 = max(left - MARGIN_PX, 0), max(top - MARGIN_PX, 0) + 1 - field % 2
        window = np.s_[y0 : bottom + MARGIN_PX : 2, x0 : right + MARGIN_PX]
        light = self.room[window].copy()
        for held in self.behind:
            held.cover(light, field, x0, y0)
        self._add_marker(light, field, x0, y0)
        for held in self.in_front:
            held.cover(light, field, x0, y0)
        lit, gain = float(self.lit[field]), float(self.gain[field])
        light *= gain * (1 + self.look.flash * lit)
        if not lit:
            signal = _signal(light, self.look)
        elif self.look.red_lamp:  # all its light is in the red channel, which clips by itself
            red = _signal(light + gain * lit / RED_SHARE * self.lamp[window], self.look)
            signal = RED_SHARE * red.clip(max=1.09) + (1 - RED_SHARE) * _signal(light, self.look)
        else:
            signal = _signal(light + gain * lit * self.lamp[window], self.look)
        rows = slice((top - y0 + 1) // 2, (bottom - y0 + 1) // 2)
        return _develop(signal, self.look)[rows, left - x0 : right - x0]

    def _add_marker(self, light: Levels, field: int, x0: int, y0: int) -> None:
        """`light` has every second row from the pixel (x0, y0) on."""
        (x, y), (across, down) = self.marker.centre_px[field], self.marker.reach_px[field]
        left, right = max(int(x - across) - x0, 0), min(int(x + across) + 1 - x0, light.shape[1])
        top, bottom = max(int(y - down - y0) // 2, 0), min(int(y + down - y0) // 2 + 1, len(light))
        if left < right and top < bottom:
            x_px, y_px = x0 + np.arange(left, right), y0 + np.arange(2 * top, 2 * bottom)
            _cover(light[top:bottom, left:right], self.marker.paint(field, x_px, y_px)[::2])


class _Held:
    """A cut-out that stays where it was drawn until it has moved by `STILL_PX`."""

    def __init__(self, cutout: scene.Cutout) -> None:
        corners_px = cutout.corners_px()
        self.cutout = cutout
        self.field = np.zeros(len(corners_px), int)  # in which it was last drawn
        for field in range(1, len(corners_px)):
            last = self.field[field - 1]
            moved = abs(corners_px[field] - corners_px[last]).max() > STILL_PX
            self.field[field] = field if moved else last
        blur_px = abs(cutout.streak_px) / 2
        box = np.hstack([corners_px.min(axis=1) - blur_px, corners_px.max(axis=1) + blur_px])
        self.box = box[self.field]

    def cover(self, light: Levels, field: int, x0: int, y0: int) -> None:
        """Lay it over `light`, which has every second row from the pixel (x0, y0) on."""
        first, last = ((self.box[field].reshape(2, 2) - (x0, y0)) / (1, 2)).clip(0).astype(int)
        part = light[first[1] : last[1], first[0] : last[0]]
        if part.size:
            affine = self.cutout.affine[self.field[field]].copy()
            affine[:, 2] -= (x0 + first[0], y0 + 2 * first[1])
            seen = cv2.warpAffine(self.cutout.texels, affine / [[1], [2]], part.shape[::-1])
            across, down = abs(self.cutout.streak_px[self.field[field]]) // (2, 4) * 2 + 1
            _cover(part, cv2.blur(seen, (int(across), int(down))) if across * down > 1 else seen)


def _cover(light: Levels, cutout: NDArray) -> None:
    light *= 1 - cutout[..., 1]
    light += cutout[..., 0]


def _lit_until_s(time_s: Floats, pulse_s: Floats, flash_s: float) -> Floats:
    """For how long the lamp has shone by each time."""
    begun = np.searchsorted(pulse_s, time_s)
    latest_s = np.append(-np.inf, pulse_s)[begun]
    return (begun - 1) * flash_s + np.minimum(time_s - latest_s, flash_s)


def _merged(boxes: Ints) -> list[list[int]]:
    """The boxes that are not empty, with those that overlap joined, so that none is drawn twice."""
    merged: list[list[int]] = []
    for box in boxes.tolist():
        if box[0] < box[2] and box[1] < box[3]:
            for other in [m for m in merged if _overlap(box, m)]:
                merged.remove(other)
                box = [*map(min, box[:2], other[:2]), *map(max, box[2:], other[2:])]
            merged.append(box)
    return merged


def _overlap(a: list[int], b: list[int]) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _signal(light: Levels, look: Look) -> Levels:
    """ITU-R BT.709's transfer curve, with the knee by which a camcorder keeps highlights."""
    if not look.gamma:
        return light
    curve = np.where(light < 0.018, 4.5 * light, 1.099 * np.maximum(light, 0.018) ** 0.45 - 0.099)
    return np.minimum(curve, KNEE + KNEE_SLOPE * (curve - KNEE))


def _develop(signal: Levels, look: Look) -> Levels:
    """One field's luma: sharpened, and clipped at 109% of white."""
    if look.sharpening:
        soft = cv2.GaussianBlur(signal, (5, 3), 1.3, sigmaY=0.6)
        signal = np.asarray(cv2.addWeighted(signal, 1 + look.sharpening, soft, -look.sharpening, 0))
    return np.minimum(BLACK + (WHITE - BLACK) * signal, 254)


def with_noise(
    frames: Iterator[tuple[Levels, Bools]], noise: float, rng: np.random.Generator
) -> Iterator[dv.Picture]:
    """A few noisy copies of the picture take turns; a changed tile gets new noise in each."""
    grains = noise * rng.standard_normal((2000, TILE, TILE), dtype=np.float32)
    copies = np.zeros((dv.COPIES, HEIGHT, WIDTH), np.uint8)
    stale = np.ones((dv.COPIES, dv.TILES_DOWN, dv.TILES_ACROSS), bool)
    copy = 0
    for levels, changed in frames:
        # Never the same copy twice running: that would be a capture's repeated frame.
        copy = (copy + int(rng.integers(1, dv.COPIES))) % dv.COPIES
        stale |= changed
        tiles = dv.as_tiles(levels)[stale[copy]]
        tiles += grains[rng.integers(len(grains), size=len(tiles))]
        dv.as_tiles(copies[copy])[stale[copy]] = _round(tiles)
        yield dv.Picture(copies[copy], copy, np.flatnonzero(stale[copy]))
        stale[copy] = False


def _round(levels: NDArray) -> Luma:
    return np.rint(levels).clip(1, 254).astype(np.uint8)
