import io
import json
from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from pollex.config.eeg import AnalysisSettings, EpochSettings
from pollex.eeg import decoding, design, methods, outputs, rhythms
from pollex.eeg.analysis import analyse_trials
from pollex.eeg.results import SubjectAnalysis, covered
from pollex.errors import PollexError
from pollex.report.eeg import effect_parts, subject_sections
from pollex.report.parts import Chart, Table
from pollex.work import read_json

FEW = AnalysisSettings(permutations=100, costly_permutations=20, contrasts=("target",))
SILENT = {"readiness_uv": 0, "rhythm_drop": 0, "flash_response_uv": 0, "line_uv": 0}


def parts(analysis):
    sections = subject_sections(analysis)
    return [*effect_parts(analysis), *(part for section in sections for part in section.content)]


def charts(analysis):
    return {part.name: part for part in parts(analysis) if isinstance(part, Chart)}


def claims(analysis):
    return {(effect.contrast, effect.measure) for effect in analysis.responses.effects}


def plant(raw, gains_uv, events_s, shape, sizes=1.0):
    """Add `shape` of the time since each event to the named channels."""
    sizes = np.broadcast_to(sizes, len(events_s))
    course = sum(size * shape(raw.times - at_s) for at_s, size in zip(events_s, sizes, strict=True))
    for name, gain_uv in gains_uv.items():
        raw.apply_function(lambda row, gain_uv=gain_uv: row + 1e-6 * gain_uv * course, name)
    return raw


def bump(centre_s, width_s):
    return lambda since_s: np.exp(-0.5 * ((since_s - centre_s) / width_s).clip(-9, 9) ** 2)


def test_the_planted_effects_are_found(subject):
    metrics = json.loads(json.dumps(subject.metrics(), allow_nan=False))
    for band in ("mu", "beta"):
        assert metrics["erd_percent"][band]["C3"] < -50
        assert abs(metrics["erd_percent"][band]["C4"]) < 15
        assert metrics["cluster_tests"]["baseline"][band]["p_value"] < 0.01
    assert metrics["rebound_percent"]["beta"]["C3"] > 20
    assert metrics["readiness_uv"]["Cz"] < -3
    first = metrics["effects"][0]
    assert (first["contrast"], first["measure"]) == ("target", "potential")
    assert (
        first["p_value"] < 0.01 and f"{metrics['eeg']['analysed_trials']} trials" in first["text"]
    )
    assert "move" not in {effect["contrast"] for effect in metrics["effects"]}
    target = metrics["decoding"]["target"]
    assert target["chance"] == pytest.approx(1 / 3)
    assert target["accuracy"] > 0.6 and target["p_value"] < 0.05
    assert metrics["decoding"]["move_vs_rest"]["band_power"]["accuracy"] > 0.8


def test_the_target_cannot_be_decoded_before_it_shows(subject):
    score = next(s for s in subject.scores if (s.task, s.features) == ("target", "slow_potentials"))
    significant_s = score.over_time.query("p_value < 0.05")["time_s"]
    assert len(significant_s) and significant_s.between(0, 1).all()


def test_gaze_at_the_target_and_a_p3_are_no_effects_though_there_is_only_a_vertical_eog(
    simulated, analysed
):
    raw, trials = simulated(60, seed=1, channels=19, **SILENT)
    side = trials["to_position"].map({"A": -1, "B": 0, "C": 1})
    field = {"F8": 14, "Fp2": 7, "F4": 7, "T8": 5, "C4": 3, "P8": 1}
    field |= {name[:-1] + str(int(name[-1]) - 1): -gain for name, gain in field.items()}
    plant(raw, field, trials["eeg_onset_s"], lambda s: (s > -0.15) & (s < 1), side)
    plant(raw, {"Cz": 20, "Pz": 20, "C3": 10, "C4": 10}, trials["eeg_pulse_s"], bump(0.34, 0.07))
    analysis = analysed(raw.drop_channels("HEOG"), trials, settings=FEW)
    metrics = analysis.metrics()
    assert metrics["effects"] == []
    test = metrics["cluster_tests"]["target"]["potential"]
    assert test["p_value_with_eyes"] < 0.05 and "the eyes" in test["outcome"]
    assert metrics["decoding"]["target"]["eog"]["p_value"] < 0.05
    assert "eyes_explain" in [finding.kind for finding in analysis.findings]
    assert any("but the eyes may explain it" in part for part in effect_parts(analysis))
    averages = analysis.responses.averages
    free, recorded = (averages[x].pick([0], ["Cz"]) for x in ("movement", "recorded"))
    at_onset = covered(free.times_s, (0, 0))
    assert abs(free.mean[..., at_onset]) < free.margin[..., at_onset] < recorded.mean[..., at_onset]


