from pollex.config.settings import Settings
from pollex.results import write_settings
from pollex.stages.report import report_subject
from pollex.workflow.job import Job

with Job(snakemake) as job:
    write_settings(
        job.output.config, job.wildcards.subject, job.params.settings, job.params.run_settings
    )
    report_subject(
        subject=job.wildcards.subject,
        simulated=job.params.simulated,
        settings=Settings(**vars(job.settings)),
        runs=list(job.input.trials),
        videos={run: list(parts.values()) for run, parts in job.input.videos.items()},
        calibration_files=list(job.input.calibration.values()),
        scan_files=[file for scans in job.input.scans.values() for file in scans.values()],
        timeline_files=list(job.input.timeline.values()),
        motion_files=list(job.input.motion.values()),
        positions_files=list(job.input.positions.values()),
        trials_files=list(job.input.trials.values()),
        layout_file=job.input.layout,
        comparison_file=job.input.comparison,
        analysis_files=[job.input.analysis] if job.input.analysis else [],
        report_file=job.output.report,
        metrics_file=job.output.metrics,
        figures_dir=job.folder / "figures",
    )
