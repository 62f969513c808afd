"""From a rough place to a spot's centre in one field, whatever its outline.

A spot is what rises above its saddle: the highest level at which it is still joined to the rim of
its crop. Skin, paper and a glint beyond a darker gap thus fall away without a threshold of their
own. Its centre is the centroid of its grey levels above the saddle, which is exact for any shape
that is symmetric about a point: a disc or a square at any tilt, blurred or not.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pollex.arrays import Floats, Ints, Luma
from pollex.tracking.pixels import Pixels


def record(fields: list[tuple[Any, ...]]) -> np.dtype[Any]:
    """A structured type that NumPy copies as plain bytes, 30 times as fast as field by field.

    Index an array of it by field first: a single item comes out as bytes.
    """
    return np.dtype((f"S{np.dtype(fields).itemsize}", fields))


# One spot in one field; all NaN where there is none.
SPOT = record(
    [
        ("xy", np.float64, 2),  # the centroid
        ("radius", np.float32),  # of a disc of the same area
        ("extent", np.float32, 2),  # half its width and height
        ("level", np.float32),  # its brightest luma
        ("contrast", np.float32),  # that, less the saddle
        ("lean", np.float32, 2),  # from the centroid of its lower levels to that of its upper ones
        ("shift", np.float32, 2),  # from the centroid to its centre of symmetry, if it is lopsided
        ("lobes", np.float32, 2),  # the outline's third harmonic in pixels: 0 if it is symmetric
    ]
)
Spots = NDArray[np.void]
_NO_SPOT = np.full(1, np.nan, SPOT.descr).view(SPOT)

# Shares of the contrast. Below the first is the ground's noise, above the last the marker's own
# shading; nearer together, the rows of a field would sample too sharp an edge.
FOOT, SHOULDER = 0.05, 0.8
LEAN_LEVELS = FOOT, 0.43, SHOULDER  # between which its lower and its upper levels lie
MARGIN_PX = 3.2  # of ground around a spot: a camcorder's edge is about that wide
MOST_AT_ONCE, CALL_COST_PX = 2048, 50_000  # crops, to stay in the cache; a call's own cost
CORE_RADII = 0.75  # what lies within is part of the spot, such as the middle of printed rings
MAX_TAPER = 1.35  # of a half-sphere: its whole width, to that of its upper levels
GOOD_FIT, LOOSE_FIT = 0.3, 0.6  # of the margin, by which a spot is off: done, or else usable
FIT_SHARE = 0.1  # of a large spot's radius, which counts as margin too
MOST_STEPS = 4
LEAST_LOBES_PX, LEAST_LOBES_RADII = 0.15, 0.02  # together, more than a half-sphere's base makes
EDGE_FREQUENCY = 0.15  # in cycles for each pixel

LEAN_GAIN = 1.4  # a spot leans by about two thirds of the shift that an uneven ground gives it
MAX_LEAN_RADII = 0.06  # more than that is the shading of a matt ball, which is no error
POOLED_FIELDS = np.array([1, 2, 2, 2, 1]) / 8  # both parities weigh alike, so aliasing cancels
LEAST_LEAN_PX, LEAN_ERRORS = 0.05, 1.5  # half believed: this, and so many times the noise


def no_spots(*shape: int) -> Spots:
    """An array of that shape in which nothing was found."""
    return np.full(shape, _NO_SPOT)


def comb_px(frames: Spots) -> Floats:
    """How far apart the two fields of each of (n, 2) frames have the spot: half a frame's step."""
    return np.hypot(*(frames["xy"][:, 0] - frames["xy"][:, 1]).T)


