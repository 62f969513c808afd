"""From tapes and EEG files to results. The rules only name files; pollex.stages does the work."""

from pollex.stages import paths
from pollex.stages.outdated import distrust_unrecorded_results, drop_replaced, set_aside
from pollex.stages.plan import plan_workflow
from pollex.stages.recovery import finish_without_failed

plan = plan_workflow(workflow)
result = plan.result
distrust_unrecorded_results()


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


all_results = [
    plan.all_targets,
    exports.all_targets,
    result(paths.DATASET_TRIALS_CSV),
    result(paths.DATASET_REPORT),
]


onstart:
    if plan.demo_files:
        logger.warning(f"data/ holds no subject, so a SIMULATED demo goes to {result('')}.")
    set_aside(workflow, plan)


onsuccess:
    drop_replaced(workflow, plan)


onerror:
    finish_without_failed(workflow, plan)
    drop_replaced(workflow, plan)
