"""The content of metrics.json. The verdicts and the tables of both reports are made from it."""

import json
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pollex.arrays import Bools, Floats, true_spans
from pollex.findings import Finding
from pollex.motion.results import STATUSES
from pollex.report.parts import plain
from pollex.report.results import RunResults, SubjectResults
from pollex.report.speed import median_speed
from pollex.sync.timeline import compare_runs

Metrics = dict[str, Any]

KINEMATICS = ("reaction_s", "duration_s", "amplitude_mm", "path_mm", "peak_speed_mm_s")
LIBRARIES = (
    *("pollex", "snakemake", "av", "opencv-python-headless"),
    *("numpy", "scipy", "pandas", "scikit-learn", "mne"),
)
LONGEST_DROP_S = 2.0  # a longer hole in a capture is a pause


def measure(subject: SubjectResults) -> Metrics:
    """Every figure of a subject, in JSON's own types, with None for the unknown."""
    return plain(
        {
            "subject": subject.name,
            "simulated": subject.simulated,
            "trials": _trials(subject.trials),
            "runs": {run.name: _run(run) for run in subject.runs},
            "positions": _positions(subject),
            "classifier": subject.comparison.metrics(),
            **(subject.analysis.metrics() if subject.analysis else {"eeg": None, "effects": []}),
            "speed": median_speed(subject),
            "findings": [
                {"stage": stage, "run": run, **vars(finding)}
                | {"trials": _trials_touched(subject, run, finding)}
                for stage, run, finding in _findings(subject)
            ],
            "versions": {library: version(library) for library in LIBRARIES},
        }
    )


