"""A whole simulated subject, or only the part of one that a test needs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import tomli_w

from pollex.dataset.subject import CAMERAS, SIMULATED_NOTE
from pollex.simulate.board import draw_showing, film_board, photograph_board
from pollex.simulate.filming import film
from pollex.simulate.optics import Lens, aim
from pollex.simulate.scenario import Scenario
from pollex.simulate.truth import RunTruth, draw_run

if TYPE_CHECKING:
    import mne

# Each recorder draws from a random stream of its own, so that changing one leaves the rest alone.
EEG_STREAM, BOARD_STREAM = 3, 4


@dataclass(frozen=True)
class Truth:
    runs: dict[str, RunTruth]  # by folder name
    lenses: tuple[Lens, Lens]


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
        runs[run_dir.name] = truth
    return Truth(runs, (aim(scenario.cameras[0]), aim(scenario.cameras[1])))


def simulate_video(path: Path, scenario: Scenario, camera: int = 1, run: int = 1) -> RunTruth:
    """Write what camera 1 or 2 films of a run, as .dv, .avi or .mov."""
    truth = draw_run(scenario, run)
    camcorder = scenario.cameras[camera - 1]
    if camera == 2:
        lost = truth.trials[truth.trials["status"] == "tracking_lost"]
        hidden_s = zip(lost["pulse_s"], lost["offset_s"] + 0.2, strict=True)
        camcorder = replace(camcorder, hidden_s=(*camcorder.hidden_s, *hidden_s))
    rng = np.random.default_rng([scenario.seed, run, camera])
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
    cameras = dict(zip(CAMERAS, scenario.cameras, strict=True))
    folder.mkdir(parents=True, exist_ok=True)
    if scenario.calibration == "toml":
        tables = {name: aim(camera).as_table(name) for name, camera in cameras.items()}
        (folder / "calibration.toml").write_text(tomli_w.dumps(tables), encoding="utf-8")
        return
    rng = np.random.default_rng([scenario.seed, 0, BOARD_STREAM])
    showing = draw_showing(scenario.board, rng)
    for name, camera in cameras.items():
        if scenario.calibration == "stills":
            photograph_board(folder / "calibration" / name, showing, camera, rng)
        else:
            film_board(folder / "calibration" / f"{name}.{camera.container}", showing, camera, rng)
