from contextlib import suppress

import mne
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse, stats
from sklearn.covariance import EmpiricalCovariance, LedoitWolf, ledoit_wolf_shrinkage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler

from pollex.config.eeg import AnalysisSettings
from pollex.eeg import clusters, decoders, decoding, design
from pollex.eeg.analysis import compare_trials
from pollex.eeg.potentials import separate_responses
from pollex.eeg.results import Scalp
from pollex.eeg.rhythms import percent_change, wavelet_power
from pollex.eeg.series import Series, average, grid_s

SETTINGS = AnalysisSettings(permutations=99, costly_permutations=20)
IN_A_ROW = np.array([[0, 1], [1, 2], [2, 3]])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run_test(model):
    return clusters.cluster_test(model, IN_A_ROW, np.arange(20.0), 0.05, "", "")


@pytest.mark.parametrize("contrast", ["baseline", "classes"])
def test_clusters_and_their_p_values_are_mnes(rng, contrast):
    values, labels = rng.normal(size=(24, 4, 20)), np.arange(24) % 3
    values[labels > 0, 1:3, 5:8] += 1.0
    values[labels < 2, 2:, 8:11] -= 0.9
    adjacency = sparse.coo_array((np.ones(3), IN_A_ROW.T), shape=(4, 4))
    options = {"adjacency": adjacency + adjacency.T, "n_permutations": 500, "out_type": "mask"}
    by_time = values.swapaxes(1, 2)
    if contrast == "baseline":
        ours = run_test(clusters.against_zero(values, 3000, rng))
        theirs = mne.stats.spatio_temporal_cluster_1samp_test(by_time, rng=0, **options)
    else:
        ours = run_test(clusters.between_classes(values, labels, 0 * labels, 3000, rng))
        groups = [by_time[labels == label] for label in range(3)]
        theirs = mne.stats.spatio_temporal_cluster_test(groups, rng=0, **options)
    statistic, masks, p_values, _ = theirs
    np.testing.assert_allclose(ours.statistic, statistic.T, atol=1e-4)
    assert len(masks) == len(ours.p_values) > 2
    for mask, p_value in zip(masks, p_values, strict=True):
        index = ours.clusters[mask.T][0]
        assert np.array_equal(ours.clusters == index, mask.T)
        assert ours.p_values[index] == pytest.approx(p_value, abs=0.07)


def test_an_effect_of_the_start_is_not_taken_for_one_of_the_target(rng, chain):
    ours, usual = [], []
    for _ in range(25):
        trials = chain(60, rng)
        starts, found = (
            pd.factorize(trials["source"])[0],
            design.classes(trials, "target", SETTINGS),
        )
        values = rng.normal(size=(60, 4, 20)) + 2 * rng.normal(size=(3, 4, 1))[starts]
        for p_values, strata in ((ours, found.strata), (usual, 0 * starts)):
            model = clusters.between_classes(values, found.labels, strata, 99, rng)
            p_values.append(run_test(model).p_value)
    assert np.mean(np.array(ours) < 0.05) <= 0.12 < 0.8 < np.mean(np.array(usual) < 0.05)


def test_decoding_p_values_are_uniform_when_only_the_start_shows(rng, chain):
    p_values, accuracies = [], []
    for _ in range(60):
        trials = chain(40, rng)
        x = (
            rng.normal(size=(1, 40, 6))
            + 2 * rng.normal(size=(3, 6))[pd.factorize(trials["source"])[0]]
        )
        samples = decoding.Samples(x[:, :, None], x)
        found = decoding.Features("slow_potentials", np.zeros(1), samples, samples, samples)
        score = decoding.decode(found, trials, "target", SETTINGS)
        p_values.append(score.p_value)
        accuracies.append(score.accuracy)
    assert np.mean(accuracies) > 0.38  # above chance, and yet:
    assert stats.kstest(p_values, "uniform", alternative="greater").pvalue > 0.05


def walk(steps):
    places = np.array(list("ABC"))[np.r_[0, np.cumsum(steps)] % 3]
    return pd.DataFrame({"run": "1", "source": places[:-1], "target": places[1:]}, dtype=object)


