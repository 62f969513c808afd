"""A dataset of awkward subjects, judged by the official validator and read back by MNE-BIDS."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mne_bids import BIDSPath, read_raw_bids

from pollex.config.eeg import CleaningSettings
from pollex.config.export import ExportSettings
from pollex.eeg.epochs import list_files
from pollex.eeg.read import read_eeg
from pollex.export.bids.dataset import write_dataset
from pollex.export.bids.names import run_labels, subject_labels
from pollex.export.bids.subject import write_subject
from pollex.privacy import eeg_names
from pollex.simulate.scenario import Scenario
from pollex.sync.clock import Clock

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
NAME = "Secretname"
LOG = {"condition": "=1+1\t<script>", "onset": 4.5, "participant": "Eva", "file": f"{NAME}_1.png"}
PEOPLE = {"group": "patient", "lastName": "Nováková", "date_of_birth": "1966-02-14"}


def write_eeg(path):
    """C3 counts the file's seconds in µV, so any sample tells where it came from."""
    time_s = np.arange(EEG_S * SAMPLING_HZ) / SAMPLING_HZ
    info = mne.create_info(["C3", "Cz", "VEOG", "STI"], SAMPLING_HZ, ["eeg"] * 3 + ["stim"])
    data_uv = np.tile(time_s, (4, 1))
    data_uv[1] = np.random.default_rng(0).normal(0, 20, len(time_s))
    raw = mne.io.RawArray(1e-6 * data_uv, info, first_samp=123, verbose="error")
    texts = ["pulse", f"{NAME} is dizzy", f"BAD {NAME}", "New Segment/"]
    raw.set_annotations(mne.Annotations([50.0, 51, 52, PAUSE_S], 0, texts))
    raw.info["subject_info"] = {"last_name": NAME, "hand": 1}
    raw.save(path, verbose="error")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory, store):
    home = tmp_path_factory.mktemp("bids")
    write_eeg(home / "eeg_raw.fif")
    runs = {
        name: store(home / f"work{number}", SCENARIO, number, pieces)
        for number, (name, pieces) in enumerate(CLOCKS.items())
    }
    first = [replace(r.run, name=name, trials=r.trials.assign(**LOG)) for name, r in runs.items()]
    # The second has two sessions: one in two EEG files, and one filmed by a single camera.
    clocks = {"a.fif": (0.0, 20.0, 1.0, RATE), "b.fif": (22.0, 50.0, -22.0, RATE)}
    run = runs["no eeg 9"].run
    timeline = replace(run.timeline, eeg={k: Clock(np.array([v])) for k, v in clocks.items()})
    trials = run.trials.assign(
        **{f"eeg_{k}": timeline.to_eeg(run.trials[k]) for k in ("pulse_s", "onset_s")}
    )
    flat = replace(
        run.track, xyz_mm=run.track.xyz_mm * np.nan, views_px={"cam1": timeline.points_px[0]}
    )
    second = [
        replace(run, name="ses-1/run-1", timeline=timeline, trials=trials),
        replace(run, name=f"ses-{NAME}/run-1", track=flat),
    ]
    for name in clocks:
        (home / name).symlink_to(home / "eeg_raw.fif")

    cleaning = CleaningSettings(bad_channels=("Cz",), line_hz=50)
    shared = {name: ([home / "eeg_raw.fif"], cleaning) for name in runs if CLOCKS[name]}
    split = {"ses-1/run-1": ([home / name for name in clocks], cleaning)}
    subjects = {}
    for name, label, own, files, hand in (
        (NAME, "01", first, shared, None),
        ("=1+1", "02", second, split, "left"),
    ):
        hands = {run.name: hand for run in own}
        facts = list_files(files), hands, PEOPLE, {"Manufacturer": "BioSemi"}
        subjects[name] = write_subject(home / label, name, label, own, *facts), home / label
    settings = ExportSettings(authors=["A. Author", "B. Author"], license="CC0")
    write_dataset(home / "bids", subjects, settings).to_csv(home / "key.csv", index=False)
    return home / "bids", runs


def read_tsv(path, **options):
    return pd.read_csv(path, sep="\t", **options)


def read_pair(root, run, part):
    """The EEG, and the motion with its time on the EEG's clock by the standard's own means."""
    name = BIDSPath("01", task="thumb", acquisition=part, run=run, datatype="eeg", root=root)
    raw = read_raw_bids(name, verbose="error")
    stem = "motion/" + name.fpath.stem.replace("thumb", "thumb_tracksys-pollex").removesuffix("eeg")
    folder = root / "sub-01"
    channels = read_tsv(folder / f"{stem}channels.tsv")["name"]
    motion = read_tsv(folder / f"{stem}motion.tsv", names=channels)
    starts = pd.to_datetime(read_tsv(folder / "sub-01_scans.tsv", index_col=0)["acq_time"])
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
    events = read_tsv(next(root.glob("sub-01/eeg/*events.tsv"))).dropna(subset="trial")
    assert set(zip(events["condition"], events["log_onset"], strict=True)) == {
        ("'=1+1 <script>", 4.5)
    }
    assert "simulated" in json.loads((root / "dataset_description.json").read_text())["Name"]


