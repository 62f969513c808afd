"""Time courses of potentials and band power with their confidence bands, and of each effect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pollex.eeg.results import BANDS, BASELINE, MIN_FOR_MARGIN, Averages, Effect, Responses
from pollex.report import eeg_maps as maps
from pollex.report import eeg_panels as panels
from pollex.report.parts import Chart
from pollex.report.style import GREY, INK, PAGE_WIDTH_IN, PALE, PALETTE, position_colours

CLASS_COLOURS = (PALETTE[3], INK, PALETTE[4], PALETTE[5], GREY)  # unlike the usual positions'
MOST_SITES = 6
MOST_EFFECT_TRACES = 4  # of more, only the two that are compared are drawn
CLOCKS = {"flash": "Time from flash (s)"}
BESIDE = {
    "movement": ("recorded", "with the flash's"),
    "flash": ("fitted_flash", "the flash's own"),
}
BANDS_NOTE = f"Bands are 95% confidence intervals, drawn for averages of {MIN_FOR_MARGIN} or more."


@dataclass(frozen=True)
class Row:
    """One row of panels, with a panel for each site."""

    kind: str  # a key of Responses.averages
    label: str
    conditions: Sequence[int] = (0,)


def potential_charts(responses: Responses) -> Iterator[Chart]:
    names = {"movement": "Onset-locked", "flash": "Flash-locked"}
    rows = [Row(kind, f"{name} (µV)") for kind, name in names.items()]
    caption = "The average EEG of all moves. The flash comes just before the move"
    if "fitted_flash" in responses.averages:
        caption += "; regression tells their responses apart, at the price of more noise."
    else:
        caption += ", and their responses could not be told apart: each average holds both."
    yield _chart("potentials", f"{caption} {BANDS_NOTE}", responses, rows)
    movement = responses.averages["movement"]
    every = {key.contrast for key in movement.conditions}
    if rows := list(_class_rows(movement, "movement", "µV", every)):
        yield _chart("potentials-by-class", "Potentials by class.", responses, rows)
    if "lrp" in responses.averages:
        caption = (
            "The lateralised readiness potential: over the hand area across from the moving hand, "
            "less that on its own side. With one hand it holds any other asymmetry too."
        )
        yield _chart("lrp", caption, responses, [Row("lrp", "µV")], ["LRP"])


def band_charts(responses: Responses) -> Iterator[Chart]:
    bands = [band for band in BANDS if band in responses.averages]
    rows = [Row(band, f"{band.capitalize()} (%)") for band in bands]
    for band in bands:
        claimed = {effect.contrast for effect in responses.effects if effect.measure == band}
        rows += _class_rows(responses.averages[band], band, f"{band}, %", claimed)
    if rows:
        caption = (
            "Power in each band as a change from the baseline, by class where that has an effect. "
            f"Below zero is desynchronisation, and above zero rebound. {BANDS_NOTE}"
        )
        yield _chart("band-power", caption, responses, rows)


def effect_chart(responses: Responses, effect: Effect, number: int) -> Chart:
    """The effect's course at its channel, the averages of its classes there, and its map."""
    figure = Figure(figsize=(PAGE_WIDTH_IN, 1.9))
    course, head = (
        figure.add_axes((0.07, 0.24, 0.27, 0.62)),
        figure.add_axes((0.35, 0.24, 0.11, 0.62)),
    )
    size, margin = effect.course
    course.fill_between(effect.times_s, size - margin, size + margin, color=PALE, lw=0)
    course.plot(effect.times_s, size, color=INK, linewidth=1)
    titled = {f"The effect at {effect.channel}": course}
    head.set_axis_off()
    if maps.can_map(responses.scalp):
        values = effect.topography[None, None]
        image = maps.draw_maps(head, responses.scalp, values, abs(values).max())
        panels.add_scale(head, image, "", values)

    averages = responses.averages["movement" if effect.measure == "potential" else effect.measure]
    rows = averages.rows_of(effect.contrast)
    if len(rows) > MOST_EFFECT_TRACES:
        rows = [row for row in rows if averages.conditions[row].level in effect.compared]
    if rows:
        titled[f"The averages at {effect.channel}"] = own = figure.add_axes(
            (0.59, 0.24, 0.25, 0.62)
        )
        colours = _colours(averages, rows)
        lines = [_draw(own, averages, row, effect.channel, colours[row]) for row in rows]
        panels.add_key(own, lines, [panels.counted(averages, row) for row in rows])
    for title, panel in titled.items():
        panel.axvspan(*effect.span_s, color=PALETTE[6], alpha=0.25, lw=0, zorder=0)
        _frame(panel, effect.times_s)
        panel.set(xlabel=panels.FROM_ONSET, ylabel=effect.unit)
        panel.set_title(title, y=1)
        panel.locator_params(nbins=4)

    data = {"time_s": effect.times_s, "size": size}
    data |= {"lower_95": size - margin, "upper_95": size + margin}
    what = " less ".join(effect.compared) or f"the slope, for a rise by {effect.step:g}"
    what = "the change from the baseline" if effect.contrast == BASELINE else what
    caption = (
        f"Effect {number} ({effect.contrast}, {effect.measure}): {what}, with its 95% band, and "
        "its map over the shaded span."
    )
    table = pd.DataFrame(data).assign(channel=effect.channel, unit=effect.unit)
    return Chart(f"eeg-effect-{number}", caption, figure, table)


