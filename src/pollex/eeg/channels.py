"""Which of a recording's channels are on the scalp, what they are called, and where they lie."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import mne
import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.config.eeg import CleaningSettings
from pollex.eeg.names import electrode_key, kind_by_name
from pollex.eeg.record import Step
from pollex.eeg.scalp import HEAD_RADIUS_M, standard_directions, standard_names
from pollex.errors import PollexError

BODY_KINDS = ("eog", "emg", "ecg")
# The cleaning adds these as controls: frontal EEG as it was before the eyes were removed.
GAZE = "GAZE"  # right minus left
BLINKS = "BLINKS"  # above the eyes, where there is no EOG
EARS = ("a1", "a2", "m1", "m2")
MIN_PLACED = 3
BIOSEMI_SIZES = (16, 32, 64, 128, 160, 256)


@dataclass(frozen=True)
class Cap:
    """Electrodes by the key of a channel's name: each one's own name, and its place in metres."""

    description: str = ""
    electrodes: dict[str, tuple[str, Floats]] = field(default_factory=dict)


@dataclass(frozen=True)
class Channels:
    """A recording's channels, as `identify_channels` understood them."""

    table: pd.DataFrame  # in their order: recorded_as, given_as (by the config), name, type, why
    positions_m: dict[str, Floats]  # of all scalp channels, or empty
    step: Step

    def named(self, kind: str) -> list[str]:
        """The standard names of the channels of one type."""
        names, kinds = self.table["name"].tolist(), self.table["type"].tolist()
        return [name for name, own in zip(names, kinds, strict=True) if own == kind]

    def rows(self, names: Iterable[str]) -> list[int]:
        """Where the channels of these standard names lie in the recording."""
        return list(map(self.table["name"].tolist().index, names))

    def info(self, names: list[str], rate_hz: float) -> mne.Info:
        """These channels under their standard names, with their types and places."""
        kinds = self.table["type"].iloc[self.rows(names)].tolist()
        info = mne.create_info(names, rate_hz, kinds)
        if self.positions_m:
            info.set_montage(mne.channels.make_dig_montage(self.positions_m, coord_frame="head"))
        return info

    def find(self, wanted: Iterable[str], setting: str) -> list[str]:
        """The channels that a setting means, by their recorded or their standard names."""
        names = self.table["name"].tolist()
        return [names[_index(name, setting, self.table["recorded_as"], names)] for name in wanted]


def identify_channels(info: mne.Info, settings: CleaningSettings) -> Channels:
    """Each channel's standard name, its type and its place.

    Where a montage is known, only its electrodes count as EEG, whatever the others' names.
    """
    recorded = list(info["ch_names"])
    names = recorded.copy()
    for old, new in settings.rename_channels.items():
        names[_index(old, "rename_channels", recorded)] = new
    if len(set(names)) < len(names):
        raise PollexError("cleaning.rename_channels gives two channels one name. Change one.")
    given = names.copy()
    stated = list(map(_stated_kind, names, info.get_channel_types()))
    for name, kind in settings.channel_types.items():
        stated[_index(name, "channel_types", recorded, names)] = kind, "set in the config"

    maybe_scalp = [index for index, (kind, _) in enumerate(stated) if kind == "eeg"]
    keys = _keys([names[index] for index in maybe_scalp])
    own = {
        key: (names[n], info["chs"][n]["loc"][:3]) for key, n in zip(keys, maybe_scalp, strict=True)
    }
    cap = _cap(keys, own, settings.montage)
    positions_m = {}
    for index, key in zip(maybe_scalp, keys, strict=True):
        if key in cap.electrodes and cap.electrodes[key][0] not in positions_m:
            names[index], place = cap.electrodes[key]
            positions_m[names[index]] = place
            stated[index] = "eeg", "an electrode of the montage"
        elif cap.electrodes and not stated[index][1]:
            stated[index] = "misc", "an ear or mastoid" if key in EARS else "not in the montage"

    table = pd.DataFrame(stated, columns=["type", "why"])
    table.insert(0, "recorded_as", recorded)
    table.insert(1, "given_as", given)
    table.insert(2, "name", _unique(names, recorded, table["type"].tolist()))
    if len(positions_m) < (table["type"] == "eeg").sum():
        positions_m = {}
    return Channels(table, positions_m, _step(table, cap.description if positions_m else ""))


def _stated_kind(name: str, recorded_kind: str) -> tuple[str, str]:
    if recorded_kind in BODY_KINDS:
        return recorded_kind, "typed so in the file"
    if kind := kind_by_name(name):
        return kind, "by its name"
    return ("eeg", "") if recorded_kind == "eeg" else ("misc", "not EEG in the file")


