"""Camera 2's clock from flashes and moves together, and no further than the flashes allow."""

from dataclasses import replace

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.findings import Finding
from pollex.sync.fitting import ClockFit, fit_clock
from pollex.sync.links import Links, first_and_last, renumbered

LAMP_SIGMAS = 4
LAMP_ALLOWANCE_S = 0.002
# A rolling shutter exposes the lamp's row at another time than the marker's. Moves may overrule
# the lamp by that much only if many of them are exact and agree.
ROLLING_SHUTTER_S = 0.01
EXACT_MOVE_S = 0.001
LEAST_EXACT_MOVES = 6
NOTABLE_DOUBT_S = 0.0015
WORST_DOUBT_S = 0.006


def fit_cameras(links: Links, piece: Ints) -> tuple[ClockFit, tuple[Finding, ...]]:
    """`piece` numbers the stretches between which the fields' phase may have changed."""
    moves, allowance_s = links.is_move, LAMP_ALLOWANCE_S
    sigma_s = links.sigma_s.copy()
    if moves.any():  # their own scatter shows what the calibration adds to their error
        residuals_s, _ = _own_fit(links[moves], piece[moves])
        sigma_s[moves] *= max(1.48 * np.median(np.abs(residuals_s / sigma_s[moves])), 1)
        if np.sum(sigma_s[moves] < EXACT_MOVE_S) >= LEAST_EXACT_MOVES:
            allowance_s = ROLLING_SHUTTER_S
            sigma_s[~moves] = np.hypot(sigma_s[~moves], LAMP_ALLOWANCE_S)
    fit = fit_clock(replace(links, sigma_s=sigma_s), piece)
    findings: tuple[Finding, ...] = ()
    if moves.any() and not moves.all():
        fit, findings = _held_to_lamp(fit, links[~moves], piece[~moves], allowance_s)
    if fit.doubt_s.max() > NOTABLE_DOUBT_S:
        message = (
            f"The cameras are synchronised only to ±{1e3 * fit.doubt_s.max():.1f} ms in places, "
            "which bends the path of a fast move."
        )
        findings += (Finding("weak_sync", message),)
    return fit, findings


def ill_fitted(links: Links, piece: Ints, fit: ClockFit) -> Floats:
    """(m, 2) the pieces that have too few readings to be timed."""
    first, last = first_and_last(piece)
    return np.c_[links.start_s[first], links.end_s[last]][fit.doubt_s > WORST_DOUBT_S]


def _own_fit(links: Links, piece: Ints) -> tuple[Floats, Floats]:
    """The residuals of some links fitted by themselves, and the doubt of each piece among them."""
    own = renumbered(piece)
    fit = fit_clock(links, own)
    return fit.residuals_s(links, own), fit.doubt_s


def _held_to_lamp(
    fit: ClockFit, flashes: Links, piece: Ints, allowance_s: float
) -> tuple[ClockFit, tuple[Finding, ...]]:
    residuals_s, doubt_s = _own_fit(flashes, piece)
    own = renumbered(piece)
    apart_s = np.bincount(own, residuals_s - fit.residuals_s(flashes, piece)) / np.bincount(own)
    allowed_s = LAMP_SIGMAS * doubt_s + allowance_s
    if (np.abs(apart_s) <= allowed_s).all():
        return fit, ()
    offsets_s = fit.offsets_s.copy()
    offsets_s[np.unique(piece)] -= apart_s - apart_s.clip(-allowed_s, allowed_s)
    message = (
        f"The moves put camera 2's clock {1e3 * np.abs(apart_s).max():.1f} ms from where the "
        "flashes put it. It was kept within what the flashes allow."
    )
    return replace(fit, offsets_s=offsets_s), (Finding("sync_limited", message),)
