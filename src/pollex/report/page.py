"""From sections to one offline HTML file, to each figure as SVG, and to all numbers as CSV."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from pollex.privacy import without_folders
from pollex.report.drawings import Drawings
from pollex.report.parts import (
    Chart,
    Part,
    Section,
    Table,
    Widget,
    anchor,
    plain,
    quantity,
)
from pollex.report.pictures import data_address
from pollex.tables import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DATA_DECIMALS = 6
_PATH = re.compile(rb'<path (id="\w+" )?d="[^"]*"')
_SPARE_DIGITS = re.compile(rb"(?<=\.\d\d)\d+|\n")
_SIGNED = re.compile(r"[-+−]\d+(\.\d+)?")
_NUMBER = re.compile(r"([<>≤≥] ?)?[-+−]?\d[\d.]*(e[-+]?\d+)?( ?%)?")


def write_page(
    path: Path,
    title: str,
    sections: Sequence[Section],
    simulated: bool,
    drawings: Drawings | None = None,
) -> None:
    """Write the page, and its figures and tables into figures/ beside it."""
    saved = _save_parts(sections, path.parent / "figures", simulated, drawings or Drawings())
    path.write_text(render_page(title, sections, saved, simulated), encoding="utf-8")


def _save_parts(
    sections: Sequence[Section], folder: Path, simulated: bool, drawings: Drawings
) -> dict[str, Any]:
    """Write each chart's SVG, and each chart's and table's CSV.

    Returns every name that was written, a chart's with its image for the page.
    """
    folder.mkdir(parents=True, exist_ok=True)
    saved: dict[str, Any] = {}
    for name, part in (each for section in sections for each in _named_parts(section)):
        if name in saved:
            raise ValueError(f"two parts are named {name}")
        if isinstance(part, Chart):
            image = _image(part, simulated, drawings)
            (folder / f"{name}.svg").write_bytes(svg := image["svg"].encode())
            write_table(part.data, folder / f"{name}.csv", DATA_DECIMALS)
            saved[name] = image | {"address": data_address("image/svg+xml", svg)}
        elif not isinstance(part, str) and part.rows is not None:
            write_table(_as_numbers(part.rows), folder / f"{name}.csv", DATA_DECIMALS)
            saved[name] = ""
    return saved


def render_page(
    title: str,
    sections: Sequence[Section],
    saved: Mapping[str, Any],
    simulated: bool,
    head: Widget | None = None,
) -> str:
    """The page as HTML. `saved` names the files beside it, and `head` stands under the title."""
    environment = Environment(
        loader=PackageLoader("pollex.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    environment.filters |= {
        "anchor": anchor,
        "cell": _cell,
        "quantity": quantity,
        "named_parts": _named_parts,
        "numeric_columns": _numeric_columns,
    }
    environment.tests |= {
        kind.__name__: lambda part, kind=kind: isinstance(part, kind)
        for kind in (Chart, Table, Widget)
    }
    return environment.get_template("page.html").render(
        title=title,
        head=head,
        sections=sections,
        saved=saved,
        simulated=simulated,
        version=version("pollex"),
    )


def _named_parts(section: Section) -> Iterator[tuple[str, Part]]:
    """Each part with the name of its files; empty if it has none."""
    tables = 0
    for part in section.content:
        if isinstance(part, Chart):
            yield part.name, part
        elif isinstance(part, str) or part.rows is None:
            yield "", part
        else:
            tables += 1
            yield f"{anchor(section.title)}-table-{tables}", part


def _image(chart: Chart, simulated: bool, drawings: Drawings) -> dict[str, Any]:
    key = drawings.key(chart.drawing, simulated) if isinstance(chart.drawing, partial) else ""
    if not (image := drawings.get(key)):
        width_px, height_px = (round(96 * side) for side in chart.figure.get_size_inches())
        svg = _svg(chart.figure, simulated).decode()
        image = {"svg": svg, "width_px": width_px, "height_px": height_px}
    if key:
        drawings[key] = image
    return image


def _svg(figure: "Figure", simulated: bool) -> bytes:
    """With paths to a hundredth of a point, which nearly halves a figure of traces."""
    if simulated:  # a figure travels without its page
        figure.text(1, 0, "simulated", color="grey", size=7, ha="right", va="bottom")
    _lay_out(figure)
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None, "Type": None})
    return _PATH.sub(lambda path: _SPARE_DIGITS.sub(b"", path[0]), file.getvalue())


def _lay_out(figure: "Figure") -> None:
    """Measuring text is most of a figure's time, so none is measured that need not be."""
    for axis in (axis for panel in figure.axes for axis in (panel.xaxis, panel.yaxis)):
        if not axis.get_label_text():
            axis.set_label_coords(0, 0)  # or its place is sought clear of every tick's label
    if engine := figure.get_layout_engine():  # left to savefig, this costs a second drawing
        engine.execute(figure)
        figure.set_layout_engine(None)


def _as_numbers(rows: pd.DataFrame) -> pd.DataFrame:
    """The page's minus sign is not one that a spreadsheet reads."""

    def readable(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return (
            float(value.replace("−", "-")) if _SIGNED.fullmatch(value) else without_folders(value)
        )

    return rows.map(readable)


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return f"{value:g}" if isinstance(value, float) else str(value)


def _numeric_columns(table: pd.DataFrame) -> list[bool]:
    """Which columns are set flush right."""
    columns = (list(filter(None, map(_cell, cells))) for _, cells in table.items())
    return [bool(cells) and all(map(_NUMBER.fullmatch, cells)) for cells in columns]
