"""What all sections of the config share."""

import ast
import inspect
from functools import cache
from itertools import pairwise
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
        coerce_numbers_to_str=True,
    )

    @classmethod
    def meaning(cls, key: str) -> str:
        """A field's docstring; empty if it has none."""
        return _docstrings(cls).get(key, "")


class CameraSection(Section):
    """A section in which cam3, cam4 and so on can be set like its field cam1."""

    model_config = ConfigDict(extra="allow")


@cache
def _docstrings(section: type[Section]) -> dict[str, str]:
    """Pydantic's `use_attribute_docstrings` would read them at the start of every job."""
    found, (source,) = {}, ast.parse(inspect.getsource(section)).body
    for pair in pairwise(ast.iter_child_nodes(source)):
        match pair:
            case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                found[key] = " ".join(text.split())
    return found
