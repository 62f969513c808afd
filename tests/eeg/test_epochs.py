from datetime import UTC, datetime

import edfio
import mne
import numpy as np
import pandas as pd
import pytest

from pollex.config.eeg import CleaningSettings, EpochSettings, RejectionSettings
from pollex.eeg.annotations import trial_annotations, write_annotations
from pollex.eeg.cleaning import clean_files
from pollex.eeg.epochs import Speed, cut_epochs, list_files, trial_table, write_epochs
from pollex.eeg.read import PAUSE, read_eeg
from pollex.eeg.record import read_cleaned
from pollex.eeg.rejection import select_trials
from pollex.errors import PollexError
from pollex.motion.results import Trials

NO_MOVES = pd.DataFrame(columns=["trial", "onset_s", "offset_s", "eeg_onset_s"], dtype=float)


def clock(rate_hz=100, names=("C3", "C4"), first_samp=0):
    """Sixty seconds in which every sample holds its own time."""
    time_s = np.arange(60 * rate_hz) / rate_hz
    info = mne.create_info(list(names), rate_hz, "eeg")
    return mne.io.RawArray(np.tile(time_s, (len(names), 1)), info, first_samp)


def table(onsets_s, **columns):
    onsets_s = np.array(onsets_s, dtype=float)
    rows = {"trial": np.arange(1, len(onsets_s) + 1), "status": "ok", "move": "A-B"}
    rows |= {"pulse_s": onsets_s + 4.6, "onset_s": onsets_s + 5, "offset_s": onsets_s + 5.5}
    rows |= {"eeg_pulse_s": onsets_s - 0.4, "eeg_onset_s": onsets_s, "corrected": None}
    return pd.DataFrame(rows | columns)


def test_epochs_lie_at_their_trials_and_never_span_a_pause_or_an_end():
    raw = clock(first_samp=700).set_annotations(mne.Annotations([30.5], [0], [PAUSE]))
    trials = table([0.5, 10.004, 30, np.nan, 40.016, 59.5], run="1")
    epochs = cut_epochs({"1": raw}, trials, "eeg_onset_s", (-1, 1))
    assert epochs.metadata["trial"].tolist() == [2, 5]
    assert epochs.get_data()[:, 0, 100] == pytest.approx([10.0, 40.02])
    assert epochs.baseline is None


def test_runs_may_differ_in_rate_channel_order_and_spelling():
    slow = clock(100, ("C4..", "Cz..", "C3.."))
    slow.apply_function(lambda row: np.sin(2 * np.pi * row), "C3..")
    fast = clock(200, ("C3", "C4"))
    trials = pd.concat([table([10.25], run="a"), table([10.25], run="b"), table([9], run="none")])
    epochs = cut_epochs({"a": slow, "b": fast}, trials, "eeg_onset_s", (-1, 1))
    assert epochs.info["sfreq"] == 200
    assert epochs.get_data("C3")[:, 0, 200] == pytest.approx([1, 10.25], abs=1e-3)
    assert epochs.metadata["run"].tolist() == ["a", "b"]


def test_each_trial_is_cut_from_its_own_file_of_the_run(tmp_path):
    later = clock().apply_function(lambda row: row + 100)
    trials = table([10, np.nan, 10], run="a", eeg_file=["1.fif", None, "2.fif"], move=list("xyz"))
    raws = {"a/1.fif": clock(), "a/2.fif": later}
    epochs = cut_epochs(raws, trials, "eeg_onset_s", (-1, 1))
    assert epochs.get_data()[:, 0, 100] == pytest.approx([10, 110])
    everything = RejectionSettings(peak_to_peak_uv=None)
    fates = select_trials(raws, trials, EpochSettings(), everything).fates
    assert fates["reason"].tolist() == ["", "outside the EEG recording", ""]

    paths = [tmp_path / name for name in ("1.fif", "2.fif")]
    for path in paths:
        clock().save(path)
    assert [file.keys for file in list_files({"a": (paths, CleaningSettings())})] == [
        (k,) for k in raws
    ]
    write_annotations(tmp_path / "eeg-annot.fif", paths, Trials(trials, NO_MOVES, np.empty(0)))
    for name, move in (("eeg-annot.fif", "move/x"), ("eeg-2-annot.fif", "move/z")):
        assert mne.read_annotations(tmp_path / name).description.tolist() == ["pulse/ok", move]


