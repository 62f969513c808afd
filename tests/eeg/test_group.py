from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pollex.config.eeg import AnalysisSettings
from pollex.eeg import design, outputs, stats
from pollex.eeg.group import across_subjects, analyse_subjects
from pollex.eeg.pooling import not_pooled
from pollex.eeg.results import Estimate, GroupAnalysis
from pollex.errors import PollexError
from pollex.motion.results import Layout
from pollex.report.eeg import effect_parts, group_sections
from pollex.report.methods import dataset_methods
from pollex.report.page import write_page
from pollex.report.parts import Chart, Section, Table
from pollex.work import read_json, write_json
from tests.report.browsing import CUT_OFF

SETTINGS = AnalysisSettings(permutations=200)
TRIANGLE = np.array([[100.0, 300], [200, 180], [310, 290]])


def layout(names="ABC", naming="order", centres_px=TRIANGLE):
    count = len(names)
    return Layout(
        tuple(names), np.zeros((count, 3)), np.zeros((count, 3, 3)), centres_px[:count], naming
    )


def group_of(*analyses, settings=SETTINGS, people=None, failed=(), **layouts):
    named = {f"s{n}": analysis for n, analysis in enumerate(analyses)}
    layouts = {name: layouts.get(name, layout()) for name in named}
    return analyse_subjects(named, layouts, settings, people, failed)


def parts(group, subjects=()):
    sections = group_sections(group, subjects)
    return [*effect_parts(group), *(part for section in sections for part in section.content)]


def erd(responses, channel):
    return responses.metrics()["erd_percent"]["mu"][channel]


def test_no_subject_is_no_fault(tmp_path):
    write_json(tmp_path / "group.json", group_of())
    group = read_json(tmp_path / "group.json", GroupAnalysis)
    assert "No subject has EEG" in parts(group)[0] and group.metrics()["effects"] == []
    measured = outputs.single_trials({}, {}, {})
    assert measured.empty and outputs.subject_table([], measured, {}).empty


def test_one_subject_is_its_own_average_and_gets_no_test(subject):
    group = group_of(subject, replace(subject, responses=None, scores=()))
    assert erd(group.responses, "C3") == erd(subject.responses, "C3")
    assert group.subjects["in_averages"].tolist() == [True, False]
    assert not group.responses.tests
    assert any("Too few subjects: 1" in step.text for step in group.steps)
    assert group.decoding["p_value"].isna().all()
    assert all(len(part.data) for part in parts(group) if isinstance(part, Chart))


def test_a_left_hand_is_mirrored(subject):
    mirrored = group_of(replace(subject, hand="left")).responses
    assert erd(mirrored, "C4") == erd(subject.responses, "C3")
    assert erd(mirrored, "Cz") == erd(subject.responses, "Cz")
    maps, own = mirrored.averages["spectrogram"], subject.responses.averages["spectrogram"]
    assert np.array_equal(
        maps.mean[0, maps.channels.index("C4")], own.mean[0, own.channels.index("C3")]
    )


def test_a_few_electrodes_over_either_hands_area_meet_when_mirrored(simulated, analysed):
    raw, trials = simulated(4)
    right = analysed(raw.copy().pick(["C3", "Cz", "F3"]), trials)
    left = analysed(raw.pick(["C4", "Cz", "F4"]), trials, hand="left")
    group = group_of(left, left, right)
    assert group.responses.scalp.channels == ("C3", "Cz", "F3")
    assert group.subjects["in_averages"].all()


def test_a_channel_with_no_power_costs_the_group_no_other(subject):
    mu = subject.responses.averages["mu"]
    mean = np.where(np.equal(mu.channels, "Cz")[:, None], np.nan, mu.mean)
    averages = subject.responses.averages | {"mu": replace(mu, mean=mean)}
    group = group_of(replace(subject, responses=replace(subject.responses, averages=averages)))
    assert erd(group.responses, "Cz") is None
    assert erd(group.responses, "C3") == erd(subject.responses, "C3")


