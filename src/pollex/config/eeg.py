"""Settings for epochs, cleaning and analysis of the EEG."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, model_validator

from pollex.config.section import Section

LONGEST_REACH_S = 30.0
MOST_PERMUTATIONS = 100_000


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("the first number must be below the second")
    return pair


def _long_enough(span_s: tuple[float, float]) -> tuple[float, float]:
    if round(span_s[1] - span_s[0], 6) < 0.1:
        raise ValueError("the end must be at least 0.1 s after the start")
    return span_s


Offset = Annotated[float, Field(ge=-LONGEST_REACH_S, le=LONGEST_REACH_S)]
Span = Annotated[tuple[Offset, Offset], AfterValidator(_long_enough)]
Frequency = Annotated[int, Field(ge=4, le=40)]
Band = Annotated[tuple[Frequency, Frequency], AfterValidator(_rising)]
Columns = Annotated[tuple[str, ...], AfterValidator(lambda names: tuple(dict.fromkeys(names)))]
Permutations = Annotated[int, Field(ge=20, le=MOST_PERMUTATIONS)]


class EpochSettings(Section):
    """The stretch of EEG that is cut around each onset and each pulse."""

    tmin_s: Offset = -2.5
    """Start, relative to the event."""
    tmax_s: Offset = 2.5
    """End, relative to the event."""
    other_statuses: tuple[
        Literal[
            "no_move",
            "multiple",
            "early",
            "uncertain",
            "tracking_lost",
            "timing_uncertain",
            "excluded",
        ],
        ...,
    ] = ()
    """Trials that get epochs beside the ok ones, as in [no_move]. No analysis takes them."""

    @model_validator(mode="after")
    def _starts_before_it_ends(self) -> Self:
        _long_enough((self.tmin_s, self.tmax_s))
        return self


class CleaningSettings(Section):
    """Cleaning the continuous EEG."""

    rename_channels: dict[str, str] = Field(default={})
    """Electrodes for channels whose names do not tell, as in {Ch1: C3, Ch2: Cz}."""
    channel_types: dict[str, Literal["eeg", "eog", "emg", "ecg", "misc"]] = Field(default={})
    """Types for channels whose names do not tell, as in {EXG1: eog}: eeg, eog, emg, ecg or misc."""
    scale: PositiveFloat = 1.0
    """Multiplies the recording, where its header gives the wrong unit or gain."""
    montage: str = "auto"
    """The name of one of MNE's built-in montages, or auto to find it from the channels."""
    high_pass_hz: Annotated[float, Field(ge=0.01, le=2)] | None = 0.1
    """From 0.3 Hz up it distorts the readiness potential; null for none."""
    low_pass_hz: Annotated[float, Field(ge=10)] | None = None
    """Null for none: each analysis limits its own band."""
    line_hz: Literal["auto"] | Annotated[float, Field(ge=10)] | None = "auto"
    """Mains frequency, notched with its harmonics; auto finds 50 or 60 Hz, null leaves it in."""
    max_rate_hz: float = Field(default=512.0, ge=100)
    """Faster recordings are decimated to at most this rate."""
    bad_channels: tuple[str, ...] = ()
    """Channels to treat as bad beside those that are found."""
    find_bad_channels: bool = True
    """Look for flat, noisy and unconnected channels in each recording."""
    reference: Literal["average", "recorded"] | Annotated[tuple[str, ...], Field(min_length=1)] = (
        "average"
    )
    """The average of the scalp channels, as recorded, or a list of channels such as [M1, M2]."""
    eyes: Literal["auto", "ica", "regression", "none"] = "auto"
    """How eye artefacts are removed; auto takes ICA from 32 channels up, or if there is no EOG."""
    drop_components: tuple[NonNegativeInt, ...] = ()
    """Independent components to remove as well, by their numbers in the report."""
    keep_components: tuple[NonNegativeInt, ...] = ()
    """Independent components to keep although they follow the eyes."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seed of the ICA."""


class RejectionSettings(Section):
    """Rejecting bad epochs."""

    peak_to_peak_uv: Literal["auto"] | PositiveFloat | None = "auto"
    """Largest range in any scalp channel; auto sets it from the subject's trials, null has none."""


class AnalysisSettings(Section):
    """Statistics and decoding."""

    contrasts: Columns = ("target", "move")
    """Columns of the trials or log.csv to test: text is compared, a number is regressed on."""
    between: Columns = ()
    """Columns of participants.tsv to test across the subjects, in the same way."""
    channels: tuple[str, ...] = Field(default=("C3", "Cz", "C4"), min_length=1, max_length=6)
    """Where traces are drawn; the nearest electrode stands in for one that is absent."""
    baseline_s: Span = (-2.0, -0.5)
    """The baseline of potentials and power, relative to the flash."""
    settle_s: float = Field(default=0.5, ge=0, le=LONGEST_REACH_S)
    """A trial is analysed only if the thumb has rested this long when its baseline begins."""
    move_window_s: Span = (-0.5, 1.0)
    """Where desynchronisation is measured and trials are decoded, relative to the onset."""
    rebound_window_s: Span = (1.0, 2.0)
    """Where the rebound is measured, relative to the onset."""
    test_window_s: Span = (-1.0, 2.0)
    """What the cluster tests and the decoding over time cover, relative to the onset."""
    smoothing_s: float = Field(default=0.03, ge=0.008, le=0.2)
    """SD of the Gaussian that smooths onset-locked potentials; 0.03 halves the power at 4.4 Hz."""
    mu_hz: Band = (8, 13)
    """The mu band."""
    beta_hz: Band = (15, 30)
    """The beta band."""
    laplacian: bool = True
    """Measure power on the surface Laplacian, where there are 16 placed channels or more."""
    permutations: Permutations = 1000
    """For each cluster test, and for decoding from the slow potentials of the whole window."""
    costly_permutations: Permutations = 200
    """For pairs of classes, for decoding from band power, and for all decoding over time."""
    cluster_threshold_p: float = Field(default=0.05, gt=0, lt=0.5)
    """Points with an uncorrected p-value below this form the clusters."""
    folds: int = Field(default=5, ge=2, le=20)
    """Most folds of the cross-validation: whole runs if there are three or more, else blocks."""
    min_trials: int = Field(default=20, ge=8)
    """With fewer trials there is no decoding score and no test between classes."""
    min_class_trials: int = Field(default=5, ge=3)
    """A smaller class is set aside: it is not tested, and does not enter the group."""
    keep_failed: tuple[str, ...] = ()
    """Subjects who enter the group although their verdict is failed."""
    pool_moves: Literal["checked", "by_name"] = "checked"
    """Checked pools subjects by move only if their layouts agree; by_name trusts the names."""
    seed: NonNegativeInt = 0
    """Seed of the permutations."""

    @model_validator(mode="after")
    def _baseline_precedes_the_flash(self) -> Self:
        if self.baseline_s[1] > 0:
            raise ValueError("baseline_s must end at or before the flash, which is at 0")
        return self

    @model_validator(mode="after")
    def _each_test_has_its_own_name(self) -> Self:
        names = ["baseline", "all", *self.contrasts, *self.between]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two tests would be named {twice[0]}: rename that column")
        return self
