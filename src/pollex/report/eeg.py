"""The EEG's part of a subject's report, and of the dataset's."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pollex.eeg.results import (
    ALPHA,
    BANDS,
    NO_CHOICE,
    READINESS_WINDOW_S,
    GroupAnalysis,
    Responses,
    Step,
    SubjectAnalysis,
    covered,
    span_text,
)
from pollex.report import eeg_maps as maps
from pollex.report import eeg_statistics as statistics
from pollex.report import eeg_traces as traces
from pollex.report.cleaning import cleaning_section
from pollex.report.eeg_group import layout_chart, score_chart
from pollex.report.eeg_statistics import FEATURE_TITLES, TASK_TITLES, p_text
from pollex.report.parts import Part, Section, Table
from pollex.report.style import fixed

OVER_TIME = (
    "Decoding over time. Each point uses only the EEG up to its time: 0.25 s of the slow "
    "potentials, or 0.5 s of power. The zero-phase high-pass can still leak a trace of later "
    "activity back, and the spatial patterns are those of the whole move window."
)


def subject_sections(analysis: SubjectAnalysis) -> list[Section]:
    sections = [
        cleaning_section(analysis.cleaning),
        Section("EEG trials and methods", list(_trial_parts(analysis))),
    ]
    if analysis.responses:
        sections += _response_sections(
            analysis.responses, analysis.positions, analysis.steps, "EEG"
        )
        sections.append(Section("EEG decoding", list(_decoding_parts(analysis))))
    return sections


def group_sections(group: GroupAnalysis) -> list[Section]:
    if group.subjects.empty:
        return [Section("Group EEG", ["No subject has EEG, so there are no group results."])]
    flags = group.subjects.select_dtypes(bool)
    subjects = group.subjects.assign(**flags.map(lambda flag: "yes" if flag else "no"))
    overview: list[Part] = [
        _steps_table("What was done, and what was left out.", group.steps),
        Table("Each subject's part in the group results.", _headed(subjects)),
    ]
    if len(group.layouts):
        overview.append(layout_chart(group.layouts))
    sections = [Section("Group EEG", overview)]
    if group.responses:
        conditions = group.responses.averages["movement"].conditions
        positions = sorted(
            {name for key in conditions for name in (key.source, key.target) if name}
        )
        sections += _response_sections(group.responses, positions, group.steps, "Group")
        sections.append(Section("Group decoding", list(_group_decoding_parts(group))))
    return sections


def _response_sections(
    responses: Responses, positions: Sequence[str], steps: Sequence[Step], lead: str
) -> list[Section]:
    first, *by_class = traces.potential_charts(responses, positions)
    rhythms: list[Part] = [
        *maps.spectrogram_charts(responses),
        *traces.band_charts(responses, positions),
        maps.band_maps(responses),
    ]
    tests = [
        *_left_out(steps, "Cluster test", NO_CHOICE.name),
        *statistics.cluster_parts(responses),
    ]
    return [
        Section(
            f"{lead} potentials",
            [_site_table(responses), first, maps.potential_maps(responses), *by_class],
        ),
        Section(f"{lead} rhythms", rhythms),
        Section(f"{lead} cluster tests", tests),
    ]


def _site_table(responses: Responses) -> Table:
    measures = {"Potential": ("movement", READINESS_WINDOW_S, "µV")}
    for change, window_s in (
        ("change", responses.erd_window_s),
        ("rebound", responses.rebound_window_s),
    ):
        measures |= {f"{band.capitalize()} {change}": (band, window_s, "%") for band in BANDS}
    rows = []
    for name, (kind, window_s, unit) in measures.items():
        averages = responses.averages.get(kind)
        if averages and covered(averages.times_s, window_s).any():
            values = dict(zip(averages.channels, averages.within(window_s)[0], strict=True))
            cells = [f"{fixed(values[site], 1)} {unit}" for site in responses.sites]
            rows.append([name, span_text(window_s), *cells])
    table = pd.DataFrame(rows, columns=["Measure", "From onset", *responses.sites])
    return Table("The average of all moves, against the baseline before the flash.", table)


def _trial_parts(analysis: SubjectAnalysis) -> Iterator[Part]:
    fates = analysis.fates
    yield (
        f"Of {len(fates)} pulses, {(fates['status'] == 'ok').sum()} gave an ok trial, "
        f"{fates['epoch'].notna().sum()} a clean epoch, and {fates['analysed'].sum()} entered the "
        "analyses. epochs.csv follows every pulse to its epoch or to the reason it has none."
    )
    listed = fates[~fates["analysed"] | fates["corrected"].notna()]
    if len(listed):
        fate = np.select(
            [listed["analysed"], listed["epoch"].notna()],
            ["analysed", "not analysed: " + listed["not_analysed"].astype(object)],
            "no epoch: " + listed["reason"].astype(object),
        )
        rows = listed[["run", "trial", "move", "corrected"]].astype(object).fillna("")
        caption = "The pulses that are not in the analyses, and the corrected trials."
        yield Table(caption, _headed(rows.assign(fate=fate)))
    yield _steps_table("Each step of the analysis.", analysis.steps)


def _decoding_parts(analysis: SubjectAnalysis) -> Iterator[Part]:
    yield from _left_out(analysis.steps, "Decoding", NO_CHOICE.name)
    if not (analysis.scores and analysis.responses):
        return
    rows = [
        {
            "Decoded": TASK_TITLES[score.task],
            "From": FEATURE_TITLES[score.features],
            "Trials": score.trials,
            "Accuracy": f"{score.accuracy:.0%}",
            "Chance": f"{score.chance:.0%}",
            "Permuted: mean": f"{score.null_mean:.0%}",
            "Permuted: 95% below": f"{score.null_limit:.0%}",
            "p": p_text(score.p_value),
        }
        for score in analysis.scores
    ]
    yield Table(
        f"Balanced accuracy over {span_text(analysis.responses.erd_window_s)} from the onset. "
        "Where the start left a choice, permuted labels keep it. They then score above chance if "
        "the EEG shows the start or the target, and the p-value allows for that. Against rest, the "
        "response to the flash counts as part of the move.",
        pd.DataFrame(rows),
    )
    for score in analysis.scores:
        if score.features == "eog" and score.p_value < ALPHA:
            yield (
                f"{TASK_TITLES[score.task]}: the EOG alone decodes it (p = "
                f"{p_text(score.p_value)}), so eye movements may account for the EEG's score."
            )
    courses = pd.concat(
        [
            x.over_time.assign(task=x.task, features=x.features, chance=x.chance)
            for x in analysis.scores
        ]
    )
    caption = f"{OVER_TIME} Dots mark p < {ALPHA:g}, corrected for all times."
    yield statistics.decoding_chart(courses, caption)


def _group_decoding_parts(group: GroupAnalysis) -> Iterator[Part]:
    if group.scores.empty:
        yield "No subject has enough trials for a decoding score."
        return
    summary = group.decoding
    rows = {
        "Decoded": summary["task"].map(TASK_TITLES),
        "From": summary["features"].map(FEATURE_TITLES),
        "Subjects": summary["subjects"],
        "Mean accuracy": summary["accuracy"].map("{:.0%}".format),
        "Chance": summary["chance"].map("{:.0%}".format),
        f"Subjects with p < {ALPHA:g}": summary["significant_subjects"],
        "Group p": summary["p_value"].map(p_text).replace("", "too few subjects"),
    }
    yield Table(
        "Each subject is decoded alone, so these scores do not depend on the positions' names.",
        pd.DataFrame(rows),
    )
    yield score_chart(group.scores)
    caption = f"{OVER_TIME} {traces.BANDS_NOTE}"
    yield statistics.decoding_chart(group.decoding_over_time, caption)


def _steps_table(caption: str, steps: Sequence[Step]) -> Table:
    rows = [(step.name, "done" if step.done else "left out", step.text) for step in steps]
    return Table(caption, pd.DataFrame(rows, columns=["Step", "Outcome", "How, or why not"]))


def _left_out(steps: Sequence[Step], *prefixes: str) -> list[Part]:
    return [
        f"{x.name}: left out. {x.text}" for x in steps if not x.done and x.name.startswith(prefixes)
    ]


def _headed(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: name.replace("_", " ").capitalize())
