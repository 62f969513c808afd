"""All analyses of one subject: which trials they take, and what each gives or why it cannot."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

import mne
import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.config.eeg import AnalysisSettings, EpochSettings, RejectionSettings
from pollex.eeg import decoding, design, effects, methods, potentials, rhythms, stats
from pollex.eeg.design import left_out_as
from pollex.eeg.effects import Question
from pollex.eeg.epochs import Recordings, cut_epochs, recording_keys
from pollex.eeg.record import Cleaning, Step
from pollex.eeg.rejection import Selection, inspect, judge, select_trials
from pollex.eeg.results import (
    AGAINST_REST,
    BASELINE,
    EYES,
    FLASH,
    MEASURES,
    READINESS_WINDOW_S,
    REBOUND,
    Averages,
    ClusterTest,
    Estimate,
    Responses,
    Score,
    SubjectAnalysis,
    Window,
)
from pollex.eeg.scalp import Scalp, find_sites, scalp_of, shown_sites
from pollex.eeg.series import Series, average, grid_s, margin
from pollex.findings import Finding

MIN_TRIALS = 3  # for an average


@dataclass(frozen=True)
class Outcome:
    steps: tuple[Step, ...]
    responses: Responses | None = None
    scores: tuple[Score, ...] = ()
    estimates: tuple[Estimate, ...] = ()
    measures: pd.DataFrame = field(default_factory=pd.DataFrame)  # MEASURES of each trial


def analyse_subject(
    raws: Recordings,
    cleaning: Cleaning,
    trials: pd.DataFrame,
    epochs: EpochSettings,
    rejection: RejectionSettings,
    settings: AnalysisSettings,
) -> SubjectAnalysis:
    """Choose a subject's trials, and analyse them.

    Parameters
    ----------
    raws, cleaning
        The cleaned recording of each run, and what was done to them.
    trials
        The rows of every run's trials.csv, with `run`, and with `hand` where that is known.
    epochs, rejection, settings
        The sections `epochs`, `rejection` and `analysis` of the settings.
    """
    selection = select_trials(raws, trials, epochs, rejection)
    unfit = _unfit_trials(raws, trials, selection, epochs, settings)
    analysed = selection.fates["epoch"].notna() & (trials["status"] == "ok") & (unfit == "")
    outcome = analyse_trials(raws, trials[analysed], epochs, settings)
    measures = outcome.measures.reindex(trials.index, columns=MEASURES).astype(float)
    hand = design.variable(trials, "hand").astype("str")
    fates = selection.fates.assign(analysed=analysed, not_analysed=unfit, hand=hand).join(measures)
    hands = hand.dropna().unique().tolist()
    unknown = tuple(name for name in settings.contrasts if name not in {*trials, "target"})
    return SubjectAnalysis(
        "both" if len(hands) > 1 else next(iter(hands), None),
        cleaning,
        fates,
        (selection.step, *outcome.steps),
        outcome.responses,
        outcome.scores,
        outcome.estimates,
        (*cleaning.findings, *_lost_trials(fates), *_open_questions(outcome, unknown)),
        unknown,
    )


def analyse_trials(
    raws: Recordings,
    trials: pd.DataFrame,
    epochs: EpochSettings,
    settings: AnalysisSettings,
) -> Outcome:
    """Cut the trials and their baselines from cleaned recordings, and analyse them."""
    if len(trials) < MIN_TRIALS:
        reason = f"Too few trials: {len(trials)} can be analysed, and averages need {MIN_TRIALS}."
        return Outcome((Step("Analyses", False, reason),))
    move_s, rest_s = _spans_s(epochs, settings)
    rest = cut_epochs(raws, trials, "eeg_pulse_s", rest_s)
    baseline = potentials.baseline_uv(rest, settings.baseline_s)
    flash_s = tuple(np.clip(potentials.FLASH_SHOWN_S, *move_s))
    flash = potentials.potentials(cut_epochs(raws, trials, "eeg_pulse_s", flash_s), baseline)
    averages = {"flash": average(flash, settings.contrasts)}
    movement = cut_epochs(raws, trials, "eeg_onset_s", move_s)
    scalp, table = scalp_of(movement.info), flash.trials
    steps = [methods.potentials_step(len(trials), settings)]
    designs = []
    for contrast in settings.contrasts:
        with left_out_as(methods.test_name(contrast), steps):
            designs.append(design.of_trials(table, contrast, settings))

    series = potentials.potentials(movement, baseline, settings.smoothing_s)
    recorded = decoding.slow_features(movement, rest, settings)
    of_mean = series  # the same, with the scatter that an interval of the mean needs
    with left_out_as(methods.SEPARATION.name, steps):
        fit = _fit_flash(movement, baseline, designs)
        averages |= {"recorded": average(series, ()), "fitted_flash": _shown(fit, flash)}
        fit.subtract_from(movement)
        series = fit.taken_from(series, settings.smoothing_s)
        of_mean = replace(series, values=fit.pseudo_values(series, settings.smoothing_s))
        steps.append(methods.SEPARATION)
    averages["movement"] = _average(series, of_mean, settings)
    slow_intact = bool(movement.info["highpass"] < potentials.DISTORTING_HIGH_PASS_HZ)
    steps += [methods.HIGH_PASS] * (not slow_intact)
    lateral = potentials.lateralised(series, scalp) if slow_intact else None
    if lateral and (lateral_mean := potentials.lateralised(of_mean, scalp)):
        averages["lrp"] = _average(lateral, lateral_mean, settings)
        steps.append(methods.LATERALISED)
    power = rhythms.power_changes(movement, rest, settings)
    steps += methods.rhythm_steps(power, settings)
    features = list(decoding.features(movement, rest, settings))
    del movement, rest  # the largest arrays, before decoding makes its own
    scores = _decode(features, recorded, table, designs, settings, steps)

    questions = list(_against_baseline(of_mean, of_mean is not series, power, settings, steps))
    for model in designs:
        questions.append(_question(model, "potential", series, series, settings))
        questions += [
            _question(model, name, band.percent, band.root, settings)
            for name, band in power.bands.items()
        ]
    tests, claims = effects.answer(questions, scalp, settings, "trials")
    reactions = list(_reaction_times(table, designs, settings))
    steps += methods.trial_test_steps(tests, designs, table, scalp, series.eyes, settings)
    steps += methods.decoding_steps(scores, table, settings)

    responses = Responses(
        scalp,
        shown_sites(scalp, settings.channels),
        averages | power.percent,
        tests,
        claims,
        {q.design.contrast: stats.f_test(q.design, q.values.ravel()) for q in reactions},
        settings.move_window_s,
        settings.rebound_window_s,
        power.beta_settled,
        slow_intact,
    )
    estimates = [_estimate(question, series.eyes) for question in questions]
    estimates += [_estimate(question, ()) for question in reactions]
    measures = _single_trials(series, lateral, power, scalp, settings).set_axis(trials.index)
    measures = measures if slow_intact else measures.drop(columns="readiness_uv")
    return Outcome(tuple(steps), responses, scores, tuple(estimates), measures)


def compare_trials(
    series: Series, scalp: Scalp, measure: str, contrast: str, settings: AnalysisSettings
) -> ClusterTest:
    """One cluster test of single trials: against the `baseline`, or by a column of the trials.

    Raises
    ------
    Untestable
    """
    if contrast == BASELINE:
        model = design.against_baseline(np.arange(len(series.values)))
    else:
        model = design.of_trials(series.trials, contrast, settings)
    question = Question(model, measure, series.times_s, series.values, series.values)
    return effects.answer([question], scalp, settings, "trials")[0][0]


def _spans_s(epochs: EpochSettings, settings: AnalysisSettings) -> tuple[Window, Window]:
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
    return move_s, (min(start_s, settings.baseline_s[0] - reach_s), end_s + reach_s)


def _unfit_trials(
    raws: Recordings,
    trials: pd.DataFrame,
    selection: Selection,
    epochs: EpochSettings,
    settings: AnalysisSettings,
) -> pd.Series:
    """Why an ok trial with a clean epoch cannot be analysed; empty for every other trial."""
    kept = trials[selection.fates["epoch"].notna() & (trials["status"] == "ok")]
    pulse_s, onset_s = kept[["eeg_pulse_s", "eeg_onset_s"]].to_numpy(dtype=float).T
    move_s, rest_s = _spans_s(epochs, settings)
    start_s = np.minimum(pulse_s + rest_s[0], np.minimum(pulse_s, onset_s) + move_s[0])
    found = inspect(
        raws, recording_keys(raws, kept), start_s, np.maximum(pulse_s, onset_s) + move_s[1]
    )
    reasons = judge(found, selection.limit_uv).astype(object)
    reasons = reasons.mask(reasons != "", "with its baseline, " + reasons)

    still_since_s = onset_s - kept["rest_before_s"].to_numpy(dtype=float)
    needed_s = pulse_s + decoding.rest_window_s(settings)[0] - settings.settle_s
    reasons[still_since_s > needed_s] = "the rest before it is too short for the baseline"
    reasons[np.isnan(still_since_s)] = "the length of the rest before it is not known"
    reasons[onset_s < pulse_s + settings.baseline_s[1]] = "the move begins within the baseline"
    return reasons.reindex(trials.index, fill_value="")


def _fit_flash(
    movement: mne.BaseEpochs, baseline: Floats, designs: list[stats.Design]
) -> potentials.FlashResponse:
    """Each class has a response of its own, so that none passes for the flash's by being slower."""
    trials = design.trial_table(movement)
    reaction_s = (trials["eeg_onset_s"] - trials["eeg_pulse_s"]).to_numpy(dtype=float)
    fine = potentials.potentials(movement, baseline, window_s=potentials.flash_window_s(reaction_s))
    names = [model.contrast for model in designs if model.contrast != "reaction_s"]
    return potentials.fit_flash(fine, reaction_s, design.regressors(trials, names))


