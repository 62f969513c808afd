"""Before the first job: make sure that nothing of the user's is in the way, and withdraw what is
stale. However the run then ends, even by a power cut, each result that stands is up to date.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pollex import records
from pollex.errors import PollexError
from pollex.records import Record
from pollex.workflow.fingerprint import job_name
from pollex.workflow.plan import Plan

SnakemakeJob = Any


def name_of(job: SnakemakeJob) -> str:
    """That of the job's record."""
    return records.record_name(*job_name(job.rule.name, job.wildcards_dict or {}))


class Sweep:
    """The records under one folder, against the jobs that are planned there."""

    def __init__(
        self, plan: Plan, root: Path, planned: list[SnakemakeJob], to_run: list[SnakemakeJob]
    ) -> None:
        self._plan, self._root, self._to_run = plan, root, to_run
        found = (plan.read_record(root, name) for name in records.record_names(root))
        self._records = {record.name: record for record in found if record}
        self._orphans = self._no_longer_made(planned) if root == plan.results else []
        self._rerun = [self._records[n] for n in map(name_of, to_run) if n in self._records]

    def check(self) -> None:
        """Raise if a job would replace a file that is not pollex's own, or that is an input."""
        owners: dict[str, list[Record]] = {}
        for record in self._records.values():
            for name in record.outputs:
                owners.setdefault(name, []).append(record)
        in_the_way = [path for record in self._rerun for path in record.altered()]
        for file in filter(os.path.lexists, (f for job in self._to_run for f in job.output)):
            name = file.removeprefix(f"{self._root}/")
            if not any(record.owns(name) for record in owners.get(name, ())):
                in_the_way.append(Path(file))
        records.refuse_to_replace(in_the_way)
        if self._root == self._plan.results:
            self._check_links()

    def withdraw(self) -> list[str]:
        """Set aside all that is stale. Returns the places of the results that no job makes now."""
        places = [record.place for record in self._orphans if record.withdraw()]
        for record in self._with_dependents(self._rerun):
            record.key = ""
            record.write()
            if self._root == self._plan.results:
                record.withdraw()
        return list(dict.fromkeys(places))

    def _no_longer_made(self, planned: list[SnakemakeJob]) -> list[Record]:
        """Such as those of a removed run. Only where all results were asked for does that show."""
        plan, names = self._plan, set(map(name_of, planned))
        if records.record_name("", "report_dataset") not in names:
            return []
        unchosen = plan.project.unchosen
        failed = [each for each in plan.failures if each.rule and not each.files]

        def kept(record: Record) -> bool:
            """What came before a failure is as fresh as it was."""
            subject, _, run = record.place.partition("/")
            if subject in unchosen or record.name in names:
                return True
            in_plan = subject in plan.subjects
            return any(f.subject == subject and (not in_plan or run in f.runs) for f in failed)

        return [record for record in self._records.values() if not kept(record)]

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
