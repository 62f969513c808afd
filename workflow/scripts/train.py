from pollex.stages.comparison import compare
from pollex.stages.training import train
from pollex.workflow.job import Job

with Job(snakemake) as job:
    examples_file = job.folder / "work" / "examples.npz"
    train(
        runs=list(job.input.motion),
        motion_files=list(job.input.motion.values()),
        calibration_files=list(job.input.calibration.values()),
        labels_files=job.input.labels,
        positions=job.settings.positions,
        classifier=job.settings.classifier,
        model_file=job.output.model,
        examples_file=examples_file,
        layout_file=job.output.layout,
    )
    compare(
        examples_file=examples_file,
        classifier=job.settings.classifier,
        comparison_file=job.output.comparison,
    )
