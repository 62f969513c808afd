"""Every rule, command and estimator, on runs of several lengths.

usage: python benchmarks/everything.py [TRIALS ...] [--folder SCRATCH]

Each size is one simulated run. A hundred trials take ten minutes and 4.4 GB of scratch, which is
freed afterwards. Times are CPU seconds of whole processes.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from pollex import classify

RUNS = 4  # of a subject, for the estimators
FIELDS_IN_A_TRIAL = 300
EXPORTS = "export={bids: true, c3d: true, trc: true, eeglab: true}"
POLLEX = "-c", "import sys; from pollex.cli import main; sys.exit(main())"
SIMULATE = """
import sys
from pathlib import Path
from pollex.simulate.scenario import IDEAL, Scenario
from pollex.simulate.subject import simulate_subject
scenario = Scenario(trials=int(sys.argv[2]), calibration="videos", look=IDEAL)
simulate_subject(Path(sys.argv[1]), scenario)
"""
BOARD = "calibration={board: {corners: [9, 6], square_mm: 11}}"
DONE = re.compile(r"done in ([\d.]+) s of CPU, with at most (\d+) MB")

Cost = tuple[str, float, float]  # what, CPU seconds, peak MB


def run(project: Path, *arguments: str | Path) -> tuple[float, float]:
    """CPU seconds and peak MB of a Python process and its children."""
    with tempfile.TemporaryFile("w+") as printed:
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=project, stdout=printed, stderr=printed
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            printed.seek(0)
            sys.exit(printed.read()[-3000:])
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**10


def time_workflow(project: Path, trials: int) -> Iterator[Cost]:
    yield "pollex init", *run(project, *POLLEX, "init", ".")
    subject = project / "data" / "sub-01"
    run(project, "-c", SIMULATE, subject, str(trials))
    snakemake = "-m", "snakemake", "--cores", "2", "--config", BOARD, EXPORTS
    started = time.perf_counter()
    run(project, *snakemake, "--", "results/sub-01/movement-epo.fif")
    print(
        f"One run of {trials} trials to epochs: {time.perf_counter() - started:.1f} s of wall time"
    )
    run(project, *snakemake)
    for log in sorted((project / "results").rglob("*.log")):
        if done := DONE.search(log.read_text(encoding="utf-8")):
            yield f"rule {log.stem.split('-')[0]}", float(done[1]), float(done[2])
    yield "snakemake, nothing to do", *run(project, *snakemake)
    (project / "board.yaml").write_text(BOARD.replace("=", ": "))
    yield "pollex check", *run(project, *POLLEX, "check", "--configfile", "board.yaml")
    yield "pollex track", *run(project, *POLLEX, "track", subject / "run-1/cam1.dv", "-o", "t.csv")
    yield "pollex clip", *run(project, *POLLEX, "clip", "sub-01", "run-1", str(trials // 2))


def time_estimators(trials: int) -> Iterator[Cost]:
    """Fit and predict on as many points as the subject has fields."""
    rng = np.random.default_rng(0)
    rest = np.arange(RUNS * trials * FIELDS_IN_A_TRIAL) // FIELDS_IN_A_TRIAL
    landings_mm = 30 * np.eye(3)[rest % 3] + rng.normal(0, 1.2, (RUNS * trials, 3))[rest]
    points_mm, queries_mm = landings_mm + rng.normal(0, 0.2, (2, len(rest), 3))
    for name in classify.__all__:
        estimator = getattr(classify, name)()
        with threadpool_limits(1):
            estimator.fit(points_mm[:900], rest[:900] % 3).predict(queries_mm[:9])  # warm up
            started = time.process_time()
            estimator.fit(points_mm, rest % 3).predict(queries_mm)
        yield name, time.process_time() - started, np.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", type=int, default=[10, 100, 1000])
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    sizes = sorted(arguments.trials)
    costs = []
    for size in sizes:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as project:
            costs += [(size, *cost) for cost in time_workflow(Path(project), size)]
    # Last, because a child's peak memory starts from its parent's.
    costs += [(size, *cost) for size in sizes for cost in time_estimators(size)]
    table = pd.DataFrame(costs, columns=["size", "what", "cpu_s", "peak_mb"])
    table = table.pivot_table(index="what", columns="size", aggfunc="median", sort=False)
    if len(sizes) > 1:  # linear growth is at most 1
        growth = table["cpu_s", sizes[-1]] / table["cpu_s", sizes[-2]]
        table["growth", ""] = growth * sizes[-2] / sizes[-1]
    print("By trials (the median, where a rule has several jobs):")
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
