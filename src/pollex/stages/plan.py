"""What the workflow's rules ask about a project: their files and their slice of the config."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

from pydantic_core import to_jsonable_python
from snakemake.io import ancient

from pollex.config.loading import read_typed
from pollex.config.settings import DATASET_KEYS
from pollex.dataset.subject import CAMERAS, Run, Subject
from pollex.errors import PollexError
from pollex.stages import paths
from pollex.stages.fingerprint import code_fingerprint, stamp
from pollex.stages.project import Named, Project, choose, open_project

Wildcards = Any
Lookup = Callable[[Wildcards], Any]


class Plan:
    """Methods that take `wildcards` are lookups for `raw` and `job`; the others build them."""

    def __init__(self, project: Project) -> None:
        self.settings = project.settings
        self.subjects = project.subjects
        self.demo_files = project.demo_files
        self._to_simulate = set(project.demo_files)

    # Results

    def result(self, template: str, **names: str) -> str:
        """A template of `paths` under the results: a pattern or, given its names, one file."""
        return f"{self.settings.results_dir}/{template.format(**names) if names else template}"

    def each_run(self, template: str) -> Lookup:
        """That result of each of the subject's runs, and of each camera where it has one."""
        cameras = CAMERAS if "{camera}" in template else CAMERAS[:1]
        return lambda wildcards: [
            self.result(template, **self._names(wildcards.subject, run), camera=camera)
            for run in self.subject(wildcards).runs.values()
            for camera in cameras
        ]

    def of_run(self, template: str) -> Lookup:
        """That result for this run; for a calibration, the one that the run uses."""
        return lambda w: self.result(template, **self._names(w.subject, self.run(w)))

    def if_eeg(self, template: str) -> Lookup:
        """That result in a list, which is empty if this run or subject has no EEG."""
        return lambda w: [self.result(template, **w)] if self.eeg_files(w) else []

    def of_subjects(self, template: str, names: Iterable[str]) -> list[str]:
        """That result of each subject. One that cannot be processed stands as its failing check."""
        return [
            self.result(paths.CHECKED if self.subjects[name].problems else template, subject=name)
            for name in names
        ]

    def every_run(self, template: str) -> Lookup:
        """That result of each run of each subject that can be processed."""
        return lambda _: [
            self.result(template, **self._names(name, run))
            for name, subject in self.subjects.items()
            for run in subject.runs.values()
            if not subject.problems
        ]

    def subjects_with_eeg(self) -> list[str]:
        return [name for name, subject in self.subjects.items() if subject.has_eeg]

    def all_targets(self, _: Wildcards) -> list[str]:
        """All subjects' results. The dataset's wait for them, so that they miss no failure."""
        return [file for name in self.subjects for file in self._targets(name)]

    def _targets(self, name: str) -> list[str]:
        subject = self.subjects[name]
        if subject.problems:
            return [self.result(paths.CHECKED, subject=name)]
        templates = [paths.REPORT, paths.METRICS, paths.FIGURES, paths.MODEL]
        if subject.has_eeg:
            templates += [paths.MOVEMENT_EPOCHS, paths.PULSE_EPOCHS, paths.FATES_CSV]
            templates += [paths.MOVEMENT_CLEAN_EPOCHS, paths.PULSE_CLEAN_EPOCHS]
        files = [self.result(template, subject=name) for template in templates]
        for run in subject.runs.values():
            templates = [paths.CALIBRATION_TOML, paths.POSITIONS_CSV, paths.TRIALS_CSV]
            templates += [paths.ANNOTATIONS] if run.eeg else []
            files += [self.result(template, **self._names(name, run)) for template in templates]
        return files

    # The user's files

    def subject(self, wildcards: Wildcards) -> Subject:
        name = wildcards.get("subject") or wildcards.owner.split("/")[0]
        return _asked_for(name, self.subjects, "subject")

    def run(self, wildcards: Wildcards) -> Run:
        return _asked_for(wildcards.run, self.subject(wildcards).runs, "run")

    def runs(self, wildcards: Wildcards) -> list[Run]:
        """The job's own run, or all of its subject's."""
        if wildcards.get("run"):
            return [self.run(wildcards)]
        return list(self.subject(wildcards).runs.values())

    def run_names(self, wildcards: Wildcards) -> list[str]:
        return list(self.subject(wildcards).runs)

    def videos(self, wildcards: Wildcards) -> list[Path]:
        return self.run(wildcards).videos[wildcards.camera]

    def videos_by_run(self, wildcards: Wildcards) -> dict[str, list[list[Path]]]:
        return {run.name: list(run.videos.values()) for run in self.runs(wildcards)}

    def calibration_sources(self, wildcards: Wildcards) -> list[Path]:
        subject, (_, _, run) = self.subject(wildcards), wildcards.owner.partition("/")
        return _asked_for(run, subject.runs, "run").calibration if run else subject.calibration

    def camera_patterns(self, wildcards: Wildcards) -> list[str]:
        return [getattr(self.subject(wildcards).settings.files, camera) for camera in CAMERAS]

    def eeg_file(self, wildcards: Wildcards) -> Path | None:
        return self.run(wildcards).eeg

    def eeg_files(self, wildcards: Wildcards) -> dict[str, Path]:
        return {run.name: run.eeg for run in self.runs(wildcards) if run.eeg}

    def eeg_sidecars(self, wildcards: Wildcards) -> list[Path]:
        return [path for run in self.runs(wildcards) for path in run.eeg_sidecars]

    def labels_files(self, wildcards: Wildcards) -> dict[str, Path]:
        return {run.name: run.labels for run in self.runs(wildcards) if run.labels}

    def corrections_file(self, wildcards: Wildcards) -> Path | None:
        return self.run(wildcards).corrections

    def applied_model(self, wildcards: Wildcards) -> Path | None:
        return self.subject(wildcards).settings.classifier.model

    def reported_settings(self, wildcards: Wildcards) -> dict[str, Any]:
        """All that bear on the subject's results, so that another subject or export reruns none."""
        return self.subject(wildcards).settings.model_dump(exclude={*DATASET_KEYS, "export"})

    # Jobs

    def raw(self, *lookups: Lookup) -> Lookup:
        """The user's files as inputs. Their stamps in `job` decide on a rerun, not their age."""

        def inputs(wildcards: Wildcards) -> list[str]:
            if problems := self.subject(wildcards).problems:  # one of its files was the target
                _stop("\n".join(problems))
            return [
                str(path) if path in self._to_simulate else ancient(str(path))
                for path in dict.fromkeys(_paths_in([lookup(wildcards) for lookup in lookups]))
            ]

        return inputs

    def job(self, stage: str, *keys: str, **arguments: Any) -> Lookup:
        """One plain dict with all that a job depends on, so that any change of it reruns the job.

        `stage` is "module.function" in `pollex.stages`. `keys` name its slice of the config.
        `arguments` are values or lookups; files among them are stamped.
        """

        def describe(wildcards: Wildcards) -> dict[str, Any]:
            given = {k: v(wildcards) if callable(v) else v for k, v in arguments.items()}
            files = [path for path in _paths_in(given) if path not in self._to_simulate]
            subject = self.subject(wildcards) if len(wildcards) else None
            settings = subject.settings if subject else self.settings
            given |= {key: getattr(settings, key) for key in keys}
            subjects = [subject] if subject else self.subjects.values()
            return {
                "stage": stage,
                "code": code_fingerprint(f"pollex.stages.{stage}"),
                "stamps": {str(path): stamp(path) for path in files},
                "arguments": to_jsonable_python(
                    {"simulated": any(each.simulated for each in subjects), **given}
                ),
            }

        return describe

    @staticmethod
    def _names(subject: str, run: Run) -> dict[str, str]:
        owner = f"{subject}/{run.name}" if run.calibration else subject
        return {"subject": subject, "run": run.name, "owner": owner}


def plan_workflow(workflow: Any) -> Plan:
    """The plan for Snakemake's command line. Ends the program where the config is at fault."""
    workflow.pathvars.apply = lambda path: path  # or it takes a name like <a> for a variable
    given = workflow.config_settings
    # All is read again, because Snakemake's own reading makes a number of the subject 010.
    files, home = list(map(Path, given.configfiles)), Path(workflow.main_snakefile).parent
    try:
        return Plan(open_project(files, read_typed(given.config_args or ()), home))
    except PollexError as error:
        _stop(str(error))


def _asked_for(name: str, known: Mapping[str, Named], kind: str) -> Named:
    """A target on the command line may name anything."""
    try:
        return choose(name, known, kind)
    except PollexError as error:
        _stop(str(error))


def _stop(message: str) -> NoReturn:
    """Snakemake would show an exception with its traceback."""
    print(f"\n{message}\n", file=sys.stderr)
    raise SystemExit(1)


def _paths_in(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _paths_in(item)
