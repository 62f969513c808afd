import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid

from pollex import classify
from tests.classify.rests import TRIANGLE, overlapping

POINTS, LABELS = overlapping(300, shares=(0.5, 0.3, 0.2))
QUERIES, _ = overlapping(500, seed=1)
KINDS = ("FisherDiscriminant", "MinimumDistance", "SupportVectorMachine", "LeastSquares")


@pytest.mark.parametrize(
    ("own", "peer"),
    [
        (
            classify.FisherDiscriminant(),
            LinearDiscriminantAnalysis(priors=[1 / 3] * 3, solver="svd"),
        ),
        (classify.MinimumDistance(), NearestCentroid()),
    ],
)
def test_labels_equal_scikit_learns(own, peer):
    expected = peer.fit(POINTS, LABELS).predict(QUERIES)
    np.testing.assert_array_equal(own.fit(POINTS, LABELS).predict(QUERIES), expected)


def test_fishers_projection_of_three_classes_is_scikit_learns_but_for_sign_and_origin():
    peer = LinearDiscriminantAnalysis(priors=[1 / 3] * 3).fit(POINTS, LABELS).transform(QUERIES)
    own = classify.FisherDiscriminant().fit(POINTS, LABELS).transform(QUERIES)
    np.testing.assert_allclose(np.abs(own - own[0]), np.abs(peer - peer[0]), rtol=0.01, atol=1e-9)


def test_fisher_uses_a_direction_in_which_no_class_varies():
    points = np.c_[POINTS[:, :2] * 100, LABELS]
    assert classify.FisherDiscriminant().fit(points, LABELS).score(points, LABELS) == 1


@pytest.mark.parametrize("scheme", ["one_vs_rest", "one_vs_one"])
def test_a_scheme_is_its_two_class_problems(scheme):
    def claims(own, others):
        rows = np.isin(LABELS, [own, *others])
        return classify.FisherDiscriminant().fit(POINTS[rows], LABELS[rows] == own).predict(queries)

    queries = np.random.default_rng(0).normal(0, 10, (20_000, 3))
    won = np.column_stack(
        [
            claims(own, others)
            if scheme == "one_vs_rest"
            else claims(own, others[:1]) & claims(own, others[1:])
            for own, others in ((0, [1, 2]), (1, [0, 2]), (2, [0, 1]))
        ]
    )
    fitted = classify.FisherDiscriminant(scheme).fit(POINTS, LABELS)
    decided = won.sum(axis=1) == 1
    assert 0 < decided.mean() < 1
    np.testing.assert_array_equal(fitted.undecided(queries), ~decided)
    np.testing.assert_array_equal(fitted.predict(queries[decided]), won[decided].argmax(axis=1))
    assert fitted.w_.shape == (3, 3)


@pytest.mark.parametrize("name", KINDS)
def test_only_one_against_the_rest_leaves_the_middle_of_three_classes_undecided(name):
    points = POINTS - 2.5 * TRIANGLE[LABELS] + 30 * TRIANGLE[LABELS]
    around = 30 * TRIANGLE.mean(axis=0) + QUERIES
    for scheme, expected in (("largest", False), ("one_vs_rest", True)):
        fitted = getattr(classify, name)(scheme=scheme).fit(points, LABELS)
        assert fitted.undecided(around).any() == expected
        assert fitted.score(points, LABELS) == 1


@pytest.mark.parametrize(
    ("name", "curved"),
    [
        ("MinimumDistance", {"prototypes": 8}),
        ("SupportVectorMachine", {"kernel": "rbf"}),
        ("SupportVectorMachine", {"kernel": "poly"}),
        ("LeastSquares", {"degree": 2}),
        ("Perceptron", {"degree": 2}),
    ],
)
def test_a_non_linear_form_parts_what_no_plane_can(name, curved):
    train, test = (make_circles(200, noise=0.04, factor=0.4, random_state=seed) for seed in (0, 1))
    assert getattr(classify, name)().fit(*train).score(*test) < 0.75
    assert getattr(classify, name)(**curved).fit(*train).score(*test) > 0.98


@pytest.mark.parametrize("name", KINDS)
def test_a_large_class_does_not_push_the_boundary(name):
    own = np.linspace(-2, 2, 21)
    points, labels = np.r_[np.tile(own, 20), own + 2][:, None], np.repeat([0, 1], [420, 21])
    assert getattr(classify, name)().fit(points, labels).predict([[0.85], [1.15]]).tolist() == [
        0,
        1,
    ]
