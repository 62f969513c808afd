"""`pollex` and its subcommands."""

import av
import pandas as pd
import pytest

from pollex.cli import main
from tests.lab import WITH_EEG, link_subject


@pytest.fixture(autouse=True)
def _return_to_this_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_init_never_overwrites(tmp_path, capsys):
    assert main(["init", "new"]) == 0
    (tmp_path / "new" / "config.yaml").write_text("hand: left\n")
    assert main(["init", "new"]) == 1
    assert "exists already" in capsys.readouterr().err
    assert (tmp_path / "new" / "config.yaml").read_text() == "hand: left\n"


def test_check_lists_every_fault_at_once(tmp_path, recordings, capsys):
    data = tmp_path / "tapes"
    link_subject(recordings[0], data / "good")
    assert main(["check", str(data)]) == 0
    assert "cam1.dv: 720×576" in capsys.readouterr().out

    link_subject(recordings[0], data / "bad", leave_out=["eeg"])
    (data / "bad" / "run-1" / "cam2.dv").rename(data / "bad" / "run-1" / "camera2.dv")
    (data / "bad" / "run-1" / "eeg.edf").write_text("not EEG")
    (data / "bad" / "run-1" / "labels.csv").write_text("start_s,end_s,position\n1,two,A\n")
    assert main(["check", str(data)]) == 1
    problems = capsys.readouterr().out.split("3 to put right")[1]
    assert all(word in problems for word in ("no video is named cam2", "eeg.edf", "'two'"))


def test_track_writes_one_row_for_each_field(recordings, tmp_path):
    video = recordings[0] / "run-1" / "cam1.dv"
    assert main(["track", str(video), "-o", "track.csv"]) == 0
    table = pd.read_csv(tmp_path / "track.csv")
    assert len(table) == 2 * video.stat().st_size // 144_000
    assert table["x_px"].notna().all()


def test_clip_shows_both_cameras(finished_lab, tmp_path):
    project = ["--directory", str(finished_lab.folder)]
    assert main(["clip", WITH_EEG, "run-1", "2", *project]) == 0
    with av.open(tmp_path / "010_run-1_trial-2.mp4") as clip:
        frame = next(clip.decode(video=0))
        assert frame.width > 2 * frame.height


@pytest.mark.parametrize(
    ("run", "trial", "name", "cause"),
    [
        ("run-1", "11", "clip.mp4", "no trial 11. Its trials are 1 to 10"),
        ("run-9", "1", "clip.mp4", "Choose from run-1"),
        ("run-1", "1", "absent/clip.mp4", "folder that exists"),
        ("run-1", "1", "cam1.dv", "Name an .mp4"),
    ],
)
def test_a_wrong_clip_is_named_and_not_written(
    finished_lab, tmp_path, capsys, run, trial, name, cause
):
    assert main(["clip", WITH_EEG, run, trial, "-o", name, "-d", str(finished_lab.folder)]) == 1
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
