import mne
import numpy as np
import pytest

from pollex.config.eeg import AnalysisSettings, CleaningSettings
from pollex.eeg.cleaning import clean_raw, clean_recordings
from pollex.eeg.eyes import regression_weights
from pollex.eeg.read import PAUSE, read_eeg
from pollex.eeg.rhythms import power_changes
from pollex.errors import PollexError

PLAIN = {"reference": "recorded", "eyes": "none"}


def steps(record):
    return {step.name: step for step in record.steps}


def with_channel(raw, name, samples):
    info = mne.create_info(
        [*raw.ch_names, name], raw.info["sfreq"], [*raw.get_channel_types(), "eeg"]
    )
    return mne.io.RawArray(np.vstack([raw.get_data(), samples]), info)


def photodiode(raw):
    noise = np.random.default_rng(0).normal(0, 10e-6, raw.n_times)
    return 900e-6 * (raw.times % 6 < 0.2) + noise


@pytest.mark.parametrize("mains_hz", [50, 60])
def test_drift_and_hum_go_and_a_readiness_potential_stays(mains_hz):
    time_s = np.arange(60 * 250) / 250
    readiness = -10 * np.interp(time_s, [29, 29.6, 30, 30.4], [0, 0.3, 1, 0])
    noise = np.random.default_rng(0).normal(0, 0.05, (3, len(time_s)))
    data = readiness + noise + 5000 + 3 * time_s + 20 * np.sin(2 * np.pi * mains_hz * time_s)
    raw = mne.io.RawArray(1e-6 * data, mne.create_info(["C3", "Cz", "C4"], 250, "eeg"))
    cleaned, record = clean_raw(raw)
    microvolts = 1e6 * cleaned.get_data("Cz", 28 * 250, 31 * 250)[0]
    assert abs(microvolts - microvolts[:125].mean() - readiness[28 * 250 : 31 * 250]).max() < 0.7
    assert f"{mains_hz} Hz" in steps(record)["Line noise"].text
    assert np.array_equal(raw.get_data(), 1e-6 * data)


def test_no_filter_crosses_a_pause(simulated):
    raw, _ = simulated(blinks_per_minute=0)
    data = raw.get_data()
    data[:, 30 * 128 :] += 0.01
    paused = mne.io.RawArray(data, raw.info, 500).set_annotations(
        mne.Annotations([30], [0], [PAUSE])
    )
    cleaned, _ = clean_raw(paused, CleaningSettings(**PLAIN))
    assert abs(cleaned.get_data("eeg")).max() < 100e-6
    assert cleaned.annotations.onset.tolist() == [30]


@pytest.mark.parametrize("name", ["X1", "Oz"])
def test_a_photodiode_never_enters_the_reference_whatever_its_name(simulated, name):
    raw, _ = simulated()
    expected = clean_raw(raw)[0].get_data("C3")
    cleaned, _ = clean_raw(with_channel(raw, name, photodiode(raw)))
    assert abs(cleaned.get_data("C3") - expected).max() < 5e-6  # 45 µV if it entered


def test_bad_channels_are_found_or_listed_and_interpolated_as_by_mne(simulated):
    raw, _ = simulated(channels=32, line_uv=0)
    rng = np.random.default_rng(0)
    raw.apply_function(lambda row: 0 * row, "P3")
    raw.apply_function(lambda row: row + rng.normal(0, 200e-6, len(row)), "T8")
    raw.apply_function(lambda row: rng.normal(0, 12e-6, len(row)), "F4")
    settings = CleaningSettings(bad_channels=["o1"], high_pass_hz=None, line_hz=None, **PLAIN)
    cleaned, record = clean_raw(raw, settings)
    assert dict(record.bad_channels[["channel", "why"]].to_numpy()) == {
        "P3": "flat",
        "T8": "over 5 times the usual amplitude",
        "F4": "unlike every other channel",
        "O1": "listed in the config",
    }
    raw.set_montage(cleaned.get_montage()).info["bads"] = ["P3", "T8", "F4", "O1"]
    raw.interpolate_bads(origin=(0, 0, 0))
    np.testing.assert_allclose(cleaned.get_data(), raw.get_data(), atol=1e-9)