def measure(
    pixels: Pixels,
    fields: Ints,
    guesses_px: Floats,
    radius_px: Floats,
    extent_px: Floats,
    min_contrast: float,
    *,
    by_symmetry: bool,
) -> Spots:
    """The spot at each guess, in a crop that is moved and sized until it fits.

    Parameters
    ----------
    pixels
        The batch that holds the fields.
    fields
        (n,) which field each guess is for.
    guesses_px
        (n, 2) points within about a radius of the centres.
    radius_px, extent_px
        (n,) and (n, 2): what the spots are expected to measure, as in `SPOT`.
    min_contrast
        Below this, a guess is given up.
    by_symmetry
        Whether to give lopsided spots their `shift`, which is slow for large ones.
    """
    spots, pending = no_spots(len(fields)), np.arange(len(fields))
    for _ in range(MOST_STEPS):
        found, rim_px = np.empty(len(pending), SPOT), extent_px + MARGIN_PX
        for own in _by_size(rim_px):
            crops = pixels.crop(fields[pending[own]], guesses_px[own], rim_px[own])
            within_px = guesses_px[own] - crops.middle_px
            seen = _describe(crops.luma, within_px, radius_px[own], rim_px[own], by_symmetry)
            seen["xy"] += np.where(crops.damaged[:, None], np.nan, crops.middle_px)
            found[own] = seen
        clear_px = np.minimum(found["xy"], pixels.size_px - 1 - found["xy"])
        inside = np.logical_and(*(clear_px > found["extent"]).T)  # and so not NaN
        inside &= found["contrast"] >= min_contrast
        # The rim must clear the spot, yet lie so close that it cuts off what touches the spot.
        off_px = np.abs(found["xy"] - guesses_px)
        misfit_px = off_px + np.abs(found["extent"] - extent_px)
        misfit = _larger(misfit_px) / (MARGIN_PX + FIT_SHARE * found["radius"])
        usable, again = inside & (misfit < LOOSE_FIT), inside & (misfit > GOOD_FIT)
        spots[pending[usable]] = found[usable]
        pending, radius_px = pending[again], radius_px[again]
        # A rim that was off the centre cut the spot, which then seemed smaller than it is.
        cut = _larger(off_px)[:, None] > GOOD_FIT * MARGIN_PX
        guesses_px, extent_px = (
            found["xy"][again],
            np.maximum(found["extent"], cut * extent_px)[again],
        )
        if not len(pending):
            break
    return spots


def centres_px(track: Spots) -> Floats:
    """(n, 2) centres of one spot in consecutive fields, freed from the pull of its ground.

    A ground that is brighter on one side, or a half-sphere's base, shifts a spot's lower levels
    more than its upper ones, so the centre lies beyond the upper. The lean is pooled over a few
    fields, and shrunk where it is no more than noise. The motion itself is not smoothed.
    """
    seen = np.isfinite(track["radius"])
    if not seen.any():
        return track["xy"]
    lean = np.nan_to_num(track["lean"][seen].astype(float))
    pooled, radius_px = _pooled(lean), track["radius"][seen]
    clarity = (pooled / (LEAST_LEAN_PX + LEAN_ERRORS * np.std(lean - pooled, axis=0))) ** 4
    pooled *= clarity / (1 + clarity)
    excess = np.hypot(*pooled.T) / (MAX_LEAN_RADII * radius_px)
    xy = track["xy"] + track["shift"]
    xy[seen] += LEAN_GAIN * pooled / np.maximum(excess, 1)[:, None]
    return xy


