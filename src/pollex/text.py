"""Text files that users type or save."""

import re
import unicodedata
from pathlib import Path

from pollex.errors import PollexError

MAX_TEXT_BYTES = 5_000_000
PERSONAL_WORDS = frozenset(
    "name firstname lastname surname fullname initials participant subject patient experimenter "
    "birth birthday birthdate born dob date datetime email mail phone telephone address postcode "
    "zip hospital mrn insurance comment comments note notes remark remarks".split()
)
# The folders of an absolute path. A folder's name may have spaces, but is no sentence.
_FOLDERS = re.compile(
    r"""(?<![^\s'"(=])(?:/|\\\\|[A-Za-z]:[/\\])
    (?:(?:[^\s/\\]+|[^\s/\\.,:;]+(?:[ ][^\s/\\.,:;]+){1,4})[/\\])+""",
    re.VERBOSE,
)


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """The text of a file in UTF-8, or as Windows saves it. Pasted no-break spaces become plain."""
    from bs4.dammit import UnicodeDammit  # most jobs read no text, and need not wait for it

    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise PollexError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if len(content) > max_bytes:
        raise PollexError(
            f"{path.name} is larger than the limit of {max_bytes / 1e6:g} MB. "
            "Check that it is the right file."
        )
    if not content:
        return ""
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise PollexError(f"{path.name} is not a text file. Save it as plain text in UTF-8.")
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def folded(name: str) -> str:
    """One spelling for either case, and for both ways of storing an accent."""
    return unicodedata.normalize("NFC", name).casefold()


def is_personal(heading: str) -> bool:
    """Whether a column of a user's table, by its heading, may identify someone."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())
    return bool(PERSONAL_WORDS.intersection(words)) or words in (["id"], ["code"])


def without_folders(text: str) -> str:
    """An absolute path may name a person, so only its last part is shown."""
    return _FOLDERS.sub("…/", text)
