"""Runs one job: fills the stage's arguments, keeps its log, and lets only whole results out."""

import errno
import logging
import os
import resource
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from pollex.errors import PollexError

log = logging.getLogger(__name__)


def run_job(snakemake: Any) -> None:
    """The whole of a rule's script. Exits with a short message where the stage fails."""
    os.environ["OPENCV_FOR_THREADS_NUM"] = str(snakemake.threads)  # Snakemake limits only BLAS
    names = dict(snakemake.wildcards.items())
    place = names.get("owner") or "/".join(filter(None, map(names.get, ("subject", "run"))))
    job, log_file = snakemake.params.job, Path(snakemake.log[0])
    arguments = {**names, "threads": snakemake.threads, **snakemake.input, **job["arguments"]}
    try:
        cause_file(log_file).unlink(missing_ok=True)
        _log_to(log_file)
        log.info("%s %s%s", job["stage"], place, " (simulated data)" * arguments["simulated"])
        call_stage(job["stage"], arguments, dict(snakemake.output.items()))
        log.info("done in %.2f s of CPU, with at most %.0f MB", time.process_time(), _peak_mb())
    except Exception as error:
        message = describe(error, log_file)
        if place and not message.startswith(place):
            message = f"{place}: {message}"
        log.error("%s", message, exc_info=not isinstance(error, PollexError))
        with suppress(OSError):
            cause_file(log_file).write_text(message, encoding="utf-8")
        sys.exit(f"\n{message}\n")


def call_stage(stage: str, arguments: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
    """Call `pollex.stages.<stage>` with those arguments that it names, typed as it says."""
    module, name = stage.split(".")
    function = getattr(import_module(f"pollex.stages.{module}"), name)
    with _scratch(outputs) as redirected:
        given = {**arguments, **redirected}
        function(
            **{
                key: TypeAdapter(kind).validate_python(given[key])
                for key, kind in get_type_hints(function).items()
                if key in given
            }
        )


def cause_file(log_file: Path) -> Path:
    """Holds the message of a job that failed, for the dataset's report."""
    return log_file.with_suffix(".failed")


def describe(error: Exception, log_file: Path) -> str:
    if isinstance(error, PollexError):
        return str(error)
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk with {log_file.parent} is full. Free some space and run again."
    if isinstance(error, MemoryError):
        return "the machine ran out of memory. Run again with fewer --cores."
    if isinstance(error, OSError):
        return f"{error}. Check the file, its permissions and the free space, and run again."
    return f"pollex itself failed ({type(error).__name__}: {error}). Please report {log_file}."


def _peak_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2**20 if sys.platform == "darwin" else peak / 2**10


def _log_to(log_file: Path) -> None:
    logging.raiseExceptions = False  # on a full disk, the stage's own error says it once
    handler = logging.FileHandler(log_file, "w", encoding="utf-8")
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(message)s", force=True)
    logging.getLogger("pollex").setLevel(logging.INFO)
    logging.captureWarnings(True)


@contextmanager
def _scratch(outputs: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Stand-ins for the outputs, and their common folder as `outputs_dir`; moved on success."""
    lists = {key: [v] if isinstance(v, str) else list(v) for key, v in outputs.items()}
    targets = [Path(file).absolute() for files in lists.values() for file in files]
    home = Path(os.path.commonpath([target.parent for target in targets]))
    scratch = home / f".partial-{targets[0].name}"
    shutil.rmtree(scratch, ignore_errors=True)  # left by a job that was killed

    def stand_in(file: str | Path) -> Path:
        path = scratch / Path(file).absolute().relative_to(home)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    try:
        yield {"outputs_dir": scratch} | {
            key: stand_in(value) if isinstance(value, str) else list(map(stand_in, value))
            for key, value in outputs.items()
        }
        for target in targets:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(target, ignore_errors=True)
            stand_in(target).replace(target)
        for extra in filter(Path.is_file, list(scratch.rglob("*"))):  # MNE splits files at 2 GB
            extra.replace(home / extra.relative_to(scratch))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
