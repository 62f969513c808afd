"""What tracking learns from one camera's video."""

from dataclasses import dataclass

from pollex.arrays import Floats, Ints, Luma
from pollex.findings import Finding


@dataclass(frozen=True)
class Scene:
    """What was found by itself, for the report. Pixels are those of the full frame."""

    picture: Luma  # (height, width), one instant
    marker_px: Floats  # (3,) x, y and radius in that picture
    lamp_px: Floats | None  # (4,) left, top, right, bottom
    reflections_px: Floats  # (m, 3) x, y and radius of each ignored reflection
    field_order: str  # bottom_first | top_first | progressive


@dataclass(frozen=True)
class Scan:
    """One row for each field of each usable frame; a progressive frame is one field.

    Pixels are those of the full frame, with (0, 0) at the centre of the top-left one.
    """

    name: str  # of the (first) file, for messages
    size_px: tuple[int, int]  # width, height
    period_s: float  # from one field to the next
    time_s: Floats  # (n,) from 0, by the file alone; jumps over the drops that the file shows
    field_index: Ints  # (n,) what `pollex.video` needs to seek to that field
    candidates_px: Floats  # (n, k, 2) a column for each moving spot, the likeliest first; or NaN
    looks: Floats  # (k, 2) the usual radius in pixels and contrast in luma of each of those spots
    lamp: Floats  # (n,) lit share of the exposure, 0 to 1; NaN where unknown or there is no lamp
    breaks: Ints  # rows before which an unknown time passed (a pause, a reset, a new part)
    counts_frames: bool  # a running timecode or counter would have shown a drop
    scene: Scene
    findings: tuple[Finding, ...]
