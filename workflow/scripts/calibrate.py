from pollex.stages.calibration import calibrate
from pollex.workflow.job import Job

with Job(snakemake) as job:
    calibrate(
        sources=job.input.sources,
        cameras=tuple(job.params.cameras.values()),
        calibration=job.settings.calibration,
        toml_file=job.output.toml,
        calibration_file=job.output.calibration,
    )
