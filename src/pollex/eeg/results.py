"""What the analyses hand on. Potentials are in µV, and power in percent of the baseline's."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from pollex.arrays import Bools, Floats, Ints, Table
from pollex.eeg.record import Cleaning, Step
from pollex.eeg.scalp import Scalp
from pollex.eeg.stats import ALPHA
from pollex.findings import Finding

BANDS = ("mu", "beta")
BASELINE = "baseline"
AGAINST_REST = "move_vs_rest"
EYES, FLASH, REBOUND = "the eyes", "the flash", "the last move's rebound"
MEASURES = ["readiness_uv", "lrp_uv", "mu_db", "beta_db", "rebound_db"]  # of single trials
MIN_FOR_MARGIN = 4  # fewer values give a confidence band wider than any effect
MOST_LISTED = 4  # clusters of a test, and channels of a cluster
READINESS_WINDOW_S = (-0.3, 0.0)

Window = tuple[float, float]


def _pack(values: Any) -> dict[str, Any]:
    return {"shape": values.shape, "float32": b64encode(values.astype("<f4").tobytes()).decode()}


def _unpack(stored: dict[str, Any]) -> Any:
    return np.frombuffer(b64decode(stored["float32"]), "<f4").reshape(stored["shape"])


# Floats that are too many to be written to JSON one by one.
Samples = Annotated[NDArray[Any], PlainValidator(_unpack), PlainSerializer(_pack)]


@dataclass(frozen=True)
class Condition:
    """All moves, or one class of a contrast."""

    contrast: str = "all"
    level: str = ""
    source: str = ""  # the position that a move starts at
    target: str = ""  # the position that a move, or the moves to a target, end at

    @property
    def label(self) -> str:
        return f"{self.contrast}/{self.level}" if self.level else self.contrast


@dataclass(frozen=True)
class Averages:
    """Means over trials, or over subjects."""

    conditions: tuple[Condition, ...]  # the first is all moves
    counts: Ints  # (conditions,) of trials
    channels: tuple[str, ...]
    times_s: Floats
    mean: Samples  # (conditions, channels, times), or (conditions, channels, frequencies, times)
    margin: Samples | None = None  # like mean: half of the 95% confidence interval, or NaN
    frequencies_hz: Floats | None = None
    subjects: Ints | None = None  # (conditions,) how many a grand average holds

    def within(self, window_s: Window) -> Floats:
        """The mean over a window, as far as the times cover it."""
        return self.mean[..., covered(self.times_s, window_s)].mean(axis=-1)

    def rows_of(self, contrast: str) -> list[int]:
        return [row for row, key in enumerate(self.conditions) if key.contrast == contrast]

    def pick(self, rows: Sequence[int], channels: Sequence[str] | None = None) -> Self:
        """Only these conditions and channels."""
        names = self.channels if channels is None else tuple(channels)
        cells = np.ix_(rows, [self.channels.index(name) for name in names])
        return replace(
            self,
            conditions=tuple(self.conditions[row] for row in rows),
            counts=self.counts[list(rows)],
            channels=names,
            mean=self.mean[cells],
            margin=None if self.margin is None else self.margin[cells],
            subjects=None if self.subjects is None else self.subjects[list(rows)],
        )


@dataclass(frozen=True)
class ClusterTest:
    """A permutation test over channels and times, of what the eyes cannot have caused."""

    measure: str  # potential, mu or beta
    contrast: str  # baseline, or a column's name
    count: int  # of trials, or of subjects
    signed: bool  # the statistic is t, or else F
    times_s: Floats
    statistic: Samples  # (channels, times)
    clusters: Ints  # (channels, times) index into p_values; -1 outside every cluster
    p_values: Floats  # (clusters,) rising, and corrected for all tests of the family
    uncorrected_p_value: float  # of the largest cluster, for channels and times alone
    p_value_with_eyes: float  # the same as p_value, with the eyes' share left in
    rival: str  # an explanation that could not be ruled out; with one, nothing is claimed

    @property
    def p_value(self) -> float:
        return float(self.p_values.min(initial=1.0))

    @property
    def claimed(self) -> bool:
        return self.p_value < ALPHA and not self.rival

    @property
    def outcome(self) -> str:
        if self.claimed:
            return "effect"
        if self.p_value < ALPHA or self.rival == EYES:
            return f"not claimed: {self.rival} may explain it"
        return "not significant"

    def leading(self, channels: tuple[str, ...]) -> list[dict[str, Any]]:
        """The first few significant clusters."""
        found = []
        for index in np.flatnonzero(self.p_values[:MOST_LISTED] < ALPHA):
            inside = self.clusters == index
            masses = (self.statistic * inside).sum(axis=1)
            strongest = np.argsort(-abs(masses))[: min(MOST_LISTED, np.count_nonzero(masses))]
            found.append(
                {
                    "p_value": float(self.p_values[index]),
                    "mass": round(float(masses.sum()), 1),
                    "span_s": self.times_s[inside.any(axis=0)][[0, -1]].tolist(),
                    "strongest_at": [channels[channel] for channel in strongest],
                }
            )
        return found


@dataclass(frozen=True)
class Pair:
    """A follow-up: the second class less the first, where and when the effect is."""

    first: str
    second: str
    size: float
    margin: float
    p_value: float  # of its own cluster test, corrected for all pairs


@dataclass(frozen=True)
class Effect:
    """A claim: a cluster that survived the correction and every control."""

    contrast: str
    measure: str
    p_value: float
    text: str
    count: int
    channel: str  # where the cluster is strongest
    span_s: Window  # of the cluster at that channel
    compared: tuple[str, ...]  # `size` is the first class less the second; none for a slope
    step: float  # the rise of a number that a slope is given for
    unit: str
    size: float  # the mean over that span
    margin: float  # half of its 95% confidence interval
    times_s: Floats
    course: Floats  # (2, times) size and margin at that channel
    topography: Floats  # (channels,) the size over that span
    pairs: tuple[Pair, ...] = ()

    def metrics(self) -> dict[str, Any]:
        drawn = ("times_s", "course", "topography", "margin")
        figures = {key: value for key, value in asdict(self).items() if key not in drawn}
        return figures | {"interval_95": [self.size - self.margin, self.size + self.margin]}


@dataclass(frozen=True)
class Estimate:
    """A subject's effect of one contrast on one measure, as the group's test takes it."""

    contrast: str
    measure: str  # also reaction_s, which has one channel and one time
    levels: tuple[str, ...]
    weights: Floats  # (df, columns) the sums of coefficients that the trials could tell
    times_s: Floats
    values: Samples  # (df, channels, times) those sums
    eyes: dict[str, Samples]  # (df, times) the same for each eye channel
    step: float
    rival: str
    first_level: int  # the column that was largest in the first trial


@dataclass(frozen=True)
class Score:
    """Cross-validated balanced accuracy, over the whole window and over time."""

    task: str  # move_vs_rest, or a contrast
    features: str  # slow_potentials, band_power or eog
    trials: int
    classes: int
    accuracy: float
    null: Floats  # the accuracy with each permutation of the labels
    p_value: float  # in a subject's results, corrected for all its scores from the scalp
    over_time: Table  # time_s, accuracy, null_mean, null_limit, p_value: corrected for all times

    @property
    def chance(self) -> float:
        return 1 / self.classes

    @property
    def null_mean(self) -> float:
        return float(self.null.mean())

    @property
    def null_limit(self) -> float:
        return float(np.quantile(self.null, 1 - ALPHA))


@dataclass(frozen=True)
class Responses:
    """The averages, tests and claims that subjects and the group have alike."""

    scalp: Scalp
    sites: tuple[str, ...]  # the channels whose traces are drawn
    # movement (less the flash's response), flash, and where they can be had: recorded (with that
    # response), fitted_flash, lrp, mu, beta and spectrogram
    averages: dict[str, Averages]
    tests: tuple[ClusterTest, ...]
    effects: tuple[Effect, ...]
    reactions: dict[str, float]  # by contrast: the p-value of a difference in reaction time
    erd_window_s: Window
    rebound_window_s: Window
    beta_settled: bool = True  # whether its baseline is free of the last move's rebound
    slow_intact: bool = True  # whether the high-pass has spared the readiness potential

    def measures(self) -> dict[str, tuple[Averages, Window]]:
        """The averages and window of each figure that sums up all moves."""
        wanted = {"readiness_uv": ("movement", READINESS_WINDOW_S)}
        wanted |= {"lrp_uv": ("lrp", READINESS_WINDOW_S)}
        for name, window_s in (("erd", self.erd_window_s), ("rebound", self.rebound_window_s)):
            wanted |= {f"{name}_percent.{band}": (band, window_s) for band in BANDS}
        return {
            name: (self.averages[kind], window_s)
            for name, (kind, window_s) in wanted.items()
            if kind in self.averages and covered(self.averages[kind].times_s, window_s).any()
        }

    def trusts(self, measure: str) -> bool:
        """Whether one of `measures` is free of the last move's rebound and of the high-pass."""
        if measure.endswith("_uv"):
            return self.slow_intact
        return self.beta_settled or not measure.endswith("beta")

    def metrics(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"erd_percent": {}, "rebound_percent": {}, "cluster_tests": {}}
        for name, (averages, window_s) in self.measures().items():
            key, _, band = name.partition(".")
            values = averages.within(window_s)[0].tolist()
            by_channel = {
                channel: round(value, 2) if self.trusts(name) and np.isfinite(value) else None
                for channel, value in zip(averages.channels, values, strict=True)
            }
            (figures[key] if band else figures)[band or key] = by_channel.get("LRP", by_channel)
        for test in self.tests:
            figures["cluster_tests"].setdefault(test.contrast, {})[test.measure] = {
                "outcome": test.outcome,
                "p_value": test.p_value,
                "uncorrected_p_value": test.uncorrected_p_value,
                "p_value_with_eyes": test.p_value_with_eyes,
                "significant_clusters": int((test.p_values < ALPHA).sum()),
                "clusters": test.leading(self.scalp.channels),
            }
        effects = [effect.metrics() for effect in self.effects]
        return {"effects": effects, **figures, "reaction_time_p_value": self.reactions}


