import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pollex.errors import PollexError
from pollex.motion.log import join_log
from pollex.motion.results import Trials

COUNT = 24
WORDS = [f"word{n}" for n in range(COUNT)]


def flashes(seed=0):
    return 9 + np.cumsum(np.random.default_rng(seed).uniform(5, 7, COUNT))


PULSE_S = flashes()
SHOWN_S = 40 + PULSE_S * (1 + 6e-5) + np.random.default_rng(1).normal(0, 0.002, COUNT)


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    def join(log, pulse_s=PULSE_S, **saving):
        path = tmp_path_factory.getbasetemp() / "log.csv"
        pd.DataFrame(log).to_csv(path, index=False, **saving)
        table = pd.DataFrame({"trial": np.arange(COUNT) + 1, "pulse_s": pulse_s})
        return join_log(Trials(table, pd.DataFrame(), np.empty(0)), path)

    return join


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(0, 4), st.sets(st.integers(0, COUNT - 1), max_size=4))
def test_practice_rows_and_missing_rows_do_no_harm(joined, seed, practice, missing):
    pulse_s = flashes(seed)
    log = pd.DataFrame({"word": WORDS, "flash.started": 50 + pulse_s}).drop(missing)
    before = pd.DataFrame({"word": "practice", "flash.started": flashes(seed + 1)[:practice]})
    trials = joined(pd.concat([before, log]), pulse_s)
    expected = ["" if n in missing else word for n, word in enumerate(WORDS)]
    assert list(trials.table["word"].fillna("")) == expected
    assert ("log_incomplete" in [finding.kind for finding in trials.findings]) == bool(missing)


@pytest.mark.parametrize(
    "times",
    [
        (1000 * SHOWN_S).round(),
        1.7e9 + SHOWN_S,
        (pd.Timestamp("2024-03-01 13:58") + pd.to_timedelta(SHOWN_S, "s")).round("ms"),
        (pd.Timestamp("2024-03-01 13:58") + pd.to_timedelta(SHOWN_S, "s")).strftime("%H:%M:%S.%f"),
        np.where(np.arange(COUNT) < 12, SHOWN_S, SHOWN_S - 110),
    ],
    ids=["ms", "unix", "dated", "time of day", "a clock that starts afresh"],
)
def test_times_may_come_in_any_form(joined, times):
    table = joined(pd.DataFrame({"word": WORDS, "t": times}).iloc[1:], sep=";", decimal=",").table
    assert list(table["word"].fillna("")) == ["", *WORDS[1:]]


def test_a_start_that_follows_the_last_flash_does_not_shift_the_rows(joined):
    start_s = np.r_[SHOWN_S[0] - 3, SHOWN_S[:-1] + 3]
    for name in ("flash.started", "t"):
        table = joined({"trial.started": start_s, name: SHOWN_S, "word": WORDS}).table
        assert list(table["word"]) == WORDS
    with pytest.raises(PollexError, match=r"other trials by trial\.started than by their order"):
        joined({"trial.started": start_s, "word": WORDS})


def test_without_times_the_order_serves_only_if_the_counts_agree(joined):
    assert list(joined({"n": range(COUNT), "word": WORDS}).table["word"]) == WORDS
    pressed_s = SHOWN_S + np.random.default_rng(0).uniform(0.2, 0.7, COUNT)
    assert list(joined({"word": WORDS, "key_s": pressed_s}).table["word"]) == WORDS
    with pytest.raises(PollexError, match="23 rows for 24 trials"):
        joined({"word": WORDS[1:]})


def test_the_log_of_another_run_is_refused_though_it_has_as_many_rows(joined):
    with pytest.raises(PollexError, match=r"its times \(flash_s\) do not follow the flashes"):
        joined({"word": WORDS, "flash_s": flashes(5)})


def test_columns_keep_their_types_and_name_nobody(joined):
    log = {"trial": range(COUNT), "rt": 0.25, "participant": "Secretname", "word": WORDS}
    trials = joined(log | {"expStart": "2024-03-01 13h58.02.123 +0100"})
    assert list(trials.table) == ["trial", "pulse_s", "log_trial", "rt", "word"]
    assert trials.table.iloc[1].tolist()[2:] == [1, 0.25, "word1"]
    assert trials.table["log_trial"].dtype == "Int64"
    assert "identify someone: participant, expStart" in trials.findings[0].message


def test_one_text_in_every_row_may_be_a_name_unless_it_is_the_task_s(tmp_path):
    log = {"vp": "Secretname", "block": "first", "tempo_name": "slow", "word": WORDS}
    log["picture"] = [rf"C:\Users\Secretname\{word}.png" for word in WORDS]
    pd.DataFrame(log).to_csv(tmp_path / "log.csv", index=False)
    trials = Trials(pd.DataFrame({"trial": range(COUNT), "pulse_s": PULSE_S}), None, None)
    table = join_log(trials, tmp_path / "log.csv", wanted=["tempo_name"]).table
    assert table.iloc[1].tolist()[2:] == ["first", "slow", "word1", "…/word1.png"]
