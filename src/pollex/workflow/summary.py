"""The last lines of a run: how each subject fared, what failed, and where the report is."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from pollex.workflow import failures
from pollex.workflow.failures import Failure
from pollex.workflow.project import Project


def summarise(project: Project, known: list[Failure]) -> Iterator[str]:
    """A line for each subject, then the causes of the failures, then the report's path."""
    root = project.settings.results_dir
    finished = failures.without(project.subjects, known)
    width = min(max(map(len, project.subjects)), 24)
    for name, subject in project.subjects.items():
        outcome = _outcome(root / name / "metrics.json") if name in finished else "not finished"
        if name in finished and (lost := [r for r in subject.runs if r not in finished[name].runs]):
            outcome += f"; without {', '.join(lost)}"
        yield f"{name:<{width}}  {'SIMULATED  ' * subject.simulated}{outcome}"
    if known:
        yield "\nNot finished:"
        for name, causes in failures.causes(known).items():
            yield causes
            if os.path.exists(page := failures.LOOK_PAGE.format(name=name)):  # noqa: PTH110
                yield f"  {page} shows what the cameras saw."
    if (report := root / "report.html").exists():
        yield f"\nReport: {report}"


def _outcome(metrics_file: Path) -> str:
    if not metrics_file.exists():
        return "no report yet"
    metrics = json.loads(metrics_file.read_bytes())
    trials = metrics["trials"]
    counts = ", ".join(f"{n} {status}" for status, n in trials["by_status"].items() if n)
    verdict = metrics["verdict"]
    if verdict != "good":
        stages = [name for name, stage in metrics["stages"].items() if stage["verdict"] == verdict]
        verdict += f" ({', '.join(stages)})"
    return f"{verdict}  {trials['total']} trials: {counts}"
