"""How the marker looks in this camera, and the linear filters that compare a crop with it.

The marker is an ellipse whose luma depends only on the distance from its centre. That profile is
learnt, so a clipped, blurred or sharpened edge is modelled as it is. Near the true centre a crop
is a linear mix of a few patterns (the terms), and least squares gives the share of each.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pollex.arrays import Floats
from pollex.tracking.pixels import crop_grid, half_size_for

# The terms. X and Y move the marker; SIZE, OVAL and LOBES move its edge in 0, 2 and 3 waves;
# SLOPE is what X and Y would gain if the ground were allowed to be uneven.
X, Y, CONTRAST, GROUND, SIZE = range(5)  # the sixth takes up a softer or sharper edge
OVAL, LOBES, SLOPE = slice(6, 8), slice(8, 10), slice(10, 12)

PROFILE_STEP_PX = 0.05
FINEST_DETAIL_PX = 0.45  # half a wave of the profile's fastest cosine
MOST_WAVES = 14
PIXELS_AT_ONCE = 50_000  # bounds the memory for a large marker
MIN_MARGIN_PX = 2.8
MARGIN_EDGE_WIDTHS = 5.0
LEARNING_ROUNDS = 4


@dataclass(frozen=True)
class Appearance:
    """The marker's picture, with its ground at 0 and its middle at 1."""

    radius_px: float  # of a circle of the same area
    stretch: Floats  # (2, 2) of determinant 1; makes the marker a circle
    margin_px: float  # how much ground around the edge is fitted
    profile: Floats  # level at each `PROFILE_STEP_PX` from the centre
    contrast: float  # usual luma above the ground

    @property
    def half_size(self) -> tuple[int, int]:
        """Of the crops that `filters` apply to."""
        reach = (self.radius_px + self.margin_px) * np.hypot(*np.linalg.inv(self.stretch))
        return half_size_for(reach[0] - 0.5, reach[1] - 0.5)

    def filters(self, offsets_px: Floats, half_size: tuple[int, int]) -> NDArray[np.float32]:
        """(n, pixels, terms) weights that give each term in luma, for a marker at each offset.

        The outline's terms allow for an uneven ground, so an edge behind the marker is no dent.
        """
        parts = -(-len(offsets_px) * len(crop_grid(half_size)[0]) // PIXELS_AT_ONCE)
        groups = np.array_split(offsets_px, min(parts, len(offsets_px)))
        return np.concatenate(
            [self._filters(group, half_size).astype(np.float32) for group in groups]
        )

    def _filters(self, offsets_px: Floats, half_size: tuple[int, int]) -> Floats:
        patterns, weights = self._patterns(offsets_px, half_size)
        even = _least_squares(patterns[:, :, : LOBES.stop], weights)
        uneven = _least_squares(patterns, weights)
        pull = uneven[:, :, :2] - even[:, :, :2]
        return np.concatenate(
            [even[:, :, : OVAL.start], uneven[:, :, OVAL.start : LOBES.stop], pull], axis=2
        )

    def polar(self, offsets_px: Floats, half_size: tuple[int, int]) -> tuple[Floats, Floats]:
        """(n, pixels) distance from the centre, and direction as a complex number of length 1."""
        grid = np.stack(crop_grid(half_size), axis=1)
        round_px = (grid - offsets_px[:, None]) @ self.stretch @ np.array([1, 1j])
        distance = np.abs(round_px)
        return distance, round_px / np.maximum(distance, 0.5)

    def _patterns(self, offsets_px: Floats, half_size: tuple[int, int]) -> tuple[Floats, Floats]:
        distance, turn = self.polar(offsets_px, half_size)
        steps = np.arange(len(self.profile)) * PROFILE_STEP_PX
        level = np.interp(distance, steps, self.profile)
        edge = -np.interp(distance, steps, np.gradient(self.profile, PROFILE_STEP_PX))
        shift = np.stack([turn.real, turn.imag], axis=2) @ self.stretch * edge[:, :, None]
        waves = [edge * turn**2, edge * turn**3, *((1 - level) * turn**n for n in (1, 2, 3))]
        patterns = [shift[:, :, 0], shift[:, :, 1], level, np.ones_like(level), edge]
        patterns += [edge * (distance - self.radius_px)]
        patterns += [part for wave in waves for part in (wave.real, wave.imag)]
        # Weights fade out, so that a filter changes smoothly with the offset.
        weights = np.clip(self.radius_px + self.margin_px - distance, 0, 1)
        return np.stack(patterns, axis=2), weights


def learning_half_size(radius_px: float) -> tuple[int, int]:
    """Of the crops that `learn_appearance` needs."""
    reach = 1.8 * radius_px + MIN_MARGIN_PX + 2
    return half_size_for(reach, reach)


def learn_appearance(
    crops: Floats, offsets_px: Floats, radius_px: float, stretch: Floats
) -> Appearance:
    """Fit the profile and the ellipse to (n, pixels) crops, from rough centres and shape."""
    half_size = learning_half_size(radius_px)
    margin_px = max(MIN_MARGIN_PX, 0.4 * radius_px)
    steps = np.arange(0, 2 * radius_px + 2 * MIN_MARGIN_PX, PROFILE_STEP_PX)
    soft_disc = 0.5 - 0.5 * np.tanh((steps - radius_px) / max(1.5, 0.15 * radius_px))
    look = Appearance(radius_px, stretch, margin_px, soft_disc, 1.0)
    for _ in range(LEARNING_ROUNDS):
        terms = np.einsum("np,npt->nt", crops, look.filters(offsets_px, half_size))
        contrast = np.maximum(terms[:, [CONTRAST]], 1)
        offsets_px = offsets_px + np.clip(terms[:, [X, Y]] / contrast, -1, 1)
        look = _rounder(look, np.median(terms[:, OVAL] / contrast, axis=0))
        distance, _ = look.polar(offsets_px, half_size)
        look = _with_profile(look, distance, (crops - terms[:, [GROUND]]) / contrast)
    return replace(look, contrast=float(np.median(contrast)))


def _rounder(look: Appearance, oval_px: Floats) -> Appearance:
    along, across = np.clip(oval_px / look.radius_px, -0.1, 0.1)
    change = np.array([[1 - along / 2, -across / 2], [-across / 2, 1 + along / 2]])
    stretch = change @ look.stretch @ change
    return replace(look, stretch=stretch / np.sqrt(np.linalg.det(stretch)))


def _with_profile(look: Appearance, distance: Floats, levels: Floats) -> Appearance:
    """The smooth curve through the levels; cosines make it flat at both ends."""
    inner, outer = max(0, look.radius_px - look.margin_px), look.radius_px + look.margin_px
    waves = np.arange(min(round((outer - inner) / FINEST_DETAIL_PX), MOST_WAVES) + 1) * np.pi

    def cosines(at: Floats) -> Floats:
        return np.cos(np.clip((at[:, None] - inner) / (outer - inner), 0, 1) * waves)

    near = distance < outer
    shares = np.linalg.lstsq(cosines(distance[near]), levels[near])[0]
    profile = cosines(np.arange(len(look.profile), dtype=np.float64) * PROFILE_STEP_PX) @ shares
    profile = (profile - profile[-1]) / max(profile[0] - profile[-1], 0.1)
    edge_width_px = PROFILE_STEP_PX / (4 * max(-np.diff(profile).min(), 1e-3))
    margin_px = min(MARGIN_EDGE_WIDTHS * edge_width_px, 0.8 * look.radius_px)
    return replace(
        look,
        profile=profile,
        radius_px=max(1.0, float((profile > 0.5).sum() * PROFILE_STEP_PX)),
        margin_px=max(MIN_MARGIN_PX, margin_px),
    )


def _least_squares(patterns: Floats, weights: Floats) -> Floats:
    weighted = patterns * weights[:, :, None]
    normal = weighted.transpose(0, 2, 1) @ patterns
    # A tiny marker has too few pixels for all the terms; the ridge keeps them finite.
    return weighted @ np.linalg.inv(normal + 1e-3 * np.eye(patterns.shape[2]))
