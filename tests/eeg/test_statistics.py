import mne
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import linalg, signal, sparse
from scipy import stats as scipy_stats
from sklearn.covariance import EmpiricalCovariance, LedoitWolf, ledoit_wolf_shrinkage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler

from pollex.config.eeg import AnalysisSettings
from pollex.eeg import decoders, decoding, design, effects, stats
from pollex.eeg.potentials import fit_flash
from pollex.eeg.rhythms import percent_change, wavelet_power
from pollex.eeg.scalp import Scalp
from pollex.eeg.series import Series, grid_s, margin

SETTINGS = AnalysisSettings(permutations=99, costly_permutations=20)
IN_A_ROW = np.array([[0, 1], [1, 2], [2, 3]])
UNPLACED = Scalp(tuple("abcd"), np.full((4, 3), np.nan))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def asking(*contrasts):
    return SETTINGS.model_copy(update={"contrasts": contrasts})


def p_value(model, values):
    null = stats.largest_masses(model, values, IN_A_ROW, SETTINGS)
    return np.mean(null >= null[0])


def answered(trials, values, settings):
    times_s = np.arange(values.shape[2]) / 10
    questions = [
        effects.Question(
            design.of_trials(trials, name, settings), "potential", times_s, *[values] * 2
        )
        for name in settings.contrasts
    ]
    return effects.answer(questions, UNPLACED, settings, "trials")


@pytest.mark.parametrize("classes", [1, 3])
def test_clusters_and_their_p_values_are_mnes(rng, classes):
    values, labels = rng.normal(size=(24, 4, 20)), np.arange(24) % 3
    values[labels > 0, 1:3, 5:8] += 1.0
    values[labels < 2, 2:, 8:11] -= 0.9
    adjacency = sparse.coo_array((np.ones(3), IN_A_ROW.T), shape=(4, 4))
    options = {"adjacency": adjacency + adjacency.T, "n_permutations": 500, "out_type": "mask"}
    options |= {"threshold": 1e-9, "rng": 0}
    by_time, settings = values.swapaxes(1, 2), AnalysisSettings(permutations=3000)
    limit = scipy_stats.f.isf(0.05, max(classes - 1, 1), 24 - classes)
    if classes == 1:

        def excess(x):
            t = mne.stats.ttest_1samp_no_p(x)
            return np.sign(t) * (t**2 - limit).clip(min=0)

        model = design.against_baseline(np.arange(24), "subjects")
        statistic = scipy_stats.ttest_1samp(values, 0).statistic
        theirs = mne.stats.spatio_temporal_cluster_1samp_test(by_time, stat_fun=excess, **options)
    else:
        model = design.of_subjects(
            pd.DataFrame({"x": np.array(list("pqr"))[labels]}), "x", settings
        )
        groups = [by_time[labels == label] for label in range(3)]
        statistic = scipy_stats.f_oneway(*groups).statistic.T
        theirs = mne.stats.spatio_temporal_cluster_test(
            groups, stat_fun=lambda *x: (mne.stats.f_oneway(*x) - limit).clip(min=0), **options
        )
    ours = stats.find_clusters(model, values, IN_A_ROW, 0.05)
    null = stats.largest_masses(model, values, IN_A_ROW, settings)
    p_values = stats.corrected([null], [ours.masses])[0]
    np.testing.assert_allclose(ours.statistic, statistic, atol=1e-4)
    assert len(theirs[1]) == len(p_values) > 2
    for mask, their_p_value in zip(*theirs[1:3], strict=True):
        index = ours.labels[mask.T][0]
        assert np.array_equal(ours.labels == index, mask.T)
        assert p_values[index] == pytest.approx(their_p_value, abs=0.07)


