"""Grand averages, tests across subjects, and the group's decoding scores."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.config.eeg import AnalysisSettings
from pollex.eeg import analysis_notes as notes
from pollex.eeg import clusters
from pollex.eeg.alignment import common_scalp, on_common_axes, onto
from pollex.eeg.design import TooFewTrials, has_choice, left_out_as
from pollex.eeg.layouts import decide_pooling, layout_table
from pollex.eeg.results import (
    ALPHA,
    BANDS,
    CONTRASTS,
    NO_CHOICE,
    Averages,
    ClusterTest,
    Condition,
    GroupAnalysis,
    Responses,
    Scalp,
    Step,
    SubjectAnalysis,
    covered,
)
from pollex.eeg.rhythms import shown_sites
from pollex.eeg.scalp import neighbours
from pollex.eeg.series import margin
from pollex.motion.results import Layout

MEASURES = {"potential": "movement"} | {band: f"{band}_tested" for band in BANDS}
SCORE_COLUMNS = ["task", "features", "trials", "accuracy", "chance", "null_mean", "p_value"]

BySubject = dict[str, Averages]


def analyse_subjects(
    analyses: Mapping[str, SubjectAnalysis],
    layouts: Mapping[str, Layout],
    settings: AnalysisSettings,
) -> GroupAnalysis:
    """Every subject weighs the same. Left-handed subjects' channels are mirrored."""
    hands = {subject: analysis.hand for subject, analysis in analyses.items()}
    usable = {name: each.responses for name, each in analyses.items() if each.responses}
    subjects = pd.DataFrame(
        [(name, each.hand, int(each.fates["analysed"].sum())) for name, each in analyses.items()],
        columns=["subject", "hand", "analysed_trials"],
    ).assign(in_averages=False, pooled_by_move=False, note="too few trials")
    group = GroupAnalysis(
        subjects, layout_table(layouts, hands), (), *_decoding(analyses, settings)
    )
    if not usable:
        return replace(
            group, steps=(Step("Group", False, "No subject has EEG trials to average."),)
        )

    scalp = common_scalp([each.scalp for each in usable.values()], [hands[n] for n in usable])
    sites = shown_sites(scalp, settings)
    mapped = {name: onto(each, hands[name], scalp, sites) for name, each in usable.items()}
    aligned = {name: each.averages for name, each in mapped.items() if each.averages}
    pooling = decide_pooling({name: layouts[name] for name in aligned}, hands, settings)
    subjects = subjects.assign(
        in_averages=subjects["subject"].isin(aligned),
        pooled_by_move=subjects["subject"].isin(pooling.subjects),
        note=[mapped[name].note if name in mapped else "too few trials" for name in analyses],
    )
    if not aligned:
        reason = "No subject's channels could be matched to a common montage."
        return replace(group, subjects=subjects, steps=(Step("Group", False, reason),))

    references = {name: analyses[name].cleaning.reference for name in aligned}
    steps = [_averaging_step(subjects, scalp), _reference_step(references), pooling.step]
    responses = _responses(_by_kind(aligned, pooling.subjects), scalp, settings, steps)
    return replace(group, subjects=subjects, steps=tuple(steps), responses=responses)


def grand_average(subjects: BySubject) -> Averages:
    """Each condition over the subjects that have it, with the confidence band across them."""
    stacks: dict[Condition, list[Floats]] = {}
    for each in subjects.values():
        for condition, mean in zip(each.conditions, each.mean, strict=True):
            stacks.setdefault(condition, []).append(mean)
    order = sorted(stacks, key=lambda key: (key.source or "", key.target or ""))
    first = next(iter(subjects.values()))
    is_trace = first.frequencies_hz is None
    return replace(
        first,
        conditions=tuple(order),
        counts=np.array([len(stacks[key]) for key in order]),
        mean=np.array([np.mean(stacks[key], axis=0) for key in order]),
        margin=np.array([margin(np.array(stacks[key])) for key in order]) if is_trace else None,
    )


def compare_subjects(
    subjects: BySubject, scalp: Scalp, measure: str, contrast: str, settings: AnalysisSettings
) -> ClusterTest:
    """As within a subject, classes are compared only among moves with the same start.

    Raises
    ------
    TooFewTrials
    """
    times_s = next(iter(subjects.values())).times_s
    kept = np.flatnonzero(covered(times_s, settings.test_window_s))[:: 1 if measure in BANDS else 2]
    cells = pd.DataFrame(
        [
            (name, key.source, key.target, mean[:, kept])
            for name, each in subjects.items()
            for key, mean in zip(each.conditions, each.mean, strict=True)
            if key.grouping == ("all" if contrast == "baseline" else "move")
        ],
        columns=["subject", "source", "target", "mean"],
    )
    alike = ["subject"]
    if contrast != "baseline" and has_choice(
        cells["target"].to_numpy(), cells["source"].to_numpy()
    ):
        alike.append("source")
        cells = cells[cells.duplicated(alike, keep=False)]  # a start with one move says nothing
    count = cells["subject"].nunique()
    if count < clusters.MIN_FLIPPED or not len(kept):
        raise TooFewTrials(f"Too few subjects: {count}, and a test needs {clusters.MIN_FLIPPED}.")
    values = np.stack(cells["mean"].tolist())
    rng = np.random.default_rng(settings.seed)
    if contrast == "baseline":
        model = clusters.against_zero(values, settings.permutations, rng)
    else:
        classes = ["target"] if contrast == "target" else ["source", "target"]
        labels, strata, units = (
            cells.groupby(keys).ngroup().to_numpy() for keys in (classes, alike, ["subject"])
        )
        model = clusters.between_classes(values, labels, strata, settings.permutations, rng, units)
    return clusters.cluster_test(
        model, neighbours(scalp), times_s[kept], settings.cluster_threshold_p, measure, contrast
    )


