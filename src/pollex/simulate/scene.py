"""What stands before the cameras: a room, a lamp, a hand and its marker, in linear light.

Light is 1 for a white surface. Things that move are flat cut-outs, each an array (h, w, 2) of the
light that it adds and the share that it takes from what lies behind it.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pollex.arrays import Floats
from pollex.simulate.dv import HEIGHT, WIDTH
from pollex.simulate.optics import Lens
from pollex.simulate.scenario import Look, Point, Scenario

Light = NDArray[np.float32]

PLAIN_GROUND, SKIN, GLOSS, GLINT = 0.155, 0.36, 0.55, 0.9
SHADOW = 0.4  # share of the light that it takes
SHADOW_MM = (9.0, 7.0)  # how far to the right and below the hand it falls
LAMP_RADIUS_MM, GLINT_RADIUS_MM = 3.5, 1.6
WALL_MM = 200.0  # how far the room lies behind the thumb
BLUR_PX = (0.7, 0.85)  # SD of the lens's blur; a field also mixes two rows of the sensor
HALO_PX, WIDE_HALO_PX = 4.0, 14.0  # SD of the bloom; the wide one shows only around the lamp
TEXELS_IN_MM = 3.0
KNUCKLE_MM = np.array([0.0, 68.0, 12.0])
THUMB_MM = 65.0  # from the knuckle to the marker
REACH_MM = 36.0  # for the marker to go further than this, the whole hand must go
NAIL_NORMAL = np.array([0.0, -0.3, -0.95])  # it faces the cameras, which look down on it
OUTER_MM = 22.0  # the nail has turned by `Look.tilt_deg` this far from the middle


@dataclass(frozen=True)
class Cutout:
    """A flat thing, and where it stands in each of n fields."""

    texels: Light  # (h, w, 2)
    affine: Floats  # (n, 2, 3) from texels to pixels
    streak_px: Floats  # (n, 2) how far it moves during the exposure

    def corners_px(self) -> Floats:
        """(n, 4, 2)"""
        height, width = self.texels.shape[:2]
        corners = np.array([[0, 0, 1], [width, 0, 1], [0, height, 1], [width, height, 1]])
        return corners @ self.affine.swapaxes(1, 2)


@dataclass(frozen=True)
class Marker:
    """The marker as one camera sees it in each of n fields."""

    look: Look
    centre_px: Floats  # (n, 2) at the middle of the exposure
    streak_px: Floats  # (n, 2)
    radii_px: Floats  # (n, 2) across and down, were it to face the camera
    normal: Floats  # (n, 3) of the nail, in the camera's axes
    shown: NDArray[np.bool_]  # (n,)

    @cached_property
    def reach_px(self) -> Floats:
        """(n, 2) how far from its centre it changes the picture."""
        glow = 3 * HALO_PX if self.look.bloom else 4 * max(BLUR_PX)
        spread = 3.0 if self.look.hand else 1.5  # for the nail's highlight, or a square's corner
        return np.maximum(spread * self.radii_px, self.radii_px + glow) + abs(self.streak_px) / 2

    def paint(self, field: int, x_px: NDArray, y_px: NDArray) -> Light:
        """Its cut-out on these columns and rows, which must be neighbours."""
        streak_px, radii_px = self.streak_px[field], self.radii_px[field]
        steps = 1 + int(np.hypot(*streak_px))  # a streak is drawn as copies a pixel apart
        centre_px = self.centre_px[field] + np.outer(
            (np.arange(steps) + 0.5) / steps - 0.5, streak_px
        )
        x = ((x_px - centre_px[:, :1]) / radii_px[0]).astype(np.float32)[:, None, :]
        y = ((y_px - centre_px[:, 1:]) / radii_px[1]).astype(np.float32)[:, :, None]
        normal = self.normal[field].tolist()
        light, cover = _marker(self.look, x, y, normal, float(radii_px[0]))
        cover *= self.shown[field]
        light = light * cover
        if self.look.hand:  # the highlight slides over the curved nail as that turns
            across, down = x - 0.6 - 1.0 * normal[0], y - 1.25 - 0.6 * normal[1]
            light += GLOSS * np.exp(-2.5 * across**2) * np.exp(-7 * down**2) * (1 - cover)
        cutout = blurred(np.dstack([light.mean(axis=0), cover.mean(axis=0)]))
        if self.look.bloom:
            cutout[..., 0] = _bloomed(cutout[..., 0], self.look.bloom, HALO_PX)
        return cutout


def _marker(
    look: Look, x: Light, y: Light, normal: list[float], radius_px: float
) -> tuple[Any, Any]:
    """The light and the cover of a marker at x and y, which count its radii from its centre."""

    def within(distance: Any, limit: float = 1.0) -> Any:
        return np.clip((limit - distance) * radius_px / 1.5 + 0.5, 0, 1)

    if look.marker == "sphere":
        return look.marker_light, within(np.sqrt(x * x + y * y))
    if look.marker == "ball":  # matt, and lit from the upper left
        facing = np.sqrt(np.maximum(1 - x * x - y * y, 0))
        lit = np.maximum(0.75 * facing - 0.35 * x - 0.55 * y, 0)
        return 0.35 + 0.75 * lit, within(np.sqrt(x * x + y * y))
    # What lies flat on the nail is foreshortened in the direction of its tilt.
    nx, ny, facing = normal[0], normal[1], max(-normal[2], 0.1)
    along = (x * nx + y * ny) / (facing * (1 + facing))
    if look.marker == "dome":  # only its base is flat; towards its top the outline is a sphere's
        along = np.minimum(along, 0)
    u, v = x + along * nx, y + along * ny
    if look.marker == "square":
        return look.marker_light * facing**2, within(np.maximum(abs(u), abs(v)), 0.9)
    distance = np.sqrt(u * u + v * v)
    if look.marker == "rings":  # printed: white, black and white
        return 0.95 - 0.9 * (within(distance, 0.7) - within(distance, 0.4)), within(distance)
    if look.marker == "dome":  # glass beads return less light at a glancing angle
        return look.marker_light * (1 - 0.4 * np.minimum(x * x + y * y, 1)), within(distance)
    return look.marker_light * facing**2, within(distance)


def see_marker(scenario: Scenario, lens: Lens, xyz_mm: Floats, shown: NDArray[np.bool_]) -> Marker:
    """`xyz_mm` (3, n, 3) is the marker at the start, the middle and the end of each exposure."""
    opening_px, centre_px, closing_px = lens.project(xyz_mm)
    lean = np.tan(np.radians(scenario.look.tilt_deg)) * (xyz_mm[1] - _hand_shift_mm(xyz_mm[1]))
    normal = NAIL_NORMAL + lean * [1, 1, 0] / OUTER_MM
    normal /= np.linalg.norm(normal, axis=1, keepdims=True)
    radii_px = scenario.marker_mm / 2 * lens.px_per_mm(xyz_mm[1])
    streak_px = closing_px - opening_px
    return Marker(scenario.look, centre_px, streak_px, radii_px, normal @ lens.rotation.T, shown)


def see_hand(lens: Lens, xyz_mm: Floats) -> list[Cutout]:
    """The thumb, which turns about its knuckle, and the fist. `xyz_mm` is as in `see_marker`."""
    tip_px, knuckle_px = lens.project(xyz_mm), lens.project(KNUCKLE_MM + _hand_shift_mm(xyz_mm))
    scale = lens.px_per_mm(np.zeros(3))
    along = (knuckle_px[1] - tip_px[1]) / THUMB_MM
    across = along[:, ::-1] * [1, -1] / np.linalg.norm(along, axis=1, keepdims=True) * scale
    upright = np.broadcast_to(np.diag(scale), (len(along), 2, 2))
    return [
        _place(*_thumb(), np.stack([across, along], axis=2), tip_px),
        _place(*_fist(), upright, knuckle_px),
    ]


def see_arm(lens: Lens, time_s: Floats, reaches_s: tuple[float, ...]) -> Cutout:
    """A white sleeve that comes in from the right and covers the thumb at each of `reaches_s`."""
    depth = np.exp(-(((time_s[:, None] - reaches_s) / 0.6) ** 2)).max(axis=1)
    end_px = np.column_stack([900 - 750 * depth.round(3), np.full(len(depth), 270)])
    axes = np.broadcast_to(np.diag(2 * lens.px_per_mm(np.zeros(3))), (len(depth), 2, 2))
    return _place(*_sleeve(), axes, np.stack([end_px] * 3))


def room_light(scenario: Scenario, lens: Lens) -> Light:
    """(576, 720) all that stands still, with the lamp dark."""
    wall = _wall(scenario.seed, scenario.look.clutter)
    origin = lens.rotation @ [-wall.shape[1] / 2, -wall.shape[0] / 2, WALL_MM] + lens.translation_mm
    ray_to_texel = np.linalg.inv(np.column_stack([lens.rotation[:, :2], origin]))
    texels = cv2.perspectiveTransform(lens.rays, ray_to_texel)
    room = np.asarray(cv2.remap(wall, texels, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT))
    if scenario.look.clutter:
        room += (0.03 - room) * _spot(lens, scenario.lamp_mm, 2.2 * LAMP_RADIUS_MM)  # its housing
    for xyz_mm in scenario.reflections_mm:
        room += (GLINT - room) * _spot(lens, xyz_mm, GLINT_RADIUS_MM)
    return blurred(room)


def lamp_light(scenario: Scenario, lens: Lens) -> Light:
    """(576, 720) what the lit lamp itself adds to the picture."""
    look = scenario.look
    light = blurred(look.lamp_light * _spot(lens, scenario.lamp_mm, LAMP_RADIUS_MM))
    for halo_px in (HALO_PX, WIDE_HALO_PX) if look.bloom else ():
        light = _bloomed(light, look.bloom * 0.7, halo_px)
    return light


def blurred(light: NDArray) -> Light:
    return np.asarray(cv2.GaussianBlur(light, (7, 7), BLUR_PX[0], sigmaY=BLUR_PX[1]))


def _bloomed(light: Light, share: float, halo_px: float) -> Light:
    halo = cv2.GaussianBlur(light, (0, 0), halo_px, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(cv2.addWeighted(light, 1 - share, halo, share, 0))


def _hand_shift_mm(xyz_mm: Floats) -> Floats:
    return xyz_mm - xyz_mm.clip(-REACH_MM, REACH_MM)


def _spot(lens: Lens, xyz_mm: Point, radius_mm: float) -> Light:
    """(576, 720) the share of each pixel that a ball covers."""
    (x, y), scale = lens.project(np.array(xyz_mm)), lens.px_per_mm(np.array(xyz_mm))
    across = ((np.arange(WIDTH) - x) / scale[0]).astype(np.float32)
    down = ((np.arange(HEIGHT) - y) / scale[1]).astype(np.float32)[:, None]
    return np.clip((radius_mm - np.sqrt(across**2 + down**2)) * float(scale[0]) / 1.5 + 0.5, 0, 1)


def _place(texels: Light, origin: Floats, axes: Floats, at_px: Floats) -> Cutout:
    """`axes` (n, 2, 2) take its mm to pixels; its texel `origin` goes to `at_px` (3, n, 2)."""
    axes = axes / TEXELS_IN_MM
    affine = np.concatenate([axes, (at_px[1] - axes @ origin)[..., None]], axis=2)
    return Cutout(texels, affine, at_px[2] - at_px[0])


def _canvas(left: float, top: float, right: float, bottom: float) -> tuple[Any, Any, Floats]:
    """The x and y in mm of a cut-out's texels, and the texel at which both are 0."""
    step = 1 / TEXELS_IN_MM
    x, y = np.arange(left, right, step), np.arange(top, bottom, step)[:, None]
    return x, y, -TEXELS_IN_MM * np.array([left, top])


