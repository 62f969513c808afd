"""The calibration board, and its corners in a picture.

OpenCV finds the board to within a pixel or two. Each corner is then placed to a hundredth of a
pixel as a centre of symmetry: turned by half a turn around a corner, a chessboard looks the same.
That stays true under blur, over-exposure and any gamma, and for the two fields of a moving board
taken together, whose centre is then the corner at the middle of the frame's time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.config.calibration import BoardSettings

MIN_CORNERS = 6  # of a ChArUco board that is partly seen
SEARCH_HEIGHT_PX = 600  # a chessboard is sought in a picture shrunk to about this
CHESSBOARD_WINDOW = 0.5  # of a square: how far around a corner the pattern is used
SAMPLES_TO_A_SIDE = 8  # from the corner to the edge of its window
MAX_WINDOW_PX = 14.0  # keeps the samples close enough together to see every edge
SMOOTHING = np.array([1, 4, 6, 4, 1], np.float32) / 16  # weighs both fields equally
MAX_STEPS = 12
SETTLED_PX = 0.01
MAX_SHIFT = 0.3  # of a square: beyond it, another corner may have been found
MAX_ASYMMETRY = 0.35  # of the contrast: more is a finger, a reflection or a dropout
MAX_ASYMMETRY_RATIO = 4.0  # to the board's median, for a corner that is not nearly perfect
NEARLY_PERFECT = 0.06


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
    def window_mm(self) -> float:
        """How far from a corner, along either edge, the board shows nothing but its squares."""
        if self.marker_mm:
            return (self.square_mm - self.marker_mm) / 2
        return CHESSBOARD_WINDOW * self.square_mm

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

    def outline_px(self, corners_px: Floats) -> Floats:
        """(4, 2) where the printed sheet ends, from the (n, 2) corners in one picture."""
        half_mm = (np.array(self.corners) + 3) / 2 * self.square_mm
        return _mapped(
            half_mm * [[-1, -1], [1, -1], [1, 1], [-1, 1]], _homography(self, corners_px)
        )


class BoardFinder:
    """Finds one board in one camera's pictures."""

    def __init__(self, board: Board) -> None:
        self.board = board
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
            found, corners = cv2.findChessboardCorners(small, self.board.corners, flags=flags)
            if thorough and not found:
                found, corners = cv2.findChessboardCornersSB(small, self.board.corners)
            if found:
                return self._face_up((corners.reshape(-1, 2).astype(float) + 0.5) * shrink - 0.5)
        return None

    def _face_up(self, corners_px: Floats) -> Floats:
        """Numbered as on the board's front, starting from the end nearest the top left."""
        grid = corners_px.reshape(*self.board.corners[::-1], 2)
        if np.linalg.det([grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]]) < 0:
            corners_px = grid[::-1].reshape(-1, 2)
        return corners_px[self.board.nearest_order(corners_px, self.board.points_mm[:, :2])]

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
            if self.board.fixes_a_plane(seen):
                if seen.mean() > 0.5:
                    self._printings = [printing]  # beyond doubt: spare the others' cost
                return corners_px
        return None


def count_corners(picture: Luma) -> tuple[int, int] | None:
    """The inner corners of whatever chessboard the picture shows, the longer side first."""
    shrink = 1 / max(1, round(len(picture) / SEARCH_HEIGHT_PX))
    small = cv2.resize(without_comb(picture), None, None, shrink, shrink, cv2.INTER_AREA)
    found, _, grid = cv2.findChessboardCornersSBWithMeta(small, (3, 3), cv2.CALIB_CB_LARGER)
    return (max(grid.shape), min(grid.shape)) if found else None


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


