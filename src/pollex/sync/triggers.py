"""Which of an EEG file's trains of events is the lamp lighting. `pollex.eeg` reads the trains."""

import re
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import numpy as np

from pollex.arrays import Bools, Floats, Names
from pollex.errors import PollexError
from pollex.sync.clock import Anchors
from pollex.sync.match import Edges, Match, is_periodic, match_trains, nearest
from pollex.sync.recorder import LEAST_LOSS_S, Recorder

RETURN = "return to idle"  # the lamp lighting, if it is lit for most of the time
SAME_EVENT_S = 0.006
RESET_S = 0.03  # a port that goes back to idle this soon logs that as another code
WIDTH_TOLERANCE_S = 0.035
MOST_EVENTS = 20_000  # of one train
SAYS_OFF = re.compile(r"(?<![a-z])(off|offset)(?![a-z])", re.IGNORECASE)
NAME_THE_FLASH = "Give the EEG time of the first filmed flash under eeg.first_flash_s."


@dataclass(frozen=True)
class Train:
    """Events of one kind, in seconds from the first sample."""

    source: str  # the channel, or the annotation's text
    detail: str  # such as "code 1" or "rising edge"; empty for an annotation
    edges: Edges
    codes: Names  # of each event: the port's code, the text, or an analogue channel's name
    analogue: bool = False

    @property
    def name(self) -> str:
        """As the report and `eeg.trigger` spell it."""
        return f"{self.source}, {self.detail}" if self.detail else self.source

    def __getitem__(self, which: Bools) -> "Train":
        return replace(self, edges=self.edges[which], codes=self.codes[which])


@dataclass(frozen=True)
class Triggers:
    """What synchronising needs of an EEG file."""

    name: str  # of the file
    duration_s: float
    pauses_s: Floats
    trains: tuple[Train, ...]  # the more specific first
    checksum: int  # of the samples, by which a copy is known
    splices_s: Floats = field(default_factory=lambda: np.empty(0))  # where all channels jump


@dataclass(frozen=True)
class Choice:
    """A train, and its events paired with the flashes."""

    train: Train
    match: Match
    anchors: Anchors  # one for each flash that has its event


def choose_trigger(
    triggers: Triggers, lamp: Recorder, wanted: str | None, first_flash_s: float | None
) -> Choice:
    """The train that matches the flashes, at the moment when the lamp lights.

    Parameters
    ----------
    triggers, lamp
        The EEG file's events, and the cameras as one.
    wanted, first_flash_s
        The settings `eeg.trigger` and `eeg.first_flash_s`, for this file.

    Raises
    ------
    PollexError
        If none matches, or if two alignments or two trains fit and disagree.
    """
    trains = [_debounced(train, lamp) for train in _eligible(triggers, wanted)]
    hint_s = None if first_flash_s is None else first_flash_s - lamp.dated.time_s[0]
    breaks_s = lamp.breaks_s, triggers.pauses_s
    tried = []
    for train in (train for train in trains if len(train.edges) <= MOST_EVENTS):
        match = match_trains(lamp.dated, train.edges, breaks_s, hint_s)
        anchors = Anchors.of(lamp.dated[match.first], train.edges[match.second])
        tried.append(Choice(train, match, anchors))
    tried.sort(key=lambda choice: -len(choice.anchors))
    sure = [choice for choice in tried if choice.match.sure]
    if not sure:
        raise PollexError(_why_not(triggers, lamp, tried, hint_s is not None))
    fullest = sure[0].anchors.time_s, sure[0].anchors.offset_s
    late_s = (each.anchors.offset_s - np.interp(each.anchors.time_s, *fullest) for each in sure)
    lags_s = np.array([np.median(each_s) for each_s in late_s])
    lags_s -= lags_s.min()
    best = sure[np.argmax(lags_s < SAME_EVENT_S)]
    for choice, lag_s in zip(sure, lags_s, strict=True):
        if lag_s >= SAME_EVENT_S and not _ends_the_flash(choice.train, best.train, lag_s, lamp):
            raise PollexError(
                f'In {triggers.name} both "{best.train.name}" and, {1e3 * lag_s:.0f} ms later, '
                f'"{choice.train.name}" match the flashes. Name the one at which the lamp lights '
                "under eeg.trigger."
            )
    if wanted is None and SAYS_OFF.search(best.train.name):
        raise PollexError(
            f'In {triggers.name} only "{best.train.name}" matches the flashes, and it seems to '
            "mark their end. Name it under eeg.trigger, with the flash's length as eeg.latency_s."
        )
    return best


