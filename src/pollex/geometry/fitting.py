"""From a rough bundle to the best one: outliers out, and only the lens terms that earn a place."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.geometry.bundle import Bundle, Views, adjust

PINHOLE = ("fx", "fy", "cx", "cy")
OPTIONAL_TERMS = (("k1",), ("k2",), ("p1", "p2"), ("k3",))
# A term must lower the cost by both: its noise variances, and a share, as errors are correlated.
MIN_GAIN_VARIANCES = 8.0
MIN_GAIN_SHARE = 0.01
OUTLIER_RATIO = 5.0  # of a view's error to the median view's, and a corner's to its view's
HARMLESS_PX = 0.15  # nothing that fits this well is an outlier
REWEIGHTINGS = 4


@dataclass(frozen=True)
class Fit:
    """An adjusted bundle, with all that is needed to adjust it again."""

    bundle: Bundle
    views: Views  # without the outliers
    terms: tuple[str, ...]
    weights: Floats  # (2, v)

    def refitted(self, views: Views) -> Bundle:
        return adjust(self.bundle, views, self.terms, self.weights)


def rms(values: Floats, axis: int | tuple[int, ...] | None = None) -> Floats:
    """Root mean square of what is not NaN; NaN where all is."""
    with np.errstate(invalid="ignore"):
        return np.sqrt(np.nansum(values**2, axis) / np.isfinite(values).sum(axis))


def errors_px(bundle: Bundle, views: Views) -> Floats:
    """(2, v, n) distance of each corner from its projection."""
    return np.linalg.norm(bundle.residuals_px(views), axis=-1)


def fit_board(start: Bundle, views: Views) -> Fit:
    """Views that fit badly count less, and are left out, like single corners, if far worse."""
    bundle, kept, terms = start, views, (*PINHOLE, "k1", "k2")
    weights = np.ones(views.corners_px.shape[:2])
    for _ in range(REWEIGHTINGS):
        bundle = adjust(bundle, kept, terms, weights)
        errors = errors_px(bundle, views)
        typical_px = np.nanmedian(errors, axis=2)
        usual_px = np.median(typical_px, axis=1, keepdims=True) + 1e-9
        weights = np.minimum(1, usual_px / (typical_px + 1e-9))
        kept = views.without(_outlying(errors, np.maximum(typical_px, usual_px)[..., None]))
    kept = kept.without(np.logical_or(*_outlying(typical_px, usual_px))[:, None])
    return choose_terms(Fit(bundle, kept, terms, weights), OPTIONAL_TERMS[2:])


def choose_terms(fit: Fit, candidates: Sequence[tuple[str, ...]]) -> Fit:
    """Add each group of lens terms that lowers the cost by more than chance would."""
    best = Fit(fit.refitted(fit.views), fit.views, fit.terms, fit.weights)
    measured = np.isfinite(fit.views.corners_px).sum()
    for group in candidates:
        terms = (*best.terms, *group)
        freedom = measured - 2 * len(terms) - 6 * (1 + len(fit.bundle.poses))
        if freedom < len(terms):
            break
        richer = adjust(best.bundle, fit.views, terms, fit.weights)
        before, after = (bundle.cost(fit.views, fit.weights) for bundle in (best.bundle, richer))
        needed = max(MIN_GAIN_SHARE, MIN_GAIN_VARIANCES * 2 * len(group) / freedom)
        if before - after > needed * after:
            best = Fit(richer, fit.views, terms, fit.weights)
    return best


def _outlying(error_px: Floats, usual_px: Floats) -> Bools:
    return error_px > np.maximum(OUTLIER_RATIO * usual_px, HARMLESS_PX)
