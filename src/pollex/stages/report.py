"""Write the subject's and the dataset's reports."""

import json
from pathlib import Path
from urllib.parse import quote

from pollex.classify.compare import Comparison
from pollex.config.settings import Settings
from pollex.eeg.results import GroupAnalysis, SubjectAnalysis
from pollex.geometry.result import Calibration
from pollex.motion.results import Layout, Motion, Positions, Trials
from pollex.report.dataset import dataset_sections
from pollex.report.page import render_page, save_charts
from pollex.report.results import RunResults, SubjectResults
from pollex.report.style import report_style
from pollex.report.subject import subject_metrics, subject_sections
from pollex.stages import paths
from pollex.stages.store import load
from pollex.sync.timeline import Timeline
from pollex.tracking.scan import Scan
from pollex.work import read_json


def report_subject(
    *,
    subject: str,
    simulated: bool,
    settings: Settings,
    runs: list[str],
    videos: dict[str, list[list[Path]]],
    calibration_files: list[Path],
    scan_files: list[Path],
    timeline_files: list[Path],
    motion_files: list[Path],
    positions_files: list[Path],
    trials_files: list[Path],
    layout_file: Path,
    comparison_file: Path,
    analysis_files: list[Path],
    report_file: Path,
    metrics_file: Path,
    figures_dir: Path,
) -> None:
    """`scan_files` has two for each run. `analysis_files` is empty for a subject without EEG."""
    calibrations = {path: read_json(path, Calibration) for path in set(calibration_files)}
    results = SubjectResults(
        name=subject,
        simulated=simulated,
        settings=settings,
        runs=tuple(
            RunResults(
                name=run,
                videos=videos[run],
                calibration=calibrations[calibration_files[n]],
                scans=tuple(load(path, Scan) for path in scan_files[2 * n : 2 * n + 2]),
                timeline=load(timeline_files[n], Timeline),
                motion=load(motion_files[n], Motion),
                positions=load(positions_files[n], Positions),
                trials=load(trials_files[n], Trials),
            )
            for n, run in enumerate(runs)
        ),
        layout=load(layout_file, Layout),
        comparison=load(comparison_file, Comparison),
        analysis=load(analysis_files[0], SubjectAnalysis) if analysis_files else None,
    )
    write_subject_report(results, report_file, metrics_file, figures_dir)


def write_subject_report(
    results: SubjectResults, report_file: Path, metrics_file: Path, figures_dir: Path
) -> None:
    metrics = subject_metrics(results)
    text = json.dumps(metrics, indent=1, ensure_ascii=False, allow_nan=False)
    metrics_file.write_text(text + "\n", encoding="utf-8")
    with report_style():
        sections = subject_sections(results, metrics)
        charts = save_charts(sections, figures_dir, results.simulated)
    page = render_page(results.name, sections, charts, results.simulated)
    report_file.write_text(page, encoding="utf-8")


def report_dataset(
    *,
    simulated: bool,
    subjects: list[str],
    failures: dict[str, str],
    metrics_files: list[Path],
    group_file: Path,
    report_file: Path,
    figures_dir: Path,
) -> None:
    """After a failure, `subjects` are the finished ones, and `group_file` may be missing."""
    metrics = [json.loads(path.read_text(encoding="utf-8")) for path in metrics_files]
    group = load(group_file, GroupAnalysis) if group_file.exists() else None
    links = {name: quote(paths.REPORT.format(subject=name)) for name in subjects}
    with report_style():
        sections = dataset_sections(metrics, failures, group, links)
        charts = save_charts(sections, figures_dir, simulated)
    report_file.write_text(render_page("All subjects", sections, charts, simulated), "utf-8")