def _shown(fit: potentials.FlashResponse, flash: Series) -> Averages:
    times_s = grid_s(potentials.FLASH_RESPONSE_S, potentials.STEP_S)
    mean = fit.after_flash(times_s)[None, : len(flash.channels)]
    return replace(average(flash, ()), times_s=times_s, mean=mean, margin=None)


def _average(series: Series, of_mean: Series, settings: AnalysisSettings) -> Averages:
    """The flash's fit is common to all classes: its error widens only the band of all moves."""
    averages = average(series, settings.contrasts)
    np.asarray(averages.margin)[0] = margin(of_mean.scalp)
    return averages


def _single_trials(
    series: Series,
    lateral: Series | None,
    power: rhythms.Rhythms,
    scalp: Scalp,
    settings: AnalysisSettings,
) -> pd.DataFrame:
    def at(own: Series, site: str, window_s: Window) -> Floats:
        return own.within(window_s, next(iter(find_sites(scalp, [site])), None))

    is_left = design.variable(series.trials, "hand") == "left"
    table = pd.DataFrame({"readiness_uv": at(series, "Cz", READINESS_WINDOW_S)})
    if lateral:
        table["lrp_uv"] = lateral.within(READINESS_WINDOW_S, "LRP")
    for column, name, window_s in (
        ("mu_db", "mu", settings.move_window_s),
        ("beta_db", "beta", settings.move_window_s),
        ("rebound_db", "beta", settings.rebound_window_s),
    ):
        if band := power.bands.get(name):
            across = np.where(is_left, *(at(band.decibels, x, window_s) for x in ("C4", "C3")))
            table[column] = np.where(band.settled, across, np.nan)
    return table


