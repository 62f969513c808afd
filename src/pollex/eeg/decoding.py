"""Single-trial decoding, with a permutation test beside each score."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import mne
import numpy as np
import pandas as pd
from scipy import signal

from pollex.arrays import Floats, Ints
from pollex.config.eeg import AnalysisSettings
from pollex.eeg import design
from pollex.eeg.decoders import predict_binned_lda, predict_csp, predict_lda
from pollex.eeg.potentials import baseline_uv
from pollex.eeg.results import ALPHA, Score
from pollex.eeg.rhythms import HIGHEST_SHARE_OF_RATE, REACH_S
from pollex.eeg.series import Window, grid_s, microvolts, require_window

STEP_S = 0.25  # between the times decoded, and the length of a slow potential's bin
POWER_WINDOW_S = 0.5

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
    require_window(movement, settings.test_window_s, REACH_S)
    require_window(rest, rest_window_s(settings))
    yield _slow_features(movement, rest, settings, "eeg")
    if _power_band_hz(settings)[1] <= HIGHEST_SHARE_OF_RATE * movement.info["sfreq"]:
        yield _power_features(movement, rest, settings)
    if len(mne.pick_types(movement.info, eog=True)):
        yield _slow_features(movement, rest, settings, "eog")


def decode(found: Features, trials: pd.DataFrame, task: str, settings: AnalysisSettings) -> Score:
    """Decode `move_vs_rest`, `target` or `move`. `trials` is `design.trial_table` of the epochs.

    Raises
    ------
    TooFewTrials
    """
    problem = _problem(found, trials, task, settings)
    rng = np.random.default_rng(settings.seed)
    count = max(settings.permutations, settings.costly_permutations)
    labellings = problem.labels[design.shuffles(problem.strata, count, rng)]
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
        "null_limit": np.quantile(best[1:], 1 - ALPHA),
        "p_value": (best >= course[:, :1]).mean(axis=1),
    }
    return Score(
        task,
        found.kind,
        trials=len(trials) if task == "move_vs_rest" else len(problem.labels),
        classes=int(problem.labels.max()) + 1,
        accuracy=float(accuracy),
        null_mean=float(null.mean()),
        null_limit=float(np.quantile(null, 1 - ALPHA)),
        p_value=float((whole[0] >= accuracy).mean()),
        over_time=pd.DataFrame(over_time),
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
    if task != "move_vs_rest":
        classes = design.classes(trials, task, settings)
        rows = classes.rows
        samples = Samples(found.classes.whole[:, rows], found.classes.over_time[:, rows])
        folds = design.folds(trials["run"].iloc[rows], settings.folds)
        # A chain spreads its classes over the folds more evenly than a shuffle does, and that
        # alone raises a cross-validated score. So labels stay in their fold, too.
        return Problem(samples, classes.labels, classes.strata * settings.folds + folds, folds)
    # A trial's move and rest stay in one fold, and a permutation swaps them or not.
    design.require_trials(len(trials), settings)
    move, rest = found.move, found.rest
    samples = Samples(
        np.concatenate([move.whole, rest.whole], axis=1),
        np.concatenate([move.over_time, np.broadcast_to(rest.over_time, move.over_time.shape)], 1),
    )
    folds = np.tile(design.folds(trials["run"], settings.folds), 2)
    pairs = np.tile(np.arange(len(trials)), 2)
    return Problem(samples, np.repeat([0, 1], len(trials)), pairs, folds)


def _slow_features(
    movement: mne.BaseEpochs, rest: mne.BaseEpochs, settings: AnalysisSettings, kind: str
) -> Features:
    """The mean of each channel in bins of about a quarter of a second."""
    length_s = float(np.ptp(settings.move_window_s))
    bins = max(round(length_s / STEP_S), 1)

    def samples(epochs: mne.BaseEpochs, end_s: float, times_s: Floats) -> Samples:
        data = microvolts(epochs, kind)
        ends_s = end_s - np.arange(bins)[::-1] * length_s / bins
        whole = [part.mean(axis=2) for part in _stretches(data, epochs, ends_s, length_s / bins)]
        course = [part.mean(axis=2) for part in _stretches(data, epochs, times_s, STEP_S)]
        return Samples(np.stack(whole, axis=1)[None], np.array(course))

    times_s, rest_end_s = _times_s(settings), settings.baseline_s[1]
    move = samples(movement, settings.move_window_s[1], times_s)
    level = baseline_uv(rest, settings.baseline_s, kind)[..., 0]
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
    band = signal.butter(3, _power_band_hz(settings), "bandpass", fs=rate_hz, output="sos")

    def samples(epochs: mne.BaseEpochs, end_s: float, times_s: Floats) -> Samples:
        data = microvolts(epochs)
        for trial in data:
            trial[:] = signal.sosfilt(band, trial - trial[:, :1])
        whole, course = (
            np.array([x @ x.swapaxes(1, 2) / x.shape[2] for x in _stretches(data, epochs, *when)])
            for when in ((np.array([end_s]), length_s), (times_s, POWER_WINDOW_S))
        )
        return Samples(whole, course)

    times_s, rest_end_s = _times_s(settings), settings.baseline_s[1]
    move = samples(movement, settings.move_window_s[1], times_s)
    resting = samples(rest, rest_end_s, np.array([rest_end_s]))
    return Features("band_power", times_s, move, resting, move)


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
