from pollex.workflow.job import Job

from pollex.classify.compare import Comparison
from pollex.config.settings import Settings
from pollex.eeg.analysis import analyse_subject
from pollex.eeg.emg import Muscle
from pollex.eeg.epochs import trial_table
from pollex.eeg.outputs import write_analysis
from pollex.eeg.record import read_cleaned
from pollex.eeg.results import SubjectAnalysis
from pollex.findings import Finding
from pollex.geometry.calibration import Calibration
from pollex.geometry.checks import Agreement
from pollex.motion.results import Layout, Trials, read_motion, read_positions
from pollex.privacy import public_settings
from pollex.report.results import RunResults, SubjectResults
from pollex.report.subject import write_subject_report
from pollex.results import write_settings
from pollex.sync.timeline import read_timeline
from pollex.tracking.scan import read_scan
from pollex.work import read_json, write_json

with Job(snakemake) as job:
    files, name = job.input, job.wildcards.subject
    write_settings(job.output.config, name, job.params.settings, job.params.run_settings)
    trials = {run: read_json(path, Trials) for run, path in files.trials.items()}
    if files.cleaning:
        hands = {run: job.run_settings[run].hand for run in trials}
        table = trial_table(name, {run: own.table for run, own in trials.items()}, hands, {})
        settings = job.settings.epochs, job.settings.rejection, job.settings.analysis
        analysis = analyse_subject(*read_cleaned(files.cleaning.parent), table, *settings)
        write_analysis(analysis, job.output.analysis, job.folder)
    else:
        write_json(job.output.analysis, None, SubjectAnalysis | None)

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
        layout=read_json(files.layout, Layout),
        comparison=read_json(files.comparison, Comparison),
        analysis=read_json(job.output.analysis, SubjectAnalysis | None),
        findings=tuple(Finding(*each) for each in job.params.findings),
        muscle=read_json(files.muscle, Muscle | None) if files.muscle else None,
    )
    write_subject_report(subject, job.output.report, job.output.metrics)
