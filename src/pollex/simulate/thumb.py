"""The protocol: when the lamp flashes, and how the thumb answers."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from pollex.arrays import Floats, Ints, Names
from pollex.simulate.scenario import Oddity, Scenario

ARCH = 0.08  # a move bows towards the cameras by this share of its length
TREMOR_MM = 0.01
TREMOR_HZ = np.array([8.3, 9.7, 7.1])  # along x, y and z
SECOND_MOVE_AFTER_S = 1.1


@dataclass(frozen=True)
class Performance:
    """One run: p pulses and m moves, between m + 1 rests."""

    duration_s: float
    pulse_s: Floats  # (p,)
    start_s: Floats  # (m,) where the speed leaves zero, which is before the onset
    travel_s: Floats  # (m,) from there until it is zero again
    trial: Ints  # (m,) index of the pulse that each move answers
    rest_names: Names  # (m + 1,)
    rest_mm: Floats  # (m + 1, 3)

    def position_mm(self, time_s: Floats) -> Floats:
        """(..., 3) the marker at any times: minimum-jerk moves along an arch, and a tremor."""
        move = np.maximum(np.searchsorted(self.start_s, time_s) - 1, 0)
        phase = np.clip((time_s - self.start_s[move]) / self.travel_s[move], 0, 1)
        done = phase**3 * (10 - 15 * phase + 6 * phase**2)
        step_mm = np.diff(self.rest_mm, axis=0)[move]
        xyz_mm = self.rest_mm[move] + done[..., None] * step_mm
        xyz_mm[..., 2] -= ARCH * np.linalg.norm(step_mm, axis=-1) * np.sin(np.pi * done)
        return xyz_mm + TREMOR_MM * np.sin(2 * np.pi * TREMOR_HZ * time_s[..., None])


def perform(scenario: Scenario, rng: np.random.Generator) -> Performance:
    """Draw the pulses of one run, and the moves that follow them."""
    intervals_s = scenario.interval_s + scenario.jitter_s * rng.uniform(-1, 1, scenario.trials - 1)
    first_s = scenario.margin_s + rng.uniform(0, 0.04)  # anywhere within a frame
    pulse_s = first_s + np.concatenate([[0], np.cumsum(intervals_s)])
    delays_s = [
        _delays_s(scenario.odd_trials.get(number), rng) for number in range(1, len(pulse_s) + 1)
    ]
    trial = np.repeat(np.arange(len(pulse_s)), [len(delays) for delays in delays_s])
    names = _chain_of_positions(list(scenario.positions_mm), len(trial), rng)
    centres_mm = np.array([scenario.positions_mm[name] for name in names], dtype=float)
    return Performance(
        duration_s=float(pulse_s[-1] + scenario.margin_s),
        pulse_s=pulse_s,
        start_s=pulse_s[trial] + np.concatenate(delays_s),
        travel_s=rng.uniform(0.34, 0.5, len(trial)),
        trial=trial,
        rest_names=np.array(names),
        rest_mm=rng.normal(centres_mm, scenario.scatter_mm),
    )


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
