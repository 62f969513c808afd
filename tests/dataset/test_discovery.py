import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pollex.config.settings import Settings
from pollex.dataset.discovery import find_subjects
from pollex.dataset.naming import camera_parts
from pollex.errors import PollexError
from pollex.workflow.project import open_project

PAIR = ("calibration.toml", "s/r/cam1.dv", "s/r/cam2.dv")


def make(folder, files):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"" if "empty" in name else b"x")


def names(paths):
    return [path.name for path in paths]


def problems(subject):
    return [*subject.problems, *(each for run in subject.runs.values() for each in run.problems)]


@pytest.fixture
def find(tmp_path):
    def subjects(*files, **settings):
        make(tmp_path, files)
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
    assert not problems(subject)
    assert (run.name, run.corrections.name) == ("run-1", files[-1])
    assert names(run.eeg_files) == ["eeg.vhdr"]
    assert len(run.eeg_sidecars) == 2


def test_the_nearest_calibration_and_eeg_win(find):
    runs = [f"{run}/cam{n}.dv" for run in ("a/run-10", "a/run-2", "b/x") for n in (1, 2)]
    own = ["a/calibration.toml", "a/run-10/calibration.toml", "a/eeg.bdf", "a/run-2/eeg.edf"]
    a, b = find(*runs, *own, "calibration.toml", "a/photos/rig.jpg").values()
    assert list(a.runs) == ["run-2", "run-10"]
    assert [names(run.eeg_files) for run in a.runs.values()] == [["eeg.edf"], ["eeg.bdf"]]
    assert [run.calibration_owner for run in a.runs.values()] == ["a", "a/run-10"]
    assert a.calibrations["a"].files[0].parent.name == "a"
    assert b.calibrations["b"].files[0].parent == a.calibrations["a"].files[0].parents[1]


def test_sessions_hold_runs_and_what_they_share(find):
    runs = ["ses-1/run-1", "ses-1/run-2", "ses-2/run-1", "ses-3"]
    videos = [f"s/{run}/cam{n}.dv" for run in runs for n in (1, 2)]
    shared = ["s/calibration.toml", "s/ses-2/calibration/cam1.dv", "s/ses-1/eeg.edf"]
    overrides = {"s/ses-1": {"hand": "left"}, "s/ses-1/run-2": {"calibration": {"unit": "m"}}}
    subject = find(*videos, *shared, overrides=overrides)["s"]
    assert not problems(subject)
    assert list(subject.runs) == runs
    assert [
        (run.session, run.calibration_owner, len(run.eeg_files), run.settings.hand)
        for run in subject.runs.values()
    ] == [
        ("ses-1", "s", 1, "left"),
        ("ses-1", "s/ses-1/run-2", 1, "left"),
        ("ses-2", "s/ses-2", 0, None),
        ("ses-3", "s", 0, None),
    ]
    assert [each.hand for each in subject.sessions.values()] == ["left", None, None]


@pytest.mark.parametrize(
    ("videos", "patterns", "cameras", "owner"),
    [
        (["cam2.dv"], {}, ["cam2"], None),
        (["cam10.dv", "cam1.dv", "cam3-1.dv", "cam3-2.dv"], {}, ["cam1", "cam3", "cam10"], "s"),
        (["cam1.dv", "cam2.dv", "cam3.dv"], {"cam2": "none"}, ["cam1", "cam3"], "s"),
        (
            ["cam1.dv", "cam3.dv", "a.dv"],
            {"cam2": "cam3", "cam3": "a"},
            ["cam1", "cam2", "cam3"],
            "s",
        ),
        (["cam1.dv", "cam3.dv"], {"cam2": "cam3"}, ["cam1", "cam2"], "s"),
    ],
)
def test_any_number_of_cameras(find, videos, patterns, cameras, owner):
    subject = find("calibration.toml", *(f"s/{name}" for name in videos), files=patterns)["s"]
    (run,) = subject.runs.values()
    assert not problems(subject)
    assert (list(run.videos), run.calibration_owner) == (cameras, owner)
    assert [list(each.cameras) for each in subject.calibrations.values()] == [cameras] * bool(owner)


@pytest.mark.parametrize(
    ("files", "opened"),
    [
        (["eeg-10.edf", "eeg-2.edf"], ["eeg-2.edf", "eeg-10.edf"]),
        (["eeg.dap", "eeg.dat", "eeg.rs3"], ["eeg.dap"]),
        (["eeg.cdt", "eeg.cdt.dpa", "eeg.json"], ["eeg.cdt"]),
        (["eeg.mff/signal1.bin"], ["eeg.mff"]),
        (["eeg.EEG", "eeg.21E"], ["eeg.EEG"]),
        (["eeg_raw.fif.gz", "eeg notes.txt"], ["eeg_raw.fif.gz"]),
    ],
)
def test_the_files_that_open_the_eeg(find, files, opened):
    subject = find(*PAIR[1:], *(f"s/r/{name}" for name in files))["s"]
    assert not problems(subject)
    assert names(subject.runs["r"].eeg_files) == opened


def test_keypoints_are_known_by_their_header_and_go_with_their_video(find, tmp_path):
    make(tmp_path, ["s/cam1.mp4", "s/cam10.mp4", "s/cam1DLC_net_labeled.mp4", "s/cam1 notes.csv"])
    tables = {"cam1": "cam1DLC_net.csv", "cam10": "labels.v001.000_cam10.analysis.csv"}
    (tmp_path / "s" / tables["cam1"]).write_text("scorer,DLC_net,DLC_net\n")
    (tmp_path / "s" / tables["cam10"]).write_text("track,frame_idx,instance.score\n")
    (run,) = find()["s"].runs.values()
    assert ({name: path.name for name, path in run.tracks.items()}, run.problems) == (tables, [])
    (tmp_path / "s" / "cam1DLC_net_filtered.csv").write_text("scorer,DLC_net,DLC_net\n")
    assert "both hold cam1's keypoints" in problems(find()["s"])[0]


