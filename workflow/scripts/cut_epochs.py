from pollex.stages.cleaning import cut_clean
from pollex.stages.epochs import cut
from pollex.workflow.job import Job

with Job(snakemake) as job:
    runs, trials_files = list(job.input.trials), list(job.input.trials.values())
    cut(
        runs=runs,
        eeg_files={run: files[0] for run, files in job.input.eeg.items()},
        trials_files=trials_files,
        epochs=job.settings.epochs,
        movement_file=job.output.movement,
        pulse_file=job.output.pulse,
    )
    cut_clean(
        runs=runs,
        cleaned_dir=job.input.cleaning.parent,
        trials_files=trials_files,
        epochs=job.settings.epochs,
        rejection=job.settings.rejection,
        movement_file=job.output.movement_clean,
        pulse_file=job.output.pulse_clean,
        fates_file=job.output.table,
    )
