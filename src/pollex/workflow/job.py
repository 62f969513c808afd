"""The frame of each rule's script: it keeps the log, and lets only whole results out."""

import errno
import gc
import json
import logging
import os
import re
import resource
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

from pydantic import TypeAdapter

from pollex import records
from pollex.config.settings import Settings
from pollex.errors import PollexError
from pollex.privacy import without_file_names, without_folders
from pollex.workflow.fingerprint import input_names, job_name, short_hash

log = logging.getLogger(__name__)

LEVEL = "\t"  # joins the keys in an input's name; no subject or run may hold it
CAUSE_SUFFIX = ".failed"
CHANGED = "changed"  # the input that only tells Snakemake to run the job
COLLECT_EVERY = 100_000  # new objects; Python's own 700 costs a tenth of a report


class Job:
    """A job's files and settings, inside `with Job(snakemake) as job:`.

    Attributes
    ----------
    input
        Each named input: a Path, a list of them, or dicts of those where the rule uses `each`.
    output
        A draft for each named output. When the block ends without an error, the drafts move into
        place, with any other file that was written beside them or under `folder`.
    folder
        The draft of the job's own folder: its run's, its subject's or the dataset's.
    earlier
        That folder itself, whose work/ still holds what the job wrote there the last time.
    settings, run_settings
        The sections that the rule names in the params `settings`, and `run_settings` (by run).
    params, wildcards, threads
        Snakemake's.
    """

    def __init__(self, snakemake: Any) -> None:
        os.environ["OPENCV_FOR_THREADS_NUM"] = str(snakemake.threads)  # Snakemake limits only BLAS
        self.params, self.wildcards = snakemake.params, snakemake.wildcards
        self.threads: int = snakemake.threads
        self.place, self._name = job_name(snakemake.rule, dict(self.wildcards.items()))
        self.input = _nested({k: v for k, v in snakemake.input.items() if k != CHANGED})
        self.settings = _sections(self.params.get("settings", {}))
        by_run = self.params.get("run_settings", {})
        self.run_settings = {run: _sections(values) for run, values in by_run.items()}

        self._config, self._log_file = snakemake.config, Path(snakemake.log[0])
        root = Path(self.params.get("root", self._config["results_dir"]))
        key = short_hash(dict(self.params.items()))
        self._record = records.Record(root, records.record_name(self.place, self._name), key)
        marker = snakemake.input.get(CHANGED)
        self._inputs = input_names((file for file in snakemake.input if file != marker), root)
        self._user_files = [file for name, file in self._inputs.items() if f"{root}/{name}" != file]
        self._drafts = (root / self._record.name).with_suffix(".partial")
        self.folder, self.earlier = self._drafts / self.place, root / self.place
        self._outputs = [self._drafts / Path(file).relative_to(root) for file in snakemake.output]
        self.output = SimpleNamespace(
            **{
                name: self._drafts / Path(file).relative_to(root)
                for name, file in snakemake.output.items()
            }
        )

    def __enter__(self) -> "Job":
        gc.freeze()  # the collector need not search the libraries, now or at the exit
        gc.set_threshold(COLLECT_EVERY)
        try:
            self._start_log()
            log.info("%s %s", self._name, self.place)
            shutil.rmtree(self._drafts, ignore_errors=True)  # left by a job that was killed
            for draft in self._outputs:
                draft.parent.mkdir(parents=True, exist_ok=True)
            self._record.inputs = {name: records.stamp(f) for name, f in self._inputs.items()}
        except OSError as error:
            self._fail(error)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if error is None:
                self._publish()
        except Exception as late:
            error = late
        shutil.rmtree(self._drafts, ignore_errors=True)
        gc.freeze()
        if isinstance(error, Exception):
            self._fail(error)
        log.info("done in %.2f s of CPU, with at most %.0f MB", time.process_time(), _peak_mb())

    def _publish(self) -> None:
        """The record comes first, so that no result ever stands without one."""
        record, root = self._record, self._record.root
        drafts = {*self._outputs, *filter(Path.is_file, self._drafts.rglob("*"))}
        names = {draft.relative_to(self._drafts).as_posix(): draft for draft in sorted(drafts)}
        for draft in (draft for name, draft in names.items() if _is_work_json(name)):
            text = draft.read_text(encoding="utf-8")  # its messages reach the reports
            draft.write_text(without_file_names(text, self._user_files), encoding="utf-8")
        record.outputs = {name: records.stamp(draft) for name, draft in names.items()}
        for earlier in records.read_records(root, self.place, depth=0):
            if earlier.name == record.name:
                earlier.delete(earlier.outputs)
            elif taken := names.keys() & earlier.outputs:  # from a rule that made them before
                earlier.delete(taken)
                earlier.outputs = {k: v for k, v in earlier.outputs.items() if k not in taken}
                earlier.write()
        records.refuse_to_replace(filter(os.path.lexists, (root / name for name in names)))
        record.write()
        for name, draft in names.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(draft, root / name)

    def _fail(self, error: Exception) -> NoReturn:
        """Leave the cause for the main process, which tells the user."""
        cause = anonymous(describe(error, self._log_file), self._config)
        log.error("%s", cause, exc_info=None if isinstance(error, PollexError) else error)
        outside = isinstance(error.__cause__ or error.__context__, OSError | ImportError)
        note = {"cause": cause, "lasting": isinstance(error, PollexError) and not outside}
        try:
            path = (self._record.root / self._record.name).with_suffix(CAUSE_SUFFIX)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(note), encoding="ascii")
        except OSError:
            sys.exit(f"{self.place}: {cause}")
        sys.exit(1)

    def _start_log(self) -> None:
        config, files = self._config, self._user_files

        class Anonymous(logging.Formatter):
            def format(self, record: logging.LogRecord) -> str:
                return without_file_names(anonymous(super().format(record), config), files)

        logging.raiseExceptions = False  # on a full disk, the job's own error says it once
        handler = logging.FileHandler(self._log_file, "w", "utf-8", errors="backslashreplace")
        handler.setFormatter(Anonymous("%(asctime)s %(message)s"))
        logging.basicConfig(handlers=[handler], force=True)
        for name in ("pollex", "__main__"):
            logging.getLogger(name).setLevel(logging.INFO)
        logging.captureWarnings(True)


