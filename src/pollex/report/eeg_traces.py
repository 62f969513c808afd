"""Time courses of potentials and band power, with their confidence bands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pollex.eeg.results import BANDS, MIN_FOR_MARGIN, Averages, Responses
from pollex.report import eeg_panels as panels
from pollex.report.parts import Chart
from pollex.report.style import GREY, PALETTE, position_colours

SOURCE_STYLES = ("-", "--", ":", "-.")
BENEATH = {"color": PALETTE[5], "zorder": 1.5}
FROM_FLASH = "Time from flash (s)"
BANDS_NOTE = f"Bands are 95% confidence intervals, drawn for averages of {MIN_FOR_MARGIN} or more."
CLASSES_NOTE = "The colour is the target's, and the line style the start's; counts are in brackets."


@dataclass(frozen=True)
class Row:
    """One row of panels, with a panel for each site."""

    kind: str  # a key of Responses.averages
    grouping: str
    label: str
    beside: str = ""  # a second kind, drawn over it


def potential_charts(responses: Responses, positions: Sequence[str]) -> Iterator[Chart]:
    rows = [
        Row("movement", "all", "Onset-locked (µV)", "separated_movement"),
        Row("flash", "all", "Flash-locked (µV)", "separated_flash"),
    ]
    caption = (
        "The average EEG around the onset of the move, and around the flash. The flash comes just "
        "before the move, so each average holds a smeared copy of the other response."
    )
    if "separated_flash" in responses.averages:
        caption += " Regression tells them apart, at the price of more noise."
    yield _chart("potentials", f"{caption} {BANDS_NOTE}", responses, rows, positions)
    for kind, title in (
        ("movement", "Potentials around the onset"),
        ("flash", "Potentials around the flash"),
        ("separated_movement", "The move's response less the flash's (by regression)"),
    ):
        rows = [Row(kind, grouping, f"By {grouping} (µV)") for grouping in ("target", "move")]
        if _has_classes(responses, kind):
            caption = f"{title}, by target and by move. {CLASSES_NOTE}"
            yield _chart(f"{kind.replace('_', '-')}-by-class", caption, responses, rows, positions)


def band_charts(responses: Responses, positions: Sequence[str]) -> Iterator[Chart]:
    bands = [band for band in BANDS if band in responses.averages]
    if not bands:
        return
    rows = [Row(band, "all", f"{band.capitalize()} (%)") for band in bands]
    caption = (
        "Power in each band as a change from the baseline: below zero is desynchronisation, and "
        f"above zero rebound. {BANDS_NOTE}"
    )
    yield _chart("band-power", caption, responses, rows, positions)
    if _has_classes(responses, bands[0]):
        rows = [
            Row(band, grouping, f"{band.capitalize()} by {grouping} (%)")
            for band in bands
            for grouping in ("target", "move")
        ]
        caption = f"Band power by target and by move. {CLASSES_NOTE}"
        yield _chart("band-power-by-class", caption, responses, rows, positions)


def _has_classes(responses: Responses, kind: str) -> bool:
    return kind in responses.averages and len(responses.averages[kind].conditions) > 1


def _chart(
    name: str, caption: str, responses: Responses, rows: list[Row], positions: Sequence[str]
) -> Chart:
    clocks = [FROM_FLASH if row.kind == "flash" else panels.FROM_ONSET for row in rows]
    mixed = len(set(clocks)) > 1
    figure, axes = panels.panel_grid(
        len(rows),
        len(responses.sites),
        gap_in=0.6 if mixed else 0.15,
        right_in=1.75,
        sharex=False if mixed else "col",
    )
    panels.title_columns(axes, responses.sites)
    tables = []
    for row, line, clock in zip(rows, axes, clocks, strict=True):
        tables += _draw_row(line, row, responses, positions)
        if mixed or row is rows[-1]:
            for panel in line:
                panel.set_xlabel(clock)
    return Chart(f"eeg-{name}", caption, figure, pd.concat(tables, ignore_index=True))


def _draw_row(
    axes: Any, row: Row, responses: Responses, positions: Sequence[str]
) -> list[pd.DataFrame]:
    handles, labels, tables = [], [], []
    for kind in (kind for kind in (row.kind, row.beside) if kind in responses.averages):
        averages = responses.averages[kind]
        chosen = panels.rows_of(averages, row.grouping)
        for index in chosen:
            second = kind == row.beside
            style = BENEATH if second else _style(averages, index, positions)
            for panel, site in zip(axes, responses.sites, strict=True):
                line = _draw_trace(panel, averages, index, site, style, band=not second)
            handles.append(line)
            own = f"{averages.conditions[index].label} ({averages.counts[index]})"
            labels.append("by regression" if second else own)
        value = "change_percent" if kind in BANDS else "potential_uv"
        tables.append(panels.tidy(averages, chosen, responses.sites, value))
        tables[-1].insert(0, "measure", kind)
    for panel in axes:
        panel.axhline(0, color=GREY, linewidth=0.5)
        panel.axvline(0, color=GREY, linewidth=0.5)
        panel.set_xlim(responses.averages[row.kind].times_s[[0, -1]])
    axes[0].set_ylabel(row.label)
    # The bands of a class with two or three trials would flatten every trace.
    shown = pd.concat(tables)[value].dropna()
    if len(shown) and (spread := shown.max() - shown.min()):
        axes[0].set_ylim(shown.min() - 0.3 * spread, shown.max() + 0.3 * spread)
    panels.add_key(axes[-1], handles, labels)
    return tables


def _draw_trace(
    panel: Any, averages: Averages, index: int, site: str, style: dict[str, Any], band: bool
) -> Any:
    point = index, averages.channels.index(site)
    mean = averages.mean[point]
    if band and averages.margin is not None:
        alpha = 0.07 if averages.conditions[index].grouping == "move" else 0.16
        low, high = mean - averages.margin[point], mean + averages.margin[point]
        panel.fill_between(averages.times_s, low, high, color=style["color"], alpha=alpha, lw=0)
    return panel.plot(averages.times_s, mean, linewidth=1, **style)[0]


def _style(averages: Averages, index: int, positions: Sequence[str]) -> dict[str, Any]:
    condition = averages.conditions[index]
    if condition.target is None:
        return {"color": "black"}
    source = 0 if condition.source is None else sorted(positions).index(condition.source)
    return {
        "color": position_colours(positions)[condition.target],
        "linestyle": SOURCE_STYLES[source % len(SOURCE_STYLES)],
    }
