import io
import json

import mne
import numpy as np
import pytest
from pydantic import ValidationError

from pollex.config.eeg import AnalysisSettings, EpochSettings
from pollex.eeg import decoding, design
from pollex.eeg.analysis import analyse_trials
from pollex.eeg.results import covered
from pollex.errors import PollexError
from pollex.report.eeg import subject_sections
from pollex.report.parts import Chart


def charts(analysis):
    parts = [part for section in subject_sections(analysis) for part in section.content]
    return {part.name: part for part in parts if isinstance(part, Chart)}


def test_the_planted_effects_are_found(subject):
    metrics = json.loads(json.dumps(subject.metrics(), allow_nan=False))
    for band in ("mu", "beta"):
        assert metrics["erd_percent"][band]["C3"] < -50
        assert abs(metrics["erd_percent"][band]["C4"]) < 15
        assert metrics["cluster_tests"]["baseline"][band]["p_value"] < 0.01
    assert metrics["rebound_percent"]["beta"]["C3"] > 20
    assert metrics["readiness_uv"]["Cz"] < -3
    assert metrics["cluster_tests"]["target"]["potential"]["p_value"] < 0.01
    target = metrics["decoding"]["target"]
    assert target["chance"] == pytest.approx(1 / 3)
    assert target["accuracy"] > 0.6 and target["p_value"] < 0.01
    assert target["eog"]["p_value"] > 0.05
    assert metrics["decoding"]["move_vs_rest"]["band_power"]["accuracy"] > 0.8


def test_the_target_cannot_be_decoded_before_it_shows(subject):
    score = next(s for s in subject.scores if (s.task, s.features) == ("target", "slow_potentials"))
    significant_s = score.over_time.query("p_value < 0.05")["time_s"]
    assert len(significant_s) and significant_s.between(0, 1).all()


def test_the_baseline_precedes_the_flash_even_outside_the_epoch(simulated):
    raw, trials = simulated(4, channels=3)
    trials["eeg_onset_s"] = trials["eeg_pulse_s"] + 2.5
    trials = trials[:3]
    since_s = raw.times[:, None] - trials["eeg_pulse_s"].to_numpy()
    resting = ((since_s > -2.1) & (since_s < -0.4)).any(axis=1)
    raw.apply_function(lambda row: 20e-6 + 7e-6 * ~resting, "eeg")
    outcome = analyse_trials({"run-1": raw}, trials, EpochSettings(), AnalysisSettings())
    movement = outcome.responses.averages["movement"]
    np.testing.assert_allclose(
        movement.mean[0][:, covered(movement.times_s, (-2, 0))], 7, atol=1e-3
    )


def test_a_touched_baseline_keeps_a_trial_out_and_few_trials_give_no_score(simulated, analysed):
    raw, trials = simulated(12, channels=3, eog=False)
    trials.loc[[3, 5], "rest_before_s"] = 2.0, np.nan
    analysis = analysed(raw, trials)
    assert analysis.fates["epoch"].notna().all()
    assert analysis.fates.index[~analysis.fates["analysed"]].tolist() == [3, 5]
    assert analysis.responses.averages["movement"].counts[0] == 10
    metrics = analysis.metrics()
    assert metrics["decoding"]["target"]["accuracy"] is None
    assert "Too few trials: 10" in metrics["eeg"]["left_out"]["Decoding of the target"]
    assert [finding.kind for finding in analysis.findings] == ["trials_not_analysed"]
    assert "eeg-potential-maps" not in charts(analysis)


@pytest.mark.parametrize("rows", [0, 3])
def test_no_usable_trial_is_an_outcome_with_a_reason(simulated, analysed, rows):
    raw, trials = simulated(3, channels=3)
    analysis = analysed(raw, trials.assign(status="no_move")[:rows])
    assert analysis.responses is None
    assert "Too few trials: 0" in analysis.metrics()["eeg"]["left_out"]["Analyses"]
    assert list(charts(analysis)) == ["eeg-spectrum"]


