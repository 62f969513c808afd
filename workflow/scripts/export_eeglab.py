from pollex.stages.export import write_sets
from pollex.workflow.job import Job

with Job(snakemake) as job:
    write_sets(
        epochs_files=job.input.epochs,
        simulated=job.params.simulated,
        export_dir=job.output.readme.parent,
    )
    job.output.readme.write_text("One EEGLAB set for each file of epochs that is not empty.\n")
