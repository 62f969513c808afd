"""From a rough place to the marker's centre in one field, for many fields at once."""

import numpy as np
from numpy.typing import NDArray

from pollex.arrays import Floats, Ints
from pollex.tracking import appearance as terms
from pollex.tracking.appearance import Appearance
from pollex.tracking.pixels import Crops, Pixels, crop_grid, half_size_for

# One spot in one field. Where it is not `fitted` to the marker's look, `xy` is its centroid.
SIGHTING = np.dtype(
    [
        ("field", np.int32),  # 2 * frame + parity
        ("xy", np.float64, 2),
        ("fitted", bool),
        ("contrast", np.float32),
        ("radius", np.float32),
        ("oval", np.float32, 2),  # how far the edge strays from the marker's, in two waves
        ("lobes", np.float32, 2),  # and in three
        ("slope", np.float32, 2),  # what `xy` gains if the ground is taken to slope
    ]
)
Sightings = NDArray[np.void]

PHASE_STEP_PX = 0.25  # filters are made ahead for centres on this grid
PHASES = (5, 9)  # across one column, and down one row of a field
SETTLED_PX = 0.22  # a Newton step this short is exact to a few thousandths of a pixel
CENTRED_PX = 2.0  # a centroid this near to its crop's middle was not cut by the rim
LONGEST_STEP_MARGINS = 0.4
MOST_SHIFTS, MOST_STEPS = 3, 5
MIN_SHARPNESS = 0.08  # of an edge blurred by motion, as a share of the still marker's
SIZE_TOLERANCE = 0.25
# A sliver or a glint that lies within the outline dents no edge, but fills it unevenly.
INTERIOR_RADII, MAX_UNEVENNESS = 0.9, 0.55  # a standard deviation, as a share of the contrast
INTERIOR_SAMPLES = 40
WIDE_RADII = 2.5  # reach of the crop for a streak, or for a spot of another size


