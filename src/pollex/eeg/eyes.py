"""Eye artefacts: independent components are removed, and then what the EOG still explains."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw

from pollex.arrays import Floats
from pollex.config.eeg import CleaningSettings
from pollex.eeg.channels import BLINKS, GAZE
from pollex.eeg.preprocess import SURVEY_BAND_HZ, band_passed
from pollex.eeg.record import Step
from pollex.eeg.scalp import find_sites, scalp_of
from pollex.errors import PollexError

NAME = "Eye artefacts"
MIN_ICA_CHANNELS = 16
ICA_PREFERRED_CHANNELS = 32
MOST_COMPONENTS = 30
SAMPLES_PER_WEIGHT = 20
MOST_ITERATIONS = 100  # eye components are the first to settle
EYE_BAND_HZ = (0.0, 10.0)
EOG_CORRELATION = 0.5
FRONTAL_CORRELATION = 0.7  # these channels hold brain activity too
FRONT = 0.3  # of the head's radius: such a component must peak in front of this
GROSS_ARTEFACT_RATIO = 5.0
GAZE_SITES = (("F8", "F7"), ("AF8", "AF7"), ("Fp2", "Fp1"), ("F4", "F3"))  # the best first
ICA_CHUNK_SAMPLES = 50_000  # MNE makes several copies of what it is given


@dataclass(frozen=True)
class EyeRemoval:
    controls: dict[str, dict[str, float]]  # channels to add, as weights of the scalp's
    step: Step
    ica: mne.preprocessing.ICA | None = None
    regression: mne.preprocessing.EOGRegression | None = None
    # component, eye_correlation, removed, channel, weight, x, y, z: a row for each of both
    components: pd.DataFrame = field(default_factory=pd.DataFrame)

    def apply(self, raw: BaseRaw) -> None:
        """In place. The controls are taken first, so that they keep the eyes."""
        controls = [_weighted(raw, weights) for weights in self.controls.values()]
        if self.ica and self.ica.exclude:
            for start in range(0, raw.n_times, ICA_CHUNK_SAMPLES):
                self.ica.apply(raw, start=start, stop=min(start + ICA_CHUNK_SAMPLES, raw.n_times))
        if self.regression:
            self.regression.apply(raw, copy=False)
        if controls:
            info = mne.create_info(list(self.controls), raw.info["sfreq"], "eog")
            raw.add_channels([mne.io.RawArray(controls, info)], force_update_info=True)


def fit_eye_removal(sample: mne.BaseEpochs, settings: CleaningSettings) -> EyeRemoval:
    """From the windows of a session's survey, with the bad channels mended and re-referenced."""
    size = np.ptp(sample.get_data("eeg"), axis=2).max(axis=1)
    sample = sample[size <= GROSS_ARTEFACT_RATIO * np.quantile(size, 0.8)]
    leads = _independent_leads(sample)
    controls = _controls(sample.info, has_eog=bool(leads))
    channels = len(scalp_of(sample.info).channels)

    prefers_ica = not leads or channels >= ICA_PREFERRED_CHANNELS
    wants_ica = settings.eyes == "ica" or (settings.eyes == "auto" and prefers_ica)
    ica, regression, components, done = None, None, pd.DataFrame(), []
    if wants_ica and channels >= MIN_ICA_CHANNELS and (leads or controls):
        passed = mne.EpochsArray(band_passed(sample.get_data()), sample.info)
        ica = _fit_ica(passed, settings.seed)
        components, text = _choose_components(ica, passed, leads, controls, settings)
        done.append(text)
        ica.apply(sample)
    elif settings.drop_components or settings.keep_components:
        raise PollexError(
            "cleaning.drop_components or keep_components is set, but no ICA was made of this EEG. "
            f"Remove it, or set cleaning.eyes to ica, which needs {MIN_ICA_CHANNELS} channels."
        )
    if leads and settings.eyes != "none":
        # Gaze is slow, and ICA on a high-passed copy can miss it.
        regression = mne.preprocessing.EOGRegression("eeg", picks_artifact=leads, proj=False)
        regression.fit(mne.EpochsArray(band_passed(sample.get_data(), EYE_BAND_HZ), sample.info))
        done.append(
            f"{'Remaining eye' if ica else 'Eye'} artefacts were removed by linear regression on "
            f"the EOG ({', '.join(leads)}), fitted below {EYE_BAND_HZ[1]:g} Hz."
        )
    if done:
        step = Step(NAME, True, " ".join(done))
    elif settings.eyes == "none":
        step = Step(NAME, False, "Switched off by cleaning.eyes.")
    else:
        needs = f", and ICA needs {MIN_ICA_CHANNELS} scalp channels with frontal ones among them"
        step = Step(NAME, False, f"There is no EOG channel to regress on{needs * wants_ica}.")
    return EyeRemoval(controls, step, ica, regression, components)


