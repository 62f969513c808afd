from pollex.eeg.annotations import write_annotations
from pollex.motion.results import Trials
from pollex.work import read_json
from pollex.workflow.job import Job

with Job(snakemake) as job:
    write_annotations(job.output.annotations, job.input.eeg, read_json(job.input.trials, Trials))
