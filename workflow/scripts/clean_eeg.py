from pollex.workflow.job import Job

from pollex.eeg.cleaning import clean_files
from pollex.eeg.epochs import list_files

with Job(snakemake) as job:
    runs = {run: (paths, job.run_settings[run].cleaning) for run, paths in job.input.eeg.items()}
    clean_files(list_files(runs), job.output.cleaning.parent)
