"""Calibration from an object whose points are known in 3-D and marked in each camera's picture."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.bundle import PINHOLE, Bundle, Views, add_lens_terms, adjust
from pollex.geometry.calibration import Calibration, cross_validate
from pollex.geometry.camera import rms
from pollex.geometry.formats import camera_from_projection
from pollex.geometry.triangulate import Rig
from pollex.tables import numbers, read_table

XYZ = ["x_mm", "y_mm", "z_mm"]
MIN_POINTS, MAX_POINTS = 8, 2000
MIN_DEPTH_SHARE = 0.1  # the object's thinnest extent over its widest
MISPLACED_PX = 2.0  # a point must be off by this, and by this many times the rest, to be left out
MISPLACED_RATIO = 6.0
MORE_POINTS = "Mark 12 or more points that surround the place of the thumb in all three directions."


def calibrate_object(
    path: Path, cameras: Iterable[str], size_px: tuple[int, int], source: str
) -> Calibration:
    """Calibrate those of `cameras` that have columns. The world is the object's frame.

    `path` is the table of points, marked in pictures of `size_px`; `source` names it in messages.
    """
    names, views = _read_points(path, cameras, size_px)

    def fit(used: Bools) -> tuple[Bundle, Floats]:
        """And the (n,) largest error of each point, used or not."""
        bundle = _fit(names, views, used, size_px, path)
        return bundle, bundle.errors_px(views).max(axis=0)[0]

    used = np.ones(len(views.points_mm), bool)
    bundle, errors_px = fit(used)
    while used.sum() > max(MIN_POINTS, 0.8 * len(used)):
        worst = np.argmax(errors_px * used)
        fewer = used & (np.arange(len(used)) != worst)
        better, errors_px = fit(fewer)
        if not errors_px[worst] > max(MISPLACED_PX, MISPLACED_RATIO * float(rms(errors_px[fewer]))):
            break
        bundle, used = better, fewer
    quality = cross_validate(bundle, views)
    advice = "Check each row: the same point in every picture, in pixels from the top left."
    quality.require(source, if_misfit=advice, if_uncertain=MORE_POINTS)
    rig = Rig(tuple(c.placed(c.pose.after(bundle.poses[0])) for c in bundle.rig.cameras))
    if (rig.cameras[0].depth_mm(views.points_mm) < 0).any():
        raise PollexError(
            f"{path.name} describes a mirror image. Either x, y and z are left-handed, or the "
            "pixels do not count from the top left. Correct the one that holds."
        )
    message = (
        f"Points that fit far worse than the rest are left out: {', '.join(views.names[~used])}."
    )
    findings = () if used.all() else (Finding("object_points_rejected", message),)
    return Calibration(rig, source, quality, findings=findings)


def _read_points(
    path: Path, cameras: Iterable[str], size_px: tuple[int, int]
) -> tuple[list[str], Views]:
    """The cameras that have columns, and the object as a single view."""
    columns = {name: [f"{name}_x_px", f"{name}_y_px"] for name in ("cam1", "cam2", *cameras)}
    every = [column for pair in columns.values() for column in pair]
    table = read_table(path, XYZ + every[:4], every[4:])
    if not MIN_POINTS <= len(table) <= MAX_POINTS:
        raise PollexError(
            f"{path.name} has {len(table)} points, and must have {MIN_POINTS} to {MAX_POINTS}. "
            + MORE_POINTS
        )
    found = [
        name
        for name, pair in columns.items()
        if name in ("cam1", "cam2") or table[pair].any(axis=None)
    ]
    points_mm, *pictures_px = (
        np.column_stack([numbers(table, column, path) for column in group])
        for group in (XYZ, *(columns[name] for name in found))
    )
    corners_px = np.array(pictures_px)[:, None]
    if (corners_px < -1).any() or (corners_px > size_px).any():
        raise PollexError(
            f"{path.name} has points outside a picture of {size_px[0]} × {size_px[1]}. "
            "Correct them, or set calibration.picture_px."
        )
    extents_mm = np.linalg.svd(points_mm - points_mm.mean(axis=0), compute_uv=False)
    if not extents_mm[2] > MIN_DEPTH_SHARE * extents_mm[0]:
        raise PollexError(f"The points in {path.name} lie nearly in one plane. {MORE_POINTS}")
    names = np.array([f"line {line}" for line in table.index])
    return found, Views(names, points_mm, corners_px, np.zeros_like(corners_px))


def _fit(
    names: list[str], views: Views, used: Bools, size_px: tuple[int, int], path: Path
) -> Bundle:
    """From the direct linear transformation of each camera, less its skew."""
    linear = [
        camera_from_projection(name, _fit_projection(views.points_mm[used], own_px), size_px, path)
        for name, own_px in zip(names, views.corners_px[:, 0, used], strict=True)
    ]
    first, without_skew = linear[0].pose, np.array([[1, 0, 1], [1, 1, 1], [1, 1, 1]])
    cameras = (
        replace(c, matrix=c.matrix * without_skew).placed(c.pose.after(first.inverse()))
        for c in linear
    )
    start = Bundle.start(views.without(~used), Rig(tuple(cameras)), [first], PINHOLE)
    return add_lens_terms(adjust(start))


def _fit_projection(points_mm: Floats, points_px: Floats) -> Floats:
    """The (3, 4) matrix that fits (n, 3) points and their (n, 2) images by least squares."""
    centre_mm, size_mm = points_mm.mean(axis=0), points_mm.std(axis=0).max()
    scaled = np.column_stack([(points_mm - centre_mm) / size_mm, np.ones(len(points_mm))])
    blank = np.zeros_like(scaled)
    x, y = points_px.T[..., None]
    design = np.block([[scaled, blank, -x * scaled[:, :3]], [blank, scaled, -y * scaled[:, :3]]])
    matrix = np.r_[np.linalg.lstsq(design, points_px.T.ravel())[0], 1].reshape(3, 4)
    turn = matrix[:, :3] / size_mm
    return np.column_stack([turn, matrix[:, 3] - turn @ centre_mm])
