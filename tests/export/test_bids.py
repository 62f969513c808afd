"""A dataset of awkward subjects, judged by the official validator and read back by MNE-BIDS."""

import json
import re
import subprocess
import sys
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mne_bids import BIDSPath, read_raw_bids

from pollex.config.eeg import CleaningSettings
from pollex.eeg.read import read_eeg
from pollex.export.bids.dataset import Participant
from pollex.export.bids.names import run_indices, subject_labels
from pollex.simulate.scenario import Scenario
from pollex.stages.export import gather_bids, write_bids_subject

SCENARIO = Scenario(
    trials=6,
    positions_mm={"=1+1": (-21, 9, -3), "<script>": (1, -15, 6), "łuk": (22, 7, -4)},
    odd_trials={5: "multiple"},
)
RATE, SAMPLING_HZ, EEG_S, PAUSE_S = 1.0002, 200, 140, 110.0
# Each run's pieces of the EEG clock. All share one file, which is paused during "paused 7".
CLOCKS = {
    "early 3": [(2.0, 142.0, -2.0, RATE)],
    "=later 4": [(-45.0, 65.0, 45.0, RATE)],
    "paused 7": [(-94.0, 16 / RATE, 94.0, RATE), (20 / RATE, 50.0, 90.0, RATE)],
    "no eeg 9": None,
}
NAMES = ["sub-Zoë 1", "=1+1"]


def write_eeg(path):
    """C3 counts the file's seconds in µV, so any sample tells where it came from."""
    time_s = np.arange(EEG_S * SAMPLING_HZ) / SAMPLING_HZ
    info = mne.create_info(["C3", "Cz", "VEOG", "STI"], SAMPLING_HZ, ["eeg"] * 3 + ["stim"])
    raw = mne.io.RawArray(1e-6 * np.tile(time_s, (4, 1)), info, first_samp=123, verbose="error")
    raw.set_annotations(mne.Annotations([50.0, PAUSE_S], 0, ["pulse", "New Segment/"]))
    raw.save(path, verbose="error")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory, store):
    home = tmp_path_factory.mktemp("bids")
    write_eeg(home / "eeg_raw.fif")
    runs = {
        name: store(home / f"work{number}", SCENARIO, number, pieces)
        for number, (name, pieces) in enumerate(CLOCKS.items())
    }
    labels = subject_labels(NAMES)
    for subject, chosen in zip(NAMES, (list(runs), ["no eeg 9"]), strict=True):
        write_bids_subject(
            label=labels[subject],
            run_files={name: runs[name].files for name in chosen},
            eeg_files={name: home / "eeg_raw.fif" for name in chosen if CLOCKS[name]},
            frame="calibration",
            cleaning=CleaningSettings(bad_channels=("Cz",), line_hz=50),
            simulated=True,
            bids_dir=home / labels[subject],
        )
    gather_bids(
        subjects=NAMES,
        participants={name: Participant(labels[name], "right", True) for name in NAMES},
        subject_dirs=[home / labels[name] for name in NAMES],
        bids_dir=home / "bids",
    )
    return home / "bids", runs


def read_tsv(path, **options):
    return pd.read_csv(path, sep="\t", **options)


def read_pair(root, run, part):
    """The EEG, and the motion with its time on the EEG's clock by the standard's own means."""
    name = BIDSPath("Zoe1", task="thumb", acquisition=part, run=run, datatype="eeg", root=root)
    raw = read_raw_bids(name, verbose="error")
    stem = "motion/" + name.fpath.stem.replace("thumb", "thumb_tracksys-pollex").removesuffix("eeg")
    folder = root / "sub-Zoe1"
    channels = read_tsv(folder / f"{stem}channels.tsv")["name"]
    motion = read_tsv(folder / f"{stem}motion.tsv", names=channels)
    starts = pd.to_datetime(read_tsv(folder / "sub-Zoe1_scans.tsv", index_col=0)["acq_time"])
    start_s = (starts[f"{stem}motion.tsv"] - starts[f"eeg/{name.fpath.name}"]).total_seconds()
    rate_hz = json.loads((folder / f"{stem}motion.json").read_text())["SamplingFrequency"]
    motion["by_rate_s"] = start_s + motion.index / rate_hz
    motion["by_latency_s"] = start_s + motion["latency"]
    return raw, motion, read_tsv(folder / f"{stem}events.tsv")


def test_the_official_validator_finds_no_error(dataset):
    validator = Path(sys.executable).with_name("bids-validator-deno")
    done = subprocess.run([validator, "--format", "json", dataset[0]], capture_output=True)
    issues = json.loads(done.stdout)["issues"]["issues"]
    assert [issue for issue in issues if issue["severity"] == "error"] == []
    assert done.returncode == 0


