"""From the sightings of one thing to measurements. A partly hidden marker has a biased centre."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Bools, Floats, Ints, true_spans
from pollex.tracking.appearance import Appearance
from pollex.tracking.centres import Sightings

SPREADS = 6.0  # robust standard deviations of the whole video
# Least tolerances, as shares of the radius, and what they gain for each pixel moved in a field.
LOBES_TOLERANCE, LOBES_PER_PX = 0.025, 0.02
OVAL_TOLERANCE, OVAL_PER_PX = 0.08, 0.04
BLUR_PER_PX = 0.1  # the most that the marker is drawn out along its way
SHOULDER_FIELDS, SHRINK_TOLERANCE = 3, 0.04
STREAK_AREA = 0.8  # least share of the marker's area that a streak covers
DOUBT = 5.0  # a single field's pull of so many standard deviations is half believed
GROUND_FIELDS, GROUND_REACH_PX = 4, 1.5  # neighbours each way that have the same ground


def is_sound(track: Sightings, turns: Ints, look: Appearance, *, progressive: bool) -> Bools:
    """Whether each sighting has the marker's whole outline, as blurred by its speed."""
    velocity = np.zeros_like(track["xy"])
    # Taken within each parity, so that it holds whichever field came first.
    for half in (turns % 2 == 0, turns % 2 == 1):
        velocity[half] = _velocity_px(track["xy"][half], turns[half] / (2 if progressive else 1))
    speed = np.hypot(*velocity.T)
    fitted = track["fitted"]
    lobes, oval = (
        (track[term] - np.median(track[term][fitted], axis=0)) @ (1, 1j)
        for term in ("lobes", "oval")
    )
    way = np.exp(2j * np.angle(velocity @ look.stretch @ (1, 1j)))  # an oval turns twice as fast
    blur = way * (oval * way.conj()).real.clip(0, BLUR_PER_PX * speed)
    strain = np.zeros(len(track))  # 1 is the limit
    for strays, share, per_px in (
        (np.abs(lobes), LOBES_TOLERANCE, LOBES_PER_PX),
        (np.abs(oval - blur), OVAL_TOLERANCE, OVAL_PER_PX),
    ):
        spread = np.median(strays[fitted]) / 1.177  # of a 2-D normal distribution
        limit = max(share * look.radius_px, SPREADS * spread) + per_px * speed
        strain = np.maximum(strain, strays / limit)
    sound = np.where(fitted, strain < 1, _is_streak(track, velocity, look))
    return _without_shoulders(sound, track, strain)


def _without_shoulders(sound: Bools, track: Sightings, strain: Floats) -> Bools:
    """What hides the marker arrives and leaves by degrees, so less evidence will do close to it."""
    fitted = track["fitted"]
    close = np.convolve(~sound, np.ones(2 * SHOULDER_FIELDS + 1))[SHOULDER_FIELDS:-SHOULDER_FIELDS]
    radii_px = np.pad(np.where(sound & fitted, track["radius"], 0), SHOULDER_FIELDS)
    whole_px = sliding_window_view(radii_px, 2 * SHOULDER_FIELDS + 1).max(axis=1)
    shrunk = track["radius"] < (1 - SHRINK_TOLERANCE) * whole_px
    sound = sound & ~(fitted & (close > 0) & ((strain > 0.5) | shrunk))
    # Speed excuses much, so a few fields amid dented ones are not believed either.
    for start, stop in true_spans(sound):
        if start > 0 and stop < len(sound) and stop - start <= SHOULDER_FIELDS:
            sound[start:stop] &= ~fitted[start:stop]
    return sound


def centres_px(track: Sightings) -> Floats:
    """Freed from the pull of a ground that is brighter on one side, as at the thumb's edge.

    One field gives that pull only roughly. So it is pooled over the neighbouring fields in which
    the marker is in the same place, and shrunk where it is no more than noise. The marker's own
    motion is not smoothed by this.
    """
    xy, pulls = track["xy"], track["slope"]
    total, counts = pulls.copy(), np.ones(len(track), np.float32)
    for lag in range(1, GROUND_FIELDS + 1):
        steps = xy[lag:] - xy[:-lag]
        same = steps[:, 0] ** 2 + steps[:, 1] ** 2 < GROUND_REACH_PX**2
        for here, there in (np.s_[lag:, :-lag], np.s_[:-lag, lag:]):
            total[here] += pulls[there] * same[:, None]
            counts[here] += same
    pull = total / counts[:, None]
    noise = np.median((pulls - pull) ** 2, axis=0) / 0.455  # the variance, from its median
    return xy + pull**3 / (pull**2 + (DOUBT / counts[:, None]) ** 2 * noise + 1e-12)


def _velocity_px(xy: Floats, turns: Floats) -> Floats:
    """For each turn. At most twice the shorter step to or from it: a bias makes just one jump."""
    if len(xy) < 2:
        return np.zeros_like(xy)
    steps = np.diff(xy, axis=0) / np.diff(turns)[:, None]
    to, onward = np.r_[steps[:1], steps], np.r_[steps, steps[-1:]]
    agree = (to * onward).sum(axis=1) > 0
    shorter_px = np.minimum(np.hypot(*to.T), np.hypot(*onward.T))
    mean = (to + onward) / 2
    return mean * np.minimum(1, 2 * agree * shorter_px / (np.hypot(*mean.T) + 1e-9))[:, None]


def _is_streak(track: Sightings, velocity: Floats, look: Appearance) -> Bools:
    """A marker that moves its own width in one exposure has no edge left to fit, but a centroid."""
    heading = velocity[:, 0] + 1j * velocity[:, 1]
    long_axis = track["oval"][:, 0] + 1j * track["oval"][:, 1]  # at twice its angle
    along = (long_axis * heading.conj() ** 2).real > 0.7 * np.abs(long_axis * heading**2)
    covers = track["radius"] ** 2 > STREAK_AREA * look.radius_px**2
    return (np.abs(heading) > look.radius_px) & along & covers
