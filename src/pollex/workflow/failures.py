"""Jobs that failed, and what remains to be finished without them.

A failure holds while its subject's files, its settings and the code stay as they were. The
workflow is planned without what failed, so the rest is finished by ordinary jobs.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pollex import records
from pollex.config.settings import DATASET_KEYS
from pollex.dataset.faults import file_fault
from pollex.dataset.naming import is_unwieldy
from pollex.dataset.subject import Run, Subject
from pollex.workflow.fingerprint import SCRIPTS_DIR, code_hash, place_of, short_hash

# These show the names of files and whole frames, so they do not lie among the results.
FILE = Path(".snakemake/pollex/failures")
LOOK_PAGE = "look/{name}-failed.html"
# Among the files that a failure costs: the dataset's report is first tried again without this.
GROUP = "the group analysis"


@dataclass(frozen=True)
class Failure:
    """One cause, and what it costs: some runs, or some files, or else the whole subject."""

    subject: str  # empty for a job of the dataset
    cause: str
    runs: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    rule: str = ""  # empty for a problem that was found before any job
    circumstances: str = ""  # see the function of that name
    runs_used: str = ""  # likewise
    lasting: bool = False  # the input is at fault, so trying again is of no use


def problems(subjects: Iterable[Subject]) -> list[Failure]:
    """The faults that the files' names and sizes show."""
    found = []
    for subject in subjects:
        found += [Failure(subject.name, cause) for cause in subject.problems]
        for name, run in subject.runs.items():
            found += [Failure(subject.name, cause, (name,)) for cause in run.problems]
    return found


def blame(subject: Subject, wildcards: Mapping[str, str], cause: str) -> Failure:
    """The failure of one of a subject's jobs, with the runs that it costs and their name in front.

    A job over the whole subject blames one run by starting its message with that run's name.
    """
    place, cause = place_of(wildcards), cause.removeprefix(f"{subject.name}/")
    named = [run for run in subject.runs if cause.startswith((f"{run}:", f"{run}/"))]
    if "owner" in wildcards:
        runs = [name for name, run in subject.runs.items() if run.calibration_owner == place]
    else:
        runs = [wildcards["run"]] if "run" in wildcards else named
    message = f"{subject.name}/{cause}" if named else f"{place}: {cause}"
    return Failure(subject.name, message, tuple(runs))


def without(subjects: Mapping[str, Subject], failures: Iterable[Failure]) -> dict[str, Subject]:
    """The subjects that can be finished, each with the runs that can."""
    left = dict(subjects)
    for failure in failures:
        if not failure.files and (subject := left.get(failure.subject)):
            runs = {name: run for name, run in subject.runs.items() if name not in failure.runs}
            left[subject.name] = replace(subject, runs=runs)
            if not runs or not failure.runs:
                del left[subject.name]
    return left


def circumstances(subject: Subject) -> str:
    """A hash of the subject's files and settings, and of the code."""
    runs = subject.runs.values()
    sources: list[Any] = [*runs, *subject.calibrations.values()]
    files = [file for source in sources for file in source.files]
    stamps = []
    for file in filter(None, (*files, subject.settings.classifier.model)):
        with suppress(OSError):
            stamps.append((file.name, records.stamp(file, digest="")))
    unused = {*DATASET_KEYS, "user"}
    settings = [each.settings.model_dump_json(exclude=unused) for each in (subject, *sources)]
    code = [code_hash(script.stem) for script in sorted(SCRIPTS_DIR.glob("*.py"))]
    return short_hash([stamps, settings, subject.participant, code])


def runs_used(failure: Failure, left: Mapping[str, Subject]) -> str:
    """A hash of the runs that the failed job pooled, since one of them may be to blame."""
    pooled = [] if failure.runs else [n for n in left if failure.subject in ("", n)]
    return short_hash({name: list(left[name].runs) for name in pooled})


def still_holding(
    known: list[Failure], subjects: Mapping[str, Subject], found: list[Failure]
) -> list[Failure]:
    """The problems `found`, and those of the `known` failures that would happen again."""
    holding = list(found)
    for failure in sorted(known, key=lambda each: (not each.subject, not each.runs)):
        subject = subjects.get(failure.subject)
        if failure.subject and (not subject or failure.circumstances != circumstances(subject)):
            continue
        others = [each for each in holding if each.runs or each.subject != failure.subject]
        if failure.runs_used == runs_used(failure, without(subjects, others)):
            holding.append(failure)
    return holding


def runs_to_show(subject: Subject, failures: Iterable[Failure]) -> list[Run]:
    """Those that failed and have a video, for the subject's page of `pollex look`."""
    if is_unwieldy(subject.name):
        return []
    own = [each for each in failures if each.subject == subject.name and not each.files]
    names = {name for each in own for name in each.runs or subject.runs}
    return [
        run
        for name, run in subject.runs.items()
        if name in names and any(not file_fault(parts[0]) for parts in run.videos.values() if parts)
    ]


def causes(failures: Iterable[Failure]) -> dict[str, str]:
    """Each subject's causes as lines, with "" for the dataset's."""
    lines: dict[str, list[str]] = {}
    for failure in failures:
        lines.setdefault(failure.subject, []).append(failure.cause)
    return {subject: "\n".join(dict.fromkeys(own)) for subject, own in lines.items()}


def read_failures() -> list[Failure]:
    try:
        entries = json.loads(FILE.read_bytes())
        return [Failure(**e | {k: tuple(e[k]) for k in ("runs", "files")}) for e in entries]
    except (OSError, ValueError, TypeError, KeyError):
        return []


def write_failures(failures: Iterable[Failure]) -> None:
    """Only those of jobs: the others are found anew each time."""
    entries = [asdict(failure) for failure in failures if failure.rule]
    FILE.write_text(json.dumps(entries), encoding="ascii")
