"""TRC, the marker table that OpenSim reads."""

from pathlib import Path

import numpy as np
import pandas as pd

from pollex.export.run import MARKER, ExportRun
from pollex.tables import as_text


def write_trc(path: Path, run: ExportRun) -> None:
    """One row for each field, with empty cells where the marker is not known."""
    count, rate = len(run.track.time_s), f"{run.rate_hz:.9g}"
    facts = {
        "DataRate": rate,
        "CameraRate": rate,
        "NumFrames": count,
        "NumMarkers": 1,
        "Units": "mm",
        "OrigDataRate": rate,
        "OrigDataStartFrame": 1,
        "OrigNumFrames": count,
    }
    title = ("simulated_" if run.simulated else "") + path.name  # the format's only free text
    header: list[list[object]] = [
        ["PathFileType", 4, "(X/Y/Z)", as_text(title)],
        list(facts),
        list(facts.values()),
        ["Frame#", "Time", MARKER, "", ""],
        ["", "", "X1", "Y1", "Z1"],
        [],
    ]
    rows = pd.DataFrame(np.column_stack([run.track.time_s, run.track.xyz_mm]), range(1, count + 1))
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines("\t".join(map(str, line)) + "\n" for line in header)
        rows.to_csv(file, sep="\t", header=False, float_format="%.5f", lineterminator="\n")
