"""What results must not repeat of the user's words, since those may identify a participant."""

import re
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

PERSONAL_WORDS = frozenset(
    "name firstname lastname surname fullname initials participant subject patient experimenter "
    "birth birthday birthdate born dob date datetime email mail phone telephone address postcode "
    "zip hospital mrn insurance comment comments note notes remark remarks who person patientname "
    "subjectname username vorname nachname geburtsdatum nom prénom naam nombre apellido".split()
)
# What a file's name may show: its role, and the prefixes that cameras give.
ROLE_WORDS = frozenset(
    "cam camera video eeg log labels corrections calibration calib model board points dlt left "
    "right top side front part run ses session sub frame image img dsc mvi".split()
)
_WORD = r"[^\W\d_]+"
_DATE_OR_RECORD = r"\d{2,4}[-_.]\d\d?[-_.]\d{2,4}|\d{6,}"
# The folders of an absolute path. A folder's name may have spaces, but is no sentence.
_FOLDERS = re.compile(
    r"""(?<![^\s'"(=])(?:/|\\\\|[A-Za-z]:[/\\])
    (?:(?:[^\s/\\]+|[^\s/\\.,:;]+(?:[ ][^\s/\\.,:;]+){1,4})[/\\])+""",
    re.VERBOSE,
)


def words_of(heading: str) -> list[str]:
    """In lower case, so that "expName" and "Exp_name" are the same two."""
    return re.findall(_WORD, re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())


def is_personal(heading: str) -> bool:
    """Whether a column of a user's table, by its heading, may identify someone."""
    words = words_of(heading)
    return bool(PERSONAL_WORDS.intersection(words)) or words in (["id"], ["code"])


def without_folders(text: str) -> str:
    """An absolute path may name a person, so only its last part is shown."""
    return _FOLDERS.sub("…/", text)


def public_name(name: str) -> str:
    """A file's name or pattern with * for all but its role and numbers, as in `*_left-2.dv`."""
    stem, suffix = _stem_and_suffix(name)
    return _public_stem(stem) + suffix


def without_file_names(text: str, files: Iterable[str | Path]) -> str:
    """The text with the public name of each of these files, and of its namesakes, for its own."""
    stems = {_stem_and_suffix(Path(file).name)[0] for file in files}
    for stem in sorted(stems, key=len, reverse=True):
        if stem in text:
            before_suffix = rf"(?<!\w){re.escape(stem)}(?=\.\d*[A-Za-z])"
            text = re.sub(before_suffix, lambda found: _public_stem(found[0]), text)
    return text


def eeg_names(files: Iterable[str | Path]) -> dict[str, str]:
    """What `eeg_file` calls each of a run's EEG files, by its own name.

    That is its own if it names nobody, and otherwise eeg.edf, or eeg-1.edf, eeg-2.edf and so on.
    """
    names = sorted((Path(file).name for file in files), key=lambda name: (len(name), name))
    if all(public_name(name) == name for name in names):
        return dict(zip(names, names, strict=True))
    return {
        name: f"eeg{f'-{number}' * (len(names) > 1)}{_stem_and_suffix(name)[1]}"
        for number, name in enumerate(names, start=1)
    }


def public_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings, as plain data, with the public names of the files that they speak of."""
    shown = deepcopy(settings)
    for role, pattern in shown.get("files", {}).items():
        shown["files"][role] = pattern if pattern.casefold() == "none" else public_name(pattern)
    if model := shown.get("classifier", {}).get("model"):
        shown["classifier"]["model"] = public_name(Path(model).name)
    if isinstance(hints := shown.get("eeg", {}).get("first_flash_s"), dict):
        names = {key: public_name(key) if "." in key else key for key in hints}
        shown["eeg"]["first_flash_s"] = {names[key]: value for key, value in hints.items()}
    return shown


def _public_stem(stem: str) -> str:
    def shown(word: re.Match[str]) -> str:
        return word[0] if len(word[0]) == 1 or word[0].casefold() in ROLE_WORDS else "*"

    return re.sub(r"\*[\W_]*\*", "*", re.sub(_WORD, shown, re.sub(_DATE_OR_RECORD, "*", stem)))


def _stem_and_suffix(name: str) -> tuple[str, str]:
    suffix = re.search(r"(\.\w{1,4})?(\.gz)?$", name)
    return (name[: suffix.start()], suffix[0]) if suffix else (name, "")
