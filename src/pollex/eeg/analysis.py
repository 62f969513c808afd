"""All analyses of one subject: which trials they take, and what each gives or why it cannot."""

from dataclasses import dataclass
from itertools import product

import mne
import numpy as np
import pandas as pd
from tqdm import tqdm

from pollex.config.eeg import AnalysisSettings, EpochSettings
from pollex.eeg import analysis_notes as notes
from pollex.eeg import clusters, decoding, design, potentials, rhythms
from pollex.eeg.design import left_out_as
from pollex.eeg.epochs import Recordings, cut_epochs
from pollex.eeg.rejection import Selection, inspect, judge
from pollex.eeg.results import CONTRASTS, TASKS, ClusterTest, Responses, Scalp, Score, Step
from pollex.eeg.scalp import neighbours, scalp_of
from pollex.eeg.series import Series, Window, average

MIN_TRIALS = 3  # for an average


@dataclass(frozen=True)
class Outcome:
    steps: tuple[Step, ...]
    responses: Responses | None = None
    scores: tuple[Score, ...] = ()


def spans_s(epochs: EpochSettings, settings: AnalysisSettings) -> tuple[Window, Window]:
    """What the analyses read around the onset, and around the flash for the rest before it."""
    reach_s = rhythms.REACH_S
    windows_s = np.array(
        [settings.move_window_s, settings.rebound_window_s, settings.test_window_s]
    )
    start_s, end_s = decoding.rest_window_s(settings)
    move_s = (
        min(epochs.tmin_s, windows_s.min() - reach_s, -reach_s),
        max(epochs.tmax_s, windows_s.max() + reach_s, potentials.FLASH_RESPONSE_S[1]),
    )
    return move_s, (start_s - reach_s, end_s + reach_s)


def unfit_trials(
    raws: Recordings,
    trials: pd.DataFrame,
    selection: Selection,
    epochs: EpochSettings,
    settings: AnalysisSettings,
) -> pd.Series:
    """Why a trial with a clean epoch cannot be analysed; empty for every other trial."""
    kept = trials[selection.fates["epoch"].notna()]
    pulse_s, onset_s = kept[["eeg_pulse_s", "eeg_onset_s"]].to_numpy(dtype=float).T
    move_s, rest_s = spans_s(epochs, settings)
    start_s = np.minimum(pulse_s + rest_s[0], np.minimum(pulse_s, onset_s) + move_s[0])
    found = inspect(raws, kept["run"], start_s, np.maximum(pulse_s, onset_s) + move_s[1])
    reasons = judge(found, selection.limit_uv).astype(object)
    reasons = reasons.mask(reasons != "", "with its baseline, " + reasons)

    still_since_s = onset_s - kept["rest_before_s"].to_numpy(dtype=float)
    needed_s = pulse_s + decoding.rest_window_s(settings)[0] - settings.settle_s
    reasons[still_since_s > needed_s] = "the rest before it is too short for the baseline"
    reasons[np.isnan(still_since_s)] = "the length of the rest before it is not known"
    reasons[onset_s < pulse_s + settings.baseline_s[1]] = "the move begins within the baseline"
    return reasons.reindex(trials.index, fill_value="")


def analyse_trials(
    raws: Recordings, trials: pd.DataFrame, epochs: EpochSettings, settings: AnalysisSettings
) -> Outcome:
    """Cut the trials and their baselines from cleaned recordings, and analyse them."""
    if len(trials) < MIN_TRIALS:
        reason = f"Too few trials: {len(trials)} can be analysed, and averages need {MIN_TRIALS}."
        return Outcome((Step("Analyses", False, reason),))
    move_s, rest_s = spans_s(epochs, settings)
    rest = cut_epochs(raws, trials, "eeg_pulse_s", rest_s)
    baseline = potentials.baseline_uv(rest, settings.baseline_s)
    flash_s = (
        max(potentials.FLASH_SHOWN_S[0], move_s[0]),
        min(potentials.FLASH_SHOWN_S[1], move_s[1]),
    )
    flash = potentials.potentials(cut_epochs(raws, trials, "eeg_pulse_s", flash_s), baseline)
    return analyse_epochs(cut_epochs(raws, trials, "eeg_onset_s", move_s), rest, flash, settings)


def analyse_epochs(
    movement: mne.BaseEpochs, rest: mne.BaseEpochs, flash: Series, settings: AnalysisSettings
) -> Outcome:
    """`rest` and `flash` hold the same trials as `movement`, row for row, around the flash."""
    scalp = scalp_of(movement.info)
    baseline = potentials.baseline_uv(rest, settings.baseline_s)
    series = potentials.potentials(movement, baseline, settings.smoothing_s)
    averages = {"movement": average(series), "flash": average(flash)}
    steps = [notes.potentials_step(len(movement), settings)]
    with left_out_as(notes.SEPARATION.name, steps):
        times_s = movement.metadata[["eeg_pulse_s", "eeg_onset_s"]].to_numpy(dtype=float)
        reaction_s = times_s[:, 1] - times_s[:, 0]
        fine = potentials.potentials(movement, baseline)
        separated = potentials.separate_responses(fine, reaction_s, settings.smoothing_s)
        averages["separated_movement"], averages["separated_flash"] = separated
        steps.append(notes.SEPARATION)

    power = rhythms.power_changes(movement, rest, settings)
    steps += notes.rhythm_steps(power, settings)
    averages |= {f"{band}_tested": average(x) for band, x in power.changes.items()}
    measures = {"potential": series.crop(settings.test_window_s, every=2)}
    measures |= {band: x.crop(settings.test_window_s) for band, x in power.changes.items()}
    tests = []
    for contrast in CONTRASTS:
        with left_out_as(notes.TEST_NAMES[contrast], steps):
            tests += [
                compare_trials(x, scalp, name, contrast, settings) for name, x in measures.items()
            ]
    scores = _decode_all(movement, rest, settings, steps)
    steps += notes.inference_steps(tests, scores, series.trials, scalp, settings)
    responses = Responses(
        scalp,
        rhythms.shown_sites(scalp, settings),
        averages | power.percent,
        tuple(tests),
        settings.move_window_s,
        settings.rebound_window_s,
    )
    return Outcome(tuple(steps), responses, tuple(scores))


def compare_trials(
    series: Series, scalp: Scalp, measure: str, contrast: str, settings: AnalysisSettings
) -> ClusterTest:
    """A cluster test of single trials against the `baseline`, or by `target` or `move`.

    Raises
    ------
    TooFewTrials
    """
    rng = np.random.default_rng(settings.seed)
    if contrast == "baseline":
        model = clusters.against_zero(series.values, settings.permutations, rng)
    else:
        classes = design.classes(series.trials, contrast, settings)
        values, strata = series.values[classes.rows], design.nearby(classes.strata)
        model = clusters.between_classes(values, classes.labels, strata, settings.permutations, rng)
    return clusters.cluster_test(
        model, neighbours(scalp), series.times_s, settings.cluster_threshold_p, measure, contrast
    )


def _decode_all(
    movement: mne.BaseEpochs, rest: mne.BaseEpochs, settings: AnalysisSettings, steps: list[Step]
) -> list[Score]:
    trials, scores = design.trial_table(movement), []
    jobs = list(product(TASKS, decoding.features(movement, rest, settings)))
    for task, found in tqdm(jobs, "Decoding", disable=None):
        with left_out_as(notes.DECODING_NAMES[task], steps):
            scores.append(decoding.decode(found, trials, task, settings))
    return scores
