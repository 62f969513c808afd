"""BIDS labels that name nobody. Only letters and digits are allowed, and for a run a number."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import count

from pollex.dataset.naming import natural_order

TASK = "thumb"
# A folder's name is kept only where it is plainly a code. Longer numbers may be dates or records.
SUBJECT_CODE = re.compile(
    r"(?ai)(?:sub[-_ ])?((?:[a-z]|pp|vp|sub|subj|subject|participant)?[-_ ]?\d{1,4})"
)
SESSION_CODE = re.compile(r"(?ai)(?:ses[-_ ])?((?:day|visit|session)?[-_ ]?\d{1,3}|pre|post|[a-z])")
RUN_NUMBER = re.compile(r"(?a).*?(?<!\d)(\d{1,3})")


def subject_labels(names: Collection[str]) -> dict[str, str]:
    """`sub-01` and `P3` keep their codes. Other subjects are numbered on from the highest."""
    return _labels(names, SUBJECT_CODE)


def run_labels(names: Collection[str]) -> dict[str, tuple[str | None, int]]:
    """The session's label and the run's number, for names such as `run-2` or `ses-1/run-2`."""
    sessions: dict[str, dict[str, str]] = {}
    for name in names:
        session, _, run = name.rpartition("/")
        sessions.setdefault(session, {})[run] = name
    labels = _labels(sessions, SESSION_CODE) if any(sessions) else {}
    return {
        runs[run]: (labels.get(session), int(number))
        for session, runs in sessions.items()
        for run, number in _labels(runs, RUN_NUMBER).items()
    }


def _labels(names: Collection[str], code: re.Pattern[str]) -> dict[str, str]:
    """Distinct even to a file system that ignores case, and to a reader that ignores zeros."""
    codes = {
        name: re.sub("[-_ ]", "", found[1]) for name in names if (found := code.fullmatch(name))
    }
    uses = Counter(label.lower().lstrip("0") for label in codes.values())
    kept: Mapping[str, str] = {n: c for n, c in codes.items() if uses[c.lower().lstrip("0")] == 1}
    free = count(max((int(label) for label in kept.values() if label.isdigit()), default=0) + 1)
    return {
        name: kept.get(name) or f"{next(free):02d}" for name in sorted(names, key=natural_order)
    }
