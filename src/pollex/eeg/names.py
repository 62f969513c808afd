"""Names of channels and events, as amplifiers spell them and as results may hold them."""

import re

RENAMED_SINCE_1991 = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}
_PREFIX = re.compile(r"^eeg[\s_:-]+")
_REFERENCE = re.compile(r"\s*[-:/]\s*(ref\d*|le|ar|av|avg|car|cms|gnd|[am][12]([+-]?[am]?2)?)$")
_KINDS = {
    "eog": re.compile(r"eog|eye|^(loc|roc|[hv][lrabu]|[lsi]o[12])$"),
    "emg": re.compile(r"emg|^(apb|fdi|fpb|chin)"),
    "ecg": re.compile(r"e[ck]g"),
    "misc": re.compile(
        r"trig|stat|stim|^sti\b|mark|event|photo|diode|lamp|light|flash|sync|ttl|aux|resp|gsr"
        r"|temp$|temperature|acc|gyro|pleth|^(pd|dc|di|erg|exg)\s*\d*$"
    ),
}


# An annotation made of these words, and at most one code such as `S 12`, names nobody.
_EVENT_WORDS = re.compile(
    r"(?<![a-z])(stim|stimulus|response|trig|trigger|ttl|din|event|marker|comment|keypad|keyboard|code|bit"
    r"|flash|lamp|led|light|pulse|sync|cue|go|on|off|start|stop|end|new|segment|boundary|edge"
    r"|trial|block|run|rest|move|left|right|eyes?|open|closed|impedance|bad|pause|missing|size"
    r"|acq|skip|disconnection|blink|muscle|cough|movement|arte?i?fact|noise|interval)(?![a-z])"
)
_EVENT_CODE = re.compile(r"[ _/:-]*[a-z]?[ _]*\d{0,5}[ _]*")


def electrode_key(name: str) -> str:
    """One spelling for `C3`, `c3..` and `EEG C3-A1`; `T3` becomes `t7`."""
    key = _REFERENCE.sub("", _PREFIX.sub("", name.casefold().strip(" .")))
    return RENAMED_SINCE_1991.get(key, key)


def reference_key(name: str) -> str:
    """What a name says its channel was recorded against: `a1` for `EEG C3-A1`; else empty."""
    found = _REFERENCE.search(name.casefold().strip(" ."))
    return found[1] if found else ""


def public_text(annotation: str) -> str:
    """An annotation's text if it is an event's code. Free text, which may name a person, is `note`.

    MNE leaves out of epochs whatever begins with BAD, so that is kept.
    """
    if _EVENT_CODE.fullmatch(_EVENT_WORDS.sub("", annotation.lower())):
        return annotation
    return "BAD_note" if annotation.lower().startswith("bad") else "note"


def kind_by_name(name: str) -> str | None:
    """eog, emg, ecg or misc where the name gives it away."""
    key = electrode_key(name)
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(key)), None)


def fif_text(text: str) -> str:
    """FIF holds Latin-1 only. This is the one escape for other letters that MNE reads back."""
    return "".join(letter if ord(letter) < 256 else f"&#{ord(letter):06d};" for letter in text)


def fif_channel(name: str) -> str:
    """FIF holds a channel's name in ASCII only."""
    return name.encode("ascii", "backslashreplace").decode()
