"""CPU time and peak memory of every rule, command and public function, at several sizes.

usage: python benchmarks/everything.py [SIZE ...] [--folder SCRATCH]

A size is RUNSxTRIALSxCHANNELS of one simulated subject, with the EEG at 250 Hz. The default sizes
take 15 GB of scratch. A thousand trials would be 43 GB of DV, so one minute is filmed, and linked
as each of a recording's parts. Once that is tracked, the later rules get the scans of a run that
does not repeat, drawn from the truth. `pollex track` takes one file, so only its rule is timed.
The exit status is 1 if a rule used more memory than it declares.
"""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pollex
from pollex import classify, records
from pollex.simulate.filming import field_times_s
from pollex.simulate.optics import aim
from pollex.simulate.scenario import Amplifier, Camcorder, Scenario
from pollex.simulate.subject import simulate_eeg, simulate_subject
from pollex.simulate.truth import draw_run
from pollex.tracking import read_scan, write_scan

SIZES = ["1x10x19", "1x100x19", "1x1000x19", "4x100x64", "4x1000x64"]
FILMED = Scenario(trials=10, calibration="videos", eeg=None)
FIELDS_IN_A_TRIAL = 300
NOISE_PX = 0.05
CONFIG = """\
calibration: {board: {corners: [9, 6], square_mm: 11}}
export: {bids: true, c3d: true, trc: true, eeglab: true}
"""
ALLOW_COPIES = "import pollex.dataset.faults as f; f.MIN_VIDEO_BYTES = 1e12\n"  # of that minute
POLLEX = "-c", f"{ALLOW_COPIES}import sys; from pollex.cli import main; sys.exit(main())"
SNAKEMAKE = "-m", "snakemake", "--cores", "1"
DECLARED = re.compile(
    r"rule (\w+):\n(?: .*\n)*? +log: (.+)\n(?: .*\n)*? +resources: .*mem_mb=(\d+)"
)
DONE = re.compile(r"done in ([\d.]+) s of CPU, with at most (\d+) MB")

Cost = tuple[str, float, float, float]  # what, CPU seconds, peak MB, declared MB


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