def _question(
    model: stats.Design, measure: str, shown: Series, tested: Series, settings: AnalysisSettings
) -> Question:
    every = 2 if measure == "potential" else 1  # the smoothing leaves nothing between those
    shown, tested = (series.crop(settings.test_window_s, every) for series in (shown, tested))
    return Question(model, measure, shown.times_s, shown.values, tested.values)


def _against_baseline(
    series: Series,
    flash_free: bool,
    power: rhythms.Rhythms,
    settings: AnalysisSettings,
    steps: list[Step],
) -> Iterator[Question]:
    with left_out_as(methods.test_name(BASELINE), steps):
        every = design.against_baseline(np.arange(len(series.values)))
        model = replace(every, rival="" if flash_free else FLASH)
        yield _question(model, "potential", series, series, settings)
        for name, band in power.bands.items():
            model = replace(every, rival=REBOUND)
            if name != "beta" or power.beta_settled:
                model = design.against_baseline(np.flatnonzero(band.settled))
            yield _question(model, name, band.percent, band.root, settings)


def _reaction_times(
    trials: pd.DataFrame, designs: list[stats.Design], settings: AnalysisSettings
) -> Iterator[Question]:
    """A control: classes that differ in reaction time see the flash at different times."""
    values = (trials["eeg_onset_s"] - trials["eeg_pulse_s"]).to_numpy(dtype=float)[:, None, None]
    for contrast in (model.contrast for model in designs if model.contrast != "reaction_s"):
        model = design.of_trials(trials, contrast, settings, hold_reaction=False)
        yield Question(model, "reaction_s", np.zeros(1), values, values)


