"""The EEG's results in a subject's report, and in the dataset's."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pollex.eeg.methods import listed
from pollex.eeg.record import Step
from pollex.eeg.results import (
    BASELINE,
    GroupAnalysis,
    Responses,
    SubjectAnalysis,
    p_text,
    span_text,
)
from pollex.eeg.stats import ALPHA
from pollex.report import eeg_maps as maps
from pollex.report import eeg_statistics as statistics
from pollex.report import eeg_traces as traces
from pollex.report.eeg_statistics import FEATURE_TITLES, task_title
from pollex.report.parts import Part, Section, Table
from pollex.report.style import fixed

MEASURE_TITLES = {
    "readiness_uv": "Readiness potential (µV)",
    "erd_percent.mu": "Mu during the move (%)",
    "erd_percent.beta": "Beta during the move (%)",
    "rebound_percent.mu": "Mu after it (%)",
    "rebound_percent.beta": "Beta after it (%)",
}
UNSETTLED = (
    "The baseline lies too soon after the last move, whose rebound it holds. So beta seems to fall "
    "even where it does not: compare it only between classes."
)
DECODING_NOTE = (
    "Permuted labels keep the last move, and so score above chance if the EEG shows it: compare "
    "with their mean. A score describes single trials and is no claim, since neither the eyes nor "
    "the other contrasts are held fixed, and against rest the flash counts as part of the move."
)


def effect_parts(analysis: SubjectAnalysis | GroupAnalysis | None) -> list[Part]:
    """What was found and what was not, in sentences, and then a figure for each effect."""
    if analysis is None:
        return []
    parts: list[Part] = []
    responses = analysis.responses
    if responses:
        parts += [f"{n}. {effect.text}" for n, effect in enumerate(responses.effects, start=1)]
        parts += _not_found(responses)
    reasons: dict[str, list[str]] = {}
    for step in analysis.steps:
        if not step.done and (step.name.startswith("Test ") or not responses):
            reasons.setdefault(step.text, []).append(step.name)
    parts += [f"Left out: {listed(names)}. {reason}" for reason, names in reasons.items()]
    if isinstance(analysis, GroupAnalysis) and responses:
        outside = analysis.subjects[~analysis.subjects["in_averages"]]
        if named := [f"{row.subject}, as {row.note}" for row in outside.itertuples()]:
            parts.append(f"Kept out of the group: {'; '.join(named)}.")
    if responses:
        parts += [
            traces.effect_chart(responses, effect, number)
            for number, effect in enumerate(responses.effects, start=1)
        ]
    return parts


def subject_sections(analysis: SubjectAnalysis) -> list[Section]:
    sections = []
    if analysis.responses:
        sections = _response_sections(analysis.responses, "EEG", [])
        sections.append(Section("EEG decoding", list(_decoding_parts(analysis))))
    return [*sections, Section("EEG trials", list(_trial_parts(analysis)))]


def group_sections(group: GroupAnalysis, subjects: Sequence[dict[str, Any]] = ()) -> list[Section]:
    """`subjects` is the content of each subject's metrics.json."""
    if group.subjects.empty:
        return [Section("Group EEG", ["No subject has EEG, so there are no group results."])]
    sections, own_tests = [], list(_subjects_tests(subjects))
    is_alone = group.subjects["in_averages"].sum() == 1
    if group.responses and not is_alone:
        sections = _response_sections(group.responses, "Group", own_tests)
        sections.append(Section("Group decoding", list(_group_decoding_parts(group))))
    flags = group.subjects.select_dtypes(bool)
    members = group.subjects.assign(**flags.map(lambda flag: "yes" if flag else "no"))
    overview: list[Part] = [
        *["The group has one member, whose own page has the figures."] * bool(is_alone),
        Table("Each subject's part in the group's results.", _headed(members)),
        *([] if sections else own_tests),
        *_left_out(group.steps),
    ]
    if len(group.layouts):
        overview.append(statistics.layout_chart(group.layouts))
    return [*sections, Section("Group members", overview)]


