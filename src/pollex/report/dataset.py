"""The dataset's report, from the subjects' metrics and the group analysis.

Each figure that sets the subjects side by side is one panel, however many they are.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from pollex.dataset.naming import natural_order
from pollex.eeg.results import BASELINE, GroupAnalysis
from pollex.report import eeg
from pollex.report.clocks import recorder_mark, recorder_name
from pollex.report.methods import dataset_methods
from pollex.report.metrics import Metrics, write_metrics
from pollex.report.page import write_page
from pollex.report.parts import Chart, Part, Section, Table, Widget, plain
from pollex.report.positions import layout_chart
from pollex.report.speed import subjects_speed_chart
from pollex.report.style import fixed, new_figure, report_style
from pollex.report.trials import kinematics, possible_moves, status_table
from pollex.report.verdicts import EVIDENCE, STAGES, doubts, worst

MOST_NAMED_SUBJECTS = 60


def write_dataset_report(
    subjects: Sequence[Metrics],
    failures: Mapping[str, str],
    group: GroupAnalysis | None,
    page: Path,
    metrics_file: Path,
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
    metrics_file : for the group's effects and figures, as JSON.
    simulated : whether any of the data are.
    """
    methods = dataset_methods(subjects, group) if subjects else []
    metrics = {
        "simulated": simulated,
        "verdicts": {own["subject"]: own["verdict"] for own in subjects},
        "failures": dict(failures),
        **(group.metrics() if group else {"effects": None}),
        "methods": methods,
    }
    write_metrics(plain(metrics), metrics_file)
    with report_style():
        sections = _sections(subjects, failures, group)
        sections += [Section("Methods", methods)] * bool(methods)
        write_page(page, "All subjects", sections, simulated)


def _sections(
    subjects: Sequence[Metrics], failures: Mapping[str, str], group: GroupAnalysis | None
) -> list[Section]:
    """The summary, then the results, then the diagnostics."""
    finished = {metrics["subject"]: metrics for metrics in subjects}
    names = sorted({*finished, *filter(None, failures)}, key=natural_order)
    rows = [_subject_row(name, finished.get(name), failures.get(name, "")) for name in names]
    data = {"rows": rows, "failure": failures.get("", ""), "claims": _own_claims(subjects)}
    summary = Widget("dataset_summary", data)
    if not subjects:
        return [Section("Summary", [summary])]
    no_group = [Section("EEG", ["There is no group analysis, as its job did not finish."])]
    return [
        Section("Summary", [summary, *eeg.effect_parts(group)]),
        *(eeg.group_sections(group, subjects) if group else no_group),
        Section("Trials", [*_trials(finished), subjects_speed_chart(subjects)]),
        Section("Positions", [layout_chart(subjects), *_classifiers(subjects)]),
        Section("Subjects", [_subject_table(rows)]),
        Section("Clocks", [residual_chart(subjects)]),
    ]


def _own_claims(subjects: Sequence[Metrics]) -> list[str]:
    """For each contrast, how many of the subjects that were tested have an effect of their own."""
    tested = Counter(name for own in subjects for name in own.get("cluster_tests") or ())
    claimed = Counter(
        name for own in subjects for name in {each["contrast"] for each in own.get("effects") or ()}
    )
    return [
        f"{'from the baseline' if name == BASELINE else f'with {name}'} in {claimed[name]} of {n}"
        for name, n in tested.items()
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
        place, label = places[own.index] + 0.1 * (turn - 1), recorder_name(recorder)
        panel.plot(place, own["residual_rms_ms"], ls="", label=label, **recorder_mark(recorder))
    step = ceil(len(names) / MOST_NAMED_SUBJECTS)
    panel.set_xticks(range(0, len(names), step), names[::step], rotation=90 * (len(names) > 8))
    panel.set(ylabel="Residual (ms RMS)", ylim=(0, None), xlim=(-0.6, len(names) - 0.4))
    figure.legend(loc="outside upper right", ncols=3)
    caption = (
        "How far each recorder's pulses lie from the joint estimate, in each run. "
        "A fast shutter alone gives a camera 0.29 of a field: 5.8 ms in PAL."
    )
    return Chart("clock-residuals", caption, figure, data)