@pytest.mark.parametrize(
    ("run", "parts"), [("early 3", [None]), ("=later 4", [None]), ("paused 7", ["part1", "part2"])]
)
def test_eeg_events_and_motion_share_one_time_base(dataset, run, parts):
    root, runs = dataset
    trials, moves_s, paths_mm = runs[run].trials.query("status == 'ok'"), [], []
    for part, (_, _, offset_s, rate) in zip(parts, CLOCKS[run], strict=True):
        raw, motion, motion_events = read_pair(root, run[-1], part)
        first_s = 1e6 * raw.get_data("C3")[0, 0]
        true_s = offset_s + rate * motion["camera_time"] - first_s
        np.testing.assert_allclose(motion["by_rate_s"], true_s, atol=1e-4)
        np.testing.assert_allclose(motion["by_latency_s"], true_s, atol=1e-4)
        assert (motion["eeg_time"] - true_s).abs().max() < 1e-4

        moves = [mark for mark in raw.annotations if mark["description"].startswith("move/")]
        moves_s += [(mark["description"], first_s + mark["onset"]) for mark in moves]
        onsets_s = motion_events.set_index("trial_type")["onset"] + motion["by_rate_s"][0]
        assert all(np.isclose(onsets_s, mark["onset"], atol=1e-4).any() for mark in moves)
        paths_mm.append(motion[["thumb_x", "thumb_y", "thumb_z"]])

    assert moves_s == [
        (
            f"move/{trial.move}" + "/corrected" * (trial.trial == 2),
            pytest.approx(trial.eeg_onset_s, abs=1e-4),
        )
        for trial in trials.dropna(subset="eeg_onset_s").itertuples()
    ]
    np.testing.assert_allclose(pd.concat(paths_mm), runs[run].track.xyz_mm, atol=1e-5)


def test_a_shared_file_is_divided_with_no_sample_lost_or_repeated(dataset):
    pairs = [("3", None), ("4", None), ("7", "part1"), ("7", "part2")]
    seconds = [1e6 * read_pair(dataset[0], *pair)[0].get_data("C3")[0] for pair in pairs]
    np.testing.assert_allclose(np.hstack(seconds), np.arange(EEG_S * 200) / 200, atol=1e-4)
    assert seconds[-1][0] == pytest.approx(PAUSE_S)


def test_channels_and_the_amplifiers_own_markers_are_described(dataset):
    raw, _, _ = read_pair(dataset[0], "4", None)
    assert raw.get_channel_types() == ["eeg", "eeg", "eog", "stim"]
    assert (raw.info["bads"], raw.info["line_freq"]) == (["Cz"], 50)
    (marker_s,) = raw.annotations.onset[raw.annotations.description == "marker/pulse"]
    assert 1e6 * raw.get_data("C3")[0, 0] + marker_s == pytest.approx(50, abs=1e-4)
    assert list(raw.annotations.description).count("other_move/multiple") == 2


def test_text_stays_text_and_simulated_data_says_so(dataset):
    root = dataset[0]
    for path in root.rglob("*.tsv"):
        assert not re.search(r"(^|\t)=", path.read_text(), re.MULTILINE), path
    events = read_tsv(next(root.glob("sub-11/motion/*events.tsv"))).dropna(subset="corrected")
    assert events["reason"].tolist() == ["'=1+1 '<script>"] * 2
    assert read_tsv(root / "participants.tsv")["source_subject"].tolist() == ["sub-Zoë 1", "'=1+1"]
    assert "simulated" in json.loads((root / "dataset_description.json").read_text())["Name"]


@given(st.lists(st.text("sub-aA1é _親", min_size=1), unique=True))
def test_labels_are_legal_and_distinct(names):
    labels = subject_labels([*names, *(f"sub-{name}" for name in names)]).values()
    assert all(re.fullmatch("[A-Za-z0-9]+", label) for label in labels)
    assert len({label.lower() for label in labels}) == len(labels)


def test_a_legal_name_is_kept_whoever_joins():
    assert subject_labels(["01", "sub-01", "sub 0_1"])["sub-01"] == "01"


def test_runs_keep_their_numbers_only_if_those_tell_them_apart():
    assert run_indices(["run-2", "run 05"]) == {"run-2": 2, "run 05": 5}
    assert run_indices(["a-2", "b-2", "rest"]) == {"a-2": 1, "b-2": 2, "rest": 3}
    assert run_indices(["practice", "run-1"]) == {"practice": 2, "run-1": 1}


@pytest.mark.parametrize("name", ["test.bdf", "test.vhdr", "S001*.edf"])
def test_real_recordings_keep_their_samples_and_trigger_codes(tmp_path, store, real, name):
    path = min((real / "eeg").glob(name))
    source = read_eeg(path)
    run = store(tmp_path / "work", SCENARIO, pieces=[(0, source.times[-1], 0, 1)])
    write_bids_subject(
        label="01",
        run_files={"run-1": run.files},
        eeg_files={"run-1": path},
        frame="calibration",
        cleaning=CleaningSettings(),
        simulated=False,
        bids_dir=tmp_path / "bids" / "sub-01",
    )
    name = BIDSPath("01", task="thumb", run="1", datatype="eeg", root=tmp_path / "bids")
    raw = read_raw_bids(name, verbose="error")

    np.testing.assert_allclose(raw.get_data(), source.get_data(), rtol=1e-6, atol=1e-12)
    if "stim" in source:
        assert np.array_equal(raw.get_data("stim").astype(int), source.get_data("stim").astype(int))