def write_metrics(metrics: Metrics, path: Path) -> None:
    text = json.dumps(metrics, indent=1, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def rms(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.sqrt(np.mean(known**2))) if len(known) else np.nan


def percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else np.nan


def _trials(table: pd.DataFrame) -> Metrics:
    ok = table[table["status"] == "ok"]
    return {
        "total": len(table),
        "corrected": table["corrected"].notna().sum(),
        "by_status": _by_status(table),
        "by_move": [
            {"move": move, "from": source, "to": target, "trials": len(own), **_medians(own)}
            for (source, target, move), own in ok.groupby(["from_position", "to_position", "move"])
        ],
        "median": _medians(ok),
    }


def _by_status(table: pd.DataFrame) -> Metrics:
    return {status: (table["status"] == status).sum() for status in reversed(STATUSES)}


def _medians(table: pd.DataFrame) -> Metrics:
    return table[list(KINEMATICS)].median().to_dict()


def _run(run: RunResults) -> Metrics:
    timeline, track = run.timeline, run.motion.track
    # Labels and times take only one camera, and only while the task lasts.
    filmed = (timeline.field_index >= 0).any(axis=0) & run.motion.in_task
    doubtful_s = np.diff(timeline.uncertain_s.clip(0, timeline.time_s[-1])).sum()
    on_eeg = run.trials.table["eeg_pulse_s"].notna()
    return {
        "duration_s": timeline.time_s[-1],
        "trials": _by_status(run.trials.table),
        "cameras": {name: _camera(run, n) for n, name in enumerate(timeline.cameras)},
        "unmeasured_percent": percent((filmed & ~track.seen).sum(), filmed.sum()),
        "filled_fields": track.filled.sum(),
        "jitter_mm": _jitter_mm(track.xyz_mm, run.resting),
        "calibration": run.calibration and run.calibration.metrics() | run.agreement.metrics(),
        "epipolar_rest_px": rms(track.epipolar_px[run.resting]),
        "epipolar_moving_px": rms(track.epipolar_px[run.moving]),
        "clocks": timeline.clocks.set_index("recorder").to_dict("index"),
        "time_in_doubt_percent": percent(doubtful_s, timeline.time_s[-1]),
        "trigger": timeline.clocks["method"].iloc[-1] if timeline.eeg else None,
        "pulses_on_eeg_percent": percent(on_eeg.sum(), len(on_eeg)) if timeline.eeg else None,
    }


def _camera(run: RunResults, number: int) -> Metrics:
    scan, period_s = run.scans[number], run.motion.track.period_s
    has_field = run.timeline.field_index[number] >= 0
    holes = np.diff(true_spans(~np.trim_zeros(has_field))).ravel()
    dropped = holes[holes * period_s <= LONGEST_DROP_S].sum()
    return {
        "file": scan.name,
        "size_px": scan.size_px,
        "fields_per_s": 1 / scan.period_s,
        "field_order": scan.scene.field_order,
        "dropped_percent": percent(dropped, dropped + has_field.sum()),
        "marker_seen_percent": 100 * np.isfinite(scan.candidates_px[:, :1, 0]).any(axis=1).mean(),
        "marker_radius_px": scan.scene.marker_px[2],
        "lamp_px": scan.scene.lamp_px,
        "reflections": len(scan.scene.reflections_px),
    }


def _jitter_mm(xyz_mm: Floats, resting: Bools) -> float:
    """The noise of a position, from second differences, to which a slow sway adds nothing."""
    steps_mm = np.diff(np.where(resting[:, None], xyz_mm, np.nan), 2, axis=0)
    return rms(np.linalg.norm(steps_mm, axis=1)) / np.sqrt(6)


def _positions(subject: SubjectResults) -> Metrics:
    layout = subject.layout
    rests = pd.concat([run.positions.rests["position"] for run in subject.runs])
    in_mm, calibration = layout.unit == "mm", subject.runs[0].calibration
    axes = slice(3 if in_mm else 2)  # in pixels, those of the first camera
    return {
        "naming": layout.naming,
        "unit": layout.unit,
        "camera_1_axes": calibration.rig.cameras[0].pose.matrix if calibration and in_mm else None,
        "classes": {
            name: {"rests": (rests == name).sum(), "centre_mm": None, "covariance_mm2": None}
            | {
                f"centre_{layout.unit}": centre[axes],
                f"covariance_{layout.unit}2": spread[axes, axes],
            }
            for name, centre, spread in zip(
                layout.names, layout.centres, layout.covariances, strict=True
            )
        },
    }


def _trials_touched(subject: SubjectResults, run: str | None, finding: Finding) -> list[int] | None:
    """The trials whose window the finding's time reaches into; None if it has no time."""
    if run is None or finding.start_s is None:
        return None
    table = next(each.trials.table for each in subject.runs if each.name == run)
    rules, pulse_s = subject.settings.trials, table["pulse_s"].to_numpy()
    end_s = finding.start_s if finding.end_s is None else finding.end_s
    touched = (pulse_s - rules.before_s <= end_s) & (pulse_s + rules.after_s >= finding.start_s)
    return list(table["trial"].to_numpy()[touched])


def _findings(subject: SubjectResults) -> Iterator[tuple[str, str | None, Finding]]:
    """Each finding of each stage once, with its stage and, where it has one, its run."""
    for run in subject.runs:
        # The timeline repeats the scans' findings on its own clock.
        of_scans = {finding.kind for scan in run.scans for finding in scan.findings}
        for finding in run.timeline.findings:
            yield "tracking" if finding.kind in of_scans else "clocks", run.name, finding
        yield from (("tracking", run.name, each) for each in run.motion.track.findings)
        yield from (("calibration", run.name, each) for each in run.agreement.findings)
        yield from (("trials", run.name, each) for each in run.trials.findings)
    timelines = {run.name: run.timeline for run in subject.runs}
    yield from (("clocks", None, each) for each in compare_runs(timelines))
    for runs, calibration in subject.calibrations:
        own = runs[0] if len(runs) == 1 else None
        yield from (("calibration", own, each) for each in calibration.findings)
    yield from (("positions", None, each) for each in subject.layout.findings)
    for finding in subject.findings:
        yield "trials" if finding.kind == "run_failed" else "eeg", None, finding
    if subject.analysis:
        yield from (("eeg", None, each) for each in subject.analysis.findings)
