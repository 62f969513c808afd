"""Keeps a stale result from passing for a fresh one, where Snakemake alone would let it."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from snakemake.dag import DAG

from pollex.dataset.discovery import subject_names
from pollex.stages import paths
from pollex.stages.plan import Plan


def distrust_unrecorded_results() -> None:
    """Rerun each job whose outputs are not the very files that Snakemake has a record of.

    Snakemake compares settings and inputs with its records in .snakemake, and takes a result for
    fresh if there is none, or if the file was since replaced. It has no option against that.
    """
    check_incomplete = DAG.check_incomplete

    async def check_records(dag: Any) -> None:
        await check_incomplete(dag)
        for file in (file for job in dag.jobs for file in job.output):
            if await file.exists():
                record = dag.workflow.persistence.metadata(file)
                if not record or record.endtime != (await file.mtime()).local_or_storage():
                    dag.forcefiles.add(file)

    DAG.check_incomplete = check_records


def set_aside(workflow: Any, plan: Plan) -> None:
    """Before the first job: move to outdated/ what is to be made again, or is made no more.

    However the run ends, even by a power cut, the results that stand are then up to date.
    """
    if workflow.touch:
        return
    root = plan.settings.results_dir
    orphans = _move_aside(list(_orphans(workflow, plan)), root)
    if orphans:
        print(
            f"No longer made, so moved to {paths.OUTDATED}/:", *orphans, sep="\n  ", file=sys.stderr
        )
    _move_aside([Path(file) for job in workflow.dag.needrun_jobs() for file in job.output], root)


def drop_replaced(workflow: Any, plan: Plan) -> None:
    """After the last job: delete from outdated/ what has a fresh successor."""
    root = plan.settings.results_dir
    for file in (Path(file) for job in workflow.dag.jobs for file in job.output):
        if file.is_relative_to(root) and file.exists():
            _delete(_aside(file, root))
    for folder in sorted((root / paths.OUTDATED).glob("**/"), reverse=True):
        with suppress(OSError):  # it is not empty
            folder.rmdir()


def _orphans(workflow: Any, plan: Plan) -> Iterator[Path]:
    """Files named like a rule's output that no job makes, such as those of a removed run."""
    root = plan.settings.results_dir
    wanted = {Path(file) for job in workflow.dag.jobs for file in job.output}
    whole = [
        root / name
        for name in plan.subjects
        if {Path(plan.result(t, subject=name)) for t in (paths.REPORT, paths.CHECKED)} & wanted
    ]
    present: list[Path] = []
    if Path(plan.result(paths.DATASET_REPORT)) in wanted:
        present += root.glob("*")
        scans = root.glob(paths.SCAN.format(subject="*", run="*", camera="*"))
        in_data = {root / name for name in (*subject_names(plan.settings), *plan.subjects)}
        whole += {scan.parents[2] for scan in scans} - in_data
    present += [file for folder in whole for file in folder.rglob("*")]
    patterns = [pattern for rule in workflow.rules for pattern in rule.output]
    for file in present:
        # figures/positions.csv is named like a run's table.
        if wanted.isdisjoint((file, file.parent)) and any(p.match(str(file)) for p in patterns):
            yield file


def _move_aside(files: list[Path], root: Path) -> list[Path]:
    """Those that were moved. Work files stay: nobody but Snakemake reads them."""
    moved = []
    for file in filter(lambda file: file.is_relative_to(root), files):
        if file.exists() and "work" not in file.relative_to(root).parts:
            target = _aside(file, root)
            target.parent.mkdir(parents=True, exist_ok=True)
            _delete(target)
            shutil.move(file, target)
            moved.append(file)
    return moved


def _aside(file: Path, root: Path) -> Path:
    return root / paths.OUTDATED / file.relative_to(root)


def _delete(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    path.unlink(missing_ok=True)
