"""What a page drew when it was last written, so that a correction redraws only what it changes."""

import hashlib
import json
import pickle
from pathlib import Path
from typing import Any


class Drawings:
    """Figures and close-ups, each under a hash of all that went into it. So none can be stale.

    Parameters
    ----------
    earlier
        The file that `write` left the last time, which need not exist.
    code
        A hash of the code that draws.
    """

    def __init__(self, earlier: Path | None = None, code: str = "") -> None:
        self._earlier = json.loads(earlier.read_bytes()) if earlier and earlier.exists() else {}
        self._code = code
        self._used: dict[str, Any] = {}

    def key(self, *inputs: Any) -> str:
        """Of anything that can be pickled. A function counts by its name."""
        return hashlib.sha256(pickle.dumps((self._code, inputs))).hexdigest()

    def get(self, key: str) -> Any:
        """None if it is yet to be drawn."""
        if key in self._earlier:
            self._used[key] = self._earlier[key]
        return self._used.get(key)

    def __setitem__(self, key: str, drawing: Any) -> None:
        self._used[key] = drawing

    def write(self, path: Path) -> None:
        """Only those that this page shows."""
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(self._used), encoding="ascii")
