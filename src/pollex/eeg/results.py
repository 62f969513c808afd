"""What the EEG stages hand on. Potentials are in µV, and power in percent of the baseline's."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pollex.arrays import Bools, Floats, Ints
from pollex.eeg.record import Cleaning, Step
from pollex.findings import Finding

ALPHA = 0.05
BANDS = ("mu", "beta")
CONTRASTS = ("baseline", "target", "move")
TASKS = ("move_vs_rest", "target", "move")
MIN_FOR_MARGIN = 4  # fewer values give a confidence band wider than any effect
MOST_LISTED = 4  # clusters of a test, and channels of a cluster
READINESS_WINDOW_S = (-0.3, 0.0)


# It bears on every test between classes, so the report repeats it above each.
NO_CHOICE = Step(
    "Allowing for the start",
    False,
    "Each start nearly always led to one target, so the start may explain any effect of the "
    "target or the move.",
)


@dataclass(frozen=True)
class Scalp:
    """The scalp channels, and where they lie."""

    channels: tuple[str, ...]
    directions: Floats  # (channels, 3) unit vectors to the right, front and top; NaN if unknown

    @property
    def placed(self) -> bool:
        return bool(np.isfinite(self.directions).all())


@dataclass(frozen=True)
class Condition:
    """All moves, those to one target, or those from one source to one target."""

    source: str | None = None
    target: str | None = None

    @property
    def grouping(self) -> str:
        return "all" if self.target is None else "target" if self.source is None else "move"

    @property
    def label(self) -> str:
        if self.target is None:
            return "all moves"
        return f"to {self.target}" if self.source is None else f"{self.source}-{self.target}"


@dataclass(frozen=True)
class Averages:
    """Means over trials, or over subjects."""

    conditions: tuple[Condition, ...]  # the first is all moves
    counts: Ints  # (conditions,)
    channels: tuple[str, ...]
    times_s: Floats
    mean: Floats  # (conditions, channels, times), or (conditions, channels, frequencies, times)
    margin: Floats | None = None  # like mean: half of the 95% confidence interval, or NaN
    frequencies_hz: Floats | None = None

    def within(self, window_s: tuple[float, float]) -> Floats:
        """The mean over a window, as far as the times cover it."""
        return self.mean[..., covered(self.times_s, window_s)].mean(axis=-1)


@dataclass(frozen=True)
class ClusterTest:
    """A permutation test over channels and times."""

    measure: str  # potential, mu or beta
    contrast: str  # baseline, target or move
    count: int  # of trials, or of subjects
    times_s: Floats
    statistic: Floats  # (channels, times) t against the baseline, F between classes
    clusters: Ints  # (channels, times) index into p_values; -1 outside every cluster
    p_values: Floats  # (clusters,) rising

    @property
    def p_value(self) -> float:
        return float(self.p_values.min(initial=1.0))

    def leading(self, channels: tuple[str, ...]) -> list[dict[str, Any]]:
        """The first few significant clusters, or else the largest one."""
        found = []
        for index, p_value in enumerate(self.p_values[:MOST_LISTED]):
            if index == 0 or p_value < ALPHA:
                inside = self.clusters == index
                masses = (self.statistic * inside).sum(axis=1)
                strongest = np.argsort(-abs(masses))[: min(MOST_LISTED, np.count_nonzero(masses))]
                found.append(
                    {
                        "p_value": float(p_value),
                        "mass": round(float(masses.sum()), 1),
                        "span_s": self.times_s[inside.any(axis=0)][[0, -1]].tolist(),
                        "strongest_at": [channels[channel] for channel in strongest],
                    }
                )
        return found


@dataclass(frozen=True)
class Score:
    """Cross-validated balanced accuracy, over the whole window and over time."""

    task: str  # move_vs_rest, target or move
    features: str  # slow_potentials, band_power or eog
    trials: int
    classes: int
    accuracy: float
    null_mean: float  # of the accuracy with permuted labels
    null_limit: float  # its 95th percentile
    p_value: float
    over_time: pd.DataFrame  # time_s, accuracy, null_limit, p_value: corrected for all times

    @property
    def chance(self) -> float:
        return 1 / self.classes


@dataclass(frozen=True)
class Responses:
    """The averages and tests that subjects and the group have alike."""

    scalp: Scalp
    sites: tuple[str, ...]  # the channels whose traces are drawn
    # movement, flash, separated_movement, separated_flash, mu, beta, spectrogram, and on the
    # tests' own scale mu_tested and beta_tested. Any but the first two may be absent
    averages: dict[str, Averages]
    tests: tuple[ClusterTest, ...]
    erd_window_s: tuple[float, float]
    rebound_window_s: tuple[float, float]

    def metrics(self) -> dict[str, Any]:
        movement = self.averages["movement"]
        figures: dict[str, Any] = {}
        if covered(movement.times_s, READINESS_WINDOW_S).any():
            figures["readiness_uv"] = self._by_channel(movement, READINESS_WINDOW_S)
        for name, window_s in (("erd", self.erd_window_s), ("rebound", self.rebound_window_s)):
            figures[f"{name}_percent"] = {
                band: self._by_channel(self.averages[band], window_s)
                for band in BANDS
                if band in self.averages
            }
        for test in self.tests:
            figures.setdefault("cluster_tests", {}).setdefault(test.contrast, {})[test.measure] = {
                "p_value": test.p_value,
                "significant_clusters": int((test.p_values < ALPHA).sum()),
                "clusters": test.leading(self.scalp.channels),
            }
        return figures

    @staticmethod
    def _by_channel(averages: Averages, window_s: tuple[float, float]) -> dict[str, float | None]:
        values = averages.within(window_s)[0].tolist()
        return {
            channel: round(value, 2) if np.isfinite(value) else None
            for channel, value in zip(averages.channels, values, strict=True)
        }


@dataclass(frozen=True)
class SubjectAnalysis:
    hand: str
    cleaning: Cleaning
    # Every pulse: run, trial, pulse_s, status, move, corrected, epoch (its index in the clean
    # files, or NA), peak_to_peak_uv, reason (why it has no epoch), analysed, not_analysed (why)
    fates: pd.DataFrame
    steps: tuple[Step, ...]  # rejection and the analyses, done or left out
    responses: Responses | None = None  # None with too few trials; `steps` says so
    scores: tuple[Score, ...] = ()
    findings: tuple[Finding, ...] = ()  # the cleaning's too
    positions: tuple[str, ...] = ()  # all that the subject's trials name

    def metrics(self) -> dict[str, Any]:
        """To be merged into the top of metrics.json."""
        channels = self.cleaning.channels
        scalp = set(channels.loc[channels["type"] == "eeg", "name"])
        steps = (*self.cleaning.steps, *self.steps)
        eeg = {
            "scalp_channels": len(scalp),
            "bad_channels": sorted(scalp & set(self.cleaning.bad_channels["channel"])),
            "ok_trials": int((self.fates["status"] == "ok").sum()),
            "clean_epochs": int(self.fates["epoch"].notna().sum()),
            "analysed_trials": int(self.fates["analysed"].sum()),
            "left_out": {step.name: step.text for step in steps if not step.done},
        }
        responses = self.responses.metrics() if self.responses else {}
        return {"eeg": eeg, **responses, "decoding": {task: self._scores(task) for task in TASKS}}

    def methods_text(self) -> str:
        return " ".join(step.text for step in (*self.cleaning.steps, *self.steps) if step.done)

    def _scores(self, task: str) -> dict[str, Any]:
        """Slow potentials are the score named beforehand, and so stand at the top."""
        keys = ("accuracy", "chance", "p_value", "null_mean", "null_limit", "trials")
        by_features = {
            score.features: {key: getattr(score, key) for key in keys}
            for score in self.scores
            if score.task == task
        }
        return by_features.pop("slow_potentials", dict.fromkeys(keys)) | by_features


@dataclass(frozen=True)
class GroupAnalysis:
    # subject, hand, analysed_trials, in_averages, pooled_by_move, note
    subjects: pd.DataFrame
    layouts: pd.DataFrame  # subject, hand, naming, position, x, y: centred and scaled, in camera 1
    steps: tuple[Step, ...]
    # subject, task, features, trials, accuracy, chance, null_mean, p_value
    scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    # task, features, subjects, accuracy, chance, significant_subjects, p_value
    decoding: pd.DataFrame = field(default_factory=pd.DataFrame)
    # task, features, time_s, subjects, accuracy, margin, chance
    decoding_over_time: pd.DataFrame = field(default_factory=pd.DataFrame)
    responses: Responses | None = None  # None if no subject has any


def covered(times_s: Floats, window_s: tuple[float, float]) -> Bools:
    """Which times lie in a window, both ends included."""
    return (times_s >= window_s[0] - 1e-9) & (times_s <= window_s[1] + 1e-9)


def span_text(window_s: tuple[float, float] | Floats) -> str:
    return f"{round(window_s[0], 6):g} to {round(window_s[1], 6):g} s".replace("-", "−")
