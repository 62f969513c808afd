"""The report's section on the cleaning of the EEG."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import scipy
from matplotlib.figure import Figure

from pollex.arrays import Floats
from pollex.eeg.record import Cleaning
from pollex.report import eeg_panels as panels
from pollex.report.parts import Chart, Part, Section, Table
from pollex.report.style import INK, PAGE_WIDTH_IN, PALE

MAP_PX = 40
MAPS_IN_A_ROW = 10
TILE = 2.5, 3.3  # width and height, in radii of a map


def cleaning_section(cleaning: Cleaning) -> Section:
    return Section("EEG cleaning", list(_parts(cleaning)))


def _parts(cleaning: Cleaning) -> Iterator[Part]:
    steps = [(s.name, "done" if s.done else "left out", s.text) for s in cleaning.steps]
    yield Table("Each step of the cleaning.", pd.DataFrame(steps, columns=["Step", "State", "How"]))
    if len(cleaning.bad_channels):
        yield Table("Bad channels.", _headed(cleaning.bad_channels))
    channels = cleaning.channels
    spelt = channels["recorded_as"].str.strip(". ").str.casefold()
    notable = channels[(channels["type"] != "eeg") | (spelt != channels["name"].str.casefold())]
    if len(notable):
        yield Table("Channels that were renamed, or are not on the scalp.", _headed(notable))
    caption = "The spectrum of the first recording: the median over the scalp channels."
    yield Chart("eeg-spectrum", caption, partial(_draw_spectra, cleaning.spectra), cleaning.spectra)
    if len(components := cleaning.components):
        sessions = components.get("session", pd.Series("", components.index))
        for session, own in components.groupby(sessions, sort=False):
            yield _components(own, str(session))


def _headed(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: name.replace("_", " ").capitalize())


def _draw_spectra(spectra: pd.DataFrame) -> Figure:
    figure, axes = panels.panel_grid(1, 1, 1.8, top_in=0.1)
    panel = axes[0, 0]
    lines = [
        panel.plot(spectra["frequency_hz"], spectra[column], color=colour, linewidth=1)[0]
        for column, colour in (("recorded_db", PALE), ("cleaned_db", INK))
    ]
    panel.set(xlabel="Frequency (Hz)", ylabel="Power (dB of µV²/Hz)", xlim=(0, None))
    panel.set_ylim(bottom=np.quantile(spectra["cleaned_db"], 0.1) - 10)
    panels.add_key(panel, lines, ["as recorded", "cleaned"])
    return figure


def _components(table: pd.DataFrame, session: str) -> Chart | Table:
    """A scalp map of each component; without the electrodes' places, a table."""
    each = table.loc[table["weight"].abs().groupby(table["component"]).idxmax()]
    caption = (
        f"The independent components{f' of {session}' * bool(session)}, with each one's "
        "correlation with the eyes. To overrule the choice, list their numbers under "
        "cleaning.drop_components or cleaning.keep_components."
    )
    if table["x"].isna().any():
        rows = each[["component", "eye_correlation", "removed", "channel"]]
        return Table(caption, _headed(rows.rename(columns={"channel": "strongest_at"})))
    caption += " Seen from above with the nose up; sign and scale are arbitrary."
    name = "-".join(filter(None, ("eeg-components", session)))
    drawing = partial(_draw_components, table, each)
    return Chart(name, caption, drawing, table.drop(columns=["x", "y", "z"]))


def _draw_components(table: pd.DataFrame, each: pd.DataFrame) -> Figure:
    rows = -(-len(each) // MAPS_IN_A_ROW)
    width, height = TILE[0] * MAPS_IN_A_ROW, TILE[1] * rows
    figure = Figure(figsize=(PAGE_WIDTH_IN, PAGE_WIDTH_IN * height / width))
    panel = figure.add_axes((0, 0, 1, 1))
    for picture, row in zip(_scalp_maps(table), each.itertuples(), strict=True):
        down, across = divmod(row.component, MAPS_IN_A_ROW)
        x, y = TILE[0] * (across + 0.5), TILE[1] * (down + 0.62)
        extent = x - 1, x + 1, y + 1, y - 1
        panel.imshow(picture, "RdBu_r", vmin=-1, vmax=1, extent=extent, interpolation="none")
        label = f"{row.component}{': removed' * row.removed}\n|r| {row.eye_correlation:.2f}"
        weight = "bold" if row.removed else "normal"
        panel.text(x, y - 1.08, label, ha="center", va="bottom", size="small", weight=weight)
    panel.set(xlim=(0, width), ylim=(height, 0))
    panel.set_axis_off()
    return figure


def _scalp_maps(table: pd.DataFrame) -> Floats:
    """(components, rows, columns), in the azimuthal equidistant projection; NaN off the cap."""
    weights = table.pivot(index="channel", columns="component", values="weight")
    x, y, z = table.groupby("channel")[["x", "y", "z"]].first().loc[weights.index].to_numpy().T
    polar, azimuth = np.arccos(z.clip(-1, 1)), np.arctan2(y, x)
    places = np.column_stack([np.cos(azimuth), -np.sin(azimuth)]) * (polar / polar.max())[:, None]
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, MAP_PX)] * 2), axis=2).reshape(-1, 2)
    maps = scipy.interpolate.RBFInterpolator(places, weights.to_numpy(), smoothing=1e-6)(grid)
    maps[np.hypot(*grid.T) > 1] = np.nan
    return maps.T.reshape(-1, MAP_PX, MAP_PX)
