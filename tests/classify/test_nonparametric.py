"""Each method against its formula, evaluated directly and slowly."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import softmax

from pollex.classify import KNearestVolume, ParzenQNN, ParzenWindow, QNearestVolume, neighbours
from tests.classify.rests import overlapping

POINTS, LABELS = overlapping(240, shares=(0.5, 0.3, 0.2))
POINTS = POINTS * [1, 10, 0.1]
QUERIES = np.r_[overlapping(40, seed=1)[0], [[9, 9, 9]]] * [1, 10, 0.1]
CRISP = np.eye(3)[LABELS]
FUZZY = np.where(POINTS[:, :1] > 1, np.random.default_rng(0).dirichlet([1] * 3, 240), CRISP)
SQUARES = (((QUERIES[:, None] - POINTS) / POINTS.std(axis=0)) ** 2).sum(axis=2)

both_kinds = pytest.mark.parametrize("shares", [CRISP, FUZZY], ids=["crisp", "fuzzy"])
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a small set is split and pruned as a large one is."""
    monkeypatch.setattr(neighbours, "PAIRS", 100)
    monkeypatch.setattr("pollex.classify.nonparametric.QUERIES_AT_ONCE", 25)


def parzen(squares, shares, sigma):
    return np.exp(-squares / (2 * sigma**2)) @ shares


def volume_scores(squares, shares, quotas, dimensions=3):
    order = np.argsort(squares)
    filled = np.cumsum(shares[order], axis=0) >= np.asarray(quotas) - 1e-9
    return quotas / squares[order][filled.argmax(axis=0)] ** (dimensions / 2)


def hybrid(squares, shares, quotas, widenings):
    smallest = brentq(lambda sigma: max(parzen(squares, shares, sigma) - quotas), 1e-3, 1e3)
    scores = [parzen(squares, shares, smallest * by) for by in widenings]
    return max(scores, key=lambda each: np.diff(np.sort(each / each.sum()))[-1])


def assert_scores(estimator, shares, scores):
    expected = np.array(scores) / np.sum(scores, axis=1, keepdims=True)
    estimator.fit(POINTS, LABELS, memberships=shares)
    np.testing.assert_allclose(estimator.predict_proba(QUERIES), expected, atol=1e-7)
    np.testing.assert_array_equal(estimator.predict(QUERIES), expected.argmax(axis=1))


@both_kinds
def test_parzen(small_blocks, shares):
    scores = parzen(SQUARES, shares, 0.4)
    assert_scores(ParzenWindow(0.4), shares, scores)
    assert_scores(ParzenWindow(0.4, priors="equal"), shares, scores / shares.sum(axis=0))


@both_kinds
@pytest.mark.parametrize("k", [None, 1, 7, 100, 1000])
def test_knn(small_blocks, shares, k):
    quotas = np.minimum(k or 240**0.5, shares.sum(axis=0))
    scores = np.array([volume_scores(squares, shares, quotas) for squares in SQUARES])
    assert_scores(KNearestVolume(k), shares, scores)
    priors = np.array([0.1, 0.2, 0.7])
    assert_scores(KNearestVolume(k, priors), shares, scores * priors / shares.sum(axis=0))


@both_kinds
@pytest.mark.parametrize(("k", "q"), [(None, None), (12.5, None), (0.5, None), (None, 3.7)])
def test_qnn(small_blocks, shares, k, q):
    quotas = np.full(3, q) if q else (k or 240**0.5) * shares.mean(axis=0)
    scores = [volume_scores(squares, shares, quotas) for squares in SQUARES]
    assert_scores(QNearestVolume(k, q), shares, scores)


@both_kinds
@pytest.mark.parametrize("rule", ["smallest", "margin"])
@pytest.mark.parametrize(("k", "q"), [(None, None), (2, None), (None, 6), (None, 1000)])
def test_hybrid(small_blocks, shares, rule, k, q):
    quotas = np.full(3, q) if q else (k or 240**0.5) * shares.mean(axis=0)
    quotas = np.minimum(quotas, 0.99 * shares.sum(axis=0))
    widenings = [1, 2**0.5, 2, 8**0.5, 4] if rule == "margin" else [1]
    scores = [hybrid(squares, shares, quotas, widenings) for squares in SQUARES]
    assert_scores(ParzenQNN(k, q, rule), shares, scores)


@pytest.mark.parametrize("k", [3, 10, 30, 33])
def test_with_equal_crisp_classes_qnn_is_knn_at_a_third_of_k(k):
    labels = np.arange(240) % 3
    np.testing.assert_allclose(
        QNearestVolume(k).fit(POINTS, labels).predict_proba(QUERIES),
        KNearestVolume(k / 3).fit(POINTS, labels).predict_proba(QUERIES),
    )


@pytest.mark.parametrize("estimator", [KNearestVolume(3), QNearestVolume(q=3), ParzenQNN(q=3)])
def test_a_ball_of_zero_volume_wins(estimator):
    points = np.r_[np.zeros((3, 2)), [[5, 5]], 1e-4 * (1 + POINTS[:50, :2] ** 2)]
    estimator.fit(points, ["b"] * 4 + ["a"] * 50)
    assert estimator.predict([[0, 0]]) == ["b"]
    np.testing.assert_allclose(estimator.predict_proba([[0, 0]]), [[0, 1]], atol=1e-9)


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 12))
def test_knn_on_a_lattice_full_of_ties(seed, dimensions, k):
    rng = np.random.default_rng(seed)
    points, labels = rng.integers(4, size=(60, dimensions)), np.arange(60) % 2
    queries = rng.integers(-2, 6, size=(20, dimensions)) + 0.5
    squares = ((queries[:, None] - points) ** 2).sum(axis=2)
    scores = [volume_scores(row, np.eye(2)[labels], [k, k], dimensions) for row in squares]
    for unit in (1, 1e-3):
        fitted = KNearestVolume(k, scale="common").fit(points * unit, labels)
        np.testing.assert_array_equal(fitted.predict(queries * unit), np.argmax(scores, axis=1))


def test_condensed_sums_stay_close_to_the_exact_ones():
    points, labels = overlapping(20_000)
    shares = 0.9 * np.eye(3)[labels] + 0.1 * np.eye(3)[(labels + 1) % 3]
    queries = np.r_[overlapping(300, seed=1)[0], [[20, 0, 0]]]
    squares = np.array([((points - query) ** 2).sum(axis=1) for query in queries])
    expected = softmax(-squares / (2 * 0.3**2), axis=1) @ shares
    for exact, least, most in ((True, 0, 1e-9), (False, 1e-6, 0.02)):
        fitted = ParzenWindow(0.3, scale=1, exact=exact).fit(points, memberships=shares)
        assert least <= np.abs(fitted.predict_proba(queries) - expected).max() < most


@pytest.mark.parametrize(
    "estimator", [ParzenWindow(), ParzenQNN(), ParzenQNN(sigma_rule="margin")], ids=repr
)
def test_condensing_keeps_the_labels_where_classes_overlap(estimator):
    points, labels = overlapping(6000)
    queries = [1.25, 0.7, 0] + overlapping(1000, seed=1)[0] * 0.2  # where the three meet
    found = estimator.fit(points, labels).predict(queries)
    exact = estimator.set_params(exact=True).predict(queries)
    assert np.mean(found == exact) >= 0.999