def test_the_failed_and_those_with_another_reference_stay_out_by_name(subject):
    mastoids = replace(subject, cleaning=replace(subject.cleaning, reference="M1 and M2"))
    filtered = replace(subject, responses=replace(subject.responses, slow_intact=False))
    group = group_of(mastoids, subject, subject, subject, filtered, failed=["s2"])
    summary = group.metrics()["group"]
    assert summary["subjects"] == ["s1", "s3"] == list(group.scores["subject"].unique())
    assert "M1 and M2" in summary["kept_out"]["s0"] and "failed" in summary["kept_out"]["s2"]
    assert "high-pass" in summary["kept_out"]["s4"]
    assert "s2, as its verdict is failed" in effect_parts(group)[-1]
    keeping = SETTINGS.model_copy(update={"keep_failed": ("s0",)})
    assert group_of(subject, settings=keeping, failed=["s0"]).subjects["in_averages"].all()


def test_a_small_class_stays_out_of_the_grand_average(subject):
    own = subject.responses.averages["movement"]
    least = int(own.counts.min()) + 1
    group = group_of(subject, settings=SETTINGS.model_copy(update={"min_class_trials": least}))
    kept = set(group.responses.averages["movement"].conditions)
    assert kept == {key for key, n in zip(own.conditions, own.counts, strict=True) if n >= least}


def test_different_caps_meet_on_the_commonest(subject, simulated, analysed):
    raw, trials = simulated(6, channels=24)
    lacks_c3 = analysed(raw.drop_channels(["C3"]), trials)
    three = analysed(*simulated(6, channels=3))
    group = group_of(subject, subject, lacks_c3, three)
    assert group.responses.scalp.channels == subject.responses.scalp.channels
    assert group.subjects["in_averages"].tolist() == [True, True, True, False]
    assert group.subjects["note"][2] == "1 of the channels interpolated"
    assert erd(group.responses, "C3") < -40
    small = group_of(analysed(*simulated(6, channels=8)), three)
    assert small.responses.scalp.channels == ("C3", "Cz", "C4")
    assert small.subjects["in_averages"].all()


@pytest.fixture(scope="module")
def study(subject):
    """Twelve subjects whose estimates share the first one's. Every second is a patient."""
    rng = np.random.default_rng(0)
    cz = subject.responses.scalp.channels.index("Cz")

    def noisy(estimate, patient):
        spread = 0.3 * abs(estimate.values).mean()
        values = estimate.values * (estimate.contrast != "move") + rng.normal(
            0, spread, estimate.values.shape
        )
        if patient and (estimate.contrast, estimate.measure) == ("baseline", "potential"):
            values[:, cz, 15:25] += 5
        eyes = {name: rng.normal(0, spread, own.shape) for name, own in estimate.eyes.items()}
        return replace(estimate, values=values, eyes=eyes)

    analyses = [
        replace(subject, estimates=tuple(noisy(each, n % 2) for each in subject.estimates))
        for n in range(12)
    ]
    people = {f"s{n}": {"group": ["control", "patient"][n % 2], "age": f"{n}"} for n in range(12)}
    settings = SETTINGS.model_copy(update={"between": ("group", "age")})
    return group_of(*analyses, settings=settings, people=people, s11=layout("XYZ", "labels"))


def test_what_the_subjects_share_and_what_parts_their_groups_is_found(study):
    found = {(x.contrast, x.measure): x for x in reversed(study.responses.effects)}
    assert {contrast for contrast, _ in found} == {"baseline", "target", "group"}
    assert found["target", "potential"].count == 11 and found["baseline", "mu"].count == 12
    between = found["group", "potential"]
    assert between.channel == "Cz" and between.span_s == (-0.4, -0.04)
    assert abs(between.size) == pytest.approx(5, abs=0.3) and "12 subjects" in between.text
    target = study.decoding.set_index(["task", "features"]).loc["target", "slow_potentials"]
    assert target["significant_subjects"] == 12 and target["p_value"] < 0.05
    course = study.decoding_over_time.query("task == 'target' and features == 'slow_potentials'")
    assert course.set_index("time_s").loc[0.5, "p_value"] < 0.05


