"""What the analyses did and left out, in sentences that can stand in a paper's methods."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd

from pollex.config.eeg import AnalysisSettings
from pollex.eeg import design, potentials, rhythms
from pollex.eeg.record import Step
from pollex.eeg.results import BANDS, BASELINE, ClusterTest, Score, span_text
from pollex.eeg.scalp import Scalp
from pollex.eeg.stats import ALPHA, Design

REFERENCES = {
    "Coles, 1989": "Coles MGH (1989). Modern mind-brain reading: psychophysiology, physiology, "
    "and cognition. Psychophysiology 26, 251–269.",
    "Kayser and Tenke, 2015": "Kayser J, Tenke CE (2015). On the benefits of using surface "
    "Laplacian (current source density) methodology in electrophysiology. International Journal "
    "of Psychophysiology 97, 171–173.",
    "Koles et al., 1990": "Koles ZJ, Lazar MS, Zhou SZ (1990). Spatial patterns underlying "
    "population differences in the background EEG. Brain Topography 2, 275–284.",
    "Ledoit and Wolf, 2004": "Ledoit O, Wolf M (2004). A well-conditioned estimator for "
    "large-dimensional covariance matrices. Journal of Multivariate Analysis 88, 365–411.",
    "Maris and Oostenveld, 2007": "Maris E, Oostenveld R (2007). Nonparametric statistical testing "
    "of EEG- and MEG-data. Journal of Neuroscience Methods 164, 177–190.",
    "Pfurtscheller and Lopes da Silva, 1999": "Pfurtscheller G, Lopes da Silva FH (1999). "
    "Event-related EEG/MEG synchronization and desynchronization: basic principles. Clinical "
    "Neurophysiology 110, 1842–1857.",
    "Smith and Kutas, 2015": "Smith NJ, Kutas M (2015). Regression-based estimation of ERP "
    "waveforms: II. Nonlinear effects, overlap correction, and practical considerations. "
    "Psychophysiology 52, 169–181.",
    "Westfall and Young, 1993": "Westfall PH, Young SS (1993). Resampling-based multiple testing: "
    "examples and methods for p-value adjustment. Wiley, New York.",
    "Winkler et al., 2014": "Winkler AM, Ridgway GR, Webster MA, Smith SM, Nichols TE (2014). "
    "Permutation inference for the general linear model. NeuroImage 92, 381–397.",
}
SEPARATION = Step(
    "Separating flash and move",
    True,
    f"The response to the flash ({span_text(potentials.FLASH_RESPONSE_S)}) was fitted together "
    "with that to the move by linear regression (Smith and Kutas, 2015), and subtracted from "
    "each trial before every measure and test.",
)
LATERALISED = Step(
    "Lateralised readiness potential",
    True,
    "The lateralised readiness potential was the potential over the hand area across from the "
    "moving hand (C3 or C4), less that on its own side (Coles, 1989).",
)
HIGH_PASS = Step(
    "The readiness potential",
    False,
    f"A high-pass of {potentials.DISTORTING_HIGH_PASS_HZ:g} Hz or more has distorted it.",
)


def paragraph(steps: Iterable[Step]) -> str:
    """What was done, and then what was left out and why."""
    steps = list(steps)
    done = [step.text for step in steps if step.done]
    return " ".join(done + [f"Left out ({x.name}): {x.text}" for x in steps if not x.done])


def references(text: str) -> list[str]:
    """In full, the works that a text names."""
    return [full for short, full in REFERENCES.items() if short in text]


def listed(items: Iterable[str]) -> str:
    *others, last = list(dict.fromkeys(items)) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def test_name(contrast: str) -> str:
    return "Test against the baseline" if contrast == BASELINE else f"Test of {contrast}"


def potentials_step(trials: int, settings: AnalysisSettings) -> Step:
    return Step(
        "Potentials",
        True,
        f"The analyses used the {trials} clean trials whose baseline, "
        f"{span_text(settings.baseline_s)} from the flash, began after at least "
        f"{settings.settle_s:g} s of rest. Potentials were taken from that baseline and smoothed "
        f"with a Gaussian (SD {1000 * settings.smoothing_s:g} ms; "
        f"{1000 * potentials.FINE_S:g} ms around the flash).",
    )


def rhythm_steps(power: rhythms.Rhythms, settings: AnalysisSettings) -> Iterator[Step]:
    bands = dict(zip(BANDS, (settings.mu_hz, settings.beta_hz), strict=True))
    named = [
        f"{name} {low}–{high} Hz" for name, (low, high) in bands.items() if name in power.bands
    ]
    surface = " on the surface Laplacian (Kayser and Tenke, 2015)" * power.laplacian
    yield Step(
        "Rhythms",
        True,
        f"Power was measured{surface} with Morlet wavelets of {rhythms.BANDWIDTH_HZ:g} Hz SD, "
        f"centred at least that far inside each band ({', '.join(named)}). It was averaged over "
        "trials and then given as the change from the baseline (Pfurtscheller and Lopes da Silva, "
        "1999), and tested as its cube root.",
    )
    for name in bands:
        if name not in power.bands:
            yield Step(f"The {name} band", False, "The sampling rate is too low for it.")
    if beta := power.bands.get("beta"):
        wait = f"{rhythms.REBOUND_LASTS_S:g} s or more after the last move"
        text = (
            f"The baseline of power was confined to times {wait}; beta was compared with it in "
            f"the {beta.settled.sum()} trials that had such times."
            if power.beta_settled
            else f"Only {beta.settled.sum()} trials have a baseline {wait}, and an earlier one "
            "holds that move's rebound. Leave more time between the flashes."
        )
        yield Step("Beta against the baseline", power.beta_settled, text)


def cluster_steps(
    tests: Sequence[ClusterTest], scalp: Scalp, eyes: Sequence[str], settings: AnalysisSettings
) -> Iterator[Step]:
    if not tests:
        return
    yield Step(
        "Cluster tests",
        True,
        f"Cluster-mass permutation tests (Maris and Oostenveld, 2007; Winkler et al., 2014) "
        f"covered {'neighbouring channels and' if scalp.placed else 'each channel alone over'} "
        f"{span_text(settings.test_window_s)} from the onset (cluster-forming p < "
        f"{settings.cluster_threshold_p:g}, mass as the sum of F above that threshold, "
        f"{settings.permutations} permutations). The p-values "
        f"were corrected for all {len(tests)} tests by the step-down maximum statistic (Westfall "
        f"and Young, 1993), and an effect was claimed at p < {ALPHA:g}. Its size was taken at the "
        "channel where it was largest, over the cluster's span there. An effect of over two "
        f"classes was followed by such tests of their pairs ({settings.costly_permutations} "
        "permutations).",
    )
    yield Step(
        "Allowing for the eyes",
        bool(eyes),
        f"Each test was also made on the eye channels ({listed(eyes)}). One that showed the effect "
        f"(uncorrected p < {ALPHA:g}) was first subtracted from the scalp, with the gains that "
        "best cancelled the effect, as far as the eyes' field can reach; from potentials, only if "
        "that lowered their variance."
        if eyes
        else "There is neither an EOG nor a pair of frontal electrodes, so gaze is not controlled.",
    )


def trial_test_steps(
    tests: Sequence[ClusterTest],
    designs: Sequence[Design],
    trials: pd.DataFrame,
    scalp: Scalp,
    eyes: Sequence[str],
    settings: AnalysisSettings,
) -> Iterator[Step]:
    if designs:
        yield Step(
            "Linear model",
            True,
            f"The single trials were regressed on {listed(x.contrast for x in designs)}. Each was "
            "tested with the others held fixed (but for any finer classification of itself), and "
            "with the run, the last move, the reaction time and drifts with a period of "
            f"{2 * design.TRIALS_PER_COSINE} trials or more. Errors were whitened across trials "
            "(AR(1)) and channels, and labels permuted among trials of one run that followed "
            "the same move.",
        )
    for model in designs:
        name, cells = model.contrast, design.variable(trials, model.contrast)
        if model.levels and (rare := sorted(set(cells.dropna()) - set(model.levels))):
            text = f"Under {settings.min_class_trials} trials each: {listed(rare)}."
            yield Step(f"The rare classes of {name}", False, text)
        if model.rival:
            text = f"It could not be held fixed, as it nearly settles the {name}."
            yield Step(f"Telling {name} from {model.rival}", False, f"{text} Nothing is claimed.")
    yield from cluster_steps(tests, scalp, eyes, settings)


def decoding_steps(
    scores: Sequence[Score], trials: pd.DataFrame, settings: AnalysisSettings
) -> Iterator[Step]:
    if not scores:
        return
    folds = design.folds(trials["run"], settings.folds)
    by_run = pd.Series(folds).groupby(trials["run"]).nunique().max() == 1
    kinds = {score.features for score in scores}
    power = (
        " and from the log power of common spatial patterns (Koles et al., 1990; "
        f"{settings.costly_permutations} permutations)"
    )
    yield Step(
        "Decoding",
        True,
        f"Single trials ({span_text(settings.move_window_s)}) were decoded by shrinkage LDA "
        "(Ledoit and Wolf, 2004) from spatially whitened slow potentials in 0.25 s bins "
        f"({settings.permutations} permutations){power * ('band_power' in kinds)}, fitted within "
        f"each of {folds.max() + 1} folds of {'whole runs' if by_run else 'consecutive trials'} "
        "and scored by balanced accuracy. These p-values were corrected as a family of their own.",
    )
    if "band_power" not in kinds:
        yield Step("Decoding from band power", False, "The sampling rate is too low for it.")


def group_steps(
    subjects: pd.DataFrame, unpooled: Mapping[str, str], settings: AnalysisSettings
) -> Iterator[Step]:
    """`subjects` is `GroupAnalysis.subjects`, and `unpooled` the reasons from `not_pooled`."""
    inside = subjects["in_averages"].astype(bool)
    for name, reason in subjects.loc[~inside, ["subject", "note"]].to_numpy():
        yield Step(name, False, f"It is in no result of the group, as {reason}.")
    if not inside.any():
        return
    hands = subjects.loc[inside, "hand"].value_counts()
    text = (
        f"Grand averages weighed {inside.sum()} subject{'s' * int(inside.sum() > 1)} equally, and "
        f"took from each the classes with at least {settings.min_class_trials} trials."
    )
    if "left" in hands:
        text += f" The channels of those who used the left hand ({hands['left']}) were mirrored."
    if "both" in hands:
        text += f" Those who used both hands ({hands['both']}) were not mirrored."
    yield Step("Grand averages", True, text)
    if pooled := int(subjects["pooled_by_move"].sum()):
        checked = settings.pool_moves == "checked"
        basis = "lay alike in camera 1" if checked else "were taken on trust"
        text = f"Targets and moves were pooled over {pooled} of them, whose position names {basis}."
        yield Step("Pooling by move", True, text)
    for name, reason in unpooled.items():
        yield Step(f"The moves of {name}", False, f"They are not pooled, as {reason}.")


def group_test_steps(
    tests: Sequence[ClusterTest], scalp: Scalp, eyes: Sequence[str], settings: AnalysisSettings
) -> Iterator[Step]:
    if tests:
        text = "The subjects' estimates were tested against zero by flipping whole subjects."
        if between := listed(x.contrast for x in tests if x.contrast in settings.between):
            text += (
                f" The subjects' mean responses were regressed on {between}"
                f"{', each with the others held fixed,' * (len(settings.between) > 1)} and tested "
                "by permuting the subjects."
            )
        yield Step("Tests across subjects", True, text)
    yield from cluster_steps(tests, scalp, eyes, settings)
