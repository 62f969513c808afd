"""Scalp maps and time-frequency maps. Each figure tiles one image, which draws far faster."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy

from pollex.arrays import Floats
from pollex.eeg.results import BANDS, Averages, Responses, covered, span_text
from pollex.eeg.scalp import Scalp
from pollex.report import eeg_panels as panels
from pollex.report.parts import Chart

MIN_MAP_CHANNELS = 8
MAP_PX = 56
HEAD_SHARE = 0.86  # of a tile's width
MAP_TIMES_S = (-1.0, -0.4, -0.1, 0.2, 0.6, 1.2)
MAP_REACH_S = 0.1
FULL_SCALE_PERCENT = 100.0
NO_MAPS = f"Scalp maps are left out: they need {MIN_MAP_CHANNELS} channels of a known montage."

MapRows = dict[str, tuple[Averages, tuple[float, float]]]


def potential_maps(responses: Responses) -> Chart | str:
    movement = responses.averages["movement"]
    windows_s = [(time_s - MAP_REACH_S, time_s + MAP_REACH_S) for time_s in MAP_TIMES_S]
    rows = {
        span_text(window_s): (movement, window_s)
        for window_s in windows_s
        if covered(movement.times_s, window_s).any()
    }
    caption = "Potentials around the onset, seen from above with the nose up."
    return _scalp_chart("eeg-potential-maps", caption, responses.scalp, rows, panels.MICROVOLTS)


def band_maps(responses: Responses) -> Chart | str:
    rows = {
        f"{band}\n{span_text(window_s)}": (responses.averages[band], window_s)
        for window_s in (responses.erd_window_s, responses.rebound_window_s)
        for band in BANDS
        if band in responses.averages and covered(responses.averages[band].times_s, window_s).any()
    }
    caption = "Desynchronisation during the move, and rebound after it, over the scalp."
    return _scalp_chart("eeg-band-maps", caption, responses.scalp, rows, panels.PERCENT)


def spectrogram_charts(responses: Responses) -> Iterator[Chart]:
    """Of all moves and of each class. The single moves are in the subject's file of power."""
    maps = responses.averages.get("spectrogram")
    if maps is None or maps.frequencies_hz is None:
        return
    rows = [row for row, key in enumerate(maps.conditions) if key.contrast != "move"]
    sites, hz = responses.sites, maps.frequencies_hz
    figure, axes = panels.panel_grid(1, len(sites), 0.9 * len(rows), left_in=2.3, right_in=1.1)
    panels.title_columns(axes, sites)
    extent = (*panels.edges(maps.times_s), len(rows), 0)
    shown = maps.pick(rows, sites).mean
    for column, panel in enumerate(axes[0]):
        strips = np.vstack(list(shown[:, column, ::-1]))
        image = _show(panel, strips, FULL_SCALE_PERCENT, extent, "auto")
        panel.axvline(0, color="black", linewidth=0.5)
        panel.hlines(range(1, len(rows)), *extent[:2], "black", linewidth=0.5)
        panel.set_xlabel(panels.FROM_ONSET)
    marked_hz = hz[:-2][hz[:-2] % 10 == 0]
    places = np.add.outer(range(len(rows)), (hz[-1] + 0.5 - marked_hz) / len(hz)).ravel()
    first = axes[0, 0]
    first.set_yticks(places, [f"{f:g} Hz" for f in marked_hz] * len(rows), fontsize="x-small")
    for place, row in enumerate(rows):
        label = f"{_contrast(maps, row)}{panels.counted(maps, row)}"
        at = (0, place + 0.5), (-36, 0), ("axes fraction", "data"), "offset points"
        first.annotate(label, *at, ha="right", va="center", size="small")
    panels.add_scale(axes[0, -1], image, panels.PERCENT, shown)
    caption = "Power by time and frequency, as a change from the baseline."
    yield Chart(
        "eeg-spectrogram", caption, figure, panels.tidy(maps, rows, sites, "change_percent")
    )


def draw_maps(panel: Any, scalp: Scalp, values: Floats, limit: float) -> Any:
    """A head for each of (rows, columns, channels) values. The first shows the electrodes."""
    places, shape = _flat_places(scalp), values.shape[:2]
    extent = (-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5)
    image = _show(panel, _tiles(places, values), max(limit, 1e-6), extent, "equal")
    _draw_heads(panel, places, shape)
    panel.set_frame_on(False)
    return image


def can_map(scalp: Scalp) -> bool:
    return scalp.placed and len(scalp.channels) >= MIN_MAP_CHANNELS