def test_the_groups_page_counts_subjects_and_trials_and_lists_each_ones_tests(study, subject):
    shown = parts(study, [{"subject": "s0", **subject.metrics()}])
    drawn = {part.name: part for part in shown if isinstance(part, Chart)}
    keys = [panel.get_legend() for panel in drawn["eeg-potentials-by-class"].figure.axes]
    labels = [text.get_text() for key in keys if key for text in key.get_texts()]
    assert f"patient\n6 subjects, {6 * subject.fates['analysed'].sum()} trials" in labels
    tables = [part.rows for part in shown if isinstance(part, Table)]
    own = next(table for table in tables if "baseline" in table).iloc[0]
    assert own["target"].startswith("potential (p = 0.0") and own["move"] == "not significant"
    assert any("Permuted mean" in table and "Chance" not in table for table in tables)


def test_six_subjects_are_enough_for_a_claim(subject):
    claims = group_of(*[subject] * 6).responses.effects
    assert {"baseline", "target"} <= {effect.contrast for effect in claims}
    assert min(effect.p_value for effect in claims) == 1 / 32


def test_a_column_that_nobody_has_is_an_error(subject):
    with pytest.raises(PollexError, match=r"between names grop, but .* only group"):
        settings = AnalysisSettings(between=("grop",))
        group_of(subject, settings=settings, people={"s0": {"group": "x"}})
    lacking, settings = (
        replace(subject, unknown_columns=("cue",)),
        AnalysisSettings(contrasts=["cue"]),
    )
    assert group_of(lacking, subject, settings=settings).responses
    with pytest.raises(PollexError, match="contrasts names cue"):
        group_of(lacking, settings=settings)


def estimate(levels, means, rival="", first_level=0):
    weights = stats.orthonormal(np.eye(len(levels)) - 1 / len(levels)).T
    values, times_s = np.tensordot(weights, means, axes=1), np.arange(means.shape[2]) / 25
    return Estimate("cue", "potential", levels, weights, times_s, values, {}, 1, rival, first_level)


def test_each_subjects_own_quirks_are_no_effect_of_the_group():
    rng, found = np.random.default_rng(0), []
    for _ in range(100):
        means = 3 * rng.normal(size=(10, 3, 2, 1)) + rng.normal(size=(10, 3, 2, 20))
        question, _ = across_subjects({n: estimate(tuple("ABC"), x) for n, x in enumerate(means)})
        null = stats.largest_masses(question.design, question.values, np.array([[0, 1]]), SETTINGS)
        found.append(np.mean(null >= null[0]) < 0.05)
    assert np.mean(found) <= 0.1


def test_subjects_with_different_classes_give_the_true_differences():
    true = {"A": 1.0, "B": 4.0, "C": -2.0, "D": 50.0}
    estimates = {
        n: estimate(tuple(levels), np.array([true[x] + n for x in levels])[:, None, None])
        for n, levels in enumerate(["AB", "BC", "CA", "ABC", "ABD", "BC", "CB"])
    }
    question, _ = across_subjects(estimates)
    assert question.design.levels == ("A", "B", "C")
    size, _ = stats.estimate(question.design, np.array([1, 0, -1]), question.values)
    assert size.item() == pytest.approx(3)


def test_a_rival_keeps_a_subject_out_of_the_test_unless_it_is_counterbalanced():
    def tested(*kinds):
        means = np.random.default_rng(0).normal(size=(2, 1, 5))
        question, names = across_subjects(
            {n: estimate(("A", "B"), means, *kind) for n, kind in enumerate(kinds)}
        )
        return len(names), question.design.rival

    assert tested(*[["the start"]] * 7) == (7, "the start")
    assert tested(*[["the start"]] * 7, *[[""]] * 6) == (6, "")
    assert tested(*[[design.ORDER, 0]] * 8) == (8, design.ORDER)
    assert tested(*[[design.ORDER, 0], [design.ORDER, 1]] * 4) == (8, "")


@pytest.mark.parametrize("odd", [layout("PQ", "neutral"), layout("BAC"), layout("XYZ", "labels")])
def test_one_subject_with_other_names_stays_out_of_the_moves_alone(subject, odd):
    group = group_of(subject, subject, subject, s0=odd)
    assert group.subjects["pooled_by_move"].tolist() == [False, True, True]
    counts = group.responses.averages["movement"].subjects.tolist()
    assert counts[0] == 3 and set(counts[1:]) == {2}
    assert "The moves of s0" in group.metrics()["group"]["left_out"]


