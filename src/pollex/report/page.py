"""From sections to one offline HTML file, and to each figure as SVG beside its data."""

import io
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from pollex.report.parts import Chart, Section, Table, Widget
from pollex.report.pictures import data_address
from pollex.report.style import GREY, fixed
from pollex.tables import write_table

DATA_DECIMALS = 6
_PATH = re.compile(rb'<path (id="\w+" )?d="[^"]*"')
_SPARE_DIGITS = re.compile(rb"(?<=\.\d\d)\d+|\n")
_NUMBER = re.compile(r"([<>≤≥] ?)?[-+−]?\d[\d.]*(e[-+]?\d+)?( ?%)?")


def save_charts(sections: Sequence[Section], folder: Path, simulated: bool) -> dict[str, str]:
    """Write <name>.svg and <name>.csv, and give each chart's SVG as a data address."""
    folder.mkdir(parents=True, exist_ok=True)
    addresses = {}
    for chart in (part for each in sections for part in each.content if isinstance(part, Chart)):
        if chart.name in addresses:
            raise ValueError(f"two charts are named {chart.name}")
        if simulated:  # a figure travels without its page
            chart.figure.text(1, 0, "simulated", color=GREY, size=7, ha="right", va="bottom")
        path = folder / f"{chart.name}.svg"
        path.write_bytes(drawing := _svg(chart.figure))
        write_table(chart.data, path.with_suffix(".csv"), DATA_DECIMALS)
        addresses[chart.name] = data_address("image/svg+xml", drawing)
    return addresses


def render_page(
    title: str, sections: Sequence[Section], charts: Mapping[str, str], simulated: bool
) -> str:
    environment = Environment(
        loader=PackageLoader("pollex.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    environment.filters |= {"cell": _cell, "figure": _figure, "numeric_columns": _numeric_columns}
    environment.tests |= {
        kind.__name__: lambda part, kind=kind: isinstance(part, kind)
        for kind in (Chart, Table, Widget)
    }
    return environment.get_template("page.html").render(
        title=title,
        sections=sections,
        charts=charts,
        simulated=simulated,
        version=version("pollex"),
    )


def _svg(figure: Figure) -> bytes:
    """With paths to a hundredth of a point, which nearly halves a figure of traces."""
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None, "Type": None})
    return _PATH.sub(lambda path: _SPARE_DIGITS.sub(b"", path[0]), file.getvalue())


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return f"{value:g}" if isinstance(value, float) else str(value)


def _figure(value: float, unit: str) -> str:
    """With three digits, or as few as it has."""
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3
    return f"{float(fixed(value, decimals)):g}\N{NO-BREAK SPACE}{unit}".rstrip()


def _numeric_columns(table: pd.DataFrame) -> list[bool]:
    """Which columns are set flush right."""
    columns = (list(filter(None, map(_cell, cells))) for _, cells in table.items())
    return [bool(cells) and all(map(_NUMBER.fullmatch, cells)) for cells in columns]
