from pollex.stages.epochs import annotate
from pollex.workflow.job import Job

with Job(snakemake) as job:
    annotate(
        eeg_file=job.input.eeg[0],
        trials_file=job.input.trials,
        annotations_file=job.output.annotations,
    )