def _class_rows(averages: Averages, kind: str, unit: str, contrasts: set[str]) -> Iterator[Row]:
    """A row for each contrast, and for the moves from each start."""
    rows: dict[str, list[int]] = {}
    for row, key in enumerate(averages.conditions[1:], start=1):
        if key.contrast in contrasts:
            rows.setdefault(f"from {key.source}" if key.source else key.contrast, []).append(row)
    for name, own in rows.items():
        yield Row(kind, f"{panels.shortened(name)}\n({unit})", own)


def _chart(
    name: str, caption: str, responses: Responses, rows: list[Row], sites: Sequence[str] = ()
) -> Chart:
    kinds = {"potential" if row.kind == "movement" else row.kind for row in rows}
    claimed = [effect.channel for effect in responses.effects if effect.measure in kinds]
    sites = sites or list(dict.fromkeys([*responses.sites, *claimed]))[:MOST_SITES]
    clocks = [CLOCKS.get(row.kind, panels.FROM_ONSET) for row in rows]
    mixed = len(set(clocks)) > 1
    figure, axes = panels.panel_grid(
        len(rows),
        len(sites),
        1.3,
        gap_in=0.6 if mixed else 0.15,
        right_in=1.75,
        sharex=False if mixed else "col",
    )
    panels.title_columns(axes, sites)
    tables = []
    for row, line, clock in zip(rows, axes, clocks, strict=True):
        tables += _draw_row(line, row, responses, sites)
        if mixed or row is rows[-1]:
            for panel in line:
                panel.set_xlabel(clock)
    return Chart(f"eeg-{name}", caption, figure, pd.concat(tables, ignore_index=True))


def _draw_row(
    axes: Any, row: Row, responses: Responses, sites: Sequence[str]
) -> list[pd.DataFrame]:
    averages = responses.averages[row.kind]
    colours = _colours(averages, row.conditions)
    traces = [(row.kind, n, colours[n], panels.counted(averages, n)) for n in row.conditions]
    second, words = BESIDE.get(row.kind, ("", ""))
    if second in responses.averages and list(row.conditions) == [0]:
        traces.append((second, 0, PALETTE[5], f"{words}\nresponse"))
    handles, tables = [], []
    value = "change_percent" if row.kind in BANDS else "potential_uv"
    for kind, index, colour, _ in traces:
        own = responses.averages[kind]
        lines = [
            _draw(panel, own, index, site, colour, band=kind == row.kind)
            for panel, site in zip(axes, sites, strict=True)
        ]
        handles.append(lines[0])
        tables.append(panels.tidy(own, [index], sites, value))
        tables[-1].insert(0, "measure", kind)
    axes[0].set_ylabel(row.label)
    # The bands of a class with few trials would flatten every trace.
    shown = pd.concat(tables)[value].dropna()
    if len(shown) and (spread := shown.max() - shown.min()):
        axes[0].set_ylim(shown.min() - 0.3 * spread, shown.max() + 0.3 * spread)
    for panel in axes:
        _frame(panel, averages.times_s)
    panels.add_key(axes[-1], handles, [label for *_, label in traces])
    return tables


def _draw(
    panel: Any, averages: Averages, row: int, site: str, colour: str, band: bool = True
) -> Any:
    point = row, averages.channels.index(site)
    mean = averages.mean[point]
    if band and averages.margin is not None:
        low, high = mean - averages.margin[point], mean + averages.margin[point]
        panel.fill_between(averages.times_s, low, high, color=colour, alpha=0.14, lw=0)
    return panel.plot(averages.times_s, mean, linewidth=1, color=colour)[0]


def _frame(panel: Any, times_s: np.ndarray) -> None:
    panel.set_xlim(times_s[[0, -1]])  # first, or each line rescales all panels that share the axis
    panel.axhline(0, color=GREY, linewidth=0.5)
    panel.axvline(0, color=GREY, linewidth=0.5)


def _colours(averages: Averages, rows: Sequence[int]) -> dict[int, str]:
    """A target has its position's colour, as has a move where that tells the rows apart."""
    targets = [averages.conditions[row].target for row in rows]
    if all(targets) and len(set(targets)) == len(targets):
        colours = position_colours(sorted({key.target for key in averages.conditions} - {""}))
        return {row: colours[target] for row, target in zip(rows, targets, strict=True)}
    return dict(zip(rows, cycle(CLASS_COLOURS if len(rows) > 1 else [INK]), strict=False))