def _keys(names: Sequence[str]) -> list[str]:
    """Less a reference that most channels name, as in C3-Cz and C4-Cz."""
    keys = [electrode_key(name) for name in names]
    ends = pd.Series([key.partition("-")[2] for key in keys], dtype=object).value_counts()
    if len(ends) and ends.index[0] and ends.iloc[0] > max(len(keys) / 2, 1):
        return [electrode_key(key.removesuffix(f"-{ends.index[0]}")) for key in keys]
    return keys


def _cap(keys: list[str], own: dict[str, tuple[str, Floats]], montage: str) -> Cap:
    if montage != "auto":
        return _chosen_cap(keys, montage)
    own = {key: entry for key, entry in own.items() if np.nan_to_num(entry[1]).any()}
    in_file = Cap("the recording", own)
    if "a3" in keys or "e3" in keys:  # numbered electrodes: here C3 is not the C3 of 10-20
        cap = in_file if own else _numbered_cap(keys)
    else:
        standard = {
            key: (name, HEAD_RADIUS_M * standard_directions()[name])
            for key in keys
            if (name := standard_names().get(key))
        }
        better = len(standard) >= 0.8 * len(own)
        cap = Cap("the 10-05 system", standard) if better else in_file
    return cap if len(cap.electrodes) >= min(MIN_PLACED, len(keys) / 2) else Cap()


def _numbered_cap(keys: list[str]) -> Cap:
    numbered = {key for key in keys if re.fullmatch(r"[a-h]\d+", key)}
    if "a3" not in keys:
        size = max((size for size in (32, 128, 256) if f"e{size}" in keys), default=0)
        fits = size and len(numbered) == size
        return _builtin_cap(f"GSN-HydroCel-{size + (size > 32)}") if fits else Cap()
    bundled = [f"{'abcdefgh'[n // 32]}{n % 32 + 1}" for n in range(min(len(numbered), 256))]
    if len(numbered) not in BIOSEMI_SIZES or numbered != set(bundled):
        return Cap()
    cap = _builtin_cap(f"biosemi{len(numbered)}")
    return Cap(cap.description, dict(zip(bundled, cap.electrodes.values(), strict=True)))


def _chosen_cap(keys: list[str], montage: str) -> Cap:
    if montage not in mne.channels.get_builtin_montages():
        known = ", ".join(mne.channels.get_builtin_montages())
        raise PollexError(f"cleaning.montage: MNE has no {montage!r}. Choose auto or from {known}.")
    numbered = _numbered_cap(keys)
    cap = _builtin_cap(montage)
    if numbered.description == cap.description:
        return numbered
    if not set(keys) & set(cap.electrodes):
        raise PollexError(
            f"cleaning.montage: no channel is an electrode of {montage}. "
            "Choose another, or name the electrodes under cleaning.rename_channels."
        )
    return cap


def _builtin_cap(name: str) -> Cap:
    montage = mne.channels.make_standard_montage(name)
    montage.apply_trans(mne.channels.compute_native_head_t(montage, verbose="error"))
    positions = montage.get_positions()["ch_pos"]
    electrodes = {name.casefold(): (name, place) for name, place in positions.items()}
    return Cap(f"the montage {name}", electrodes)


def _unique(names: list[str], recorded: list[str], kinds: list[str]) -> list[str]:
    """A second channel for one electrode, such as T3 beside T7, must not share its name."""
    return [
        f"{old} (2)" if kind != "eeg" and names.count(name) > 1 else name
        for name, old, kind in zip(names, recorded, kinds, strict=True)
    ]


def _index(name: str, setting: str, *spellings: Iterable[str]) -> int:
    lists = [list(spelling) for spelling in spellings]
    for spell in (str, electrode_key):
        for names in lists:
            if spell(name) in (spelt := [spell(own) for own in names]):
                return spelt.index(spell(name))
    raise PollexError(
        f"cleaning.{setting} names {name!r}, but the channels are {', '.join(lists[0])}. "
        "Correct it, or set it for this subject or run under overrides."
    )


def _step(table: pd.DataFrame, cap: str) -> Step:
    scalp = int((table["type"] == "eeg").sum())
    others = ", ".join(table.loc[table["type"] != "eeg", "name"])
    rest = f" The other channels ({others}) were not counted as EEG." if others else ""
    if cap:
        text = f"The EEG had {scalp} scalp channels, whose positions were taken from {cap}.{rest}"
        return Step("Montage", True, text)
    return Step(
        "Montage",
        False,
        f"The places of the {scalp} EEG channels are not all known. Name the electrodes under "
        f"cleaning.rename_channels, or the cap under cleaning.montage.{rest}",
    )
