"""After a failure: name each cause, and make the dataset's results from the other subjects."""

import sys
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from pollex.stages import paths
from pollex.stages.plan import Plan
from pollex.stages.runner import call_stage, cause_file, describe

Job = Any  # Snakemake's


def finish_without_failed(workflow: Any, plan: Plan) -> None:
    """Snakemake has no record of what is made here, so the next run makes it again."""
    unfinished = [job for job in workflow.dag.needrun_jobs() if job.output]
    needs = {job: set(workflow.dag.job_dependencies(job)) & set(unfinished) for job in unfinished}
    failures = _failures([job for job in unfinished if not needs[job]], unfinished)
    waiting = [
        job for job in TopologicalSorter(needs).static_order() if needs[job] and not _subject(job)
    ]
    for job in waiting:
        _run_without(job, failures, plan)
    print("\nNot finished:", *dict.fromkeys(failures.values()), "", sep="\n", file=sys.stderr)
    report = plan.result(paths.DATASET_REPORT)
    if waiting and Path(report).exists() and set(plan.subjects) - set(failures):
        print(f"{report} holds the other subjects.\n", file=sys.stderr)


def _failures(failed: list[Job], unfinished: list[Job]) -> dict[str, str]:
    """Each unfinished subject's cause."""
    causes: dict[str, list[str]] = {}
    for job in sorted(failed, key=lambda job: str(job.log[0])):
        note = cause_file(Path(job.log[0]))
        stopped = f"{_subject(job)}: {job.name} was stopped, or did not run. See {job.log[0]}."
        cause = note.read_text(encoding="utf-8") if note.exists() else ""
        causes.setdefault(_subject(job), []).append(cause or stopped.removeprefix(": "))
    for job in filter(_subject, unfinished):
        causes.setdefault(_subject(job), [f"{_subject(job)}: a job that it needs failed."])
    return {subject: "\n".join(_said_once(subject, lines)) for subject, lines in causes.items()}


def _said_once(subject: str, lines: list[str]) -> list[str]:
    """A bad EEG file fails a job of its run and one of the subject. The run's line says more."""
    of_runs = [line for line in lines if line.startswith(f"{subject}/")]
    repeated = {f"{subject}: {line.partition(': ')[2]}" for line in of_runs}
    return [line for line in dict.fromkeys(lines) if line not in repeated]


def _run_without(job: Job, failures: dict[str, str], plan: Plan) -> None:
    """Run a job of the whole dataset here, with the failed subjects taken out of its lists."""
    root = plan.settings.results_dir

    def stays(item: Any) -> bool:
        inside = isinstance(item, str) and Path(item).is_relative_to(root)
        return not (inside and Path(item).relative_to(root).parts[0] in failures)

    arguments = {**dict(job.input.items()), **job.params.job["arguments"], "threads": 1}
    for key, value in arguments.items():
        if key == "subjects":
            arguments[key] = [name for name in value if name not in failures]
        elif isinstance(value, list):
            arguments[key] = list(filter(stays, value))
    try:
        call_stage(
            job.params.job["stage"], arguments | {"failures": failures}, dict(job.output.items())
        )
    except Exception as error:
        print(f"{job.name}: {describe(error, Path(job.log[0]))}", file=sys.stderr)


def _subject(job: Job) -> str:
    names = job.wildcards_dict or {}
    return names.get("subject") or names.get("owner", "").split("/")[0]
