from pollex.workflow.job import Job

from pollex.eeg.analysis import analyse_subject
from pollex.eeg.epochs import trial_table
from pollex.eeg.outputs import write_analysis
from pollex.eeg.record import read_cleaned
from pollex.motion.results import Trials
from pollex.work import read_json

with Job(snakemake) as job:
    raws, cleaning = read_cleaned(job.input.cleaning.parent)
    runs = {run: read_json(path, Trials).table for run, path in job.input.trials.items()}
    hands = {run: job.run_settings[run].hand for run in runs}
    trials = trial_table(job.wildcards.subject, runs, hands, {})
    settings = job.settings.epochs, job.settings.rejection, job.settings.analysis
    analysis = analyse_subject(raws, cleaning, trials, *settings)
    write_analysis(analysis, job.output.analysis, job.folder)
