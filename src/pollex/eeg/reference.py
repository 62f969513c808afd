"""The new reference: for the scalp, and for any EOG lead that shared the old one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import mne
import numpy as np
from mne.io import BaseRaw

from pollex.arrays import Floats
from pollex.eeg.channels import Channels
from pollex.eeg.names import electrode_key, reference_key
from pollex.eeg.preprocess import FLAT_V, band_passed
from pollex.eeg.record import Step
from pollex.eeg.scalp import angles_deg, mirrored, scalp_of
from pollex.errors import PollexError

Signals: TypeAlias = BaseRaw | mne.BaseEpochs  # a whole recording, or the sample of it

NAME = "Reference"
AS_RECORDED = "the recording's own reference"
MIN_AVERAGE_CHANNELS = 16
NEIGHBOURS, MIN_LIKENESS = 4, 0.3
SHARED_SLOPE = 0.5  # about 1 for a lead against the amplifier's reference, and 0 for a bipolar pair
SIDES = {"a1": -1, "m1": -1, "a2": 1, "m2": 1}
MIN_MIRROR_PAIRS = 4  # fewer would lose most of a true lateralisation with the false one
MIRROR_DEG = 5.0


@dataclass(frozen=True)
class Reference:
    leads: list[str]  # whose mean it is; none where the recording's is kept
    followers: list[str]  # EOG leads that get it too
    name: str
    step: Step

    def apply(self, signals: Signals) -> None:
        """In place. MNE takes the reference from, and applies it to, only what is typed as EEG."""
        kinds = dict(zip(signals.ch_names, signals.get_channel_types(), strict=True))
        borrowed = {name: kinds[name] for name in (*self.leads, *self.followers)}
        signals.set_channel_types(dict.fromkeys(borrowed, "eeg"), on_unit_change="ignore")
        signals.set_eeg_reference(self.leads, ch_type="eeg")
        signals.set_channel_types(borrowed, on_unit_change="ignore")


def choose_reference(sample: mne.BaseEpochs, wanted: str | Sequence[str]) -> Reference:
    """`wanted` is `average`, `recorded` or channels of the sample, which has no bad channel."""
    scalp = scalp_of(sample.info)
    if wanted == "recorded":
        return Reference([], [], AS_RECORDED, Step(NAME, True, "The EEG was not re-referenced."))
    if wanted != "average":
        leads, name, detail = list(wanted), " and ".join(wanted), ""
    elif scalp.placed and len(scalp.channels) >= MIN_AVERAGE_CHANNELS:
        leads, name = list(scalp.channels), "the average"
        detail = f" of the {len(leads)} scalp channels"
    else:
        text = (
            f"An average reference needs {MIN_AVERAGE_CHANNELS} channels of a known montage, so "
            "the recording's reference was kept."
        )
        return Reference([], [], AS_RECORDED, Step(NAME, False, text))

    new = sample.get_data(leads).mean(axis=1)
    eyes = [sample.ch_names[n] for n in mne.pick_types(sample.info, eog=True)]
    followers = [eye for eye in eyes if shares_reference(sample.get_data([eye])[:, 0], new)]
    text = f"The EEG was re-referenced to {name}{detail}."
    if followers:
        text += f" So was the EOG that had shared its reference ({', '.join(followers)})."
    return Reference(leads, followers, name, Step(NAME, True, text))


def shares_reference(eog: Floats, reference: Floats) -> bool:
    """Whether a lead was recorded against what the new reference was; both (windows, samples).

    Such a lead holds the brain activity under the old reference. Left in, it would be removed
    from the scalp as an eye artefact, and the EOG alone would seem to decode the moves.
    """
    eog, reference = np.diff(band_passed(np.array([eog, reference])))  # the slow eyes would mislead
    power = np.square(reference).sum(axis=1).clip(min=np.finfo(float).tiny)
    return bool(np.median((eog * reference).sum(axis=1) / power) > SHARED_SLOPE)


def stored_reference(sample: mne.BaseEpochs, bad: Collection[str]) -> str | None:
    """The channel of zeros that is no dead one, but the electrode that the amplifier referred to.

    Then minus the others' mean is its signal, and is as like its neighbours' as any channel's is.
    """
    scalp = scalp_of(sample.info)
    (zeros,) = np.nonzero(abs(sample.get_data("eeg")).max(axis=(0, 2)) < FLAT_V)
    (good,) = np.nonzero(~np.isin(scalp.channels, list(bad)))
    if len(zeros) != 1 or not scalp.placed or len(good) < MIN_AVERAGE_CHANNELS - 1:
        return None
    windows = band_passed(sample.get_data("eeg"))
    apart_deg = angles_deg(scalp.directions[good], scalp.directions[zeros[0]])
    own = -windows[:, good].mean(axis=1)
    near = windows[:, good[np.argsort(apart_deg)[:NEIGHBOURS]]].mean(axis=1) + own
    # Of the larger power, so that the two must agree in size as well as in shape.
    power = np.maximum(np.square(own).sum(axis=1), np.square(near).sum(axis=1))
    likeness = np.median((own * near).sum(axis=1) / power.clip(min=np.finfo(float).tiny))
    return scalp.channels[zeros[0]] if likeness > MIN_LIKENESS else None


@dataclass(frozen=True)
class Ears:
    """Brings channels such as C3-A1 and C4-A2 to the mean of the two ears.

    Otherwise whatever differs between the ears passes for a difference between the hemispheres.
    """

    sides: dict[str, int]  # by channel: -1 if recorded against the left ear, and 1 if the right
    between: dict[str, float]  # by channel, its weight in the right ear minus the left
    step: Step

    def apply(self, signals: Signals) -> None:
        """In place."""
        sides = np.array([self.sides.get(name, 0) for name in signals.ch_names])
        weights = np.array([self.between.get(name, 0.0) for name in signals.ch_names])
        linking = np.eye(len(sides)) + np.outer(sides / 2, weights)
        signals.apply_function(lambda data: linking @ data, "all", channel_wise=False)


def ear_lead(channels: Channels) -> dict[str, float]:
    """A channel from one ear to the other, with the sign that makes it right minus left."""
    for name in channels.named("misc"):
        side = SIDES.get(electrode_key(name), 0)
        if side and SIDES.get(reference_key(name)) == -side:
            return {name: float(side)}
    return {}


def link_ears(channels: Channels, info: mne.Info, bad: Collection[str]) -> Ears | None:
    """For the channels in `info`; None unless their names give both ears as references."""
    table = channels.table[channels.table["type"].isin(["eeg", "eog"])]
    sides = {
        name: SIDES.get(reference_key(recorded), 0)
        for name, recorded in zip(table["name"], table["given_as"], strict=True)
    }
    scalp = scalp_of(info)
    if not {-1, 1} <= {sides[name] for name in scalp.channels}:
        return None
    text = "Channels that had been recorded against either ear were referred to the ears' mean"
    lead = ear_lead(channels)
    if lead and set(lead) <= set(info["ch_names"]) - set(bad):
        return Ears(sides, lead, Step("Ears", True, f"{text}, by the lead {next(iter(lead))}."))

    # What is symmetric on the scalp differs between mirror images only by the ears' difference.
    mirror = angles_deg(scalp.directions, mirrored(scalp.directions)) < MIRROR_DEG
    pairs = [
        pair
        for pair in np.array(scalp.channels)[np.argwhere(mirror)].tolist()
        if [sides[name] for name in pair] == [-1, 1] and not set(pair) & set(bad)
    ]
    if len(pairs) < MIN_MIRROR_PAIRS:
        examples = table.groupby(table["name"].map(sides))["given_as"].first()
        raise PollexError(
            f"{examples[-1]} and {examples[1]} were recorded against different ears, whose "
            "difference would pass for one between the hemispheres. Export the EEG against one "
            "reference, or with a channel A1-A2. If the ears were linked, give the channels plain "
            "names under cleaning.rename_channels."
        )
    between = {name: -sides[name] / len(pairs) for pair in pairs for name in pair}
    text += (
        f". The ears' difference was estimated as the mean difference within {len(pairs)} pairs of "
        "homologous electrodes, so any lateralisation common to all pairs was removed with it."
    )
    return Ears(sides, between, Step("Ears", True, text))
