"""`pollex check`: what a dataset holds and what is wrong with it, from names and headers alone."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from pollex.classify.model import read_model
from pollex.config.settings import Settings
from pollex.dataset.calibration import identify_calibration
from pollex.dataset.subject import Run, Subject
from pollex.eeg.reading import read_eeg
from pollex.errors import PollexError
from pollex.motion.corrections import read_corrections
from pollex.motion.labels import read_labels
from pollex.stages.calibration import make_calibration
from pollex.stages.project import Project
from pollex.video import open_video

Probe = Callable[[], str]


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
            for role, probe in probes.items():
                try:
                    lines.append(f"  {role:<12} {probe()}")
                except PollexError as error:
                    lines.append(f"  {role:<12} cannot be used")
                    problems.append(f"{place}: {error}")
    return lines, problems


def _subject_probes(subject: Subject) -> dict[str, Probe]:
    probes: dict[str, Probe] = {}
    if not all(run.calibration for run in subject.runs.values()) and subject.calibration:
        probes["calibration"] = partial(_calibration, subject.calibration, subject.settings)
    if model := subject.settings.classifier.model:
        probes["model"] = lambda: f"{model}: {', '.join(read_model(model).classes)}"
    return probes


def _run_probes(run: Run, subject: Subject) -> dict[str, Probe]:
    settings, place = subject.settings, f"{subject.name}/{run.name}"
    probes: dict[str, Probe] = {
        camera: partial(_video, parts, settings) for camera, parts in run.videos.items() if parts
    }
    probes["eeg"] = partial(_eeg, run.eeg)
    if run.calibration:
        probes["calibration"] = partial(_calibration, run.calibration, settings)
    if labels := run.labels:
        probes["labels"] = lambda: f"{labels.name}: {len(read_labels(labels, run.name))} rows"
    if table := run.corrections:
        probes["corrections"] = lambda: f"{table.name}: {len(read_corrections(table, place))} rows"
    return probes


def _video(parts: Sequence[Path], settings: Settings) -> str:
    info = open_video(parts, settings.video).info
    names = ", ".join(part.name for part in parts)
    width, height = info.size_px
    return f"{names}: {width}×{height}, about {info.frame_count * info.frame_period_s:.0f} s"


def _eeg(path: Path | None) -> str:
    if not path:
        return "none: only the video's results will be made"
    raw = read_eeg(path)
    return (
        f"{path.name}: {len(raw.ch_names)} channels, {raw.info['sfreq']:g} Hz, {raw.duration:.0f} s"
    )


def _calibration(files: list[Path], settings: Settings) -> str:
    cameras = settings.files.cam1, settings.files.cam2
    source = identify_calibration(files, cameras, settings.calibration)
    if source.kind not in ("stills", "videos"):  # those take seconds each
        make_calibration(source, cameras, settings.calibration)
    return source.describe()
