import io
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from pollex.config.eeg import AnalysisSettings
from pollex.eeg.group import analyse_subjects, compare_subjects
from pollex.eeg.layouts import decide_pooling
from pollex.eeg.results import Averages, Condition, GroupAnalysis, Scalp
from pollex.motion.results import Layout
from pollex.report.eeg import group_sections
from pollex.report.parts import Chart
from pollex.stages.analysis import analyse_group
from pollex.stages.store import load

SETTINGS = AnalysisSettings(permutations=200)
TRIANGLE = np.array([[100.0, 300], [200, 180], [310, 290]])


def layout(names="ABC", naming="order", centres_px=TRIANGLE):
    count = len(names)
    return Layout(
        tuple(names), np.zeros((count, 3)), np.zeros((count, 3, 3)), centres_px[:count], naming
    )


def group_of(*analyses, **layouts):
    named = {f"s{n}": analysis for n, analysis in enumerate(analyses)}
    return analyse_subjects(named, {name: layouts.get(name, layout()) for name in named}, SETTINGS)


def erd(responses, channel):
    return responses.metrics()["erd_percent"]["mu"][channel]


def test_no_subject_is_no_fault(tmp_path):
    file = tmp_path / "group.npz"
    analyse_group(
        subjects=[], analysis_files=[], layout_files=[], analysis=SETTINGS, group_file=file
    )
    assert "No subject has EEG" in group_sections(load(file, GroupAnalysis))[0].content[0]


def test_one_subject_is_its_own_average_and_gets_no_test(subject):
    group = group_of(subject, replace(subject, responses=None, scores=()))
    assert erd(group.responses, "C3") == erd(subject.responses, "C3")
    assert group.subjects["in_averages"].tolist() == [True, False]
    assert not group.responses.tests
    assert any("Too few subjects: 1" in step.text for step in group.steps)
    assert group.decoding["p_value"].isna().all()
    parts = [part for section in group_sections(group) for part in section.content]
    assert all(len(part.data) for part in parts if isinstance(part, Chart))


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


def test_mixed_references_are_named(subject):
    mastoids = replace(subject, cleaning=replace(subject.cleaning, reference="M1 and M2"))
    texts = [step.text for step in group_of(subject, mastoids).steps if not step.done]
    assert any("the average in s0; M1 and M2 in s1" in text for text in texts)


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


def test_an_effect_that_all_subjects_share_is_found(subject):
    rng = np.random.default_rng(0)

    def noisy(averages):
        noise = rng.normal(0, averages.mean[0].std(), averages.mean.shape).astype(np.float32)
        return replace(averages, mean=averages.mean + noise)

    def copy():
        averages = {kind: noisy(each) for kind, each in subject.responses.averages.items()}
        return replace(subject, responses=replace(subject.responses, averages=averages))

    group = group_of(*(copy() for _ in range(10)))
    p_values = {(test.contrast, test.measure): test.p_value for test in group.responses.tests}
    assert p_values["baseline", "mu"] < 0.05
    assert p_values["target", "potential"] < 0.05 and p_values["move", "potential"] < 0.05
    target = group.decoding.set_index(["task", "features"]).loc["target", "slow_potentials"]
    assert target["significant_subjects"] == 10 and target["p_value"] < 0.05


def test_a_shared_start_effect_and_each_subjects_own_quirks_are_no_target_effect():
    rng = np.random.default_rng(0)
    sources, targets = np.array(list(permutations(range(3), 2))).T
    moves = tuple(Condition("ABC"[a], "ABC"[b]) for a, b in zip(sources, targets, strict=True))
    scalp = Scalp(("C3", "Cz"), np.full((2, 3), np.nan))

    def p_value():
        by_start = 3 * rng.normal(size=(3, 2, 1))[sources]
        subjects = {}
        for name in "abcdefghij":
            mean = by_start + rng.normal(size=(3, 2, 1))[targets] + rng.normal(size=(6, 2, 20))
            subjects[name] = Averages(moves, np.ones(6), scalp.channels, np.arange(20) / 50, mean)
        return compare_subjects(subjects, scalp, "potential", "target", SETTINGS).p_value

    assert np.mean([p_value() < 0.05 for _ in range(100)]) <= 0.1


def test_a_subject_who_had_no_choice_does_not_count_in_a_test_given_the_start():
    rng = np.random.default_rng(0)
    scalp = Scalp(("Cz",), np.full((1, 3), np.nan))

    def averages(names):
        moves = tuple(Condition(*move) for move in permutations(names, 2))
        mean = rng.normal(size=(len(moves), 1, 20))
        return Averages(moves, np.ones(len(moves)), scalp.channels, np.arange(20) / 50, mean)

    two = {f"two-{n}": averages("AB") for n in range(7)}
    three = {f"three-{n}": averages("ABC") for n in range(6)}
    assert compare_subjects(two, scalp, "potential", "move", SETTINGS).count == 7
    assert compare_subjects(two | three, scalp, "potential", "move", SETTINGS).count == 6


def test_neutral_names_stay_out_of_the_moves_but_not_of_the_average(subject):
    group = group_of(subject, subject, subject, s2=layout("PQ", "neutral"))
    assert group.responses.averages["movement"].counts.tolist() == [3] + [2] * 9


def test_ambiguous_names_stop_the_pooling_and_the_report_says_why(subject):
    group = group_of(subject, subject, s1=layout("BAC"))
    assert [key.label for key in group.responses.averages["movement"].conditions] == ["all moves"]
    parts = [part for section in group_sections(group) for part in section.content]
    assert "do not lie as their namesakes" in parts[0].rows.to_string()
    drawn = {part.name: part for part in parts if isinstance(part, Chart)}
    drawn["eeg-layouts"].figure.savefig(io.BytesIO(), format="svg")
    assert drawn["eeg-layouts"].data["subject"].nunique() == 2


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
    pooling = decide_pooling(layouts, hands, SETTINGS)
    assert pooling.subjects == (() if reason else ("a", "b"))
    assert (reason or "were pooled") in pooling.step.text
    trusting = decide_pooling(layouts, hands, AnalysisSettings(pool_moves="by_name"))
    assert trusting.step.done == (reason != "same names")
