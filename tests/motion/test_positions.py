import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pollex.errors import PollexError
from pollex.motion.clusters import STRAY, find_clusters
from pollex.motion.labels import Label
from pollex.motion.positions import apply_model
from tests.motion.paths import NAMES, PLACES_MM, classified, recorded, visits

SEEDS = st.integers(0, 10_000)
CHAIN = np.array([0, 1, 2, 0, 2, 1, 0, 1, 2, 1, 0, 2])


def rests_at(chain, seed=0, places_mm=PLACES_MM, scatter_mm=0.8):
    return places_mm[chain] + np.random.default_rng(seed).normal(0, scatter_mm, (len(chain), 3))


def names_of(chain, names=NAMES):
    return [names[place] for place in chain]


def label(rest, position, weight=None):
    return Label(f"line {rest}", rest * 1.5 + 0.5, rest * 1.5 + 1.3, position, weight)


def same_grouping(member, chain):
    return len(set(zip(member, chain, strict=True))) == len(set(chain)) == len(set(member))


def same_but_for_one_stray(clusters, chain):
    placed = (clusters.member != STRAY) & ~clusters.doubtful
    return np.sum(~placed) <= 1 and same_grouping(clusters.member[placed], chain[placed])


@given(SEEDS, st.sampled_from([0.33, 1]), st.sampled_from(["none", "slow", "between runs", "jolt"]))
def test_clusters_follow_a_drifting_hand(seed, spread, drift):
    rng = np.random.default_rng(seed)
    chain, run = visits(48, rng), np.arange(48) // 24
    share = {
        "none": 0 * run,
        "slow": np.linspace(0, 1, 48),
        "between runs": run,
        "jolt": np.arange(48) > 11,
    }
    way_mm = 15 * Rotation.random(rng=rng).apply([1, 0, 0])
    rests_mm = rests_at(chain, seed, spread * PLACES_MM) + np.outer(share[drift], way_mm)
    assert same_but_for_one_stray(find_clusters(rests_mm, run, 3, 5.0), chain)


@given(SEEDS, st.sampled_from([0, 12]), st.sampled_from([0.5, 2.0]), st.integers(8, 60))
def test_two_positions_never_become_three(seed, drift_mm, scatter_mm, count):
    chain = np.arange(count) % 2
    rests_mm = rests_at(chain, seed, scatter_mm=scatter_mm) + np.outer(
        np.linspace(0, drift_mm, count), [0, 0, 1]
    )
    rests_mm[3] = PLACES_MM[:2].mean(axis=0)
    assert len(find_clusters(rests_mm, 0 * chain, 3, 5.0).centres) == 2


@given(SEEDS)
def test_a_seldom_position_is_found_and_a_far_rest_is_not_one(seed):
    chain = np.arange(80) % 2
    chain[[21, 66]] = 2
    rests_mm = rests_at(chain, seed)
    rests_mm[40] += 90
    member = find_clusters(rests_mm, 0 * chain, 3, 5.0).member
    assert member[40] == STRAY
    assert same_grouping(np.delete(member, 40), np.delete(chain, 40))


@given(SEEDS)
def test_moves_that_break_off_half_way_make_no_third_position(seed):
    chain = np.arange(40) % 2
    rests_mm = rests_at(chain, seed)
    rests_mm[[5, 17, 31]] += (PLACES_MM[0] - PLACES_MM[1]) / 2
    member = find_clusters(rests_mm, 0 * chain, 3, 5.0).member
    assert list(np.flatnonzero(member == STRAY)) == [5, 17, 31]


@given(SEEDS, st.integers(3, 27))
def test_a_jolt_makes_no_third_position(seed, at):
    chain = np.arange(30) % 2
    rests_mm = rests_at(chain, seed)
    rests_mm[at:] += [9, 0, 12]
    assert same_grouping(find_clusters(rests_mm, 0 * chain, 3, 5.0).member, chain)


