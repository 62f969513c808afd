from pollex.workflow.job import Job

from pydantic import TypeAdapter

from pollex.dataset.subject import Run
from pollex.look import write_look

with Job(snakemake) as job:
    runs = TypeAdapter(list[Run]).validate_python(job.params.runs)
    write_look(runs, job.wildcards.name, job.output.page, job.params.cause)
