"""Grand averages, tests across subjects, and the group's decoding scores.

Each subject brings the estimates of its own linear model. The group's test flips the signs of
whole subjects, so that it speaks of the population and not of these subjects alone.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.config.eeg import AnalysisSettings
from pollex.eeg import design, effects, methods, stats
from pollex.eeg.alignment import Mapped, common_scalp, on_common_axes, onto
from pollex.eeg.design import left_out_as
from pollex.eeg.effects import Question
from pollex.eeg.pooling import layout_table, not_pooled
from pollex.eeg.record import Step
from pollex.eeg.results import (
    BASELINE,
    Averages,
    Condition,
    Estimate,
    GroupAnalysis,
    Responses,
    SubjectAnalysis,
)
from pollex.eeg.scalp import shown_sites
from pollex.eeg.series import margin
from pollex.errors import PollexError
from pollex.motion.results import Layout

SCORE_COLUMNS = ["task", "features", "trials", "accuracy", "null_mean", "p_value"]
ORDER_COLUMNS = ("session", "run", "trial")  # for these the order is the question


def analyse_subjects(
    analyses: Mapping[str, SubjectAnalysis],
    layouts: Mapping[str, Layout],
    settings: AnalysisSettings,
    participants: Mapping[str, Mapping[str, str]] | None = None,
    failed: Collection[str] = (),
) -> GroupAnalysis:
    """Every subject weighs the same. Left-handed subjects' channels are mirrored.

    Parameters
    ----------
    analyses, layouts, participants
        By subject: its analysis, its positions, and its row of participants.tsv.
    settings
        The dataset's section `analysis`.
    failed
        The subjects whose verdict is failed, and who therefore stay out.
    """
    people = pd.DataFrame([(participants or {}).get(name, {}) for name in analyses], list(analyses))
    _check_columns(analyses, people, settings)
    hands = {name: each.hand or "not stated" for name, each in analyses.items()}
    notes = _kept_out(analyses, set(failed) - set(settings.keep_failed))
    usable = {
        n: each.responses for n, each in analyses.items() if each.responses and n not in notes
    }
    mapped: dict[str, Mapped] = {}
    if usable:
        scalp = common_scalp([each.scalp for each in usable.values()], [hands[n] for n in usable])
        sites = shown_sites(scalp, settings.channels)
        for name, responses in usable.items():
            mapped[name] = onto(responses, analyses[name].estimates, hands[name], scalp, sites)
            notes[name] = mapped[name].note
    mapped = {name: each for name, each in mapped.items() if each.averages}
    unpooled = not_pooled({name: layouts[name] for name in mapped}, hands, settings)
    subjects = pd.DataFrame(
        {
            "subject": list(analyses),
            "hand": list(hands.values()),
            "analysed_trials": [int(each.fates["analysed"].sum()) for each in analyses.values()],
            "in_averages": [name in mapped for name in analyses],
            "pooled_by_move": [name in mapped and name not in unpooled for name in analyses],
            "note": ["; ".join(filter(None, (notes[n], unpooled.get(n)))) for n in analyses],
        }
    )
    steps = list(methods.group_steps(subjects, unpooled, settings))
    inside = {name: analyses[name] for name in mapped}
    decoded = _decoding(inside, settings)
    group = GroupAnalysis(subjects, layout_table(layouts, hands), tuple(steps), *decoded)
    if not mapped:
        return group

    settled = {name for name in mapped if usable[name].beta_settled}
    people = people.loc[list(mapped)]
    averages = dict(_grand_averages(mapped, unpooled, settled or set(mapped), people, settings))
    questions, eyes = _questions(mapped, unpooled, people, settings, steps)
    reactions = [question for question in questions if question.measure == "reaction_s"]
    questions = [question for question in questions if question.measure != "reaction_s"]
    tests, claims = effects.answer(questions, scalp, settings, "subjects")
    steps += methods.group_test_steps(tests, scalp, eyes, settings)
    responses = Responses(
        scalp,
        sites,
        averages,
        tests,
        claims,
        {q.design.contrast: stats.f_test(q.design, q.values[:, 0, 0]) for q in reactions},
        settings.move_window_s,
        settings.rebound_window_s,
        bool(settled),
        all(usable[name].slow_intact for name in mapped),
    )
    return replace(group, steps=tuple(steps), responses=responses)


def grand_average(subjects: Mapping[str, Averages]) -> Averages:
    """Each condition over the subjects that have it, with the confidence band across them."""
    stacks: dict[Condition, list[Floats]] = {}
    trials: Counter[Condition] = Counter()
    for each in subjects.values():
        for condition, count, mean in zip(each.conditions, each.counts, each.mean, strict=True):
            stacks.setdefault(condition, []).append(mean)
            trials[condition] += count
    contrasts = [key.contrast for key in stacks]
    order = sorted(stacks, key=lambda key: (contrasts.index(key.contrast), key.level))
    first = next(iter(subjects.values()))
    is_trace = first.frequencies_hz is None
    return replace(
        first,
        conditions=tuple(order),
        counts=np.array([trials[key] for key in order]),
        mean=np.array([np.mean(stacks[key], axis=0) for key in order]),
        margin=np.array([margin(np.array(stacks[key])) for key in order]) if is_trace else None,
        subjects=np.array([len(stacks[key]) for key in order]),
    )


def across_subjects(estimates: Mapping[str, Estimate]) -> tuple[Question, list[str]]:
    """The group's test of one contrast on one measure, and the subjects that are in it.

    Those whose own design left a rival explanation stay out, if enough others remain.

    Raises
    ------
    Untestable
    """
    kinds = Counter(bool(each.levels) for each in estimates.values())
    alike = {n: x for n, x in estimates.items() if bool(x.levels) == kinds.most_common(1)[0][0]}
    design.require(len(alike), stats.MIN_FLIPPED, "subjects")
    first = next(iter(alike.values()))
    openers = {x.levels[x.first_level] if x.levels else x.first_level for x in alike.values()}
    harmless = {"", design.ORDER} if len(openers) > 1 or first.contrast in ORDER_COLUMNS else {""}
    sound = {name: each for name, each in alike.items() if each.rival in harmless}
    chosen = sound if len(sound) >= stats.MIN_FLIPPED else alike
    rival = next((x.rival for x in chosen.values() if x.rival not in harmless), "")

    weights = pd.concat(pd.DataFrame(x.weights, columns=x.levels or [""]) for x in chosen.values())
    sharing = Counter(level for each in chosen.values() for level in each.levels or [""])
    shared = sorted(level for level in sharing if sharing[level] >= design.MIN_CLASS_SUBJECTS)
    weights = weights.fillna(0)
    model = stats.Design(
        first.contrast,
        tuple(shared) if first.levels else (),
        np.arange(len(weights)),
        weights[shared].to_numpy(),
        weights.drop(columns=shared).to_numpy(dtype=float),
        np.repeat(np.arange(len(chosen)), [len(each.weights) for each in chosen.values()]),
        rival=rival,
        step=first.step,
    )
    if not shared or not model.df:
        raise design.Untestable(f"The subjects share no two classes of {first.contrast}.")
    times_s = reduce(np.intersect1d, [each.times_s for each in chosen.values()])
    eyes = sorted({name for each in chosen.values() for name in each.eyes})
    values = np.concatenate([_with_eyes(each, eyes, times_s) for each in chosen.values()])
    return Question(model, first.measure, times_s, values, values), list(chosen)


def _with_eyes(estimate: Estimate, eyes: list[str], times_s: Floats) -> Floats:
    lacking = np.zeros_like(estimate.values[:, 0])
    rows = [estimate.values, *(estimate.eyes.get(name, lacking)[:, None] for name in eyes)]
    return np.concatenate(rows, axis=1)[..., np.isin(estimate.times_s, times_s)]


def _check_columns(
    analyses: Mapping[str, SubjectAnalysis], people: pd.DataFrame, settings: AnalysisSettings
) -> None:
    for name in settings.contrasts:
        if analyses and all(name in each.unknown_columns for each in analyses.values()):
            raise PollexError(
                f"analysis.contrasts names {name}, but no subject's trials.csv has such a column. "
                "Check its spelling against the heading in log.csv."
            )
    for name in settings.between:
        if analyses and name not in people:
            raise PollexError(
                f"analysis.between names {name}, but participants.tsv gives these subjects "
                f"{'only ' + ', '.join(people) if len(people.columns) else 'no columns'}."
            )


def _kept_out(analyses: Mapping[str, SubjectAnalysis], failed: Collection[str]) -> dict[str, str]:
    """Potentials with another reference or high-pass can be neither compared nor converted."""
    reasons = {
        name: "it has too few trials" for name, each in analyses.items() if not each.responses
    }
    reasons = {name: "its verdict is failed" for name in analyses if name in failed} | reasons
    references = {
        name: each.cleaning.reference + " with a distorting high-pass" * (not own.slow_intact)
        for name, each in analyses.items()
        if name not in reasons and (own := each.responses)
    }
    for usual, _ in Counter(references.values()).most_common(1):
        reasons |= {
            name: f"its reference is {own}, and the group's is {usual}"
            for name, own in references.items()
            if own != usual
        }
    return reasons


def _grand_averages(
    mapped: Mapping[str, Mapped],
    unpooled: Collection[str],
    with_beta: Collection[str],
    people: pd.DataFrame,
    settings: AnalysisSettings,
) -> Iterator[tuple[str, Averages]]:
    """A subject's average of all moves stands for its classes in participants.tsv, too."""
    groups = list(design.conditions(people, settings.between).items())[1:]

    def brought(name: str, each: Averages) -> Averages:
        rows = [
            row
            for row, key in enumerate(each.conditions[1:], start=1)
            if each.counts[row] >= settings.min_class_trials
            and not (name in unpooled and key.contrast in design.POSITION_COLUMNS)
        ]
        own = [key for key, members in groups if members[people.index.get_loc(name)]]
        picked = each.pick([0, *rows, *[0] * len(own)])
        return replace(picked, conditions=(*picked.conditions[: 1 + len(rows)], *own))

    for kind in dict.fromkeys(kind for each in mapped.values() for kind in each.averages):
        having = {
            name: brought(name, each.averages[kind])
            for name, each in mapped.items()
            if kind in each.averages and (kind != "beta" or name in with_beta)
        }
        if having:
            yield kind, grand_average(on_common_axes(having))


