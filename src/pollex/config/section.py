"""What all sections of the config share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

CAMERA_NAME = r"cam[1-9]\d?"
CameraName = Annotated[str, StringConstraints(pattern=f"^{CAMERA_NAME}$")]


class Section(BaseModel):
    """A frozen group of settings. The docstring under a field is its line in the manual."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
    )


class CameraSection(Section):
    """A section in which cam3, cam4 and so on can be set like its field cam1."""

    model_config = ConfigDict(extra="allow")
