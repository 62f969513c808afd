import mne
import numpy as np
import pytest

from pollex.config.eeg import AnalysisSettings, CleaningSettings, EpochSettings
from pollex.eeg.cleaning import clean_files, clean_raw, clean_recordings
from pollex.eeg.epochs import list_files, open_recordings, write_epochs
from pollex.eeg.read import PAUSE, read_eeg
from pollex.eeg.record import read_cleaned, read_ica
from pollex.eeg.rhythms import power_changes
from pollex.errors import PollexError
from pollex.report.cleaning import cleaning_section
from pollex.report.parts import Chart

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
    np.testing.assert_allclose(cleaned.get_data(raw.ch_names), raw.get_data(), atol=1e-9)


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


def with_gaze(raw):
    """Ten µV at the temples for a second in every two, spread as the simulator's own gaze is."""
    gaze = 10e-6 * (raw.times % 2 < 1) * np.where(raw.times % 4 < 2, 1, -1)
    sizes = np.polyfit(raw.get_data("HEOG")[0], raw.get_data().T, 1)[0]
    sizes *= 2 / (sizes[raw.ch_names.index("F8")] - sizes[raw.ch_names.index("F7")])
    for name, size in zip(raw.ch_names, sizes, strict=True):
        raw.apply_function(lambda row, size=size: row + size * gaze, name)
    return gaze


@pytest.mark.parametrize("eyes", ["ica", "regression"])
def test_gaze_leaves_the_scalp_and_stays_in_the_control(simulated, eyes):
    raw, _ = simulated()
    settings, names = CleaningSettings(eyes=eyes, high_pass_hz=None), ["F8", "F7", "GAZE"]
    without = clean_raw(raw, settings)[0].get_data(names)
    gaze = with_gaze(raw)
    added = clean_raw(raw, settings)[0].get_data(names) - without
    right, left, control = np.polyfit(gaze, added.T, 1)[0]
    assert abs(right - left) < 0.2 and control == pytest.approx(2, abs=0.1)


def test_the_config_overrules_the_choice_of_components(simulated):
    raw = simulated()[0].pick("eeg")
    cleaned, record = clean_raw(raw)
    removed = sorted(set(record.components.query("removed")["component"]))
    kept, _ = clean_raw(raw, CleaningSettings(keep_components=removed))
    np.testing.assert_allclose(kept.get_data(["Fp1", "Fp2"]).mean(0), kept.get_data("BLINKS")[0])
    assert cleaned.get_data("Fp1").std() < 0.7 * kept.get_data("Fp1").std()
    other = min(set(range(9)) - set(removed))
    fewer, record = clean_raw(raw, CleaningSettings(drop_components=[other]))
    assert np.linalg.matrix_rank(np.cov(fewer.get_data("eeg")), rtol=1e-10) == 18 - len(removed) - 1
    assert "on inspection" in steps(record)["Eye artefacts"].text
    with pytest.raises(PollexError, match="from 0 to"):
        clean_raw(raw, CleaningSettings(drop_components=[99]))


@pytest.mark.parametrize("with_lead", [True, False])
@pytest.mark.parametrize("reference", ["average", "recorded"])
def test_a_difference_between_the_ears_is_no_lateralisation(simulated, with_lead, reference):
    raw = simulated(blinks_per_minute=0)[0].pick("eeg")
    left_ear = 20e-6 * np.sin(2 * np.pi * 2 * raw.times)
    names = {name: f"{name}-A{2 if name[-1] in '2468' else 1}" for name in raw.ch_names}
    raw.apply_function(lambda row: row - left_ear, [k for k, v in names.items() if "A1" in v])
    raw.rename_channels(names)
    raw = with_channel(raw, "A1-A2", left_ear) if with_lead else raw
    cleaned, record = clean_raw(raw, CleaningSettings(reference=reference, eyes="none"))
    assert abs(np.polyfit(left_ear, np.subtract(*cleaned.get_data(["C3", "C4"])), 1)[0]) < 0.05
    assert "eeg_references_differ" in {found.kind for found in record.findings}
    assert ("by the lead" in steps(record)["Ears"].text) == with_lead


