from pollex.stages.analysis import analyse
from pollex.workflow.job import Job

with Job(snakemake) as job:
    analyse(
        runs=list(job.input.trials),
        cleaned_dir=job.input.cleaning.parent,
        trials_files=list(job.input.trials.values()),
        hand=job.settings.hand,
        epochs=job.settings.epochs,
        rejection=job.settings.rejection,
        analysis=job.settings.analysis,
        analysis_file=job.output.analysis,
    )
