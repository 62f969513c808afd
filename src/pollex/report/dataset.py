"""The dataset's report, from the subjects' metrics and the group analysis.

Each figure that sets the subjects side by side is one panel, however many they are.
"""

from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle

from pollex.dataset.naming import natural_order
from pollex.eeg.results import GroupAnalysis
from pollex.report import eeg
from pollex.report.clocks import RECORDER_MARKS
from pollex.report.metrics import Metrics
from pollex.report.page import write_page
from pollex.report.parts import Chart, Part, Section, Table, Widget
from pollex.report.positions import ELLIPSOID_SD, FRONT, draw_classes
from pollex.report.results import RECORDERS
from pollex.report.style import GREY, INK, PAGE_WIDTH_IN, PALE, fixed, new_figure, report_style
from pollex.report.trials import kinematics, possible_moves, status_table
from pollex.report.verdicts import EVIDENCE, STAGES, doubts, worst

LAYOUT_COLUMNS = 5
SCALE_MM = 10
MOST_NAMED_SUBJECTS = 60
LINE_STYLES = ("-", "--", ":", "-.")


def write_dataset_report(
    subjects: Sequence[Metrics],
    failures: Mapping[str, str],
    group: GroupAnalysis | None,
    page: Path,
    *,
    simulated: bool,
) -> None:
    """Write the dataset's page, and figures/ beside it.

    Parameters
    ----------
    subjects : the content of each finished subject's metrics.json.
    failures : the cause for each subject that did not finish; "" is a job of the whole dataset.
    group : None if its job did not finish.
    page : the HTML file. It links to <subject>/report.html.
    simulated : whether any of the data are.
    """
    with report_style():
        write_page(page, "All subjects", _sections(subjects, failures, group), simulated)


def _sections(
    subjects: Sequence[Metrics], failures: Mapping[str, str], group: GroupAnalysis | None
) -> list[Section]:
    """The summary, then the results, then the diagnostics."""
    finished = {metrics["subject"]: metrics for metrics in subjects}
    names = sorted({*finished, *filter(None, failures)}, key=natural_order)
    rows = [_subject_row(name, finished.get(name), failures.get(name, "")) for name in names]
    summary = Widget("dataset_summary", {"rows": rows, "failure": failures.get("", "")})
    if not subjects:
        return [Section("Summary", [summary])]
    no_group = [Section("EEG", ["There is no group analysis, as its job did not finish."])]
    return [
        Section("Summary", [summary]),
        *(eeg.group_sections(group) if group else no_group),
        Section("Trials", [*_trials(finished), speed_chart(subjects)]),
        Section("Positions", [layout_chart(subjects), *_classifiers(subjects)]),
        Section("Subjects", [_subject_table(rows)]),
        Section("Clocks", [residual_chart(subjects)]),
    ]


def _subject_row(name: str, metrics: Metrics | None, failure: str) -> dict[str, Any]:
    """A subject with a failure has metrics too, if only one of its runs or exports failed."""
    row = {"name": name, "failure": failure, "link": f"./{quote(name)}/report.html"}
    if not metrics:
        return row | {"verdict": "not finished", "link": "", "doubts": []}
    trials = metrics["trials"]
    return row | {
        "verdict": worst([metrics["verdict"], "check" if failure else "good"]),
        "simulated": metrics["simulated"],
        "stages": {stage: own["verdict"] for stage, own in metrics["stages"].items()},
        "doubts": doubts(metrics),
        "counts": {
            "Runs": len(metrics["runs"]),
            "Pulses": trials["total"],
            "Ok": trials["by_status"]["ok"],
            "Corrected": trials["corrected"],
            "Clean epochs": (metrics["eeg"] or {}).get("clean_epochs"),
        },
    }


def _subject_table(rows: list[dict[str, Any]]) -> Widget:
    records = [
        {"Subject": row["name"], "Verdict": row["verdict"]}
        | {STAGES[stage]: verdict for stage, verdict in row.get("stages", {}).items()}
        | row.get("counts", {})
        | {"Notes": " ".join([row["failure"], *(each["text"] for each in row["doubts"])]).strip()}
        for row in rows
    ]
    mixed = len({row["simulated"] for row in rows if row["link"]}) > 1
    data = {"rows": rows, "stages": STAGES, "evidence": EVIDENCE, "mixed": mixed}
    return Widget("subjects", data, pd.DataFrame(records))


