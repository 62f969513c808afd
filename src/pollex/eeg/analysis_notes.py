"""What the analyses did, in sentences that can stand in a paper's methods."""

from collections.abc import Iterator, Sequence

import pandas as pd

from pollex.config.eeg import AnalysisSettings
from pollex.eeg import design
from pollex.eeg.results import BANDS, NO_CHOICE, ClusterTest, Scalp, Score, Step, span_text
from pollex.eeg.rhythms import Rhythms

TEST_NAMES = {
    "baseline": "Cluster test against the baseline",
    "target": "Cluster test between targets",
    "move": "Cluster test between moves",
}
DECODING_NAMES = {
    "move_vs_rest": "Decoding of move against rest",
    "target": "Decoding of the target",
    "move": "Decoding of the move",
}
SEPARATION = Step(
    "Separating flash and move",
    True,
    "The overlapping responses to the flash and to the move were separated by linear regression.",
)


def potentials_step(trials: int, settings: AnalysisSettings) -> Step:
    return Step(
        "Potentials",
        True,
        f"The analyses used the {trials} clean trials whose baseline, "
        f"{span_text(settings.baseline_s)} from the flash, began after at least "
        f"{settings.settle_s:g} s of rest. Potentials were taken from that baseline and smoothed "
        f"with a Gaussian (SD {1000 * settings.smoothing_s:g} ms; 8 ms around the flash).",
    )


def rhythm_steps(power: Rhythms, settings: AnalysisSettings) -> Iterator[Step]:
    bands = dict(zip(BANDS, (settings.mu_hz, settings.beta_hz), strict=True))
    named = [
        f"{name} {low}–{high} Hz" for name, (low, high) in bands.items() if name in power.changes
    ]
    yield Step(
        "Rhythms",
        True,
        f"Power was measured{' on the surface Laplacian' * power.laplacian} with Morlet wavelets "
        f"of f/2 cycles ({', '.join(named)}), averaged over trials, and then given as the "
        "change from the baseline.",
    )
    for name in bands:
        if name not in power.changes:
            yield Step(f"The {name} band", False, "The sampling rate is too low for it.")


def cluster_text(units: str, scalp: Scalp, settings: AnalysisSettings) -> str:
    return (
        f"Cluster-mass permutation tests across {units} covered "
        f"{'neighbouring channels and' if scalp.placed else 'each channel alone over'} "
        f"{span_text(settings.test_window_s)} (cluster-forming p < "
        f"{settings.cluster_threshold_p:g}, {settings.permutations} permutations)."
    )


def inference_steps(
    tests: Sequence[ClusterTest],
    scores: Sequence[Score],
    trials: pd.DataFrame,
    scalp: Scalp,
    settings: AnalysisSettings,
) -> Iterator[Step]:
    if tests:
        yield Step("Cluster tests", True, cluster_text("trials", scalp, settings))
    if scores:
        yield _decoding_step(trials, settings)
        if not any(score.features == "band_power" for score in scores):
            yield Step("Decoding from band power", False, "The sampling rate is too low for it.")
        if not any(score.features == "eog" for score in scores):
            yield Step("Decoding from the EOG", False, "The recording has no usable EOG channel.")
    tasks = [task for task in ("target", "move") if any(score.task == task for score in scores)]
    if classes := [design.classes(trials, task, settings) for task in tasks]:
        yield _null_step(classes)
        if not classes[0].given_start:
            yield NO_CHOICE


def _decoding_step(trials: pd.DataFrame, settings: AnalysisSettings) -> Step:
    folds = design.folds(trials["run"], settings.folds)
    by_run = pd.Series(folds).groupby(trials["run"]).nunique().max() == 1
    return Step(
        "Decoding",
        True,
        f"Single trials ({span_text(settings.move_window_s)}) were decoded by shrinkage LDA from "
        "spatially whitened slow potentials in 0.25 s bins "
        f"({settings.permutations} permutations) and from the log power of common spatial "
        f"patterns ({settings.costly_permutations} permutations), "
        f"fitted within each of {folds.max() + 1} folds of "
        f"{'whole runs' if by_run else 'consecutive trials'} and scored by balanced accuracy.",
    )


def _null_step(classes: list[design.Classes]) -> Step:
    text = "Between classes, labels were permuted among "
    if classes[0].given_start:
        text += (
            "trials of the same run and start: in cluster tests within stretches of about "
            f"{design.NEARBY_TRIALS} such trials, and in decoding within a fold."
        )
    else:
        text += "consecutive trials: the start left no choice, so it may explain their effects."
    if rare := ", ".join(name for each in classes for name in each.set_aside):
        text += f" Too rare to test: {rare}."
    return Step("Permutations", True, text)
