import mne
import numpy as np
import pandas as pd
import pytest

from pollex.config.eeg import AnalysisSettings, CleaningSettings, EpochSettings, RejectionSettings
from pollex.eeg.results import SubjectAnalysis
from pollex.motion.results import Trials
from pollex.report.style import report_style
from pollex.simulate.scenario import Amplifier, Scenario
from pollex.simulate.subject import simulate_eeg
from pollex.stages.analysis import analyse
from pollex.stages.cleaning import clean
from pollex.stages.store import load
from pollex.work import write_json

QUICK = AnalysisSettings(permutations=200, costly_permutations=40)


@pytest.fixture(scope="session")
def simulated():
    """A recording and its true trials."""

    def make(trials=12, seed=0, **amplifier):
        amplifier = Amplifier(**{"sampling_hz": 128, **amplifier})
        raw, truth = simulate_eeg(Scenario(seed=seed, trials=trials, margin_s=4.0, eeg=amplifier))
        return raw, truth.trials.assign(run="run-1")

    return make


@pytest.fixture(scope="session")
def analysed(tmp_path_factory):
    """Run the cleaning and analysis stages on one recording."""

    def run(raw, table, hand="right", settings=QUICK):
        folder = tmp_path_factory.mktemp("subject")
        raw.save(folder / "eeg-raw.fif", verbose="error")
        write_json(
            folder / "trials.json", Trials(table.drop(columns="run"), pd.DataFrame(), np.empty(0))
        )
        files = {"run-1": folder / "eeg-raw.fif"}
        clean(eeg_files=files, cleaning=CleaningSettings(), cleaned_dir=folder / "cleaned")
        analyse(
            runs=["run-1"],
            cleaned_dir=folder / "cleaned",
            trials_files=[folder / "trials.json"],
            hand=hand,
            epochs=EpochSettings(),
            rejection=RejectionSettings(),
            analysis=settings,
            analysis_file=folder / "analysis.npz",
        )
        return load(folder / "analysis.npz", SubjectAnalysis)

    return run


@pytest.fixture(scope="session")
def subject(simulated, analysed):
    """Sixty trials of a right thumb, whose EEG tells the target."""
    return analysed(*simulated(60, target_effect_uv=14))


@pytest.fixture(scope="session")
def chain():
    """A table of chained moves between three positions."""

    def make(count, rng):
        places = np.array(list("ABC"))[np.cumsum(rng.integers(1, 3, count + 1)) % 3]
        return pd.DataFrame({"run": "1", "source": places[:-1], "target": places[1:]}, dtype=object)

    return make


@pytest.fixture(autouse=True)
def as_in_the_workflow():
    with mne.use_log_level("error"), report_style():
        yield
