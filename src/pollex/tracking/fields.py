"""What the marker's own motion tells about the video: its field order, and repeated frames."""

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.video.source import FieldOrder

MIN_SPEED_PX = 1.5  # for each frame; ten times what centres err by
SAME_SHARE = 0.05  # of the steps around a repeated frame
MIN_MOVING_FRAMES = 5
MIN_AGREEMENT = 0.7
# How long after the bottom field the top one is exposed, in frames.
LAGS: dict[FieldOrder, float] = {"bottom_first": 0.5, "top_first": -0.5, "progressive": 0.0}


def order_by_motion(centres_px: Floats) -> FieldOrder | None:
    """From (frames, 2, 2) centres in the top and bottom field; None if the motion does not tell."""
    middles = centres_px.mean(axis=1)
    velocity = (middles[2:] - middles[:-2]) / 2
    lead = centres_px[1:-1, 0] - centres_px[1:-1, 1]
    squared = (velocity**2).sum(axis=1)
    moving = (squared > MIN_SPEED_PX**2) & np.isfinite(lead[:, 0])
    if moving.sum() < MIN_MOVING_FRAMES:
        return None
    lags = (lead * velocity).sum(axis=1)[moving] / squared[moving]
    votes = np.abs(lags[:, None] - np.array(list(LAGS.values()))).argmin(axis=1)
    shares = np.bincount(votes) / len(votes)
    return list(LAGS)[shares.argmax()] if shares.max() >= MIN_AGREEMENT else None


def repeated_frames(centres_px: Floats) -> Bools:
    """Frames in which the marker stands still in mid-move, as no hand can.

    They show the frame before again, which a lossy codec hides in the bytes. `centres_px` is
    (frames, 2, 2), as for `order_by_motion`.
    """
    steps = np.diff(centres_px.mean(axis=1) @ (1, 1j), prepend=[np.nan] * 2, append=np.nan)
    before, own, after = steps[:-2], steps[1:-1], steps[2:]
    speed = np.minimum(np.abs(before), np.abs(after))
    onwards = (before * after.conj()).real > 0
    return onwards & (speed > MIN_SPEED_PX) & (np.abs(own) < SAME_SHARE * speed)
