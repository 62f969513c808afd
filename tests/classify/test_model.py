"""The pipeline's classifier, on simulated rests."""

from dataclasses import replace

import numpy as np
import pytest

from pollex.classify import GaussianDiscriminant
from pollex.classify.compare import METHODS
from pollex.classify.model import train_model
from pollex.config.classifier import ClassifierSettings
from pollex.errors import PollexError
from tests.classify.rests import LANDING_MM, centres_mm, rests, rests_at

DEFAULT = ClassifierSettings()
CENTRES_MM = centres_mm()
DIRECTIONS = np.r_[np.eye(3), -np.eye(3)]

every_method = pytest.mark.parametrize(
    "settings", [ClassifierSettings(method=method) for method in METHODS], ids=METHODS
)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@every_method
@pytest.mark.parametrize("count", [1, 3])
def test_a_rest_3_mm_from_a_few_tight_ones_is_accepted(settings, count):
    model = train_model(rests([count] * 3, landing_mm=0.05, sway_mm=0.02), settings)
    for name, centre_mm in zip("ABC", CENTRES_MM, strict=True):
        assert set(model.label(centre_mm + 3 * DIRECTIONS)) == {name}
        assert model.confidence(centre_mm + 3 * DIRECTIONS).min() > 0.9


@pytest.mark.parametrize(("method", "degree"), [("perceptron", 1), ("least_squares", 2)])
def test_a_boundary_does_not_hug_two_rests(method, degree):
    settings = ClassifierSettings(method=method, degree=degree)
    for seed in range(6):
        model = train_model(rests([2, 2, 2], apart_mm=16, seed=seed, fields=100), settings)
        around_mm = (model.centres[:, None] + 3 * DIRECTIONS).reshape(-1, 3)
        np.testing.assert_array_equal(model.assign(around_mm), np.repeat([0, 1, 2], 6))


@every_method
def test_far_between_and_unknown_points_get_no_label(settings):
    model = train_model(rests([8, 8, 8]), settings)
    points = np.array(
        [CENTRES_MM[:2].mean(axis=0), CENTRES_MM[0] + [0, 0, 15], [1e6, 0, 0], [np.nan, 0, 600]]
    )
    assert model.label(points).tolist() == [""] * 4
    assert model.confidence(points).max() < 0.01
    assert model.label(points[3:]) == [""]
    assert model.label(points[:0]).shape == model.confidence(points[:0]).shape == (0,)


@every_method
@pytest.mark.parametrize("apart_mm", [10, 16])
def test_confidence_falls_between_two_near_classes(settings, apart_mm):
    model = train_model(rests([20, 20, 20], apart_mm=apart_mm), settings)
    path = np.linspace(model.centres[0], model.centres[1], 5)
    confidence = model.confidence(path)
    assert confidence[[0, 4]].min() > 0.99
    assert confidence[2] < 0.2


@pytest.mark.parametrize("counts", [(1, 1, 1), (2, 1, 9), (10, 10, 10), (6, 6)])
def test_no_ordinary_rest_is_rejected_or_doubted(counts):
    for seed in range(15):
        model = train_model(rests(counts, apart_mm=18, seed=seed), DEFAULT)
        new = rests([30] * len(counts), apart_mm=18, seed=100 + seed, fields=3)
        np.testing.assert_array_equal(model.assign(new.points), new.targets)
        assert model.confidence(new.by_group()[0].points).min() > 0.5


def test_a_class_of_one_rest_borrows_the_scatter_of_the_others():
    model = train_model(rests([40, 40, 1], apart_mm=80, landing_mm=4), DEFAULT)
    assert np.sqrt(np.linalg.eigvalsh(model.covariances[2])) == pytest.approx(4 * 2**0.5, rel=0.25)


def test_with_many_rests_the_model_is_the_estimator():
    examples = rests([150] * 3, apart_mm=40, landing_mm=3 * LANDING_MM, fields=4)
    exact = GaussianDiscriminant().fit(examples.points, examples.targets)
    model = train_model(examples, DEFAULT)
    np.testing.assert_allclose(model.centres, exact.means_, atol=0.2)
    np.testing.assert_allclose(model.covariances, exact.covariances_, atol=3)


