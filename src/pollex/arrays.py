"""Names for the array types. Shapes are stated where the arrays are used.

A dataclass with fields of these types goes to JSON and back through `pollex.work`.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray


class _InJson:
    """Tells pydantic to use a subclass's `dump` and `load`."""

    dump: Any
    load: Any

    def __get_pydantic_core_schema__(self, *_: object) -> Any:
        from pydantic_core import core_schema

        dump = core_schema.plain_serializer_function_ser_schema(self.dump)
        return core_schema.no_info_plain_validator_function(self.load, serialization=dump)


@dataclass(frozen=True)
class _Array(_InJson):
    dtype: type

    def dump(self, array: Any) -> dict[str, Any]:
        return {"shape": np.shape(array), "values": np.ravel(array).tolist()}

    def load(self, stored: dict[str, Any]) -> NDArray[Any]:
        return np.array(stored["values"], self.dtype).reshape(stored["shape"])


class _Table(_InJson):
    def dump(self, table: Any) -> dict[str, Any]:
        cells = table.astype(object).where(table.notna(), None)
        return {name: {"dtype": str(table[name].dtype), "values": [*cells[name]]} for name in table}

    def load(self, stored: dict[str, Any]) -> Any:
        import pandas as pd  # costs 0.4 s, which tracking need not pay

        return pd.DataFrame(
            {k: pd.Series(c["values"], dtype=c["dtype"]) for k, c in stored.items()}
        )


Floats = Annotated[NDArray[np.float64], _Array(np.float64)]
Ints = Annotated[NDArray[np.int64], _Array(np.int64)]
Bools = Annotated[NDArray[np.bool_], _Array(np.bool_)]
Names = Annotated[NDArray[np.str_], _Array(np.str_)]
Luma = Annotated[NDArray[np.uint8], _Array(np.uint8)]
if TYPE_CHECKING:
    from pandas import DataFrame as Table
else:
    Table = Annotated[Any, _Table()]


def true_spans(mask: Bools) -> Ints:
    """(m, 2) start and stop (exclusive) of each unbroken stretch of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
