from pollex.workflow.job import Job

import json

from pollex.eeg.results import GroupAnalysis
from pollex.report.dataset import write_dataset_report
from pollex.work import read_json

with Job(snakemake) as job:
    write_dataset_report(
        [json.loads(path.read_bytes()) for path in job.input.metrics.values()],
        job.params.failures,
        read_json(job.input.group, GroupAnalysis) if job.input.group else None,
        job.output.report,
        job.output.metrics,
        simulated=job.params.simulated,
    )