@every_method
def test_a_half_way_rest_in_the_training_set_does_not_make_itself_ordinary(settings):
    half_way_mm = CENTRES_MM[:2].mean(axis=0, keepdims=True)
    targets = [0, 1, 2] * 4
    model = train_model(rests_at(np.r_[CENTRES_MM[targets], half_way_mm], [*targets, 0]), settings)
    assert model.label(half_way_mm) == [""]
    assert [finding.kind for finding in model.findings] == ["stray_rests"]


@every_method
def test_the_unit_changes_nothing(settings):
    examples, queries = (
        rests([4, 5, 6], apart_mm=12),
        rests([20] * 3, landing_mm=6, fields=2).points,
    )
    in_mm = train_model(examples, settings)
    in_m = train_model(
        replace(examples, points=examples.points / 1000),
        settings.model_copy(update={"min_scatter_mm": settings.min_scatter_mm / 1000}),
    )
    np.testing.assert_array_equal(in_m.label(queries / 1000), in_mm.label(queries))
    np.testing.assert_allclose(
        in_m.confidence(queries / 1000), in_mm.confidence(queries), atol=1e-9
    )


@every_method
def test_doubtful_labels_neither_move_nor_stretch_a_class(settings):
    crisp = rests([6, 6, 6])
    fuzzy = replace(crisp, memberships=0.1 + 0.7 * crisp.memberships)
    model = train_model(fuzzy, settings)
    np.testing.assert_allclose(model.centres, train_model(crisp, settings).centres)
    assert model.label(np.r_[CENTRES_MM, [CENTRES_MM.mean(axis=0)]]).tolist() == [*"ABC", ""]


def test_the_svm_keeps_fewer_fuzzy_fields_as_each_is_a_support_vector():
    crisp = rests([6, 6, 6], fields=250)
    fuzzy = replace(crisp, memberships=0.1 + 0.7 * crisp.memberships)
    svm = ClassifierSettings(method="svm")
    assert 3 * len(train_model(fuzzy, svm).points) < len(train_model(crisp, svm).points)


@pytest.mark.parametrize("method", ["parzen", "knn", "qnn", "hybrid"])
def test_weights_move_the_boundary_of_a_fuzzy_method(method):
    middle_mm = centres_mm(8)[:2].mean(axis=0, keepdims=True)
    examples = rests_at(np.r_[centres_mm(8)[[0, 1] * 3], middle_mm], [0, 1] * 3 + [0], classes="AB")
    for share, expected in ((0.8, "A"), (0.2, "B")):
        examples.memberships[examples.groups == 6] = share, 1 - share
        assert train_model(examples, ClassifierSettings(method=method)).label(middle_mm) == [
            expected
        ]


@pytest.mark.parametrize(
    ("method", "option"),
    [
        ("fisher", {"scheme": "one_vs_rest"}),
        ("min_distance", {"prototypes": 3}),
        ("svm", {"kernel": "poly"}),
        ("least_squares", {"degree": 2}),
        ("perceptron", {"degree": 2}),
        ("parzen", {"sigma_mm": 10}),
        ("knn", {"k": 70}),
        ("qnn", {"q": 70}),
        ("hybrid", {"sigma_rule": "margin"}),
    ],
)
def test_each_setting_reaches_its_method(method, option):
    examples, queries = rests([5, 5, 5], apart_mm=6), rests([99] * 3, apart_mm=3, fields=2).points
    plain = train_model(examples, ClassifierSettings(method=method)).decide(queries)
    changed = train_model(examples, ClassifierSettings(method=method, **option)).decide(queries)
    assert (changed != plain).any()


@every_method
def test_a_single_class_can_still_reject(settings):
    model = train_model(rests([3]), settings)
    assert model.label(CENTRES_MM[:2]).tolist() == ["A", ""]
    assert model.confidence(CENTRES_MM[:1]) > 0.9


def test_a_class_with_no_measured_field_is_named():
    examples = rests([2, 2, 2])
    examples.points[examples.targets == 1] = np.nan
    with pytest.raises(PollexError, match="Position 'B' has no field"):
        train_model(examples, DEFAULT)
