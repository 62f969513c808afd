"""BIDS allows only letters and digits in a label, and only a number for a run."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import count

TASK = "thumb"


def subject_labels(names: Collection[str]) -> dict[str, str]:
    """Distinct labels, even to a file system that ignores case. Only a clash changes one."""
    plain = {name: _letters_and_digits(re.sub(r"(?i)^sub[-_ ]", "", name)) for name in names}
    uses = Counter(label.lower() for label in plain.values())
    valid = Counter(label.lower() for name, label in plain.items() if name == f"sub-{label}")
    labels = {}
    for name, label in plain.items():
        alone = uses[label.lower()] == 1 or (name == f"sub-{label}" and valid[label.lower()] == 1)
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
        labels[name] = label if label and alone else f"{label}x{digest}"
    return labels


def run_indices(names: Sequence[str]) -> dict[str, int]:
    """The number that a name ends in, if no other does. The rest count on from the highest."""
    endings = {name: int(found[0]) for name in names if (found := re.search(r"[0-9]{1,9}$", name))}
    uses = Counter(endings.values())
    own = {name: number for name, number in endings.items() if uses[number] == 1}
    free = count(max(own.values(), default=0) + 1)
    return {name: own[name] if name in own else next(free) for name in names}


def _letters_and_digits(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", unicodedata.normalize("NFKD", text))
