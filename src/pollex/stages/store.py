"""Results between stages: frozen dataclasses of arrays and tables in one NPZ, with no pickle.

These work files are made again whenever the code that wrote them changes.
"""

import json
from dataclasses import fields, is_dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")


def save(path: Path, result: object) -> None:
    """Store a dataclass whose fields are arrays, DataFrames, JSON values or more of the same."""
    arrays: dict[str, Any] = {}
    outline = json.dumps(result, default=partial(_pack, arrays=arrays))
    with path.open("wb") as file:
        np.savez(file, outline=np.frombuffer(outline.encode(), np.uint8), **arrays)


def load(path: Path, kind: type[Result]) -> Result:
    """What `save` stored. A dataclass's lists come back as tuples."""
    with np.load(path) as arrays:
        result = json.loads(
            arrays["outline"].tobytes(), object_hook=partial(_unpack, arrays=arrays)
        )
    if not isinstance(result, kind):
        raise TypeError(f"{path} holds a {type(result).__name__}, not a {kind.__name__}")
    return result


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        key = f"array{len(arrays)}"
        arrays[key] = value.astype(str) if value.dtype == object else value
        return {"@array": key}
    if is_dataclass(value):
        kind = type(value)
        content = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"@class": [kind.__module__, kind.__name__], "fields": content}
    return {"@table": [[name, str(cells.dtype), _cells(cells)] for name, cells in value.items()]}


def _cells(column: Any) -> Any:
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return column.to_numpy()
    return column.astype(object).where(column.notna(), None).tolist()


def _unpack(entry: dict[str, Any], arrays: Any) -> Any:
    if "@array" in entry:
        return arrays[entry["@array"]]
    if "@class" in entry:
        module, name = entry["@class"]
        kind = getattr(import_module(f"pollex.{module.removeprefix('pollex.')}"), name)
        if not (isinstance(kind, type) and is_dataclass(kind)):
            raise TypeError(f"{module}.{name} is not a result")
        return kind(**{key: _frozen(value) for key, value in entry["fields"].items()})
    if "@table" in entry:
        import pandas as pd  # costs 0.2 s, which tracking need not pay

        return pd.DataFrame(
            {name: pd.Series(cells, dtype=dtype) for name, dtype, cells in entry["@table"]}
        )
    return entry


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
