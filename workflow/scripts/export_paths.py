from pollex.workflow.job import Job

from pollex.export.paths import write_paths
from pollex.export.runs import in_frame, read_runs
from pollex.sync.timeline import read_timeline

with Job(snakemake) as job:
    timelines = {run: read_timeline(file) for run, file in job.input.timeline.items()}
    runs = in_frame(
        read_runs(job.input, timelines, job.params.simulated), job.params.export["frame"]
    )
    write_paths(job.output.readme.parent, runs, job.wildcards.kind)
