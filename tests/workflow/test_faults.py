"""A fault costs only its own run or subject, says why, and leaves nothing stale standing.

The project is one that its user has made her own, and none of her files may suffer.
"""

import os
import shutil
import signal
import site
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

import pollex
from pollex.workflow.project import open_project
from tests.lab import AWKWARD, WITH_EEG, Lab, link_subject

SNAKEFILE = """
from pollex.stages.project import WORKFLOW  # as release 0.1 wrote it

include: WORKFLOW

configfile: "mine.yaml"

onstart:
    shell("echo started >> hooks.txt")

onerror:
    shell("echo failed >> hooks.txt")

rule all:
    default_target: True
    input:
        all_results,
        "results/history.txt",
        "results/010/notes.csv",

rule history:
    input:
        "results/trials.csv",
    output:
        update("results/history.txt"),
    params:
        word=lambda _: config["user"]["word"],
    shell:
        "echo {params.word} >> {output}"

rule notes:
    input:
        "results/{subject}/epochs.csv",
    output:
        "results/{subject}/notes.csv",
    shell:
        "touch {output}"
"""
HERS = [
    *("figures/mine.png", f"{AWKWARD}/figures/mine.svg", f"{WITH_EEG}/figures/mine.svg"),
    *("bids/LICENSE", "bids/.git/HEAD", "bids/derivatives/fit/model.txt"),
    *(f"{WITH_EEG}/notes.csv", f"{AWKWARD}/export/trc/run-1.trc"),
]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def troubled(finished_lab, recordings, tmp_path_factory):
    """One subject has a bad correction; the other, a bad second run and a blocked export."""
    lab = finished_lab.copy(tmp_path_factory.mktemp("troubled") / "lab")
    (lab.folder / "Snakefile").write_text(SNAKEFILE)
    (lab.folder / "mine.yaml").write_text("user: {word: again}\n")
    (lab.results / AWKWARD / ".pollex" / "export_paths-trc.json").unlink()
    shutil.rmtree(lab.results / AWKWARD / "export" / "trc")
    for name in (*HERS, "history.txt"):
        (lab.results / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.results / name).write_text("hers\n")
    shutil.copytree(lab.results / WITH_EEG, lab.results / "010-before")
    backup = contents(lab.results / "010-before")

    (lab.data / WITH_EEG / "run-1" / "corrections.csv").write_text("pulse_s,action\n999,exclude\n")
    (lab.data / AWKWARD / "run-2").mkdir()
    for number, camera in enumerate(("cam1.dv", "cam2.dv"), start=20):
        with (recordings[0] / "run-1" / camera).open("rb") as video:
            (lab.data / AWKWARD / "run-2" / camera).write_bytes(video.read(number * 144_000))
    (lab.data / AWKWARD / "run-3").mkdir()
    (lab.data / AWKWARD / "run-3" / "Secretname.dv").touch()
    for name in ("sub-{n}", "<b>", "figures", "trials.csv", "0" * 250):
        (lab.data / name).mkdir()
        (lab.data / name / "cam1.dv").touch()
    return SimpleNamespace(lab=lab, backup=backup, printed=lab.run(fails=True))


def test_each_cause_is_printed_and_reported(troubled):
    page = (troubled.lab.results / "report.html").read_text(encoding="utf-8")
    summary = troubled.printed.split("Not finished:")[1]
    for cause in ("999 s", "/run-2: cam1.dv", "{braces}", "for themselves", "trc/run-1.trc"):
        assert cause in summary
        assert cause in page
    assert "Traceback" not in troubled.printed
    assert "Report: results/report.html" in summary


def test_only_the_terminal_gives_a_file_s_whole_name(troubled):
    assert "holds Secretname.dv" in troubled.printed
    assert "holds *.dv" in (troubled.lab.results / "report.html").read_text(encoding="utf-8")
    assert not [p for p, data in contents(troubled.lab.results).items() if b"Secretname" in data]


def test_a_failed_run_or_export_never_drops_its_subject(troubled):
    study = pollex.load(troubled.lab.results)
    assert list(study) == [AWKWARD]
    assert study[AWKWARD].runs == ["run-1"]
    assert "run_failed" in {finding["kind"] for finding in study[AWKWARD].metrics["findings"]}
    assert "10 ok; without run-2" in troubled.printed


def test_a_failed_subject_leaves_no_stale_result_and_gets_a_look(troubled):
    lab = troubled.lab
    for name in ("report.html", "movement-epo.fif", "run-1/trials.csv"):
        assert not (lab.results / WITH_EEG / name).exists()
        assert (lab.results / "outdated" / WITH_EEG / name).exists()
    assert "look/010-failed.html shows" in troubled.printed
    assert "999 s" in (lab.folder / "look" / "010-failed.html").read_text(encoding="utf-8")


