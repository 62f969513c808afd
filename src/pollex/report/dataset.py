"""The dataset's report, from the subjects' metrics and the group analysis."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pollex.dataset.naming import natural_order
from pollex.eeg.results import GroupAnalysis
from pollex.report import eeg
from pollex.report.dataset_charts import layout_chart, residual_chart, speed_chart
from pollex.report.metrics import Metrics
from pollex.report.parts import Part, Section, Table, Widget
from pollex.report.style import fixed
from pollex.report.trials import kinematics, possible_moves, status_table
from pollex.report.verdicts import STAGES


def dataset_sections(
    subjects: Sequence[Metrics],
    failures: Mapping[str, str],
    group: GroupAnalysis | None,
    links: Mapping[str, str],
) -> list[Section]:
    """`failures` gives each unfinished subject's cause; "" is a job of the whole dataset."""
    finished = {metrics["subject"]: metrics for metrics in subjects}
    rows = [
        {"name": name, "metrics": finished.get(name), "link": links.get(name)}
        for name in sorted({*finished, *filter(None, failures)}, key=natural_order)
    ]
    mixed = len({metrics["simulated"] for metrics in subjects}) > 1
    data = {"rows": rows, "failures": failures, "stages": STAGES, "mixed": mixed}
    overview = Widget("subjects", data)
    if not subjects:
        return [Section("Subjects", [overview])]
    no_group = [Section("EEG", ["There is no group analysis, as its job did not finish."])]
    return [
        Section("Subjects", [overview]),
        Section("Trials", [*_trials(finished), speed_chart(subjects)]),
        Section("Positions", [layout_chart(subjects), *_classifiers(subjects)]),
        Section("Clocks", [residual_chart(subjects)]),
        *(eeg.group_sections(group) if group else no_group),
    ]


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
