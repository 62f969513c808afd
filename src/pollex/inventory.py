"""`pollex check`: what a dataset holds and what is wrong with it, from names and headers alone."""

from collections.abc import Callable, Sequence, Sized
from functools import partial
from pathlib import Path

from pollex.classify.model import read_model
from pollex.config.settings import Settings
from pollex.dataset.faults import file_fault
from pollex.dataset.naming import natural_order
from pollex.dataset.subject import CalibrationFiles, Run, Subject
from pollex.eeg.read import read_eeg
from pollex.errors import PollexError
from pollex.geometry.calibrate import calibrate
from pollex.geometry.sources import identify_calibration
from pollex.motion.corrections import read_corrections
from pollex.motion.labels import read_labels
from pollex.tables import read_table
from pollex.tracking.keypoints import read_keypoints
from pollex.video import open_video
from pollex.workflow.project import Project

MIN_VIDEO_S = 2.0
MAX_UNUSED_SHOWN = 8

Probe = tuple[str, Sequence[Path], Callable[[], str]]  # a role, its files, and what describes them


def take_inventory(project: Project) -> tuple[list[str], list[str]]:
    """Lines that list the data, and every problem."""
    if project.demo_files:
        return ["data holds no subject, so `snakemake --cores 8` runs the simulated demo."], []
    lines, problems = [], []
    for subject in project.subjects.values():
        problems += [*subject.problems, *(p for run in subject.runs.values() for p in run.problems)]
        problems += [f"{subject.name}: {finding.message}" for finding in subject.findings]
        places = {subject.name: _subject_probes(subject)}
        for name, run in subject.runs.items():
            places[f"{subject.name}/{name}"] = _run_probes(run, f"{subject.name}/{name}")
        for owner, calibration in subject.calibrations.items():
            probe = "calibration", calibration.files, partial(_calibration, calibration)
            places.setdefault(owner, []).append(probe)
        for place in sorted(places, key=lambda place: list(map(natural_order, place.split("/")))):
            lines.append(place)
            for role, files, read in places[place]:
                found = "cannot be used"
                try:
                    if not any(map(file_fault, files)):  # else it is among the problems already
                        found = read()
                except PollexError as error:
                    problems.append(f"{place}: {error}")
                lines.append(f"  {role:<12} {found}")
    return lines, list(dict.fromkeys(problems))


def _subject_probes(subject: Subject) -> list[Probe]:
    probes: list[Probe] = []
    if stated := [f"{column} {value}" for column, value in subject.participant.items() if value]:
        probes.append(("participant", [], lambda: ", ".join(stated)))
    if model := subject.settings.classifier.model:
        probes.append(
            ("model", [model], lambda: f"{model}: {', '.join(read_model(model).classes)}")
        )
    if subject.unused:
        probes.append(("not used", [], partial(_unused, subject.unused)))
    return probes


def _run_probes(run: Run, place: str) -> list[Probe]:
    probes: list[Probe] = [
        (camera, parts, partial(_video, parts, run.settings))
        for camera, parts in run.videos.items()
    ]
    probes += [
        (camera, [path], partial(_keypoints, path, run.settings))
        for camera, path in run.tracks.items()
    ]
    probes += [("eeg", [path], partial(_eeg, path)) for path in run.eeg_files]
    if not run.eeg_files:
        probes.append(("eeg", [], lambda: "none: only the video's results will be made"))
    if not run.calibration_owner:
        probes.append(("calibration", [], lambda: "none in use: there will be no millimetres"))
    tables: list[tuple[str, Path | None, Callable[[Path], Sized]]] = [
        ("labels", run.labels, lambda path: read_labels(path, run.name)),
        ("corrections", run.corrections, lambda path: read_corrections(path, place)),
        ("log", run.log, lambda path: read_table(path, [], others=True)),
    ]
    return probes + [
        (role, [path], partial(_table, read, path)) for role, path, read in tables if path
    ]


def _unused(files: list[Path]) -> str:
    more = len(files) - MAX_UNUSED_SHOWN
    return ", ".join(map(str, files[:MAX_UNUSED_SHOWN])) + (f" and {more} more" if more > 0 else "")


def _table(read: Callable[[Path], Sized], path: Path) -> str:
    return f"{path.name}: {len(read(path))} rows"


def _video(parts: Sequence[Path], settings: Settings) -> str:
    info = open_video(parts, settings.video).info
    names = ", ".join(part.name for part in parts)
    (width, height), length_s = info.size_px, info.frame_count * info.frame_period_s
    if length_s < MIN_VIDEO_S:
        raise PollexError(
            f"{names} lasts only {length_s:.1f} s. "
            "Check that it is the recording itself, and that it was copied whole."
        )
    return f"{names}: {width}×{height}, about {length_s:.0f} s"


def _keypoints(path: Path, settings: Settings) -> str:
    points = read_keypoints(path, settings.tracking.keypoint)
    return f"{path.name}: {points.name} in {len(points.xy_px)} frames, in place of a marker"


def _eeg(path: Path) -> str:
    raw = read_eeg(path)
    return (
        f"{path.name}: {len(raw.ch_names)} channels, {raw.info['sfreq']:g} Hz, {raw.duration:.0f} s"
    )


def _calibration(calibration: CalibrationFiles) -> str:
    files, cameras, settings = calibration.files, calibration.cameras, calibration.settings
    source = identify_calibration(files, cameras, settings.calibration)
    if source.kind not in ("stills", "videos"):  # those take seconds each
        calibrate(files, cameras, settings.calibration)
    return source.describe()
