"""What the trial browser needs: each trial's row, its speed, and pictures of its two rests."""

from typing import Any

import numpy as np
import pandas as pd

from pollex.arrays import Bools, Floats, Ints
from pollex.config.motion import TrialSettings
from pollex.motion.kinematics import move_windows_s
from pollex.motion.results import STATUSES
from pollex.motion.trials import move_names
from pollex.report.drawings import Drawings
from pollex.report.parts import Section, Widget, plain
from pollex.report.pictures import Crop
from pollex.report.results import RunResults, SubjectResults
from pollex.report.style import position_colours
from pollex.video import field_pictures, open_video
from pollex.video.source import frame_of

CLOSE_UP_WIDTH_PX = 300
ALL_PICTURES_BYTES = 5_000_000  # a third more inside the page
SETTLED_S = 0.2  # between a move and its pictures
FARTHEST_PICTURE_S = 0.15  # from the instant wanted, where a camera has no field of it
FARTHEST_KEY_S = 1.0  # from it, within the same rest
TAIL_S = 0.5  # of speed after a move that outlasts its window


def browser_section(subject: SubjectResults) -> Section:
    pictures = sum(2 * len(run.scans) * len(run.trials.table) for run in subject.runs)
    most_bytes = ALL_PICTURES_BYTES / max(pictures, 1)
    data = {
        "subject": subject.name,
        "unit": subject.layout.unit,
        "runs": [run.name for run in subject.runs],
        "statuses": [status for status in STATUSES if status in set(subject.trials["status"])],
        "moves": list(move_names(subject.layout.names).values()),
        "positions": [
            {"name": name, "colour": position_colours(subject.layout.names)[name]}
            for name in subject.layout.names
        ],
        "trials": [trial for run in subject.runs for trial in _trials(subject, run, most_bytes)],
    }
    introduction = (
        "Doubtful trials come first. Choose a row, or step with the arrow keys; rings in the "
        "pictures are the positions. To correct a trial, mark it and download corrections.csv; put "
        "it beside the run's videos, and run the workflow again."
    )
    return Section("Trial browser", [introduction, Widget("browser", plain(data))])


def _trials(subject: SubjectResults, run: RunResults, most_bytes: float) -> list[dict[str, Any]]:
    table = run.trials.table
    spans_s = np.reshape(
        move_windows_s(table["pulse_s"].to_numpy(), subject.settings.trials), (-1, 2)
    )
    before_s = table["onset_s"].fillna(table["pulse_s"]) - SETTLED_S
    after_s = (table["offset_s"] + SETTLED_S).fillna(pd.Series(spans_s[:, 1]))
    instants_s = np.c_[before_s, after_s].ravel()
    views = [
        _views(run, camera, instants_s, most_bytes, subject.drawings)
        for camera in range(len(run.scans))
    ]
    around_s = {
        "previous_pulse_s": table["pulse_s"].shift(),
        "next_pulse_s": table["pulse_s"].shift(-1),
    }
    trials = table.assign(**around_s).to_dict("records")
    for row, (trial, span_s) in enumerate(zip(trials, spans_s, strict=True)):
        rows = run.rows_within(span_s[0], np.fmax(span_s[1], trial["offset_s"] + TAIL_S))
        trial |= {
            "run": run.name,
            "window_s": span_s,
            "cameras": run.timeline.cameras,
            "why": _why(trial, span_s, run, subject.settings.trials),
            "speed": {
                "start_s": rows.start * run.motion.track.period_s,
                "step_s": run.motion.track.period_s,
                "values": run.trials.speed[rows].round(1),
                "unseen": np.flatnonzero(~run.motion.track.seen[rows]),
            },
            "emg_uv": run.trials.emg_uv[rows].round(),
            "views": [own[2 * row + turn] for own in views for turn in (0, 1)],
        }
    return trials


