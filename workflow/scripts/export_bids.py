from pollex import work
from pollex.export.bids.dataset import Participant
from pollex.stages.export import gather_bids
from pollex.workflow.job import Job

with Job(snakemake) as job:
    files = job.input.participants
    gather_bids(
        subjects=list(files),
        participants={name: work.read_json(file, Participant) for name, file in files.items()},
        subject_dirs=[file.with_suffix("") for file in files.values()],
        bids_dir=job.output.description.parent,
    )