def test_the_speed_is_a_channel_on_the_eegs_clock():
    time_s = np.arange(800) / 50  # the video ends during the second epoch
    speed = Speed("mm", {"a": (time_s, 100 * time_s)})
    epochs = cut_epochs(
        {"a": clock()}, table([5.004, 10.5], run="a"), "eeg_pulse_s", (-1, 1), speed
    )
    eeg_s, speed_mm_s = epochs.get_data(["C3", "speed_mm_s"]).swapaxes(0, 1)
    np.testing.assert_allclose(speed_mm_s, np.where(eeg_s < 10.985, 100 * (eeg_s + 5), np.nan))


def test_other_statuses_get_epochs_under_their_own_names():
    trials = table([10, np.nan, 30, 40], status=["ok", "no_move", "early", "multiple"])
    trials.loc[1, ["pulse_s", "eeg_pulse_s", "move"]] = 25, 20, None
    trials = trial_table("s", {"ses-1/a": trials}, {"ses-1/a": "left"}, {"age": "31", "sex": ""})
    raws, everything = {"ses-1/a": clock()}, RejectionSettings(peak_to_peak_uv=None)
    fates = select_trials(raws, trials, EpochSettings(), everything, ["no_move", "early"]).fates
    assert fates["reason"].tolist() == ["", "", "", "status multiple"]
    kept = trials[fates["epoch"].notna()]
    pulse = cut_epochs(raws, kept, "eeg_pulse_s", (-1, 1))
    assert pulse["no_move"].get_data()[:, 0, 100] == pytest.approx([20])
    assert len(pulse["A-B"]) == 1
    assert list(cut_epochs(raws, kept, "eeg_onset_s", (-1, 1)).event_id) == ["A-B", "early"]
    row = pulse.metadata.iloc[0]
    assert row[["subject", "session", "hand", "age"]].tolist() == ["s", "ses-1", "left", 31]


def test_runs_with_no_common_channel_are_refused():
    raws = {"a": clock(), "b": clock(names=("O1",))}
    with pytest.raises(PollexError, match="no channel in common"):
        cut_epochs(raws, table([10], run="a"), "eeg_onset_s", (-1, 1))


def run_cut(folder, tables, names=("C3", "C4")):
    trials = pd.concat([rows.assign(run=run) for run, rows in tables.items()])
    files = folder / "movement-epo.fif", folder / "pulse-epo.fif"
    raws = dict.fromkeys(tables, clock(names=names))
    for file, lock in zip(files, ("movement", "pulse"), strict=True):
        write_epochs(file, raws, trials[trials["status"] == "ok"], lock, EpochSettings())
    return [mne.read_epochs(file) for file in files]


def test_two_runs_share_a_file_and_any_name_survives_it(tmp_path):
    first = table([10, 16], move="vlevo-nahoře", corrected=[None, "relabel"])
    second = table([40, 46], move="a:b/c-d", status=["ok", "early"])
    movement, pulse = run_cut(tmp_path, {"1": first, "2": second})
    assert movement.get_data()[:, 0, 250] == pytest.approx([10, 16, 40])
    assert pulse.get_data()[:, 0, 250] == pytest.approx([9.6, 15.6, 39.6])
    names = {code: name for name, code in movement.event_id.items()}
    assert [names[code] for code in movement.events[:, 2]] == movement.metadata["move"].tolist()
    assert movement.metadata["corrected"].notna().tolist() == [False, True, False]

    clock().save(tmp_path / "eeg-raw.fif")
    trials = Trials(first, NO_MOVES, np.empty(0))
    write_annotations(tmp_path / "eeg-annot.fif", [tmp_path / "eeg-raw.fif"], trials)
    marks = mne.read_annotations(tmp_path / "eeg-annot.fif")
    assert marks.description[-1] == "move/vlevo-nahoře/corrected"


def test_a_subject_with_no_ok_trial_gets_empty_epochs(tmp_path):
    movement, pulse = run_cut(tmp_path, {"1": table([10], status="no_move", move=None)})
    assert len(movement) == len(pulse) == 0


