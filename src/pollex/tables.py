"""Tables in and out: read as people save them, written so that a spreadsheet runs none of it."""

import csv
import difflib
import io
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.errors import PollexError
from pollex.text import as_text, read_text

MAX_TABLE_ROWS = 100_000
MAX_TITLE_LINES = 100
DELIMITERS = (";", "\t", "|", ",")  # the comma last: it may be the decimal sign
UNKNOWN = ("", "n/a", "#n/a", "na", "nan")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\s])\d{3}(\1\d{3})*(?!\1)[.,]\d+")

Rows = dict[int, list[str]]


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), *, others: bool = False
) -> pd.DataFrame:
    """A table's cells as stripped text, indexed by line. `numbers` converts a column.

    Parameters
    ----------
    path
        A CSV file with commas, semicolons, tabs or bars. A title may stand above its header.
    required
        The header is the first row that names all of these, in any case and order.
    optional
        Columns that are empty if the file lacks them.
    others
        Keep all further columns too, under the names that the file gives them.
    """
    text = read_text(path)
    header_line, delimiter = _find_header(text, required, path)
    rows = _split(text, delimiter, path, header_line)
    header = rows.pop(min(rows))
    rows = {line: row for line, row in rows.items() if row != header}  # files that were joined
    names = _column_names(header, [*required, *optional], others, path)
    if required:
        _refuse_data_above(text, header_line, delimiter, names.index(required[0]), path)
    for line, row in rows.items():
        _check_row(row, len(names), delimiter, others, f"{path.name}, line {line}")
    cells = [(row + [""] * len(names))[: len(names)] for row in rows.values()]
    whole = pd.DataFrame(cells, index=list(rows), columns=names, dtype=str)
    kept = list(dict.fromkeys([*required, *optional, *(filter(None, names) if others else ())]))
    table = whole.loc[:, whole.columns.isin(kept)].reindex(columns=kept, fill_value="").astype(str)
    table.attrs["delimiter"] = delimiter
    if delimiter == "," and not others:
        table.attrs["split"] = _maybe_split_numbers(whole, required, optional)
    return table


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
    """One column as finite numbers, with either decimal sign.

    Parameters
    ----------
    table
        From `read_table` or `read_rows`, or some of its rows.
    column
        Its name; for `read_rows`, its index.
    path
        The table's file, for messages.
    """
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
        if decimals := table.attrs.get("split", {}).get((line, column)):
            raise PollexError(
                f"{where} followed by digits, so it may be {cell} or {cell},{decimals}. "
                f"Write it with a point: {cell}.0 or {cell}.{decimals}."
            )
        if _MAYBE_THOUSANDS.fullmatch(cell) and not signs & set(cell):
            raise PollexError(
                f"{where} {cell!r}, which may be a decimal or a thousands sign. "
                "Use one decimal sign throughout, and none for thousands."
            )
    return np.array([_to_float(cell) for cell in table[column]], dtype=float)


def with_types(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """A table whose columns nobody prescribed: each as numbers if it can be, or else as text.

    Empty cells and n/a are unknown. "Patient" and "patient" are spelt as the first of them is.

    Parameters
    ----------
    table
        From `read_table`.
    path
        The table's file, for messages.
    """
    columns = {}
    for name, cells in table.items():
        known = cells[~cells.str.casefold().isin(UNKNOWN)]
        if len(known) and all(map(_is_number, known)):
            columns[name] = pd.Series(numbers(table.loc[known.index], name, path), known.index)
        else:
            columns[name] = known.groupby(known.str.casefold()).transform("first")
    return pd.DataFrame(columns, index=table.index)


def write_table(
    frame: pd.DataFrame, path: Path, decimals: int | Mapping[str, int] | None = None
) -> None:
    """Write CSV with unknown cells empty. Text that looks like a formula gets a leading '."""
    if decimals is not None:
        frame = frame.round(decimals if isinstance(decimals, int) else dict(decimals))
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_text, frame))
        writer.writerows(zip(*(_printed(cells) for _, cells in frame.items()), strict=True))


def _printed(cells: pd.Series) -> list[Any]:
    """As `to_csv` prints a column, in a third of its time: each distinct value only once."""
    if cells.dtype == object:  # where 1 and True would count as one value
        return [as_text(cell) for cell in cells.where(cells.notna(), "")]
    if cells.dtype == np.float64:  # likewise 0.0 and -0.0
        codes, bits = pd.factorize(cells.to_numpy().view(np.int64))
        texts: list[object] = [
            "" if isnan(value) else repr(value) for value in bits.view(float).tolist()
        ]
    else:
        codes, values = pd.factorize(cells.array)
        texts = [as_text(value) if isinstance(value, str) else str(value) for value in values]
    return np.array([*texts, ""], object)[codes].tolist()


