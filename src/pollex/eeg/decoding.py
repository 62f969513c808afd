"""Single-trial decoding, with a permutation test beside each score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import mne
import numpy as np
import pandas as pd
from scipy import fft

from pollex.arrays import Floats, Ints
from pollex.config.eeg import AnalysisSettings
from pollex.eeg import design, stats
from pollex.eeg.decoders import predict_binned_lda, predict_csp, predict_lda
from pollex.eeg.results import AGAINST_REST, Score, Window
from pollex.eeg.rhythms import HIGHEST_SHARE_OF_RATE
from pollex.eeg.series import channels_of, grid_s, microvolts, require_window

STEP_S = 0.25  # between the times decoded, and the length of a slow potential's bin
POWER_WINDOW_S = 0.5
RINGING_S = 15.0  # by then even a band of 1 Hz has died away

Decoder = Callable[[Floats, Floats, Ints, int], Ints]


@dataclass(frozen=True)
class Samples:
    """What a decoder sees of each trial."""

    whole: Floats  # (1, trials, ...) of the move window
    over_time: Floats  # (times, trials, ...) each of a stretch that ends at that time


@dataclass(frozen=True)
class Features:
    kind: str
    times_s: Floats
    move: Samples  # as recorded, to be told from `rest`: a baseline would mark which is which
    rest: Samples  # as long as the move's, and ending with the baseline
    classes: Samples  # of the move, less the baseline where that applies


@dataclass(frozen=True)
class Problem:
    samples: Samples
    labels: Ints
    strata: Ints
    folds: Ints


def rest_window_s(settings: AnalysisSettings) -> Window:
    """Around the flash: the baseline, and a stretch of rest as long as the move window."""
    start_s, end_s = settings.baseline_s
    return min(start_s, end_s - max(np.ptp(settings.move_window_s), POWER_WINDOW_S)), end_s


def features(
    movement: mne.BaseEpochs, rest: mne.BaseEpochs, settings: AnalysisSettings
) -> Iterator[Features]:
    """Each kind of feature that the channels and the rate allow."""
    require_window(movement, settings.move_window_s)
    require_window(movement, settings.test_window_s)
    require_window(rest, rest_window_s(settings))
    scalp, *eyes = slow_features(movement, rest, settings)
    yield scalp
    if _power_band_hz(settings)[1] <= HIGHEST_SHARE_OF_RATE * movement.info["sfreq"]:
        yield _power_features(movement, rest, settings)
    yield from eyes


def slow_features(
    movement: mne.BaseEpochs, rest: mne.BaseEpochs, settings: AnalysisSettings
) -> list[Features]:
    """The slow potentials of the scalp, and of the eye channels if there are any."""
    kinds = [kind for kind in ("eeg", "eog") if channels_of(movement, kind)]
    return [_slow_features(movement, rest, settings, kind) for kind in kinds]


def decode(found: Features, trials: pd.DataFrame, task: str, settings: AnalysisSettings) -> Score:
    """Decode `move_vs_rest`, or a column of `trials`, which is the epochs' `design.trial_table`.

    Raises
    ------
    Untestable
    """
    problem = _problem(found, trials, task, settings)
    rng = np.random.default_rng(settings.seed)
    count = max(settings.permutations, settings.costly_permutations)
    labellings = problem.labels[stats.shuffles(problem.strata, count, rng)]
    fewer = labellings[: 1 + settings.costly_permutations]
    samples, folds = problem.samples, problem.folds
    if found.kind == "band_power":
        both = np.concatenate([samples.whole, samples.over_time])
        whole, course = np.split(accuracies(predict_csp, both, fewer, folds), [1])
    else:
        more = labellings[: 1 + settings.permutations]
        whole = accuracies(predict_binned_lda, samples.whole, more, folds)
        course = accuracies(predict_lda, samples.over_time, fewer, folds)

    accuracy, null = whole[0, 0], whole[0, 1:]
    best = course.max(axis=0, initial=0)  # of each labelling, so that p holds for all times at once
    over_time = {
        "time_s": found.times_s,
        "accuracy": course[:, 0],
        "null_mean": course[:, 1:].mean(axis=1),
        "null_limit": np.quantile(best[1:], 1 - stats.ALPHA),
        "p_value": (best >= course[:, :1]).mean(axis=1),
    }
    return Score(
        task,
        found.kind,
        trials=len(trials) if task == AGAINST_REST else len(problem.labels),
        classes=int(problem.labels.max()) + 1,
        accuracy=float(accuracy),
        null=null,
        p_value=float((whole[0] >= accuracy).mean()),
        over_time=pd.DataFrame(over_time),
    )


def corrected(scores: Sequence[Score]) -> tuple[Score, ...]:
    """The scores with p-values that hold for all at once. The eyes' are controls, and stay."""
    family = [score for score in scores if score.features != "eog"]
    nulls = [np.r_[score.accuracy, score.null] for score in family]
    p_values = iter(stats.corrected(nulls, [null[:1] for null in nulls]))
    return tuple(
        score if score.features == "eog" else replace(score, p_value=float(next(p_values)[0]))
        for score in scores
    )


