import mne
import numpy as np
import pandas as pd
import pytest

from pollex.config.eeg import AnalysisSettings, EpochSettings, RejectionSettings
from pollex.eeg.analysis import analyse_subject
from pollex.eeg.cleaning import clean_raw
from pollex.report.style import report_style
from pollex.simulate.scenario import Amplifier, Scenario
from pollex.simulate.subject import simulate_eeg

QUICK = AnalysisSettings(permutations=200, costly_permutations=40)


@pytest.fixture(scope="session")
def simulated():
    """A recording and its true trials."""

    def make(trials=12, seed=0, timing=(), **amplifier):
        amplifier = Amplifier(**{"sampling_hz": 128, **amplifier})
        scenario = Scenario(seed=seed, trials=trials, margin_s=4.0, eeg=amplifier, **dict(timing))
        raw, truth = simulate_eeg(scenario)
        return raw, truth.trials.assign(run="run-1")

    return make


@pytest.fixture(scope="session")
def analysed():
    """Clean and analyse one recording."""

    def run(raw, table, hand="right", settings=QUICK):
        with mne.use_log_level("error"):
            cleaned, record = clean_raw(raw)
            sections = EpochSettings(), RejectionSettings(), settings
            return analyse_subject({"run-1": cleaned}, record, table.assign(hand=hand), *sections)

    return run


@pytest.fixture(scope="session")
def subject(simulated, analysed):
    """Sixty trials of a right thumb, whose EEG tells the target."""
    return analysed(*simulated(60, target_effect_uv=14))


@pytest.fixture(scope="session")
def chain():
    """A table of moves between three positions. `habit` is the chance of going back."""

    def make(count, rng, habit=0.5):
        steps = 1 + np.cumsum(rng.random(count + 1) < habit) % 2
        places = pd.Series(np.array(list("ABC"))[np.cumsum(steps) % 3], dtype="str")
        table = pd.DataFrame({"run": "1", "from_position": places.shift(), "target": places})[1:]
        move = table["from_position"] + "-" + table["target"]
        return table.assign(move=move, previous_move=move.shift()).reset_index(drop=True)

    return make


@pytest.fixture(autouse=True)
def as_in_the_workflow():
    with mne.use_log_level("error"), report_style():
        yield