def test_nothing_names_the_participant_or_claims_a_hand_that_nobody_stated(dataset):
    root = dataset[0]
    for path in root.rglob("*.*"):
        content = path.read_bytes() + bytes(path.relative_to(root))
        assert not re.search(rb"Secretname|Eva\b|Nov\xc3|1966-", content), path
    people = read_tsv(root / "participants.tsv", keep_default_na=False)
    assert people.to_numpy().tolist() == [
        ["sub-01", "patient", "n/a", "yes"],
        ["sub-02", "patient", "left", "yes"],
    ]
    key = pd.read_csv(root.with_name("key.csv"))
    assert key.iloc[-1].tolist() == ["=1+1", f"ses-{NAME}/run-1", "sub-02_ses-02_task-thumb_run-1"]


def test_the_config_describes_the_dataset(dataset):
    description = json.loads((dataset[0] / "dataset_description.json").read_text())
    assert (description["Authors"][0], description["License"]) == ("A. Author", "CC0")
    sidecar = json.loads(next(dataset[0].rglob("sub-01*run-4_eeg.json")).read_text())
    assert sidecar["Manufacturer"] == "BioSemi"
    assert sidecar["RecordingDuration"] == read_pair(dataset[0], "4", None)[0].times[-1]


def test_each_of_a_runs_files_gets_its_own_pulses(dataset):
    root, runs = dataset
    pulse_s = runs["no eeg 9"].trials["pulse_s"]
    for part, own_s in (
        ("part1", 1 + RATE * pulse_s[pulse_s < 20]),
        ("part2", RATE * pulse_s[pulse_s > 22] - 22),
    ):
        raw = read_raw_bids(
            BIDSPath("02", "1", "thumb", part, "1", root=root, datatype="eeg"), verbose="error"
        )
        pulses = [mark["onset"] for mark in raw.annotations if "pulse/" in mark["description"]]
        assert pulses == pytest.approx(own_s.tolist(), abs=1e-4)


def test_a_run_with_no_millimetres_is_given_in_pixels(dataset):
    root, runs = dataset
    channels = read_tsv(next(root.glob("sub-02/ses-02/motion/*channels.tsv")))
    motion = read_tsv(next(root.glob("sub-02/ses-02/motion/*motion.tsv")), names=channels["name"])
    assert "mm" not in set(channels["units"])
    expected_px = runs["no eeg 9"].run.timeline.points_px[0]
    np.testing.assert_allclose(motion[["thumb_cam1_x", "thumb_cam1_y"]], expected_px, atol=1e-5)


@given(st.lists(st.text("sub-aA01é _親", min_size=1), unique=True))
def test_labels_are_legal_and_distinct(names):
    labels = subject_labels([*names, *(f"sub-{name}" for name in names)]).values()
    assert all(re.fullmatch("[A-Za-z0-9]+", label) for label in labels)
    assert len({label.lower() for label in labels}) == len(labels)


def test_only_a_code_is_kept_as_a_label():
    names = ["sub-07", "P3", "sub-Zoë 1", "Novak", "6602141234"]
    assert subject_labels(names) == dict(zip(names, ["07", "P3", "09", "08", "10"], strict=True))


def test_runs_keep_their_numbers_only_if_those_tell_them_apart():
    def numbers(*names):
        return [run_labels(names)[name][1] for name in names]

    assert numbers("run-2", "run 05") == [2, 5]
    assert numbers("a-2", "b-2", "rest") == [1, 2, 3]
    assert numbers("practice", "run-1", "20060309") == [2, 1, 3]


@pytest.mark.parametrize("name", ["test.bdf", "test.vhdr", "S001*.edf"])
def test_real_recordings_keep_their_samples_and_trigger_codes(tmp_path, store, real, name):
    path = min((real / "eeg").glob(name))
    source = read_eeg(path)
    run = store(tmp_path / "work", SCENARIO, pieces=[(0, source.times[-1], 0, 1)])
    (shown,) = eeg_names([path]).values()
    timeline = replace(run.run.timeline, eeg={shown: run.run.timeline.eeg["eeg.fif"]})
    runs, files = (
        [replace(run.run, timeline=timeline)],
        list_files({"run-1": ([path], CleaningSettings())}),
    )
    write_subject(tmp_path / "bids/sub-01", "s1", "01", runs, files, {"run-1": None}, {}, {})
    name = BIDSPath("01", task="thumb", run="1", datatype="eeg", root=tmp_path / "bids")
    raw = read_raw_bids(name, verbose="error")

    np.testing.assert_allclose(raw.get_data(), source.get_data(), rtol=1e-6, atol=1e-12)
    if "stim" in source:
        assert np.array_equal(raw.get_data("stim").astype(int), source.get_data("stim").astype(int))