def _questions(
    mapped: Mapping[str, Mapped],
    unpooled: Collection[str],
    people: pd.DataFrame,
    settings: AnalysisSettings,
    steps: list[Step],
) -> tuple[list[Question], list[str]]:
    """Each test of the group, and the names of the eye channels that control them."""
    by_test: dict[tuple[str, str], dict[str, Estimate]] = {
        (contrast, "potential"): {} for contrast in (BASELINE, *settings.contrasts)
    }
    for name, each in mapped.items():
        for estimate in each.estimates:
            if not (name in unpooled and estimate.contrast in design.POSITION_COLUMNS):
                by_test.setdefault((estimate.contrast, estimate.measure), {})[name] = estimate
    questions = []
    for (contrast, measure), estimates in by_test.items():
        with left_out_as(methods.test_name(contrast), steps):
            question, names = across_subjects(estimates)
            questions.append(question)
            if measure == "potential" and (others := [n for n in mapped if n not in names]):
                text = f"Their trials could not settle it: {methods.listed(others)}."
                steps.append(Step(f"Some subjects, in the test of {contrast}", False, text))
            for column in settings.between if contrast == BASELINE else ():
                with left_out_as(methods.test_name(column), steps):
                    questions.append(_between(question, people.loc[names], column, settings))
    contrasts = [BASELINE, *settings.contrasts, *settings.between]
    contrasts += [question.design.contrast for question in questions]
    eyes = {name for each in mapped.values() for x in each.estimates for name in x.eyes}
    return sorted(questions, key=lambda q: contrasts.index(q.design.contrast)), sorted(eyes)