def test_her_own_files_rules_and_handlers_are_left_alone(troubled):
    lab = troubled.lab
    assert [(lab.results / name).read_text() for name in HERS] == ["hers\n"] * len(HERS)
    assert contents(lab.results / "010-before") == troubled.backup
    assert (lab.results / "history.txt").read_text() == "hers\nagain\n"
    assert (lab.folder / "hooks.txt").read_text() == "started\nfailed\n"


def test_a_failure_is_not_tried_again_until_its_cause_may_be_gone(troubled):
    lab = troubled.lab
    assert not {"track", "segment"} & {rule for rule, _ in lab.planned("results/report.html")}
    (lab.data / WITH_EEG / "run-1" / "corrections.csv").unlink()
    jobs = lab.planned()
    assert {("segment", WITH_EEG), ("report_dataset", "")} <= jobs
    assert "track" not in {rule for rule, _ in jobs}


def test_a_failed_group_analysis_costs_only_itself(lab):
    lab.configure(analysis={"between": ["colour"]})
    cause = "analysis.between names colour"
    assert cause in lab.run(fails=True).split("Not finished:")[1]
    assert cause in (lab.results / "report.html").read_text(encoding="utf-8")
    study = pollex.load(lab.results)
    assert study.metrics["effects"] is None
    assert len(study.trials) == len(study.single_trials) == 20
    assert lab.planned("analyse_group", "analyse", "cut_epochs") >= {("report_dataset", "")}


def test_files_in_the_way_stop_the_run_and_are_named(lab):
    edited = lab.results / WITH_EEG / "run-1" / "trials.csv"
    edited.write_text(edited.read_text().replace(",ok,", ",no,", 1))
    shutil.rmtree(lab.results / ".pollex")  # now the dataset's files are anybody's
    before = contents(lab.results)
    printed = lab.run(fails=True)
    assert all(name in printed for name in ("results/report.html", f"{WITH_EEG}/run-1/trials.csv"))
    assert "Traceback" not in printed
    assert contents(lab.results) == before
    with pytest.raises(pollex.PollexError, match="has changed"):
        _ = pollex.load(lab.results)[WITH_EEG].trials


def test_data_that_is_a_link_into_the_results_is_never_touched(lab, recordings):
    link_subject(recordings[0], lab.results / "s1")
    (lab.data / "s1").symlink_to(lab.results / "s1")
    assert "results/s1/calibration.toml" in lab.run(fails=True)
    assert (lab.data / "s1" / "calibration.toml").exists()


def test_data_that_is_not_plugged_in_is_an_error_and_no_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results" / "demo").mkdir(parents=True)
    (tmp_path / "results" / "demo" / "metrics.json").touch()
    assert open_project().demo_files
    (tmp_path / "data").symlink_to("nowhere")
    with pytest.raises(pollex.PollexError, match="leads nowhere"):
        open_project()
    (tmp_path / "data").unlink()
    (tmp_path / "data").mkdir()
    (tmp_path / "results" / "s1").mkdir(parents=True)
    (tmp_path / "results" / "s1" / "metrics.json").touch()
    with pytest.raises(pollex.PollexError, match="plug it in"):
        open_project()


def test_a_fault_in_the_config_stops_before_any_job(lab):
    lab.configure(overrides={"01O": {"hand": "left"}})
    printed = lab.run(fails=True)
    assert "overrides names 01O" in printed
    assert "Did you mean 010?" in printed
    assert "Traceback" not in printed


def test_a_killed_run_is_finished_by_the_documented_rerun(lab, finished_lab, tmp_path):
    """The rerun is by a Python with a space in its path."""
    target = f"results/{AWKWARD}/run-1/trials.csv"
    (lab.folder / target).unlink()
    log = lab.results / AWKWARD / "run-1" / "logs" / "segment.log"
    log.unlink()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        lab.command(target), cwd=lab.folder, start_new_session=True, **quiet
    ) as job:
        while not log.exists() and job.poll() is None:
            time.sleep(0.01)
        os.killpg(job.pid, signal.SIGKILL)

    environment = tmp_path / "My Drive"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    link = next(environment.glob("lib/*/site-packages")) / "pollex.pth"
    link.write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")
    lab.run("--unlock")
    Lab(lab.folder, environment / "bin" / "python").run(target)

    assert (lab.folder / target).read_bytes() == (finished_lab.folder / target).read_bytes()