def test_estimates_intervals_and_f_are_statsmodels(rng):
    table = pd.DataFrame({"group": rng.choice(list("pqr"), 30), "age": rng.normal(50, 9, 30)})
    y = rng.normal(size=30) + table["age"] / 9 + (table["group"] == "q")
    formula = smf.ols("y ~ group + age", table.assign(y=y))
    robust = formula.fit(cov_type="HC1", use_t=True).conf_int()
    settings = AnalysisSettings(between=("group", "age"))
    group, age = (design.of_subjects(table, name, settings) for name in settings.between)
    for model, weights, term in (
        (group, [-1, 1, 0], "group[T.q]"),
        (group.pair(0, 2), [-1, 1], "group[T.r]"),
        (age, [1], "age"),
    ):
        size, half = stats.estimate(model, np.array(weights), y.to_numpy())
        assert [size - half, size + half] == pytest.approx(robust.loc[term].tolist())
    expected = formula.fit().f_test("group[T.q] = group[T.r] = 0").pvalue
    assert stats.f_test(group, y.to_numpy()) == pytest.approx(expected)


def test_a_family_of_null_tests_errs_once_in_twenty_even_beside_a_true_effect(rng):
    false, uncorrected = [], []
    for _ in range(400):
        nulls = list(rng.gamma([[1], [2], [4], [8], [2], [2]], size=(6, 200)))
        nulls[0][0] = 50
        p_values = np.ravel(stats.corrected(nulls, [null[:1] for null in nulls]))
        assert p_values[0] < 0.02
        false.append(p_values[1:].min() < 0.05)
        uncorrected.append(min(np.mean(null >= null[0]) for null in nulls[1:]) < 0.05)
    assert 0.025 < np.mean(false) < 0.07 < 0.15 < np.mean(uncorrected)


@pytest.mark.parametrize("confound", ["start", "carry-over", "drift", "walk", "reaction"])
def test_what_only_comes_with_the_target_is_no_effect_of_it(rng, chain, confound):
    ours, usual = [], []
    for _ in range(40):
        trials = chain(90, rng, habit=0.9)
        trials["reaction_s"] = rng.normal(0.35, 0.1, 90) + 0.1 * (trials["target"] == "B")
        drift = (
            linalg.toeplitz(0.9 ** np.arange(90), np.zeros(90))
            @ rng.normal(size=(90, 4, 1))[..., 0]
        )
        added = {
            "start": 2 * rng.normal(size=(3, 4))[pd.factorize(trials["from_position"])[0]],
            "carry-over": 2 * rng.normal(size=(6, 4))[pd.factorize(trials["previous_move"])[0]],
            "drift": drift,
            "walk": 0.3 * rng.normal(size=(90, 4)).cumsum(axis=0),
            "reaction": 10 * trials[["reaction_s"]].to_numpy(),
        }[confound]
        values = rng.normal(size=(90, 4, 6)) + added[..., None]
        ours.append(p_value(design.of_trials(trials, "target", SETTINGS), values))
        usual.append(p_value(design.of_subjects(trials, "target", SETTINGS), values))
    assert np.mean(np.array(ours) < 0.05) <= 0.125 < np.mean(np.array(usual) < 0.05)


def test_a_target_whose_moves_last_longer_is_no_effect_of_the_target(rng, chain):
    trials = chain(120, rng)
    trials["duration_s"] = rng.normal(0.4, 0.06, 120) + 0.12 * (trials["target"] == "B")
    trials["condition"] = rng.choice(["cued", "free"], 120)
    values = rng.normal(size=(120, 4, 12))
    values[:, 1, 3:6] += 20 * trials[["duration_s"]].to_numpy() - 8
    values[trials["condition"] == "free", 2, 8:11] -= 3
    _, found = answered(trials, values, asking("target", "condition", "duration_s"))
    assert [(x.contrast, x.channel, x.span_s) for x in found] == [
        ("condition", "c", (0.8, 1.0)),
        ("duration_s", "b", (0.3, 0.5)),
    ]
    for effect, size in zip(found, (-3, 2), strict=True):
        assert abs(effect.size - size) < effect.margin < 0.4
    assert "µV more negative with condition free than with cued (95% CI" in found[0].text
    assert "more positive for each rise of duration_s by 0.1" in found[1].text
    assert [x.contrast for x in answered(trials, values, asking("target"))[1]] == ["target"]