def test_the_error_of_the_flashs_fit_does_not_tell_a_move_from_rest(simulated):
    p_values = []
    for seed in range(4):
        raw, trials = simulated(20, seed, eog=False, **SILENT)
        settings = FEW.model_copy(update={"contrasts": ()})
        p_values.append(
            analyse_trials({"run-1": raw}, trials, EpochSettings(), settings).scores[0].p_value
        )
    assert np.median(p_values) > 0.1


def test_a_drop_of_mu_at_12_hz_is_no_drop_of_beta():
    times_s = np.arange(-300, 300) / 100
    mu = 20 * np.sin(2 * np.pi * 12 * times_s) * (1 - 0.8 * bump(0.25, 0.5)(times_s))
    data = 1e-6 * (mu + np.random.default_rng(0).normal(0, 5, (200, 1, 600)))
    epochs = mne.EpochsArray(data, mne.create_info(["C3"], 100, "eeg"), tmin=-3)
    settings = AnalysisSettings(baseline_s=(-2.5, -1.2))
    percent = rhythms.power_changes(epochs, epochs, settings).percent
    assert percent["mu"].within((-0.5, 1))[0, 0] < -50
    assert abs(percent["beta"].within((-0.5, 1))[0, 0]) < 4


@pytest.mark.parametrize(("interval_s", "jitter_s"), [(4.0, 0.2), (5.0, 0.5)])
def test_the_last_moves_rebound_is_no_drop_of_beta(simulated, analysed, interval_s, jitter_s):
    timing = {"interval_s": interval_s, "jitter_s": jitter_s}
    raw, trials = simulated(30, timing=timing, channels=3, **SILENT)
    plant(raw, {"C3": 12}, trials["eeg_onset_s"], lambda s: bump(2.3, 0.35)(s) * np.sin(130 * s))
    settings = FEW.model_copy(update={"baseline_s": (-1.6, -0.5), "test_window_s": (-1, 1)})
    analysis = analysed(raw, trials, settings=settings)
    assert ("baseline", "beta") not in claims(analysis)
    metrics = analysis.metrics()
    if interval_s == 4:
        assert "rebound may explain" in metrics["cluster_tests"]["baseline"]["beta"]["outcome"]
        assert metrics["erd_percent"]["beta"]["C3"] is None
        assert analysis.fates["beta_db"].count() < 6 < analysis.fates["mu_db"].count()
    else:
        assert abs(metrics["erd_percent"]["beta"]["C3"]) < 20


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


def test_each_trials_measures_are_taken_across_from_its_own_hand(simulated):
    raw, trials = simulated(8, channels=3, eog=False, background_uv=0, **SILENT)
    raw.apply_function(lambda row: 1e-3 * row, "eeg")
    trials["hand"], onset_s = ["right", "left"] * 4, trials["eeg_onset_s"]

    def during(since_s):
        return (since_s > -0.45) & (since_s < 0.2)

    plant(raw, {"Cz": -1}, onset_s, during, np.arange(8))
    for name, hand in (("C3", "right"), ("C4", "left")):
        plant(raw, {name: -5}, onset_s, during, trials["hand"] == hand)
        halved = sum(abs(raw.times - at_s - 0.3) < 1.2 for at_s in onset_s[trials["hand"] == hand])
        plant(raw, {name: 40}, [0], lambda s, halved=halved: np.sin(66 * s) * (1 - halved / 2))
    early = FEW.model_copy(update={"baseline_s": (-2.0, -1.2)})
    outcome = analyse_trials({"run-1": raw}, trials, EpochSettings(), early)
    np.testing.assert_allclose(outcome.measures["readiness_uv"], -np.arange(8), atol=0.05)
    np.testing.assert_allclose(outcome.measures["lrp_uv"], -5, atol=0.5)
    np.testing.assert_allclose(outcome.measures["mu_db"], 20 * np.log10(0.5), atol=0.2)
    assert outcome.responses.metrics()["lrp_uv"] == pytest.approx(-5, abs=0.2)

    filtered = analyse_trials({"run-1": raw.filter(1, None)}, trials, EpochSettings(), FEW)
    assert filtered.responses.metrics()["readiness_uv"]["Cz"] is None
    assert not {"readiness_uv", "lrp_uv"} & set(filtered.measures)


