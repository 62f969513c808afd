"""The protocol: when the lamp flashes, and how the thumb answers."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from pollex.arrays import Floats, Ints, Names
from pollex.simulate.scenario import Oddity, Scenario

ARCH = 0.08  # a move bows towards the cameras by this share of its length
TREMOR_MM, NATURAL_TREMOR_MM = 0.01, 0.04
TREMOR_HZ = np.array([8.3, 9.7, 7.1])  # along x, y and z
SECOND_MOVE_AFTER_S = 1.1
AIM_ERROR = 0.05  # SD of a natural move's first stroke, as a share of its length
SAG_MM, TWITCH_MM = 1.0, 1.5
OUT_OF_SIGHT_MM, ASIDE_MM = np.array([20.0, 190.0, 0.0]), np.array([-45.0, 35.0, 0.0])


@dataclass(frozen=True)
class Stroke:
    """One smooth push. A path is the sum of its strokes, which may overlap."""

    start_s: float
    travel_s: float
    step_mm: Floats  # (3,)
    skew: float = 0.0  # 0: minimum jerk; towards 1, a fast start and a long tail
    arch: float = 0.0

    def displacement_mm(self, time_s: Floats) -> Floats:
        """(n, 3)"""
        phase = np.clip((time_s - self.start_s) / self.travel_s, 0, 1)
        phase += self.skew * phase * (1 - phase)
        done = phase**3 * (10 - 15 * phase + 6 * phase**2)
        bow_mm = self.arch * np.linalg.norm(self.step_mm) * np.sin(np.pi * done)
        return np.outer(done, self.step_mm) - np.outer(bow_mm, [0, 0, 1])


@dataclass(frozen=True)
class Performance:
    """One run: p pulses and m moves, between m + 1 rests."""

    duration_s: float
    pulse_s: Floats  # (p,)
    start_s: Floats  # (m,) where the speed leaves zero, which is before the onset
    travel_s: Floats  # (m,) from there until the move's last stroke has ended
    trial: Ints  # (m,) index of the pulse that each move answers
    rest_names: Names  # (m + 1,)
    rest_mm: Floats  # (m + 1, 3) where each rest begins
    strokes: list[Stroke]  # from the first rest
    tremor_mm: float
    setup_s: float  # at each end, before the first rest and after the last

    def position_mm(self, time_s: Floats) -> Floats:
        """(..., 3) the marker at any times."""
        sorted_s, order = np.unique(time_s, return_inverse=True)
        spans_s = [(each.start_s, each.start_s + each.travel_s) for each in self.strokes]
        finished_mm, under_way_mm = np.zeros((2, len(sorted_s) + 1, 3))
        for stroke, (first, end) in zip(
            self.strokes, np.searchsorted(sorted_s, spans_s), strict=True
        ):
            finished_mm[end] += stroke.step_mm
            if first < end:
                under_way_mm[first:end] += stroke.displacement_mm(sorted_s[first:end])
        xyz_mm = (self.rest_mm[0] + finished_mm.cumsum(axis=0) + under_way_mm)[:-1]
        return (xyz_mm + self.tremor_mm * np.sin(2 * np.pi * np.outer(sorted_s, TREMOR_HZ)))[order]


@dataclass(frozen=True)
class Recorded:
    """A given path to film, such as a real thumb's, which should stay near the lab's origin."""

    time_s: Floats  # (n,) rising
    xyz_mm: Floats  # (n, 3)
    pulse_s: Floats  # (p,) when the lamp flashes

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1])

    def position_mm(self, time_s: Floats) -> Floats:
        """(..., 3) by a cubic spline; at rest before the path and after it."""
        from scipy.interpolate import CubicSpline  # slow to import

        return CubicSpline(self.time_s, self.xyz_mm)(np.clip(time_s, *self.time_s[[0, -1]]))


def perform(scenario: Scenario, rng: np.random.Generator) -> Performance:
    """Draw the pulses of one run, and the moves that follow them."""
    intervals_s = scenario.interval_s + scenario.jitter_s * rng.uniform(-1, 1, scenario.trials - 1)
    first_s = scenario.setup_s + scenario.margin_s + rng.uniform(0, 0.04)  # anywhere within a frame
    pulse_s = first_s + np.concatenate([[0], np.cumsum(intervals_s)])
    delays_s = [
        _delays_s(scenario.odd_trials.get(number), rng) for number in range(1, len(pulse_s) + 1)
    ]
    trial = np.repeat(np.arange(len(pulse_s)), [len(delays) for delays in delays_s])
    names = _chain_of_positions(list(scenario.positions_mm), len(trial), rng)
    centres_mm = np.array([scenario.positions_mm[name] for name in names], dtype=float)
    start_s, travel_s = (
        pulse_s[trial] + np.concatenate(delays_s),
        rng.uniform(0.34, 0.5, len(trial)),
    )
    rest_mm = rng.normal(centres_mm, scenario.scatter_mm)
    duration_s = float(pulse_s[-1] + scenario.margin_s + scenario.setup_s)
    strokes = [
        Stroke(*move, arch=ARCH)
        for move in zip(start_s, travel_s, np.diff(rest_mm, axis=0), strict=True)
    ]
    if scenario.natural:
        strokes, travel_s = _made_natural(strokes, duration_s - scenario.setup_s, rng)
    if scenario.setup_s:
        strokes += _setting_up(rest_mm[0], scenario.setup_s, duration_s)
    return Performance(
        duration_s=duration_s,
        pulse_s=pulse_s,
        start_s=start_s,
        travel_s=travel_s,
        trial=trial,
        rest_names=np.array(names),
        rest_mm=rest_mm,
        strokes=strokes,
        tremor_mm=NATURAL_TREMOR_MM if scenario.natural else TREMOR_MM,
        setup_s=scenario.setup_s,
    )


def _made_natural(
    moves: list[Stroke], end_s: float, rng: np.random.Generator
) -> tuple[list[Stroke], Floats]:
    """The strokes, and how long each move now takes.

    Each move misses and is corrected before it has stopped. Then the thumb sags, and may twitch.
    """
    strokes, travel_s, sag_mm = [], [], np.zeros(3)
    for move, next_s in zip(moves, [*(each.start_s for each in moves[1:]), end_s], strict=False):
        step_mm = move.step_mm - sag_mm
        miss_mm = AIM_ERROR * rng.normal(0, [1, 0.5]) @ [step_mm, np.cross(step_mm, [0, 0, 1])]
        correction = Stroke(move.start_s + 0.6 * move.travel_s, rng.uniform(0.25, 0.35), -miss_mm)
        rest_s = correction.start_s + correction.travel_s
        travel_s.append(rest_s - move.start_s)
        share = min((next_s - rest_s) / 2, 1)  # a short rest leaves less time to sag
        sag_mm = share * SAG_MM * rng.normal([0, 1, 0], 0.3)
        strokes += [
            replace(move, step_mm=step_mm + miss_mm, skew=rng.uniform(0, 0.5)),
            correction,
            Stroke(rest_s, 2 * share, sag_mm, skew=0.8),
        ]
        if next_s - rest_s > 2 and rng.random() < 0.3:
            at_s, twitch_mm = (
                rng.uniform(rest_s + 0.5, next_s - 1.2),
                rng.normal(0, TWITCH_MM / 2, 3),
            )
            strokes += [Stroke(at_s, 0.12, twitch_mm), Stroke(at_s + 0.1, 0.25, -twitch_mm)]
    return strokes, np.array(travel_s)


def _setting_up(first_mm: Floats, setup_s: float, duration_s: float) -> list[Stroke]:
    """The hand comes in, lies aside, takes its first position, and in the end leaves."""
    return [
        Stroke(-100, 1, OUT_OF_SIGHT_MM - first_mm),
        Stroke(0.1 * setup_s, 0.2 * setup_s, ASIDE_MM - OUT_OF_SIGHT_MM),
        Stroke(0.85 * setup_s, 0.15 * setup_s, first_mm - ASIDE_MM),
        Stroke(duration_s - setup_s, 0.3 * setup_s, OUT_OF_SIGHT_MM),
    ]


def _delays_s(oddity: Oddity | None, rng: np.random.Generator) -> list[float]:
    """From a pulse to the start of each of its moves."""
    reaction_s = 0.17 + rng.gamma(4, 0.035)
    match oddity:
        case "no_move":
            return []
        case "early":
            return [-reaction_s]
        case "multiple":
            return [reaction_s, reaction_s + SECOND_MOVE_AFTER_S]
    return [reaction_s]


def _chain_of_positions(names: list[str], moves: int, rng: np.random.Generator) -> list[str]:
    """A random walk that favours the moves it has made least, as the subjects are asked to."""
    made = dict.fromkeys(permutations(names, 2), 0)
    chain = [names[rng.integers(len(names))]]
    for _ in range(moves):
        options = [move for move in made if move[0] == chain[-1]]
        move = options[np.argmin([made[option] + rng.uniform(0, 2) for option in options])]
        made[move] += 1
        chain.append(move[1])
    return chain
