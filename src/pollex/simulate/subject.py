"""A whole simulated subject, or only the part of one that a test needs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import tomli_w

from pollex.dataset.subject import SIMULATED_NOTE
from pollex.simulate.board import draw_showing, film_board, photograph_board
from pollex.simulate.filming import empty_room, film
from pollex.simulate.optics import Lens, aim
from pollex.simulate.scenario import Scenario
from pollex.simulate.truth import RunTruth, draw_run

if TYPE_CHECKING:
    import mne

# Each recorder draws from a random stream of its own, so that changing one leaves the rest alone.
CAMERA_STREAM, EEG_STREAM, BOARD_STREAM = 2, 3, 4


@dataclass(frozen=True)
class Truth:
    runs: dict[str, RunTruth]  # by folder name
    lenses: tuple[Lens, ...]


def simulate_subject(folder: Path, scenario: Scenario) -> Truth:
    """Write the subject's calibration and runs, laid out as the workflow expects them."""
    simulate_calibration(folder, scenario)
    note = "These recordings were simulated by pollex; nobody took part.\n"
    (folder / SIMULATED_NOTE).write_text(note, encoding="utf-8")
    runs = {}
    for run in range(1, scenario.runs + 1):
        run_dir = folder / f"run-{run}"
        for number, camera in enumerate(scenario.cameras, start=1):
            truth = simulate_video(
                run_dir / f"cam{number}.{camera.container}", scenario, number, run
            )
        if scenario.eeg:
            raw, _ = simulate_eeg(scenario, run)
            raw.export(run_dir / f"eeg.{scenario.eeg.format}", overwrite=True, verbose="error")
        if scenario.labels:
            truth.labels().to_csv(run_dir / "labels.csv", index=False)
        if scenario.log:
            truth.log().to_csv(run_dir / "log.csv", index=False)
        runs[run_dir.name] = truth
    return Truth(runs, tuple(map(aim, scenario.cameras)))


def simulate_video(path: Path, scenario: Scenario, camera: int = 1, run: int = 1) -> RunTruth:
    """Write what one camera, counted from 1, films of a run, as .dv, .avi, .mov or .mp4."""
    truth = draw_run(scenario, run)
    camcorder = scenario.cameras[camera - 1]
    if camera == 2 or len(scenario.cameras) == 1:
        lost = truth.trials[truth.trials["status"] == "tracking_lost"]
        hidden_s = zip(lost["pulse_s"], lost["offset_s"] + 0.2, strict=True)
        camcorder = replace(camcorder, hidden_s=(*camcorder.hidden_s, *hidden_s))
    rng = np.random.default_rng([scenario.seed, run, CAMERA_STREAM, camera])
    film(path, scenario, camcorder, truth.performance, rng)
    return truth


def simulate_eeg(scenario: Scenario, run: int = 1) -> tuple["mne.io.RawArray", RunTruth]:
    """One run's EEG in memory, with no video."""
    from pollex.simulate.eeg import record_eeg  # a video alone need not wait for MNE

    if scenario.eeg is None:
        raise ValueError("this scenario has no amplifier")
    truth = draw_run(scenario, run)
    rng = np.random.default_rng([scenario.seed, run, EEG_STREAM])
    return record_eeg(scenario.eeg, truth, rng), truth


def simulate_calibration(folder: Path, scenario: Scenario) -> None:
    """Write calibration.toml, or a folder calibration/ of stills or videos."""
    cameras = {f"cam{number}": each for number, each in enumerate(scenario.cameras, start=1)}
    folder.mkdir(parents=True, exist_ok=True)
    if scenario.calibration == "toml":
        tables = {name: aim(camera).as_table(name) for name, camera in cameras.items()}
        (folder / "calibration.toml").write_text(tomli_w.dumps(tables), encoding="utf-8")
    if scenario.calibration in ("toml", "none"):
        return
    rng = np.random.default_rng([scenario.seed, 0, BOARD_STREAM])
    showing = draw_showing(scenario.board, rng)
    for name, camera in cameras.items():
        place, room = folder / "calibration" / name, empty_room(scenario, camera)
        if scenario.calibration == "stills":
            photograph_board(place, showing, camera, rng, room)
        else:
            film_board(place.with_suffix(f".{camera.container}"), showing, camera, rng, room)
