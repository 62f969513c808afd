"""What really happened in a simulated run, in the terms of the pipeline's results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pollex.arrays import Floats, Names
from pollex.simulate.scenario import Scenario
from pollex.simulate.thumb import Performance, perform

ONSET_SHARE = 0.1  # of a move's peak speed
SAMPLES_IN_MOVE = 500
LOG_START_S, LOG_RATE = 27.3, 1 - 45e-6
LABEL_MARGIN_S = 0.3  # whoever writes labels.csv keeps clear of the moves
TRIAL_COLUMNS = (
    "trial status from_position to_position move confidence pulse_s onset_s offset_s eeg_pulse_s "
    "eeg_onset_s reaction_s duration_s amplitude_mm path_mm peak_speed_mm_s rest_before_s "
    "previous_move corrected reason"
)


@dataclass(frozen=True)
class RunTruth:
    performance: Performance  # its `position_mm(time_s)` is the marker's path
    moves: pd.DataFrame  # every move, with its trial's number
    # As trials.csv. A `tracking_lost` trial keeps its true move here, and the status takes no
    # account of a camera's own `hidden_s` and `dropped_frames`.
    trials: pd.DataFrame
    conditions: Names  # (p,) cued or free
    emg_lead_s: Floats  # (m,) by how much the muscle's burst precedes each move's onset

    def log(self) -> pd.DataFrame:
        """log.csv, on the stimulus program's own clock and after a practice trial."""
        shown_s = LOG_START_S + self.performance.pulse_s * LOG_RATE
        return pd.DataFrame(
            {"condition": ["practice", *self.conditions], "flash_s": [4.2, *shown_s.round(4)]}
        )

    def labels(self) -> pd.DataFrame:
        """labels.csv for the first half of the rests."""
        setup_s = self.performance.setup_s
        rests = pd.DataFrame(
            {
                "start_s": np.append(setup_s, self.moves["offset_s"]) + LABEL_MARGIN_S,
                "end_s": np.append(self.moves["onset_s"], self.performance.duration_s - setup_s)
                - LABEL_MARGIN_S,
                "position": self.performance.rest_names,
            }
        )
        rests = rests[rests["end_s"] > rests["start_s"]]
        chosen = (rests.index <= len(self.moves) // 2) | ~rests["position"].duplicated()
        return rests[chosen].round(2)


def draw_run(scenario: Scenario, run: int = 1) -> RunTruth:
    """The events of one run, with no recording of them."""
    rng = np.random.default_rng([scenario.seed, run])
    performance = perform(scenario, rng)
    moves = pd.DataFrame([_measure(performance, move) for move in range(len(performance.trial))])
    moves["rest_before_s"] = moves["onset_s"] - moves["offset_s"].shift(fill_value=0.0)
    moves["previous_move"] = moves["move"].shift()
    return RunTruth(
        performance,
        moves,
        trials=_trial_table(scenario, performance, moves),
        conditions=rng.permutation(np.resize(["cued", "free"], scenario.trials)),
        emg_lead_s=rng.uniform(0.04, 0.09, len(moves)),
    )


def _measure(performance: Performance, move: int) -> dict[str, Any]:
    time_s = performance.start_s[move] + np.linspace(0, performance.travel_s[move], SAMPLES_IN_MOVE)
    xyz_mm = performance.position_mm(time_s)
    velocity = np.gradient(xyz_mm, time_s, axis=0)
    speed = np.linalg.norm(velocity, axis=1)
    peak = speed.argmax()
    excess = speed - ONSET_SHARE * speed[peak]
    slow = np.flatnonzero(excess < 0)  # the crossings are those nearest to the peak
    before, after = slow[slow < peak][-1], slow[slow > peak][0]
    onset_s = np.interp(0, excess[[before, before + 1]], time_s[[before, before + 1]])
    offset_s = np.interp(0, excess[[after, after - 1]], time_s[[after, after - 1]])
    fast_s, moving_s = (time_s[speed > ONSET_SHARE * speed[peak] * f] for f in (1.25, 0.8))
    fast_s = fast_s[fast_s < offset_s]
    origin, target = performance.rest_names[move : move + 2].tolist()
    return {
        "trial": performance.trial[move] + 1,
        "from_position": origin,
        "to_position": target,
        "move": f"{origin}-{target}",
        "onset_s": onset_s,
        "offset_s": offset_s,
        # A correction may graze the threshold, and then either of these is as true.
        "earliest_offset_s": fast_s[-1],
        "latest_offset_s": moving_s[-1],
        "duration_s": offset_s - onset_s,
        "amplitude_mm": np.linalg.norm(xyz_mm[-1] - xyz_mm[0]),
        "path_mm": np.trapezoid(speed, time_s),
        "peak_speed_mm_s": speed[peak],
    }


def _trial_table(scenario: Scenario, performance: Performance, moves: pd.DataFrame) -> pd.DataFrame:
    numbers = range(1, len(performance.pulse_s) + 1)
    trials = pd.DataFrame(
        {
            "trial": numbers,
            "status": [scenario.odd_trials.get(number, "ok") for number in numbers],
            "pulse_s": performance.pulse_s,
        }
    ).merge(moves.drop_duplicates("trial", keep=False), on="trial", how="left")
    trials["reaction_s"] = trials["onset_s"] - trials["pulse_s"]
    trials["confidence"] = np.where(trials["status"] == "ok", 1.0, np.nan)
    if scenario.eeg:
        clock = scenario.eeg.clock
        for column in ("pulse_s", "onset_s"):
            eeg_s = (trials[column] - clock.start_s) * clock.rate
            trials[f"eeg_{column}"] = eeg_s.where(eeg_s >= 0)
    trials = trials.reindex(columns=TRIAL_COLUMNS.split())
    return trials.astype({"corrected": "string", "reason": "string"})