@given(SEEDS)
def test_a_run_at_two_of_three_positions_in_a_line_stays_where_it_is(seed):
    chain = np.r_[CHAIN, CHAIN, 1 + np.arange(8) % 2]
    rests_mm = rests_at(chain, seed, np.outer([-15, 0, 15], [1, 0, 0]), 1.2)
    assert same_but_for_one_stray(find_clusters(rests_mm, np.arange(32) // 24, 3, 5.0), chain)


def test_a_rest_that_fits_either_side_of_a_jolt_gets_no_label():
    chain = np.r_[CHAIN, 1, 2, CHAIN]
    rests_mm = rests_at(chain)
    rests_mm[13:] += PLACES_MM[0] - PLACES_MM[2]  # so rest 13 lies where A used to
    training, (rests,) = classified([recorded(rests_mm)])
    assert list(rests["position"]) == [*names_of(chain[:13]), "", *names_of(chain[14:])]
    assert "hand_shifted" in [finding.kind for finding in training.layout.findings]


def test_where_the_hand_lies_before_and_after_the_task_is_no_position():
    aside_mm = rests_at(np.zeros(6, int)) + np.tile([[-45, 30, -10], [-80, 60, 0]], (3, 1))
    chain = np.arange(8) % 2 + 1
    run = recorded(np.vstack([aside_mm, rests_at(chain), aside_mm]), cued=slice(6, 13))
    _, (rests,) = classified([run])
    assert list(rests["position"]) == [""] * 6 + names_of(chain - 1, ("P1", "P2")) + [""] * 6


def test_the_message_blames_tracking_where_it_lost_the_marker():
    gaps_s = [(1.5 * rest, 1.5 * rest + 1.7) for rest in np.flatnonzero(CHAIN[:-1])]
    with pytest.raises(
        PollexError, match=r"Tracking lost the marker in \d\d% of the task in run-1"
    ):
        classified([recorded(rests_at(CHAIN), gaps_s=gaps_s)])
    with pytest.raises(PollexError, match="Tracking may follow the wrong spot"):
        classified([recorded(rests_at(0 * CHAIN, scatter_mm=0))])


def test_two_single_visits_make_no_position():
    with pytest.raises(PollexError, match="do not form 3 positions"):
        classified([recorded(rests_at(CHAIN[:4]))])


def test_one_label_for_each_position_serves_a_thumb_that_lands_widely():
    chain = np.tile(CHAIN, 3)
    labels = [label(n, NAMES[n]) for n in range(3)]
    _, (rests,) = classified([recorded(rests_at(chain, 1, scatter_mm=3))], {"run-1": labels})
    assert list(rests["position"]) == names_of(chain)
    assert rests["confidence"].min() > 0.5


def test_names_run_left_to_right_in_camera_one():
    _, (rests,) = classified([recorded(rests_at(CHAIN), view=(0, np.pi, 0))])
    assert list(rests["position"]) == names_of(2 - CHAIN)


def test_a_position_never_visited_gives_neutral_names():
    chain = 1 + np.arange(10) % 2
    training, (rests,) = classified([recorded(rests_at(chain))])
    assert training.layout.naming == "neutral"
    assert list(rests["position"]) == names_of(chain - 1, ("P1", "P2"))


def test_more_positions_than_names_is_an_error():
    places_mm = np.vstack([PLACES_MM, [0, 30, 10]])
    with pytest.raises(PollexError, match="do not form 3 positions"):
        classified([recorded(rests_at(np.tile([0, 1, 2, 3, 1, 0, 3, 2], 3), places_mm=places_mm))])


def test_labels_of_one_run_name_a_later_run_after_the_hand_has_shifted():
    runs = [recorded(rests_at(CHAIN)), recorded(rests_at(CHAIN, 1) + np.array([20, 0, 0]), "run-2")]
    labels = [label(0, "low"), label(1, "Up"), label(2, "far"), label(5, "up"), label(7, "up")]
    training, tables = classified(runs, {"run-1": labels})
    assert all(list(rests["position"]) == names_of(CHAIN, ("low", "up", "far")) for rests in tables)
    assert [finding.kind for finding in training.layout.findings] == ["hand_drift", "hand_shifted"]


def test_weights_become_memberships():
    labels = [label(n, NAMES[n]) for n in range(3)] + [label(3, "A", 0.6), label(3, "B", 0.2)]
    training, _ = classified([recorded(rests_at(CHAIN))], {"run-1": labels})
    examples = training.examples
    np.testing.assert_allclose(examples.memberships[examples.groups == 3][0], [0.75, 0.25, 0])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (Label("line 9", 4.0, 5.5, "A", None), "line 9: 4 to 5.5 s spans the move from 4.5"),
        (label(7, "A"), "line 7: this rest lies 3. mm from the other rests named A"),
        (label(6, "Aa"), "line 6: Aa lies at the same place as A"),
        (label(0, "B"), "says B where line 0 says A"),
        (Label("line 9", 5000, 6000, "A", None), "outside the video"),
    ],
)
def test_a_wrong_label_is_an_error(extra, message):
    labels = [*(label(n, NAMES[CHAIN[n]]) for n in range(6)), extra]
    with pytest.raises(PollexError, match=message):
        classified([recorded(rests_at(CHAIN))], {"run-1": labels})


