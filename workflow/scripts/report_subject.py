from pollex.workflow.job import Job

from pollex.classify.compare import Comparison
from pollex.config.settings import Settings
from pollex.eeg import epochs
from pollex.eeg.analysis import analyse_subject
from pollex.eeg.outputs import write_all_epochs, write_analysis
from pollex.eeg.record import read_cleaned
from pollex.eeg.results import SubjectAnalysis
from pollex.findings import Finding
from pollex.geometry.calibration import Calibration
from pollex.geometry.checks import Agreement
from pollex.motion.results import Layout, Trials, read_motion, read_positions
from pollex.privacy import public_settings
from pollex.report.drawings import Drawings
from pollex.report.results import RunResults, SubjectResults
from pollex.report.subject import write_subject_report
from pollex.results import write_settings
from pollex.sync.timeline import read_timeline
from pollex.tables import write_table
from pollex.tracking.scan import read_scan
from pollex.work import read_json, read_table

DRAWINGS = "work/drawings.json"  # no output, since Snakemake would delete that before the job


def cut_and_analyse(job, runs, unit):
    """Write the epochs and the averages. Returns what the page shows of the EEG and of the EMG."""
    name, files, of_run = job.wildcards.subject, job.input, job.run_settings
    tables = {run: own.table for run, own in runs.items()}
    hands = {run: of_run[run].hand for run in runs}
    speeds = {run: (read_table(files.motion[run])["time_s"], runs[run].speed) for run in runs}
    recorded = {run: (paths, of_run[run].cleaning) for run, paths in files.eeg.items()}
    cleaned, cleaning = read_cleaned(files.cleaning.parent)
    settings = job.settings.epochs, job.settings.rejection
    fates, muscle = write_all_epochs(
        job.folder,
        epochs.open_recordings(epochs.list_files(recorded)),
        cleaned,
        epochs.trial_table(name, tables, hands, job.params.participant),
        epochs.Speed(unit, speeds),
        *settings,
    )
    write_table(fates, job.output.fates)

    trials = epochs.trial_table(name, tables, hands, {})
    analysis = analyse_subject(cleaned, cleaning, trials, *settings, job.settings.analysis)
    write_analysis(analysis, job.output.analysis, job.folder)
    return read_json(job.output.analysis, SubjectAnalysis), muscle


with Job(snakemake) as job:
    files, name = job.input, job.wildcards.subject
    write_settings(job.output.config, name, job.params.settings, job.params.run_settings)
    layout = read_json(files.layout, Layout)
    trials = {run: read_json(path, Trials) for run, path in files.trials.items()}
    # First, so that the epochs are gone before the scans take their memory.
    analysis, muscle = cut_and_analyse(job, trials, layout.unit) if files.eeg else (None, None)

    calibrations = {path: read_json(path, Calibration) for path in set(files.calibration.values())}
    runs = tuple(
        RunResults(
            name=run,
            videos=list(files.videos[run].values()),
            calibration=calibrations.get(files.calibration.get(run)),
            agreement=read_json(files.agreement[run], Agreement),
            scans=tuple(read_scan(path) for path in files.scans[run].values()),
            timeline=read_timeline(files.timeline[run]),
            motion=read_motion(files.motion[run]),
            positions=read_positions(files.positions[run]),
            trials=trials[run],
        )
        for run in trials
    )
    subject = SubjectResults(
        name=name,
        simulated=job.params.simulated,
        settings=Settings(**public_settings(job.params.settings)),
        runs=runs,
        layout=layout,
        comparison=read_json(files.comparison, Comparison),
        analysis=analysis,
        findings=tuple(Finding(*each) for each in job.params.findings),
        muscle=muscle,
        drawings=Drawings(job.earlier / DRAWINGS, job.params.code),
    )
    write_subject_report(subject, job.output.report, job.output.metrics)
    subject.drawings.write(job.folder / DRAWINGS)