def _split(text: str, delimiter: str, path: Path, first_line: int = 1) -> Rows:
    """The rows that are not empty, by the line on which each begins."""
    lines = islice(io.StringIO(text, newline=None), first_line - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: Rows = {}
    line = first_line
    try:
        for cells in reader:
            cells = [cell if "\n" in cell else cell.strip() for cell in cells]  # see `_check_row`
            # The ' that `as_text` and spreadsheets put before a formula sign is not content.
            row = [re.sub(r"^'(?=[=+\-@])", "", cell) for cell in cells]
            if any(row):
                rows[line] = row
            line = first_line + reader.line_num
            if len(rows) > MAX_TABLE_ROWS:
                raise PollexError(
                    f"{path.name} has over {MAX_TABLE_ROWS:,} rows. Is it the right file?"
                )
    except csv.Error as error:
        raise PollexError(
            f"{path.name}, line {line}: {error}. Check the quotation marks."
        ) from error
    return rows


def _top_lines(text: str) -> dict[int, str]:
    """The lines, by number, among which the header must be."""
    lines = islice(io.StringIO(text, newline=None), MAX_TITLE_LINES)
    return {number: line.strip("\n") for number, line in enumerate(lines, 1) if line.strip()}


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip(' "') for cell in line.split(delimiter)]


def _find_header(text: str, required: Sequence[str], path: Path) -> tuple[int, str]:
    """The header's line, and the delimiter that parts it into the most names."""
    headers = []
    for number, line in _top_lines(text).items():
        delimiter = max(reversed(DELIMITERS), key=re.sub(r'"[^"]*"', "", line).count)
        names = [name for name in map(_column_name, _cells(line, delimiter)) if name]
        if names and set(required) <= set(names):
            headers.append((len(names) == 1, number, delimiter))  # one name alone is a title
    if headers:
        return min(headers)[1:]
    found = next(iter(_top_lines(text).values()), "")[:80]
    raise PollexError(
        f"{path.name} has no header{' with the columns ' * bool(required)}{', '.join(required)} "
        f"({f'it begins with {found!r}' if found else 'it is empty'}). "
        "Put the names above the columns, and save the file as CSV."
    )


def _column_names(header: list[str], wanted: list[str], others: bool, path: Path) -> list[str]:
    """A name for each column up to the last that has one, the wanted in our own spelling."""
    names = [name if (name := _column_name(cell)) in wanted else cell for cell in header]
    while not names[-1]:
        names.pop()
    absent = [name for name in wanted if name not in names]
    for name in filter(None, names):
        if names.count(name) > 1 and (others or name in wanted):
            raise PollexError(f"{path.name} has two columns named {name}. Remove one.")
        near = difflib.get_close_matches(_column_name(name), absent, 1, 0.8)
        if near and name not in wanted and not others:
            raise PollexError(f"{path.name} has a column {name!r}. Did you mean {near[0]}?")
    return names


def _refuse_data_above(text: str, header: int, delimiter: str, column: int, path: Path) -> None:
    """Sorting a sheet moves its header down. A title has no number in the first needed column."""
    for number, line in _top_lines(text).items():
        cells = _cells(line.lstrip("# "), delimiter)
        is_data = sum(map(bool, cells)) > 1 and _is_number("".join(cells[column : column + 1]))
        if number < header and is_data:
            raise PollexError(
                f"{path.name}, line {number}: this row stands above the header, in line {header}. "
                "Move the header to the top."
            )


def _check_row(row: list[str], width: int, delimiter: str, free_text: bool, where: str) -> None:
    if any(row[width:]):
        raise PollexError(
            f"{where}: more cells than the header has. Numbers with a decimal comma need "
            "semicolons between them, and text with a comma needs quotes."
        )
    # A program's text may run over lines, but not with a whole row's delimiters in it.
    least = max(width - 1, 1) if free_text else 1
    if any("\n" in cell and cell.count(delimiter) >= least for cell in row):
        raise PollexError(
            f"{where}: a quotation mark opens a cell that takes in the rows below it. "
            "Close its quotation mark, or remove it."
        )


def _maybe_split_numbers(
    table: pd.DataFrame, required: Sequence[str], optional: Sequence[str]
) -> dict[tuple[int, str], str]:
    """By line and column, the digits after a whole number that may be its decimals.

    Between commas, 12,06 is one number or two cells. Only a row that can spare a cell is in doubt:
    the digits stand in a column that is optional, or that holds other things in other rows.
    """
    found: dict[tuple[int, Any], str] = {}
    for index in range(1, table.shape[1]):
        before, after = table.iloc[:, index - 1], table.iloc[:, index]
        digits = after.str.fullmatch(r"\d+")
        is_numbering = after.name not in optional and digits.all() and len(table) > 1
        if after.name not in required and not is_numbering:
            doubtful = after[digits & before.str.fullmatch(r"[+-]?\d+")]
            found |= {(line, before.name): cell for line, cell in doubtful.items()}
    return found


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