def in_another_frame(turn, camera_moved_by=(0, 0, 0), scale=1.0):
    """A second run whose calibration has other axes."""
    frame = Rotation.from_rotvec(turn)
    view = (Rotation.from_rotvec(camera_moved_by) * frame.inv()).as_rotvec()
    return recorded(frame.apply(scale * rests_at(CHAIN, 1)) + 30, "run-2", view)


def test_runs_with_other_calibrations_are_registered():
    runs = [recorded(rests_at(CHAIN)), in_another_frame((0.3, 2.5, -1), (0.1, 0.1, 0))]
    _, tables = classified(runs)
    assert all(list(rests["position"]) == names_of(CHAIN) for rests in tables)


def test_an_ambiguous_registration_stops_unless_labels_decide():
    runs = [recorded(rests_at(CHAIN)), in_another_frame((1, 0, 0), (0, np.pi / 2, 0))]
    with pytest.raises(PollexError, match="match in more than one way"):
        classified(runs)
    labels = [label(n, NAMES[n]) for n in range(3)]
    _, tables = classified(runs, {"run-1": labels, "run-2": labels})
    assert list(tables[1]["position"]) == names_of(CHAIN)


def test_labels_register_a_run_too_short_for_clusters():
    frame = Rotation.from_rotvec((0.3, 2.5, -1))
    short = recorded(frame.apply(rests_at(CHAIN[:3], 1)), "run-2", frame.inv().as_rotvec())
    labels = [label(n, NAMES[n]) for n in range(3)]
    _, tables = classified([recorded(rests_at(CHAIN)), short], {"run-1": labels, "run-2": labels})
    assert tuple(tables[1]["position"]) == NAMES


def test_positions_in_a_line_register():
    line_mm, frame = np.outer([-15, 0, 15], [1, 0, 0]), Rotation.from_rotvec((0.3, 2.5, -1))
    second_mm = frame.apply(rests_at(CHAIN, 1, line_mm, 1.2))
    runs = [
        recorded(rests_at(CHAIN, 0, line_mm, 1.2)),
        recorded(second_mm, "run-2", frame.inv().as_rotvec()),
    ]
    assert list(classified(runs)[1][1]["position"]) == names_of(CHAIN)


def test_a_calibration_of_another_scale_does_not_register():
    with pytest.raises(PollexError, match="do not have the same shape"):
        classified([recorded(rests_at(CHAIN)), in_another_frame((1, 0, 0), scale=1.6)])


def test_a_model_applies_only_where_the_rests_fall_inside_its_classes():
    model = classified([recorded(rests_at(CHAIN))])[0].model
    assert apply_model([recorded(rests_at(CHAIN, 1))], model, "model.json").layout.naming == "model"
    shifted = recorded(rests_at(CHAIN, 1) + PLACES_MM[2] - PLACES_MM[0])
    with pytest.raises(PollexError, match="does not fit run-1"):
        apply_model([shifted], model, "model.json")
