"""The top of a subject's report: the verdicts, and the faults that were found."""

import pandas as pd

from pollex.report.metrics import Metrics
from pollex.report.parts import Section, Table, Widget
from pollex.report.style import fixed
from pollex.report.verdicts import STAGES


def verdict_section(metrics: Metrics) -> Section:
    return Section("Verdicts", [Widget("verdicts", {"stages": metrics["stages"], "names": STAGES})])


def findings_section(metrics: Metrics) -> Section:
    order = list(STAGES)
    rows = [
        {
            "Stage": STAGES[finding["stage"]],
            "Run": finding["run"],
            "From (s)": fixed(finding["start_s"], 2),
            "To (s)": fixed(finding["end_s"], 2),
            "What was found, and what was done": finding["message"],
        }
        for finding in sorted(metrics["findings"], key=lambda each: order.index(each["stage"]))
    ]
    if not rows:
        return Section("Faults handled", ["No stage found a fault."])
    caption = f"Every fault that a stage found: {len(rows)}. Times are on camera 1's clock."
    return Section("Faults handled", [Table(caption, pd.DataFrame(rows))])
