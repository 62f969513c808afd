"""The fields in which the marker is seen only in part, so that its centre would be off.

A marker tilts and blurs, so no outline is the right one. What covers it shows as a passing change
instead, judged against how much this marker's outline usually differs.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Bools, Floats, true_spans
from pollex.tracking.centre import MARGIN_PX, Spots
from pollex.tracking.detect import Background

COVER_S = 2.5  # the marker is taken to be partly covered for under half of this
LEAST_DENT_PX = 0.12  # a dent shifts the centre by about its own third harmonic
LEAST_SHRINKING = 0.2  # of the radius; focus, exposure and blur do less than that
USUAL_QUANTILE, USUAL_TIMES = 0.85, 3.0  # any of three positions is usual
SADDLE_EXPONENT = 0.25  # a domed spot's radius goes with this power of its contrast
SLIGHT_SHRINKING = 0.012  # a cover that shifts the centre by a fiftieth of the radius


def partly_covered(track: Spots, period_s: float, background: Background | None) -> Bools:
    """Whether something hides or touches the marker in each field.

    Parameters
    ----------
    track
        (n,) the marker in consecutive fields, `period_s` apart.
    background
        The fixed spots, with which it may merge.
    """
    seen = np.flatnonzero(np.isfinite(track["radius"]))
    covered, spots = np.zeros(len(track), bool), track[seen]
    if len(seen) < 3:
        return covered
    outline = np.column_stack([spots["lobes"], np.log(spots["radius"]), np.log(spots["contrast"])])
    around = _running_median(outline, round(COVER_S / period_s))
    change, spread = outline - around, outline - np.median(outline, axis=0)
    usual_dent_px = USUAL_TIMES * _usual(np.hypot(*spread[:, :2].T))
    usual_growth = USUAL_TIMES * _usual(spread[:, 2])
    slight = max(2 * _usual(change[:, 2]), SLIGHT_SHRINKING)

    # A glint at the rim raises the saddle, and so shrinks the spot, without covering anything.
    unexplained = change[:, 2] - SADDLE_EXPONENT * change[:, 3]
    growth = np.median([change[:, 2], unexplained, 0 * unexplained], axis=0)
    dented = np.hypot(*change[:, :2].T) > max(usual_dent_px, LEAST_DENT_PX)
    dented &= np.hypot(*outline[:, :2].T) > np.hypot(*around[:, :2].T)
    beside_gap = np.convolve(np.diff(seen) > 1, [1, 1]) > 0
    suspect = growth < -slight
    certain = (suspect & (dented | beside_gap)) | (growth < -max(usual_growth, LEAST_SHRINKING))
    if background:
        near = background.distance_px(spots["xy"]) < 2 * spots["extent"].max(axis=1) + MARGIN_PX
        suspect |= near & (growth > slight)
        certain |= near & (growth > max(usual_growth, USUAL_TIMES * slight))
    # A cover comes and goes by degrees, so the suspect fields next to a certain one count too.
    for start, stop in true_spans(suspect | certain):
        covered[seen[start:stop]] = certain[start:stop].any()
    return covered


def _usual(values: Floats) -> float:
    return float(np.quantile(np.abs(values), USUAL_QUANTILE))


def _running_median(values: Floats, count: int) -> Floats:
    """(n, d) over `count` rows. Both are thinned to every fifth, which takes both parities."""
    thinned, half = values[::5], max(count // 10, 1)
    padded = np.pad(thinned, ((half, half), (0, 0)), "reflect")
    medians = np.sort(sliding_window_view(padded, 2 * half + 1, axis=0))[..., half]
    rows = np.arange(len(values))
    return np.column_stack([np.interp(rows, rows[::5], column) for column in medians.T])
