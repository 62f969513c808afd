"""What one camcorder records of a run: the marker and the lamp, over a dim and still scene."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pollex.arrays import Floats, Ints, Luma
from pollex.simulate import dv
from pollex.simulate.dv import TILE
from pollex.simulate.optics import Lens, aim
from pollex.simulate.scenario import Camcorder, Scenario
from pollex.simulate.thumb import Performance

Levels = NDArray[np.float32]

GROUND_LEVEL, LAMP_LEVEL, REFLECTION_LEVEL = 50.0, 240.0, 215.0
LAMP_RADIUS_MM, REFLECTION_RADIUS_MM = 3.5, 1.6
EDGE_PX = 4.0  # width of a blurred edge
BLUR_STEP_PX = 1.0  # a streak is drawn as discs that are at most this far apart
BACKDROPS = 12
FRAMES_IN_BATCH = 150
FIRST_TIMECODE = 1234  # the tape has been used before


@dataclass(frozen=True)
class Disc:
    """A round thing in each of n fields, two to a frame."""

    level: float
    opacity: Floats  # (n,) share of the exposure for which it shows
    centre_px: Floats  # (n, 2) at the middle of the exposure
    streak_px: Floats  # (n, 2) how far it moves during the exposure
    radii_px: Floats  # (n, 2)


def film(
    path: Path,
    scenario: Scenario,
    camera: Camcorder,
    performance: Performance,
    rng: np.random.Generator,
) -> None:
    """Write one camera's video of a run."""
    dv.write_video(path, _batches(scenario, camera, performance, rng))


def field_times_s(camera: Camcorder, frames: Ints) -> Floats:
    """(2n,) the middle of each field's exposure, on camera 1's clock."""
    own_s = (frames[:, None] + np.array([0, 0.5])).ravel() / dv.FRAME_RATE
    return camera.clock.start_s + own_s / camera.clock.rate


def expose(levels: NDArray, noise: float, rng: np.random.Generator) -> Luma:
    """Add the sensor's noise, and round to the levels that DV allows."""
    noisy = levels + noise * rng.standard_normal(levels.shape, dtype=np.float32)
    return np.rint(noisy).clip(1, 254).astype(np.uint8)


def _batches(
    scenario: Scenario, camera: Camcorder, performance: Performance, rng: np.random.Generator
) -> Iterator[dv.Frames]:
    lens = aim(camera)
    scene = _still_scene(scenario, lens, rng)
    backdrops = dv.Backdrops([expose(scene, camera.noise, rng) for _ in range(BACKDROPS)])
    scene_tiles = dv.to_tiles(scene)
    count = int((performance.duration_s - camera.clock.start_s) * dv.FRAME_RATE)
    kept = np.setdiff1d(np.arange(count), camera.dropped_frames)
    # Never the same backdrop twice running: that would be a capture's repeated frame.
    backdrop = np.cumsum(rng.integers(1, BACKDROPS, len(kept))) % BACKDROPS
    for first in range(0, len(kept), FRAMES_IN_BATCH):
        batch = slice(first, first + FRAMES_IN_BATCH)
        time_s = field_times_s(camera, kept[batch])
        discs = [
            _marker(scenario, camera, lens, performance, time_s),
            _lamp(scenario, camera, lens, performance, time_s),
        ]
        frame, tile, levels = _paint(scene_tiles, discs)
        changes = dv.Changes(frame, tile, expose(levels, camera.noise, rng))
        frames = backdrops.frames(backdrop[batch], changes)
        if camera.timecode:
            dv.stamp(frames, FIRST_TIMECODE + kept[batch])
        yield frames


def _still_scene(scenario: Scenario, lens: Lens, rng: np.random.Generator) -> Levels:
    blotches = rng.normal(GROUND_LEVEL, 6, (7, 9)).astype(np.float32)
    scene = np.asarray(cv2.resize(blotches, (dv.WIDTH, dv.HEIGHT), interpolation=cv2.INTER_CUBIC))
    y_px, x_px = np.ogrid[: dv.HEIGHT, : dv.WIDTH]
    for xyz_mm in np.array(scenario.reflections_mm):
        x, y = lens.project(xyz_mm)
        across, down = REFLECTION_RADIUS_MM * lens.px_per_mm(xyz_mm)
        scene += (REFLECTION_LEVEL - scene) * _cover(x_px - x, y_px - y, across, down)
    return scene.astype(np.float32)


