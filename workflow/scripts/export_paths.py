from pollex.stages.export import RunFiles, write_paths
from pollex.workflow.job import Job

with Job(snakemake) as job:
    kinds = ("calibration", "timeline", "motion", "positions", "trials")
    run_files = {
        run: RunFiles(*(getattr(job.input, kind)[run] for kind in kinds))
        for run in job.input.trials
    }
    write_paths(
        kind=job.wildcards.kind,
        run_files=run_files,
        frame=job.params.frame,
        simulated=job.params.simulated,
        export_dir=job.output.readme.parent,
    )
