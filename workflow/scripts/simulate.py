from pollex.simulate.demo import DEMO_SCENARIOS
from pollex.simulate.subject import simulate_subject
from pollex.workflow.job import Job

with Job(snakemake) as job:
    simulate_subject(job.folder / job.params.subject, DEMO_SCENARIOS[job.params.subject])
