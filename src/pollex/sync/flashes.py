"""When the lamp lit in one video.

A field that is partly lit dates the edge within its exposure. Between a dark and a wholly lit field
the edge lies somewhere in the time that the shutter was closed. Each edge is kept as such bounds.
"""

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.sync.match import Edges

LIT = 0.3  # of the full level
PEAK = 0.45  # a flash of one field that is split over two still reaches half
LEAST_NOISE = 0.03
NOISE_MARGIN = 2.0  # times the noise's outer quantile, and beyond it: hundreds of flashes must fit
MARGINS = (0.08, 0.15)  # least and most; a codec leaks some of a lit field into a dark one
LONGEST_FLASH_GAP_S = 1.0  # lit fields further apart belong to two flashes
SAME_WIDTH_SHARE = 0.7  # of flashes within a field of the median, for the width to count as fixed


def find_flashes(
    time_s: Floats, lamp: Floats, period_s: float, breaks: Ints
) -> tuple[Edges, float]:
    """The bounds of each rising edge in one video, and a flash's usual length (or NaN).

    `lamp` is the lit share of each field's exposure, or NaN; `breaks` are rows after a pause.
    """
    known = np.flatnonzero(np.isfinite(lamp))
    time_s, level = time_s[known], lamp[known]
    # Whether each field is cut off from the one before it; one more entry ends the video.
    cut = np.ones(len(known) + 1, bool)
    cut[1:-1] = np.diff(np.searchsorted(breaks, known, "right")) > 0
    cut[1:-1] |= np.diff(time_s) > LONGEST_FLASH_GAP_S
    first, stop = _lit_spans(level, cut)
    if not len(first):
        return Edges(np.empty(0), np.empty(0)), np.nan
    dark, full = _noise_limits(level, first, stop)
    first = first - (~cut[first] & (level[first - 1] > dark) & (level[first - 1] <= LIT))
    before_s = np.where(cut[first], -np.inf, time_s[first - 1])
    after_s = np.where(cut[stop], np.inf, time_s[stop % len(time_s)])

    rise_seen = time_s[first] - before_s < 1.5 * period_s
    fall_seen = after_s - time_s[stop - 1] < 1.5 * period_s
    fall_s = time_s[stop - 1] + period_s / 2
    edges = _rises(time_s, level, first, before_s, period_s, (dark, full))
    edges = _bound_by_width(edges, fall_s, rise_seen, fall_seen, period_s)
    whole = rise_seen & fall_seen
    width_s = float(np.median((fall_s - edges.time_s)[whole])) if whole.any() else np.nan
    # What passes the lamp's place fades in and out, or stays for long: its edge dates nothing.
    partly = np.r_[0, np.cumsum((level > dark) & (level < full))]
    fading = partly[(stop + 2).clip(max=len(level))] - partly[(first - 2).clip(0)]
    odd = np.any([n > 2 * np.quantile(n, 0.75) + 2 for n in (fading, stop - first)], axis=0)
    edges = Edges(edges.early_s - odd * np.nan_to_num(width_s), edges.late_s + odd * 2 * period_s)
    # A break within a flash, as between the parts of a capture, does not make it two.
    goes_on = ~rise_seen & (edges.early_s <= np.r_[-np.inf, edges.late_s[:-1]])
    return edges[np.isfinite(edges.early_s) & ~goes_on], width_s


def _lit_spans(level: Floats, cut: Bools) -> tuple[Ints, Ints]:
    lit = np.r_[False, level > LIT, False]
    first = np.flatnonzero(lit[1:] & (~lit[:-1] | cut))
    stop = np.flatnonzero(lit[:-1] & (~lit[1:] | cut))
    bright = np.r_[0, np.cumsum(level > PEAK)]
    real = bright[stop] > bright[first]
    return first[real], stop[real]


def _noise_limits(level: Floats, first: Ints, stop: Ints) -> tuple[float, float]:
    """The levels between which a field is surely lit in part."""
    just_before = level[(first[:, None] - np.arange(2, 8)).clip(0)]
    just_before = just_before[just_before < LIT]
    dark = np.quantile(just_before, 0.98) if len(just_before) else 0.0
    inner = np.concatenate([level[a + 1 : b - 1] for a, b in zip(first, stop, strict=True)])
    full = np.quantile(inner, 0.03) if len(inner) else 0.9
    margins = np.clip(NOISE_MARGIN * np.array([dark, 1 - full]), *MARGINS)
    return float(dark + margins[0]), float(full - margins[1])


def _rises(
    time_s: Floats,
    level: Floats,
    first: Ints,
    before_s: Floats,
    period_s: float,
    limits: tuple[float, float],
) -> Edges:
    (dark, full), share = limits, level[first]
    following, third = (np.r_[level, 0, 0][first + step] for step in (1, 2))
    partly = share < full
    # Flashes fall anywhere in a field, so the share of partly lit ones is the shutter's duty.
    duty = min(float(partly.mean()) / max(full - dark, 0.5), 1)
    duty_error = np.sqrt((duty * (1 - duty) + 0.1) / len(first))
    exposure_s, least_exposure_s = duty * period_s, max(duty - 1.5 * duty_error, 0) * period_s
    within_s = time_s[first] + exposure_s * (0.5 - share)
    # A field that is nearly dark or nearly lit may yet hold the edge, at one end of its exposure.
    early_s = np.where(partly, within_s, before_s + least_exposure_s * (0.5 - level[first - 1]))
    late_s = np.where(partly, within_s, time_s[first] + least_exposure_s * (0.5 - share))
    # One dim field may be a whole short flash; two in a row, a lamp that warms up slowly.
    vague = partly & ((following < LEAST_NOISE) | ((following < full) & (third > following)))
    early_s[vague], late_s[vague] = before_s[vague], time_s[first][vague]
    return Edges(early_s, late_s)


def _bound_by_width(
    rises: Edges, fall_s: Floats, rise_seen: Bools, fall_seen: Bools, period_s: float
) -> Edges:
    """Date a flash whose beginning was lost by its end. A short flash may have lost it, too."""
    widths_s = (fall_s - rises.late_s)[rise_seen & fall_seen]
    if not len(widths_s):
        return rises
    usual_s = np.median(widths_s)
    fixed = np.mean(np.abs(widths_s - usual_s) < 1.1 * period_s) >= SAME_WIDTH_SHARE
    longest_s = (usual_s if fixed else widths_s.max()) + 1.5 * period_s
    early_s, late_s = rises.early_s.copy(), rises.late_s.copy()
    # A lamp that burns for longer than any flash, with no beginning, is no flash: it stays -inf.
    lost = ~rise_seen & (fall_s - late_s < longest_s)
    early_s[lost] = np.maximum(early_s, fall_s - longest_s)[lost]
    if fixed:
        short = rise_seen & fall_seen & (fall_s - late_s < usual_s - 1.5 * period_s)
        early_s[short] = fall_s[short] - longest_s
        latest_s = np.maximum(fall_s - usual_s + period_s, early_s + 2 * period_s)
        late_s[lost & fall_seen] = np.minimum(late_s, latest_s)[lost & fall_seen]
    return Edges(early_s, late_s)
