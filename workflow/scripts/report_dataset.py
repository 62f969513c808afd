from pollex.workflow.job import Job

import json

from pollex.eeg.group import analyse_subjects
from pollex.eeg.outputs import single_trials, subject_table
from pollex.eeg.results import SubjectAnalysis
from pollex.motion.results import DECIMALS, Layout, Trials
from pollex.report.dataset import write_dataset_report
from pollex.tables import write_table
from pollex.work import read_json

with Job(snakemake) as job:
    files, people = job.input, job.params.participants
    metrics = [json.loads(path.read_bytes()) for path in files.metrics.values()]
    analyses = {name: read_json(path, SubjectAnalysis) for name, path in files.analysis.items()}
    trials = {
        (subject, run): read_json(path, Trials).table
        for subject, runs in files.trials.items()
        for run, path in runs.items()
    }
    measured = single_trials(trials, analyses, people)
    write_table(measured, job.output.single_trials, DECIMALS)
    write_table(subject_table(metrics, measured, people), job.output.subjects, DECIMALS)

    group = None
    if job.params.with_group:
        layouts = {name: read_json(files.layout[name], Layout) for name in analyses}
        failed = [own["subject"] for own in metrics if own["verdict"] == "failed"]
        group = analyse_subjects(analyses, layouts, job.settings.analysis, people, failed)
    del analyses
    write_dataset_report(
        metrics,
        job.params.failures,
        group,
        job.output.report,
        job.output.metrics,
        simulated=job.params.simulated,
    )