def _trials(subjects: Mapping[str, Metrics]) -> list[Part]:
    trials = {name: metrics["trials"] for name, metrics in subjects.items()}
    statuses = status_table("Subject", {name: own["by_status"] for name, own in trials.items()})
    moves = pd.DataFrame([_move_counts(each) for each in subjects.values()], index=list(subjects))
    medians = [
        {"Subject": name, **kinematics(own["by_status"]["ok"], own["median"])}
        for name, own in trials.items()
    ]
    return [
        statuses,
        Table(
            "The ok trials by move, under each subject's names.", moves.reset_index(names="Subject")
        ),
        Table("Medians of the ok trials.", pd.DataFrame(medians)),
    ]


def _move_counts(metrics: Metrics) -> dict[str, int]:
    """Zero for a move that the subject could have made, and no entry for others' names."""
    possible = dict.fromkeys(possible_moves(metrics["positions"]["classes"]), 0)
    return possible | {move["move"]: move["trials"] for move in metrics["trials"]["by_move"]}


def _classifiers(subjects: Sequence[Metrics]) -> list[Part]:
    rows = []
    confusions: dict[tuple[str, ...], list[list[list[int]]]] = {}
    for metrics in subjects:
        classifier = metrics["classifier"]
        separation, matching = metrics["stages"]["positions"]["checks"]
        rows.append(
            {
                "Subject": metrics["subject"],
                "Method": classifier["method"],
                "Classes from": "labels" if classifier["labelled"] else "clusters",
                "Accuracy, or agreement (%)": fixed(matching["value"], 2),
                "Least separation (SD)": fixed(separation["value"], 1),
            }
        )
        if result := classifier["methods"].get(classifier["method"]):
            confusions.setdefault(tuple(classifier["classes"]), []).append(result["confusion"])
    return [
        Table("Each subject's classifier, cross-validated by whole rests.", pd.DataFrame(rows)),
        *(_confusion(classes, matrices) for classes, matrices in confusions.items()),
    ]


def _confusion(classes: tuple[str, ...], matrices: list[list[list[int]]]) -> Table:
    headings = [*(f"As {name}" for name in classes), "No label"]
    table = pd.DataFrame(np.sum(matrices, axis=0), index=list(classes), columns=headings)
    caption = (
        "Confusion matrix in fields, summed over the subjects whose positions have these names."
    )
    return Table(caption, table.reset_index(names="Label or cluster"))