def _limb(x: Any, y: Any, length_mm: tuple[float, float], radius_mm: Any) -> tuple[Any, Any]:
    """The shading and the cover of a rod along y with round ends, lit from the upper left."""
    nx, ny = x / radius_mm, (y - np.clip(y, *length_mm)) / radius_mm
    facing = np.sqrt(np.maximum(1 - nx**2 - ny**2, 0))
    shading = 0.3 + 0.8 * np.maximum(0.8 * facing - 0.45 * nx - 0.4 * ny, 0)
    return shading, np.clip((1 - np.hypot(nx, ny)) * radius_mm * TEXELS_IN_MM + 0.5, 0, 1)


def _cut_out(light: Any, cover: Any) -> Light:
    """With a fine grain, and the soft shadow that it throws."""
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(1, 0.2, cover.shape), (0, 0), 1.5)
    shift = np.column_stack([np.eye(2), TEXELS_IN_MM * np.array(SHADOW_MM)])
    shadow = cv2.blur(cv2.warpAffine(cover, shift, cover.shape[::-1]), (19, 19))
    taken = 1 - (1 - cover) * (1 - SHADOW * shadow)
    return blurred(np.dstack([light * grain * cover, taken]).astype(np.float32))


@cache
def _thumb() -> tuple[Light, Floats]:
    x, y, origin = _canvas(-14, -13, 26, THUMB_MM + 24)
    shading, cover = _limb(x, y, (-1, THUMB_MM), np.interp(y, [0, 24, 42, 65], [9, 10.5, 9.8, 12]))
    nail = np.clip(6 * (1 - np.hypot(x / 6.5, y / 8)), 0, 1)
    creases = 1 - 0.25 * np.exp(-(((y - 25) / 3) ** 2)) * (1 + np.cos(2.5 * y + 0.04 * x**2))
    return _cut_out(SKIN * shading * creases * (1 + 0.3 * nail), cover), origin


