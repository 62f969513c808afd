"""What one run of the real workflow gives, against the simulator's truth."""

import json
import os
import sys
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import pollex
from pollex.config.settings import Settings
from tests.lab import AWKWARD, AWKWARD_POSITIONS, WITH_EEG


def test_trials_have_the_true_labels_and_times(finished_lab, recordings):
    truth = recordings[1].trials
    trials = pd.read_csv(finished_lab.results / WITH_EEG / "run-1" / "trials.csv")
    assert list(trials["status"]) == list(truth["status"])
    assert list(trials["move"]) == list(truth["move"])
    for column in ("pulse_s", "onset_s", "eeg_pulse_s", "eeg_onset_s"):
        np.testing.assert_allclose(trials[column], truth[column], atol=0.005)
    moves = recordings[1].moves
    earliest_s, latest_s = moves["earliest_offset_s"] - 0.005, moves["latest_offset_s"] + 0.005
    assert trials["offset_s"].between(earliest_s, latest_s).all()
    for column in ("amplitude_mm", "path_mm", "peak_speed_mm_s"):
        np.testing.assert_allclose(trials[column], truth[column], rtol=0.03)


def test_the_path_is_true_to_an_eighth_of_a_millimetre(finished_lab, recordings):
    table = pd.read_csv(finished_lab.results / WITH_EEG / "run-1" / "positions.csv")
    seen = table.dropna(subset="x_mm")
    assert len(seen) > 0.97 * len(table)
    got = seen[["x_mm", "y_mm", "z_mm"]].to_numpy()
    want = recordings[1].performance.position_mm(seen["time_s"].to_numpy())
    got, want = got - got.mean(axis=0), want - want.mean(axis=0)
    error = Rotation.align_vectors(want, got)[0].apply(got) - want
    assert np.sqrt((error**2).sum(axis=1).mean()) < 0.125


def test_epochs_carry_their_trials(finished_lab, recordings):
    epochs = mne.read_epochs(finished_lab.results / WITH_EEG / "movement-epo.fif", verbose="error")
    truth = recordings[1].trials.set_index("trial").loc[epochs.metadata["trial"]]
    names = {code: name for name, code in epochs.event_id.items()}
    assert len(epochs) >= 9
    assert [names[code] for code in epochs.events[:, 2]] == list(truth["move"])


def test_the_dataset_table_keeps_names_as_text(finished_lab):
    table = pd.read_csv(finished_lab.results / "trials.csv", dtype=str)
    assert set(table["subject"]) == {WITH_EEG, f"'{AWKWARD}"}
    labelled = table[table["subject"] != WITH_EEG]
    assert set(labelled["to_position"]) == {"<script>", "'=1+1", "up é"}
    assert labelled["eeg_onset_s"].isna().all()


def test_the_chosen_exports_are_written(finished_lab):
    suffixes = {path.suffix for path in (finished_lab.results / WITH_EEG / "export").rglob("*")}
    assert {".c3d", ".trc", ".set"} <= suffixes
    assert len(list((finished_lab.results / "bids").rglob("*_motion.tsv"))) == 2


def test_every_report_says_that_it_is_simulated(finished_lab):
    pages = list(finished_lab.results.rglob("report.html"))
    assert len(pages) == 3
    assert all("simulated" in page.read_text(encoding="utf-8").lower() for page in pages)
    assert json.loads((finished_lab.results / WITH_EEG / "metrics.json").read_text("utf-8"))


def test_the_terminal_shows_progress_and_one_summary(finished_lab):
    lines = (finished_lab.folder / "printed.txt").read_text(encoding="utf-8").splitlines()
    assert len(lines) < 50
    assert sum(line.endswith("10 trials: 10 ok") for line in lines) == 2
    assert lines[-1] == "Report: results/report.html"
    (log,) = (finished_lab.folder / ".snakemake" / "log").iterdir()
    assert "rule synchronise:" in log.read_text(encoding="utf-8")


def test_no_result_names_a_person_or_a_folder_of_this_machine(finished_lab, recordings):
    folders = [finished_lab.folder.parent, recordings[0], sys.prefix, "Secretname"]
    for path in filter(Path.is_file, finished_lab.results.rglob("*")):
        assert not any(os.fsencode(folder) in path.read_bytes() for folder in folders), path


def test_load_gives_names_as_they_were_typed(finished_lab):
    study = pollex.load(finished_lab.results)
    assert set(study) == set(study.subjects["subject"]) == {WITH_EEG, AWKWARD}
    assert set(study[AWKWARD].trials["to_position"]) == set(AWKWARD_POSITIONS.values())
    assert set(study[AWKWARD].positions("run-1")["position"].dropna()) == {
        "<script>",
        "=1+1",
        "up é",
    }
    assert study[WITH_EEG].settings.epochs == Settings().epochs
    assert len(study[WITH_EEG].epochs("pulse", clean=False)) >= 9
    with pytest.raises(KeyError, match="Did you mean 010"):
        study["01O"]