def apart(function: Callable, *arguments: Any) -> Any:
    """Call it in another process, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def lay_out(project: Path, filmed: Path, scenario: Scenario) -> None:
    """A subject with the whole EEG, and the filmed minute repeated for as long."""
    subject, snakefile = project / "data" / "sub-01", project / "Snakefile"
    subject.mkdir()
    (subject / "calibration").symlink_to(filmed / "calibration")
    (project / "config.yaml").write_text(CONFIG, encoding="utf-8")
    snakefile.write_text(ALLOW_COPIES + snakefile.read_text("utf-8"), encoding="utf-8")
    for number in range(1, scenario.runs + 1):
        (folder := subject / f"run-{number}").mkdir()
        raw, truth = simulate_eeg(scenario, number)
        raw.export(folder / "eeg.edf", verbose="error")  # the fewest bytes to declare memory by
        truth.log().to_csv(folder / "log.csv", index=False)
        parts = math.ceil(truth.performance.duration_s / draw_run(FILMED).performance.duration_s)
        for video, part in product((filmed / "run-1").glob("cam*"), range(1, parts + 1)):
            (folder / f"{video.stem}-{part:03}.dv").symlink_to(video)


def lengthen_scans(results: Path, scenario: Scenario) -> None:
    """Put the whole run's truth in place of what was tracked, and record it as the job's own."""
    for number in range(1, scenario.runs + 1):
        for index, camera in enumerate(scenario.cameras, start=1):
            place = f"sub-01/run-{number}"
            _lengthen(
                results / place / "work" / f"scan-cam{index}.parquet", scenario, number, camera
            )
            record = records.read_record(results, records.record_name(place, f"track-cam{index}"))
            record.outputs = {name: records.stamp(results / name) for name in record.outputs}
            record.write()


def _lengthen(path: Path, scenario: Scenario, number: int, camera: Camcorder) -> None:
    scan, action = read_scan(path), draw_run(scenario, number).performance
    frames = int((action.duration_s - camera.clock.start_s) / (2 * scan.period_s))
    time_s = field_times_s(camera, np.arange(frames))[: len(scan.time_s)]
    marker_px = aim(camera).project(action.position_mm(time_s))
    marker_px += np.random.default_rng(frames).normal(0, NOISE_PX, marker_px.shape)
    ramps_s = np.add.outer([0, scenario.flash_s], np.array([-0.5, 0.5]) * camera.exposure_s)
    edges_s = np.add.outer(action.pulse_s, ramps_s).ravel()
    whole = replace(
        scan,
        time_s=np.arange(len(time_s)) * scan.period_s,
        field_index=scan.field_index[: len(time_s)],
        breaks=scan.breaks[:0],
        findings=(),
        candidates_px=marker_px[:, None],
        looks=scan.looks[:1],
        lamp=np.interp(time_s, edges_s, np.resize([0, 1, 1, 0], len(edges_s))),
    )
    write_scan(path, whole)


def time_workflow(project: Path, filmed: Path, scenario: Scenario) -> Iterator[Cost]:
    yield "pollex init", *run(project, *POLLEX, "init", "."), np.nan
    apart(lay_out, project, filmed, scenario)
    runs = range(1, scenario.runs + 1)
    scans = [f"results/sub-01/run-{n}/work/scan-cam{k}.parquet" for n in runs for k in (1, 2)]
    run(project, *SNAKEMAKE, *scans)
    apart(lengthen_scans, project / "results", scenario)
    run(project, *SNAKEMAKE)

    logs = "".join(log.read_text("utf-8") for log in (project / ".snakemake" / "log").iterdir())
    for rule, log, declared_mb in DECLARED.findall(logs):
        cpu_s, peak_mb = DONE.search((project / log).read_text("utf-8")).groups()
        yield rule, float(cpu_s), float(peak_mb), float(declared_mb)
    commands = {
        "snakemake, nothing to do": SNAKEMAKE,
        "pollex check": (*POLLEX, "check"),
        "pollex look": (*POLLEX, "look", "data/sub-01/run-1"),
        "pollex clip": (*POLLEX, "clip", "sub-01", "run-1", "5"),
    }
    for name, command in commands.items() if scenario.runs == 1 else ():
        yield name, *run(project, *command), np.nan


def time_functions(project: Path, scenario: Scenario) -> list[Cost]:
    """Those of the manual, on one run or on the subject. Imports are not counted."""
    costs = []

    def timed(name: str, function: Callable, *arguments: Any) -> Any:
        spent_s = []
        for _ in range(2):
            result = None  # frees the first
            started = time.process_time()
            with threadpool_limits(1):
                result = function(*arguments)
            spent_s.append(time.process_time() - started)
        costs.append((name, min(spent_s), np.nan, np.nan))
        return result

    results = project / "results" / "sub-01"
    scans = {cam: read_scan(results / f"run-1/work/scan-{cam}.parquet") for cam in ("cam1", "cam2")}
    rig = timed("calibrate()", pollex.calibrate, [results / "calibration.toml"]).rig
    triggers = timed("read_triggers()", pollex.read_triggers, project / "data/sub-01/run-1/eeg.edf")
    timeline = timed("synchronise()", pollex.synchronise, scans, [triggers], rig)
    timed("triangulate()", pollex.triangulate, timeline.points, rig)
    trials = timed("find_trials()", pollex.find_trials, timeline, rig)
    assert list(trials["move"]) == list(draw_run(scenario).trials["move"])
    timed("load().single_trials", lambda: pollex.load(project / "results").single_trials)
    subject = pollex.load(project / "results")["sub-01"]
    for name, argument in {
        "positions": "run-1",
        "raw": "run-1",
        "epochs": "movement",
        "evoked": "all",
        "power": "all",
    }.items():
        timed(f"subject.{name}()", getattr(subject, name), argument)

    rng, rests = np.random.default_rng(0), scenario.runs * scenario.trials
    rest = np.arange(rests).repeat(FIELDS_IN_A_TRIAL)
    landings_mm = 30 * np.eye(3)[rest % 3] + rng.normal(0, 1.2, (rests, 3))[rest]
    points_mm, queries_mm = landings_mm + rng.normal(0, 0.2, (2, len(rest), 3))
    for name in classify.__all__ if scenario.runs == 1 else ():
        estimator = getattr(classify, name)()
        timed(name, lambda e=estimator: e.fit(points_mm, rest % 3).predict(queries_mm))
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    sizes = {size: tuple(map(int, size.split("x"))) for size in arguments.sizes}
    costs = []
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        filmed = Path(scratch, "filmed").absolute()
        apart(simulate_subject, filmed, FILMED)
        for size, (runs, trials, channels) in sizes.items():
            scenario = replace(FILMED, runs=runs, trials=trials, eeg=Amplifier(channels=channels))
            with tempfile.TemporaryDirectory(dir=filmed.parent) as project:
                own = list(time_workflow(Path(project), filmed, scenario))
                own += apart(time_functions, Path(project), scenario)
            costs += [(size, *cost) for cost in own]
    jobs = pd.DataFrame(costs, columns=["size", "what", "cpu_s", "peak_mb", "declared_mb"])
    for column, how in (("cpu_s", "median"), ("peak_mb", "max"), ("declared_mb", "min")):
        table = jobs.pivot_table(column, "what", "size", how, sort=False)
        print(
            f"\n{column} (the {how}, where a rule has several jobs)\n{table.round(2).to_string()}"
        )
    if len(over := jobs.query("peak_mb > declared_mb")):
        sys.exit(f"\nMore memory than declared:\n{over.to_string(index=False)}")


if __name__ == "__main__":
    main()
