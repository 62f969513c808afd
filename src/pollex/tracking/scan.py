"""What tracking learns from one camera's video, and the files that hold it."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from pollex.arrays import Floats, Ints, Luma
from pollex.findings import Finding

ROWS_PER_WRITE = 8192
KEPT_RADII = 5  # of the picture around the marker's path; a thumb is about three wide
STRAY_SHARE = 0.05  # of the fields, such as those of the hand's way in and out


@dataclass(frozen=True)
class Scene:
    """What was found by itself, for the report. Pixels are those of the full frame."""

    picture: Luma  # (height, width), one instant
    marker_px: Floats  # (3,) x, y and radius in that picture
    lamp_px: Floats | None  # (4,) left, top, right, bottom
    reflections_px: Floats  # (m, 3) x, y and radius of each ignored reflection
    field_order: str  # bottom_first | top_first | progressive
    lamp_centre_px: Floats | None = None  # (2,) of its lit core, if all of that is in the picture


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
    widescreen: bool | None = None  # 16:9, if the file says

    @property
    def pixel_aspect(self) -> float:
        """A pixel's nominal width over its height. Only SD tape has oblong ones."""
        width, height = self.size_px
        shape = 16 / 9 if self.widescreen else 4 / 3
        return shape * height / width if self.size_px in ((720, 576), (720, 480)) else 1.0

    def columns(self) -> dict[str, Floats]:
        """The table that `pollex track` writes: time_s, x_px, y_px, lamp, x2_px, y2_px, ..."""
        spots = {
            f"{axis}{spot + 1 if spot else ''}_px": self.candidates_px[:, spot, index]
            for spot in range(self.candidates_px.shape[1])
            for index, axis in enumerate("xy")
        }
        return dict.fromkeys(["time_s", "x_px", "y_px"], self.time_s) | {"lamp": self.lamp} | spots


def write_csv(path: Path, scan: Scan) -> None:
    """Write `Scan.columns`, without pandas, whose import would take as long as the tracking."""
    columns = scan.columns()
    table, row = np.column_stack([*columns.values()]), "%.6f" + ",%.3f" * (len(columns) - 1) + "\n"
    with path.open("w", encoding="ascii", newline="") as file:
        file.write(",".join(columns) + "\n")
        for start in range(0, len(table), ROWS_PER_WRITE):
            rows = table[start : start + ROWS_PER_WRITE]
            file.write((row * len(rows) % tuple(rows.ravel().tolist())).replace("nan", ""))


def write_scan(path: Path, scan: Scan) -> None:
    """Write the fields as a Parquet table at `path`, and the rest as JSON and PNG beside it.

    The picture could show a face, so all but the hand's and the lamp's surroundings is blanked.
    """
    from pollex import work  # not at the top, as `pollex track` does without it

    work.write_table(path, scan.columns() | {"field_index": scan.field_index})
    path.with_suffix(".png").write_bytes(cv2.imencode(".png", _surroundings(scan))[1].tobytes())
    scene = replace(scan.scene, picture=scan.scene.picture[:0, :0])
    rowless = {
        name: getattr(scan, name)[:0] for name in ("time_s", "field_index", "candidates_px", "lamp")
    }
    work.write_json(path.with_suffix(".json"), replace(scan, scene=scene, **rowless))


def read_scan(path: Path) -> Scan:
    """What `write_scan` wrote."""
    from pollex import work

    scan, table = work.read_json(path.with_suffix(".json"), Scan), work.read_table(path)
    picture = cv2.imdecode(np.fromfile(path.with_suffix(".png"), np.uint8), cv2.IMREAD_GRAYSCALE)
    return replace(
        scan,
        scene=replace(scan.scene, picture=np.asarray(picture, np.uint8)),
        candidates_px=table.filter(like="_px").to_numpy(copy=True).reshape(len(table), -1, 2),
        **{name: table[name].to_numpy(copy=True) for name in ("time_s", "field_index", "lamp")},
    )


def _surroundings(scan: Scan) -> Luma:
    """The scene's picture, black but for the marker's usual range and the lamp."""
    marker_px, lamp_px = scan.candidates_px[:, 0], scan.scene.lamp_px
    unit_px, outwards, boxes_px = min(scan.size_px) / 60, np.array([-1, -1, 1, 1]), []
    if np.isfinite(marker_px).any():
        usual_px = np.nanquantile(marker_px, [STRAY_SHARE, 1 - STRAY_SHARE], axis=0).ravel()
        boxes_px.append(usual_px + outwards * KEPT_RADII * np.fmin(scan.looks[0, 0], unit_px))
    if lamp_px is not None:  # its middle only: the box of a lamp that lights the room is the room
        boxes_px.append(np.tile(lamp_px.reshape(2, 2).mean(axis=0), 2) + outwards * 2 * unit_px)
    kept = np.zeros_like(scan.scene.picture)
    for left, top, right, bottom in np.clip(boxes_px, 0, None).astype(int):
        kept[top:bottom, left:right] = scan.scene.picture[top:bottom, left:right]
    return kept
