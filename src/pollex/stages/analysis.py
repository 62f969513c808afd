"""Statistics and decoding, for a subject and for the group."""

from pathlib import Path

import pandas as pd

from pollex.config.eeg import AnalysisSettings, EpochSettings, RejectionSettings
from pollex.eeg.analysis import analyse_trials, unfit_trials
from pollex.eeg.group import analyse_subjects
from pollex.eeg.rejection import select_trials
from pollex.eeg.results import SubjectAnalysis
from pollex.findings import Finding
from pollex.motion.results import Layout
from pollex.stages.cleaned import read_cleaned
from pollex.stages.epochs import load_trials
from pollex.stages.store import load, save
from pollex.work import read_json


def analyse(
    *,
    runs: list[str],
    cleaned_dir: Path,
    trials_files: list[Path],
    hand: str | None,
    epochs: EpochSettings,
    rejection: RejectionSettings,
    analysis: AnalysisSettings,
    analysis_file: Path,
) -> None:
    raws, cleaning = read_cleaned(cleaned_dir)
    trials = load_trials(runs, trials_files)
    selection = select_trials(raws, trials, epochs, rejection)
    unfit = unfit_trials(raws, trials, selection, epochs, analysis)
    analysed = selection.fates["epoch"].notna() & (unfit == "")
    fates = selection.fates.assign(analysed=analysed, not_analysed=unfit)
    outcome = analyse_trials(raws, trials[analysed], epochs, analysis)
    steps = (selection.step, *outcome.steps)
    findings = (*cleaning.findings, *_lost_trials(fates))
    positions = tuple(sorted({*trials["from_position"].dropna(), *trials["to_position"].dropna()}))
    result = SubjectAnalysis(
        hand or "right",
        cleaning,
        fates,
        steps,
        outcome.responses,
        outcome.scores,
        findings,
        positions,
    )
    save(analysis_file, result)


def analyse_group(
    *,
    subjects: list[str],
    analysis_files: list[Path],
    layout_files: list[Path],
    analysis: AnalysisSettings,
    group_file: Path,
) -> None:
    analyses, layouts = {}, {}
    for subject, analysis_file, layout_file in zip(
        subjects, analysis_files, layout_files, strict=True
    ):
        analyses[subject] = load(analysis_file, SubjectAnalysis)
        layouts[subject] = read_json(layout_file, Layout)
    save(group_file, analyse_subjects(analyses, layouts, analysis))


def _lost_trials(fates: pd.DataFrame) -> list[Finding]:
    ok = fates[fates["status"] == "ok"]
    losses = {
        "epochs_rejected": (ok["reason"], "No clean epoch for"),
        "trials_not_analysed": (
            ok["not_analysed"],
            "Left out of the analyses despite a clean epoch:",
        ),
    }
    findings = []
    for kind, (reasons, lead) in losses.items():
        counts = reasons[reasons != ""].value_counts()
        if len(counts):
            causes = "; ".join(f"{reason}: {count}" for reason, count in counts.head(4).items())
            more = "; and others" * (len(counts) > 4)
            text = f"{lead} {counts.sum()} of {len(ok)} ok trials ({causes}{more})."
            findings.append(Finding(kind, text))
    return findings
