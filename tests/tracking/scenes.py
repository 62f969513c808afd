"""Small drawn scenes with known truth, served from memory as a video source."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from pollex.config.tracking import ViewSettings
from pollex.tracking.pixels import Hints
from pollex.tracking.scanning import scan_video
from pollex.tracking.survey import Target
from pollex.video.batches import DecodedBatch, block_means
from pollex.video.source import Timing, VideoInfo

RESTS = np.array([[50.3, 84.6], [84.8, 46.2], [118.1, 88.9]])
FLASHES_S = np.array([0.513, 2.122, 3.547, 5.264, 6.891])
MOVE_STARTS_S, VISITS = FLASHES_S + 0.4, [0, 1, 2, 0, 2, 1]
LAMP_PX = (160.0, 24.0)


def thumb_path(time_s, move_s=0.4):
    """(..., 2) minimum-jerk moves between three rests, with a slow sway."""
    time_s = np.asarray(time_s)[..., None]
    place = RESTS[0] + 0.8 * np.sin(time_s * np.array([0.9, 1.3]))
    for start_s, step in zip(MOVE_STARTS_S, np.diff(RESTS[VISITS], axis=0), strict=True):
        u = np.clip((time_s - start_s) / move_s, 0, 1)
        place = place + step * u**3 * (10 - 15 * u + 6 * u**2)
    return place


def fixed_at(x, y):
    return lambda time_s: np.broadcast_to([x, y], (*np.shape(time_s), 2))


def beside(right_px, below_px):
    return lambda time_s: thumb_path(time_s) + np.array([right_px, below_px])


def during(time_s, spans):
    return np.any([(time_s >= start) & (time_s < end) for start, end in spans], axis=0)


@dataclass(frozen=True)
class Disc:
    path: Callable = thumb_path
    radius: float = 5.5
    level: float = 220.0
    hidden_s: tuple = ()
    edge: float = 0.55
    aspect: float = 1.09  # height over width


@dataclass(frozen=True)
class Set:
    """Discs are painted in order: `behind`, the thumb, the marker, `in_front`, the lamp."""

    marker: Disc | None = Disc()
    thumb: Disc | None = Disc(radius=13, level=88)
    behind: tuple = ()
    in_front: tuple = ()
    lamp: Disc | None = Disc(fixed_at(*LAMP_PX), radius=5, level=210)
    flashes_s: tuple = tuple(FLASHES_S)
    flash_s: float = 0.2
    exposure_s: float = 0.008
    gain: Callable = np.ones_like
    noise: float = 2.0
    inverted: bool = False
    frame_period_s: float = 0.04
    duration_s: float = 8.0
    order: str = "bottom_first"
    claimed_order: str | None = None
    damage: tuple = ()  # (first frame, last frame, x, y)
    size_px: tuple = (192, 128)
    seed: int = 0

    def lit(self, time_s):
        since = time_s[:, None] - np.array(self.flashes_s)
        half = self.exposure_s / 2
        until = np.clip(since + half, 0, self.flash_s) - np.clip(since - half, 0, self.flash_s)
        return until.sum(axis=1) / self.exposure_s

    def frames(self):
        rng, (width, height) = np.random.default_rng(self.seed), self.size_px
        room = cv2.resize(rng.uniform(30, 80, (4, 5)), (width, height), None, 0, 0, cv2.INTER_CUBIC)
        room += cv2.GaussianBlur(rng.normal(0, 20, (height, width)), (0, 0), 1.6)
        starts_s = np.arange(round(self.duration_s / self.frame_period_s)) * self.frame_period_s
        luma = np.empty((len(starts_s), height, width), np.uint8)
        lags = {"bottom_first": (0.5, 0), "top_first": (0, 0.5), "progressive": (0, 0)}
        grain = (self.noise * rng.standard_normal((height // 2, width + 999))).astype(np.float32)
        for parity, lag in enumerate(lags[self.order]):
            time_s = starts_s + lag * self.frame_period_s
            fields = np.repeat(room[None, parity::2].astype(np.float32), len(time_s), axis=0)
            for disc in (*self.behind, self.thumb, self.marker, *self.in_front):
                if disc:
                    self._paint(fields, parity, time_s, disc, 1.0 - during(time_s, disc.hidden_s))
            if self.lamp:
                self._paint(fields, parity, time_s, self.lamp, self.lit(time_s))
            fields *= self.gain(time_s).astype(np.float32)[:, None, None]
            for rows, shift in zip(fields, rng.integers(999, size=len(fields)), strict=True):
                rows += grain[:, shift : shift + width] + 0.5
            luma[:, parity::2] = fields.clip(1, 250)
        return ~luma if self.inverted else luma

    def _paint(self, fields, parity, time_s, disc, opacity):
        moments = (np.arange(9) - 4) / 9 * self.exposure_s
        paths = disc.path(time_s[:, None] + moments).astype(np.float32)
        reach = disc.radius + 8 * disc.edge
        for rows, path, share in zip(fields, paths, opacity * np.ones(len(fields)), strict=True):
            if share == 0:
                continue
            path = path if abs(path[0] - path[-1]).max() > 0.3 else path[4:5]
            left, top = (np.maximum(path.min(axis=0) - reach, 0) // (1, 2)).astype(int)
            right, bottom = (np.maximum(path.max(axis=0) + reach + 2, 0) // (1, 2)).astype(int)
            patch = rows[top:bottom, left:right]
            x = np.arange(left, left + patch.shape[1], dtype=np.float32) - path[:, :1]
            y = 2 * np.arange(top, top + patch.shape[0], dtype=np.float32) + parity - path[:, 1:]
            distance = np.sqrt((disc.aspect * x[:, None]) ** 2 + y[:, :, None] ** 2)
            cover = 0.5 - 0.5 * np.tanh((distance - disc.radius) / (2 * disc.edge)).mean(axis=0)
            patch += share * cover * (disc.level - patch)

    def scan(self, order_by_hand=False, **view):
        target = Target(Hints(**dict(ViewSettings(**view))), self.inverted, "tracking.cam1")
        return scan_video(MemoryVideo(self), target, order_by_hand=order_by_hand)

    def errors_px(self, scan):
        """(n,) distance of each field's first candidate from the marker."""
        return np.hypot(*(scan.candidates_px[:, 0] - self.marker.path(scan.time_s)).T)


