import mne
import numpy as np
import pytest
from pymatreader import read_mat

from pollex.config.eeg import EpochSettings
from pollex.eeg.epochs import write_epochs
from pollex.export.eeglab import write_sets
from pollex.simulate.scenario import Amplifier, Scenario
from pollex.simulate.subject import simulate_eeg

SCENARIO = Scenario(
    positions_mm={"=1+1": (-21, 9, -3), "<script>": (1, -15, 6), "łuk": (22, 7, -4)},
    eeg=Amplifier(channels=3),
)


def export(tmp_path, count):
    raw, truth = simulate_eeg(SCENARIO)
    trials = truth.trials.assign(run="run 1", type="free", **{"flash.started": 1.5})
    trials.loc[1, "corrected"] = "relabel"
    files = [tmp_path / "movement-epo.fif", tmp_path / "pulse-epo.fif"]
    for file, lock in zip(files, ("movement", "pulse"), strict=True):
        write_epochs(
            file, {"run 1": raw}, trials[:count], lock, EpochSettings(tmin_s=-1, tmax_s=0.5)
        )
    write_sets(tmp_path / "sets", files, simulated=True)
    return raw, trials, tmp_path / "sets"


def test_another_reader_gets_the_samples_and_each_trials_row(tmp_path):
    raw, trials, folder = export(tmp_path, 10)
    eeg = read_mat(folder / "movement.set")

    onsets = np.rint(trials["eeg_onset_s"].to_numpy() * 250).astype(int)
    expected_uv = 1e6 * raw.get_data()[:, np.arange(-250, 126)[:, None] + onsets]
    np.testing.assert_allclose(eeg["data"], expected_uv, atol=1e-3)
    assert (eeg["srate"], eeg["xmin"]) == (250, -1)
    assert eeg["chanlocs"]["labels"] == raw.ch_names
    assert eeg["event"]["type"] == trials["move"].tolist()
    assert eeg["event"]["latency"] == [251 + 376 * epoch for epoch in range(10)]
    assert eeg["event"]["reaction_s"] == pytest.approx(trials["reaction_s"].tolist())
    assert [len(text) > 0 for text in eeg["event"]["corrected"]] == [n == 1 for n in range(10)]
    assert (eeg["event"]["log_type"][0], eeg["event"]["flash_started"][0]) == ("free", 1.5)
    assert "Simulated" in eeg["comments"]


@pytest.mark.parametrize("most_bytes", [2e9, 1000])
def test_mne_reads_the_set_back(tmp_path, monkeypatch, most_bytes):
    monkeypatch.setattr("pollex.export.eeglab.MAX_VARIABLE_BYTES", most_bytes)
    _, trials, folder = export(tmp_path, 10)
    assert (folder / "pulse.fdt").exists() == (most_bytes == 1000)
    epochs = mne.read_epochs_eeglab(folder / "pulse.set", verbose="error")
    names = {code: name for name, code in epochs.event_id.items()}
    assert [names[code] for code in epochs.events[:, 2]] == trials["move"].tolist()
    written = mne.read_epochs(tmp_path / "pulse-epo.fif", verbose="error")
    np.testing.assert_allclose(epochs.get_data(), written.get_data(), atol=1e-10)


@pytest.mark.parametrize(("count", "sets"), [(0, 0), (1, 2)])
def test_few_trials(tmp_path, count, sets):
    assert len(list(export(tmp_path, count)[2].glob("*.set"))) == sets