def test_the_log_is_told_from_notes(find):
    run = find(*PAIR, "s/r/Log.csv", "s/r/log.txt", "s/r/catalogue.csv")["s"].runs["r"]
    assert (run.log.name, run.problems) == ("Log.csv", [])


def test_what_is_skipped_is_absent_with_its_faults(find):
    files = [f"{run}/cam1.dv" for run in ("a/1", "a/2", "b/1", "c/ses-1/1", "c/ses-1/2")]
    skips = {"a/2": True, "b": True, "c": True, "c/ses-1/2": False}
    found = find(*files, "a/2/cam1.avi", overrides={k: {"skip": v} for k, v in skips.items()})
    assert {name: list(each.runs) for name, each in found.items()} == {"a": ["1"], "c": ["ses-1/2"]}
    assert not problems(found["a"])
    (problem,) = problems(find(overrides={"b/11": {"skip": True}})["b"])
    assert "no such session or run. Did you mean b/1?" in problem


def test_participants_give_the_hand_and_the_group(find, tmp_path):
    rows = "Participant ID\tHand\tgroup\tFull name\n"
    rows += "sub-a\tL\tPatient\tJo Doe\nb\tleft\tpatient\nc\tn/a\t\nz\t\tx\n"
    (tmp_path / "participants.tsv").write_text(rows)
    found = find(*(f"{name}/cam1.dv" for name in "abcd"), overrides={"b": {"hand": "right"}})
    assert [each.settings.hand for each in found.values()] == ["left", "right", None, None]
    assert [list(each.participant.values()) for each in found.values()] == [
        ["left", "Patient"],
        ["right", "Patient"],
        ["", ""],
        ["", ""],
    ]
    assert [len(each.findings) for each in found.values()] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a\tboth", "line 2: hand is 'both'"),
        ('a\t"\nb\t"', "line 2: a quotation mark"),
        ("a\tleft\nA\tleft", "line 3: A has a second row"),
    ],
)
def test_a_doubtful_participant_is_refused(find, tmp_path, rows, message):
    (tmp_path / "participants.tsv").write_text(f"participant_id\thand\n{rows}")
    with pytest.raises(PollexError, match=message):
        find(*PAIR)


def test_eeg_that_is_a_copy_of_another_subjects_is_a_finding(find, tmp_path):
    make(tmp_path, [f"{name}/cam1.dv" for name in "abcde"])
    samples, flat = random.Random(0).randbytes(200_000), bytes(100_000)
    contents = [samples[:100_000], b"another header" + samples[:100_000], samples[100_000:]]
    for name, content in zip("abcde", [*contents, flat, flat], strict=True):
        (tmp_path / name / "eeg.edf").write_bytes(content)
    found = find()
    assert [len(each.findings) for each in found.values()] == [1, 1, 0, 0, 0]
    assert "same samples as the EEG of b" in found["a"].findings[0].message


def test_a_lab_may_name_files_its_own_way(find):
    patterns = {"cam1": "*_left", "cam2": "*_right.mov", "eeg": "P*"}
    files = ("s/t_left.mov", "s/t_right.mov", "s/p01.set", "calibration.toml")
    subject = find(*files, files=patterns)["s"]
    assert not problems(subject)
    assert subject.runs["run-1"].videos["cam2"][0].name == "t_right.mov"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ((*PAIR, "s/r/cam1.avi"), "s/r: cam1.avi and cam1.dv could each be"),
        ((*PAIR[:2], "s/r/cam2-1.dv", "s/r/cam2-3.dv"), "a part is missing"),
        ((*PAIR[:2], "s/r/camera2.dv"), "no video is named cam2 (the folder holds camera2.dv)"),
        (("s/r/tape.dv",), "no video is named cam1"),
        ((*PAIR[1:], "s/calib.toml"), "calib.toml looks like calibration"),
        ((*PAIR[1:], "s/r/Calibration 2/cam1.dv"), "Calibration 2 looks like calibration"),
        ((*PAIR, "s/r/cam1-003 (1).dv"), "cam1-003 (1).dv looks like a part or a copy"),
        (("s/r/cam1-001.dv", "s/r/cam1-002 (1).dv"), "(1).dv looks like a part or a copy"),
        ((*PAIR, "s/r/corrections.csv", "s/r/corrections_new.csv"), "_new.csv looks like corr"),
        ((*PAIR, "s/r/eeg.edf", "s/r/eeg_filtered.edf"), "could each be the EEG"),
        ((*PAIR, "s/r/eeg.mat", "s/eeg.edf"), "eeg.mat is no EEG recording that can be opened"),
        ((*PAIR, "s/eeg.edf.gz"), "eeg.edf.gz is no EEG recording"),
        ((*PAIR, "s/r/log_p01.csv"), "log_p01.csv looks like log"),
        ((*PAIR, "s/log.csv"), "lies beside the run folders"),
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
    assert message in " ".join(problems(subjects["s"]))
    assert not problems(subjects["t"])


@pytest.mark.parametrize("link", ["r/eeg.eeg", "r/labels.csv", "run-2"])
def test_a_broken_link_is_not_passed_over(find, tmp_path, link):
    make(tmp_path, (*PAIR, "s/r/eeg.vhdr"))
    (tmp_path / "s" / link).symlink_to(tmp_path / "unmounted")
    (problem,) = problems(find()["s"])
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
