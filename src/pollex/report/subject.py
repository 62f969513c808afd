"""A subject's report: its metrics, and its sections in the order of the page."""

from dataclasses import replace

from pollex.report import classifiers, eeg
from pollex.report.browser import browser_section
from pollex.report.calibration import calibration_section
from pollex.report.clocks import clock_section
from pollex.report.methods import methods_section, methods_text
from pollex.report.metrics import Metrics, measure
from pollex.report.overview import findings_section, verdict_section
from pollex.report.parts import Section
from pollex.report.positions import position_section
from pollex.report.results import SubjectResults
from pollex.report.scenes import scene_section
from pollex.report.trials import trial_section
from pollex.report.verdicts import judge


def subject_metrics(subject: SubjectResults) -> Metrics:
    metrics = measure(subject)
    return judge(metrics, subject.settings) | metrics | {"methods": methods_text(subject, metrics)}


def subject_sections(subject: SubjectResults, metrics: Metrics) -> list[Section]:
    eeg_sections = [Section("EEG", ["No run of this subject has an EEG file."])]
    if subject.analysis:  # a position that no trial names still has its place among the colours
        eeg_sections = eeg.subject_sections(
            replace(subject.analysis, positions=subject.layout.names)
        )
    return [
        verdict_section(metrics),
        findings_section(metrics),
        scene_section(subject, metrics),
        calibration_section(subject, metrics),
        clock_section(subject, metrics),
        position_section(subject, metrics),
        trial_section(subject, metrics),
        browser_section(subject),
        *classifiers.sections(subject.comparison),
        *eeg_sections,
        methods_section(subject, metrics),
    ]