def test_drift_is_no_effect_of_the_target_in_a_subject_who_goes_to_and_fro(rng):
    scalp, p_values = Scalp(tuple("abcd"), np.full((4, 3), np.nan)), []
    for _ in range(30):
        trials = walk(1 + np.cumsum(rng.random(90) < 0.85) % 2)
        values = rng.normal(size=(90, 4, 6)) + 0.15 * rng.normal(size=(90, 4, 1)).cumsum(axis=0)
        series = Series(values, scalp.channels, np.arange(6.0), trials)
        with suppress(design.TooFewTrials):
            p_values.append(compare_trials(series, scalp, "", "target", SETTINGS).p_value)
    assert len(p_values) > 20 and np.mean(np.array(p_values) < 0.05) < 0.2


def test_setting_rare_moves_aside_does_not_let_the_start_pass_for_the_move():
    steps = np.ones(90, int)
    steps[3::7] = 2
    found = design.classes(walk(steps), "move", SETTINGS)
    assert found.set_aside and found.given_start


def test_shuffles_keep_every_move_possible(rng, chain):
    trials = chain(50, rng)
    orders = design.shuffles(
        design.classes(trials, "move", SETTINGS.model_copy(update={"min_class_trials": 3})).strata,
        30,
        rng,
    )
    targets = trials["target"].to_numpy()[orders]
    assert (targets != trials["source"].to_numpy()).all()
    assert (targets[0] == trials["target"]).all() and len({tuple(row) for row in targets}) == 31


def test_two_positions_are_permuted_within_pairs():
    trials = pd.DataFrame({"run": "1", "source": list("AB" * 12), "target": list("BA" * 12)})
    found = design.classes(trials, "target", SETTINGS)
    assert not found.given_start and found.strata.tolist() == np.repeat(range(12), 2).tolist()


def test_a_seldom_visited_target_is_set_aside_but_small_classes_give_no_score(rng, chain):
    trials = chain(60, rng)
    trials.loc[:1, "target"] = "D"
    found = design.classes(trials, "target", SETTINGS)
    assert found.set_aside == ("to D",) and found.rows.tolist() == list(range(2, 60))
    with pytest.raises(design.TooFewTrials, match="each move needs 5"):
        design.classes(chain(22, rng), "move", SETTINGS)


def test_folds_are_whole_runs_or_else_blocks():
    runs = pd.Series(np.repeat(list("abc"), [20, 14, 16]))
    assert design.folds(runs, 5).tolist() == pd.factorize(runs)[0].tolist()
    assert design.folds(pd.Series(["a"] * 24), 5).tolist() == np.repeat([0, 1, 2], 8).tolist()


class Ridged(EmpiricalCovariance):
    def __init__(self, ridge):
        self.ridge = ridge

    def fit(self, x):
        self.covariance_ = np.cov(x.T, bias=True) + self.ridge * np.eye(x.shape[1])
        return self


def sklearn_lda(train, test, labels, ridge=None):
    scaler = StandardScaler().fit(train)
    train, test = scaler.transform(train), scaler.transform(test)
    shrinkage = np.clip(ledoit_wolf_shrinkage(train), *decoders.SHRINKAGE_RANGE)
    estimator = Ridged(ridge or shrinkage / (1 - shrinkage))
    lda = LinearDiscriminantAnalysis("lsqr", covariance_estimator=estimator).fit(train, labels)
    return (
        test @ np.linalg.solve(lda.covariance_, lda.means_.T)
        - 0.5 * np.einsum("kf,fk->k", lda.means_, np.linalg.solve(lda.covariance_, lda.means_.T))
    ).argmax(axis=1)


@pytest.mark.parametrize("features", [5, 90])
def test_shared_factorisation_gives_scikit_learns_lda(rng, features):
    x = rng.normal(size=(60, features)) @ rng.normal(size=(features, features))
    labellings = np.array([rng.permutation(np.repeat([0, 1, 2], [26, 20, 14])) for _ in range(3)])
    x[labellings[0] == 1] += 2
    folds = np.arange(60) // 20
    ours = decoding.accuracies(decoders.predict_lda, x[None], labellings, folds)[0]
    for labels, accuracy in zip(labellings, ours, strict=True):
        predicted = [
            sklearn_lda(x[folds != f], x[folds == f], labels[folds != f]) for f in range(3)
        ]
        assert accuracy == pytest.approx(balanced_accuracy_score(labels, np.hstack(predicted)))


