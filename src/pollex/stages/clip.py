"""`pollex clip`: one trial as an MP4, from a run's results and its videos."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np

from pollex.arrays import Floats, Ints, Luma
from pollex.dataset.subject import CAMERAS, SIMULATED_NOTE
from pollex.errors import PollexError
from pollex.export.clip import View, clip_rows, draw_clip, write_mp4
from pollex.geometry.calibration import Calibration
from pollex.motion.results import Trials
from pollex.stages import paths
from pollex.stages.store import load
from pollex.sync.timeline import read_timeline
from pollex.tracking.scan import Scan, read_scan
from pollex.video import field_pictures
from pollex.work import read_json
from pollex.workflow.project import Project, choose

Result = TypeVar("Result")


def clip_trial(project: Project, name: str, run_name: str, trial: int, output: Path) -> None:
    """Find the run in the project, and write the clip if its results stand."""
    if output.resolve().is_relative_to(project.settings.data_dir.resolve()):
        raise PollexError(f"{output} lies among the data. Choose another place with -o.")
    subject = choose(name, project.subjects, "subject")
    if subject.problems:
        raise PollexError("\n".join(subject.problems))
    run, root = choose(run_name, subject.runs, "run"), project.settings.results_dir
    # A failed rerun sets this table aside, and leaves the old work files.
    table = root / paths.TRIALS_CSV.format(subject=subject.name, run=run.name)
    if not table.exists():
        raise PollexError(f"{table} is missing, so the run has no trials. Run the workflow.")
    videos = run.videos["cam1"], run.videos["cam2"]
    write_clip(root / subject.name, run.name, trial, videos, output)


def write_clip(
    subject_results: Path,
    run: str,
    trial: int,
    videos: tuple[list[Path], list[Path]],
    output: Path,
) -> None:
    """`videos` are each camera's parts. `output` appears only once it is whole."""
    place = f"{subject_results.name}/{run}"

    def result(template: str, kind: type[Result], **names: str) -> Result:
        path = subject_results / template.format(subject=".", run=run, **names)
        if not path.exists():
            raise PollexError(f"{place} has no results yet: {path} is missing. Run the workflow.")
        return (read_json if path.suffix == ".json" else load)(path, kind)

    if output.suffix.lower() != ".mp4" or not output.parent.is_dir():
        raise PollexError(f"{output} cannot be written. Name an .mp4 file in a folder that exists.")
    if output.resolve() in [part.resolve() for parts in videos for part in parts]:
        raise PollexError(f"{output} is one of the run's videos. Give the clip another name.")
    table = result(paths.TRIALS, Trials).table.set_index("trial", drop=False)
    if trial not in table.index:
        raise PollexError(f"{place} has no trial {trial}. Its trials are 1 to {len(table)}.")
    timeline = read_timeline(subject_results / paths.TIMELINE.format(subject=".", run=run))
    owner = run if (subject_results / paths.CALIBRATION.format(owner=run)).exists() else "."
    rig = read_json(subject_results / paths.CALIBRATION.format(owner=owner), Calibration).rig
    rows = clip_rows(timeline.time_s, table.loc[trial])
    if not len(rows):
        raise PollexError(f"{place}: trial {trial} lies outside camera 1's video.")

    views = []
    for number, camera in enumerate(rig.cameras):
        scan = read_scan(
            subject_results / paths.SCAN.format(subject=".", run=run, camera=CAMERAS[number])
        )
        fields = timeline.field_index[number, rows]
        marker_px = _as_measured(scan, fields, timeline.points_px[number, rows])
        aspect = camera.matrix[1, 1] / camera.matrix[0, 0]
        views.append(View(_pictures(videos[number], fields), marker_px, scan.size_px, aspect))
    simulated = any((folder / SIMULATED_NOTE).exists() for folder in videos[0][0].parents[:2])
    title = ("SIMULATED " if simulated else "") + place
    with TemporaryDirectory(dir=output.parent, prefix=".partial-") as folder:
        partial = Path(folder, "clip.mp4")
        write_mp4(partial, draw_clip(views, timeline.time_s[rows], table.loc[trial], title))
        partial.replace(output)


def _as_measured(scan: Scan, fields: Ints, used_px: Floats) -> Floats:
    """The candidate that was taken for the marker in each field.

    The timeline's own point for camera 2 lies between two fields, and so beside a fast marker.
    """
    row_of_field = {field: row for row, field in enumerate(scan.field_index.tolist())}
    marker_px = np.full_like(used_px, np.nan)
    for now, field in enumerate(fields.tolist()):
        if field in row_of_field:
            candidates_px = scan.candidates_px[row_of_field[field]]
            distance_px = np.linalg.norm(candidates_px - used_px[now], axis=1)
            if np.isfinite(distance_px).any():
                marker_px[now] = candidates_px[np.nanargmin(distance_px)]
    return marker_px


def _pictures(parts: list[Path], fields: Ints) -> Iterator[Luma | None]:
    """In the order of time, which within a frame may not be that of the indices."""
    coming = field_pictures(parts, fields[fields >= 0])
    held: dict[int, Luma] = {}
    for field in fields.tolist():
        while max(held, default=-1) < field and (found := next(coming, None)):
            held[found[0]] = found[1]
        yield held.get(field)
        held = {index: picture for index, picture in held.items() if index >= field - 1}