def _contrast(averages: Averages, row: int) -> str:
    key = averages.conditions[row]
    return f"{panels.shortened(key.contrast)}: " * bool(key.level)


def _scalp_chart(name: str, caption: str, scalp: Scalp, rows: MapRows, unit: str) -> Chart | str:
    if not can_map(scalp) or not rows:
        return NO_MAPS
    kinds = [averages for averages, _ in rows.values()]
    shared = [key for key in kinds[0].conditions if all(key in x.conditions for x in kinds)]
    kinds = [x.pick([x.conditions.index(key) for key in shared]) for x in kinds]
    values = np.array([x.within(own[1]) for x, own in zip(kinds, rows.values(), strict=True)])
    # Single moves are noisy, and would wash out the rest if they set the scale.
    limit = abs(np.nan_to_num(values[:, [key.contrast != "move" for key in shared]])).max()
    height, width = values.shape[:2]
    tile_in = min(7.2 / width, 0.8)
    margins_in = {"left_in": 1.2, "right_in": 8.8 - tile_in * width, "bottom_in": 0.1}
    figure, axes = panels.panel_grid(1, 1, tile_in * height, top_in=1.3, **margins_in)
    panel = axes[0, 0]
    image = draw_maps(panel, scalp, values, limit)
    labels = [f"{_contrast(kinds[0], n)}{panels.counted(kinds[0], n)}" for n in range(width)]
    panel.set_xticks(range(width), labels, rotation=50, ha="left", rotation_mode="anchor")
    panel.set_yticks(range(height), list(rows))
    panel.tick_params(length=0, labeltop=True, labelbottom=False, labelsize="x-small")
    panels.add_scale(panel, image, unit, values)

    axes_of_data = {
        "map": [label.replace("\n", ", ") for label in rows],
        "condition": [key.label for key in shared],
        "channel": scalp.channels,
    }
    index = pd.MultiIndex.from_product(list(axes_of_data.values()), names=list(axes_of_data))
    column = "potential_uv" if unit == panels.MICROVOLTS else "change_percent"
    data = pd.DataFrame({column: values.ravel().astype(float).round(3)}, index).reset_index()
    return Chart(name, f"{caption} The first map shows the electrodes.", figure, data)


def _flat_places(scalp: Scalp) -> Floats:
    """(channels, 2) by their angle from the vertex; the lowest lies near the rim, at 1."""
    x, y, z = scalp.directions.T
    polar, azimuth = np.arccos(z.clip(-1, 1)), np.arctan2(y, x)
    radius = polar / max(1.08 * polar.max(), 1.7)
    return radius[:, None] * np.c_[np.cos(azimuth), np.sin(azimuth)]


def _tiles(places: Floats, values: Floats) -> Floats:
    """One image of (rows, columns, channels) values, blank outside the heads."""
    steps = ((np.arange(MAP_PX) + 0.5) / MAP_PX - 0.5) * 2 / HEAD_SHARE
    pixels = np.stack(np.meshgrid(steps, -steps), axis=-1).reshape(-1, 2)
    unit = np.eye(len(places))
    weights = scipy.interpolate.RBFInterpolator(places, unit, kernel="linear", smoothing=1e-9)(
        pixels
    )
    weights[np.hypot(*pixels.T) > 1] = np.nan
    return np.block(
        [[(weights @ np.nan_to_num(one)).reshape(MAP_PX, MAP_PX) for one in row] for row in values]
    )


def _draw_heads(panel: Any, places: Floats, shape: tuple[int, ...]) -> None:
    turn = np.pi / 2 + np.linspace(0.16, 2 * np.pi - 0.16, 28)
    rim = np.c_[np.cos(turn), np.sin(turn)]
    head = np.vstack([rim, (0, 1.15), rim[0], (np.nan, np.nan)]) * (1, -1) * HEAD_SHARE / 2
    outlines = np.vstack([head + np.array([column, row]) for row, column in np.ndindex(*shape)])
    panel.plot(*outlines.T, color="black", linewidth=0.7, scalex=False, scaley=False)
    dots = places * (1, -1) * HEAD_SHARE / 2
    panel.plot(*dots.T, "k.", markersize=1.5, scalex=False, scaley=False)


def _show(panel: Any, picture: Floats, limit: float, extent: Any, aspect: str) -> Any:
    return panel.imshow(
        picture,
        panels.DIVERGING,
        vmin=-limit,
        vmax=limit,
        extent=extent,
        aspect=aspect,
        interpolation="none",
    )
