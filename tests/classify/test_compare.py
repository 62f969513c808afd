import io
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pollex.classify.compare import (
    ALWAYS_TRAINS,
    METHODS,
    Comparison,
    assign_folds,
    compare_methods,
)
from pollex.config.classifier import ClassifierSettings
from pollex.report.classifiers import sections
from pollex.report.parts import Chart, Table
from pollex.report.style import report_style
from pollex.work import read_json, write_json
from tests.classify.rests import centres_mm, rests, rests_at

DEFAULT = ClassifierSettings()


@pytest.fixture(autouse=True)
def coarse_grid(monkeypatch):
    monkeypatch.setattr("pollex.classify.compare.GRID", 25)


def parts(comparison, kind):
    return [part for part in sections(comparison)[0].content if isinstance(part, kind)]


def test_the_one_mislabelled_rest_is_found(tmp_path):
    targets = [0, 1, 2] * 6
    examples = rests_at(centres_mm()[[*targets, 1]], [*targets, 0])
    write_json(tmp_path / "comparison.json", compare_methods(examples, DEFAULT))
    comparison = read_json(tmp_path / "comparison.json", Comparison)
    metrics = json.loads(json.dumps(comparison.metrics()))
    assert tuple(metrics["methods"]) == METHODS
    for result in metrics["methods"].values():
        assert result["confusion"] == [[120, 20, 0, 0], [0, 120, 0, 0], [0, 0, 120, 0]]
        assert result["accuracy"] == pytest.approx(18 / 19)
        assert result["agreement_with_methods"] == 1
    for pair in metrics["separation"]:
        assert pair["distance_mm"] == pytest.approx(30, abs=0.1)
        assert pair["distance_sd"] == pytest.approx(30 / 1.5 / (7 / 6) ** 0.5, abs=0.1)
    methods, confusion, _ = parts(comparison, Table)
    assert confusion.rows.iloc[0].tolist() == ["A", 120, 20, 0, 0]
    assert set(methods.rows["Confusion (fields)"]) == {"A → B: 20"}
    assert parts(comparison, str)[1].startswith("All 11 methods tie in accuracy")


def test_the_best_and_the_fastest_are_named():
    """B is two clouds on either side of A, which one flat boundary cannot part from it."""
    places_mm = np.outer([0, 0, -30, 30] * 4, [1, 0, 0])
    comparison = compare_methods(rests_at(places_mm, [0, 0, 1, 1] * 4, classes="AB"), DEFAULT)
    assert {"discriminant", "knn"} <= set(comparison.best) and "fisher" not in comparison.best
    results = [
        replace(result, label_s_per_point=np.array([1, 1.2, 1.5]) + 0.4 * n)
        for n, result in enumerate(comparison.results)
    ]
    text = parts(replace(comparison, results=results, chosen="fisher"), str)[1]
    assert "fisher does worse" in text and "fastest are discriminant and bayes," in text


@pytest.mark.parametrize("seed", range(3))
def test_the_plane_is_shown_as_the_camera_sees_it(seed):
    in_camera_mm = np.array([[20.0, 9, 3], [1, -17, -6], [-19, 8, 4]])  # right, up and left
    turned = Rotation.random(rng=seed).as_matrix()
    examples = rests_at(in_camera_mm @ turned, [0, 1, 2], sway_mm=0.01)
    plane = compare_methods(examples, DEFAULT, view=turned[:2] * [[1], [-1]]).plane
    np.testing.assert_allclose(plane.groups, in_camera_mm[:, :2] * [1, -1], atol=1.5)


def test_pixels_are_never_called_millimetres():
    comparison = compare_methods(rests([2, 2]), DEFAULT, unit="px")
    assert comparison.metrics()["separation"][0]["distance_mm"] is None
    tables = [t.rows for t in parts(comparison, Table)] + [c.data for c in parts(comparison, Chart)]
    assert "mm" not in str([list(table) for table in tables])


def test_near_copies_do_not_leak_into_the_test():
    """Tight rests with arbitrary labels: a split by fields would give k-NN every one."""
    examples = rests([20, 20, 20], apart_mm=0, sway_mm=0.01, fields=8)
    comparison = compare_methods(examples, ClassifierSettings(k=3))
    assert max(result.matching for result in comparison.results) < 0.55


def test_the_metrics_repeat_and_speak_of_accuracy_only_with_labels():
    examples = rests([3, 3, 3], labelled=False)
    comparison = compare_methods(examples, DEFAULT)
    assert comparison.metrics() == compare_methods(examples, DEFAULT).metrics()
    headings = [heading for table in parts(comparison, Table) for heading in table.rows]
    assert "accuracy" not in f"{comparison.metrics()} {headings}".lower()


def test_the_regions_hold_their_own_rests_in_a_true_plane():
    examples = rests([4, 4, 4], landing_mm=0.01, sway_mm=0.01)
    turned = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    plane = compare_methods(replace(examples, points=examples.points @ turned), DEFAULT).plane
    sides = np.linalg.norm(plane.groups[:, None] - plane.groups, axis=2)
    np.testing.assert_allclose(sides, 30 * (plane.targets[:, None] != plane.targets), atol=0.1)
    columns = np.abs(plane.across - plane.groups[:, :1]).argmin(axis=1)
    rows = np.abs(plane.up - plane.groups[:, 1:]).argmin(axis=1)
    assert (plane.regions[:, rows, columns] == plane.targets).all()
    assert plane.accepted[:, rows, columns].all()
    assert not plane.accepted[:, 0, 0].any()


@pytest.mark.parametrize(
    ("counts", "untested", "tables", "charts"),
    [((3, 1, 2), ("B",), 3, 2), ((1, 1), ("A", "B"), 1, 2), ((3,), (), 2, 0)],
)
def test_few_rests_and_few_classes(counts, untested, tables, charts):
    comparison = compare_methods(rests(counts), DEFAULT)
    assert comparison.untested == untested
    assert comparison.rests == sum(count for count in counts if count > 1)
    assert (len(parts(comparison, Table)), len(parts(comparison, Chart))) == (tables, charts)


def test_a_class_that_is_only_a_minor_share_of_one_rest_always_trains():
    examples = rests([3, 3, 0])
    examples.memberships[examples.groups == 0] *= 0.7
    examples.memberships[examples.groups == 0, 2] = 0.3
    assert set(assign_folds(examples)[examples.groups == 0]) == {ALWAYS_TRAINS}
    assert compare_methods(examples, DEFAULT).untested == ("C",)


def test_an_applied_models_class_that_was_never_visited_is_left_out():
    comparison = compare_methods(rests([2, 0, 2]), ClassifierSettings(model="model.json"))
    assert (comparison.classes, comparison.unvisited) == (("A", "C"), ("B",))
    assert "earlier model" in parts(comparison, str)[0]


def test_thinning_keeps_every_rest_and_class():
    examples = rests([100, 100, 1], fields=10).thinned(50)
    assert len(np.unique(examples.groups)) == 201
    assert len(examples.points) < 210


def test_names_stay_text_in_the_figures():
    comparison = compare_methods(rests([2, 2], classes=(r"$\oops$", "_b")), DEFAULT)
    with report_style():
        for chart in parts(comparison, Chart):
            picture = io.StringIO()
            chart.figure.savefig(picture, format="svg")
            assert r">$\oops$<" in picture.getvalue()
            assert ">_b<" in picture.getvalue()