def test_a_strong_focal_rhythm_is_no_bad_channel_but_a_loose_electrode_is(simulated):
    raw, _ = simulated()
    rng = np.random.default_rng(0)
    rhythm = mne.filter.filter_data(rng.normal(size=raw.n_times), 128, 9, 12)
    raw.apply_function(lambda row: row + 25e-6 * rhythm / rhythm.std(), "C3")
    raw.apply_function(lambda row: row[::-1], "P4")
    assert clean_raw(raw)[1].bad_channels["channel"].tolist() == ["P4"]


@pytest.mark.parametrize(
    ("channels", "eog", "method"),
    [(19, True, "regression"), (19, False, "frontal"), (64, True, "ICA")],
)
def test_blinks_are_removed_and_the_motor_cortex_is_spared(simulated, channels, eog, method):
    raw, _ = simulated(channels=channels)
    eye = raw.get_data("VEOG")[0]
    raw = raw if eog else raw.pick("eeg")
    before = clean_raw(raw, CleaningSettings(eyes="none"))[0]
    cleaned, record = clean_raw(raw)
    assert method in steps(record)["Eye artefacts"].text

    def blink_uv(recording):
        return abs(140 * np.polyfit(eye, recording.get_data("Fp1")[0], 1)[0])

    assert blink_uv(cleaned) < 0.1 * blink_uv(before)
    mu = [x.copy().filter(8, 13).get_data("C3")[0] for x in (before, cleaned)]
    assert np.std(mu[1] - mu[0]) < 0.2 * np.std(mu[0])
    assert np.array_equal(clean_raw(raw)[0].get_data(), cleaned.get_data())


@pytest.mark.parametrize("monopolar", [True, False])
def test_the_amplifiers_reference_is_not_taken_for_an_eye(simulated, monopolar):
    raw, _ = simulated()
    expected = clean_raw(raw)[0].get_data("Cz")
    vertex = raw.get_data("Cz")[0]
    raw.apply_function(lambda row: row - vertex, "all" if monopolar else "eeg")
    cleaned, record = clean_raw(raw)
    assert record.bad_channels.empty
    assert np.std(cleaned.get_data("Cz") - expected) < 0.25 * np.std(expected)
    assert ("VEOG, HEOG" in steps(record)["Reference"].text) == monopolar


@pytest.mark.parametrize("reference", [[], "average", ["T7"]])
def test_a_channel_that_was_set_to_zero_is_not_the_amplifiers_reference(simulated, reference):
    raw = simulated()[0].set_eeg_reference(reference)
    raw = raw.drop_channels("T7").apply_function(lambda row: 0 * row, "Cz")
    assert clean_raw(raw)[1].bad_channels["channel"].tolist() == ["Cz"]


