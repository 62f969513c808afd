"""`pollex clip`: one trial of a project as an MP4, from its run's results and videos."""

from pathlib import Path

from pollex.errors import PollexError
from pollex.export.clip import write_clip
from pollex.geometry.calibration import Calibration
from pollex.motion.results import Trials
from pollex.sync.timeline import read_timeline
from pollex.tracking.scan import read_scan
from pollex.work import read_json
from pollex.workflow.project import Project, choose


def clip_trial(project: Project, name: str, run_name: str, trial: int, output: Path) -> None:
    """Find the run in the project, and write the clip if its results stand."""
    subject = choose(name, project.subjects, "subject")
    if subject.problems:
        raise PollexError("\n".join(subject.problems))
    run, root = choose(run_name, subject.runs, "run"), project.settings.results_dir
    inputs = [file.resolve() for file in run.files]
    if output.suffix.lower() != ".mp4" or not output.parent.is_dir():
        raise PollexError(f"{output} cannot be written. Name an .mp4 file in a folder that exists.")
    if (real := output.resolve()) in inputs or project.settings.data_dir.resolve() in real.parents:
        raise PollexError(f"{output} lies among the data. Choose another place with -o.")

    place = f"{name}/{run_name}"
    work = root / place / "work"
    # A failed rerun withdraws this table, and leaves the old work files.
    if not (root / place / "trials.csv").exists():
        raise PollexError(f"{place} has no results yet, or they are out of date. Run the workflow.")
    table = read_json(work / "trials.json", Trials).table.set_index("trial", drop=False)
    if trial not in table.index:
        raise PollexError(f"{place} has no trial {trial}. Its trials are 1 to {len(table)}.")
    rig = None
    if owner := run.calibration_owner:
        rig = read_json(root / owner / "work" / "calibration.json", Calibration).rig
    scans = {camera: read_scan(work / f"scan-{camera}.parquet") for camera in run.videos}
    timeline = read_timeline(work / "timeline.parquet")
    title = "SIMULATED " * subject.simulated + place
    write_clip(output, title, table.loc[trial], timeline, scans, run.videos, rig)
