from pollex.stages.cleaning import clean
from pollex.workflow.job import Job

with Job(snakemake) as job:
    eeg_files = {run: files[0] for run, files in job.input.eeg.items()}
    clean(
        eeg_files=eeg_files, cleaning=job.settings.cleaning, cleaned_dir=job.output.cleaning.parent
    )
