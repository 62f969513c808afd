"""What stages hand each other under work/: tables as Parquet, and the rest as plain JSON.

No file names a class, so any tool can read them.
"""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from pydantic import TypeAdapter

if TYPE_CHECKING:
    import pandas as pd

File = str | PathLike[str]
Value = TypeVar("Value")


def write_table(path: File, table: "pd.DataFrame | Mapping[str, Any]") -> None:
    """Write a DataFrame, less its index, or equally long 1-D arrays under their names."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    if isinstance(table, Mapping):
        arrow = pa.Table.from_arrays([_column(cells) for cells in table.values()], list(table))
    else:
        arrow = pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
    with Path(path).open("wb") as file:
        pq.write_table(arrow, file, use_dictionary=False)


def read_table(path: File) -> "pd.DataFrame":
    """What `write_table` wrote."""
    import pyarrow.parquet as pq

    with Path(path).open("rb") as file:
        return pq.ParquetFile(file).read(use_threads=False).to_pandas(use_threads=False)


def write_json(path: File, value: Any, kind: Any = None) -> None:
    """Write a dataclass, or a value of the type `kind`, such as `tuple[Finding, ...]`.

    Fields may be JSON's types, tuples, other dataclasses, and the types of `pollex.arrays`.
    """
    plain = TypeAdapter(kind or type(value)).dump_python(value, warnings=False)
    text = json.dumps(plain, ensure_ascii=False, default=np.generic.item)
    Path(path).write_text(text, encoding="utf-8")


def read_json(path: File, kind: type[Value]) -> Value:
    """What `write_json` wrote, as the type `kind`."""
    return TypeAdapter(kind).validate_python(json.loads(Path(path).read_bytes()))


def _column(cells: Any) -> Any:
    """Numbers are handed over as bytes, since `pyarrow.array` would import pandas."""
    import pyarrow as pa

    cells = np.ascontiguousarray(cells)
    if cells.ndim != 1 or cells.dtype.kind not in "biuf":
        return pa.array(cells)
    data = np.packbits(cells, bitorder="little") if cells.dtype == bool else cells
    kind = pa.from_numpy_dtype(cells.dtype)
    return pa.Array.from_buffers(kind, len(cells), [None, pa.py_buffer(data)])
