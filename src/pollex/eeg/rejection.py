"""Follow every pulse to its clean epoch, or to the reason it has none."""

from collections.abc import Collection
from dataclasses import dataclass

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw

from pollex.arrays import Floats
from pollex.config.eeg import EpochSettings, RejectionSettings
from pollex.eeg.epochs import Recordings, obstacles, recording_keys
from pollex.eeg.names import public_text
from pollex.eeg.record import Step

AUTO_LIMITS_UV = (100.0, 500.0)
AUTO_DEVIATIONS = 4.0
AUTO_LEAST_RATIO = 1.5  # to the median; among few trials the spread can be tiny by chance
MAD_TO_SD = 1.4826
FATE_COLUMNS = ["run", "trial", "pulse_s", "status", "move", "corrected"]


@dataclass(frozen=True)
class Selection:
    fates: pd.DataFrame  # FATE_COLUMNS, epoch, peak_to_peak_uv, reason: a row for each trial
    limit_uv: float
    step: Step


def select_trials(
    raws: Recordings,
    trials: pd.DataFrame,
    epochs: EpochSettings,
    settings: RejectionSettings,
    other_statuses: Collection[str] = (),
) -> Selection:
    """A trial keeps all its epochs or none, so that the sets match row for row.

    Trials of the `other_statuses` are judged by the limit that the ok ones set.
    """
    pulse_s, onset_s = trials[["eeg_pulse_s", "eeg_onset_s"]].to_numpy(dtype=float).T
    ok = (trials["status"] == "ok").to_numpy(dtype=bool)
    wanted = ok | trials["status"].isin(other_statuses).to_numpy(dtype=bool)
    onset_s = np.where(trials["onset_s"].isna(), pulse_s, onset_s)  # of a trial with no move
    start_s = np.minimum(pulse_s, onset_s) + epochs.tmin_s
    end_s = np.maximum(pulse_s, onset_s) + epochs.tmax_s
    found = inspect(raws, recording_keys(raws, trials)[wanted], start_s[wanted], end_s[wanted])
    ranges_uv = found["peak_to_peak_uv"]
    limit_uv = peak_to_peak_limit_uv(ranges_uv[ok[wanted]].dropna().to_numpy(), settings)

    fates = trials[FATE_COLUMNS].assign(
        epoch=pd.Series(pd.NA, index=trials.index, dtype="Int64"),
        peak_to_peak_uv=found["peak_to_peak_uv"].round(1),
        reason=judge(found, limit_uv),
    )
    fates["reason"] = fates["reason"].astype(object).where(wanted, "status " + trials["status"])
    kept = fates["reason"] == ""
    fates.loc[kept, "epoch"] = np.arange(kept.sum())
    measured = int(ranges_uv.notna().sum())
    return Selection(fates, limit_uv, _step(limit_uv, measured, int(kept.sum()), settings))


def inspect(raws: Recordings, keys: pd.Series, start_s: Floats, end_s: Floats) -> pd.DataFrame:
    """For each interval: why it is unusable (or ""), else its widest range, and in which channel.

    `keys` are the `recording_keys` of the intervals' trials.
    """
    rows = [
        (reason, np.nan, "") if reason else _measure(raws[key], start, end)
        for reason, key, start, end in zip(
            obstacles(raws, keys, start_s, end_s).tolist(), keys, start_s, end_s, strict=True
        )
    ]
    table = pd.DataFrame(rows, index=keys.index, columns=["reason", "peak_to_peak_uv", "channel"])
    return table.astype({"peak_to_peak_uv": float})


def judge(found: pd.DataFrame, limit_uv: float) -> pd.Series:
    """The reasons from `inspect`, with one for each interval that is over the limit."""
    over = [f"over {limit_uv:.0f} µV peak to peak at {channel}" for channel in found["channel"]]
    return found["reason"].mask(found["peak_to_peak_uv"] > limit_uv, over)


def peak_to_peak_limit_uv(ranges_uv: Floats, settings: RejectionSettings) -> float:
    """By default, where the subject's own ranges become outliers on a log scale."""
    if settings.peak_to_peak_uv != "auto":
        return settings.peak_to_peak_uv or np.inf
    if not len(ranges_uv):
        return AUTO_LIMITS_UV[1]
    logs = np.log(ranges_uv.clip(min=1e-6))
    spread = MAD_TO_SD * np.median(abs(logs - np.median(logs)))
    limit_uv = np.exp(np.median(logs) + max(AUTO_DEVIATIONS * spread, np.log(AUTO_LEAST_RATIO)))
    return float(np.clip(np.ceil(limit_uv), *AUTO_LIMITS_UV))


def _measure(raw: BaseRaw, start_s: float, end_s: float) -> tuple[str, float, str]:
    marks = raw.annotations
    onset_s = marks.onset - raw.first_time
    for text in marks.description[(onset_s < end_s) & (onset_s + marks.duration > start_s)]:
        if text.lower().startswith("bad"):
            return f"marked {public_text(text)} in the EEG", np.nan, ""
    rate_hz, picks = raw.info["sfreq"], mne.pick_types(raw.info, eeg=True)
    data_uv = 1e6 * raw.get_data(picks, round(start_s * rate_hz), round(end_s * rate_hz) + 1)
    ranges_uv = np.ptp(data_uv, axis=1)
    return "", ranges_uv.max(), raw.ch_names[picks[ranges_uv.argmax()]]


def _step(limit_uv: float, measured: int, kept: int, settings: RejectionSettings) -> Step:
    if not settings.peak_to_peak_uv:
        return Step("Rejection", False, "Switched off by rejection.peak_to_peak_uv.")
    text = (
        f"Trials in which any scalp channel spanned more than {limit_uv:.0f} µV were rejected "
        f"({measured - kept} of {measured})."
    )
    if settings.peak_to_peak_uv == "auto" and limit_uv not in AUTO_LIMITS_UV:
        text += (
            f" That limit lay {AUTO_DEVIATIONS:g} robust SD above the median of the participant's "
            f"trials on a logarithmic scale, and at least {AUTO_LEAST_RATIO:g} times as high."
        )
    return Step("Rejection", True, text)
