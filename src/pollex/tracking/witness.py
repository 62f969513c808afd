"""What the marker's own motion tells about the video: its field order, and repeated frames."""

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.video.source import FieldOrder

MIN_SPEED_PX = 1.5  # for each frame
SAME_PX, CLEAR_STEP_PX = 0.15, 1.0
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
    """Frames that show the one before again in mid-move. A lossy codec hides that in the bytes."""
    steps = np.diff(centres_px, axis=0, prepend=np.nan, append=np.nan)
    same = np.abs(steps[:-1]).max(axis=(1, 2)) < SAME_PX
    combed = np.hypot(*(centres_px[:, 0] - centres_px[:, 1]).T) > CLEAR_STEP_PX
    into, onward = np.roll(steps[:-1, 0], 1, axis=0), steps[1:, 0]
    fast = np.minimum(np.hypot(*into.T), np.hypot(*onward.T)) > CLEAR_STEP_PX
    return same & (combed | (fast & ((into * onward).sum(axis=1) > 0)))
