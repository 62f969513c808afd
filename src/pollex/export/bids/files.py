"""The two kinds of text file in a BIDS dataset."""

import csv
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pollex.tables import as_text


def write_tsv(path: Path, table: pd.DataFrame, *, header: bool = True) -> None:
    """Unknown cells are n/a, and no text can break its row or run in a spreadsheet."""
    table = table.round(6)
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].astype(object).map(_cell, na_action="ignore")
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(
        path,
        sep="\t",
        na_rep="n/a",
        header=header,
        index=False,
        quoting=csv.QUOTE_NONE,
        quotechar=None,
        lineterminator="\n",
    )


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _cell(value: object) -> object:
    # Some readers take a double quotation mark to open a cell of several lines, and some do not.
    text = re.sub(r"[^\S ]", " ", str(value)).strip().replace('"', "'")
    return as_text(text) or None
