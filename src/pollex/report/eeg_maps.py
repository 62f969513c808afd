"""Scalp maps and time-frequency maps. Each figure tiles one image, which draws far faster."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import RBFInterpolator

from pollex.arrays import Floats
from pollex.eeg.results import BANDS, Averages, Responses, Scalp, covered, span_text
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
    maps = responses.averages.get("spectrogram")
    if maps is None or maps.frequencies_hz is None:
        return
    caption = "Power by time and frequency, as a change from the baseline"
    yield _spectrograms("eeg-spectrogram", f"{caption}.", maps, [0], responses.sites)
    if rows := panels.rows_of(maps, "target", "move"):
        coarse = replace(
            maps,
            mean=maps.mean[..., ::2, ::2],
            times_s=maps.times_s[::2],
            frequencies_hz=maps.frequencies_hz[::2],
        )
        hz = f"{maps.frequencies_hz[0]:g} to {maps.frequencies_hz[-1]:g} Hz"
        caption += f", by target and by move. Each strip runs from {hz}."
        yield _spectrograms("eeg-spectrogram-by-class", caption, coarse, rows, responses.sites)


def _spectrograms(
    name: str, caption: str, maps: Averages, rows: list[int], sites: tuple[str, ...]
) -> Chart:
    hz, single = np.asarray(maps.frequencies_hz), len(rows) == 1
    figure, axes = panels.panel_grid(
        1,
        len(sites),
        2.0 if single else 0.55 * len(rows),
        left_in=0.85 if single else 1.7,
        right_in=1.1,
    )
    panels.title_columns(axes, sites)
    vertical = panels.edges(hz) if single else (len(rows) - 0.5, -0.5)
    for panel, site in zip(axes[0], sites, strict=True):
        strips = np.vstack(list(maps.mean[rows, maps.channels.index(site), ::-1]))
        image = _show(
            panel, strips, FULL_SCALE_PERCENT, (*panels.edges(maps.times_s), *vertical), "auto"
        )
        panel.axvline(0, color="black", linewidth=0.5)
        panel.hlines(
            np.arange(len(rows) - 1) + 0.5, *panels.edges(maps.times_s), "black", linewidth=0.5
        )
        panel.set_xlabel(panels.FROM_ONSET)
    if single:
        axes[0, 0].set_ylabel("Frequency (Hz)")
    else:
        labels = [panels.shortened(f"{maps.conditions[n].label} ({maps.counts[n]})") for n in rows]
        axes[0, 0].set_yticks(range(len(rows)), labels, fontsize="small")
    panels.add_scale(axes[0, -1], image, f"Change ({panels.PERCENT})")
    return Chart(name, caption, figure, panels.tidy(maps, rows, sites, "change_percent"))


def _scalp_chart(name: str, caption: str, scalp: Scalp, rows: MapRows, unit: str) -> Chart | str:
    if not scalp.placed or len(scalp.channels) < MIN_MAP_CHANNELS or not rows:
        return NO_MAPS
    values = np.array([averages.within(window_s) for averages, window_s in rows.values()])
    first = next(iter(rows.values()))[0]
    # Single moves are noisy, and would wash out the rest if they set the scale.
    limit = np.quantile(
        abs(np.nan_to_num(values[:, panels.rows_of(first, "all", "target")])), 0.995
    )
    shape = values.shape[:2]
    tile_in = min(7.8 / shape[1], 1.1)
    figure, axes = panels.panel_grid(
        1,
        1,
        tile_in * shape[0],
        left_in=1.2,
        right_in=8.8 - tile_in * shape[1],
        top_in=0.85,
        bottom_in=0.1,
    )
    panel, places = axes[0, 0], _flat_places(scalp)
    extent = (-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5)
    image = _show(panel, _tiles(places, values), max(limit, 1e-6), extent, "equal")
    _draw_heads(panel, places, shape)
    labels = [panels.shortened(key.label) for key in first.conditions]
    panel.set_xticks(range(shape[1]), labels, rotation=25, ha="left")
    panel.set_yticks(range(shape[0]), list(rows))
    panel.tick_params(length=0, labeltop=True, labelbottom=False, labelsize="small")
    panel.set_frame_on(False)
    panel.grid(False)
    panels.add_scale(panel, image, unit)

    axes_of_data = {
        "map": [label.replace("\n", ", ") for label in rows],
        "condition": [key.label for key in first.conditions],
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
    weights = RBFInterpolator(places, np.eye(len(places)), kernel="linear", smoothing=1e-9)(pixels)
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