def refine_corners(picture: Luma, rough_px: Floats, board: Board) -> Floats | None:
    """(n, 2) exact corners, NaN where one is hidden or spoilt; None if too few are left.

    `rough_px` is where `BoardFinder` found the corners of `board` in the `picture`.
    """
    seen = np.isfinite(rough_px[:, 0])
    if not board.fixes_a_plane(seen) or (homography := _homography(board, rough_px)) is None:
        return None
    plane_mm = board.points_mm[seen, :2]
    px_per_mm = np.sqrt(rough_px[seen].var(0).sum() / plane_mm.var(0).sum())
    window_mm = min(board.window_mm, MAX_WINDOW_PX / px_per_mm)
    window_px = _windows_px(homography, plane_mm, window_mm)
    found_px, asymmetry = _centres(picture, rough_px[seen], window_px)

    shift_px = np.linalg.norm(found_px - rough_px[seen], axis=1)
    limit = np.clip(MAX_ASYMMETRY_RATIO * np.median(asymmetry), NEARLY_PERFECT, MAX_ASYMMETRY)
    found_px[~((shift_px < MAX_SHIFT * board.square_mm * px_per_mm) & (asymmetry < limit))] = np.nan
    corners_px = np.full_like(rough_px, np.nan)
    corners_px[seen] = found_px
    return corners_px if board.fixes_a_plane(np.isfinite(corners_px[:, 0])) else None


def _windows_px(homography: Floats, plane_mm: Floats, window_mm: float) -> Floats:
    """(2, n, m, 2) offsets from each corner to points that lie opposite on the board."""
    steps = (np.arange(-SAMPLES_TO_A_SIDE, SAMPLES_TO_A_SIDE) + 0.5) / SAMPLES_TO_A_SIDE * window_mm
    half = np.stack(np.meshgrid(steps, steps[SAMPLES_TO_A_SIDE:]), axis=-1).reshape(-1, 2)
    around_mm = plane_mm[:, None] + np.stack([half, -half])[:, None]
    return _mapped(around_mm, homography) - _mapped(plane_mm[:, None], homography)


def _homography(board: Board, corners_px: Floats) -> Any:
    """(3, 3) from the board's plane to the picture; None if the corners fix none."""
    seen = np.isfinite(corners_px[:, 0])
    return cv2.findHomography(board.points_mm[seen, :2], corners_px[seen])[0]


def _mapped(plane_mm: Floats, homography: Floats) -> Floats:
    mapped = cv2.perspectiveTransform(plane_mm.reshape(1, -1, 2), homography)
    return np.asarray(mapped, float).reshape(plane_mm.shape)


def _centres(picture: Luma, start_px: Floats, window_px: Floats) -> tuple[Floats, Floats]:
    """Gauss-Newton on the differences of opposite points: the centres, and what is left."""
    margin_px = 2 * abs(window_px).max() + len(SMOOTHING)
    limits = np.array([start_px.min(0) - margin_px, start_px.max(0) + margin_px])
    (left, top), (right, bottom) = limits.clip(0, picture.shape[::-1]).astype(int)
    if left == right or top == bottom:
        return start_px, np.full(len(start_px), np.inf)
    smooth = cv2.sepFilter2D(picture[top:bottom, left:right], cv2.CV_32F, SMOOTHING, SMOOTHING)
    slopes = [cv2.Sobel(smooth, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0)]
    layers = cv2.merge([smooth, *slopes, np.ones_like(smooth)])

    origin_px = np.array([left, top])
    centres_px = start_px - origin_px
    for _ in range(MAX_STEPS):
        places = (centres_px[:, None] + window_px).astype(np.float32)
        samples = cv2.remap(layers, places.reshape(-1, *places.shape[2:]), None, cv2.INTER_LINEAR)
        one, other = samples.reshape(*places.shape[:3], 4)
        inside = np.minimum(one[..., 3:], other[..., 3:]) > 0.999
        difference = (one - other)[..., :3] * inside
        products = (difference.transpose(0, 2, 1) @ difference).astype(float)
        normal = products[:, 1:, 1:] + 1e-3 * np.eye(2)
        step_px = np.linalg.solve(normal, products[:, 1:, :1])[..., 0]
        centres_px -= step_px.clip(-2, 2)
        if np.mean(abs(step_px) < SETTLED_PX) >= 0.95:
            break
    contrast = (one + other)[..., 0].std(axis=1)
    asymmetry = np.sqrt(products[:, 0, 0] / one.shape[1]) / (contrast + 1e-6)
    invalid = (inside.mean(axis=(1, 2)) < 0.5) | (abs(step_px).max(1) > 10 * SETTLED_PX)
    return centres_px + origin_px, np.where(invalid | (contrast < 1), np.inf, asymmetry)
