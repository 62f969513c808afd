"""The two subjects that are simulated when there is no data. The workflow imports this module."""

from dataclasses import replace

from pollex.dataset.subject import SIMULATED_NOTE
from pollex.simulate.scenario import CAMERA_1, CAMERA_2, Amplifier, Board, Clock, Scenario

BOARD = Board()
# Two cameras write 7.2 MB a second, so the pulses come faster than in the lab's protocol.
PROTOCOL = Scenario(interval_s=4.0, jitter_s=0.6, board=BOARD)

DEMO_SCENARIOS = {
    "sub-01": replace(
        PROTOCOL,
        seed=1,
        trials=32,
        odd_trials={11: "no_move"},
        eeg=Amplifier(format="edf", target_effect_uv=20.0),
    ),
    "sub-02": replace(
        PROTOCOL,
        seed=2,
        runs=2,
        trials=16,
        odd_trials={6: "early"},
        cameras=(
            replace(CAMERA_1, container="avi", exposure_s=0.016, dropped_frames=(40, 41)),
            replace(CAMERA_2, container="avi", clock=Clock(-0.4873, -70.0), hidden_s=((1.0, 1.4),)),
        ),
        calibration="videos",
        eeg=Amplifier(format="vhdr", target_effect_uv=20.0, clock=Clock(-4.2519, 45.0)),
        labels=True,
    ),
}

DEMO_CONFIG = {
    "calibration": {"board": {"corners": list(BOARD.corners), "square_mm": BOARD.square_mm}},
    "analysis": {"baseline_s": [-1.25, -0.25], "settle_s": 0.25},  # to fit the short rests
}

DEMO_FILES = (
    f"sub-01/{SIMULATED_NOTE}",
    "sub-01/calibration.toml",
    *(f"sub-01/run-1/{name}" for name in ("cam1.dv", "cam2.dv", "eeg.edf")),
    f"sub-02/{SIMULATED_NOTE}",
    "sub-02/calibration/cam1.avi",
    "sub-02/calibration/cam2.avi",
    *(
        f"sub-02/{run}/{name}"
        for run in ("run-1", "run-2")
        for name in ("cam1.avi", "cam2.avi", "eeg.vhdr", "eeg.vmrk", "eeg.eeg", "labels.csv")
    ),
)
