"""A fault costs only its own subject, says why, and leaves nothing that passes for finished."""

import os
import signal
import subprocess
import time

import pandas as pd

from tests.lab import AWKWARD, WITH_EEG, link_subject


def test_failed_subjects_are_named_and_the_others_are_finished(lab, recordings):
    link_subject(recordings[0], lab.data / "twice")
    (lab.data / "twice" / "run-1" / "cam1.avi").write_bytes(b"RIFF")
    link_subject(recordings[0], lab.data / "sub-{n}")
    link_subject(recordings[0], lab.data / "figures")
    corrections = lab.data / AWKWARD / "run-1" / "corrections.csv"
    corrections.write_text("pulse_s,action\n999,exclude\n")

    printed = lab.run(fails=True)

    page = (lab.results / "report.html").read_text(encoding="utf-8")
    for cause in (
        "cam1.avi and cam1.dv could each be",
        "no pulse lies within 0.5 s of 999 s",
        "{braces}",
        "for themselves",
    ):
        assert cause in printed
        assert cause in page
    assert "Traceback" not in printed
    assert set(pd.read_csv(lab.results / "trials.csv", dtype=str)["subject"]) == {WITH_EEG}
    assert not (lab.results / AWKWARD / "report.html").exists()
    assert (lab.results / "outdated" / AWKWARD / "report.html").exists()

    assert "could each be" in lab.run("results/twice/model.json", fails=True)

    lab.configure(subjects=[WITH_EEG])
    assert {("report_dataset", ""), ("gather_trials", "")} <= lab.planned()


def test_a_fault_in_the_config_stops_before_any_job(lab):
    lab.configure(overrides={"01O": {"hand": "left"}})
    printed = lab.run(fails=True)
    assert "overrides names 01O" in printed
    assert "Did you mean 010?" in printed
    assert "Traceback" not in printed


def test_a_killed_run_is_finished_by_the_documented_rerun(lab, finished_lab):
    run = f"{AWKWARD}/run-1"
    (lab.results / run / ".pollex" / "synchronise.json").unlink()
    for file in (lab.results / run / "work").glob("[tm][io]*"):
        file.unlink()
    (lab.results / run / "trials.csv").unlink()
    log = lab.results / run / "logs" / "synchronise.log"
    log.unlink()
    target = f"results/{run}/trials.csv"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        lab.command(target), cwd=lab.folder, start_new_session=True, **quiet
    ) as job:
        while not log.exists() and job.poll() is None:
            time.sleep(0.01)
        os.killpg(job.pid, signal.SIGKILL)
    assert not (lab.folder / target).exists()

    lab.run("--unlock")
    lab.run(target)

    for name in ("trials.csv", "positions.csv"):
        assert (lab.results / run / name).read_bytes() == (
            finished_lab.results / run / name
        ).read_bytes()
