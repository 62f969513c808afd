"""What holds for every estimator."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from pollex import classify
from tests.classify.rests import overlapping

DEFAULTS = [getattr(classify, name)() for name in classify.__all__]
VARIANTS = [
    classify.FisherDiscriminant(scheme="one_vs_one"),
    classify.MinimumDistance(prototypes=3, scheme="one_vs_rest"),
    classify.SupportVectorMachine(kernel="rbf"),
    classify.LeastSquares(degree=2),
    classify.ParzenQNN(sigma_rule="margin"),
]
GAUSSIANS = (classify.GaussianBayes, classify.GaussianDiscriminant)
POINTS, LABELS = overlapping(150)
QUERIES, _ = overlapping(200, seed=1)

every_estimator = pytest.mark.parametrize("estimator", DEFAULTS + VARIANTS, ids=repr)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", DEFAULTS, ids=repr)
def test_scikit_learns_checks_pass(estimator):
    check_estimator(estimator)


@every_estimator
@pytest.mark.parametrize("unit", [1e-3, 1e-6, 1e3])
def test_labels_do_not_depend_on_the_unit(estimator, unit):
    in_mm = clone(estimator).fit(POINTS + 600, LABELS).predict(QUERIES + 600)
    other = clone(estimator).fit((POINTS + 600) * unit, LABELS).predict((QUERIES + 600) * unit)
    np.testing.assert_array_equal(other, in_mm)


@every_estimator
def test_crisp_memberships_are_labels(estimator):
    names = np.array(["a", "b", "c"])[LABELS]
    crisp = clone(estimator).fit(POINTS, names).predict(QUERIES)
    fuzzy = clone(estimator).fit(POINTS, names, memberships=np.eye(3)[LABELS]).predict(QUERIES)
    np.testing.assert_array_equal(fuzzy, crisp)


@every_estimator
def test_memberships_overrule_the_labels(estimator):
    points = POINTS + 4 * np.eye(3)[LABELS]
    memberships = 0.01 + 0.97 * np.eye(3)[(LABELS + 1) % 3]
    found = clone(estimator).fit(points, LABELS, memberships=memberships).predict(points)
    assert np.mean(found == (LABELS + 1) % 3) > 0.9


@every_estimator
@pytest.mark.parametrize("constant", [0.0, 0.1])
def test_a_constant_feature_is_ignored_or_named(estimator, constant):
    padded = np.c_[POINTS, np.full(len(POINTS), constant)]
    if isinstance(estimator, GAUSSIANS):
        with pytest.raises(ValueError, match="constant feature"):
            clone(estimator).fit(padded, LABELS)
        return
    found = clone(estimator).fit(padded, LABELS).predict(np.c_[QUERIES, np.full(200, constant)])
    assert np.mean(found == clone(estimator).fit(POINTS, LABELS).predict(QUERIES)) > 0.95


@every_estimator
@pytest.mark.parametrize("count", [1, 2, 3])
def test_very_few_points_give_a_sound_answer_or_a_clear_error(estimator, count):
    labels = np.repeat([0, 1, 2], count)
    points = 50 * np.eye(3)[labels] + POINTS[: 3 * count]
    if isinstance(estimator, GAUSSIANS):
        with pytest.raises(ValueError, match=r"Class 0 .* too few .* covariance_floor"):
            clone(estimator).fit(points, labels)
        estimator = clone(estimator).set_params(covariance_floor=1.0)
    found = clone(estimator).fit(points, labels).predict(points + 0.01)
    np.testing.assert_array_equal(found, labels)


@every_estimator
def test_a_query_far_from_everything_gets_a_class_and_finite_scores(estimator):
    labels = LABELS % 2
    points = POINTS + 100 * labels[:, None] * [1, 0, 0]
    fitted = clone(estimator).fit(points, labels)
    far = np.array([[1e4, 0, 0], [-1e9, 1e9, 0], [1e40, 0, 0]])
    if hasattr(fitted, "predict_proba"):
        scores = fitted.predict_proba(far)
        np.testing.assert_allclose(scores.sum(axis=1), 1)
        np.testing.assert_array_equal(fitted.predict(far), scores.argmax(axis=1))
    else:
        assert np.isfinite(fitted.decision_function(far)).all()
    with pytest.raises(ValueError, match="NaN, infinity or values near"):
        fitted.predict([[1e200, 0, 0]])


@pytest.mark.parametrize(
    ("memberships", "message"),
    [
        (np.full((150, 2), 0.5), "a column for each class"),
        (np.full((150, 3), 0.5), "sum to 1"),
        (np.tile([1.5, -0.5, 0], (150, 1)), "from 0 to 1"),
        (np.tile([0.5, 0.5, 0], (150, 1)), "No point has a share in"),
        (np.full((150, 3), np.nan), "NaN"),
    ],
)
def test_impossible_memberships_are_refused(memberships, message):
    with pytest.raises(ValueError, match=message):
        classify.ParzenWindow().fit(POINTS, LABELS, memberships=memberships)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("GaussianBayes", "priors", [0.5, 0.5]),
        ("GaussianBayes", "priors", "uniform"),
        ("GaussianBayes", "covariance_floor", -1),
        ("FisherDiscriminant", "scheme", "ovr"),
        ("MinimumDistance", "prototypes", 1.5),
        ("SupportVectorMachine", "kernel", "precomputed"),
        ("Perceptron", "degree", 0),
        ("ParzenWindow", "sigma", 0),
        ("ParzenWindow", "scale", [1, 2]),
        ("KNearestVolume", "k", -3),
        ("QNearestVolume", "q", np.nan),
        ("ParzenQNN", "sigma_rule", "widest"),
    ],
)
def test_an_impossible_parameter_is_named(name, parameter, value):
    with pytest.raises(ValueError, match=f"^{parameter} must be"):
        getattr(classify, name)(**{parameter: value}).fit(POINTS, LABELS)


def test_the_default_method_runs_without_scikit_learn():
    script = (
        "import sys, numpy as np, pollex.classify.compare\n"
        "from pollex.classify.model import *\n"
        "examples = Examples(np.eye(3), np.eye(3), np.arange(3), tuple('ABC'), True)\n"
        "print(*train_model(examples, ClassifierSettings()).label(np.eye(3)))\n"
        "print({'sklearn', 'scipy'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines() == ["A B C", "set()"]
