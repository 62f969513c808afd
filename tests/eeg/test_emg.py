import mne
import numpy as np
import pandas as pd
import pytest
from scipy import signal

from pollex.config.eeg import CleaningSettings
from pollex.eeg.emg import analyse_muscle, coherence, with_emg
from pollex.motion.results import Trials
from pollex.report.muscle import muscle_metrics, muscle_section
from pollex.report.parts import Chart
from pollex.sync.clock import Clock
from pollex.sync.timeline import Timeline

EEG_AHEAD_S = 3.0


def run_with_emg(tmp_path, rate_hz=1000, rise_s=0.015, name="EMG APB", silent=()):
    """Thirty bursts of 18 times the rest, under hum and drift, 40 to 90 ms before their moves."""
    rng = np.random.default_rng(0)
    burst_s = 5 + 3 * np.arange(30) + rng.uniform(0, 0.5, 30)
    time_s = np.arange(100 * rate_hz) / rate_hz
    since_s = time_s[:, None] - np.delete(burst_s, silent)
    size = ((since_s / rise_s).clip(0, 1) * np.exp(-((since_s / 0.3) ** 2))).sum(axis=1)
    band = signal.butter(2, (20, 0.25 * rate_hz), "band", fs=rate_hz, output="sos")
    noise = signal.sosfilt(band, rng.normal(size=len(time_s)))
    emg_uv = (4 + 70 * size) * noise / noise.std() + 30 * np.sin(100 * np.pi * time_s) + 90 * time_s
    info = mne.create_info(["C3", "Cz", "C4", name], rate_hz, "eeg")
    data_uv = np.vstack([rng.normal(0, 10, (3, len(time_s))), emg_uv])
    mne.io.RawArray(1e-6 * data_uv, info).save(tmp_path / "eeg.fif")

    onset_s = burst_s + rng.uniform(0.04, 0.09, 30) - EEG_AHEAD_S
    table = {"pulse_s": onset_s - 0.35, "onset_s": onset_s, "eeg_onset_s": onset_s + EEG_AHEAD_S}
    timeline = object.__new__(Timeline)  # only its clock matters here
    clock = Clock(np.array([[0, 96, EEG_AHEAD_S, 1.0]]))
    vars(timeline).update(time_s=np.arange(5000) / 50, eeg={"eeg.fif": clock})
    trials = Trials(pd.DataFrame(table), pd.DataFrame(), np.empty(0))
    return with_emg(trials, timeline, [tmp_path / "eeg.fif"], CleaningSettings()), burst_s


@pytest.mark.parametrize(("rate_hz", "rise_s"), [(1000, 0.015), (2048, 0.06), (500, 0.002)])
def test_onsets_are_within_5_ms_on_both_clocks(tmp_path, rate_hz, rise_s):
    trials, burst_s = run_with_emg(tmp_path, rate_hz, rise_s)
    table = trials.table
    assert np.sqrt(np.mean((table["eeg_emg_onset_s"].to_numpy() - burst_s) ** 2)) < 0.005
    np.testing.assert_allclose(
        table["emg_onset_s"], table["eeg_emg_onset_s"] - EEG_AHEAD_S, atol=2e-4
    )
    np.testing.assert_allclose(
        table["premotor_s"], table["emg_onset_s"] - table["pulse_s"], atol=2e-4
    )
    fields = np.rint((burst_s - EEG_AHEAD_S) * 50).astype(int)
    assert np.median(trials.emg_uv[fields - 3]) < 6 and np.median(trials.emg_uv[fields + 4]) > 45
    assert np.isnan(trials.emg_uv[-1])


def test_a_move_with_no_burst_has_no_onset(tmp_path):
    trials, _ = run_with_emg(tmp_path, silent=range(0, 30, 2))
    assert trials.table["emg_onset_s"].isna().tolist() == [True, False] * 15


def test_a_run_with_no_emg_gains_no_column(tmp_path):
    trials, _ = run_with_emg(tmp_path, name="ECG")
    assert "premotor_s" not in trials.table and not trials.emg_uv.size


def locked(rng, trials=30, coupling=0.0, rate_hz=200):
    """EEG with a potential and EMG with a burst, whose size follows C3's 20 Hz by `coupling`."""
    time_s = np.arange(-rate_hz, rate_hz + 1) / rate_hz
    beta = np.sin(2 * np.pi * (20 * time_s + rng.uniform(size=(trials, 1))))
    eeg = rng.normal(0, 3, (trials, 3, len(time_s))) + 30 * np.exp(-((time_s / 0.03 - 3) ** 2))
    eeg[:, 0] += 3 * beta
    size = 4 + 70 * (time_s > 0) * np.exp(-((time_s / 0.3) ** 2)) * rng.uniform(0.5, 2, (trials, 1))
    emg = size * (1 + coupling * beta) * rng.normal(size=beta.shape)
    return np.hstack([eeg, emg[:, None]]), time_s


def test_coherence_is_scipys_where_nothing_is_locked_to_the_onset():
    rng = np.random.default_rng(0)
    eeg = rng.normal(size=(200, 1, 200))
    emg = eeg + rng.normal(size=eeg.shape)
    hz, values, _ = coherence(eeg, emg, 200)
    all_hz, expected = signal.coherence(eeg.ravel(), emg.ravel(), 200, nperseg=100, noverlap=0)
    np.testing.assert_allclose(values[0, 0], expected[np.isin(all_hz, hz)], atol=0.01)


def test_unrelated_signals_pass_the_level_in_about_one_subject_of_twenty():
    rng, passed = np.random.default_rng(0), 0
    for _ in range(200):
        data = locked(rng)[0][..., 200:400]
        _, values, level = coherence(data[:, :3], np.hstack([data[:, 3:], abs(data[:, 3:])]), 200)
        passed += values.max() > level
    assert 2 <= passed <= 16


@pytest.mark.parametrize("coupling", [0.0, 0.8])
def test_the_report_claims_only_a_coupling_that_is_there(coupling):
    data, _ = locked(np.random.default_rng(1), coupling=coupling)
    info = mne.create_info(["C3", "Cz", "C4", "APB"], 200, ["eeg"] * 3 + ["emg"])
    trials = pd.DataFrame({"status": "ok", "to_position": ["A", "B"] * 15, "premotor_s": 0.3})
    trials = trials.assign(onset_s=1.0, emg_onset_s=0.94)
    muscle, evokeds = analyse_muscle(mne.EpochsArray(1e-6 * data, info, tmin=-1, metadata=trials))
    assert [(each.comment, each.nave) for each in evokeds] == [
        ("all", 30),
        ("target/A", 15),
        ("target/B", 15),
    ]
    assert evokeds[0].get_peak("eeg", return_amplitude=True)[1:] == pytest.approx(
        (0.09, 30e-6), rel=0.1
    )

    text, *parts = muscle_section(muscle, muscle_metrics(muscle, trials)).content
    assert "300 ms after the flash" in text and "60 ms before" in text
    assert ("EMG cohere: " in parts[1]) == bool(coupling)
    assert not coupling or "between C3 and the rectified APB at 20 Hz" in parts[1]
    assert [part.name for part in parts if isinstance(part, Chart)] == [
        "emg-averages",
        "emg-coherence",
    ]
