"""What the rules ask about a project: its subjects, their settings, and which jobs are stale."""

import atexit
import gc
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

from snakemake.io import ancient, unpack

from pollex import records
from pollex.config.loading import read_typed
from pollex.config.settings import Settings
from pollex.dataset.subject import Run, Subject
from pollex.errors import PollexError
from pollex.privacy import public_name, without_file_names
from pollex.workflow import failures
from pollex.workflow.fingerprint import input_names, job_name, short_hash
from pollex.workflow.job import CHANGED, LEVEL, anonymous
from pollex.workflow.project import Project, choose, open_project

Wildcards = Any
Lookup = Callable[[Wildcards], Any]

# Rewritten at each start, so it is newer than any result.
NOW = ".snakemake/pollex/settings-code-or-input"
# The output of the rule `unfinished`, which always fails.
UNFINISHED = ".snakemake/pollex/unfinished"
# Set where Snakemake is started again to finish what a failure held up.
FINISHING = "POLLEX_FINISHING"


class Plan:
    """A project less what is known to fail. A lookup is a function of a job's wildcards."""

    def __init__(self, workflow: Any) -> None:
        atexit.register(gc.freeze)  # or Snakemake's jobs are searched for garbage at the exit
        self.workflow = workflow
        self.roots: dict[str, Path] = {}  # pollex's rules, and the folder that each writes to
        self.restamped: dict[str, records.Record] = {}  # whose files were copied or touched
        self.all_results: list[str] = []  # once they have been asked for
        self.read_record = cache(records.read_record)
        self._open()
        self.results = self.project.settings.results_dir
        if workflow.is_main_process:
            Path(NOW).parent.mkdir(parents=True, exist_ok=True)
            Path(NOW).write_text(str(time.time_ns()), encoding="ascii")

    # The project

    def _open(self) -> None:
        """The config is read again, because Snakemake makes a number of the subject 010."""
        workflow, given = self.workflow, self.workflow.config_settings
        self._configfiles = len(workflow.configfiles)
        typed = list(map(Path, given.configfiles))
        files = [path for path in map(Path, workflow.configfiles) if path not in typed] + typed
        home = Path(workflow.main_snakefile).parent
        try:
            self.project: Project = open_project(files, read_typed(given.config_args or ()), home)
        except PollexError as error:
            stop(str(error))
        settings, subjects = self.project.settings, self.project.subjects
        workflow.config.update(settings.model_dump(mode="json"))
        known = failures.read_failures()
        if workflow.is_main_process and FINISHING not in os.environ:
            known = [] if forces_jobs(sys.argv) else [each for each in known if each.lasting]
        found = failures.problems(subjects.values())
        self.failures = failures.still_holding(known, subjects, found)
        self._subjects = failures.without(subjects, self.failures)
        self.lost = {name for each in self.failures for name in each.files}

    @property
    def subjects(self) -> dict[str, Subject]:
        """Those that can be finished, each with the runs that can."""
        if self._configfiles != len(self.workflow.configfiles):  # one came after the include
            self._open()
            if self.project.settings.results_dir != self.results:
                stop("A configfile: that moves the results must stand above include: WORKFLOW.")
        return self._subjects

    def subject(self, wildcards: Wildcards) -> Subject:
        name = getattr(wildcards, "subject", None) or wildcards.owner.partition("/")[0]
        return self.subjects.get(name) or choose(name, self.project.subjects, "subject")

    def run(self, wildcards: Wildcards) -> Run:
        runs = self.project.subjects[self.subject(wildcards).name].runs
        return choose(wildcards.run, runs, "run")

    def runs(self, wildcards: Wildcards) -> list[Run]:
        """The job's own run, or all of its subject's."""
        if hasattr(wildcards, "run"):
            return [self.run(wildcards)]
        return list(self.subject(wildcards).runs.values())

    def settings(self, wildcards: Wildcards) -> Settings:
        """Those of the job's run, calibration, subject or dataset."""
        if hasattr(wildcards, "run"):
            return self.run(wildcards).settings
        if hasattr(wildcards, "owner"):
            owners = self.subject(wildcards).calibrations
            return choose(wildcards.owner, owners, "calibration").settings
        if hasattr(wildcards, "subject"):
            return self.subject(wildcards).settings
        return self.project.settings

    # Lookups

    def raw(self, files: Iterable[Path | None]) -> list[str]:
        """The user's files as inputs. `changed` goes by their content, and not by their age."""
        names = [str(file) for file in files if file]
        return names if self.project.demo_files else list(map(ancient, names))

    def find(self, files: Path | Lookup, wildcards: Wildcards) -> Any:
        """A pattern's file or a lookup's, for these wildcards; none if its job has failed."""
        found = files(wildcards) if callable(files) else str(files).format_map(_names(wildcards))
        lost = isinstance(found, str) and found.removeprefix(f"{self.results}/") in self.lost
        return [] if lost else found

    def each(self, *levels: str, **inputs: Path | Lookup) -> Any:
        """Inputs for each "subject", "run" or "camera". A script gets them as dicts by name.

        One that lacks an input, as a run may lack labels, is absent from that dict.
        """

        def named(wildcards: Wildcards) -> dict[str, Any]:
            places = self.expand(levels, wildcards)
            found: dict[str, Any] = {}
            for name, files in inputs.items():
                own = {
                    LEVEL.join([name, *(getattr(place, level) for level in levels)]): file
                    for place in places
                    if (file := self.find(files, place))
                }
                found |= own or {name + LEVEL: []}
            return found

        return unpack(named)

    def for_each(self, files: Path | Lookup, *levels: str) -> list[str]:
        """That file of each "subject", or of each "subject" and "run", that can be finished."""
        return list(_flat([self.find(files, place) for place in self.expand(levels, {})]))

    def expand(self, levels: Iterable[str], wildcards: Wildcards) -> list[Wildcards]:
        """The wildcards, with each value that these further ones can take."""
        places = [SimpleNamespace(**_names(wildcards))]
        values: dict[str, Lookup] = {
            "subject": lambda _: self.subjects,
            "run": lambda place: self.subject(place).runs,
            "camera": lambda place: self.run(place).videos,
        }
        for level in levels:
            places = [
                SimpleNamespace(**vars(place), **{level: value})
                for place in places
                for value in values[level](place)
            ]
        return places

    def public(self, text: str, subject: str) -> str:
        """A message about a subject, or with "" about the dataset, as the reports may show it."""
        text = anonymous(text, self.workflow.config)
        if not (own := self.project.subjects.get(subject)):
            return text
        text = without_file_names(text, own.files)
        patterns = {each for run in own.runs.values() for _, each in run.settings.files}
        for pattern in sorted(patterns - {"none"}):
            text = text.replace(f"named {pattern}", f"named {public_name(pattern)}")
        return text

    def settings_of(self, *keys: str, each_run: bool = False) -> Lookup:
        """Those sections of the config, as plain data, so that Snakemake sees them change."""

        def values(wildcards: Wildcards) -> dict[str, Any]:
            return self.settings(wildcards).model_dump(mode="json", include=set(keys))

        if each_run:
            return lambda w: {place.run: values(place) for place in self.expand(["run"], w)}
        return values

    def changed(self, rule: str, root: Path | None = None) -> Lookup:
        """An input that is newer than the job's results unless their record shows them fresh.

        Snakemake alone misses an input that was replaced by an older file, and any change of
        settings once .snakemake is gone. In a failed run, the input is one that never comes.
        """
        self.roots[rule] = root or self.results

        def marker(wildcards: Wildcards) -> str:
            if not self.workflow.is_main_process or self._is_fresh(rule, wildcards):
                return ancient(NOW)
            return UNFINISHED if self._has_failed(wildcards) else NOW

        return marker

    def _has_failed(self, wildcards: Wildcards) -> bool:
        if not hasattr(wildcards, "subject") and not hasattr(wildcards, "owner"):
            return False
        subject = self.subjects.get(self.subject(wildcards).name)
        return not subject or (hasattr(wildcards, "run") and wildcards.run not in subject.runs)

    def _is_fresh(self, rule: str, wildcards: Wildcards) -> bool:
        declared, names = getattr(self.workflow.globals["rules"], rule), dict(wildcards.items())
        record = self.read_record(self.roots[rule], records.record_name(*job_name(rule, names)))
        if not record:
            return False
        params = {k: v(wildcards) if callable(v) else v for k, v in declared.params.items()}
        given = [item for item in declared.input if item is not declared.input.get(CHANGED)]
        files = _flat([f(wildcards) if callable(f) else str.format(f, **names) for f in given])
        inputs = input_names(files, record.root)
        if record.key != short_hash(params) or inputs.keys() != record.inputs.keys():
            return False
        outputs = {name: f"{record.root}/{name}" for name in record.outputs}
        named = [str.format(pattern, **names) for pattern in declared.output]
        for stamps, paths in ((record.inputs, inputs), (record.outputs, outputs)):
            for name, path in paths.items():
                now = records.confirm(path, stamps[name], is_input=paths is inputs)
                # A figure that the user has edited is in nobody's way until the job must run.
                if not now and (paths is inputs or path in named or not os.path.lexists(path)):
                    return False
                if now and now != stamps[name]:
                    stamps[name], self.restamped[record.name] = now, record
        return True


def forces_jobs(arguments: Iterable[str]) -> bool:
    """Whether a command line tells Snakemake to run jobs again."""
    return any(word in ("-f", "-F", "-R") or word.startswith("--force") for word in arguments)


def stop(message: str) -> NoReturn:
    """Snakemake would show an exception with its traceback."""
    print(f"\n{message}\n", file=sys.stderr)
    raise SystemExit(1)


def _names(wildcards: Wildcards) -> dict[str, str]:
    return vars(wildcards) if isinstance(wildcards, SimpleNamespace) else dict(wildcards.items())


def _flat(files: Any) -> Iterator[str]:
    if isinstance(files, str | Path):
        yield str(files)
    else:
        for item in files.values() if isinstance(files, Mapping) else files:
            yield from _flat(item)
