from pollex.workflow.job import Job

from pollex.export.eeglab import write_sets

with Job(snakemake) as job:
    write_sets(job.output.readme.parent, job.input.epochs, simulated=job.params.simulated)
