"""The calibration board, and finding it in a picture to within a pixel or two."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.config.calibration import BoardSettings

MIN_CORNERS = 6  # of a ChArUco board that is partly seen
SEARCH_HEIGHT_PX = 600  # a chessboard is sought in a picture shrunk to about this
CHESSBOARD_REACH = 0.5  # of a square: how far around a corner the pattern is used


@dataclass(frozen=True)
class Board:
    """A chessboard, or with `dictionary` a ChArUco board. Corners count along the rows."""

    corners: tuple[int, int]  # across, down
    square_mm: float
    dictionary: str | None = None
    marker_mm: float | None = None

    @classmethod
    def from_settings(cls, settings: BoardSettings) -> "Board":
        assert settings.corners and settings.square_mm, "identify_calibration asks for both"
        return cls(settings.corners, settings.square_mm, settings.dictionary, settings.marker_mm)

    def describe(self) -> str:
        kind = "ChArUco board" if self.dictionary else "chessboard"
        return f"{kind} with {self.corners[0]} × {self.corners[1]} inner corners"

    @cached_property
    def points_mm(self) -> Floats:
        """(n, 3) the corners, around the board's centre."""
        x, y = np.meshgrid(*(np.arange(count) - (count - 1) / 2 for count in self.corners))
        return np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)]) * self.square_mm

    @property
    def radius_mm(self) -> float:
        """From the centre to the farthest corner."""
        return float(np.linalg.norm(self.points_mm[0]))

    @property
    def reach_mm(self) -> float:
        """How far from a corner, along either edge, the board shows nothing but its squares."""
        if self.marker_mm:
            return (self.square_mm - self.marker_mm) / 2
        return CHESSBOARD_REACH * self.square_mm

    @cached_property
    def orders(self) -> list[Ints]:
        """The numberings of the corners that a detector may not tell apart: the board, turned."""
        grid = np.arange(len(self.points_mm)).reshape(self.corners[::-1])
        quarters = 4 if self.dictionary else 1 if self.corners[0] == self.corners[1] else 2
        return [np.rot90(grid, turn).ravel() for turn in range(0, 4, quarters)]

    def nearest_order(self, corners_px: Floats, expected_px: Floats) -> Ints:
        """The one of `orders` in which (n, 2) corners lie the way that the expected ones do."""
        costs = [np.nansum((corners_px[order] - expected_px) ** 2) for order in self.orders]
        return self.orders[int(np.argmin(costs))]

    def fixes_a_plane(self, seen: Bools) -> bool:
        """Whether these corners are enough for a pose: two rows with two or more in each."""
        grid = seen.reshape(self.corners[::-1])
        spread = all((grid.sum(axis) >= 2).sum() >= 2 for axis in (0, 1))
        return bool(spread and seen.sum() >= MIN_CORNERS)


class BoardFinder:
    """Finds one board in one camera's pictures."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._printings = _printings(board) if board.dictionary else []

    def find(self, picture: Luma, *, thorough: bool = False) -> Floats | None:
        """(n, 2) rough corners, NaN where one is not seen. `thorough` costs ten times as much."""
        if self._printings:
            return self._find_charuco(picture)
        return self._find_chessboard(picture, thorough)

    def _find_chessboard(self, picture: Luma, thorough: bool) -> Floats | None:
        step = max(1, round(len(picture) / SEARCH_HEIGHT_PX))
        # An even number of rows is averaged, which turns the comb of interlace into blur.
        for shrink in (2 * step, step):
            small = picture if shrink % 2 == 0 else without_comb(picture)
            small = np.asarray(
                cv2.resize(small, None, None, 1 / shrink, 1 / shrink, cv2.INTER_AREA)
            )
            flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
            found, corners = cv2.findChessboardCorners(small, self._board.corners, flags=flags)
            if thorough and not found:
                found, corners = cv2.findChessboardCornersSB(small, self._board.corners)
            if found:
                return self._face_up((corners.reshape(-1, 2).astype(float) + 0.5) * shrink - 0.5)
        return None

    def _face_up(self, corners_px: Floats) -> Floats:
        """Numbered as on the board's front, starting from the end nearest the top left."""
        grid = corners_px.reshape(*self._board.corners[::-1], 2)
        if np.linalg.det([grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]]) < 0:
            corners_px = grid[::-1].reshape(-1, 2)
        return corners_px[self._board.nearest_order(corners_px, self._board.points_mm[:, :2])]

    def _find_charuco(self, picture: Luma) -> Floats | None:
        smooth = without_comb(picture)
        for printing in self._printings:
            detector, inverted, numbering = printing
            found, ids, _, _ = detector.detectBoard(~smooth if inverted else smooth)
            if ids is None:
                continue
            corners_px = np.full((len(numbering), 2), np.nan)
            corners_px[numbering[ids.ravel()]] = found.reshape(-1, 2)
            seen = np.isfinite(corners_px[:, 0])
            if self._board.fixes_a_plane(seen):
                if seen.mean() > 0.5:
                    self._printings = [printing]  # beyond doubt: spare the others' cost
                return corners_px
        return None


def without_comb(picture: Luma) -> Luma:
    """Both fields in equal parts in every row."""
    return np.asarray(cv2.GaussianBlur(picture, (1, 3), 0))


def _printings(board: Board) -> list[tuple[Any, bool, Ints]]:
    """A detector, whether to invert, and the corners' numbers, for each way to print the board.

    Across and down depend on how it is held, and OpenCV before 4.6 had another layout for an
    even number of rows. The markers' numbers fit only the right one.
    """
    assert board.dictionary and board.marker_mm
    markers = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, board.dictionary))
    grid = np.arange(len(board.points_mm)).reshape(board.corners[::-1])
    printings = []
    for numbering in (grid, np.rot90(grid))[: len(set(board.corners))]:
        down, across = (count + 1 for count in numbering.shape)
        for legacy in (False, True)[: 2 - down % 2]:
            layout = cv2.aruco.CharucoBoard(
                (across, down), board.square_mm, board.marker_mm, markers
            )
            layout.setLegacyPattern(legacy)
            detector = cv2.aruco.CharucoDetector(layout)
            printings += [(detector, inverted, numbering.ravel()) for inverted in (False, True)]
    return printings