def _between(
    baseline: Question, people: pd.DataFrame, column: str, settings: AnalysisSettings
) -> Question:
    """Whether the subjects' mean responses depend on a column of participants.tsv."""
    model = design.of_subjects(people, column, settings)
    return replace(baseline, design=replace(model, rival=model.rival or baseline.design.rival))


def _decoding(
    analyses: Mapping[str, SubjectAnalysis], settings: AnalysisSettings
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Each subject's scores, their summary, and their mean over time.

    A score is tested by its lead over the subject's own permutations, which hold all that the
    start and the last move give away.
    """
    found = [(name, score) for name, each in analyses.items() for score in each.scores]
    scores = pd.DataFrame(
        [(name, *(getattr(score, key) for key in SCORE_COLUMNS)) for name, score in found],
        columns=["subject", *SCORE_COLUMNS],
    )
    if not found:
        return scores, pd.DataFrame(), pd.DataFrame()
    keys = ["task", "features"]
    means = {"accuracy": ("accuracy", "mean"), "null_mean": ("null_mean", "mean")}
    summary = scores.groupby(keys, sort=False).agg(
        subjects=("accuracy", "size"),
        **means,
        significant_subjects=("p_value", lambda p_values: (p_values < stats.ALPHA).sum()),
    )
    courses = pd.concat(
        x.over_time.assign(subject=name, task=x.task, features=x.features) for name, x in found
    )
    over_time = courses.groupby([*keys, "time_s"], sort=False).agg(
        subjects=("accuracy", "size"),
        **means,
        margin=("accuracy", lambda accuracy: float(margin(accuracy.to_numpy()))),
    )
    summary["p_value"] = _p_values(scores, keys, settings)
    over_time["p_value"] = pd.concat(
        _p_values(own, [*keys, "time_s"], settings) for _, own in courses.groupby(keys)
    )
    return scores, summary.reset_index(), over_time.reset_index()


def _p_values(scores: pd.DataFrame, keys: list[str], settings: AnalysisSettings) -> pd.Series:
    """By `keys`: that the mean lead is above zero, corrected for them all."""
    lead = scores.assign(lead=scores["accuracy"] - scores["null_mean"])
    leads = lead.pivot(index=keys, columns="subject", values="lead")
    enough = leads[leads.count(axis=1) >= stats.MIN_FLIPPED].fillna(0)
    rng = np.random.default_rng(settings.seed)
    sums = enough.to_numpy() @ stats.random_signs(leads.shape[1], settings.permutations, rng).T
    p_values = stats.corrected(list(sums), list(sums[:, :1]))
    return pd.Series([p[0] for p in p_values], enough.index, float).reindex(leads.index)