@dataclass(frozen=True)
class SubjectAnalysis:
    hand: str | None  # left, right or both; None if nobody stated it
    cleaning: Cleaning
    # Every pulse: the columns of epochs.csv, analysed, not_analysed (why), hand and MEASURES
    fates: Table
    steps: tuple[Step, ...]  # rejection and the analyses, done or left out
    responses: Responses | None = None  # None with too few trials; `steps` says so
    scores: tuple[Score, ...] = ()
    estimates: tuple[Estimate, ...] = ()
    findings: tuple[Finding, ...] = ()  # the cleaning's too
    unknown_columns: tuple[str, ...] = ()  # contrasts that the trials lack

    def metrics(self) -> dict[str, Any]:
        """To be merged into the top of metrics.json."""
        channels = self.cleaning.channels
        scalp = set(channels.loc[channels["type"] == "eeg", "name"])
        steps = (*self.cleaning.steps, *self.steps)
        eeg = {
            "scalp_channels": len(scalp),
            "bad_channels": sorted(scalp & set(self.cleaning.bad_channels["channel"])),
            "ok_trials": int((self.fates["status"] == "ok").sum()),
            "clean_epochs": int(self.fates.loc[self.fates["status"] == "ok", "epoch"].count()),
            "analysed_trials": int(self.fates["analysed"].sum()),
            "left_out": {step.name: step.text for step in steps if not step.done},
        }
        responses = self.responses.metrics() if self.responses else {"effects": []}
        tasks = dict.fromkeys([AGAINST_REST, "target", "move", *(x.task for x in self.scores)])
        return {"eeg": eeg, **responses, "decoding": {task: self._scores(task) for task in tasks}}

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
    subjects: Table  # subject, hand, analysed_trials, in_averages, pooled_by_move, note
    layouts: Table  # subject, hand, naming, position, x, y: centred and scaled, in camera 1
    steps: tuple[Step, ...]
    # subject, task, features, trials, accuracy, null_mean, p_value
    scores: Table = field(default_factory=pd.DataFrame)
    # task, features, subjects, accuracy, null_mean, significant_subjects, p_value
    decoding: Table = field(default_factory=pd.DataFrame)
    # task, features, time_s, subjects, accuracy, margin, null_mean, p_value
    decoding_over_time: Table = field(default_factory=pd.DataFrame)
    responses: Responses | None = None  # None if no subject has any

    def metrics(self) -> dict[str, Any]:
        """To be merged into the top of the dataset's metrics.json."""
        inside = self.subjects["in_averages"].astype(bool)
        outside = self.subjects[~inside]
        return {
            **(self.responses.metrics() if self.responses else {"effects": []}),
            "decoding": self.decoding.to_dict("records"),
            "group": {
                "subjects": self.subjects.loc[inside, "subject"].tolist(),
                "kept_out": dict(zip(outside["subject"], outside["note"], strict=True)),
                "left_out": {step.name: step.text for step in self.steps if not step.done},
            },
        }


def covered(times_s: Floats, window_s: Window) -> Bools:
    """Which times lie in a window, both ends included."""
    return (times_s >= window_s[0] - 1e-9) & (times_s <= window_s[1] + 1e-9)


def span_text(window_s: Window | Floats) -> str:
    return f"{round(window_s[0], 6):g} to {round(window_s[1], 6):g} s".replace("-", "−")


def p_text(p_value: float) -> str:
    return "" if np.isnan(p_value) else f"{p_value:.3f}" if p_value >= 0.0005 else f"{p_value:.0e}"
