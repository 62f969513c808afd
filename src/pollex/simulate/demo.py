"""The two subjects that are simulated when there is no data. The workflow imports this module."""

from dataclasses import replace

from pollex.dataset.subject import SIMULATED_NOTE
from pollex.simulate.scenario import CAMERA_1, CAMERA_2, Amplifier, Board, Clock, Scenario

BOARD = Board()
# Two DV cameras write 7.2 MB a second, so the pulses come faster than in the lab's protocol.
PROTOCOL = Scenario(interval_s=4.0, jitter_s=0.6, natural=True, board=BOARD, log=True)
AMPLIFIER = Amplifier(sampling_hz=500, emg=True, target_effect_uv=20.0, free_readiness_uv=25.0)

DEMO_SCENARIOS = {
    "sub-01": replace(
        PROTOCOL,
        seed=1,
        trials=26,
        odd_trials={11: "no_move"},
        cameras=(
            replace(CAMERA_1, exposure_s=0.02),
            replace(CAMERA_2, container="avi", exposure_s=0.02, dropped_frames=(40, 41)),
        ),
        eeg=replace(AMPLIFIER, format="edf"),
    ),
    "sub-02": replace(  # in H.264, which takes a tenth of the disk
        PROTOCOL,
        seed=2,
        runs=2,
        trials=16,
        odd_trials={6: "early"},
        cameras=(
            replace(CAMERA_1, container="mp4", exposure_s=0.016),
            replace(CAMERA_2, container="mp4", clock=Clock(-0.4873, -70.0), hidden_s=((1.0, 1.4),)),
        ),
        calibration="videos",
        eeg=replace(AMPLIFIER, clock=Clock(-4.2519, 45.0)),
        labels=True,
    ),
}

DEMO_CONFIG = {
    "calibration": {"board": {"corners": list(BOARD.corners), "square_mm": BOARD.square_mm}},
    "analysis": {
        "contrasts": ["target", "move", "condition"],
        "baseline_s": [-1.25, -0.25],  # to fit the short rests
        "settle_s": 0.25,
    },
}

DEMO_FILES = (
    f"sub-01/{SIMULATED_NOTE}",
    "sub-01/calibration.toml",
    *(f"sub-01/run-1/{name}" for name in ("cam1.dv", "cam2.avi", "eeg.edf", "log.csv")),
    f"sub-02/{SIMULATED_NOTE}",
    "sub-02/calibration/cam1.mp4",
    "sub-02/calibration/cam2.mp4",
    *(
        f"sub-02/{run}/{name}"
        for run in ("run-1", "run-2")
        for name in "cam1.mp4 cam2.mp4 eeg.vhdr eeg.vmrk eeg.eeg labels.csv log.csv".split()
    ),
)