def test_a_channel_with_long_gaps_is_bad_but_a_dropout_of_all_is_marked(simulated):
    raw, _ = simulated()
    raw.apply_function(lambda row: np.where(raw.times < 30, np.nan, row), "O1")
    raw.apply_function(lambda row: np.where(raw.times // 2 == 20, np.nan, row), "all")
    cleaned, record = clean_raw(raw)
    assert record.bad_channels["channel"].tolist() == ["O1"]
    assert cleaned.annotations.duration.sum() == 2


def test_regression_weights_are_mnes(simulated):
    raw, _ = simulated()
    raw.set_eeg_reference([])
    weights = regression_weights(raw.get_data("eeg")[None], raw.get_data("eog")[None])
    np.testing.assert_allclose(weights, mne.preprocessing.EOGRegression().fit(raw).coef_, atol=1e-9)


def test_three_channels_get_what_they_can_support(simulated):
    raw, _ = simulated(channels=3, eog=False)
    cleaned, record = clean_raw(raw, CleaningSettings(bad_channels=["Cz"]))
    assert cleaned.ch_names == ["C3", "C4"]
    assert [step.name for step in record.steps if not step.done] == ["Reference", "Eye artefacts"]
    assert "dropped" in steps(record)["Bad channels"].text


def test_128_channels_are_averaged_to_zero(simulated):
    cleaned, record = clean_raw(simulated(4, channels=128)[0], CleaningSettings(eyes="regression"))
    assert cleaned.get_data("eeg").shape[0] == 128 and record.bad_channels.empty
    assert abs(cleaned.get_data("eeg").mean(axis=0)).max() < 1e-12


def test_linked_mastoids(simulated):
    raw, _ = simulated(channels=3)
    mastoid = raw.get_data("Cz")[0][::-1]
    raw = with_channel(with_channel(raw, "M1", 0 * mastoid), "M2", mastoid)
    settings = CleaningSettings(
        reference=["M1", "M2"], eyes="none", high_pass_hz=None, line_hz=None
    )
    cleaned, _ = clean_raw(raw, settings)
    np.testing.assert_allclose(cleaned.get_data("C3"), raw.get_data("C3") - mastoid / 2)


def test_runs_are_brought_to_one_rate_and_montage_without_a_shift():
    def recording(rate_hz, names):
        time_s = np.arange(20 * rate_hz) / rate_hz
        wave = np.tile(2e-5 * np.sin(2 * np.pi * 7 * time_s), (len(names), 1))
        return mne.io.RawArray(wave, mne.create_info(names, rate_hz, "eeg"))

    raws = {"a": recording(2048, ["C3", "Cz", "C4"]), "b": recording(1000, ["C4", "C3"])}
    cleaned, record = clean_recordings(raws, CleaningSettings(line_hz=None, high_pass_hz=None))
    for raw in cleaned.values():
        assert (raw.ch_names, raw.info["sfreq"]) == (["C3", "C4"], 500)
        wave = 2e-5 * np.sin(2 * np.pi * 7 * raw.times)
        assert abs(raw.get_data("C3")[0] - wave)[100:-100].max() < 1e-7
    assert {found.kind for found in record.findings} == {"eeg_rates_differ", "eeg_channels_differ"}


def test_a_recording_of_nothing_is_refused_with_the_cause():
    with pytest.raises(PollexError, match="flat"):
        clean_raw(mne.io.RawArray(np.zeros((2, 900)), mne.create_info(["C3", "C4"], 100, "eeg")))
    with pytest.raises(PollexError, match="no scalp channel"):
        clean_raw(mne.io.RawArray(np.ones((1, 900)), mne.create_info(["PHOTO"], 100, "eeg")))


@pytest.mark.parametrize("person", ["S001", "S002"])
def test_a_real_fist_lowers_8_to_30_hz_power_on_both_sides(real, person):
    raws = {path.name: read_eeg(path) for path in sorted(real.glob(f"eeg/{person}R*.edf"))}
    cleaned, record = clean_recordings(raws, CleaningSettings())
    assert steps(record)["Eye artefacts"].done and steps(record)["Reference"].done
    raw = mne.concatenate_raws(list(cleaned.values()))
    events, _ = mne.events_from_annotations(raw, {"T2": 1})
    epochs = mne.Epochs(raw, events, tmin=-3.5, tmax=3.9, baseline=None, preload=True)
    settings = AnalysisSettings(baseline_s=(-3, 0), move_window_s=(0.5, 3.5), mu_hz=(8, 30))
    power = power_changes(epochs, epochs, settings).percent["mu"]
    change = dict(zip(power.channels, power.within((0.5, 3.5))[0], strict=True))
    assert change["C3"] < -15 and change["C4"] < -15, change
