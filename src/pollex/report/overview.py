"""The top of a subject's report: the verdicts, and the faults that were found."""

import pandas as pd

from pollex.report.metrics import Metrics
from pollex.report.parts import Section, Table, Widget
from pollex.report.style import fixed
from pollex.report.verdicts import STAGES


def verdict_section(metrics: Metrics) -> Section:
    return Section("Verdicts", [Widget("verdicts", {"stages": metrics["stages"], "names": STAGES})])


def findings_section(metrics: Metrics) -> Section:
    """One line for each kind, so that a hundred gaps do not bury one dropped frame."""
    kinds: dict[tuple[str, str], list[Metrics]] = {}
    for stage in STAGES:
        for finding in metrics["findings"]:
            if finding["stage"] == stage:
                kinds.setdefault((stage, finding["kind"]), []).append(finding)
    if not kinds:
        return Section("Faults handled", ["No stage found a fault."])
    groups = [
        {
            "stage": STAGES[stage],
            "kind": kind.replace("_", " ").replace("eeg", "EEG"),
            "findings": findings,
            "table": _table(findings),
        }
        for (stage, kind), findings in kinds.items()
    ]
    introduction = "All that the stages found, and what they did about it. Open a line to see each."
    return Section("Faults handled", [introduction, Widget("findings", {"groups": groups})])


def _table(findings: list[Metrics]) -> Table:
    rows = [
        {
            "Run": finding["run"] or "",
            "From (s)": fixed(finding["start_s"], 2),
            "To (s)": fixed(finding["end_s"], 2),
            "Finding": finding["message"],
        }
        for finding in findings
    ]
    table = pd.DataFrame(rows)
    return Table("", table.loc[:, table.ne("").any()])
