"""From tapes and EEG files to results. Each rule's script reads, calls the library, and writes."""

from pollex.workflow.plan import UNFINISHED, Plan
from pollex.workflow.supervisor import Supervisor

plan = Plan(workflow)
Supervisor(plan)
RESULTS = plan.results


# With sessions, a run's name is that of its folder under the subject's: ses-1/run-1.
wildcard_constraints:
    subject="[^/]+",
    run="[^/]+(?:/[^/]+)?",
    camera=r"cam\d+",


include: "rules/common.smk"
include: "rules/demo.smk"
include: "rules/tracking.smk"
include: "rules/calibration.smk"
include: "rules/sync.smk"
include: "rules/motion.smk"
include: "rules/eeg.smk"
include: "rules/export.smk"
include: "rules/look.smk"
include: "rules/report.smk"


def all_results(wildcards):
    """Every result that can be finished."""
    plan.all_results = [
        *for_each(RESULTS / "{subject}/report.html", "subject"),
        *all_exports(),
        *look_pages().values(),
        *for_each(RESULTS / "trials.csv"),
        *for_each(RESULTS / "report.html"),
    ]
    return plan.all_results + [UNFINISHED] * bool(plan.failures)


rule unfinished:
    """Fails while anything is left out, so that the exit status says so."""
    output:
        UNFINISHED,
    localrule: True
    shell:
        "exit 1"