def _why(trial: dict[str, Any], span_s: Floats, run: RunResults, rules: TrialSettings) -> str:
    """Why a trial is not ok, and which correction could settle it."""
    match trial["status"]:
        case "excluded":
            return "corrections.csv excludes it. Clear the mark to take it back."
        case "timing_uncertain":
            return (
                "A recorder lost time here, at an instant that is not known (see Faults handled). "
                "No correction can settle that."
            )
        case "tracking_lost":
            unseen = ~run.motion.track.seen[run.rows_within(*span_s)]
            return (
                f"The marker went unseen for {unseen.sum() * run.motion.track.period_s:.2f} s, "
                "or the video ends, so the move's onset or course is not known. If `pollex clip` "
                "shows it, set the onset, and relabel if the move is missing."
            )
        case "no_move":
            return (
                f"No move began from {span_s[0]:.2f} to {span_s[1]:.2f} s. If the thumb did move, "
                "set the onset and relabel."
            )
        case "multiple":
            moves = run.trials.moves
            onsets_s = moves["onset_s"][moves["onset_s"].between(*span_s)]
            return (
                f"More than one move began, at {', '.join(f'{s:.2f}' for s in onsets_s)} s. "
                "No correction can make them one."
            )
        case "early":
            delay_s = trial["onset_s"] - trial["pulse_s"]
            when = f"{abs(delay_s):.2f} s {'before' if delay_s < 0 else 'after'}"
            return (
                f"The move began {when} the flash, and "
                f"trials.early_s is {rules.early_s:g}. If that onset is wrong, set the right one."
            )
        case "uncertain":
            return (
                "The rests before and after the move are not clearly at two different positions. "
                "If the pictures show which they are, relabel."
            )
    return ""


def _views(
    run: RunResults, number: int, instants_s: Floats, most_bytes: float, drawings: Drawings
) -> list[dict[str, Any] | None]:
    """One camera's close-up at each instant, with the marker and the classes placed in it."""
    timeline = run.timeline
    rest = run.motion.latest_rest
    crop = Crop.around(run.scans[number], run.hand_px(number))
    source, fields = open_video(run.videos[number]), timeline.field_index[number]
    is_key = np.isin(frame_of(fields), source.key_frames())
    rows = _cheaper_rows(run, _filmed_rows(run, number, instants_s), is_key)
    files = [
        (str(part), part.stat().st_size, part.stat().st_mtime_ns) for part in run.videos[number]
    ]
    keys = {
        field: drawings.key(files, field, crop, most_bytes)
        for field in fields[rows[rows >= 0]].tolist()
    }
    new = [field for field, key in keys.items() if not drawings.get(key)]
    for field, picture in field_pictures(source, new, crop.source_px):
        drawings[keys[field]] = crop.encode(picture, CLOSE_UP_WIDTH_PX, most_bytes)
    pictures = {field: drawings.get(key) for field, key in keys.items()}

    def view(row: int) -> dict[str, Any]:
        return {
            "time_s": timeline.time_s[row],
            "picture": pictures[fields[row]],
            "width": round(100 * crop.shape, 1),
            "marker": crop.place(timeline.points_px[number, row]).round(1),
            "positions": crop.place(run.positions.places_px[number, rest[row]]).round(1),
        }

    return [view(row) if row >= 0 and pictures[fields[row]] else None for row in rows]


def _filmed_rows(run: RunResults, number: int, instants_s: Floats) -> Ints:
    """The nearest row of which that camera has a field; -1 where none is near."""
    filmed = np.flatnonzero(run.timeline.field_index[number] >= 0)
    time_s = pd.Index(run.timeline.time_s[filmed])
    nearest = time_s.get_indexer(instants_s, method="nearest", tolerance=FARTHEST_PICTURE_S)
    return np.where(nearest >= 0, filmed[nearest], -1)


def _cheaper_rows(run: RunResults, rows: Ints, is_key: Bools) -> Ints:
    """A key frame nearby shows the same rest, and in H.264 decodes ten times sooner."""
    rest, keys = run.motion.rest, np.flatnonzero(is_key)
    chosen = rows.copy()
    for place in np.flatnonzero((rows >= 0) & ~is_key[rows] & (rest[rows] >= 0)):
        row, time_s = rows[place], run.timeline.time_s
        near = keys[np.searchsorted(keys, row) - 1 :][:2]
        near = near[(rest[near] == rest[row]) & (abs(time_s[near] - time_s[row]) < FARTHEST_KEY_S)]
        chosen[place] = min(near, key=lambda key: abs(key - row), default=row)
    return chosen
