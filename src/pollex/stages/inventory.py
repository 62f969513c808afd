"""`pollex check`: what a dataset holds and what is wrong with it, from names and headers alone."""

from collections.abc import Callable, Sequence, Sized
from functools import partial
from pathlib import Path

from pollex.classify.model import read_model
from pollex.config.settings import Settings
from pollex.dataset.faults import file_fault
from pollex.dataset.subject import Run, Subject
from pollex.eeg.read import read_eeg
from pollex.errors import PollexError
from pollex.geometry.calibrate import calibrate
from pollex.geometry.sources import identify_calibration
from pollex.motion.corrections import read_corrections
from pollex.motion.labels import read_labels
from pollex.video import open_video
from pollex.workflow.project import Project

MIN_VIDEO_S = 2.0
MAX_UNUSED_SHOWN = 8

Probe = tuple[Sequence[Path], Callable[[], str]]  # the files, and what reads and describes them


def take_inventory(project: Project) -> tuple[list[str], list[str]]:
    """Lines that list the data, and every problem."""
    if project.demo_files:
        return ["data holds no subject, so `snakemake --cores 8` runs the simulated demo."], []
    lines, problems = [], []
    for subject in project.subjects.values():
        problems += subject.problems
        places = {subject.name: _subject_probes(subject)}
        for name, run in subject.runs.items():
            places[f"{subject.name}/{name}"] = _run_probes(run, subject)
        for place, probes in places.items():
            lines.append(place)
            for role, (files, read) in probes.items():
                found = "cannot be used"
                try:
                    if not any(map(file_fault, files)):  # else it is among the subject's problems
                        found = read()
                except PollexError as error:
                    problems.append(f"{place}: {error}")
                lines.append(f"  {role:<12} {found}")
    return lines, problems


def _subject_probes(subject: Subject) -> dict[str, Probe]:
    probes: dict[str, Probe] = {}
    if not all(run.calibration for run in subject.runs.values()) and (own := subject.calibration):
        probes["calibration"] = own, partial(_calibration, own, subject.settings)
    if model := subject.settings.classifier.model:
        probes["model"] = [model], lambda: f"{model}: {', '.join(read_model(model).classes)}"
    if subject.unused:
        probes["not used"] = [], partial(_unused, subject.unused)
    return probes


def _run_probes(run: Run, subject: Subject) -> dict[str, Probe]:
    settings, place = subject.settings, f"{subject.name}/{run.name}"
    probes: dict[str, Probe] = {
        camera: (parts, partial(_video, parts, settings))
        for camera, parts in run.videos.items()
        if parts
    }
    probes["eeg"] = [run.eeg] if run.eeg else [], partial(_eeg, run.eeg)
    if run.calibration:
        probes["calibration"] = run.calibration, partial(_calibration, run.calibration, settings)
    if run.labels:
        probes["labels"] = [run.labels], partial(_table, read_labels, run.labels, run.name)
    if table := run.corrections:
        probes["corrections"] = [table], partial(_table, read_corrections, table, place)
    return probes


def _unused(files: list[Path]) -> str:
    more = len(files) - MAX_UNUSED_SHOWN
    return ", ".join(map(str, files[:MAX_UNUSED_SHOWN])) + (f" and {more} more" if more > 0 else "")


def _table(read: Callable[[Path, str], Sized], path: Path, place: str) -> str:
    return f"{path.name}: {len(read(path, place))} rows"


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


def _eeg(path: Path | None) -> str:
    if not path:
        return "none: only the video's results will be made"
    raw = read_eeg(path)
    return (
        f"{path.name}: {len(raw.ch_names)} channels, {raw.info['sfreq']:g} Hz, {raw.duration:.0f} s"
    )


def _calibration(files: list[Path], settings: Settings) -> str:
    cameras = {"cam1": settings.files.cam1, "cam2": settings.files.cam2}
    source = identify_calibration(files, cameras, settings.calibration)
    if source.kind not in ("stills", "videos"):  # those take seconds each
        calibrate(files, cameras, settings.calibration)
    return source.describe()
