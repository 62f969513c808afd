"""How often does pollex claim an effect that is not there?

usage: python benchmarks/eeg_null.py [--subjects 100] [--trials 90] [--seed 0] [--confounded]

Each simulated subject has chained moves, a random condition, and EEG that responds to nothing.
With --confounded the subject goes to and fro, is slower to one target and looks at it, and the EEG
shows the flash, the last move and a drift. Exits with 1 if over a tenth of the subjects, or their
group, claim an effect of a contrast.
"""

import argparse
import sys
import time

import mne
import numpy as np
import pandas as pd
from scipy import signal
from tqdm import tqdm

from pollex.config.eeg import AnalysisSettings, EpochSettings, RejectionSettings
from pollex.eeg.analysis import analyse_subject
from pollex.eeg.cleaning import clean_raw
from pollex.eeg.group import analyse_subjects
from pollex.eeg.results import BASELINE, SubjectAnalysis
from pollex.eeg.scalp import scalp_of
from pollex.eeg.stats import ALPHA
from pollex.motion.results import Layout
from pollex.simulate.scenario import Amplifier, Scenario
from pollex.simulate.subject import simulate_eeg

SETTINGS = AnalysisSettings(
    contrasts=("target", "move", "condition", "duration_s"),
    permutations=200,
    costly_permutations=50,
)
SILENT = Amplifier(sampling_hz=128, line_uv=0, readiness_uv=0, flash_response_uv=0, rhythm_drop=0)
MOST_FALSE_SHARE = 0.1
HABIT = 0.8  # the chance that a move goes back to where the last began


def with_habits(trials: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    steps = 1 + np.cumsum(rng.random(len(trials) + 1) < HABIT) % 2
    places = np.array(list("ABC"))[np.cumsum(steps) % 3]
    trials = trials.assign(from_position=places[:-1], to_position=places[1:])
    trials["move"] = trials["from_position"] + "-" + trials["to_position"]
    trials["previous_move"] = trials["move"].shift()
    trials[["eeg_onset_s", "reaction_s"]] += 0.06 * (places[1:, None] == "B")
    return trials


def confound(raw: mne.io.BaseRaw, trials: pd.DataFrame, rng: np.random.Generator) -> None:
    directions = scalp_of(raw.info).directions
    since_onset_s = raw.times - trials["eeg_onset_s"].to_numpy()[:, None]
    since_flash_s = raw.times - trials["eeg_pulse_s"].to_numpy()[:, None]

    def patch(*direction: float) -> np.ndarray:
        return np.exp(3 * (directions @ direction / np.linalg.norm(direction) - 1))

    def bumps(since_s: np.ndarray, centre_s: float, width_s: float) -> np.ndarray:
        return np.exp(-0.5 * ((since_s - centre_s) / width_s).clip(-9, 9) ** 2)

    side = trials["to_position"].map({"A": -1, "B": 0, "C": 1}).to_numpy()
    last = pd.factorize(trials["previous_move"])[0]
    drift = signal.lfilter([0.53], [1, -0.85], rng.normal(size=len(trials)))
    during = bumps(since_onset_s, 0.2, 0.15)
    sources_uv = [
        (patch(1, 1, -0.3) - patch(-1, 1, -0.3), 12 * side @ (abs(since_onset_s - 0.4) < 0.6)),
        (patch(0, -0.3, 1), 10 * bumps(since_flash_s, 0.34, 0.07).sum(axis=0)),
        (patch(0, 0, 1), 8 * (drift - drift.mean()) @ during),
        (patch(-0.7, 0, 0.7), 4 * (last - last.mean()) @ during),
    ]
    added_v = 1e-6 * sum(np.outer(*source) for source in sources_uv)
    raw.apply_function(lambda data: data + added_v, "eeg", channel_wise=False)


def analysed(seed: int, options: argparse.Namespace) -> SubjectAnalysis:
    raw, truth = simulate_eeg(Scenario(seed=seed, trials=options.trials, eeg=SILENT))
    rng = np.random.default_rng(seed)
    trials = truth.trials.assign(run="1", condition=rng.choice(["x", "y"], options.trials))
    if options.confounded:
        trials = with_habits(trials, rng)
        confound(raw, trials, rng)
    cleaned, record = clean_raw(raw.drop_channels("HEOG"))
    sections = EpochSettings(), RejectionSettings(), SETTINGS.model_copy(update={"seed": seed})
    return analyse_subject({"1": cleaned}, record, trials, *sections)


def errors(analysis: SubjectAnalysis) -> dict[str, bool]:
    claimed = {effect.contrast for effect in analysis.responses.effects}
    tests = [test for test in analysis.responses.tests if test.contrast != BASELINE]
    scores = [score for score in analysis.scores if score.features != "eog"]
    return {
        "an effect of a contrast": bool(claimed - {BASELINE}),
        "an effect against the baseline": BASELINE in claimed,
        "a contrast, if not corrected": any(x.uncorrected_p_value < ALPHA for x in tests),
        "a contrast, with the eyes left in": any(x.p_value_with_eyes < ALPHA for x in tests),
        "a decoding score (no claim)": any(score.p_value < ALPHA for score in scores),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--subjects", type=int, default=100)
    parser.add_argument("--trials", type=int, default=90)
    parser.add_argument("--seed", type=int, default=0, help="of the first subject")
    parser.add_argument("--confounded", action="store_true")
    options = parser.parse_args()
    mne.set_log_level("error")
    seeds = range(options.seed, options.seed + options.subjects)
    analyses = {str(n): analysed(n, options) for n in tqdm(seeds, "Subjects", disable=None)}
    counts = pd.DataFrame(map(errors, analyses.values())).sum()
    print(
        f"Of {options.subjects} simulated subjects, these have p < {ALPHA}:\n{counts.to_string()}"
    )

    places = np.array([[0.0, 0], [1, 1], [2, 0]])
    layout = Layout(tuple("ABC"), places, np.zeros((3, 2, 2)), places, "order")
    group = analyse_subjects(analyses, dict.fromkeys(analyses, layout), SETTINGS).responses
    print("The group claims:", *(effect.text for effect in group.effects), sep="\n")
    print(f"{time.process_time():.0f} s of CPU.")
    in_group = any(effect.contrast != BASELINE for effect in group.effects)
    return int(in_group or counts.iloc[0] > MOST_FALSE_SHARE * options.subjects)


if __name__ == "__main__":
    sys.exit(main())
