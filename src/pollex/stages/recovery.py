"""Keeps the results truthful when jobs fail or inputs vanish. The workflow's hooks call this."""

import shutil
import sys
from collections.abc import Iterable
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from pollex.stages import paths
from pollex.stages.plan import Plan
from pollex.stages.runner import call_stage, cause_file, describe

OUTDATED = "outdated"

Job = Any  # Snakemake's


def retire_orphans(workflow: Any, plan: Plan) -> None:
    """Set aside results that nothing makes any more, such as those of a run that was removed."""
    wanted = {str(file) for job in workflow.dag.jobs for file in job.output}
    whole = {
        name
        for name in plan.subjects
        if {plan.result(t, subject=name) for t in (paths.REPORT, paths.CHECKED)} & wanted
    }
    root = plan.settings.results_dir
    present = [file for name in whole for file in (root / name).rglob("*")]
    if plan.result(paths.COMPLETE) in wanted:
        present += root.glob("*")
    made = [pattern for rule in workflow.rules for pattern in rule.output]
    orphans = (file for file in present if str(file) not in wanted)
    _retire((file for file in orphans if any(p.match(str(file)) for p in made)), plan)


def finish_without_failed(workflow: Any, plan: Plan) -> None:
    """After a failure: set aside what is now stale, and make the dataset's results of the rest."""
    unfinished = [job for job in workflow.dag.needrun_jobs() if job.output]
    needs = {job: set(workflow.dag.job_dependencies(job)) & set(unfinished) for job in unfinished}
    failures = _failures([job for job in unfinished if not needs[job]], unfinished)
    _retire((Path(file) for job in unfinished for file in job.output), plan)
    for job in TopologicalSorter(needs).static_order():
        if not _subject(job) and needs[job]:
            _run_without(job, failures, plan)
    report = plan.result(paths.DATASET_REPORT)
    print("\nNot finished:", *dict.fromkeys(failures.values()), sep="\n", file=sys.stderr)
    if Path(report).exists():
        print(f"\n{report} holds the other subjects.\n", file=sys.stderr)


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
    return {subject: "\n".join(dict.fromkeys(lines)) for subject, lines in causes.items()}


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


def _retire(files: Iterable[Path], plan: Plan) -> None:
    """Move users' results to outdated/. Work files stay: Snakemake knows when they are stale."""
    root = plan.settings.results_dir
    for file in files:
        if (
            file.is_relative_to(root)
            and file.exists()
            and "work" not in file.relative_to(root).parts
        ):
            target = root / OUTDATED / file.relative_to(root)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(target, ignore_errors=True)
            file.replace(target)