def test_pairs_tell_which_classes_differ_and_the_target_is_no_effect_of_the_move(rng, chain):
    trials, values = chain(120, rng), rng.normal(size=(120, 4, 12))
    values[trials["target"] == "C", 0, 4:8] += 2
    (effect,) = answered(trials, values, SETTINGS)[1]
    assert effect.contrast == "target" and effect.compared[0] == "C"
    pairs = {(pair.first, pair.second): pair for pair in effect.pairs}
    assert [key for key, pair in pairs.items() if pair.p_value < 0.05] == [("A", "C"), ("B", "C")]
    assert pairs["A", "C"].size == pytest.approx(2, abs=0.4)


def test_decoding_p_values_are_uniform_when_only_the_start_and_a_drift_show(rng, chain):
    p_values, accuracies = [], []
    for _ in range(50):
        trials = chain(60, rng, habit=0.75)
        x = rng.normal(size=(1, 60, 6)) + 0.4 * rng.normal(size=(60, 6)).cumsum(axis=0)
        x += 2 * rng.normal(size=(3, 6))[pd.factorize(trials["from_position"])[0]]
        samples = decoding.Samples(x[:, :, None], x)
        found = decoding.Features("slow_potentials", np.zeros(1), samples, samples, samples)
        score = decoding.decode(found, trials, "target", SETTINGS)
        p_values.append(score.p_value)
        accuracies.append(score.accuracy)
    assert np.mean(accuracies) > 0.38  # above chance, and yet:
    assert scipy_stats.kstest(p_values, "uniform", alternative="greater").pvalue > 0.05


def test_shuffles_keep_every_move_possible(rng, chain):
    trials = chain(90, rng)
    orders = stats.shuffles(design.of_trials(trials, "move", SETTINGS).strata, 30, rng)
    targets = trials["target"].to_numpy()[orders]
    assert (targets != trials["from_position"].to_numpy()).all()
    assert (targets[0] == trials["target"]).all() and len({tuple(row) for row in targets}) == 31


def test_what_a_design_cannot_hold_fixed_is_its_rival(rng, chain):
    def rival(trials, contrast, *others):
        return design.of_trials(trials, contrast, asking(contrast, *others)).rival

    trials = chain(80, rng)
    assert rival(trials, "target", "move") == rival(trials, "from_position") == ""
    assert (
        rival(chain(80, rng, habit=1), "target")
        == rival(chain(80, rng, 0), "target")
        == "the start"
    )
    assert rival(trials.assign(cue=trials["target"].str.lower()), "target", "cue") == "cue"
    blocked = trials.assign(run=np.repeat(list("1234"), 20), cue=np.repeat(list("xyxy"), 20))
    assert rival(blocked, "cue") == design.ORDER


def test_rare_classes_and_unknown_values_are_set_aside(rng, chain):
    trials = chain(60, rng).assign(rt=[None, "None", "n/a", *map(str, rng.random(57))])
    trials.loc[:1, "target"] = "D"
    found = design.of_trials(trials, "target", asking("target", "rt"))
    assert found.levels == ("A", "B", "C") and found.rows.tolist() == list(range(2, 60))
    found = design.of_trials(trials, "rt", SETTINGS)
    assert found.levels == () and found.rows.tolist() == list(range(3, 60))
    assert design.of_trials(trials.assign(trigger=["1", "2"] * 30), "trigger", SETTINGS).levels
    for table, name, reason in (
        (chain(21, rng), "move", "needs 20 that share their move with 4 others or more, and only"),
        (trials, "run", "is the same in all trials"),
        (trials, "colour", "no column colour"),
    ):
        with pytest.raises(design.Untestable, match=reason):
            design.of_trials(table, name, SETTINGS)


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


