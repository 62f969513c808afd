"""The report's section on the classifiers."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pollex.arrays import Floats, Ints
from pollex.classify.compare import Comparison, MethodResult, Plane, Projection
from pollex.report.eeg_panels import panel_grid
from pollex.report.parts import Chart, Section, Table
from pollex.report.style import GREY, new_figure, position_colours

NO_LABEL = "no label"
PANEL_COLUMNS = 4
ACCEPTED_ALPHA, UNLIKE_ALPHA = 0.55, 0.16


def sections(comparison: Comparison) -> list[Section]:
    content: list[str | Chart | Table] = [_introduction(comparison)]
    if comparison.results:
        chosen = next(each for each in comparison.results if each.method == comparison.chosen)
        content += [_ranking(comparison), _methods(comparison), _confusion(comparison, chosen)]
    if comparison.plane is not None and comparison.projection is not None:
        palette = position_colours([*comparison.classes, *comparison.unvisited])
        colours = [palette[name] for name in comparison.classes]
        content += [
            _separations(comparison),
            _regions(comparison.plane, comparison.classes, colours, comparison.unit),
            _projection(comparison.projection, comparison.classes, colours),
        ]
    return [Section("Classifiers", content)]


def _introduction(comparison: Comparison) -> str:
    sentences = [
        "The labels in the results come from an earlier model. The methods below were trained "
        "on this subject, for comparison only."
        if comparison.applied
        else f"The labels in the results come from the method {comparison.chosen}."
    ]
    if comparison.results:
        sentences.append(
            f"Each method was tested on fields sampled from {comparison.rests} rests, in "
            f"{comparison.folds} folds. A rest is never split between training and testing."
        )
    if untested := (*comparison.untested, *comparison.unvisited):
        sentences.append(
            f"Not tested, as that takes two rests of a position: {', '.join(untested)}."
        )
    if not comparison.labelled:
        sentences.append(
            "With no labels.csv there is no truth to be accurate against: the tables give "
            "agreement, and the separation of the positions."
        )
    return " ".join(sentences)


def _ranking(comparison: Comparison) -> str:
    """Which method is best and which is fastest, or that they tie."""
    results, best, fastest = comparison.results, comparison.best, comparison.fastest
    measure = "accuracy" if comparison.labelled else "agreement with the clusters"
    highest = f"{100 * max(result.matching for result in results):.1f}%"
    if len(best) == len(results):
        quality = f"All {len(best)} methods tie in {measure}, within one rest of {highest}."
    elif len(best) == 1:
        quality = f"The highest {measure}, {highest}, is that of {best[0]}."
    else:
        quality = f"Within one rest of the highest {measure}, {highest}, tie {', '.join(best)}."
    if comparison.chosen not in best:
        quality += f" The method {comparison.chosen} does worse by more than one rest."
    speed = f"The fastest is {fastest[0]}."
    if len(fastest) > 1:
        speed = f"The fastest are {' and '.join(fastest)}, whose timings overlap."
    return f"{quality} {speed}"


def _confusion(comparison: Comparison, result: MethodResult) -> Table:
    given = "Label" if comparison.labelled else "Cluster"
    headings = [given, *(f"As {name}" for name in comparison.classes), NO_LABEL.capitalize()]
    rows = [
        [name, *counts] for name, counts in zip(comparison.classes, result.confusion, strict=True)
    ]
    caption = f"Cross-validated confusion matrix of {result.method}, in fields."
    return Table(caption, pd.DataFrame(rows, columns=headings))


def _methods(comparison: Comparison) -> Table:
    matching = "Accuracy (%)" if comparison.labelled else "Agreement with clusters (%)"
    rows = [
        {
            "Method": result.method,
            matching: f"{100 * result.matching:.2f}",
            "Agreement with other methods (%)": f"{100 * result.agreement:.2f}",
            "Confusion (fields)": _confused(result.confusion, comparison.classes),
            "Training (ms)": f"{1e3 * result.train_s:.1f}",
            "Labelling (ns a field)": "{1:.0f} ({0:.0f}–{2:.0f})".format(
                *1e9 * result.label_s_per_point
            ),
        }
        for result in comparison.results
    ]
    caption = (
        "All methods, cross-validated by whole rests. Times are CPU time: for labelling, the "
        "median and quartiles of repeated timings of the rule alone."
    )
    return Table(caption, pd.DataFrame(rows))


def _confused(confusion: Ints, classes: tuple[str, ...]) -> str:
    """The cells off the diagonal, in words."""
    names = [*classes, NO_LABEL]
    cells = [
        f"{names[given]} → {names[chosen]}: {confusion[given, chosen]}"
        for given, chosen in np.argwhere(confusion)
        if given != chosen
    ]
    return "; ".join(cells) or "none"


def _separations(comparison: Comparison) -> Table:
    rows = [
        {
            "Positions": f"{each.first} and {each.second}",
            f"Distance ({comparison.unit})": f"{each.distance:.1f}",
            "Distance (SD)": f"{each.distance_sd:.1f}",
        }
        for each in comparison.separations
    ]
    caption = "Separation of the centres. Below 6 SD, some ordinary rests fall near the boundary."
    return Table(caption, pd.DataFrame(rows))


def _regions(plane: Plane, classes: tuple[str, ...], colours: list[str], unit: str) -> Chart:
    caption = (
        "Decision regions in the plane of the positions, from the side of camera 1. Dots are "
        "rests. Only the strong colours give a label: pale is unlike any class, and grey is left "
        "undecided by the scheme."
    )
    drawing = partial(_draw_regions, plane, classes, colours, unit)
    return Chart("decision-regions", caption, drawing, _region_table(plane, classes, unit))


def _draw_regions(plane: Plane, classes: tuple[str, ...], colours: list[str], unit: str) -> Figure:
    rows = len(plane.methods) // PANEL_COLUMNS + 1  # a panel is left for the legend
    aspect = np.clip(np.ptp(plane.up) / np.ptp(plane.across), 0.3, 1.2)
    margins = {"gap_in": 0.35, "right_in": 0.15, "bottom_in": 0.6}
    figure, grid = panel_grid(
        rows, PANEL_COLUMNS, 2.05 * aspect, sharex=True, sharey=True, **margins
    )
    panels = grid.ravel()
    for index, method in enumerate(plane.methods):
        picture = to_rgba_array([*colours, GREY])[plane.regions[index]]  # UNDECIDED is last
        picture[..., 3] = np.where(plane.accepted[index], ACCEPTED_ALPHA, UNLIKE_ALPHA)
        panel = panels[index]
        extent = (*_outer_edges(plane.across), *_outer_edges(plane.up))
        panel.imshow(picture, origin="lower", extent=extent, interpolation="none")
        dots = _draw_rests(panel, plane.groups, plane.targets, colours)
        panel.set_title(method)
    for panel in panels[len(plane.methods) :]:
        panel.set_axis_off()
    panels[-1].legend(dots, classes, loc="center", markerscale=2)
    figure.supxlabel(f"Right, in the plane of the positions ({unit})", fontsize="medium")
    figure.supylabel(f"Up ({unit})", fontsize="medium")
    return figure


def _region_table(plane: Plane, classes: tuple[str, ...], unit: str) -> pd.DataFrame:
    across, up = np.meshgrid(plane.across, plane.up)
    columns = {f"across_{unit}": across.ravel(), f"up_{unit}": up.ravel()}
    names = np.array([*classes, ""])
    for method, regions, accepted in zip(plane.methods, plane.regions, plane.accepted, strict=True):
        columns[method] = names[regions.ravel()]
        columns[f"{method}_gives_label"] = accepted.ravel()
    return pd.DataFrame(columns)


def _projection(projection: Projection, classes: tuple[str, ...], colours: list[str]) -> Chart:
    data = pd.DataFrame(projection.groups).rename(columns=lambda axis: f"axis_{axis + 1}_sd")
    data.insert(0, "position", np.array(classes)[projection.targets])
    caption = "Fisher's projection of the rests, in standard deviations within a position."
    caption += " The dashed line is the threshold." * (projection.groups.shape[1] == 1)
    return Chart(
        "fisher-projection", caption, partial(_draw_projection, projection, classes, colours), data
    )


def _draw_projection(
    projection: Projection, classes: tuple[str, ...], colours: list[str]
) -> Figure:
    figure = new_figure(3.6)
    panels = figure.subplots(1, projection.groups.shape[1], squeeze=False)[0]
    first = projection.groups[:, 0]
    edges = np.histogram_bin_edges(first, 60)
    counts = [np.histogram(first[projection.targets == n], edges)[0] for n in range(len(colours))]
    bars = [
        panels[0].stairs(own, edges, fill=True, color=colour, alpha=0.8)
        for own, colour in zip(counts, colours, strict=True)
    ]
    panels[0].set(xlabel="Fisher's first axis (SD)", ylabel="Rests")
    panels[0].locator_params(axis="y", integer=True)
    if len(panels) == 1:
        panels[0].axvline(0, color=GREY, linestyle="--")
    else:
        _draw_rests(panels[1], projection.groups, projection.targets, colours)
        panels[1].set(xlabel="Fisher's first axis (SD)", ylabel="Second axis (SD)")
        panels[1].set_aspect("equal", adjustable="datalim")
    figure.legend(bars, classes, loc="outside right upper")
    return figure


def _draw_rests(panel: Axes, points: Floats, targets: Ints, colours: list[str]) -> list[Line2D]:
    return [
        panel.plot(*points[targets == target].T, "o", color=colour, ms=3, mec="black", mew=0.3)[0]
        for target, colour in enumerate(colours)
    ]


def _outer_edges(centres: Floats) -> tuple[float, float]:
    half = (centres[1] - centres[0]) / 2
    return centres[0] - half, centres[-1] + half
