"""Settings for reading video."""

from typing import Literal

from pollex.config.section import Section


class VideoSettings(Section):
    """Reading the videos."""

    field_order: Literal["auto", "bottom_first", "top_first", "progressive"] = "auto"
    """Which rows were exposed first; auto takes the file's flags and checks them by the motion."""