def test_a_touched_baseline_keeps_a_trial_out_and_few_trials_give_no_score(simulated, analysed):
    raw, trials = simulated(12, channels=3, eog=False)
    trials.loc[[3, 5], "rest_before_s"] = 2.0, np.nan
    analysis = analysed(raw, trials, settings=FEW.model_copy(update={"contrasts": ("target", "x")}))
    assert analysis.fates["epoch"].notna().all()
    assert analysis.fates.index[~analysis.fates["analysed"]].tolist() == [3, 5]
    assert analysis.responses.averages["movement"].counts[0] == 10
    metrics = analysis.metrics()
    assert metrics["decoding"]["target"]["accuracy"] is None
    assert "Too few trials: 10" in metrics["eeg"]["left_out"]["Test of target"]
    assert "(Test of target): Too few trials" in methods.paragraph(analysis.steps)
    assert [x.kind for x in analysis.findings] == ["trials_not_analysed", "contrast_unknown"]
    assert "eeg-potential-maps" not in charts(analysis)


@pytest.mark.parametrize("rows", [0, 3])
def test_no_usable_trial_is_an_outcome_with_a_reason(simulated, analysed, rows, tmp_path):
    raw, trials = simulated(3, channels=3)
    analysis = analysed(raw, trials.assign(status="no_move")[:rows])
    outputs.write_analysis(analysis, tmp_path / "analysis.json", tmp_path)
    analysis = read_json(tmp_path / "analysis.json", SubjectAnalysis)
    assert analysis.responses is None and analysis.metrics()["effects"] == []
    assert "Too few trials: 0" in effect_parts(analysis)[0]
    assert not charts(analysis)


def test_with_two_positions_the_start_may_explain_the_target(simulated, analysed):
    raw, trials = simulated(24, channels=3)
    trials = trials.assign(from_position=list("AB" * 12), to_position=list("BA" * 12))
    trials["move"] = trials["from_position"] + "-" + trials["to_position"]
    trials["previous_move"] = trials["move"].shift()
    plant(raw, {"Cz": 30}, trials["eeg_onset_s"], bump(0.2, 0.2), trials["to_position"] == "A")
    analysis = analysed(raw, trials)
    assert {contrast for contrast, _ in claims(analysis)} == {"baseline"}
    assert any("with target, but the start may explain" in str(x) for x in effect_parts(analysis))


def test_a_flat_eog_is_no_bad_scalp_channel(simulated, analysed):
    raw, trials = simulated(3, channels=3)
    analysis = analysed(raw.apply_function(lambda row: 0 * row, "HEOG"), trials[:0])
    assert analysis.cleaning.bad_channels["channel"].tolist() == ["HEOG"]
    assert analysis.metrics()["eeg"]["bad_channels"] == []


def test_unplaced_channels_and_odd_names_are_analysed_saved_and_drawn(
    simulated, analysed, tmp_path
):
    raw, trials = simulated(24, channels=4)
    raw.rename_channels({name: f"$\\{n}$" for n, name in enumerate(raw.ch_names[:4])})
    names = {"A": "_a-b", "B": "$\\oops$", "C": "x/y;→"}
    analysis = analysed(raw, trials.replace({"from_position": names, "to_position": names}))
    drawn = charts(analysis)
    for chart in drawn.values():
        chart.figure.savefig(io.BytesIO(), format="svg")
    labels = {f"target/{name}" for name in names.values()}
    assert labels <= set(drawn["eeg-potentials-by-class"].data["condition"])
    outputs.write_analysis(analysis, tmp_path / "analysis.json", tmp_path)
    assert "target/_a-b" in [x.comment for x in mne.read_evokeds(tmp_path / "movement-ave.fif")]
    assert labels <= {x.comment for x in mne.time_frequency.read_tfrs(tmp_path / "movement-tfr.h5")}