@pytest.mark.parametrize("date", [None, datetime(2020, 1, 1, tzinfo=UTC)])
def test_annotations_land_on_their_samples(date):
    raw = clock(first_samp=700).set_meas_date(date)
    moves = pd.DataFrame(
        {"trial": [1, 2, pd.NA], "onset_s": 1.0, "offset_s": 1.5, "eeg_onset_s": [10.0, 20, 25]}
    )
    trials = Trials(table([10, 20, np.nan], status=["ok", "early", "ok"]), moves, np.empty(0))
    events, codes = mne.events_from_annotations(raw.set_annotations(trial_annotations(raw, trials)))
    found = {name: (events[events[:, 2] == code, 0] - 700).tolist() for name, code in codes.items()}
    assert found == {
        "pulse/ok": [960],
        "move/A-B": [1000],
        "pulse/early": [1960],
        "other_move/early": [2000],
        "other_move/no_pulse": [2500],
    }


def test_every_pulse_is_followed_to_its_epoch_or_its_reason(simulated, tmp_path):
    raw, trials = simulated(14)
    at = (trials["eeg_onset_s"] * raw.info["sfreq"]).astype(int)
    data = raw.get_data()
    data[raw.ch_names.index("O1"), at[2] : at[2] + 20] += 600e-6
    data[:, at[4] : at[4] + 40] = data[:, [at[4]]]
    data[3, at[6] : at[6] + 5] = np.nan
    raw = mne.io.RawArray(data, raw.info)
    raw.annotations.append(trials["eeg_onset_s"][[8, 10]], [0, 1], [PAUSE, "bad cough"])
    raw.save(tmp_path / "eeg-raw.fif")
    trials.loc[12, "status"] = "early"
    trials.loc[0, "corrected"] = "onset"
    trials = pd.concat([trials, trials.assign(run="without")], ignore_index=True)

    clean_files(list_files({"run-1": ([tmp_path / "eeg-raw.fif"], CleaningSettings())}), tmp_path)
    raws, _ = read_cleaned(tmp_path)
    fates = select_trials(raws, trials, EpochSettings(), RejectionSettings()).fates
    files = tmp_path / "movement-epo.fif", tmp_path / "pulse-epo.fif"
    for file, lock in zip(files, ("movement", "pulse"), strict=True):
        write_epochs(file, raws, trials[fates["epoch"].notna()], lock, EpochSettings())
    reasons = fates["reason"][fates["reason"] != ""].to_dict()
    assert "peak to peak at O1" in reasons.pop(2)
    assert reasons == {
        4: "marked BAD_missing in the EEG",
        6: "marked BAD_missing in the EEG",
        8: "spans a pause in the EEG",
        10: "marked bad cough in the EEG",
        12: "status early",
        **dict.fromkeys(range(14, 28), "the run has no EEG"),
        26: "status early",
    }
    assert fates["corrected"][0] == "onset"
    kept = fates.dropna(subset="epoch")
    for name in ("movement", "pulse"):
        metadata = mne.read_epochs(tmp_path / f"{name}-epo.fif").metadata
        assert metadata["trial"].iloc[kept["epoch"].astype(int)].tolist() == kept["trial"].tolist()


def test_channels_of_mixed_rates_are_cut_true(tmp_path):
    def wave_uv(time_s):
        return 50 * np.sin(2 * np.pi * 3.3 * time_s)

    signals = [
        edfio.EdfSignal(wave_uv(np.arange(30 * hz) / hz), hz, label=name, physical_dimension="uV")
        for name, hz in (("C3", 100), ("PHOTO", 400))
    ]
    edfio.Edf(signals).write(tmp_path / "eeg.edf")
    raws = {"1": read_eeg(tmp_path / "eeg.edf")}
    epochs = cut_epochs(raws, table([10.3], run="1"), "eeg_onset_s", (-1, 1))
    assert abs(1e6 * epochs.get_data("C3") - wave_uv(10.3 + epochs.times)).max() < 1


def test_a_channel_name_that_fif_cannot_hold_is_escaped(tmp_path):
    movement, _ = run_cut(tmp_path, {"1": table([10])}, names=("C3", "oční"))
    assert movement.ch_names == ["C3", "o\\u010dn\\xed"]
