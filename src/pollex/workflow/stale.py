"""Before the first job: make sure that nothing of the user's is in the way, and withdraw what is
stale. However the run then ends, even by a power cut, each result that stands is up to date.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from snakemake.io import IOFile

from pollex import records
from pollex.errors import PollexError
from pollex.records import Record
from pollex.workflow.fingerprint import job_name
from pollex.workflow.plan import Plan

SnakemakeJob = Any


def name_of(job: SnakemakeJob) -> str:
    """That of the job's record."""
    return records.record_name(*job_name(job.rule.name, job.wildcards_dict or {}))


def _is_scratch(name: str) -> bool:
    return records.is_work(name) or name.endswith((".log", ".snakemake_timestamp"))


class Sweep:
    """The records under one folder, against the jobs that are planned there."""

    def __init__(self, plan: Plan, root: Path, dag: Any) -> None:
        self._plan, self._root, self._is_results = plan, root, root == plan.results
        self._to_run = [job for job in dag.needrun_jobs() if plan.roots.get(job.rule.name) == root]
        found = (plan.read_record(root, name) for name in records.record_names(root))
        self._records = {record.name: record for record in found if record}
        self._rerun = [self._records[n] for n in map(name_of, self._to_run) if n in self._records]
        self._released = Record(root, records.record_name("", "release-0.1"))
        self._orphans = self._no_longer_made(list(dag.jobs))

    def check(self) -> None:
        """Raise if a job would replace a file that is not pollex's own, or that is an input."""
        if self._foreign():
            self._released = self._adopt_released()
        altered = [path for record in self._rerun for path in record.altered()]
        records.refuse_to_replace([*self._foreign(), *altered])
        if self._is_results:
            self._check_links()

    def withdraw(self) -> list[str]:
        """Set aside all that is stale. Returns the places of the results that no job makes now."""
        self._released.delete(filter(_is_scratch, self._released.outputs))
        orphans = {record.name for record in self._orphans}
        affected = self._with_dependents([*self._rerun, *self._orphans])
        stale = [record for record in affected if record.name not in orphans]
        for record in stale:
            record.key = ""
            record.write()
        if not self._is_results:  # the demo's recordings, and the pages of `pollex look`
            for record in (*stale, *self._orphans, self._released):
                record.delete(record.outputs)
            return []
        for record in (*stale, self._released):
            record.withdraw()
        return list(dict.fromkeys(record.place for record in self._orphans if record.withdraw()))

    def _foreign(self) -> list[Path]:
        """The files that Snakemake would delete before a job, and that pollex does not own."""
        owners = {n: r for r in (self._released, *self._records.values()) for n in r.outputs}
        names = {f.removeprefix(f"{self._root}/") for job in self._to_run for f in job.output}
        foreign = [self._root / n for n in names if not (n in owners and owners[n].owns(n))]
        return list(filter(os.path.lexists, foreign))

    def _adopt_released(self) -> Record:
        """Release 0.1 kept no records, but Snakemake's show which files its jobs left."""
        record, unchosen = self._released, self._plan.project.unchosen
        for path in self._root.rglob("*"):
            made = self._plan.workflow.persistence.metadata(IOFile(str(path)))
            if not made or not made.endtime or "'stage':" not in str(made.params):
                continue
            for file in filter(Path.is_file, [path, *path.rglob("*"), *map(Path, made.log or ())]):
                name, status = os.path.relpath(file, self._root), file.stat()
                # Nobody can set a file's ctime, so it shows what was put into a folder later.
                last = status.st_mtime if file == path else status.st_ctime
                untouched = last == made.endtime or (file != path and last <= made.endtime + 0.1)
                if (untouched or _is_scratch(name)) and name.partition("/")[0] not in unchosen:
                    record.outputs[name] = records.stamp(file)
        return record

    def _no_longer_made(self, jobs: list[SnakemakeJob]) -> list[Record]:
        """Those of a removed run; and if all results were asked for, any that no job makes."""
        plan, names = self._plan, set(map(name_of, jobs))
        made = {file for job in jobs for file in job.output}
        is_complete = plan.all_results and made.issuperset(plan.all_results)
        unchosen = plan.project.unchosen
        failed = [each for each in plan.failures if each.rule and not each.files]

        def stays(record: Record) -> bool:
            name, _, below = record.place.partition("/")
            if record.name in names or name in unchosen:
                return True
            if name and name not in plan.project.subjects:
                return False
            runs = plan.project.subjects[name].runs if below else {}
            if below and not any(f"{run}/".startswith(f"{below}/") for run in runs):
                return False
            # What came before a failure is as fresh as it was.
            lost = [each for each in failed if each.subject == name]
            before_failure = any(name not in plan.subjects or below in f.runs for f in lost)
            return before_failure or not is_complete

        return [record for record in self._records.values() if not stays(record)]

    def _with_dependents(self, stale: Iterable[Record]) -> list[Record]:
        """Also those that were made from them, whether or not this run makes them again."""
        readers: dict[str, list[Record]] = {}
        for record in self._records.values():
            for name in record.inputs:
                readers.setdefault(name, []).append(record)
        found, waiting = {}, list(stale)
        while waiting:
            if (record := waiting.pop()).name not in found:
                found[record.name] = record
                waiting += [reader for name in record.outputs for reader in readers.get(name, ())]
        return list(found.values())

    def _check_links(self) -> None:
        """A link can lead from the data to where results are written."""
        prefix, root = f"{self._root}/", self._root.resolve()
        inputs = {file for job in self._to_run for file in job.input if not file.startswith(prefix)}
        written = {*self._plan.project.subjects, records.OUTDATED}
        written |= {r.place.partition("/")[0] for r in self._records.values()}
        for file in sorted(inputs):
            real = Path(os.path.realpath(file))
            if real.is_relative_to(root) and real.relative_to(root).parts[0] in written:
                raise PollexError(
                    f"{file} is an input, but lies among the results, as "
                    f"{self._root / real.relative_to(root)}. Move it out of {self._root}, or "
                    "choose another results_dir."
                )