def accuracies(decoder: Decoder, samples: Floats, labellings: Ints, folds: Ints) -> Floats:
    """(times, labellings) the mean of the classes' recalls, over the test trials of all folds."""
    sizes = np.bincount(labellings[0])
    total = np.zeros((len(samples), len(labellings)))
    for fold in np.unique(folds):
        train, test = folds != fold, folds == fold
        truth = labellings[:, test]
        predicted = decoder(samples[:, train], samples[:, test], labellings[:, train], len(sizes))
        total += ((predicted == truth) / sizes[truth]).sum(axis=2)
    return np.round(total / len(sizes), 9)  # so that equal scores compare as equal


def _problem(
    found: Features, trials: pd.DataFrame, task: str, settings: AnalysisSettings
) -> Problem:
    if task != AGAINST_REST:
        model = design.of_trials(trials, task, settings)
        if not model.levels:
            raise design.Untestable(f"The {task} is a number, and only classes are decoded.")
        rows = model.rows if len(model.rows) < len(trials) else slice(None)  # spares a copy
        parts = found.classes.whole[:, rows], found.classes.over_time[:, rows]
        if found.kind != "band_power":  # a difference of covariances would be none
            parts = _less_carry_over(parts[0], model), _less_carry_over(parts[1], model)
        folds = design.folds(trials["run"].iloc[model.rows], settings.folds)
        # A chain spreads its classes over the folds more evenly than a shuffle does, and that
        # alone raises a cross-validated score. So labels stay in their fold, too.
        strata = np.asarray(model.strata) * settings.folds + folds
        return Problem(Samples(*parts), model.columns.argmax(axis=1), strata, folds)
    # A trial's move and rest stay in one fold, and a permutation swaps them or not.
    design.require(len(trials), settings.min_trials, "trials")
    move, rest = found.move, found.rest
    samples = Samples(
        np.concatenate([move.whole, rest.whole], axis=1),
        np.concatenate([move.over_time, np.broadcast_to(rest.over_time, move.over_time.shape)], 1),
    )
    folds = np.tile(design.folds(trials["run"], settings.folds), 2)
    pairs = np.tile(np.arange(len(trials)), 2)
    return Problem(samples, np.repeat([0, 1], len(trials)), pairs, folds)


def _less_carry_over(samples: Floats, model: stats.Design) -> Floats:
    """(times, trials, ...) less what the trial before predicts, with no use of the labels."""
    deviations = samples.swapaxes(0, 1) - samples.mean(axis=1)
    carried = stats.autocorrelation(stats.residuals(deviations, model.fixed))
    return samples - (carried * np.roll(deviations, 1, axis=0)).swapaxes(0, 1)