def test_the_averages_open_in_mne_and_the_work_file_loses_nothing(subject, tmp_path):
    outputs.write_analysis(subject, tmp_path / "analysis.json", tmp_path)
    metrics = subject.metrics()
    assert read_json(tmp_path / "analysis.json", SubjectAnalysis).metrics() == metrics
    evoked = mne.read_evokeds(tmp_path / "movement-ave.fif", "all")
    assert evoked.nave == metrics["eeg"]["analysed_trials"] and evoked.get_montage()
    readiness_uv = 1e6 * evoked.crop(-0.3, 0).get_data("Cz").mean()
    assert readiness_uv == pytest.approx(metrics["readiness_uv"]["Cz"], abs=0.01)
    power = mne.time_frequency.read_tfrs(tmp_path / "movement-tfr.h5", "all")
    assert power.ch_names == evoked.ch_names
    assert power.get_data("C3", fmin=10, fmax=11, tmin=0, tmax=0.5).mean() < -60
    last, maps = (
        mne.time_frequency.read_tfrs(tmp_path / "movement-tfr.h5")[-1],
        subject.responses.averages["spectrogram"],
    )
    assert (last.comment, last.nave) == (maps.conditions[-1].label, maps.counts[-1])
    assert not mne.utils.object_diff(last.info, power.info)
    np.testing.assert_array_equal(last.data, maps.mean[-1])


def test_each_figure_comes_with_the_numbers_that_it_shows(subject):
    drawn = charts(subject)
    assert sum(name.startswith("eeg-effect") for name in drawn) == len(subject.responses.effects)
    data = drawn["eeg-potentials"].data.query("measure == 'movement' and channel == 'Cz'")
    line = drawn["eeg-potentials"].figure.axes[1].lines[0]
    np.testing.assert_allclose(data[["time_s", "potential_uv"]], line.get_xydata(), atol=1e-3)
    assert subject.responses.effects[0].channel in set(
        drawn["eeg-potentials-by-class"].data.channel
    )
    maps = drawn["eeg-band-maps"].data.set_index(["map", "condition", "channel"])["change_percent"]
    expected = subject.metrics()["erd_percent"]["mu"]["C3"]
    assert maps["mu, −0.5 to 1 s", "all", "C3"] == pytest.approx(expected, abs=0.01)
    # The drop at C3 is drawn on the left of the first head.
    head = drawn["eeg-band-maps"].figure.axes[0].images[0].get_array()[:56, :56]
    row, column = np.unravel_index(head.argmin(), head.shape)
    assert abs(row - 28) < 4 and column < 22


def test_a_test_that_is_not_significant_names_no_time_or_place(subject):
    bare = replace(subject, scores=(), responses=replace(subject.responses, effects=()))
    table = next(part for part in parts(bare) if isinstance(part, Table)).rows
    null = table[table["Contrast"] == "move"]
    assert set(null["Outcome"]) == {"not significant"}
    assert set(null["Largest cluster"]) == set(null["Strongest at"]) == {""}


def test_every_work_that_the_methods_name_is_in_their_references(subject):
    text = methods.paragraph(subject.steps)
    years = pd.Series([text]).str.extractall(r"[a-z.], (\d{4})[;)]")[0]
    assert len(methods.references(text)) == len(years) > 5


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
    "wrong",
    [
        {"baseline_s": (-1, 0.5)},
        {"move_window_s": (1, 0)},
        {"mu_hz": (13, 8)},
        {"contrasts": ["baseline"]},
        {"contrasts": ["hand"], "between": ["hand"]},
    ],
)
def test_impossible_settings_are_refused(wrong):
    with pytest.raises(ValidationError):
        AnalysisSettings(**wrong)
