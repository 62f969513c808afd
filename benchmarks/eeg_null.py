"""How often do the tests between classes find an effect that is not there?

usage: python benchmarks/eeg_null.py [--subjects 100] [--trials 60] [--seed 0]
       [--confounded] [--silent]

Each simulated subject has the protocol's chained moves, and epochs with every response to the
flash and the move, but none that depends on the target. With --confounded the EEG also shows
where the move starts, and drifts over the run. With --silent it does not respond at all, so that
the tests against rest are checked too. Exits with 1 if over a tenth of the subjects reach p < 0.05
in decoding the target or in the cluster test between targets.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

import mne
import numpy as np
import pandas as pd
from tqdm import tqdm

from pollex.config.eeg import AnalysisSettings, EpochSettings
from pollex.eeg import clusters, design, potentials
from pollex.eeg.analysis import analyse_trials
from pollex.eeg.epochs import cut_epochs
from pollex.eeg.results import ALPHA
from pollex.eeg.scalp import neighbours, scalp_of
from pollex.simulate.scenario import Amplifier, Scenario
from pollex.simulate.subject import simulate_eeg

SETTINGS = AnalysisSettings(permutations=200, costly_permutations=100)
HEADLINES = ("decoding target, slow_potentials", "clusters target, potential")
MOST_FALSE_SHARE = 0.1
START_EFFECT_V = 4e-6
DRIFT_V = 4e-6


def confound(raw: mne.io.BaseRaw, trials: pd.DataFrame, rng: np.random.Generator) -> None:
    """Add a wave after each onset that depends on the start, and wanders from trial to trial."""
    count = raw.info["nchan"]
    starts = pd.factorize(trials["from_position"])[0]
    sizes = START_EFFECT_V * rng.normal(size=(starts.max() + 1, count))[starts]
    sizes += DRIFT_V * rng.normal(size=sizes.shape).cumsum(axis=0) / np.sqrt(len(trials) / 6)
    waves = np.exp(
        -0.5 * ((raw.times - trials["eeg_onset_s"].to_numpy()[:, None] - 0.3) / 0.3) ** 2
    )
    raw.apply_function(lambda data: data + sizes.T @ waves, "all", channel_wise=False)


def free_shuffle_p(raw: mne.io.BaseRaw, trials: pd.DataFrame, rng: np.random.Generator) -> float:
    """The usual cluster test, which shuffles the targets among all trials."""
    epochs = cut_epochs({"run-1": raw}, trials, "eeg_onset_s", SETTINGS.test_window_s)
    rest = cut_epochs({"run-1": raw}, trials, "eeg_pulse_s", SETTINGS.baseline_s)
    baseline = potentials.baseline_uv(rest, SETTINGS.baseline_s)
    series = potentials.potentials(epochs, baseline, SETTINGS.smoothing_s)
    labels = pd.factorize(design.trial_table(epochs)["target"])[0]
    model = clusters.between_classes(series.values, labels, 0 * labels, SETTINGS.permutations, rng)
    pairs = neighbours(scalp_of(epochs.info))
    return clusters.cluster_test(model, pairs, series.times_s, ALPHA, "", "").p_value


def p_values(seed: int, options: argparse.Namespace) -> Iterator[tuple[str, float]]:
    amplifier = Amplifier(sampling_hz=128, line_uv=0, blinks_per_minute=0)
    if options.silent:
        amplifier = replace(amplifier, readiness_uv=0, flash_response_uv=0, rhythm_drop=0)
    raw, truth = simulate_eeg(Scenario(seed=seed, trials=options.trials, eeg=amplifier))
    trials, rng = truth.trials.assign(run="run-1"), np.random.default_rng(seed)
    if options.confounded:
        confound(raw, trials, rng)
    settings = SETTINGS.model_copy(update={"seed": seed})
    outcome = analyse_trials({"run-1": raw}, trials, EpochSettings(), settings)
    for score in outcome.scores:
        if options.silent or score.task != "move_vs_rest":
            yield f"decoding {score.task}, {score.features}", score.p_value
            at_any_time = score.over_time["p_value"].min()
            yield f"decoding {score.task} over time, {score.features}", at_any_time
    for test in outcome.responses.tests:
        if options.silent or test.contrast != "baseline":
            yield f"clusters {test.contrast}, {test.measure}", test.p_value
    yield (
        "for comparison: clusters target, potential, shuffled freely",
        free_shuffle_p(raw, trials, rng),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--subjects", type=int, default=100)
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0, help="of the first subject")
    parser.add_argument("--confounded", action="store_true")
    parser.add_argument("--silent", action="store_true")
    options = parser.parse_args()
    table = pd.DataFrame(
        dict(p_values(seed, options))
        for seed in tqdm(
            range(options.seed, options.seed + options.subjects), "Subjects", disable=None
        )
    )
    summary = pd.DataFrame(
        {"tested": table.count(), "p < 0.05": (table < ALPHA).sum(), "median p": table.median()}
    )
    print(summary.sort_index().round(2).to_string())
    print(f"Simulated subjects; {time.process_time():.0f} s of CPU.")
    headlines = summary.loc[list(HEADLINES)]
    return int((headlines["p < 0.05"] > MOST_FALSE_SHARE * headlines["tested"]).any())


if __name__ == "__main__":
    sys.exit(main())
