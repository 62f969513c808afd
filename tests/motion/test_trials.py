import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pollex.config.motion import TrialSettings
from pollex.errors import PollexError
from pollex.motion.corrections import apply_corrections, read_corrections
from pollex.motion.registration import Recorded
from pollex.motion.trials import cut_trials, move_names, tabulate
from pollex.sync.clock import Clock
from tests.motion.paths import (
    NAMES,
    PERIOD_S,
    PLACES_MM,
    camera,
    classified,
    observe,
    path_mm,
    timeline,
)

A, B, C = PLACES_MM
# Each pulse's moves as (delay_s, target), and the status and move that must come of them.
SCRIPT = [
    ([(0.4, B)], "ok", "A-B"),
    ([], "no_move", None),
    ([(-0.3, C)], "early", "B-C"),
    ([(0.3, A), (1.4, B)], "multiple", None),
    ([(0.4, C)], "tracking_lost", None),
    ([(0.4, (A + C) / 2)], "uncertain", None),
    ([(0.4, B)], "uncertain", None),
    ([(0.4, A), (3.8, C)], "ok", "B-A"),  # the second belongs to no pulse
    ([(0.4, B)], "ok", "C-B"),
    ([(0.4, A)], "timing_uncertain", None),
    ([], "tracking_lost", None),  # unseen for long enough to go there and back
    ([(0.4, C)], "ok", "A-C"),
    ([], "tracking_lost", None),  # the video ends
]
PULSE_S = 2 + 6.0 * np.arange(len(SCRIPT))
GAPS_S = [(8.2, 8.9), (26.3, 26.7), (62.2, 64.5)]
CLOCK = Clock(np.array([[5.0, 100.0, -5.0, 1.0]]))
TIMELINE = timeline(
    PULSE_S,
    uncertain_s=np.array([[56.2, 56.9]]),
    eeg={"eeg.edf": CLOCK},
    trigger=np.array(["", *"777777777779"]),
)


@pytest.fixture(scope="module")
def run():
    time_s = np.arange(0, PULSE_S[-1] + 0.3, PERIOD_S)
    moves = [
        (p + delay, to) for p, row in zip(PULSE_S, SCRIPT, strict=True) for delay, to in row[0]
    ]
    steps = np.diff([A, *(to for _, to in moves)], axis=0)
    strokes = [(start, 0.35, step) for (start, _), step in zip(moves, steps, strict=True)]
    motion = observe(time_s, path_mm(time_s, A, strokes), GAPS_S, pulse_s=PULSE_S)
    return motion, classified([Recorded("run-1", motion, camera())])[1][0]


@pytest.fixture
def table(run, tmp_path):
    def corrected(*rows):
        path = tmp_path / "corrections.csv"
        path.write_text(
            "\n".join(
                ["pulse_s,action,value,reason,recording,previous_pulse_s,next_pulse_s", *rows]
            )
        )
        trials = cut_trials(*run, TIMELINE, TrialSettings())
        trials = apply_corrections(trials, read_corrections(path, "s/r"), NAMES)
        return tabulate(trials, *run, TIMELINE, NAMES, TrialSettings()).table.set_index("trial")

    return corrected


def test_each_pulse_gets_its_status_and_no_guessed_label(table):
    trials = table()
    assert list(trials["status"]) == [status for _, status, _ in SCRIPT]
    assert [None if pd.isna(move) else move for move in trials["move"]] == [r[2] for r in SCRIPT]
    assert trials.loc[[5, 10], ["onset_s", "eeg_onset_s", "to_position"]].isna().all(axis=None)
    assert trials.loc[6, "confidence"] < 0.5 < 0.9 < trials.loc[1, "confidence"]


def test_times_outside_the_eeg_or_in_doubt_are_empty(table):
    trials = table()
    assert list(trials.index[trials["eeg_pulse_s"].isna()]) == [1, 10]
    assert trials.loc[9, "eeg_onset_s"] == pytest.approx(trials.loc[9, "onset_s"] - 5)


def test_a_stray_move_shows_in_the_next_trials_rest(table):
    trial = table().loc[9]
    assert trial["previous_move"] == "A-C"
    assert trial["rest_before_s"] == pytest.approx(2.31, abs=0.02)