def test_two_ears_and_too_few_pairs_are_refused(simulated):
    raw = simulated(channels=3)[0].rename_channels({"C3": "C3-A1", "C4": "C4-A2"})
    with pytest.raises(PollexError, match="C3-A1 and C4-A2 were recorded against different ears"):
        clean_raw(raw)
    clean_raw(raw, CleaningSettings(rename_channels={"C3-A1": "C3", "C4-A2": "C4"}))


def test_the_amplifiers_high_pass_is_not_relabelled(simulated):
    cleaned, record = clean_raw(simulated()[0].filter(1.6, None))
    assert cleaned.info["highpass"] == record.high_pass_hz == 1.6
    assert [found.kind for found in record.findings] == ["eeg_amplifier_high_pass"]


@pytest.mark.parametrize("gain", [0.1, 10])
def test_a_run_of_another_size_gives_no_epoch(simulated, gain):
    odd = simulated(seed=1)[0].apply_function(lambda row: gain * row, "all")
    cleaned, record = clean_recordings({"odd": odd, "usual": simulated()[0]}, CleaningSettings())
    assert [(f.kind, f.message[:3]) for f in record.findings] == [("eeg_implausible_size", "odd")]
    assert [len(raw.annotations[raw.annotations.duration > 60]) for raw in cleaned.values()] == [
        1,
        0,
    ]


def test_a_wrong_unit_stops_and_the_named_setting_mends_it(simulated, tmp_path):
    raw, _ = simulated()
    raw.copy().apply_function(lambda row: 1e6 * row, "all").save(tmp_path / "eeg.fif")
    with pytest.raises(PollexError, match=r"set cleaning.scale to 1.0e-06"):
        open_recordings(list_files({"1": ([tmp_path / "eeg.fif"], CleaningSettings())}))
    files = list_files({"1": ([tmp_path / "eeg.fif"], CleaningSettings(scale=1e-6))})
    np.testing.assert_allclose(open_recordings(files)["1"].get_data(), raw.get_data(), rtol=1e-5)


def test_sessions_are_cleaned_apart_and_no_file_names_the_participant(simulated, tmp_path):
    runs = {}
    for seed, (run, bad) in enumerate({"ses-1/a": [], "ses-1/b": ["P3"], "ses-2/a": []}.items()):
        raw = simulated(seed=seed)[0].pick("eeg").set_meas_date(1141905600)
        raw.info.update(subject_info={"last_name": "Secretname"}, description="Secretname")
        raw.annotations.append([3, 5], 0, ["Secretname sneezes", "BAD Secretname"])
        raw.save(path := tmp_path / f"Secretname{seed}-raw.fif")
        runs[run] = [path], CleaningSettings(bad_channels=bad)
    clean_files(list_files(runs), folder := tmp_path / "cleaned")
    raws, record = read_cleaned(folder)
    assert list(raws) == list(runs) and raws["ses-2/a"].info["meas_date"] is None
    assert record.bad_channels.to_numpy().tolist() == [["ses-1/b", "P3", "listed in the config"]]
    for session in ("ses-1", "ses-2"):
        removed = record.components.query("removed and session == @session")["component"]
        assert read_ica(folder, session).exclude == sorted(set(removed)) != []
    trials = simulated()[1].assign(run="ses-1/a")
    epochs_files = folder / "movement-epo.fif", folder / "pulse-epo.fif"
    for file, lock in zip(epochs_files, ("movement", "pulse"), strict=True):
        write_epochs(file, open_recordings(list_files(runs)), trials, lock, EpochSettings())
    assert mne.read_epochs(epochs_files[0]).info["meas_date"] is None
    assert not any(b"Secretname" in file.read_bytes() for file in folder.iterdir())
    assert {part.name for part in cleaning_section(record).content if isinstance(part, Chart)} == {
        "eeg-spectrum",
        "eeg-components-ses-1",
        "eeg-components-ses-2",
    }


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


def test_a_recording_of_nothing_is_refused_with_the_cause(simulated):
    with pytest.raises(PollexError, match="flat"):
        clean_raw(mne.io.RawArray(np.zeros((2, 900)), mne.create_info(["C3", "C4"], 100, "eeg")))
    raws = {"good": simulated()[0], "dead": simulated()[0].apply_function(lambda row: 0 * row)}
    with pytest.raises(PollexError, match=r"^dead: "):  # so that only that run fails
        clean_recordings(raws, CleaningSettings())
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