def test_the_tables_join_each_trial_to_its_participant_and_its_measures(subject):
    runs = np.repeat(["ses-1/run-1", "ses-2/run-1"], 30)
    fates = subject.fates.assign(run=runs, trial=np.tile(np.arange(30) + 1, 2), reaction_s=0.3)
    own = fates[["trial", "status", "reaction_s"]]
    trials = {("a", run): own[runs == run] for run in runs} | {("b", "run-1"): own[:2]}
    people = {"a": {"group": "patient", "status": "married"}, "b": {"hand": "left"}}
    table = outputs.single_trials(trials, {"a": replace(subject, fates=fates)}, people)
    assert list(table)[:6] == ["subject", "session", "run", "group", "participant_status", "hand"]
    assert table["hand"][[0, 60]].tolist() == ["right", "left"]
    assert table.loc[31, ["session", "run", "trial"]].tolist() == ["ses-2", "run-1", 2]
    np.testing.assert_array_equal(table["readiness_uv"][:60], subject.fates["readiness_uv"])
    assert table[60:][["group", "mu_db"]].isna().all(axis=None)
    counts = {"verdict": "good", "trials": {"total": 2, "by_status": {"ok": 2}}, "eeg": None}
    means = outputs.subject_table([{"subject": x, **counts} for x in "ab"], table, people)
    expected = subject.metrics()["readiness_uv"]["Cz"]
    assert means["readiness_uv"][0] == pytest.approx(expected, abs=0.01)
    assert means["group"][0] == "patient" and pd.isna(means["readiness_uv"][1])


def test_the_datasets_methods_merge_the_subjects():
    def own(name, count, more=""):
        text = f"C3 and 10-20 were used. Of 90 trials, {count} were ok.{more}"
        return {"subject": name, "methods": [text, "Software: x 1.2.", "A work (2001)."]}

    merged = dataset_methods([own("a", 88), own("b", 9, " It drifted."), own("c", 70)], None)
    assert merged[1:] == [
        "C3 and 10-20 were used. Of 90 trials, 9–88 were ok. It drifted [b].",
        "Software: x 1.2.",
        "A work (2001).",
    ]


@pytest.mark.parametrize(
    ("second", "hand", "reason"),
    [
        (layout(centres_px=TRIANGLE * 0.4 + [[50, 9], [55, 0], [50, 3]]), "right", None),
        (layout("AB", "labels"), "right", None),
        (layout("CBA"), "left", None),
        (layout(), "left", "not named as mirror images"),
        (layout(["left", "up", "right"], "labels"), "right", "same names"),
        (layout("ACB", "labels"), "right", "do not lie as their namesakes"),
        (layout(centres_px=TRIANGLE[:, ::-1]), "right", "do not lie as their namesakes"),
    ],
)
def test_pooling_by_move(second, hand, reason):
    layouts, hands = {"a": layout(), "b": second}, {"a": "right", "b": hand}
    reasons = not_pooled(layouts, hands, SETTINGS)
    assert len(reasons) == bool(reason) and all(reason in text for text in reasons.values())
    trusting = not_pooled(layouts, hands, AnalysisSettings(pool_moves="by_name"))
    assert bool(trusting) == (reason == "same names")


def test_the_groups_effects_and_tests_can_be_read_on_a_tablet(study, tab, tmp_path):
    sections = [Section("Summary", effect_parts(study)), *group_sections(study)]
    write_page(tmp_path / "report.html", "All subjects", sections, simulated=True)
    tab.set_viewport_size({"width": 768, "height": 1024})
    tab.goto((tmp_path / "report.html").as_uri())
    effects = study.responses.effects
    assert effects and all(effect.text in tab.inner_text("#summary") for effect in effects)
    assert tab.locator("#summary img").count() == len(effects)
    rows = tab.locator("#group-tests table").first.locator("tbody tr")
    assert rows.count() == len(study.responses.tests)
    assert tab.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert not tab.evaluate(CUT_OFF)
