"""A subject's report: its metrics, and its sections in the order of the page."""

from pathlib import Path

import numpy as np
import pandas as pd

from pollex.report import classifiers, eeg
from pollex.report.browser import browser_section
from pollex.report.calibration import calibration_section
from pollex.report.cleaning import cleaning_section
from pollex.report.clocks import clock_section
from pollex.report.methods import methods_section, methods_text
from pollex.report.metrics import Metrics, measure, write_metrics
from pollex.report.muscle import muscle_metrics, muscle_section
from pollex.report.page import write_page
from pollex.report.parts import Section, Widget
from pollex.report.positions import position_section
from pollex.report.results import SubjectResults
from pollex.report.scenes import scene_section
from pollex.report.style import report_style
from pollex.report.trials import trial_section
from pollex.report.verdicts import EVIDENCE, STAGES, doubts, judge


def write_subject_report(subject: SubjectResults, page: Path, metrics_file: Path) -> None:
    """Write a subject's `page` as HTML, with figures/ beside it, and `metrics_file` as JSON."""
    metrics = subject_metrics(subject)
    write_metrics(metrics, metrics_file)
    with report_style():
        sections = _sections(subject, metrics)
        write_page(page, subject.name, sections, subject.simulated, subject.drawings)


def subject_metrics(subject: SubjectResults) -> Metrics:
    """The content of metrics.json: the verdicts, every figure, and the methods text."""
    metrics = measure(subject) | {"emg": muscle_metrics(subject.muscle, subject.trials)}
    return judge(metrics, subject.settings) | metrics | {"methods": methods_text(subject, metrics)}


def _sections(subject: SubjectResults, metrics: Metrics) -> list[Section]:
    """The summary, then the results, then the diagnostics."""
    analysis = subject.analysis
    return [
        Section("Summary", [_summary(subject, metrics), *eeg.effect_parts(analysis)]),
        *(eeg.subject_sections(analysis) if analysis else []),
        *([muscle_section(subject.muscle, metrics["emg"])] if metrics["emg"] else []),
        trial_section(subject, metrics),
        browser_section(subject),
        position_section(subject, metrics),
        _verdict_section(metrics),
        _findings_section(metrics),
        scene_section(subject, metrics),
        calibration_section(subject, metrics),
        clock_section(subject, metrics),
        *([cleaning_section(analysis.cleaning)] if analysis else []),
        *classifiers.sections(subject.comparison),
        methods_section(subject, metrics),
    ]


def _summary(subject: SubjectResults, metrics: Metrics) -> Widget:
    data = {"metrics": metrics, "doubts": doubts(metrics), "names": STAGES, "evidence": EVIDENCE}
    return Widget("subject_summary", data | {"hand": subject.settings.hand})


def _verdict_section(metrics: Metrics) -> Section:
    stages = metrics["stages"]
    rows = [{"stage": stage, **check} for stage, own in stages.items() for check in own["checks"]]
    data = {"stages": stages, "names": STAGES, "evidence": EVIDENCE}
    return Section("Verdicts", [Widget("verdicts", data, pd.DataFrame(rows))])


def _findings_section(metrics: Metrics) -> Section:
    """One line for each kind, so that a hundred gaps do not bury one dropped frame."""
    findings = sorted(metrics["findings"], key=lambda each: list(STAGES).index(each["stage"]))
    if not findings:
        return Section("Faults handled", ["No stage found a fault."])
    kinds: dict[tuple[str, str], list[Metrics]] = {}
    for finding in findings:
        name = finding["kind"].replace("_", " ").replace("eeg", "EEG")
        own = finding | {"spans": _spans(finding["trials"] or [])}
        kinds.setdefault((finding["stage"], name), []).append(own)
    rows = pd.DataFrame(
        [each | {"trials": " ".join(map(str, each["trials"] or []))} for each in findings]
    )
    data = {"kinds": kinds, "names": STAGES, "evidence": EVIDENCE}
    introduction = "All that the stages found, and what they did about it. Open a line to see each."
    return Section("Faults handled", [introduction, Widget("findings", data, rows)])


def _spans(numbers: list[int]) -> list[tuple[int, int]]:
    """The first and last of each unbroken series."""
    series = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return [(int(own[0]), int(own[-1])) for own in series if len(own)]
