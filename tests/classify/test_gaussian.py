import numpy as np
import pytest
from scipy.stats import multivariate_normal

from pollex.classify import GaussianBayes, GaussianDiscriminant
from tests.classify.rests import overlapping

POINTS, LABELS = overlapping(300, shares=(0.6, 0.3, 0.1))
QUERIES, _ = overlapping(9000, seed=1)  # more than one block
OWN = [POINTS[label == LABELS] for label in range(3)]


@pytest.mark.parametrize(
    ("priors", "values"),
    [("equal", [1, 1, 1]), ("estimated", np.bincount(LABELS)), ([0.2, 0.1, 0.7], [2, 1, 7])],
)
def test_posteriors_are_those_of_the_maximum_likelihood_fit(priors, values):
    normals = [multivariate_normal(own.mean(axis=0), np.cov(own.T, ddof=0)) for own in OWN]
    joint = np.column_stack([normal.pdf(QUERIES) for normal in normals]) * values
    for kind in (GaussianBayes, GaussianDiscriminant):
        fitted = kind(priors).fit(POINTS, LABELS)
        np.testing.assert_allclose(
            fitted.predict_proba(QUERIES), joint / joint.sum(axis=1)[:, None]
        )
        np.testing.assert_array_equal(fitted.predict(QUERIES), joint.argmax(axis=1))


def test_the_discriminant_function_is_the_papers():
    covariance, offset = np.cov(OWN[1].T, ddof=0), QUERIES[0] - OWN[1].mean(axis=0)
    g = -np.log(np.linalg.det(covariance)) - offset @ np.linalg.inv(covariance) @ offset
    for priors, term in (("equal", 0), ([0.2, 0.1, 0.7], 2 * np.log(0.1))):
        fitted = GaussianDiscriminant(priors).fit(POINTS, LABELS)
        assert fitted.discriminants(QUERIES)[0, 1] == pytest.approx(g + term)


def test_both_forms_agree_far_away_and_on_the_boundary():
    points = np.r_[OWN[0] - [1, 0, 0], (OWN[0] - [1, 0, 0]) * [-1, 1, 1]]  # mirror images
    labels = np.repeat([0, 1], len(OWN[0]))
    queries = np.r_[QUERIES * [1e-16, 0.3, 0.3], QUERIES * 1e3, QUERIES * 1e12]
    bayes = GaussianBayes().fit(points, labels).predict(queries)
    np.testing.assert_array_equal(
        GaussianDiscriminant().fit(points, labels).predict(queries), bayes
    )
    assert 0.3 < bayes[len(QUERIES) :].mean() < 0.7  # an underflow would give the first class


def test_a_coplanar_class_is_named_and_a_floor_widens_only_its_thin_side():
    normal = np.array([1, 2, 2]) / 3
    points = POINTS - np.outer((LABELS == 1) * (POINTS @ normal), normal)
    with pytest.raises(ValueError, match=r"Class 1 .* lie in a plane"):
        GaussianBayes().fit(points, LABELS)
    fitted = GaussianBayes(covariance_floor=0.01).fit(points, LABELS)
    expected = np.cov(points[LABELS == 1].T, ddof=0) + 0.01 * np.outer(normal, normal)
    np.testing.assert_allclose(fitted.covariances_[1], expected, atol=1e-12)


def test_more_classes_than_a_byte_counts():
    labels = np.repeat(np.arange(300), 2)
    points = (10.0 * labels + np.tile([-1, 1], 300))[:, None]
    assert GaussianDiscriminant().fit(points, labels).score(points, labels) == 1
