"""What happens around the jobs: the sweep before them, the progress, and the summary after them.

It follows Snakemake's log events, and so leaves `onstart`, `onsuccess` and `onerror` to the user.
"""

import atexit
import logging
import logging.handlers
import os
import shlex
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import snakemake
from snakemake.logging import logger
from snakemake_interface_logger_plugins.common import LogEvent

from pollex import records
from pollex.errors import PollexError
from pollex.workflow import SHIPPED, failures
from pollex.workflow.failures import Failure
from pollex.workflow.fingerprint import job_name, place_of
from pollex.workflow.job import take_cause
from pollex.workflow.plan import FINISHING, Plan, stop
from pollex.workflow.stale import SnakemakeJob, Sweep, name_of
from pollex.workflow.summary import summarise

SNAKEMAKE_DIR = str(Path(snakemake.__file__).parent)
PYTHON = sys.executable
PYTHON_LAUNCHER = ".snakemake/pollex/python"
# These have no event of their own.
NOTHING_TO_DO = "Nothing to be done"
INTERRUPTED = ("Terminating processes on user request", "Will exit after finishing")
ECHOES = ("because a job execution failed", "At least one job did not complete successfully")
# A subject is finished even if a rule whose name starts so fails.
DISPENSABLE = "export_"


class Supervisor:
    """Follows one start of Snakemake."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._workflow = plan, plan.workflow
        self._waiting: dict[int, SnakemakeJob] | None = None  # None until the jobs are known
        self._failures: list[Failure] = []
        self._circumstances: dict[str, str] = {}
        self._total = self._done = 0
        self._interrupted = self._user_rule_failed = False
        self._folder = Path.cwd()
        _allow_spaces_in_python_path()
        if self._workflow.is_main_process:
            logger.addFilter(self._follow)

    def _follow(self, record: logging.LogRecord) -> bool:
        event, text = getattr(record, "event", None), str(record.msg)
        if event == LogEvent.WORKFLOW_STARTED:
            self._quieten()
        elif self._waiting is None:
            if hasattr(record, "stats") or text.startswith(NOTHING_TO_DO):
                self._begin()
        elif event == LogEvent.JOB_FINISHED:
            self._finished(self._waiting.pop(vars(record)["job_id"], None))
        elif event == LogEvent.JOB_ERROR:
            self._failed(self._waiting.pop(vars(record)["jobid"], None))
        elif text.startswith(INTERRUPTED):
            self._interrupted = True
        return True

    # Before the jobs

    def _begin(self) -> None:
        plan, dag = self._plan, self._workflow.dag
        self._waiting = {job.jobid: job for job in dag.needrun_jobs() if job.output}
        self._total = sum(job.rule.name != "unfinished" for job in self._waiting.values())
        if self._workflow.touch:
            return
        try:
            sweeps = [Sweep(plan, root, dag) for root in dict.fromkeys(plan.roots.values())]
            for sweep in sweeps:
                sweep.check()
            if self._workflow.dryrun:
                return
            for record in plan.restamped.values():
                record.write()
            places = [place for sweep in sweeps for place in sweep.withdraw()]
            failures.write_failures(plan.failures)
        except (PollexError, OSError) as error:
            stop(str(error))
        if places:
            where = ", ".join(place or "the dataset" for place in sorted(places))
            self._say(f"Results of {where} that are no longer made are in {records.OUTDATED}/.")
        if plan.project.demo_files and self._total:
            self._say(f"data/ holds no subject, so a SIMULATED demo goes to {plan.results}/.")
        # Now, since the user may mend a file before the run is over.
        for name in {_subject_of(job) for job in self._waiting.values()} & {*plan.project.subjects}:
            self._circumstances[name] = failures.circumstances(plan.project.subjects[name])
        atexit.register(self._end)

    def _quieten(self) -> None:
        """The terminal gets warnings and the user's own messages. The log file still gets all."""
        asked = self._workflow.output_settings
        if not (asked.dryrun or asked.verbose or asked.printshellcmds):
            for handler in logger.handlers:
                if not isinstance(handler, logging.FileHandler | logging.handlers.QueueHandler):
                    handler.addFilter(self._is_news)

    def _is_news(self, record: logging.LogRecord) -> bool:
        text = str(record.msg)
        if not record.pathname.startswith(SNAKEMAKE_DIR):
            return True
        if record.levelno < logging.WARNING:
            return text.startswith((NOTHING_TO_DO, *INTERRUPTED))
        rule = getattr(record, "rule_name", None)
        own_script = "CalledProcessError" in text and str(SHIPPED / "workflow") in text
        own = own_script or rule == "unfinished" or rule in self._plan.roots
        return not own and not any(echo in text for echo in ECHOES)

    # The jobs

    def _finished(self, job: SnakemakeJob | None) -> None:
        if job is None:
            return
        self._progress(job, "")
        root = self._plan.roots.get(job.rule.name)
        record = records.read_record(root, name_of(job)) if root else None
        if record and not self._workflow.touch:
            with suppress(OSError):  # Snakemake has just touched the outputs
                for name, known in record.outputs.items():
                    record.outputs[name] = records.stamp(record.root / name, known.digest)
                record.write()

    def _failed(self, job: SnakemakeJob | None) -> None:
        if job is None or job.rule.name == "unfinished":
            return
        self._progress(job, " FAILED")
        if job.rule.name in self._plan.roots:
            self._failures.append(self._failure(job))
        else:
            self._user_rule_failed = True

    def _failure(self, job: SnakemakeJob) -> Failure:
        plan, rule, name = self._plan, job.rule.name, _subject_of(job)
        cause, lasting = take_cause(plan.roots[rule] / name_of(job), rule)
        if name:
            failure = failures.blame(plan.project.subjects[name], job.wildcards_dict, cause)
            failure = replace(failure, lasting=lasting, circumstances=self._circumstances[name])
        else:
            failure = Failure("", cause)
        if not name or rule.startswith(DISPENSABLE):
            files = tuple(file.removeprefix(f"{plan.results}/") for file in job.output)
            if rule == "report_dataset" and failures.GROUP not in plan.lost:
                files = (failures.GROUP,)
            failure = replace(failure, runs=(), files=files)
        return replace(failure, rule=rule, runs_used=failures.runs_used(failure, plan.subjects))

    def _progress(self, job: SnakemakeJob, outcome: str) -> None:
        self._done += 1
        place, name = job_name(job.rule.name, job.wildcards_dict or {})
        count = f"{self._done:>{len(str(self._total))}}/{self._total}"
        self._say(f"[{count}] {name} {place}".rstrip() + outcome)

    def _say(self, text: str) -> None:
        if not self._workflow.output_settings.quiet:
            print(text, file=sys.stderr, flush=True)

    # After the jobs

    def _end(self) -> None:
        plan = self._plan
        os.chdir(self._folder)
        if self._interrupted:
            return
        known = [*plan.failures, *self._failures]
        with suppress(OSError):  # the disk may be full
            records.drop_replaced(plan.results)
            failures.write_failures(known)
            is_command = "snakemake" in Path(sys.argv[0]).parts[-2:]
            if is_command and not set(self._failures) <= set(plan.failures):
                self._finish_the_rest()
                return
        print("", *summarise(plan.project, known), sep="\n", file=sys.stderr)
        if self._user_rule_failed:
            print("A rule of your own failed: see above.", file=sys.stderr)

    def _finish_the_rest(self) -> None:
        """Start Snakemake again. It plans without what has failed, and ends with the summary."""
        self._say("Finishing the rest without what failed.")
        words = [word for word in sys.argv[1:] if word not in ("-F", "--forceall", "-f", "--force")]
        cut = words.index("--") if "--" in words else len(words)
        words[cut:cut] = ["--forcerun", "--no-hooks"]  # an empty --forcerun undoes an earlier one
        subprocess.run(
            [PYTHON, "-m", "snakemake", *words],
            cwd=self._workflow.rundir,
            env=os.environ | {FINISHING: "1"},
            check=False,
        )


def _subject_of(job: SnakemakeJob) -> str:
    return place_of(job.wildcards_dict or {}).partition("/")[0]


def _allow_spaces_in_python_path() -> None:
    """Snakemake puts `sys.executable` into shell commands unquoted, so give it a plain name."""
    if shlex.quote(PYTHON) != PYTHON:
        draft = Path(f"{PYTHON_LAUNCHER}.{os.getpid()}")
        draft.write_text(f'#!/bin/sh\nexec {shlex.quote(PYTHON)} "$@"\n', encoding="utf-8")
        draft.chmod(0o755)
        sys.executable = str(draft.replace(PYTHON_LAUNCHER))
