from pollex.workflow.job import Job

import cv2

from pollex.simulate.demo import DEMO_SCENARIOS
from pollex.simulate.subject import simulate_subject

with Job(snakemake) as job:
    cv2.setNumThreads(1)  # its pictures here are too small to share out
    simulate_subject(job.folder / job.params.subject, DEMO_SCENARIOS[job.params.subject])
