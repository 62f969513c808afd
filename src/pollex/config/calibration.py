"""Settings for the calibration of the cameras."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pollex.config.section import Section

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "inch": 25.4}
ARUCO_DICTIONARIES = r"^DICT_((4X4|5X5|6X6|7X7)_(50|100|250|1000)|ARUCO_ORIGINAL)$"

CornerCount = Annotated[int, Field(ge=2, le=30)]
Pixels = Annotated[int, Field(ge=16, le=16384)]
BoardLength = Annotated[float, Field(ge=1, le=500)]


class BoardSettings(Section):
    """The calibration board. It has no default size: a guess would be a wrong scale."""

    corners: tuple[CornerCount, CornerCount] | None = None
    """Inner corners, across and down: one fewer than the squares each way."""
    square_mm: BoardLength | None = None
    """Side of one square, measured on the print."""
    dictionary: Annotated[str, Field(pattern=ARUCO_DICTIONARIES)] | None = None
    """For a ChArUco board, its markers, such as DICT_4X4_50; null for a plain chessboard."""
    marker_mm: BoardLength | None = None
    """For a ChArUco board, the side of one marker."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if (self.dictionary is None) != (self.marker_mm is None):
            raise ValueError("a ChArUco board needs both dictionary and marker_mm")
        if self.marker_mm and self.square_mm and self.marker_mm >= self.square_mm:
            raise ValueError("marker_mm must be less than square_mm")
        if self.corners and (
            min(self.corners) < 3 - bool(self.dictionary) or max(self.corners) < 3
        ):
            raise ValueError("the board needs at least 3 corners each way")
        return self


class CalibrationSettings(Section):
    """Calibrating the cameras, or importing a calibration."""

    board: BoardSettings = BoardSettings()
    unit: Literal["mm", "cm", "m", "inch"] | None = None
    """Unit of length in an imported calibration; a file named calibration.toml is in mm if null."""
    cameras: Annotated[tuple[str, ...], Field(min_length=2)] | None = None
    """Which cameras of an imported calibration are cam1, cam2, ...: names, or DLT columns."""
    dlt_origin: Literal["top_left", "bottom_left"] | None = None
    """Image origin of DLT coefficients: top_left (DLTdv 8) or bottom_left (Argus, DLTdv 7)."""
    picture_px: tuple[Pixels, Pixels] = (720, 576)
    """Width and height of the pictures, for a calibration file that does not state them."""
    max_epipolar_px: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    """How far two views of a point may disagree at 576 rows, beyond what its size explains."""

    @model_validator(mode="after")
    def _different_cameras(self) -> Self:
        if self.cameras and len(set(self.cameras)) < len(self.cameras):
            raise ValueError("cameras must name different cameras")
        return self