def _independent_leads(sample: mne.BaseEpochs) -> list[str]:
    """The EOG, less any lead that the others add up to, which would make regression singular."""
    leads: list[str] = []
    for n in mne.pick_types(sample.info, eog=True):
        tried = [*leads, sample.ch_names[n]]
        if _rank(sample.get_data(tried)) == len(tried):
            leads = tried
    return leads


def _rank(windows: Floats) -> int:
    """Of (windows, channels, samples), allowing for the rounding of a 16-bit file."""
    joined = np.hstack(list(windows))
    return int(np.linalg.matrix_rank(joined @ joined.T, rtol=1e-7, hermitian=True))


def _controls(info: mne.Info, has_eog: bool) -> dict[str, dict[str, float]]:
    scalp, controls = scalp_of(info), {}
    if pairs := [pair for sites in GAZE_SITES if len(pair := find_sites(scalp, sites)) == 2]:
        controls[GAZE] = dict(zip(pairs[0], (1.0, -1.0), strict=True))
    if not has_eog and (above := find_sites(scalp, ("Fp1", "Fp2"))):
        controls[BLINKS] = dict.fromkeys(above, 1 / len(above))
    return {name: weights for name, weights in controls.items() if name not in info["ch_names"]}


def _weighted(signals: BaseRaw | mne.BaseEpochs, weights: dict[str, float]) -> Floats:
    return np.array(list(weights.values())) @ signals.get_data(list(weights))


def _fit_ica(passed: mne.BaseEpochs, seed: int) -> mne.preprocessing.ICA:
    affordable = int(np.sqrt(len(passed) * len(passed.times) / SAMPLES_PER_WEIGHT))
    count = max(min(_rank(passed.get_data("eeg")), affordable, MOST_COMPONENTS), 2)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "FastICA did not converge")
        return mne.preprocessing.ICA(count, rng=seed, max_iter=MOST_ITERATIONS).fit(
            passed, picks="eeg"
        )


def _choose_components(
    ica: mne.preprocessing.ICA,
    passed: mne.BaseEpochs,
    leads: list[str],
    controls: dict[str, dict[str, float]],
    settings: CleaningSettings,
) -> tuple[pd.DataFrame, str]:
    """Set `ica.exclude`, and describe the components as a table and in words."""
    scalp, count, patterns = scalp_of(passed.info), ica.n_components_, ica.get_components()
    drop, keep = set(settings.drop_components), set(settings.keep_components)
    if max(drop | keep, default=0) >= count or drop & keep:
        raise PollexError(
            f"cleaning.drop_components and keep_components must name different components, from "
            f"0 to {count - 1}. The report shows them."
        )
    eyes = [{lead: 1.0} for lead in leads] or list(controls.values())
    courses = [
        ica.get_sources(passed).get_data(),
        *(_weighted(passed, eye)[:, None] for eye in eyes),
    ]
    correlation = np.corrcoef(np.hstack(list(band_passed(np.hstack(courses), EYE_BAND_HZ))))
    likeness = abs(correlation[:count, count:]).max(axis=1)
    limit = EOG_CORRELATION if leads else FRONTAL_CORRELATION
    is_ocular = likeness > limit
    if not leads and scalp.placed:
        is_ocular &= scalp.directions[abs(patterns).argmax(axis=0), 1] > FRONT
    ocular = set(np.flatnonzero(is_ocular).tolist())
    ica.exclude, ica.labels_["eog"] = sorted((ocular | drop) - keep), sorted(ocular)

    text = (
        f"FastICA (Hyvärinen, 1999) gave {count} components of {len(passed) * passed.tmax:.0f} s "
        f"of the EEG, band-passed at {SURVEY_BAND_HZ[0]:g}–{SURVEY_BAND_HZ[1]:g} Hz. Of these, "
        f"{len(ocular) or 'none'} correlated with "
        f"{'the EOG' if leads else 'the frontal channels and peaked frontally'} (|r| > {limit:g})"
    )
    if chosen := ocular.symmetric_difference(ica.exclude):
        text += (
            f"; on inspection {len(chosen & keep)} of those were kept and {len(chosen & drop)} "
            "others added"
        )
    text += f", and {len(ica.exclude) or 'none'} {'were' if ica.exclude[1:] else 'was'} removed."
    channel, component = np.indices(patterns.shape).reshape(2, -1)
    table = {
        "component": component,
        "eye_correlation": likeness[component].round(2),
        "removed": np.isin(component, ica.exclude),
        "channel": np.array(scalp.channels)[channel],
        "weight": (patterns / abs(patterns).max(axis=0)).ravel().round(3),
        **dict(zip("xyz", scalp.directions[channel].round(3).T, strict=True)),
    }
    return pd.DataFrame(table), text
