"""From the brightness of a lamp to a share between its dark and its lit level, which both drift."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Bools, Floats, true_spans

LEVEL_SPAN_S = 0.4  # the dark level drifts little in this
LIT_SHARE = 0.3  # of the usual flash; only sorts the fields that give the two levels
MIN_FLASH_NOISES = 8

Medians = Callable[[Floats, Bools], tuple[Floats, Floats]]  # frames, and the level at each


def lit_share(brightness: Floats, frame_period_s: float) -> Floats:
    """From (frames, fields in time order) brightness to 0 for dark and 1 for lit throughout.

    It is all NaN if nothing flashes.
    """
    lit = _roughly_lit(brightness, max(2, round(LEVEL_SPAN_S / frame_period_s)))
    if not lit.any():
        return np.full_like(brightness, np.nan)
    return between_levels(brightness, lit)


def between_levels(brightness: Floats, lit: Bools) -> Floats:
    """As `lit_share`, where it is known roughly which fields are `lit`.

    Both levels are followed through the video, and for each parity apart, since the two see
    different rows of the lamp.
    """
    before, after, known = np.roll(lit, 1), np.roll(lit, -1), np.isfinite(brightness)
    excess = brightness - _follow(brightness, ~(lit | before | after) & known, _of_neighbours)
    throughout = lit & before & after & known
    if len(true_spans(throughout.ravel())) >= 0.8 * len(true_spans(lit.ravel())):
        full = _follow(excess, throughout, _of_flashes)
    else:  # too short a flash to fill a field for certain: its brightest come nearest
        own = [column[chosen] for column, chosen in zip(excess.T, (lit & known).T, strict=True)]
        columns = [column if len(column) > 2 else excess[lit & known] for column in own]
        full = np.array([np.quantile(column, 0.9, method="higher") for column in columns])
    return np.clip(excess / np.maximum(full, 1e-3), 0, 1)


def _roughly_lit(brightness: Floats, span: int) -> Bools:
    starts = np.arange(0, len(brightness), span)
    lows = np.nan_to_num(np.fmin.reduceat(brightness, starts), nan=255)
    # An opening takes off what is as short as a flash, and follows any slower drift.
    width = 3 + round(1.5 * _flash_frames(brightness) / span)
    padded = np.pad(lows, ((width - 1, width - 1), (0, 0)), constant_values=255)
    eroded = sliding_window_view(padded, width, axis=0).min(axis=2)
    floor = sliding_window_view(eroded, width, axis=0).max(axis=2)
    frames = np.arange(len(brightness))
    floor = np.transpose([np.interp(frames, starts + span / 2, column) for column in floor.T])
    excess = np.nan_to_num(brightness - floor)
    highs = np.sort(np.maximum.reduceat(excess.max(axis=1), starts))
    # One span in two hundred may be a freak, such as a white sleeve in front of the lamp.
    flash = np.median(highs[highs >= highs[-1 - len(highs) // 200] / 2])
    noise = np.median(np.abs(np.diff(excess, axis=0))) if len(excess) > 1 else 0.0
    return excess > max(LIT_SHARE * flash, MIN_FLASH_NOISES * noise, 1.0)


def _flash_frames(brightness: Floats) -> float:
    """How long the longer flashes last, from each sudden rise to the next sudden fall."""
    level = brightness.max(axis=1)
    steps = np.nan_to_num(level[2:] - level[:-2])
    sudden = np.sort(np.abs(steps))[::-1][len(steps) // 200 :].max(initial=0) / 2
    rises, falls = np.flatnonzero(steps > sudden), np.flatnonzero(steps < -sudden)
    following = np.searchsorted(falls, rises)
    ended = following < len(falls)
    return float(np.quantile(falls[following[ended]] - rises[ended], 0.8)) if ended.any() else 0.0


def _follow(values: Floats, chosen: Bools, medians: Medians) -> Floats:
    """In each column, the line through the `medians` of its chosen values, or else another's."""
    levels = np.full_like(values, np.nan)
    for column in range(values.shape[1]):
        source = column if chosen[:, column].any() else int(chosen.sum(axis=0).argmax())
        if chosen[:, source].any():
            knots = medians(values[:, source], chosen[:, source])
            levels[:, column] = np.interp(np.arange(len(values)), *knots)
    return levels


def _of_neighbours(values: Floats, chosen: Bools) -> tuple[Floats, Floats]:
    """The median of three chosen values around each, from its own side of a flash.

    An automatic exposure leaves the picture darker after a flash than it was before.
    """
    frames, spans = np.flatnonzero(chosen), true_spans(chosen)
    start, stop = np.repeat(spans, np.diff(spans)[:, 0], axis=0).T
    first = np.maximum(np.minimum(frames - 1, stop - 3), start)
    three = np.minimum(first[:, None] + np.arange(3), stop[:, None] - 1)
    return frames.astype(float), np.sort(values[three], axis=1)[:, 1]


def _of_flashes(values: Floats, chosen: Bools) -> tuple[Floats, Floats]:
    """Each flash's level just beyond both of its ends.

    Exposure may change from one flash to the next, and an automatic one falls during each, alike.
    """
    spans = true_spans(chosen)
    lengths = np.diff(spans)[:, 0]
    medians = np.array([np.median(values[start:stop]) for start, stop in spans])
    lags = np.flatnonzero(chosen) - np.repeat(spans.mean(axis=1) - 0.5, lengths)
    deviations = (values[chosen] / np.repeat(medians, lengths) - 1).clip(-LIT_SHARE, LIT_SHARE)
    slope = lags @ deviations / max(lags @ lags, 1)
    reach = np.outer(lengths / 2, [-1, 1])
    return spans.ravel().astype(float) - 0.5, (medians[:, None] * (1 + slope * reach)).ravel()
