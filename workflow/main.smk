"""From tapes and EEG files to results. The rules only name files; pollex.stages does the work."""

from snakemake.utils import min_version

from pollex.stages import paths
from pollex.stages.plan import plan_workflow
from pollex.stages.recovery import finish_without_failed, retire_orphans

min_version("9.0")

plan = plan_workflow(workflow)
result = plan.result


wildcard_constraints:
    subject="[^/]+",
    run="[^/]+",
    owner="[^/]+(?:/[^/]+)?",
    camera="cam[12]",


include: "rules/dataset.smk"
include: "rules/tracking.smk"
include: "rules/calibration.smk"
include: "rules/sync.smk"
include: "rules/motion.smk"
include: "rules/comparison.smk"
include: "rules/eeg.smk"
include: "rules/export.smk"
include: "rules/report.smk"


def all_results(wildcards):
    for name, subject in plan.subjects.items():
        yield from plan.targets(name)
        yield from [] if subject.problems else export_targets(name)
    yield from dataset_export_targets()
    yield from (result(paths.DATASET_TRIALS_CSV), result(paths.COMPLETE))


onstart:
    retire_orphans(workflow, plan)


onerror:
    finish_without_failed(workflow, plan)