def _estimate(question: Question, eyes: tuple[str, ...]) -> Estimate:
    model = question.design
    weights = stats.orthonormal(model.columns.T @ model.basis).T
    values = np.tensordot(weights @ model.estimator, question.values[model.rows], axes=1)
    size = values.shape[1] - len(eyes)
    return Estimate(
        model.contrast,
        question.measure,
        model.levels,
        weights,
        question.times_s,
        values[:, :size],
        dict(zip(eyes, values[:, size:].swapaxes(0, 1), strict=True)),
        model.step,
        model.rival,
        int(model.columns[0].argmax() if model.levels else model.columns[0, 0] > 0),
    )


def _decode(
    features: list[decoding.Features],
    recorded: list[decoding.Features],
    trials: pd.DataFrame,
    designs: list[stats.Design],
    settings: AnalysisSettings,
    steps: list[Step],
) -> tuple[Score, ...]:
    """Against rest the flash stays in, since the error of its fit would mark every move alike."""
    scores = []
    moves = {found.kind: found.move for found in recorded}
    features = [replace(found, move=moves.get(found.kind, found.move)) for found in features]
    tasks = [AGAINST_REST, *(model.contrast for model in designs if model.levels)]
    for task, found in product(tasks, features):
        with left_out_as("Decoding", steps):
            scores.append(decoding.decode(found, trials, task, settings))
    return decoding.corrected(scores)


def _lost_trials(fates: pd.DataFrame) -> Iterator[Finding]:
    ok = fates[fates["status"] == "ok"]
    losses: Mapping[str, tuple[str, str]] = {
        "epochs_rejected": ("reason", "No clean epoch for"),
        "trials_not_analysed": ("not_analysed", "Left out of the analyses despite a clean epoch:"),
    }
    for kind, (column, lead) in losses.items():
        counts = ok.loc[ok[column] != "", column].value_counts()
        if len(counts):
            causes = "; ".join(f"{reason}: {count}" for reason, count in counts.head(4).items())
            more = "; and others" * (len(counts) > 4)
            yield Finding(kind, f"{lead} {counts.sum()} of {len(ok)} ok trials ({causes}{more}).")


def _open_questions(outcome: Outcome, unknown: tuple[str, ...]) -> Iterator[Finding]:
    for name in unknown:
        message = f"analysis.contrasts names {name}, but neither trials.csv nor a log.csv has it."
        yield Finding("contrast_unknown", message)
    tests = outcome.responses.tests if outcome.responses else ()
    if names := [x.contrast for x in tests if x.rival == EYES and x.contrast != BASELINE]:
        message = f"The EEG differs with {methods.listed(names)} as it would if the gaze did."
        yield Finding("eyes_explain", f"{message} That is not claimed as an effect.")