def layout_chart(subjects: Sequence[Metrics]) -> Chart:
    cell_mm = 2.6 * max(_reach_mm(metrics["positions"]) for metrics in subjects)
    columns = int(np.clip(len(subjects), 4, LAYOUT_COLUMNS))
    rows = ceil(len(subjects) / columns)
    figure = new_figure(rows * PAGE_WIDTH_IN / columns)
    panel = figure.add_axes((0, 0, 1, 1))
    figure.set_layout_engine("none")
    records = []
    for number, metrics in enumerate(subjects):
        middle_mm = cell_mm * np.array([number % columns, -(number // columns)])
        centres_mm = draw_classes(panel, metrics["positions"], FRONT, middle_mm)
        x_mm, y_mm = middle_mm + np.array([0, 0.44 * cell_mm])
        panel.text(x_mm, y_mm, metrics["subject"], ha="center", va="center", weight="bold")
        for name, centre_mm in zip(metrics["positions"]["classes"], centres_mm, strict=True):
            panel.text(centre_mm[0], centre_mm[1], name, ha="center", va="center")
            records.append((metrics["subject"], name, *(centre_mm - middle_mm)))
        side_mm = 0.98 * cell_mm
        panel.add_patch(Rectangle(middle_mm - side_mm / 2, side_mm, side_mm, fill=False, ec=PALE))
    left_mm, bottom_mm = -cell_mm / 2, cell_mm * (0.5 - rows)
    bar_x_mm, bar_y_mm = left_mm + 0.05 * cell_mm, bottom_mm + 0.05 * cell_mm
    panel.plot([bar_x_mm, bar_x_mm + SCALE_MM], [bar_y_mm] * 2, color=INK)
    panel.text(bar_x_mm, bar_y_mm + 0.01 * cell_mm, f"{SCALE_MM} mm", va="bottom")
    panel.set(xlim=(left_mm, left_mm + columns * cell_mm), ylim=(bottom_mm, cell_mm / 2))
    panel.set_axis_off()
    caption = f"Each subject's classes at {ELLIPSOID_SD} SD, as camera 1 sees them, on one scale."
    data = pd.DataFrame(records, columns=["subject", "position", "right_mm", "up_mm"])
    return Chart("positions", caption, figure, data)


def _reach_mm(positions: Metrics) -> float:
    """How far the ellipsoids reach from their middle."""
    classes = positions["classes"].values()
    centres_mm = np.array([own["centre_mm"] for own in classes])
    widest_mm = np.sqrt(np.linalg.eigvalsh([own["covariance_mm2"] for own in classes]).max())
    distances_mm = np.linalg.norm(centres_mm - centres_mm.mean(axis=0), axis=1)
    return float(distances_mm.max() + ELLIPSOID_SD * widest_mm)


def speed_chart(subjects: Sequence[Metrics]) -> Chart:
    figure = new_figure(2.8)
    panel = figure.subplots()
    panel.axvline(0, color=GREY, linewidth=0.8)
    named = len(subjects) <= len(LINE_STYLES)
    tables, lines = [], []
    for number, metrics in enumerate(subjects):
        speed = metrics["speed"]
        speed_mm_s = np.array(speed["median_mm_s"], float)
        time_s = speed["start_s"] + speed["step_s"] * np.arange(len(speed_mm_s))
        look = {"linestyle": LINE_STYLES[number]} if named else {"alpha": 0.4}
        lines += panel.plot(time_s, speed_mm_s, color=INK, linewidth=1, **look)
        columns = {"subject": metrics["subject"], "time_s": time_s, "speed_mm_s": speed_mm_s}
        tables.append(pd.DataFrame(columns))
    if named:
        panel.legend(lines, [metrics["subject"] for metrics in subjects])
    panel.set(xlabel="Time from the pulse (s)", ylabel="Speed (mm/s)", xmargin=0, ylim=(0, None))
    caption = "Each subject's median speed over the ok trials."
    return Chart("speed", caption, figure, pd.concat(tables))


def residual_chart(subjects: Sequence[Metrics]) -> Chart:
    data = pd.DataFrame(
        [
            (metrics["subject"], name, recorder, clock["residual_rms_ms"])
            for metrics in subjects
            for name, run in metrics["runs"].items()
            for recorder, clock in run["clocks"].items()
        ],
        columns=["subject", "run", "recorder", "residual_rms_ms"],
    ).astype({"residual_rms_ms": float})
    places, names = pd.factorize(data["subject"])
    figure = new_figure(2.8)
    panel = figure.subplots()
    for turn, (recorder, own) in enumerate(data.groupby("recorder")):
        place, label = places[own.index] + 0.1 * (turn - 1), RECORDERS[recorder]
        panel.plot(place, own["residual_rms_ms"], ls="", label=label, **RECORDER_MARKS[recorder])
    step = ceil(len(names) / MOST_NAMED_SUBJECTS)
    panel.set_xticks(range(0, len(names), step), names[::step], rotation=90 * (len(names) > 8))
    panel.set(ylabel="Residual (ms RMS)", ylim=(0, None), xlim=(-0.6, len(names) - 0.4))
    figure.legend(loc="outside upper right", ncols=3)
    caption = (
        "How far each recorder's pulses lie from the joint estimate, in each run. "
        "A fast shutter alone gives a camera 0.29 of a field: 5.8 ms in PAL."
    )
    return Chart("clock-residuals", caption, figure, data)
