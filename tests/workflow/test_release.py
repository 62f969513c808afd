"""What users made with release 0.1, and the examples of its manual, keep working."""

import shutil
from dataclasses import replace
from pathlib import Path

import mne

from pollex.config.eeg import AnalysisSettings
from pollex.eeg import decoding, design, rhythms
from pollex.eeg.cleaning import clean_raw
from pollex.simulate.scenario import CAMERA_1, CAMERA_2, Scenario
from pollex.simulate.subject import simulate_subject
from pollex.video import read_fields
from tests.lab import Lab, link_subject

# Leaves Snakemake's records as that release's jobs did.
EARLIER_RUN = """
rule earlier:
    output:
        "results/s1/calibration.toml",
        directory("results/s1/figures"),
    params:
        job={"stage": "report.report_subject"},
    shell:
        "mkdir {output[1]}; touch {output[0]} {output[1]}/old.svg"
"""


def test_its_project_runs_over_its_own_results_and_no_others(tmp_path, recordings):
    lab = Lab(tmp_path)
    link_subject(recordings[0], lab.data / "s1")
    (tmp_path / "Snakefile").write_text(EARLIER_RUN)
    lab.run()
    (tmp_path / "Snakefile").write_text(
        "from pollex.stages.project import WORKFLOW\ninclude: WORKFLOW\n"
    )
    shutil.copyfile(Path(__file__).with_name("config-0.1.yaml"), tmp_path / "config.yaml")
    mine = lab.results / "s1" / "figures" / "mine.svg"
    mine.write_text("hers")

    lab.run("results/s1/calibration.toml")

    assert "matrix" in (lab.results / "s1" / "calibration.toml").read_text()
    assert list(mine.parent.iterdir()) == [mine]
    assert (lab.results / "outdated" / "s1" / "figures" / "old.svg").exists()


def test_its_examples_of_simulating_and_reading_video(tmp_path):
    narrow = replace(CAMERA_2, azimuth_deg=5, container="avi")
    scenario = Scenario(trials=1, cameras=(CAMERA_1, narrow), odd_trials={1: "early"})
    truth = simulate_subject(tmp_path, replace(scenario, margin_s=1.5, eeg=None))
    assert list(truth.runs["run-1"].trials["status"]) == ["early"]
    _, luma = next(iter(read_fields(str(tmp_path / "run-1" / "cam1.dv"))))
    assert (luma.dtype, luma.shape) == ("uint8", (288, 720))


def test_its_example_of_analysing_any_eeg(real):
    raw, _ = clean_raw(mne.io.read_raw(next(real.glob("eeg/**/S001R03.edf")), verbose="error"))
    events, codes = mne.events_from_annotations(raw, {"T1": 1, "T2": 2})
    epochs = rest = mne.Epochs(raw, events, codes, -3.5, 3.9, baseline=None, preload=True)
    settings = AnalysisSettings(baseline_s=(-3, 0), move_window_s=(0.5, 3.5), min_trials=12)

    mu = rhythms.power_changes(epochs, rest, settings).percent["mu"]
    assert dict(zip(mu.channels, mu.within(settings.move_window_s)[0], strict=True))["C3"] < 0
    for features in decoding.features(epochs, rest, settings):
        score = decoding.decode(features, design.trial_table(epochs), "target", settings)
        assert 0 < score.p_value <= 1