def _pooled(values: Floats) -> Floats:
    padded = np.pad(values, ((len(POOLED_FIELDS) // 2,) * 2, (0, 0)), "reflect")
    return np.column_stack([np.convolve(column, POOLED_FIELDS, "valid") for column in padded.T])


def _larger(pairs: Floats) -> Floats:
    """Of each of (n, 2). NumPy's `max` is far slower along so short an axis."""
    return np.maximum(pairs[:, 0], pairs[:, 1])


def _by_size(rim_px: Floats) -> Iterator[Ints]:
    """Groups of crops that cost little more when all are as large as the largest of them."""
    area = _larger(rim_px) ** 2 * 2
    order = np.argsort(area)
    while len(order):
        sizes = area[order[:MOST_AT_ONCE]]
        waste = sizes * np.arange(1, len(sizes) + 1) - np.cumsum(sizes)
        count = np.searchsorted(waste, CALL_COST_PX)
        yield order[:count]
        order = order[count:]


def _describe(
    crops: Luma, guesses_px: Floats, radius_px: Floats, rim_px: Floats, by_symmetry: bool
) -> Spots:
    """The spot in each (n, rows, columns) crop. Places count from the crop's middle.

    The (n, 2) `rim_px` are half the width and height of a box around the guess.
    """
    luma = np.ascontiguousarray(crops.transpose(1, 2, 0))  # so that each step runs along n
    axes_px, distance_px, powers = _grid(*luma.shape[:2])
    core_px = np.maximum(CORE_RADII * radius_px, 2).astype(np.uint8)
    beyond = [
        np.abs(along_px[:, None] - guesses_px[:, axis]) - rim_px[:, axis]
        for axis, along_px in enumerate(axes_px)
    ]
    # The rim is the last column and row within the box. Nothing is joined to what lies outside.
    luma *= (beyond[0] <= 0.5).view(np.uint8) * (beyond[1] <= 1).view(np.uint8)[:, None]
    steps = int((_larger(rim_px) - core_px / np.sqrt(2)).max()) + 3  # to the corners
    joined = _reconstruct(luma * (distance_px <= core_px), luma, steps)
    saddle = np.maximum(
        (joined.max(axis=0) * (beyond[0] > -0.5)).max(axis=0),
        (joined.max(axis=1) * (beyond[1] > -1)).max(axis=0),
    )
    level = joined.max(axis=(0, 1))

    def moments(picture: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return powers @ _band(picture, low, high).reshape(-1, len(crops))

    foot, shoulder = _levels(saddle, level, (FOOT, SHOULDER))
    whole = moments(joined, foot, shoulder)
    # The pixels would alias the edge of so narrow a band, unless it is smoothed first.
    smooth = joined.astype(np.uint16)
    for lines in (smooth, smooth.swapaxes(0, 1)):
        lines[1:-1] = lines[:-2] + lines[2:] + 2 * lines[1:-1]
    low, waist, high = _levels(16 * saddle.astype(np.uint16), smooth.max(axis=(0, 1)), LEAN_LEVELS)
    lower, upper = moments(smooth, low, waist), moments(smooth, waist, high)

    spots = np.empty(len(crops), SPOT)
    spots["level"], spots["contrast"] = level, level - saddle
    with np.errstate(invalid="ignore", divide="ignore"):  # no spot gives NaN
        x, y, xx, yy, xy, cubed_x, cubed_y = whole[1:] / whole[0]
        spots["xy"] = np.column_stack([x, y])
        spots["radius"] = np.sqrt(2 * whole[0] / (shoulder - foot) / np.pi)
        # The upper levels bound it, or a dim marker would be measured with the thumb under it.
        spots["extent"] = np.fmin(_extent(whole), MAX_TAPER * _extent(upper)).T
        spots["lean"] = (upper[1:3] / upper[0] - lower[1:3] / lower[0]).T
        z = x + 1j * y
        third = cubed_x + 1j * cubed_y - 3 * z * (xx - yy + 2j * xy) + 2 * z**3
        lobes = third / (2 * (xx + yy - x * x - y * y))
    spots["lobes"], spots["shift"] = np.column_stack([lobes.real, lobes.imag]), 0
    lopsided = np.abs(lobes) > LEAST_LOBES_PX + LEAST_LOBES_RADII * spots["radius"]
    lopsided &= np.hypot(*(spots["xy"] - guesses_px).T) < MARGIN_PX  # or it is measured again
    if by_symmetry and lopsided.any():
        cover = _band(joined[..., lopsided], foot[lopsided], shoulder[lopsided])
        spots["shift"][lopsided] = _symmetric_centre(cover) - spots["xy"][lopsided]
        spots["lean"][lopsided] = 0
    return spots


def _symmetric_centre(cover: NDArray[np.float32]) -> Floats:
    """(n, 2) the point about which most of the edges in (rows, columns, n) crops mirror each other.

    A glint that touches the marker has no such counterpart. The point is the peak of the
    gradient's convolution with itself, which lies at twice its place.
    """
    size = [2 * cv2.getOptimalDFTSize(side) for side in cover.shape[:2]]
    spectrum = np.fft.rfft2(cover.transpose(2, 0, 1), size)
    # The gradient's, in pixels; it fades out before the rows' aliasing begins.
    down, across = np.fft.fftfreq(size[0])[:, None] / 2, np.fft.rfftfreq(size[1])
    squared = (down**2 + across**2).astype(np.float32)
    match = np.fft.irfft2(spectrum**2 * (squared * np.exp(-squared / EDGE_FREQUENCY**2)), size)
    own = np.arange(len(match))
    row, column = np.divmod(match.reshape(len(match), -1).argmax(axis=1), size[1])
    peak = []
    for place, step in ((column, (0, 1)), (row, (1, 0))):
        before, top, after = (
            match[own, (row + side * step[0]) % size[0], (column + side * step[1]) % size[1]]
            for side in (-1, 0, 1)
        )
        peak.append(place + (after - before) / (2 * (2 * top - before - after) + 1e-6))
    return (np.column_stack(peak) - (cover.shape[1] - 1, cover.shape[0] - 1)) * (0.5, 1)


def _band(pictures: np.ndarray, low: np.ndarray, high: np.ndarray) -> NDArray[np.float32]:
    """How far (rows, columns, n) pictures rise above each one's low level, up to its high one."""
    low, high = (level[None].repeat(pictures.shape[1], axis=0) for level in (low, high))  # faster
    band = np.maximum(pictures, low)
    np.minimum(band, high, out=band)
    band -= low
    return np.asarray(band, np.float32)


def _levels(saddle: np.ndarray, peak: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    """(shares, n) the levels at those shares of the contrast, in the pictures' whole numbers."""
    contrast = np.maximum(peak, saddle) - saddle
    return saddle + np.rint(np.outer(shares, contrast)).astype(saddle.dtype)


def _extent(moments: Floats) -> Floats:
    """(2, n) twice the standard deviation across and down, which is a disc's radius."""
    mean, square = moments[1:3] / moments[0], moments[3:5] / moments[0]
    return 2 * np.sqrt(np.maximum(square - mean**2, 0))


def _reconstruct(seed: Luma, luma: Luma, steps: int) -> Luma:
    """Morphological reconstruction: each pixel's level, or the lowest on its way from the seed."""
    # With a black border, all crops are one flat line, in which each neighbour is a fixed way off.
    rows, columns, count = luma.shape
    limit, level = np.zeros((2, rows + 2, columns + 1, count), np.uint8)
    limit[1:-1, 1:], level[1:-1, 1:] = luma, seed
    line, row = level.ravel(), (columns + 1) * count
    inner, limit, grown = line[row:-row], limit.ravel()[row:-row], np.empty(rows * row, np.uint8)
    for step in range(steps):
        for apart in (count, row)[: 2 - step % 2]:  # rows are two pixels apart
            before, after = (line[row + way :][: len(grown)] for way in (-apart, apart))
            np.maximum(before, after, out=grown)
            np.minimum(np.maximum(grown, inner, out=grown), limit, out=inner)
    return level[1:-1, 1:]


@cache
def _grid(rows: int, columns: int) -> tuple[tuple[Ints, Ints], Luma, NDArray[np.float32]]:
    """A crop's x and y, each pixel's distance from its middle, and the powers for its moments."""
    axes_px = np.arange(columns) - columns // 2, 2 * (np.arange(rows) - rows // 2)
    x, y = np.meshgrid(*axes_px)
    cubed = (x + 1j * y) ** 3
    powers = np.array([x**0, x, y, x * x, y * y, x * y, cubed.real, cubed.imag], np.float32)
    distance_px = np.hypot(x, y).clip(max=255).astype(np.uint8)
    return axes_px, distance_px[:, :, None], powers.reshape(len(powers), -1)
