"""Spots: places that are brighter than everything on a ring around them.

An edge, a bar or the tip of a thumb is as bright as some part of the ring, and so is no spot.
"""

from functools import cache

import cv2
import numpy as np

from pollex.arrays import Floats, Ints, Luma


def standout(stack: Luma, ring: tuple[int, int]) -> Luma:
    """By how much each pixel of (n, h, w) exceeds the brightest on a ring of these half-axes."""
    count, height, width = stack.shape
    # One tall picture, with black between its parts, takes OpenCV a single call.
    tall = np.zeros((count, height + ring[1], width), np.uint8)
    tall[:, :height] = stack
    picture = tall.reshape(-1, width)
    excess = cv2.subtract(picture, cv2.dilate(picture, _ring(*ring)))
    return np.asarray(excess, np.uint8).reshape(tall.shape)[:, :height]


def disc_and_surroundings(fields: Luma, radius_px: float) -> tuple[Luma, Luma]:
    """The mean over a marker's area and over a wider one, at each pixel of (n, h, w) fields."""
    tall = fields.reshape(-1, fields.shape[2])
    inner, outer = (
        np.asarray(cv2.blur(tall, (2 * int(reach) + 1, 2 * int(reach / 2) + 1)), np.uint8)
        for reach in (0.7 * radius_px, 1.3 * radius_px + 2)
    )
    return inner.reshape(fields.shape), outer.reshape(fields.shape)


def peaks(response: Luma, reach: tuple[int, int], least: float, most: int) -> tuple[Ints, ...]:
    """Picture, row and column of the `most` highest local maxima of each picture, best first."""
    _, height, width = response.shape
    flat = response.reshape(len(response), height * width).copy()
    across, down = offsets(*reach)
    pictures, found = np.arange(len(flat)), []
    for _ in range(most):
        best = flat.argmax(axis=1)
        high = flat[np.arange(len(flat)), best] >= max(least, 1)
        pictures, flat = pictures[high], flat[high]
        rows, columns = np.divmod(best[high], width)
        found.append((pictures, rows, columns))
        if not len(pictures):
            break
        around = (rows[:, None] + down).clip(0, height - 1) * width
        around += (columns[:, None] + across).clip(0, width - 1)
        np.put_along_axis(flat, around, 0, axis=1)
    return tuple(np.concatenate(part) for part in zip(*found, strict=True))


def peak_centres(stack: Luma, found: tuple[Ints, ...], reach: int) -> Floats:
    """(m, 2) column and row of the centroid of what is brighter than the mean around each peak."""
    pictures, rows, columns = (part[:, None] for part in found)
    across, down = offsets(reach, reach)
    _, height, width = stack.shape
    near = stack[pictures, (rows + down).clip(0, height - 1), (columns + across).clip(0, width - 1)]
    weights = np.maximum(near - near.mean(axis=1, keepdims=True), 0) + 1e-6
    shift = weights @ np.c_[across, down] / weights.sum(axis=1, keepdims=True)
    return np.c_[columns, rows] + shift


@cache
def offsets(columns: int, rows: int) -> tuple[Ints, Ints]:
    """Column and row of each pixel of a flattened rectangle that reaches so far from its middle."""
    down, across = np.mgrid[-rows : rows + 1, -columns : columns + 1].reshape(2, -1)
    return across, down


@cache
def _ring(across: int, down: int) -> Luma:
    kernel = np.zeros((2 * down + 1, 2 * across + 1), np.uint8)
    angles = np.arange(16) * np.pi / 8
    rows, columns = np.rint([down * np.sin(angles), across * np.cos(angles)]).astype(int)
    kernel[down + rows, across + columns] = 1
    return kernel