def signs_of_loss_s(triggers: Triggers, chosen: Train) -> dict[str, Floats]:
    """(m, 2) where samples may be missing, by the reason: a splice, or a trigger that is cut short.

    If some event nearly always follows the trigger after a fixed time, as its end does, then
    either of the two without the other is such a sign.
    """
    cut_s, trigger_s = [np.empty((0, 2))], chosen.edges.time_s
    for train in triggers.trains:
        event_s = train.edges.time_s
        following = np.searchsorted(event_s, trigger_s + SAME_EVENT_S)
        delay_s = np.median(np.r_[event_s, np.inf][following] - trigger_s)
        if delay_s > np.median(np.diff(trigger_s)) / 2:
            continue
        whole_s = trigger_s[trigger_s + delay_s < triggers.duration_s]
        for own_s, other_s in ((whole_s, event_s - delay_s), (event_s - delay_s, trigger_s)):
            alone = np.abs(other_s[nearest(other_s, own_s)] - own_s) > LEAST_LOSS_S
            if alone.sum() > 1 + len(alone) / 10:
                break
            cut_s.append(own_s[alone, None] + [0, delay_s])
    splices_s = triggers.splices_s[:, None] + [-SAME_EVENT_S, SAME_EVENT_S]
    return {"all its channels jump": splices_s, "a trigger is cut short": np.vstack(cut_s)}


def _eligible(triggers: Triggers, wanted: str | None) -> list[Train]:
    trains = list(triggers.trains)
    if wanted is not None:
        key = _plain(wanted)
        if exact := [train for train in trains if _plain(train.name) == key]:
            return exact
        trains = [t for t in trains if key in map(_plain, (t.source, t.source.split("/")[-1]))]
        if not trains:
            names = [train.name for train in triggers.trains]
            closest = '", "'.join(get_close_matches(wanted, names, 6, cutoff=0))
            raise PollexError(
                f'{triggers.name} has no trigger "{wanted}". Correct eeg.trigger; '
                + (f'the nearest are "{closest}".' if names else "the file holds no events.")
            )
    return trains


def _plain(name: str) -> str:
    return re.sub(r"[\s,]", "", name).lower()


def _debounced(train: Train, lamp: Recorder) -> Train:
    """Without events that follow another within a flash: a bounce, or one mark for on and off."""
    flash_s = np.nan_to_num(lamp.flash_width_s) + WIDTH_TOLERANCE_S
    fresh = np.diff(train.edges.time_s, prepend=-np.inf) > flash_s
    return train[fresh]


def _ends_the_flash(later: Train, first: Train, lag_s: float, lamp: Recorder) -> bool:
    named = SAYS_OFF.search(later.name) and not SAYS_OFF.search(first.name)
    reset = lag_s < RESET_S and not (later.analogue or first.analogue)
    other_edge = later.source == first.source and (later.analogue or later.detail == RETURN)
    return bool(named or reset or other_edge or abs(lag_s - lamp.flash_width_s) < WIDTH_TOLERANCE_S)


def _why_not(triggers: Triggers, lamp: Recorder, tried: list[Choice], hinted: bool) -> str:
    if not triggers.trains:
        return (
            f"{triggers.name} holds no trigger: no annotation, no code and no channel with pulses. "
            "Check that the trigger was recorded and exported."
        )
    for choice in tried:
        if (rival_s := choice.match.rival_offset_s) is not None:
            first_s, second_s = sorted(lamp.dated.time_s[0] + [choice.match.offset_s, rival_s])
            return (
                f"{triggers.name} fits the video in two ways: the first flash is at "
                f"{first_s:.1f} s or at {second_s:.1f} s ({choice.train.name}). {NAME_THE_FLASH}"
            )
    if is_periodic(lamp.dated) and not hinted:
        return (
            f"{triggers.name} cannot be aligned: the lamp flashes at even intervals, so that any "
            f"flash fits any trigger. {NAME_THE_FLASH}"
        )
    lined_up = "no train of events lines up with the flashes"
    if tried:
        pairs, name = len(tried[0].anchors), tried[0].train.name
        lined_up = f"at best {pairs} of {len(lamp.dated)} pulses line up ({name})"
    remedy = "check eeg.first_flash_s" if hinted else "name the trigger under eeg.trigger"
    return (
        f"{triggers.name} does not match the video: {lined_up}. Check that this EEG file belongs "
        f"to this run, or {remedy}."
    )