def test_with_two_positions_the_tests_and_the_scores_warn_of_the_start(simulated, analysed):
    raw, trials = simulated(20, channels=3)
    trials = trials.assign(from_position=list("AB" * 10), to_position=list("BA" * 10))
    sections = subject_sections(analysed(raw, trials))
    leads = {section.title: section.content[0] for section in sections}
    for title in ("EEG cluster tests", "EEG decoding"):
        assert "the start may explain" in leads[title]


def test_a_flat_eog_is_no_bad_scalp_channel(simulated, analysed):
    raw, trials = simulated(3, channels=3)
    analysis = analysed(raw.apply_function(lambda row: 0 * row, "HEOG"), trials[:0])
    assert analysis.cleaning.bad_channels["channel"].tolist() == ["HEOG"]
    assert analysis.metrics()["eeg"]["bad_channels"] == []


def test_unplaced_channels_and_odd_names_are_analysed_and_drawn(simulated, analysed):
    raw, trials = simulated(24, channels=4)
    raw.rename_channels({name: f"$\\{n}$" for n, name in enumerate(raw.ch_names[:4])})
    names = {"A": "_a-b", "B": "$\\oops$", "C": "x/y;z"}
    trials = trials.replace({"from_position": names, "to_position": names})
    analysis = analysed(raw, trials)
    drawn = charts(analysis)
    for chart in drawn.values():
        chart.figure.savefig(io.BytesIO(), format="svg")
    conditions = set(drawn["eeg-movement-by-class"].data["condition"])
    assert {"to _a-b", "to $\\oops$", "_a-b-x/y;z"} <= conditions


def test_each_figure_comes_with_the_numbers_that_it_shows(subject):
    drawn = charts(subject)
    assert len(drawn) == 13
    data = drawn["eeg-potentials"].data.query("measure == 'movement' and channel == 'Cz'")
    line = drawn["eeg-potentials"].figure.axes[1].lines[0]
    np.testing.assert_allclose(data[["time_s", "potential_uv"]], line.get_xydata(), atol=1e-3)
    maps = drawn["eeg-band-maps"].data.set_index(["map", "condition", "channel"])["change_percent"]
    expected = subject.metrics()["erd_percent"]["mu"]["C3"]
    assert maps["mu, −0.5 to 1 s", "all moves", "C3"] == pytest.approx(expected, abs=0.01)
    # The drop at C3 is drawn on the left of the first head.
    head = drawn["eeg-band-maps"].figure.axes[0].images[0].get_array()[:56, :56]
    row, column = np.unravel_index(head.argmin(), head.shape)
    assert abs(row - 28) < 4 and column < 22


def test_any_epochs_decode_by_their_events():
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.arange(30) % 2) + 1
    data = rng.normal(0, 1e-6, (30, 3, 600))
    data[codes == 1, 0, 300:400] += 1e-6
    events = np.column_stack([np.arange(30), 0 * codes, codes])
    info = mne.create_info(3, 100, "eeg")
    epochs = mne.EpochsArray(data, info, events, -3, {"left": 1, "right": 2})
    settings = AnalysisSettings(permutations=200, costly_permutations=20)
    slow = next(decoding.features(epochs, epochs, settings))
    assert decoding.decode(slow, design.trial_table(epochs), "target", settings).p_value < 0.01
    with pytest.raises(PollexError, match="Cut them longer"):
        next(decoding.features(epochs.copy().crop(-1, 1), epochs, settings))


@pytest.mark.parametrize(
    "wrong", [{"baseline_s": (-1, 0.5)}, {"move_window_s": (1, 0)}, {"mu_hz": (13, 8)}]
)
def test_impossible_settings_are_refused(wrong):
    with pytest.raises(ValidationError):
        AnalysisSettings(**wrong)