@pytest.mark.parametrize(
    ("band_hz", "rate_hz"), [((8, 30), 100), ((8, 30), 2048), ((9, 10), 250.3)]
)
def test_the_band_pass_is_scipys(rng, band_hz, rate_hz):
    data = 50 + rng.normal(size=(2, 3, 999))
    sections = signal.butter(3, band_hz, "bandpass", fs=rate_hz, output="sos")
    theirs = signal.sosfilt(sections, data - data[..., :1])
    decoding.band_pass(data, band_hz, rate_hz)
    np.testing.assert_allclose(data, theirs, atol=1e-9)


def test_wavelet_power_is_mnes(rng):
    data, hz = rng.normal(size=(3, 2, 601)), np.array([4.0, 10, 25])
    epochs = mne.EpochsArray(data, mne.create_info(2, 200, "eeg"), tmin=-1.5)
    theirs = mne.time_frequency.tfr_array_morlet(data, 200, hz, hz, output="power")
    ours = wavelet_power(data, epochs, hz, grid_s((-0.6, 0.6), 0.1))
    np.testing.assert_allclose(ours, theirs[..., 180:421:20], rtol=0.01, atol=0.01)  # they are cut


def test_pure_noise_shows_no_change_of_power_and_its_band_says_so(rng, chain):
    power, before = rng.exponential(size=(80, 300, 4)), rng.gamma(4, 0.25, (80, 300, 1))
    change = percent_change(Series(power, ("x",) * 300, np.arange(4.0), chain(80, rng)), before, ())
    assert abs(change.mean[0].mean()) < 2
    assert np.mean(abs(change.mean[0]) < change.margin[0]) == pytest.approx(0.95, abs=0.03)


def wave(time_s, centre_s, width_s):
    return 10 * np.exp(-0.5 * ((time_s - centre_s) / width_s) ** 2)


def test_regression_separates_what_averaging_smears_even_if_a_class_is_slow(rng, chain):
    trials, times_s = chain(30, rng), grid_s((-1.5, 1), 0.02)
    slow = (trials["target"] == "A").to_numpy()
    reaction_s = rng.uniform(0.2, 0.6, 30) + 0.1 * slow
    reaction_s[:2] = 2.5, -0.2  # one flash lies outside the epoch, and one follows the onset
    values = wave(times_s + reaction_s[:, None], 0.3, 0.04)
    values -= np.outer(1 + slow, wave(times_s, -0.1, 0.2))
    series, regressors = Series(values[:, None], ("Cz",), times_s, trials), np.c_[slow, ~slow] * 1.0
    since_s = grid_s((0, 0.7), 0.02)
    fitted = fit_flash(series, reaction_s, regressors).after_flash(since_s)
    assert abs(fitted[0] - wave(since_s, 0.3, 0.04)).max() < 0.05
    with pytest.raises(design.Untestable, match="vary too little"):
        fit_flash(series, 0.3 + 0.2 * slow, regressors)


def test_the_band_of_a_flash_free_average_holds_the_error_of_the_fit(rng, chain):
    times_s, reaction_s = grid_s((-1, 1), 0.02), rng.uniform(0.25, 0.45, 80)
    noise = rng.normal(size=(80, 300, len(times_s))) @ linalg.toeplitz(0.8 ** np.arange(101))
    series = Series(noise, ("x",) * 300, times_s, chain(80, rng))
    fit = fit_flash(series, reaction_s, np.ones((80, 1)))
    free = fit.taken_from(series, 0.008).values
    pseudo = fit.pseudo_values(Series(free, series.channels, times_s, series.trials), 0.008)
    onset = np.flatnonzero(times_s == 0)[0]
    np.testing.assert_allclose(pseudo.mean(axis=0), free.mean(axis=0), atol=1e-4)
    ours, usual = (np.mean(abs(x.mean(0)) < margin(x), axis=0)[onset] for x in (pseudo, free))
    assert usual < 0.8 < 0.91 < ours < 0.99
