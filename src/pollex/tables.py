"""Tables in and out: read as people save them, written so that a spreadsheet runs none of it."""

import csv
import difflib
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.errors import PollexError
from pollex.text import read_text

MAX_TABLE_ROWS = 100_000
DELIMITERS = (";", "\t", "|", ",")  # the comma last: it may be the decimal sign
_FORMULA_START = r"^(?=\s*[=+\-@]|[\t\r])"
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\s])\d{3}(\1\d{3})*(?!\1)[.,]\d+")

Rows = dict[int, list[str]]


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """The named columns as stripped text, indexed by line; an absent optional one is empty.

    The header is the first row that names every required column, in any case and order.
    """
    text = read_text(path)
    for delimiter in DELIMITERS:
        rows = _split(text, delimiter, path)
        for line, cells in rows.items():
            if set(required) <= set(map(_column_name, cells)):
                body = {n: row for n, row in rows.items() if n > line and row != cells}
                return _under_header(cells, body, [*required, *optional], delimiter, path)
    found = next((line for line in text.splitlines() if line.strip()), "")[:80]
    raise PollexError(
        f"{path.name} has no header with the columns {', '.join(required)} "
        f"({f'it begins with {found!r}' if found else 'it is empty'}). "
        "Put these names above the columns, and save the file as CSV."
    )


def read_rows(path: Path) -> pd.DataFrame:
    """A table of numbers with no header, as text indexed by line. Titles above it are skipped."""
    text = read_text(path)
    for delimiter in (*DELIMITERS, " "):
        rows = {n: list(filter(None, row)) for n, row in _split(text, delimiter, path).items()}
        numeric = [n for n, row in rows.items() if len(row) > 1 and all(map(_is_number, row))]
        if not numeric:
            continue
        body = {n: row for n, row in rows.items() if n >= numeric[0]}
        for line, row in body.items():
            if len(row) != len(body[numeric[0]]):
                raise PollexError(
                    f"{path.name}, line {line}: {len(row)} cells, but line {numeric[0]} has "
                    f"{len(body[numeric[0]])}. Give every row the same columns."
                )
        table = pd.DataFrame.from_dict(body, orient="index", dtype=str)
        table.attrs["delimiter"] = delimiter
        return table
    raise PollexError(f"{path.name} holds no rows of numbers. Save the table as CSV.")


def numbers(table: pd.DataFrame, column: str | int, path: Path) -> Floats:
    """One column as finite numbers, with either decimal sign."""
    cells = table.to_numpy().ravel()
    sure = [_plain(c) for c in cells if _is_number(c) and not _MAYBE_THOUSANDS.fullmatch(c)]
    signs = {sign for sign in ".," if any(sign in cell for cell in sure)}
    if not signs:
        signs = {"."} if table.attrs.get("delimiter") == "," else {".", ","}
    for line, cell in table[column].items():
        where = f"{path.name}, line {line}: {column} is"
        if not _is_number(cell) or not np.isfinite(_to_float(cell)):
            raise PollexError(
                f"{where} {repr(cell) if cell else 'empty'}. Write a plain number, such as 12.5."
            )
        if _MAYBE_THOUSANDS.fullmatch(cell) and not signs & set(cell):
            raise PollexError(
                f"{where} {cell!r}, which may be a decimal or a thousands sign. "
                "Use one decimal sign throughout, and none for thousands."
            )
    return np.array([_to_float(cell) for cell in table[column]], dtype=float)


def write_table(
    frame: pd.DataFrame, path: Path, decimals: int | Mapping[str, int] | None = None
) -> None:
    """Write CSV with unknown cells empty. Text that looks like a formula gets a leading '."""
    if decimals is not None:
        frame = frame.round(decimals if isinstance(decimals, int) else dict(decimals))
    frame = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        inert = {cell: as_text(cell) for cell in frame[name].dropna().unique()}
        frame[name] = frame[name].astype(object).map(inert)
    frame.rename(columns=as_text).to_csv(path, index=False, lineterminator="\n")


def as_text(cell: object) -> object:
    """Keep a spreadsheet from running a cell."""
    return re.sub(_FORMULA_START, "'", cell) if isinstance(cell, str) else cell


def _split(text: str, delimiter: str, path: Path) -> Rows:
    """Rows by line number, without the empty ones and the comments."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows: Rows = {}
    try:
        for cells in reader:
            if reader.line_num > MAX_TABLE_ROWS:
                raise PollexError(
                    f"{path.name} has over {MAX_TABLE_ROWS:,} rows. Is it the right file?"
                )
            # The ' that `as_text` and spreadsheets put before a formula sign is not content.
            row = [re.sub(r"^'(?=[=+\-@])", "", cell.strip()) for cell in cells]
            if any(row) and not row[0].startswith("# "):
                rows[reader.line_num] = row
    except csv.Error as error:
        raise PollexError(
            f"{path.name}, line {reader.line_num}: {error}. Check the quotation marks."
        ) from error
    return rows


def _under_header(
    header: list[str], body: Rows, wanted: list[str], delimiter: str, path: Path
) -> pd.DataFrame:
    names = [_column_name(cell) for cell in header]
    absent = [name for name in wanted if name not in names]
    for name in names:
        if name in wanted and names.count(name) > 1:
            raise PollexError(f"{path.name} has two columns named {name}. Remove one.")
        if name not in wanted and (near := difflib.get_close_matches(name, absent, 1, 0.8)):
            raise PollexError(f"{path.name} has a column {name!r}. Did you mean {near[0]}?")
    width = max(index for index, name in enumerate(names) if name) + 1
    for line, row in body.items():
        if any(row[width:]):
            raise PollexError(
                f"{path.name}, line {line}: more cells than the header has. Numbers with a "
                "decimal comma need semicolons between them, and text with a comma needs quotes."
            )
        if any("\n" in cell and delimiter in cell.rpartition("\n")[2] for cell in row):
            raise PollexError(
                f"{path.name}, up to line {line}: one cell holds several rows. "
                "Close its quotation mark."
            )
    records = [dict(zip(names, row, strict=False)) for row in body.values()]
    cells = [[record.get(name, "") for name in wanted] for record in records]
    table = pd.DataFrame(cells, index=list(body), columns=wanted, dtype=str)
    table.attrs["delimiter"] = delimiter
    return table


def _column_name(cell: str) -> str:
    """So that "Start (s)" is start_s."""
    return re.sub(r"[\W_]+", "_", cell.casefold()).strip("_")


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_plain(cell)))


def _to_float(cell: str) -> float:
    return float(_plain(cell).replace(",", "."))


def _plain(cell: str) -> str:
    """Without the thousands signs of a number such as 1.024,5, in which they are clear."""
    grouped = _GROUPED.fullmatch(cell := cell.replace("−", "-"))
    return cell.replace(grouped[1], "") if grouped else cell