@cache
def _fist() -> tuple[Light, Floats]:
    x, y, origin = _canvas(-42, -14, 62, 120)
    shading, cover = _limb(x - 4, y, (32, 65), 42.0)
    fingers = 1 - 0.5 * np.cos(np.pi * y / 19) ** 20 * (x > 8)
    return _cut_out(SKIN * shading * fingers, cover), origin


@cache
def _sleeve() -> tuple[Light, Floats]:
    x, y, origin = _canvas(-20, -20, 135, 32)
    shading, cover = _limb(y, x, (0, 100), 17.0)
    return _cut_out(shading * np.where(x > 25, 0.8, SKIN), cover), origin


@cache
def _wall(seed: int, clutter: bool) -> Light:
    """A texel for each mm: uneven paint and, in clutter, boxes, cables, print and bright knobs."""
    rng = np.random.default_rng([seed, 0, 0])
    blotches = rng.normal(PLAIN_GROUND, 0.027, (14, 20)).astype(np.float32)
    wall = np.asarray(cv2.resize(blotches, (1000, 700), interpolation=cv2.INTER_CUBIC), np.float32)
    if not clutter:
        return wall
    things = np.full(wall.shape, 70, np.uint8)
    for kind in sorted(rng.integers(0, 5, 520)):
        x, y, dx, dy = rng.integers([0, 0, 8, 8], [1000, 700, 110, 110]).tolist()
        shade = int(rng.choice([20, 40, 60, 85, 115, 160, 215]))
        if kind == 0:
            cv2.rectangle(things, (x, y), (x + dx, y + dy), shade, cv2.FILLED)
        elif kind == 1:
            cv2.ellipse(things, (x, y), (dx // 3, dy // 3), dx, 0, 360, shade, -1, cv2.LINE_AA)
        elif kind == 2:
            cv2.ellipse(things, (x, y), (2 * dx, dy), dy, 0, 130, shade, 2, cv2.LINE_AA)
        elif kind == 3:
            cv2.putText(things, f"{x}-{y}", (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.4, shade)
        else:
            cv2.circle(things, (x, y), 2 + dx // 40, 250 - dy, cv2.FILLED, cv2.LINE_AA)
    return ((things / 255) ** 2 * np.sqrt(wall.clip(0.05) / PLAIN_GROUND)).astype(np.float32)
