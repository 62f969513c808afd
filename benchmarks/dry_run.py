"""Wall time of `snakemake -n` for a large dataset of placeholder files.

usage: python benchmarks/dry_run.py [SUBJECTS]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pollex.workflow.project import create_project

RUNS = 4


def main(subjects: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        project = Path(name)
        create_project(project)
        (project / "data" / "calibration.toml").write_text("placeholder")
        for subject in range(subjects):
            for run in range(RUNS):
                folder = project / "data" / f"sub-{subject:03}" / f"run-{run + 1}"
                folder.mkdir(parents=True)
                for file in ("cam1.dv", "cam2.dv", "eeg.vhdr", "eeg.vmrk", "eeg.eeg"):
                    (folder / file).write_text("placeholder")
        started = time.perf_counter()
        command = [sys.executable, "-m", "snakemake", "-n", "--cores", "8"]
        printed = subprocess.run(command, cwd=project, check=True, capture_output=True, text=True)
        jobs = printed.stdout.count("\n    jobid: ")
        print(f"{subjects} subjects, {jobs} jobs: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
