"""From a family of tests to the claims that survive it, each with its size and its sentence.

A claim needs a cluster that is significant after correction for all tests, with the most that the
eyes can have caused taken out, and with no rival explanation that the design cannot rule out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.config.eeg import AnalysisSettings
from pollex.eeg import stats
from pollex.eeg.results import BASELINE, EYES, ClusterTest, Effect, Pair, p_text, span_text
from pollex.eeg.scalp import Scalp, neighbours
from pollex.eeg.stats import ALPHA, Design

# The eyes' field falls off steeply. Behind the ears' line, it and a reference's share of it stay
# under a quarter of what a pair of electrodes beside the eyes sees.
EYE_REACH_BEHIND = 0.25
NO_PAIRS = np.empty((0, 2), dtype=np.int64)
MEASURE_NAMES = {"potential": "The potential", "mu": "Mu power", "beta": "Beta power"}


@dataclass(frozen=True)
class Question:
    """One contrast on one measure. The arrays are (rows, channels + eyes, times)."""

    design: Design
    measure: str
    times_s: Floats
    values: Floats  # in µV or percent
    tested: Floats  # the same, on a scale that suits the test


def answer(
    questions: Sequence[Question], scalp: Scalp, settings: AnalysisSettings, units: str
) -> tuple[tuple[ClusterTest, ...], tuple[Effect, ...]]:
    """Test the questions as one family. `units` is what a design counts: trials or subjects."""
    pairs, size = neighbours(scalp), len(scalp.channels)
    brain, nulls, recorded = [], [], []
    for question in questions:
        values = question.tested[:, :size]
        recorded.append(stats.largest_masses(question.design, values, pairs, settings))
        left = _beyond_eyes(question, scalp, settings)
        brain.append(values if left is None else left)
        nulls.append(
            recorded[-1]
            if left is None
            else stats.largest_masses(question.design, left, pairs, settings)
        )
    found = [
        stats.find_clusters(question.design, values, pairs, settings.cluster_threshold_p)
        for question, values in zip(questions, brain, strict=True)
    ]
    with_eyes = stats.corrected(recorded, [null[:1] for null in recorded])
    masses = [own.masses for own in found]
    p_values = stats.corrected(nulls, masses)

    tests: list[ClusterTest] = []
    effects: list[Effect] = []
    for n, question in enumerate(questions):
        design = question.design
        by_eyes = with_eyes[n][0] < ALPHA <= p_values[n].min(initial=1)
        test = ClusterTest(
            question.measure,
            design.contrast,
            design.count,
            design.df == 1,
            question.times_s,
            found[n].statistic,
            found[n].labels,
            p_values[n],
            float(stats.corrected([nulls[n]], [masses[n]])[0].min(initial=1)),
            float(with_eyes[n][0]),
            EYES if by_eyes else design.rival,
        )
        tests.append(test)
        if test.claimed:
            follow_ups = _follow_ups(design, brain[n], scalp, settings)
            peaks = _peaks(design, test, brain[n])
            effects += _effects(question, peaks, follow_ups, scalp, units)
    return tuple(tests), tuple(sorted(effects, key=lambda effect: effect.contrast == BASELINE))


def _beyond_eyes(question: Question, scalp: Scalp, settings: AnalysisSettings) -> Floats | None:
    """The scalp's values less the share of each eye channel that could be the cause, if any.

    Such a channel shows the effect. It is tested alone and uncorrected, as a control must not miss
    what the scalp would show. A potential that truly reaches the scalp also takes variance with it
    when it is subtracted, while one that matches by chance only brings in its blinks.
    """
    design = question.design
    values, eyes = np.split(question.tested, [len(scalp.channels)], axis=1)
    forward = np.nan_to_num(scalp.directions[:, 1], nan=1).clip(min=0)
    reach = EYE_REACH_BEHIND + (1 - EYE_REACH_BEHIND) * forward

    def variance(data: Floats) -> float:
        return float(np.square(stats.residuals(data[design.rows], design.fixed)).sum())

    def could_cause(eye: Floats) -> bool:
        null = stats.largest_masses(design, eye, NO_PAIRS, settings)
        if np.mean(null >= null[0]) >= ALPHA:
            return False
        left = stats.without_eyes(design, values, eye, reach)
        return question.measure != "potential" or variance(left) < variance(values)

    suspects = [row for row in range(eyes.shape[1]) if could_cause(eyes[:, [row]])]
    return stats.without_eyes(design, values, eyes[:, suspects], reach) if suspects else None


def _follow_ups(
    design: Design, values: Floats, scalp: Scalp, settings: AnalysisSettings
) -> list[tuple[Design, float]]:
    """Each pair of classes that the design can tell apart, and its p-value among those pairs."""
    if design.df == 1:
        return []
    designs = [design.pair(*pair) for pair in combinations(range(len(design.levels)), 2)]
    designs = [each for each in designs if each.df]
    fewer = settings.model_copy(update={"permutations": settings.costly_permutations})
    nulls = [stats.largest_masses(each, values, neighbours(scalp), fewer) for each in designs]
    p_values = stats.corrected(nulls, [null[:1] for null in nulls])
    return [(each, float(p[0])) for each, p in zip(designs, p_values, strict=True)]


def _peaks(design: Design, test: ClusterTest, values: Floats) -> Iterator[tuple[int, Bools, float]]:
    """The channel where each significant cluster's effect is largest, its times there, and p.

    A weaker cluster at the same time is the far side of the same field, and no other effect.
    """
    scores = np.tensordot(design.basis.T, np.nan_to_num(values[design.rows]), axes=1)
    energy, peaks = np.square(scores).sum(axis=0), []
    for index in np.flatnonzero(test.p_values < ALPHA):
        inside = test.clusters == index
        # A cluster may leave a channel and come back to it, with another sign if it is of F.
        enters = np.diff(inside, prepend=False) & inside
        stretches = enters.cumsum().reshape(inside.shape) * inside
        sums = np.bincount(stretches.ravel(), energy.ravel())[1:]
        peaks.append((sums.max(), stretches == sums.argmax() + 1, index))
    taken = np.zeros(len(test.times_s), dtype=bool)
    for _, points, index in sorted(peaks, key=lambda peak: -peak[0]):
        times = points.any(axis=0)
        if not (taken & times).any():
            yield int(points.any(axis=1).argmax()), times, float(test.p_values[index])
        taken |= (test.clusters == index).any(axis=0)


def _effects(
    question: Question,
    peaks: Iterator[tuple[int, Bools, float]],
    follow_ups: list[tuple[Design, float]],
    scalp: Scalp,
    units: str,
) -> Iterator[Effect]:
    design, values = question.design, np.nan_to_num(question.values[:, : len(scalp.channels)])
    for channel, times, p_value in peaks:
        means = values[..., times].mean(axis=2, dtype=float)
        weights, compared = _comparison(design, means[:, channel])
        sizes, margins = stats.estimate(design, weights, means)
        pairs = []
        for pair, pair_p_value in follow_ups:
            size, margin = map(float, stats.estimate(pair, np.array([-1, 1]), means[:, channel]))
            pairs.append(Pair(pair.levels[0], pair.levels[1], size, margin, pair_p_value))
        effect = Effect(
            design.contrast,
            question.measure,
            p_value,
            "",
            design.count,
            scalp.channels[channel],
            (float(question.times_s[times][0]), float(question.times_s[times][-1])),
            compared,
            design.step,
            "µV" if question.measure == "potential" else "%",
            float(sizes[channel]),
            float(margins[channel]),
            question.times_s,
            np.array(stats.estimate(design, weights, values[:, channel])),
            sizes,
            tuple(pairs),
        )
        yield replace(effect, text=_sentence(effect, units))
        follow_ups = []  # they speak of the whole test, and so are given once


def _comparison(design: Design, values: Floats) -> tuple[Floats, tuple[str, ...]]:
    """The weights of the coefficients that give an effect's size, and the classes compared.

    Those are the two that lie farthest apart. The lower comes first if the values are negative.
    """
    if not design.levels:
        return np.full(1, design.step), ()
    means = design.estimator @ values[design.rows]
    ends = [means.argmax(), means.argmin()]
    first, second = ends[::-1] if values.mean() < 0 else ends
    weights = np.eye(len(means))[first] - np.eye(len(means))[second]
    return weights, (design.levels[first], design.levels[second])


def _sentence(effect: Effect, units: str) -> str:
    size, potential = abs(effect.size), effect.measure == "potential"
    decimals = max(1 - int(np.floor(np.log10(max(size, 1e-3)))), 0)  # two digits

    def number(value: float) -> str:
        return f"{value:z.{decimals}f}".replace("-", "−")

    words = ("more negative", "more positive") if potential else ("lower", "higher")
    unit = " µV" if potential else "%" if effect.contrast == BASELINE else "% of its baseline"
    comparison = f"for each rise of {effect.contrast} by {effect.step:g}"
    if effect.contrast == BASELINE:
        comparison = "than in the baseline"
    elif effect.compared:
        comparison = f"with {effect.contrast} {' than with '.join(effect.compared)}"
    text = (
        f"{MEASURE_NAMES[effect.measure]} at {effect.channel}, {span_text(effect.span_s)} from "
        f"the onset, was {number(size)}{unit} {words[effect.size > 0]} {comparison} "
        f"(95% CI {number(size - effect.margin)} to {number(size + effect.margin)}; "
        f"{effect.count} {units}; corrected p = {p_text(effect.p_value)})."
    )
    if not effect.pairs:
        return text
    differing = [
        f"{pair.first} from {pair.second} (p = {p_text(pair.p_value)})"
        for pair in effect.pairs
        if pair.p_value < ALPHA
    ]
    return f"{text} Tests of pairs told {', '.join(differing) or 'no class from another'}."