def _by_kind(
    aligned: Mapping[str, dict[str, Averages]], pooled: tuple[str, ...]
) -> Iterator[tuple[str, BySubject]]:
    """Subjects that are not pooled by move keep only their average of all moves."""
    for kind in dict.fromkeys(kind for averages in aligned.values() for kind in averages):
        having = {name: averages[kind] for name, averages in aligned.items() if kind in averages}
        for name in having.keys() - set(pooled):
            each = having[name]
            having[name] = replace(each, conditions=each.conditions[:1], mean=each.mean[:1])
        yield kind, on_common_axes(having)


def _responses(
    kinds: Iterator[tuple[str, BySubject]],
    scalp: Scalp,
    settings: AnalysisSettings,
    steps: list[Step],
) -> Responses:
    by_kind = dict(kinds)
    averages = {kind: grand_average(subjects) for kind, subjects in by_kind.items()}
    tests = []
    for contrast in CONTRASTS if len(averages["movement"].conditions) > 1 else CONTRASTS[:1]:
        for measure, kind in MEASURES.items():
            if kind in by_kind:
                with left_out_as(notes.TEST_NAMES[contrast], steps):
                    tests.append(
                        compare_subjects(by_kind[kind], scalp, measure, contrast, settings)
                    )
    if tests:
        steps.append(Step("Cluster tests", True, notes.cluster_text("subjects", scalp, settings)))
    starts = [key.source for key in averages["movement"].conditions if key.source]
    if starts and len(set(starts)) == len(starts):
        steps.append(NO_CHOICE)
    windows_s = settings.move_window_s, settings.rebound_window_s
    return Responses(scalp, shown_sites(scalp, settings), averages, tuple(tests), *windows_s)


def _averaging_step(subjects: pd.DataFrame, scalp: Scalp) -> Step:
    averaged = subjects[subjects["in_averages"]]
    text = (
        f"Grand averages weigh {len(averaged)} subject{'s' * (len(averaged) > 1)} equally, "
        f"on {len(scalp.channels)} channels."
    )
    if left := int((averaged["hand"] == "left").sum()):
        text += f" The channels of those who used the left hand ({left}) were mirrored."
    return Step("Grand averages", True, text)


def _reference_step(references: Mapping[str, str]) -> Step:
    """Potentials against different references cannot be compared, and are not converted."""
    users: dict[str, list[str]] = {}
    for subject, reference in references.items():
        users.setdefault(reference, []).append(subject)
    if len(users) == 1:
        return Step("One reference", True, f"All subjects are referred to {next(iter(users))}.")
    listed = "; ".join(f"{reference} in {', '.join(names)}" for reference, names in users.items())
    return Step(
        "One reference",
        False,
        f"The group's results mix references: {listed}. Give all the same cleaning.reference.",
    )


def _decoding(
    analyses: Mapping[str, SubjectAnalysis], settings: AnalysisSettings
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Each subject's scores, their summary, and their mean over time."""
    found = [(name, score) for name, each in analyses.items() for score in each.scores]
    scores = pd.DataFrame(
        [(name, *(getattr(score, key) for key in SCORE_COLUMNS)) for name, score in found],
        columns=["subject", *SCORE_COLUMNS],
    )
    if not found:
        return scores, pd.DataFrame(), pd.DataFrame()
    keys = ["task", "features"]
    summary = scores.groupby(keys, sort=False).apply(_summary, settings).reset_index()
    courses = pd.concat(
        x.over_time.assign(task=x.task, features=x.features, chance=x.chance) for _, x in found
    )
    over_time = courses.groupby([*keys, "time_s"]).agg(
        subjects=("accuracy", "size"),
        accuracy=("accuracy", "mean"),
        margin=("accuracy", lambda accuracy: float(margin(accuracy.to_numpy()))),
        chance=("chance", "mean"),
    )
    summary = summary.astype({"subjects": int, "significant_subjects": int})
    return scores, summary, over_time.reset_index()


def _summary(scores: pd.DataFrame, settings: AnalysisSettings) -> pd.Series:
    """The p-value flips the sign of each subject's lead over its own permutations."""
    lead = (scores["accuracy"] - scores["null_mean"]).to_numpy()
    p_value = np.nan
    if len(lead) >= clusters.MIN_FLIPPED:
        rng = np.random.default_rng(settings.seed)
        sums = clusters.random_signs(len(lead), settings.permutations, rng) @ lead
        p_value = (sums >= sums[0] - 1e-12).mean()
    return pd.Series(
        {
            "subjects": len(lead),
            "accuracy": scores["accuracy"].mean(),
            "chance": scores["chance"].mean(),
            "significant_subjects": (scores["p_value"] < ALPHA).sum(),
            "p_value": p_value,
        }
    )