def test_channels_are_whitened_on_the_training_trials_alone(rng):
    x, labels = rng.normal(size=(90, 3, 8)) @ rng.normal(size=(8, 8)), np.arange(90) % 3
    x[labels == 1, 1] += 1
    covariance = LedoitWolf().fit((x[:24] - x[:24].mean(axis=0)).reshape(-1, 8)).covariance_
    white = (x @ linalg.inv(linalg.sqrtm(covariance))).reshape(90, -1)
    ours = decoders.predict_binned_lda(x[None, :24], x[None, 24:], labels[None, :24], 3)
    assert ours[0, 0].tolist() == sklearn_lda(white[:24], white[24:], labels[:24]).tolist()


def test_batched_csp_gives_mnes(rng):
    labels = np.arange(140) % 2
    sources = rng.normal(size=(140, 7, 60))
    sources[labels == 1] *= np.array([1.15, 1.1, 1, 1, 1, 0.93, 0.9])[:, None]
    x = rng.normal(size=(7, 7)) @ sources
    x -= x.mean(axis=2, keepdims=True)
    covariances = (x @ x.swapaxes(1, 2) / 60)[None]
    ours = decoders.predict_csp(covariances[:, :40], covariances[:, 40:], labels[None, :40], 2)
    csp = mne.decoding.CSP(4, log=True, component_order="alternate").fit(x[:40], labels[:40])
    theirs = sklearn_lda(
        csp.transform(x[:40]), csp.transform(x[40:]), labels[:40], decoders.CSP_RIDGE
    )
    assert ours[0, 0].tolist() == theirs.tolist()
    assert 0.6 < np.mean(theirs == labels[40:]) < 1


def test_wavelet_power_is_mnes(rng):
    data, hz = rng.normal(size=(3, 2, 401)), np.array([4.0, 10, 25])
    epochs = mne.EpochsArray(data, mne.create_info(2, 200, "eeg"), tmin=-1)
    theirs = mne.time_frequency.tfr_array_morlet(data, 200, hz, hz / 2, output="power")
    ours = wavelet_power(data, epochs, hz, grid_s((-0.6, 0.6), 0.05))
    np.testing.assert_allclose(ours, theirs[..., 80:321:10], rtol=1e-4, atol=1e-6)


def test_pure_noise_shows_no_change_of_power_and_its_band_says_so(rng, chain):
    power, before = rng.exponential(size=(2, 80, 300, 4))
    change = percent_change(Series(power, ("x",) * 300, np.arange(4.0), chain(80, rng)), before)
    assert abs(change.mean[0].mean()) < 2
    assert np.mean(abs(change.mean[0]) < change.margin[0]) == pytest.approx(0.95, abs=0.03)


def test_regression_separates_what_averaging_smears(rng, chain):
    def wave(time_s, centre_s, width_s):
        return 10 * np.exp(-0.5 * ((time_s - centre_s) / width_s) ** 2)

    times_s, reaction_s = grid_s((-1.5, 1), 0.02), rng.integers(10, 30, 30) * 0.02
    reaction_s[:2] = 2.5, -0.2  # one flash lies outside the epoch, and one follows the onset
    move = -wave(times_s, -0.1, 0.2)
    values = move + wave(times_s + reaction_s[:, None], 0.2, 0.04)
    series = Series(values[:, None], ("Cz",), times_s, chain(30, rng))
    movement, flash = separate_responses(series, reaction_s)
    assert abs(average(series).mean[0, 0] - move).max() > 2
    assert abs(movement.mean[:, 0] - move).max() < 0.01
    assert abs(flash.mean[0, 0] - wave(flash.times_s, 0.2, 0.04)).max() < 0.01
    with pytest.raises(design.TooFewTrials, match="vary too little"):
        separate_responses(series, np.full(30, 0.3))
