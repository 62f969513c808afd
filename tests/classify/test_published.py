"""Answers from the literature."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from pollex.classify import FisherDiscriminant, GaussianBayes, GaussianDiscriminant


def test_the_worked_example_of_fishers_discriminant():
    points = np.array([(2, 12), (4, 10), (3, 8), (5, 7), (3, 9), (4, 5)])
    fisher = FisherDiscriminant().fit(points, ["1 patient"] * 3 + ["2 control"] * 3)
    np.testing.assert_allclose(3 * fisher.w_, [-1, 2])
    np.testing.assert_allclose(
        3 * fisher.transform([(3, 10), (4, 7), (3.5, 9)]).T, [[17, 10, 14.5]]
    )
    assert 3 * fisher.threshold_ == pytest.approx(13.5)
    assert fisher.predict([(3.5, 9)]) == ["1 patient"]
    # The classes project to 22, 16, 13 and to 9, 15, 6, whose variances are 21 each.
    assert fisher.criterion_ == pytest.approx(49 / 42)


@pytest.mark.parametrize(
    ("kind", "errors"),
    [
        (FisherDiscriminant, [0.32, 0.56]),
        (GaussianBayes, [0.01, 0.53]),
        (GaussianDiscriminant, [0.01, 0.53]),
    ],
)
def test_the_error_rates_on_deterdings_vowels(real, kind, errors):
    """The Elements of Statistical Learning, table 4.1."""
    vowels = pd.read_csv(real / "tables" / "vowel.csv")
    parts = [vowels[vowels.is_train == flag] for flag in (1, 0)]
    fitted = kind().fit(parts[0].filter(like="x."), parts[0].y)
    assert [round(1 - fitted.score(part.filter(like="x."), part.y), 2) for part in parts] == errors


@pytest.mark.parametrize(
    ("kind", "percent"), [(GaussianDiscriminant, 99.4), (FisherDiscriminant, 98.9)]
)
def test_the_leave_one_out_accuracy_on_wine(kind, percent):
    points, labels = load_wine(return_X_y=True)
    found = cross_val_predict(kind(), points, labels, cv=LeaveOneOut())
    assert round(100 * np.mean(found == labels), 1) == percent