def _marker(
    scenario: Scenario, camera: Camcorder, lens: Lens, performance: Performance, time_s: Floats
) -> Disc:
    xyz_mm = performance.position_mm(time_s + camera.exposure_s * np.array([[-0.5], [0], [0.5]]))
    opening_px, centre_px, closing_px = lens.project(xyz_mm)
    opacity = np.ones(len(time_s))
    for start_s, end_s in camera.hidden_s:
        opacity[(time_s >= start_s) & (time_s <= end_s)] = 0
    radii_px = scenario.marker_mm / 2 * lens.px_per_mm(xyz_mm[1])
    return Disc(scenario.marker_level, opacity, centre_px, closing_px - opening_px, radii_px)


def _lamp(
    scenario: Scenario, camera: Camcorder, lens: Lens, performance: Performance, time_s: Floats
) -> Disc:
    since_s = time_s[:, None] - performance.pulse_s
    lit_until_opening_s = np.clip(since_s - camera.exposure_s / 2, 0, scenario.flash_s)
    lit_until_closing_s = np.clip(since_s + camera.exposure_s / 2, 0, scenario.flash_s)
    opacity = (lit_until_closing_s - lit_until_opening_s).sum(axis=1) / camera.exposure_s
    xyz_mm = np.tile(scenario.lamp_mm, (len(time_s), 1))
    radii_px = LAMP_RADIUS_MM * lens.px_per_mm(xyz_mm)
    return Disc(LAMP_LEVEL, opacity, lens.project(xyz_mm), np.zeros_like(radii_px), radii_px)


def _paint(scene_tiles: Levels, discs: list[Disc]) -> tuple[Ints, Ints, Levels]:
    """The frame, tile and (16, 16) levels of each tile that a disc touches."""
    touches = [_touched_tiles(disc) for disc in discs]
    keys = [field // 2 * len(scene_tiles) + tile for field, tile in touches]
    changed = np.unique(np.concatenate(keys))
    frames, tiles = np.divmod(changed, len(scene_tiles))
    levels = scene_tiles[tiles]
    for disc, (field, tile), key in zip(discs, touches, keys, strict=True):
        rows = (np.searchsorted(changed, key)[:, None], _rows_in_tile(field))
        levels[rows] += (disc.level - levels[rows]) * _smear(disc, field, tile)
    return frames, tiles, levels


def _rows_in_tile(field: Ints) -> Ints:
    """(n, 8): the earlier field has the odd rows."""
    return np.arange(0, TILE, 2) + (1 - field[:, None] % 2)


def _touched_tiles(disc: Disc) -> tuple[Ints, Ints]:
    """Each pair of a field and a tile in which the disc shows."""
    reach_px = disc.radii_px + np.abs(disc.streak_px) / 2 + EDGE_PX
    first = ((disc.centre_px - reach_px) // TILE).astype(int)
    last = ((disc.centre_px + reach_px) // TILE).astype(int)
    span = max((last - first).max() + 1, 0)  # far outside the picture, the lens model folds over
    cells = first[:, None] + np.indices((span, span)).reshape(2, -1).T  # (n, span², column and row)
    inside = (cells <= last[:, None]) & (cells >= 0) & (cells < (dv.TILES_ACROSS, dv.TILES_DOWN))
    field, cell = np.nonzero(inside.all(axis=2) & (disc.opacity[:, None] > 0))
    return field, cells[field, cell] @ (1, dv.TILES_ACROSS)


def _smear(disc: Disc, field: Ints, tile: Ints) -> Floats:
    """(m, 8, 16) the share of the exposure for which the disc covers each pixel."""
    row, column = np.divmod(tile, dv.TILES_ACROSS)
    x_px = (TILE * column - disc.centre_px[field, 0])[:, None, None] + np.arange(TILE)
    y_px = ((TILE * row - disc.centre_px[field, 1])[:, None] + _rows_in_tile(field))[..., None]
    streak_px = disc.streak_px[field, :, None, None]
    radii_px = disc.radii_px[field, :, None, None]
    steps = 1 + (np.linalg.norm(streak_px, axis=1, keepdims=True) // BLUR_STEP_PX).astype(int)
    total = np.zeros((len(field), TILE // 2, TILE))
    for step in range(steps.max(initial=0)):
        at = steps.ravel() > step
        dx, dy = (streak_px[at] * ((step + 0.5) / steps[at] - 0.5)).swapaxes(0, 1)
        total[at] += _cover(x_px[at] - dx, y_px[at] - dy, radii_px[at, 0], radii_px[at, 1])
    return total * disc.opacity[field, None, None] / steps[:, 0]


def _cover(x_px: Floats, y_px: Floats, across_px: Floats, down_px: Floats) -> Floats:
    """1 inside an ellipse around the origin, falling smoothly to 0 across its edge."""
    distance_px = np.sqrt(x_px**2 + (y_px * across_px / down_px) ** 2)
    depth = np.clip((across_px - distance_px) / EDGE_PX + 0.5, 0, 1)
    return depth * depth * (3 - 2 * depth)