def take_cause(record_file: Path, rule: str) -> tuple[str, bool]:
    """The cause that a failed job left beside its record, and whether its input is at fault."""
    path = record_file.with_suffix(CAUSE_SUFFIX)
    try:
        note = json.loads(path.read_bytes())
        path.unlink()
    except (OSError, ValueError):
        advice = "See .snakemake/log, and run again."
        return f"{rule} was stopped, or ran out of memory or time. {advice}", False
    return note["cause"], note["lasting"]


def describe(error: Exception, log_file: Path) -> str:
    """What went wrong and what to do, for the user."""
    if isinstance(error, PollexError):
        return str(error)
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk with {log_file.parent} is full. Free some space and run again."
    if isinstance(error, MemoryError):
        return "the machine ran out of memory. Run again with fewer --cores."
    if isinstance(error, OSError):
        return f"{error}. Check the file, its permissions and the free space, and run again."
    return f"pollex itself failed ({type(error).__name__}: {error}). Please report {log_file}."


def anonymous(text: str, config: Mapping[str, Any]) -> str:
    """The text with no path that leads outside the project: those hold the names of people."""
    folders = {Path.cwd(): "", Path.home(): "/", Path(sys.prefix): ""}
    for key, word in (("results_dir", "results/"), ("data_dir", "data/")):
        folder = Path(config[key])
        if folder.is_absolute() or ".." in folder.parts:
            folders |= {folder.resolve(): word, folder: word}
    for folder in sorted(folders, key=lambda folder: -len(str(folder))):
        text = re.sub(rf"(?<![\w.]){re.escape(str(folder))}/", folders[folder], text)
    return without_folders(text)


def _is_work_json(name: str) -> bool:
    return Path(name).match("work/*.json")


def _nested(inputs: Mapping[str, Any]) -> SimpleNamespace:
    top: dict[str, Any] = {}
    for name, files in inputs.items():
        *keys, last = name.split(LEVEL)
        branch = top
        for key in keys:
            branch = branch.setdefault(key, {})
        if last:
            branch[last] = Path(files) if isinstance(files, str) else list(map(Path, files))
    return SimpleNamespace(**top)


def _sections(values: Mapping[str, Any]) -> SimpleNamespace:
    """Only those, so that a script cannot read a setting whose change would not rerun it."""
    kinds: dict[str, Any] = {key: Settings.model_fields[key].annotation for key in values}
    return SimpleNamespace(**{k: TypeAdapter(kinds[k]).validate_python(values[k]) for k in values})


def _peak_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2**20 if sys.platform == "darwin" else peak / 2**10
