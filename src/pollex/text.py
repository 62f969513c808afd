"""Text as users type and save it, and as a spreadsheet may safely read it."""

import re
import unicodedata
from pathlib import Path

from pollex.errors import PollexError

MAX_TEXT_BYTES = 5_000_000
_FORMULA_START = r"^(?=\s*[=+\-@]|[\t\r])"


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """The text of a file in UTF-8, or as Windows saves it. Pasted no-break spaces become plain."""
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
    try:
        text: str | None = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        from bs4.dammit import UnicodeDammit  # slow to import

        text = UnicodeDammit(content, user_encodings=["cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise PollexError(f"{path.name} is not a text file. Save it as plain text in UTF-8.")
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def as_text(cell: object) -> object:
    """Keep a spreadsheet from running a cell."""
    return re.sub(_FORMULA_START, "'", cell) if isinstance(cell, str) else cell


def folded(name: str) -> str:
    """One spelling for either case, and for both ways of storing an accent."""
    return unicodedata.normalize("NFC", name).casefold()
