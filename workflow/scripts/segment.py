from pollex.stages.trials import classify, segment
from pollex.workflow.job import Job

with Job(snakemake) as job:
    classify(
        run=job.wildcards.run,
        motion_file=job.input.motion,
        model_file=job.input.model,
        layout_file=job.input.layout,
        positions_file=job.output.positions,
        table_file=job.output.positions_csv,
    )
    segment(
        subject=job.wildcards.subject,
        run=job.wildcards.run,
        motion_file=job.input.motion,
        positions_file=job.output.positions,
        timeline_file=job.input.timeline,
        layout_file=job.input.layout,
        corrections_file=job.input.corrections or None,
        trials=job.settings.trials,
        trials_file=job.output.trials,
        table_file=job.output.trials_csv,
    )
