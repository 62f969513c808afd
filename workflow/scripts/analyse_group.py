from pollex.stages.analysis import analyse_group
from pollex.workflow.job import Job

with Job(snakemake) as job:
    analyse_group(
        subjects=list(job.input.analysis),
        analysis_files=list(job.input.analysis.values()),
        layout_files=list(job.input.layout.values()),
        analysis=job.settings.analysis,
        group_file=job.output.group,
    )