def _not_found(responses: Responses) -> Iterator[str]:
    tests, absent = responses.tests, []
    for contrast in dict.fromkeys(test.contrast for test in tests):
        own = [test for test in tests if test.contrast == contrast]
        name = "from the baseline" if contrast == BASELINE else f"with {contrast}"
        doubted = [test for test in own if test.outcome.startswith("not claimed")]
        for rival in dict.fromkeys(test.rival for test in doubted):
            measures = listed(test.measure for test in doubted if test.rival == rival)
            yield f"Not claimed: the EEG ({measures}) differed {name}, but {rival} may explain it."
        if all(test.outcome == "not significant" for test in own):
            absent.append(f"{name} (p = {p_text(min(test.p_value for test in own))})")
    if absent:
        yield f"The EEG did not differ significantly {' or '.join(absent)}."


def _response_sections(
    responses: Responses, lead: str, more_tests: Sequence[Part]
) -> list[Section]:
    first, *others = traces.potential_charts(responses)
    rhythms: list[Part] = [
        *[UNSETTLED] * (not responses.beta_settled),
        *traces.band_charts(responses),
        *maps.spectrogram_charts(responses),
        maps.band_maps(responses),
    ]
    potentials = [_site_table(responses), first, *others, maps.potential_maps(responses)]
    tests = [*_test_parts(responses), *more_tests]
    return [
        *[Section(f"{lead} tests", tests)] * bool(tests),
        Section(f"{lead} potentials", potentials),
        Section(f"{lead} rhythms", rhythms),
    ]


def _test_parts(responses: Responses) -> Iterator[Part]:
    if not responses.tests:
        return
    rows = []
    for test in responses.tests:
        cluster = test.leading(responses.scalp.channels)[0] if test.claimed else None
        rows.append(
            {
                "Contrast": test.contrast,
                "Measure": test.measure,
                "n": test.count,
                "Corrected p": p_text(test.p_value),
                "Outcome": test.outcome,
                "Largest cluster": span_text(cluster["span_s"]) if cluster else "",
                "Strongest at": ", ".join(cluster["strongest_at"]) if cluster else "",
            }
        )
    units = "trials" if responses.averages["movement"].subjects is None else "subjects"
    caption = (
        f"Every test, on n {units}. Each p-value is corrected for channels, times and all "
        f"{len(rows)} tests, and is of what the eyes cannot have caused."
    )
    yield Table(caption, pd.DataFrame(rows))
    pairs = [
        {
            "Effect": number,
            "Classes": f"{pair.second} less {pair.first}",
            "Difference": f"{fixed(pair.size, 1)} {effect.unit}",
            "95% CI": " to ".join(fixed(pair.size + side * pair.margin, 1) for side in (-1, 1)),
            "Corrected p": p_text(pair.p_value),
        }
        for number, effect in enumerate(responses.effects, start=1)
        for pair in effect.pairs
    ]
    if pairs:
        caption = (
            "Pairs of classes. The difference is at the effect's channel and span; p is of the "
            "pair's own cluster test over all channels and times."
        )
        yield Table(caption, pd.DataFrame(pairs))
    if responses.reactions:
        slower = [name for name, p_value in responses.reactions.items() if p_value < ALPHA]
        found = f"differed with {listed(slower)}" if slower else "did not differ significantly"
        figures = ", ".join(
            f"{name}: p {'=' if p_value > 1e-3 else '<'} {max(p_value, 1e-3):.3f}"
            for name, p_value in responses.reactions.items()
        )
        yield f"The reaction time {found} ({figures}). The tests of the EEG hold it fixed."
    yield statistics.cluster_chart(responses)


def _subjects_tests(subjects: Sequence[dict[str, Any]]) -> Iterator[Table]:
    def cell(tests: dict[str, Any]) -> str:
        claimed = [name for name, test in tests.items() if test["outcome"] == "effect"]
        doubted = [test["outcome"] for test in tests.values() if "claimed" in test["outcome"]]
        if claimed:
            return ", ".join(f"{name} (p = {p_text(tests[name]['p_value'])})" for name in claimed)
        return next(iter(doubted), "not significant")

    rows = [
        {"Subject": own["subject"]} | {name: cell(x) for name, x in own["cluster_tests"].items()}
        for own in subjects
        if own.get("cluster_tests")
    ]
    if rows:
        caption = "Each subject's own tests: the measures with an effect, and their corrected p."
        yield Table(caption, pd.DataFrame(rows).fillna("not tested"))


