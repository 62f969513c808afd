from pollex.stages.trials import gather
from pollex.workflow.job import Job

with Job(snakemake) as job:
    files = [file for runs in job.input.trials.values() for file in runs.values()]
    gather(trials_files=files, table_file=job.output.table)