class Meter:
    """Measures spots against one appearance."""

    def __init__(self, look: Appearance, min_contrast: float) -> None:
        self.look, self._min_contrast = look, min_contrast
        self._half_size = look.half_size
        across, down = ((np.arange(count) - count // 2) * PHASE_STEP_PX for count in PHASES)
        self._phases_px = np.stack(np.meshgrid(across, down, indexing="ij"), -1).reshape(-1, 2)
        self._bank = self._filter_bank()
        distance_px = look.polar(np.zeros((1, 2)), self._half_size)[0][0]
        interior = np.flatnonzero(distance_px <= max(INTERIOR_RADII * look.radius_px - 1, 0))
        self._interior = interior[:: 1 + len(interior) // INTERIOR_SAMPLES]

    def fit(self, pixels: Pixels, fields: Ints, guesses_px: Floats) -> Sightings:
        """One sighting for each guess; `fitted` only if something like the marker is there."""
        guessed = np.zeros(len(fields), SIGHTING)
        guessed["field"], guessed["xy"] = fields, guesses_px
        found = self._refine(pixels, self._centre(pixels, guessed))
        # Something brighter in a corner of the crop draws the centroid away from a good guess.
        failed = ~found["fitted"]
        found[failed] = self._refine(pixels, guessed[failed])
        return found

    def outline(self, pixels: Pixels, fields: Ints, guesses_px: Floats) -> Sightings:
        """The centroids of those spots, of any shape, that stand free in a wide crop."""
        reach = WIDE_RADII * self.look.radius_px + 4
        half_size = half_size_for(reach, reach)
        for _ in range(2):
            found = _centroids(pixels.crop(fields, guesses_px, half_size), half_size)
            guesses_px = found["xy"]
        found["field"] = fields
        return found[found["contrast"] >= self._min_contrast]

    def _centre(self, pixels: Pixels, guessed: Sightings) -> Sightings:
        """Moved to the centroid. A crop that cuts the marker shows only part of the way there."""
        found, pending = guessed.copy(), np.arange(len(guessed))
        for _ in range(MOST_SHIFTS):
            if len(pending):
                crops = pixels.crop(found["field"][pending], found["xy"][pending], self._half_size)
                found["xy"][pending] = centroids_px = _centroids(crops, self._half_size)["xy"]
                pending = pending[np.hypot(*(centroids_px - crops.middle_px).T) > CENTRED_PX]
        return found

    def _refine(self, pixels: Pixels, found: Sightings) -> Sightings:
        pending = np.arange(len(found))
        for _ in range(MOST_STEPS):
            if len(pending):
                crops = pixels.crop(found["field"][pending], found["xy"][pending], self._half_size)
                found[pending], settled = self._step(crops, found[pending])
                pending = pending[~settled]
        return found

    def _filter_bank(self) -> NDArray[np.float32]:
        """(phases, pixels, terms + 4): the last four are the slopes of the x and y terms."""
        nudges = np.eye(2) * PHASE_STEP_PX / 2

        def at(nudge: Floats | float) -> NDArray[np.float32]:
            return self.look.filters(self._phases_px + nudge, self._half_size)

        slopes = [(at(-nudge)[:, :, :2] - at(nudge)[:, :, :2]) / PHASE_STEP_PX for nudge in nudges]
        return np.concatenate([at(0), *slopes], axis=2)

    def _step(self, crops: Crops, found: Sightings) -> tuple[Sightings, NDArray[np.bool_]]:
        """Newton's step to where the x and y terms vanish, and whether that ends the search.

        The slopes come from the crop itself, so the step is right for a blurred marker too.
        """
        start_px, outputs = self._apply_bank(crops, found["xy"])
        contrast = np.maximum(outputs[:, terms.CONTRAST], 1)
        shares = outputs / contrast[:, None]
        x, y, (xx, yx, xy, yy) = shares[:, terms.X], shares[:, terms.Y], shares[:, -4:].T
        determinant = xx * yy - xy * yx
        peaked = (xx + yy > 0) & (determinant > MIN_SHARPNESS * (xx + yy) / 2)
        newton = np.c_[yy * x - xy * y, xx * y - yx * x] / np.where(peaked, determinant, 1)[:, None]
        step = np.where(peaked[:, None], newton, np.c_[x, y])
        settled = peaked & (np.abs(step).max(axis=1) < SETTLED_PX)
        hopeless = (contrast < self._min_contrast / 2) | ~crops.whole
        longest_px = LONGEST_STEP_MARGINS * self.look.margin_px
        found["xy"] = start_px + step.clip(-longest_px, longest_px)
        found["contrast"] = contrast
        found["radius"] = self.look.radius_px + shares[:, terms.SIZE]
        found["oval"], found["lobes"] = shares[:, terms.OVAL], shares[:, terms.LOBES]
        found["slope"] = shares[:, terms.SLOPE]
        sized = np.abs(shares[:, terms.SIZE]) < max(1, SIZE_TOLERANCE * self.look.radius_px)
        interior = crops.luma.reshape(len(found), -1)[:, self._interior]
        filled = interior.std(axis=1, dtype=np.float32) < MAX_UNEVENNESS * contrast
        found["fitted"] = settled & sized & filled & crops.whole & (contrast >= self._min_contrast)
        return found, settled | hopeless

    def _apply_bank(self, crops: Crops, near_px: Floats) -> tuple[Floats, Floats]:
        """The nearest centres that have filters, and what those filters give."""
        steps = np.rint((near_px - crops.middle_px) / PHASE_STEP_PX).astype(int)
        phases = np.ravel_multi_index((steps + np.array(PHASES) // 2).T, PHASES, mode="clip")
        order = np.argsort(phases, kind="stable")
        luma = crops.luma.reshape(len(order), self._bank.shape[1])[order].astype(np.float32)
        bounds = np.searchsorted(phases[order], np.arange(len(self._bank) + 1))
        outputs = np.empty((len(order), self._bank.shape[2]), np.float32)
        for phase in np.flatnonzero(np.diff(bounds)):
            rows = slice(bounds[phase], bounds[phase + 1])
            np.matmul(luma[rows], self._bank[phase], out=outputs[rows])
        return crops.middle_px + self._phases_px[phases], outputs[np.argsort(order)].astype(float)


def _centroids(crops: Crops, half_size: tuple[int, int]) -> Sightings:
    """Of what lies above halfway from the crop's rim to its peak.

    The contrast is 0 where that touches the rim, or the crop is not whole.
    """
    x, y = crop_grid(half_size)
    rim = (np.abs(x) == x.max()) | (np.abs(y) == y.max())
    luma = crops.luma.reshape(len(crops.luma), len(x))
    cover = luma.astype(np.float32)
    ground = cover @ (rim / rim.sum()).astype(np.float32)
    contrast = np.maximum(luma.max(axis=1) - ground, 1)
    cover -= (ground + 0.4 * contrast)[:, None]
    cover *= (1 / (0.25 * contrast))[:, None]
    cover.clip(0, 1, out=cover)
    powers = np.c_[np.ones_like(x), rim, x, y, x * x - y * y, 2 * x * y].astype(np.float32)
    sums = (cover @ powers).astype(float)
    area = np.maximum(sums[:, :1], 1e-3)
    mean = sums[:, 2:] / area
    centre = mean[:, 0] + 1j * mean[:, 1]
    found = np.zeros(len(luma), SIGHTING)
    found["xy"] = crops.middle_px + mean[:, :2]
    found["contrast"] = np.where(crops.whole & (sums[:, 1] < 0.5), contrast, 0)
    found["radius"] = radius = np.sqrt(2 * area[:, 0] / np.pi)
    found["oval"] = (mean[:, 2:] - np.c_[(centre**2).real, (centre**2).imag]) / radius[:, None]
    return found
