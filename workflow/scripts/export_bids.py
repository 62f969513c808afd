from pollex.workflow.job import Job

from pollex.export.bids.dataset import Participant, write_dataset
from pollex.tables import write_table
from pollex.work import read_json

with Job(snakemake) as job:
    subjects = {
        name: (read_json(file, Participant), file.with_suffix(""))
        for name, file in job.input.participants.items()
    }
    key = write_dataset(job.folder / "bids", subjects, job.settings.export)
    write_table(key, job.output.key)
