"""Video pictures, small enough to lie inside the page.

A whole frame may show a face. So a report has only close-ups of the hand and of the lamp.
"""

import io
from base64 import b64encode
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from pollex.arrays import Floats, Luma

if TYPE_CHECKING:
    from pollex.tracking import Scan

SHAPE = 4 / 3  # of a close-up, as the eye sees it
CLOSE_UP_MARGIN = 1.7  # leaves room for the thumb around the marker
LEAST_SHARE = 1 / 6  # of the picture's shorter side
LAMP_SHARE = 1 / 15  # likewise; a lamp may stand right beside the face
STRAY_SHARE = 0.01
RESAMPLING_REACH = 1 / 45  # of the crop: a pixel of the smallest picture
# Shares of the full width, and JPEG qualities, tried in turn until a picture is small enough.
_ECONOMIES = ((1, 85), (1, 45), (0.7, 45), (0.5, 45), (0.35, 40), (0.2, 30))


@dataclass(frozen=True)
class Crop:
    """A part of a camera's picture, shown with square pixels."""

    corner_px: Floats  # (2,) left and top, from the picture's outer corner
    size_px: Floats  # (2,)
    shape: float  # width over height, as the eye sees it

    @classmethod
    def around(cls, scan: "Scan", points_px: Floats, least_share: float = LEAST_SHARE) -> "Crop":
        """A close-up of (n, 2) points, which a few stray ones do not widen."""
        picture_px, aspect = np.array(scan.size_px, float), scan.pixel_aspect
        # Not interpolated, so that one trial fewer seldom moves the crop of all the others.
        shares = [STRAY_SHARE, 1 - STRAY_SHARE]
        low_px, high_px = np.nanquantile(points_px, shares, axis=0, method="nearest")
        unit_px = np.array([SHAPE / aspect, 1])
        rows = CLOSE_UP_MARGIN * ((high_px - low_px) / unit_px).max()
        size_px = np.minimum(max(rows, least_share * picture_px.min()) * unit_px, picture_px)
        corner_px = ((low_px + high_px - size_px) / 2).clip(0, picture_px - size_px)
        return cls(corner_px, size_px, aspect * size_px[0] / size_px[1])

    @property
    def source_px(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of all that `encode` reads, with room for interpolation."""
        margin_px = 3 + self.size_px * RESAMPLING_REACH
        ends_px = np.r_[self.corner_px - margin_px, self.corner_px + self.size_px + margin_px]
        left, top, right, bottom = ends_px.clip(min=0).astype(int).tolist()
        return left, top, right, bottom

    def place(self, points_px: Floats) -> Floats:
        """(..., 2) pixels as percent of the crop's height, from its top left corner."""
        return (points_px + 0.5 - self.corner_px) / self.size_px * [100 * self.shape, 100]

    def encode(self, picture: Luma, width_px: int, most_bytes: float) -> str:
        """The crop as a data address."""
        box = np.r_[self.corner_px, self.corner_px + self.size_px - 1e-3].tolist()
        source = Image.fromarray(picture)
        for share, quality in _ECONOMIES:
            shown_px = min(share * width_px, self.size_px.max())  # the browser can enlarge it
            size = round(shown_px), round(shown_px / self.shape)
            file = io.BytesIO()
            scaled = source.resize(size, Image.Resampling.BILINEAR, tuple(box))
            scaled.save(file, "JPEG", quality=quality, optimize=True)
            if file.tell() <= most_bytes:
                break
        return data_address("image/jpeg", file.getvalue())


def data_address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