def _site_table(responses: Responses) -> Table:
    rows = []
    for name, (averages, window_s) in responses.measures().items():
        if name in MEASURE_TITLES and responses.trusts(name):
            values = averages.pick([0], responses.sites).within(window_s)[0]
            rows.append([MEASURE_TITLES[name], span_text(window_s), *(fixed(x, 1) for x in values)])
    table = pd.DataFrame(rows, columns=["Measure", "From onset", *responses.sites])
    return Table("The average of all moves, against the baseline before the flash.", table)


def _trial_parts(analysis: SubjectAnalysis) -> Iterator[Part]:
    fates = analysis.fates
    yield (
        f"Of {len(fates)} pulses, {(fates['status'] == 'ok').sum()} gave an ok trial, "
        f"{fates['epoch'].notna().sum()} a clean epoch, and {fates['analysed'].sum()} entered the "
        "analyses. epochs.csv follows every pulse to its epoch or to the reason it has none."
    )
    shown = fates[~fates["analysed"] | fates["corrected"].notna()]
    if len(shown):
        fate = np.select(
            [shown["analysed"], shown["epoch"].notna()],
            ["analysed", "not analysed: " + shown["not_analysed"].astype(object)],
            "no epoch: " + shown["reason"].astype(object),
        )
        rows = shown[["run", "trial", "move", "corrected"]].astype(object).fillna("")
        caption = "The pulses that are not in the analyses, and the corrected trials."
        yield Table(caption, _headed(rows.assign(fate=fate)))
    yield from _left_out(analysis.steps)


def _score_table(scores: pd.DataFrame, caption: str, **counts: pd.Series) -> Table:
    columns = {
        "Decoded": scores["task"].map(task_title),
        "From": scores["features"].map(FEATURE_TITLES),
        **{name.replace("_", " ").capitalize(): cells for name, cells in counts.items()},
        "Accuracy": scores["accuracy"].map("{:.0%}".format),
        "Permuted mean": scores["null_mean"].map("{:.0%}".format),
        "p": scores["p_value"].map(p_text).replace("", "too few subjects"),
    }
    return Table(f"{caption} {DECODING_NOTE}", pd.DataFrame(columns))


def _decoding_parts(analysis: SubjectAnalysis) -> Iterator[Part]:
    if not (analysis.scores and analysis.responses):
        yield "There are too few trials for a decoding score."
        return
    keys = ["task", "features", "trials", "classes", "accuracy", "null_mean", "p_value"]
    scores = pd.DataFrame([{key: getattr(x, key) for key in keys} for x in analysis.scores])
    caption = (
        f"Balanced accuracy over {span_text(analysis.responses.erd_window_s)} from the onset, "
        "with p corrected for all scores from the scalp."
    )
    yield _score_table(scores, caption, trials=scores["trials"], classes=scores["classes"])
    by_eyes = scores[(scores["features"] == "eog") & (scores["p_value"] < ALPHA)]
    if len(by_eyes):
        yield (
            f"The eye channels alone decode {listed(by_eyes['task'].map(task_title))}. They see "
            "gaze, and some of the frontal EEG too; the tests above tell the two apart."
        )
    courses = [x.over_time.assign(task=x.task, features=x.features) for x in analysis.scores]
    yield statistics.decoding_chart(pd.concat(courses))


def _group_decoding_parts(group: GroupAnalysis) -> Iterator[Part]:
    if group.scores.empty:
        yield "No subject has enough trials for a decoding score."
        return
    summary = group.decoding
    caption = "The mean of the subjects' own scores, with p corrected for all rows."
    counts = {name: summary[name] for name in ("subjects", "significant_subjects")}
    yield _score_table(summary, caption, **counts)
    yield statistics.score_chart(group.scores)
    yield statistics.decoding_chart(group.decoding_over_time)


def _left_out(steps: Sequence[Step]) -> Iterator[Table]:
    """What was done stands under Methods."""
    if rows := [(step.name, step.text) for step in steps if not step.done]:
        yield Table("What the analyses left out.", pd.DataFrame(rows, columns=["Left out", "Why"]))


def _headed(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: name.replace("_", " ").capitalize())
