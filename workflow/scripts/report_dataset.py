from pollex.stages.report import report_dataset
from pollex.workflow.job import Job

with Job(snakemake) as job:
    report_dataset(
        simulated=job.params.simulated,
        subjects=list(job.input.metrics),
        failures=job.params.failures,
        metrics_files=list(job.input.metrics.values()),
        group_file=job.input.group or job.folder / "none",
        report_file=job.output.report,
        figures_dir=job.folder / "figures",
    )
