"""Eye artefacts, removed by a matrix that is fitted on a sample of the recordings."""

import warnings

import mne
import numpy as np
from scipy import signal

from pollex.arrays import Floats
from pollex.config.eeg import CleaningSettings
from pollex.eeg.results import Scalp, Step
from pollex.eeg.scalp import find_sites

NAME = "Eye artefacts"
MIN_ICA_CHANNELS = 16
ICA_PREFERRED_CHANNELS = 32
MOST_COMPONENTS = 30
SAMPLES_PER_WEIGHT = 20
MOST_ITERATIONS = 100  # eye components are the first to settle
EYE_BAND_HZ = 10.0
EOG_CORRELATION = 0.5
FRONTAL_CORRELATION = 0.7  # these channels hold brain activity too
FRONT = 0.3  # of the head's radius: such a component must peak in front of this
GROSS_ARTEFACT_RATIO = 5.0


def fit_eye_removal(
    eeg: Floats, eog: Floats, rate_hz: float, scalp: Scalp, settings: CleaningSettings
) -> tuple[Floats, Step]:
    """The matrix (scalp, scalp + EOG) that gives the clean EEG, from (windows, channels, samples).

    The windows must be free of drift, which ICA and regression would both waste themselves on.
    """
    channels, eyes = eeg.shape[1], eog.shape[1]
    untouched = np.eye(channels, channels + eyes)
    if settings.eyes == "none":
        return untouched, Step(NAME, False, "Switched off by cleaning.eyes.")
    size = np.ptp(eeg, axis=2).max(axis=1)
    sound = size <= GROSS_ARTEFACT_RATIO * np.quantile(size, 0.8)
    eeg, eog = eeg[sound], eog[sound]

    prefers_ica = not eyes or channels >= ICA_PREFERRED_CHANNELS
    if settings.eyes == "regression" or (settings.eyes == "auto" and not prefers_ica):
        if not eyes:
            return untouched, Step(NAME, False, "Regression needs an EOG channel; there is none.")
        text = f"Eye artefacts were removed by regression on {eyes} EOG channel{'s' * (eyes > 1)}."
        return np.c_[np.eye(channels), -regression_weights(eeg, eog)], Step(NAME, True, text)

    references = eog if eyes else _frontal_signals(eeg, scalp)
    if channels < MIN_ICA_CHANNELS or not references.shape[1]:
        lacking = "neither an EOG nor a frontal channel" if channels >= MIN_ICA_CHANNELS else ""
        reason = lacking or f"only {channels} scalp channels, and ICA needs {MIN_ICA_CHANNELS}"
        no_eog = "" if eyes else " Regression needs an EOG channel."
        return untouched, Step(NAME, False, f"The recording has {reason}.{no_eog}")
    cleaner, text = _ica(eeg, references, rate_hz, None if eyes else scalp, settings.seed)
    return cleaner @ untouched, Step(NAME, True, text)


def regression_weights(eeg: Floats, eog: Floats) -> Floats:
    """(scalp, EOG) how much of each EOG channel each scalp channel holds."""
    scalp, eyes = (np.hstack(list(x - x.mean(axis=2, keepdims=True))) for x in (eeg, eog))
    return np.linalg.lstsq(eyes @ eyes.T, eyes @ scalp.T, rcond=1e-10)[0].T


def _frontal_signals(eeg: Floats, scalp: Scalp) -> Floats:
    """In place of an EOG: blinks above the eyes, and gaze between the temples."""
    above, beside = (
        [scalp.channels.index(name) for name in find_sites(scalp, sites)]
        for sites in (("Fp1", "Fp2"), ("F7", "F8"))
    )
    found = [eeg[:, above].mean(axis=1, keepdims=True)] if above else []
    return np.concatenate([*found, np.diff(eeg[:, beside], axis=1)], axis=1)


def _ica(
    eeg: Floats, references: Floats, rate_hz: float, frontal: Scalp | None, seed: int
) -> tuple[Floats, str]:
    patterns, filters = _decompose(np.hstack(list(eeg)), rate_hz, seed)
    slow = signal.butter(2, EYE_BAND_HZ, fs=rate_hz, output="sos")
    courses = signal.sosfiltfilt(slow, np.concatenate([filters @ eeg, references], axis=1))
    count = len(filters)
    likeness = abs(np.corrcoef(np.hstack(list(courses)))[:count, count:]).max(axis=1)
    ocular = likeness > (FRONTAL_CORRELATION if frontal else EOG_CORRELATION)
    if frontal and frontal.placed:
        ocular &= frontal.directions[abs(patterns).argmax(axis=0), 1] > FRONT
    found = ", ".join(f"{r:.2f}" for r in sorted(likeness[ocular], reverse=True))
    text = (
        f"Of {count} independent components (FastICA on a 1–40 Hz copy, seed {seed}), "
        f"{ocular.sum() or 'none'} followed the {'frontal channels' if frontal else 'EOG'}"
    )
    removed = "was removed" if ocular.sum() == 1 else "were removed"
    text += f" (|r| = {found}) and {removed}." if found else ", and all were kept."
    return np.eye(eeg.shape[1]) - patterns[:, ocular] @ filters[ocular], text


def _decompose(eeg: Floats, rate_hz: float, seed: int) -> tuple[Floats, Floats]:
    """Patterns (channels, components) and filters (components, channels), in the data's unit."""
    variances = np.linalg.eigvalsh(np.cov(eeg))
    rank = int((variances > 1e-7 * variances.max()).sum())
    affordable = int(np.sqrt(eeg.shape[1] / SAMPLES_PER_WEIGHT))
    count = max(min(rank, affordable, MOST_COMPONENTS), 2)
    raw = mne.io.RawArray(eeg, mne.create_info(len(eeg), rate_hz, "eeg"), verbose="error")
    ica = mne.preprocessing.ICA(count, rng=seed, max_iter=MOST_ITERATIONS, verbose="error")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "FastICA did not converge")
        ica.fit(raw, verbose="error")
    filters = ica.unmixing_matrix_ @ ica.pca_components_[:count] / ica.pre_whitener_.T
    return ica.get_components() * ica.pre_whitener_, filters