def _slow_features(
    movement: mne.BaseEpochs, rest: mne.BaseEpochs, settings: AnalysisSettings, kind: str
) -> Features:
    """The mean of each channel in bins of about a quarter of a second."""
    length_s = float(np.ptp(settings.move_window_s))
    bins = max(round(length_s / STEP_S), 1)

    def samples(epochs: mne.BaseEpochs, end_s: float, times_s: Floats) -> Samples:
        data = microvolts(epochs, [kind], (-np.inf, max(end_s, times_s[-1])))
        ends_s = end_s - np.arange(bins)[::-1] * length_s / bins
        whole = [part.mean(axis=2) for part in _stretches(data, epochs, ends_s, length_s / bins)]
        course = [part.mean(axis=2) for part in _stretches(data, epochs, times_s, STEP_S)]
        return Samples(np.stack(whole, axis=1)[None], np.array(course))

    times_s, rest_end_s = _times_s(settings), settings.baseline_s[1]
    move = samples(movement, settings.move_window_s[1], times_s)
    level = microvolts(rest, [kind], settings.baseline_s).mean(axis=2)
    return Features(
        "slow_potentials" if kind == "eeg" else kind,
        times_s,
        move,
        samples(rest, rest_end_s, np.array([rest_end_s])),
        replace(move, whole=move.whole - level[:, None], over_time=move.over_time - level),
    )


def _power_features(
    movement: mne.BaseEpochs, rest: mne.BaseEpochs, settings: AnalysisSettings
) -> Features:
    """Covariances of mu and beta. The filter is causal, so that no later activity leaks back."""
    rate_hz, length_s = movement.info["sfreq"], float(np.ptp(settings.move_window_s))

    def samples(epochs: mne.BaseEpochs, end_s: float, times_s: Floats) -> Samples:
        data = microvolts(epochs, ["eeg"], (-np.inf, max(end_s, times_s[-1])))
        band_pass(data, _power_band_hz(settings), rate_hz)
        whole, course = (
            np.array([x @ x.swapaxes(1, 2) / x.shape[2] for x in _stretches(data, epochs, *when)])
            for when in ((np.array([end_s]), length_s), (times_s, POWER_WINDOW_S))
        )
        return Samples(whole, course)

    times_s, rest_end_s = _times_s(settings), settings.baseline_s[1]
    move = samples(movement, settings.move_window_s[1], times_s)
    resting = samples(rest, rest_end_s, np.array([rest_end_s]))
    return Features("band_power", times_s, move, resting, move)


def band_pass(data: Floats, band_hz: tuple[float, float], rate_hz: float) -> None:
    """Filter (trials, channels, times) in place, causally, by a third-order Butterworth.

    It equals SciPy's `sosfilt` of `butter`, whose import takes longer than all cluster tests.
    """
    low, high = np.tan(np.pi * np.divide(band_hz, rate_hz))  # the bilinear transform
    s = 1j * np.tan(np.pi * fft.rfftfreq(2 * round(RINGING_S * rate_hz))[1:-1])
    p = (s**2 + low * high) / (s * (high - low))
    length = data.shape[2]
    impulse_response = fft.irfft(np.pad(1 / ((p + 1) * (p**2 + p + 1)), 1))[:length]
    padded = fft.next_fast_len(2 * length, real=True)  # so that nothing wraps round
    gain = fft.rfft(impulse_response, padded)
    for trial in data:
        spectrum = fft.rfft((trial - trial[:, :1]).astype(float), padded)
        trial[:] = fft.irfft(gain * spectrum, padded)[:, :length]


def _stretches(
    data: Floats, epochs: mne.BaseEpochs, ends_s: Floats, length_s: float
) -> Iterator[Floats]:
    rate_hz = epochs.info["sfreq"]
    for end in np.round((ends_s - epochs.tmin) * rate_hz).astype(int):
        yield data[..., max(end - round(length_s * rate_hz), 0) : end]


def _times_s(settings: AnalysisSettings) -> Floats:
    start_s, end_s = settings.test_window_s
    times_s = grid_s((start_s + STEP_S, end_s), STEP_S)
    return times_s if len(times_s) else np.array([end_s])


def _power_band_hz(settings: AnalysisSettings) -> tuple[int, int]:
    return min(settings.mu_hz + settings.beta_hz), max(settings.mu_hz + settings.beta_hz)