def test_a_rest_counts_only_from_the_end_of_a_gap_that_hid_a_trial(table):
    trial = table().loc[12]
    assert pd.isna(trial["previous_move"])
    assert trial["rest_before_s"] == pytest.approx(trial["onset_s"] - GAPS_S[-1][1], abs=0.03)


def test_a_move_and_its_return_within_one_gap_are_both_lost():
    time_s, pulse_s = np.arange(0, 30, PERIOD_S), np.array([2.0, 8, 14, 20, 26])
    steps = np.diff([A, B, A, B, A, B], axis=0)
    strokes = [(pulse + 0.3, 0.35, step) for pulse, step in zip(pulse_s, steps, strict=True)]
    motion = observe(time_s, path_mm(time_s, A, strokes), [(13, 20.8)], pulse_s=pulse_s)
    rests = classified([Recorded("run-1", motion, camera())])[1][0]
    trials = cut_trials(motion, rests, timeline(pulse_s), TrialSettings())
    statuses = [trial.status(TrialSettings()) for trial in trials]
    assert statuses == ["ok", "ok", "tracking_lost", "tracking_lost", "ok"]


def test_corrections_change_the_status_and_are_marked(table):
    trials = table(
        "2.3,Exclude,,sneezed,s/r",
        "14.01234,onset,14.25,,s/r,8.01234,20.01234",
        "26,onset,26.45,seen in the clip",
        "26,relabel,b - c,",
        "32,relabel,A,",
    )
    assert list(trials.loc[[1, 3, 5, 6], "status"]) == ["excluded", "ok", "ok", "ok"]
    assert list(trials.loc[[5, 6], "move"]) == ["B-C", "C-A"]
    assert list(trials["corrected"].dropna()) == ["exclude", "onset", "onset+relabel", "relabel"]
    assert trials.loc[1, "reason"] == "sneezed"
    assert tuple(trials.loc[3, ["reaction_s", "eeg_onset_s"]]) == pytest.approx((0.25, 9.25))
    assert trials.loc[7, "previous_move"] == "C-A"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["5,exclude,,"], "line 2: no pulse lies within 0.5 s of 5 s"),
        (["2,exclude,,,s/other"], "was made for s/other"),
        (["8.2,exclude,,,,2.2,14.2"], "made for a video with a pulse at 2.20 s"),
        (["2,exclude,,,,,7.1"], "made for a video with a pulse at 7.10 s"),
        (["2,exclude,,,,0.5,8"], "If the tape was captured again"),
        (["8.20000,exclude,,,s/r"], "made for a video with a pulse at 8.20 s"),
        (["2,exlude,,"], "Did you mean exclude"),
        (["2,relabel,A-D,"], "does not name one move"),
        (["2,relabel,A,"], "does not name one move"),
        (["8,onset,0.35,"], "must lie from 7.00 to 11.00 s"),
        (["2,onset,,"], "value is empty"),
        (["2,relabel,C,", "2.1,relabel,B,"], "line 3 contradicts"),
    ],
)
def test_a_correction_that_cannot_hold_is_an_error(table, rows, message):
    with pytest.raises(PollexError, match=message):
        table(*rows)


def test_moves_between_positions_with_hyphens_have_names_of_their_own(run, tmp_path):
    assert move_names(["up-left", "down"])["up-left", "down"] == "up-left-down"
    assert move_names(["up", "left", "up-left"])["up", "left"] == "up to left"
    names = ("up", "up-left", "left-up")
    motion, rests = run[0], classified([Recorded("run-1", run[0])], names=names)[1][0]
    path = tmp_path / "corrections.csv"
    path.write_text("pulse_s,action,value\n2,relabel,up-left to up\n68,relabel,left-up\n")
    trials = cut_trials(motion, rests, TIMELINE, TrialSettings())
    trials = apply_corrections(trials, read_corrections(path, ""), names)
    moves = tabulate(trials, motion, rests, TIMELINE, names, TrialSettings()).table["move"]
    assert list(moves[[0, 11]]) == ["up-left to up", "up to left-up"]


@given(st.lists(st.text("ab- ", min_size=1, max_size=4), min_size=2, max_size=5, unique=True))
def test_no_name_means_two_moves_or_a_move_and_a_position(positions):
    names = [*move_names(positions).values(), *positions]
    assert len(set(names)) == len(positions) ** 2
