from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pollex.config.settings import Settings
from pollex.dataset.discovery import find_subjects
from pollex.dataset.naming import camera_parts
from pollex.errors import PollexError
from pollex.stages.project import open_project

PAIR = ("calibration.toml", "s/r/cam1.dv", "s/r/cam2.dv")


def make(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"" if "empty" in name else b"x")


@pytest.fixture
def find(tmp_path):
    def subjects(*names, **settings):
        make(tmp_path, names)
        return find_subjects(Settings(data_dir=tmp_path, **settings))

    return subjects


@given(st.permutations(range(8, 12)), st.sampled_from(["cam1-{:03}.dv", "CAM1_{}.AVI"]))
def test_parts_come_in_their_order(numbers, name):
    others = [Path("cam10.dv"), Path("cam2-001.dv"), Path("._cam1.dv"), Path("cam1.txt")]
    found = camera_parts([*others, *(Path(name.format(n)) for n in numbers)], "cam1")
    assert found == [Path(name.format(n)) for n in range(8, 12)]


def test_files_directly_in_a_subject_are_one_run(find):
    files = ("Cam1.DV", "cam2.avi", "eeg.vhdr", "eeg.eeg", "eeg.vmrk", "corrections (1).csv")
    subject = find(*(f"s/{name}" for name in files), "s/calibration/cam1.avi")["s"]
    (run,) = subject.runs.values()
    assert not subject.problems
    assert (run.name, run.eeg.name, run.corrections.name) == ("run-1", "eeg.vhdr", files[-1])
    assert len(run.eeg_sidecars) == 2


def test_the_nearest_calibration_and_eeg_win(find):
    runs = [f"{run}/cam{n}.dv" for run in ("a/run-10", "a/run-2", "b/x") for n in (1, 2)]
    own = ["a/calibration.toml", "a/run-10/calibration.toml", "a/eeg.bdf", "a/run-2/eeg.edf"]
    a, b = find(*runs, *own, "calibration.toml", "a/photos/rig.jpg").values()
    assert list(a.runs) == ["run-2", "run-10"]
    assert [run.eeg.name for run in a.runs.values()] == ["eeg.edf", "eeg.bdf"]
    assert [len(run.calibration) for run in a.runs.values()] == [0, 1]
    assert a.calibration[0].parent.name == "a"
    assert b.calibration[0].parent == a.calibration[0].parents[1]


def test_a_lab_may_name_files_its_own_way(find):
    names = {"cam1": "*_left", "cam2": "*_right.mov", "eeg": "P*"}
    files = ("s/t_left.mov", "s/t_right.mov", "s/p01.set", "calibration.toml")
    subject = find(*files, files=names)["s"]
    assert not subject.problems
    assert subject.runs["run-1"].videos["cam2"][0].name == "t_right.mov"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ((*PAIR, "s/r/cam1.avi"), "s/r: cam1.avi and cam1.dv could each be"),
        ((*PAIR[:2], "s/r/cam2-1.dv", "s/r/cam2-3.dv"), "a part is missing"),
        (PAIR[:2], "no video is named cam2"),
        (PAIR[1:], "there is no calibration"),
        ((*PAIR, "s/r/eeg-empty.edf"), "eeg-empty.edf is empty"),
        ((*PAIR, "s/r/p01.bdf"), "p01.bdf looks like EEG"),
        ((*PAIR, "s/p01.bdf"), "p01.bdf looks like EEG"),
        ((*PAIR, "s/r/labels.xlsx"), "Save it as CSV"),
        ((*PAIR, "s/r/lables.csv"), "lables.csv looks like labels"),
        ((*PAIR, "s/r/corrections final.csv"), "looks like corrections"),
        ((*PAIR, "s/r/eeg.eeg", "s/r/eeg.vmrk"), "lacks its header"),
        ((*PAIR, "s/labels.csv"), "lies beside the run folders"),
        ((*PAIR, "s/r/corrections.csv", "s/r/corrections (1).csv"), "could each be"),
        ((*PAIR, "s/{r}/cam1.dv"), "has {braces}"),
        (("s/notes.txt",), "holds no video"),
        (("calibration.toml", "s/work/cam1.dv", "s/work/cam2.dv"), "Rename the folder"),
    ],
)
def test_a_fault_is_its_own_subjects_problem(find, files, message):
    subjects = find(*files, "t/cam1.dv", "t/cam2.dv", "t/calibration.toml")
    assert message in " ".join(subjects["s"].problems)
    assert not subjects["t"].problems


@pytest.mark.parametrize("link", ["r/eeg.eeg", "r/labels.csv", "run-2"])
def test_a_broken_link_is_not_passed_over(find, tmp_path, link):
    make(tmp_path, (*PAIR, "s/r/eeg.vhdr"))
    (tmp_path / "s" / link).symlink_to(tmp_path / "unmounted")
    (problem,) = find()["s"].problems
    assert f"{link} cannot be read" in problem


def test_a_copied_run_does_not_count_twice(find, tmp_path):
    make(tmp_path, (*PAIR, "s/r copy/cam1.dv", "s/r copy/cam2.dv"))
    for run in ("r", "r copy"):
        (tmp_path / "s" / run / "cam1.dv").write_bytes(bytes(2_000_000))
    (problem,) = find()["s"].problems
    assert "r/cam1.dv and r copy/cam1.dv are the same video" in problem


def test_files_with_no_role_are_listed(find):
    assert find(*PAIR, "s/day-2/r/cam1.dv")["s"].unused == [Path("day-2/r/cam1.dv")]


def test_a_model_among_the_results_is_refused(find):
    (problem, _) = find(*PAIR, classifier={"model": "results/t/model.json"})["s"].problems
    assert "lies among the results" in problem


def test_the_demo_runs_only_in_the_default_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo = open_project()
    assert demo.settings.results_dir == Path("results/demo")
    assert all(subject.simulated and not subject.problems for subject in demo.subjects.values())
    with pytest.raises(PollexError, match="data_dir tapes does not exist"):
        open_project(typed={"data_dir": "tapes"})
    with pytest.raises(PollexError, match="Keep them apart"):
        open_project(typed={"results_dir": "data/results"})
    make(tmp_path, ["data/demo/sub-01/run-1/cam1.dv"])
    with pytest.raises(PollexError, match="kept for the simulated demo"):
        open_project()
    make(tmp_path / "data", PAIR)
    assert list(open_project().subjects) == ["s"]
