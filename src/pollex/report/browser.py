"""What the trial browser needs: each trial's row, its speed, and pictures of its two rests."""

from typing import Any

import numpy as np
import pandas as pd

from pollex.arrays import Floats, Ints
from pollex.motion.kinematics import move_windows_s
from pollex.motion.results import STATUSES
from pollex.motion.trials import move_names
from pollex.report.parts import Section, Widget, plain
from pollex.report.pictures import Crop
from pollex.report.results import RunResults, SubjectResults
from pollex.report.style import position_colours
from pollex.video import field_pictures

CLOSE_UP_WIDTH_PX = 300
ALL_PICTURES_BYTES = 5_000_000  # a third more inside the page
PICTURES_PER_TRIAL = 4
SETTLED_S = 0.2  # between a move and its pictures
FARTHEST_PICTURE_S = 0.15  # from the instant wanted, where a camera has no field of it
TAIL_S = 0.5  # of speed after a move that outlasts its window


def browser_section(subject: SubjectResults) -> Section:
    most_bytes = ALL_PICTURES_BYTES / (PICTURES_PER_TRIAL * max(len(subject.trials), 1))
    data = {
        "subject": subject.name,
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
        "Doubtful trials come first. Choose a row to see it; grey in its trace is a gap in the "
        "track, and rings in its pictures are the positions. To correct a trial, mark it and "
        "download corrections.csv; put it beside the run's videos, and run the workflow again."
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
    views = [_views(subject, run, camera, instants_s, most_bytes) for camera in (0, 1)]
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
            "speed": {
                "start_s": rows.start * run.motion.track.period_s,
                "step_s": run.motion.track.period_s,
                "mm_s": run.trials.speed[rows].round(1),
            },
            "views": [own[2 * row + turn] for own in views for turn in (0, 1)],
        }
    return trials


def _views(
    subject: SubjectResults, run: RunResults, number: int, instants_s: Floats, most_bytes: float
) -> list[dict[str, Any] | None]:
    """One camera's close-up at each instant, with the marker and the classes placed in it."""
    timeline = run.timeline
    rest = run.motion.latest_rest
    crop = Crop.around(run.scans[number], run.hand_px(number))
    rows = _filmed_rows(run, number, instants_s)
    fields = timeline.field_index[number]
    pictures = {
        field: crop.encode(picture, CLOSE_UP_WIDTH_PX, most_bytes)
        for field, picture in field_pictures(run.videos[number], fields[rows[rows >= 0]])
    }

    def view(row: int) -> dict[str, Any]:
        return {
            "time_s": timeline.time_s[row],
            "picture": pictures[fields[row]],
            "width": round(100 * crop.shape, 1),
            "marker": crop.place(timeline.points_px[number, row]).round(1),
            "positions": crop.place(run.positions.places_px[number, rest[row]]).round(1),
        }

    return [view(row) if row >= 0 and fields[row] in pictures else None for row in rows]


def _filmed_rows(run: RunResults, number: int, instants_s: Floats) -> Ints:
    """The nearest row of which that camera has a field; -1 where none is near."""
    filmed = np.flatnonzero(run.timeline.field_index[number] >= 0)
    time_s = pd.Index(run.timeline.time_s[filmed])
    nearest = time_s.get_indexer(instants_s, method="nearest", tolerance=FARTHEST_PICTURE_S)
    return np.where(nearest >= 0, filmed[nearest], -1)
