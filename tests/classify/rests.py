"""Simulated data for the tests of the classifiers."""

import numpy as np

from pollex.classify.examples import Examples

TRIANGLE = np.array([[0, 0, 0], [1, 0, 0], [0.5, 0.75**0.5, 0]])
ORIGIN_MM = np.array([40.0, -25.0, 600.0])
LANDING_MM = 1.2


def centres_mm(apart_mm=30.0):
    return ORIGIN_MM + apart_mm * TRIANGLE


def rests_at(places_mm, targets, *, fields=20, sway_mm=0.4, seed=0, classes="ABC", labelled=True):
    """Each rest is a slow, nearly straight sway about its place."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(len(targets)), fields)
    phase = np.tile(np.linspace(-1, 1, fields), len(targets))[:, None]
    sway = phase * rng.normal(0, 1, (len(targets), 3))[groups] + rng.normal(
        0, 0.05, (len(groups), 3)
    )
    memberships = np.eye(len(classes))[np.asarray(targets)[groups]]
    points = np.asarray(places_mm)[groups] + sway_mm * sway
    return Examples(points, memberships, groups, tuple(classes), labelled)


def rests(counts, *, apart_mm=30.0, landing_mm=LANDING_MM, seed=0, **options):
    rng = np.random.default_rng([seed, 1])
    targets = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    places_mm = centres_mm(apart_mm)[targets] + rng.normal(0, landing_mm, (len(targets), 3))
    return rests_at(places_mm, targets, seed=seed, **{"classes": "ABC"[: len(counts)], **options})


def overlapping(count, *, seed=0, shares=(1 / 3, 1 / 3, 1 / 3)):
    """Points and labels of three classes of unlike shapes, about a fifth of which overlap."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, count, p=shares)
    widths = np.array([[1, 1.3, 0.8], [0.7, 1, 1], [1.2, 0.8, 1.4]])
    return 2.5 * TRIANGLE[labels] + rng.normal(size=(count, 3)) * widths[labels], labels
