"""Electrodes as directions from the centre of the head: x to the right, y to the front, z up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import mne
import numpy as np
import scipy

from pollex.arrays import Floats, Ints
from pollex.eeg.names import electrode_key

STANDARD_MONTAGE = "spherical_1005"  # left and right mirror each other exactly
# It has the nasion on the equator. On a real head, and in makers' caps, Fpz and T7 lie there.
POLAR_STRETCH = 90 / 72
HEAD_RADIUS_M = 0.095
MIN_SPLINE_CHANNELS = 12
STAND_IN_DEG = 25.0  # a little over one step of the 10-10 system
FARTHEST_NEIGHBOUR_DEG = 65.0


@dataclass(frozen=True)
class Scalp:
    """The scalp channels, and where they lie."""

    channels: tuple[str, ...]
    directions: Floats  # (channels, 3) unit vectors to the right, front and top; NaN if unknown

    @property
    def placed(self) -> bool:
        return bool(np.isfinite(self.directions).all())


@cache
def standard_directions() -> dict[str, Floats]:
    """The 10-05 system, by its own spelling of the names."""
    positions = mne.channels.make_standard_montage(STANDARD_MONTAGE).get_positions()["ch_pos"]
    x, y, z = np.array(list(positions.values())).T
    polar, azimuth = POLAR_STRETCH * np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
    across = np.sin(polar)
    directions = np.c_[across * np.cos(azimuth), across * np.sin(azimuth), np.cos(polar)]
    return dict(zip(positions, directions, strict=True))


@cache
def standard_names() -> dict[str, str]:
    return {name.casefold(): name for name in standard_directions()}


def scalp_of(info: mne.Info) -> Scalp:
    """The good EEG channels. Either all have a direction, or none has."""
    picks = mne.pick_types(info, eeg=True)
    names = tuple(info["ch_names"][pick] for pick in picks)
    if all(name in standard_directions() for name in names):  # then all subjects' places agree
        return Scalp(
            names, np.array([standard_directions()[name] for name in names]).reshape(-1, 3)
        )
    xyz = np.array([info["chs"][pick]["loc"][:3] for pick in picks]).reshape(-1, 3)
    if not (np.isfinite(xyz).all() and xyz.any(axis=1).all()):
        return Scalp(names, np.full_like(xyz, np.nan))
    if len(xyz) >= MIN_SPLINE_CHANNELS:  # digitised positions need not be centred
        sphere = np.linalg.lstsq(np.c_[2 * xyz, np.ones(len(xyz))], (xyz**2).sum(axis=1))[0]
        xyz = xyz - sphere[:3]
    return Scalp(names, xyz / np.linalg.norm(xyz, axis=1, keepdims=True))


def angles_deg(first: Floats, second: Floats) -> Floats:
    return np.degrees(np.arccos(np.clip(first @ second.T, -1, 1)))


def nearest(scalp: Scalp, direction: Floats, within_deg: float = STAND_IN_DEG) -> str | None:
    apart_deg = angles_deg(scalp.directions, direction)
    return scalp.channels[apart_deg.argmin()] if (apart_deg <= within_deg).any() else None


def find_sites(scalp: Scalp, wanted: Sequence[str]) -> tuple[str, ...]:
    """The channel of each name, or the one nearest to its place; a site with none is left out."""
    by_key = {electrode_key(name): name for name in scalp.channels}
    found = []
    for key in map(electrode_key, wanted):
        # On a BioSemi cap, C3 is merely the third electrode of bundle C.
        by_name = None if "a3" in by_key and key in standard_names() else by_key.get(key)
        if not by_name and key in standard_names():
            by_name = nearest(scalp, standard_directions()[standard_names()[key]])
        found.append(by_name)
    return tuple(dict.fromkeys(name for name in found if name))


def shown_sites(scalp: Scalp, wanted: Sequence[str]) -> tuple[str, ...]:
    """The channels whose traces are drawn: those asked for, or failing all, the first three."""
    return find_sites(scalp, wanted) or scalp.channels[:3]


def mirrored(directions: Floats) -> Floats:
    return directions * (-1, 1, 1)


def neighbours(scalp: Scalp) -> Ints:
    """(pairs, 2) channels that share an edge of the cap's triangulation; none if unplaced."""
    count = len(scalp.channels)
    if not scalp.placed:
        return np.empty((0, 2), dtype=np.int64)
    joined = np.ones((count, count), dtype=bool)
    if count >= MIN_SPLINE_CHANNELS:
        # On a sphere the hull is the Delaunay triangulation. A point at the neck closes it.
        points = np.vstack([scalp.directions, (0, 0, -1)])
        hull = scipy.spatial.ConvexHull(points, qhull_options="QJ").simplices
        edges = np.zeros((count + 1, count + 1), dtype=bool)
        edges[hull, np.roll(hull, 1, axis=1)] = True
        joined = (edges | edges.T)[:count, :count]
    near = angles_deg(scalp.directions, scalp.directions) <= FARTHEST_NEIGHBOUR_DEG
    return np.argwhere(np.triu(joined & near, 1))


def spline_matrix(known: Floats, wanted: Floats) -> Floats:
    """(wanted, known) MNE's spherical-spline interpolation between two sets of directions."""
    probe = _identity(np.vstack([known, wanted]))
    probe.info["bads"] = probe.ch_names[len(known) :]
    probe.interpolate_bads(origin=(0.0, 0.0, 0.0), verbose="error")
    return probe.data[len(known) :, : len(known)]


def laplacian_matrix(directions: Floats) -> Floats:
    """MNE's spherical-spline surface Laplacian."""
    return mne.preprocessing.compute_current_source_density(
        _identity(directions), sphere=(0, 0, 0, HEAD_RADIUS_M), verbose="error"
    ).data


def _identity(directions: Floats) -> mne.EvokedArray:
    """Data that a linear method of MNE's turns into its own matrix."""
    info = mne.create_info(len(directions), 1.0, "eeg")
    for channel, direction in zip(info["chs"], directions, strict=True):
        channel["loc"][:3] = HEAD_RADIUS_M * direction
    return mne.EvokedArray(np.eye(len(directions)), info, verbose="error")