@dataclass(frozen=True)
class DamagedBatch(DecodedBatch):
    damage: tuple

    def tiles(self, which, columns, rows):
        luma, damaged = super().tiles(which, columns, rows)
        frames = self.frames[which]
        for first, last, x, y in self.damage:
            damaged |= (
                (frames >= first) & (frames <= last) & (columns == x // 16) & (rows == y // 16)
            )
        return luma, damaged


class MemoryVideo:
    def __init__(self, scene, batch_frames=128):
        self.luma, self.scene, self.batch_frames = scene.frames(), scene, batch_frames
        order = scene.claimed_order or scene.order
        self.info = VideoInfo("drawn", scene.size_px, scene.frame_period_s, order, len(self.luma))

    def batches(self, frames=None):
        frames = np.arange(len(self.luma)) if frames is None else frames
        for start in range(0, len(frames), self.batch_frames):
            some = frames[start : start + self.batch_frames]
            means = np.array([block_means(picture) for picture in self.luma[some]])
            yield DamagedBatch(some, means, self.luma[some], self.info.size_px, self.scene.damage)

    def pictures(self, frames):
        return ((frame, self.luma[frame]) for frame in frames)

    def key_frames(self):
        return np.arange(len(self.luma))

    def timing(self):
        count = len(self.luma)
        time_s = np.arange(count) * self.info.frame_period_s
        return Timing(
            time_s, np.ones(count, bool), np.zeros(0, int), False, (), self.info.frame_period_s
        )
