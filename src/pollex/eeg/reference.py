"""The new reference: for the scalp, and for any EOG lead that shared the old one."""

from collections.abc import Collection, Mapping

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.config.eeg import CleaningSettings
from pollex.eeg.bad_channels import FLAT_V
from pollex.eeg.channels import Channels
from pollex.eeg.mixing import BadChannels, Mixing, mixed_windows
from pollex.eeg.results import Scalp, Step
from pollex.eeg.scalp import angles_deg
from pollex.errors import PollexError

NAME = "Reference"
AS_RECORDED = "the recording's own reference"
MIN_AVERAGE_CHANNELS = 16
NEIGHBOURS, MIN_LIKENESS = 4, 0.3
SHARED_SLOPE = 0.5  # about 1 for a lead against the amplifier's reference, and 0 for a bipolar pair


def rereference(
    mixing: Mixing,
    windows: Mapping[str, Floats],
    channels: Channels,
    bad: BadChannels,
    settings: CleaningSettings,
) -> tuple[str, Step]:
    """Change the matrices of `mixing`, and name the reference that they now have."""
    scalp, eyes = mixing.rows("eeg"), mixing.rows("eog")
    if settings.reference == "recorded":
        return AS_RECORDED, Step(NAME, True, "The recording's reference was kept.")
    if settings.reference == "average":
        if not channels.positions_m or scalp.stop < MIN_AVERAGE_CHANNELS:
            need = f"An average reference needs {MIN_AVERAGE_CHANNELS} channels of a known montage"
            return AS_RECORDED, Step(NAME, False, f"{need}, so the recording's reference was kept.")
        new = {run: m[scalp].mean(axis=0, keepdims=True) for run, m in mixing.matrices.items()}
        name, detail = "the average", f" of {scalp.stop} channels"
    else:
        leads = sorted(set(channels.find(settings.reference, "reference")))
        _check_leads(leads, bad)
        new = dict.fromkeys(windows, np.isin(mixing.conditioned, leads)[None] / len(leads))
        name, detail = " and ".join(leads), ""

    eog = mixed_windows({run: m[eyes] for run, m in mixing.matrices.items()}, windows)
    monopolar = shares_reference(eog, mixed_windows(new, windows))
    for run, matrix in mixing.matrices.items():
        matrix[scalp] -= new[run]
        matrix[eyes] -= monopolar[:, None] * new[run]
    text = f"The EEG was referred to {name}{detail}."
    if names := ", ".join(np.array(mixing.info["ch_names"])[eyes][monopolar]):
        text += f" So was the EOG that had shared its reference: {names}."
    return name, Step(NAME, True, text)


def stored_reference(windows: Floats, scalp: Scalp, bad: Collection[str]) -> str | None:
    """The channel of zeros that is no dead one, but the electrode that the amplifier referred to.

    Then minus the others' mean is its signal, and is as like its neighbours' as any channel's is.
    """
    (zeros,) = np.nonzero(abs(windows).max(axis=(0, 2)) < FLAT_V)
    (good,) = np.nonzero(~np.isin(scalp.channels, list(bad)))
    if len(zeros) != 1 or not scalp.placed or len(good) < MIN_AVERAGE_CHANNELS - 1:
        return None
    apart_deg = angles_deg(scalp.directions[good], scalp.directions[zeros[0]])
    own = -windows[:, good].mean(axis=1)
    near = windows[:, good[np.argsort(apart_deg)[:NEIGHBOURS]]].mean(axis=1) + own
    # Of the larger power, so that the two must agree in size as well as in shape.
    power = np.maximum(np.square(own).sum(axis=1), np.square(near).sum(axis=1))
    likeness = np.median((own * near).sum(axis=1) / power.clip(min=np.finfo(float).tiny))
    return scalp.channels[zeros[0]] if likeness > MIN_LIKENESS else None


def shares_reference(eog: Floats, reference: Floats) -> Bools:
    """Which of (windows, leads, samples) were recorded as the new (windows, 1, samples) was.

    Such a lead holds the brain activity under the old reference. Left in, it would be removed
    from the scalp as an eye artefact, and the EOG alone would seem to decode the moves.
    """
    eog, reference = np.diff(eog), np.diff(reference)  # the eyes are slow, and would mislead
    power = np.square(reference).sum(axis=2).clip(min=np.finfo(float).tiny)
    return np.median((eog * reference).sum(axis=2) / power, axis=0) > SHARED_SLOPE


def _check_leads(leads: list[str], bad: BadChannels) -> None:
    for run, faults in bad.items():
        for lead in leads:
            # The lead that the amplifier was referred to is flat, and rightly so.
            if (why := faults.get(lead, "flat")) != "flat":
                raise PollexError(f"cleaning.reference: {lead} is bad in {run} ({why}). Change it.")
