from pollex.eeg.analysis import analyse_subject
from pollex.eeg.outputs import write_analysis
from pollex.eeg.record import read_cleaned
from pollex.stages.epochs import load_trials
from pollex.workflow.job import Job

with Job(snakemake) as job:
    raws, cleaning = read_cleaned(job.input.cleaning.parent)
    trials = load_trials(list(job.input.trials), list(job.input.trials.values()))
    trials["hand"] = trials["run"].map({run: own.hand for run, own in job.run_settings.items()})
    settings = job.settings.epochs, job.settings.rejection, job.settings.analysis
    analysis = analyse_subject(raws, cleaning, trials, *settings)
    write_analysis(analysis, job.output.analysis, job.folder)
