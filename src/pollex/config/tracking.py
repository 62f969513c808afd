"""Settings for finding the marker and the lamp."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, model_validator

from pollex.config.section import CameraName, CameraSection, Section

MIN_RADIUS_PX, MAX_RADIUS_PX = 1.5, 60.0


def _has_area(box: tuple[int, int, int, int]) -> tuple[int, int, int, int]:
    left, top, right, bottom = box
    if right < left + 2 or bottom < top + 2:
        raise ValueError("give left, top, right, bottom of a box at least 2 pixels each way")
    return box


def _rises(levels: tuple[float, float]) -> tuple[float, float]:
    if not 0 <= levels[0] < levels[1] <= 255:
        raise ValueError("give the dark level and then a higher lit level, both from 0 to 255")
    return levels


Box = Annotated[
    tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt], AfterValidator(_has_area)
]


class ViewSettings(Section):
    """What is set by hand for one camera, in pixels of the full frame."""

    marker_at: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] | None = None
    """Time in seconds, x and y of the marker, where several spots move; null: the clearest one."""
    marker_region_px: Box | None = None
    """Left, top, right, bottom of the box that the marker stays in; null: anywhere."""
    marker_radius_px: Annotated[float, Field(ge=MIN_RADIUS_PX, le=MAX_RADIUS_PX)] | None = None
    """The marker's radius, to within a quarter; null: that of the clearest moving spot."""
    min_contrast: Annotated[float, Field(gt=0, le=255)] | None = None
    """Least luma by which the marker differs from its ground; null: a fifth of the usual."""
    ignore_px: tuple[Box, ...] = ()
    """Boxes (left, top, right, bottom) in which nothing is the marker or the lamp."""
    lamp_px: Literal["auto", "none"] | Box = "auto"
    """Left, top, right, bottom of the lamp; none if this camera does not see it."""
    lamp_levels: Annotated[tuple[float, float], AfterValidator(_rises)] | None = None
    """Mean luma of the lamp's box when dark and when lit; null: followed through the video."""

    @model_validator(mode="after")
    def _levels_need_a_box(self) -> Self:
        if self.lamp_levels and not isinstance(self.lamp_px, tuple):
            raise ValueError("lamp_levels are those of a box: give lamp_px too")
        return self


class TrackingSettings(CameraSection):
    """Finding the marker and the lamp. cam3 and so on take the same keys as cam1."""

    __pydantic_extra__: dict[CameraName, ViewSettings] = Field(init=False)

    marker: Literal["bright", "dark"] = "bright"
    """Whether the marker is brighter or darker than what surrounds it."""
    marker_mm: Annotated[float, Field(ge=0.5, le=100)] | None = None
    """The marker's diameter; if given, the calibration's scale is checked against it."""
    keypoint: str | None = None
    """The body part to take from DeepLabCut or SLEAP; null: the only one, or the thumb."""
    cam1: ViewSettings = ViewSettings()
    cam2: ViewSettings = ViewSettings()

    def view(self, camera: str) -> ViewSettings:
        """The settings of cam1, cam2, cam3, ..."""
        return getattr(self, camera, ViewSettings())
