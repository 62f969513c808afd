"""The marker's path as TRC, the table that OpenSim reads, and as C3D with the trials as events."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from pollex.arrays import Bools, Ints
from pollex.export.runs import FRAMES, MARKER, SIMULATED, ExportRun, describe_trial
from pollex.tables import write_table
from pollex.text import as_text

if TYPE_CHECKING:
    import ezc3d

# C3D counts frames in 16 bits (readers take 65,535 for "more") and events in 8.
MAX_FRAMES = 65_534
MAX_TRIALS = 127
MAX_TEXT_BYTES = 120  # all the events' texts together must fit in 32 kB
REST_BEFORE_PULSE_S = 1.5  # a part begins this long before a pulse, where the thumb is at rest


def write_paths(folder: Path, runs: Sequence[ExportRun], kind: Literal["c3d", "trc"]) -> None:
    """Each run's path with the table of its trials beside it, and a README.txt.

    Both formats are in millimetres, so a run without them gets only its table.
    """
    notes = [SIMULATED] * runs[0].simulated
    for run in runs:
        table_file = folder / f"{run.name}-trials.csv"
        table_file.parent.mkdir(parents=True, exist_ok=True)
        write_table(run.trials, table_file, decimals=5)
        if run.track.scaled:
            (write_c3d if kind == "c3d" else write_trc)(folder, run)
            notes.append(f"Coordinates are in mm. {FRAMES[run.frame]}")
        else:
            notes.append(
                f"{run.name} has no {kind.upper()} file: millimetres need two calibrated cameras. "
                "Its path in pixels is in positions.csv."
            )
    (folder / "README.txt").write_text("\n".join(dict.fromkeys(notes)) + "\n", encoding="utf-8")


def write_trc(folder: Path, run: ExportRun) -> None:
    """Write <run>.trc, with a row for each field. OpenSim refuses empty cells, and reads NaN."""
    path = folder / f"{run.name}.trc"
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
        ["PathFileType", 4, "(X/Y/Z)", as_text(title.replace(" ", "_"))],
        list(facts),
        list(facts.values()),
        ["Frame#", "Time", MARKER, "", ""],
        ["", "", "X1", "Y1", "Z1"],
        [],
    ]
    rows = pd.DataFrame(np.column_stack([run.track.time_s, run.track.xyz_mm]), range(1, count + 1))
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines("\t".join(map(str, line)) + "\n" for line in header)
        rows.to_csv(
            file, sep="\t", na_rep="NaN", header=False, float_format="%.5f", lineterminator="\n"
        )


def write_c3d(folder: Path, run: ExportRun) -> None:
    """Write <run>.c3d, or <run>/part-1.c3d and so on where one file cannot hold the run."""
    import ezc3d

    # Another camera may have seen pulses from before or after the first one's fields.
    run = replace(run, trials=run.trials[run.trials["pulse_s"].between(0, run.track.time_s[-1])])
    parts = list(pairwise(_cuts(run)))
    for number, (first, stop) in enumerate(parts, start=1):
        path = folder / (f"{run.name}/part-{number}.c3d" if len(parts) > 1 else f"{run.name}.c3d")
        path.parent.mkdir(parents=True, exist_ok=True)
        _part(run, first, stop).write(str(path))
        # ezc3d says nothing where the disk is full.
        if ezc3d.c3d(str(path))["data"]["points"].shape[-1] != stop - first:
            raise OSError(f"{path.name} could not be written whole")


def _cuts(run: ExportRun) -> list[int]:
    """The field at which each part begins, and the number of fields."""
    count = len(run.track.time_s)
    starts = _trial_starts(run)
    cuts = [0]
    while cuts[-1] < count:
        later = starts[starts >= cuts[-1]]
        limit = min([cuts[-1] + MAX_FRAMES, *later[MAX_TRIALS:][:1]])
        between_trials = later[(later > cuts[-1]) & (later <= limit)]
        cuts.append(count if limit >= count else int(max(between_trials, default=limit)))
    return cuts


def _trial_starts(run: ExportRun) -> Ints:
    start_s = run.trials["pulse_s"].to_numpy(float) - REST_BEFORE_PULSE_S
    return np.searchsorted(run.track.time_s[:-1], start_s)


def _part(run: ExportRun, first: int, stop: int) -> "ezc3d.c3d":
    import ezc3d

    xyz_mm = run.track.xyz_mm[first:stop]
    start_s = float(run.track.time_s[first])
    file = ezc3d.c3d()
    # With just one analog channel, ezc3d writes parameters that other readers refuse.
    flags = {"filled": run.track.filled, "moving": _moving(run)}
    for group, labels, unit in (("POINT", [MARKER], "mm"), ("ANALOG", list(flags), "flag")):
        parameters = file["parameters"][group]
        parameters["LABELS"]["value"] = labels
        parameters["UNITS"]["value"] = [unit] * len(labels)
        parameters["RATE"]["value"] = [run.rate_hz]
    file["data"]["points"] = xyz_mm.T[:, None]
    # A negative residual is how C3D says that a point is not known.
    residuals = np.where(np.isfinite(xyz_mm).all(axis=1), 0.0, -1.0)
    file["data"]["meta_points"]["residuals"] = residuals[None, None]
    file["data"]["analogs"] = np.array([[flag[first:stop] for flag in flags.values()]], float)
    file.add_parameter("POLLEX", "START_S", start_s, "time_s of the first frame")
    file.add_parameter("POLLEX", "FRAME", FRAMES[run.frame])
    if run.simulated:
        file.add_parameter("POLLEX", "SIMULATED", SIMULATED)
    starts = _trial_starts(run)
    _add_events(file, run.trials[(starts >= first) & (starts < stop)], start_s)
    return file


def _moving(run: ExportRun) -> Bools:
    moving = np.zeros(len(run.track.time_s), bool)
    for span_s in run.moves[["onset_s", "offset_s"]].dropna().to_numpy(float):
        moving[slice(*np.searchsorted(run.track.time_s, span_s))] = True
    return moving


def _add_events(file: "ezc3d.c3d", trials: pd.DataFrame, start_s: float) -> None:
    for _, trial in trials.iterrows():
        text = describe_trial(trial).encode()[:MAX_TEXT_BYTES].decode(errors="ignore")
        for label, time_s in (("Pulse", trial["pulse_s"]), ("Onset", trial["onset_s"])):
            if pd.notna(time_s):
                minutes, seconds = divmod(time_s - start_s, 60)
                file.add_event([minutes, seconds], "General", label, text)
