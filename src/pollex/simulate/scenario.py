"""Everything that can be chosen about a simulated subject.

Times are seconds on camera 1's clock. The lab's axes are x right, y down and z away from the
cameras, in mm from the middle of the thumb's reach.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Point = tuple[float, float, float]
Oddity = Literal["no_move", "early", "multiple", "tracking_lost"]


@dataclass(frozen=True)
class Clock:
    """A recorder's own time: it reads zero at `start_s` and runs fast by `rate_ppm`."""

    start_s: float = 0.0
    rate_ppm: float = 0.0

    @property
    def rate(self) -> float:
        return 1 + self.rate_ppm * 1e-6


@dataclass(frozen=True)
class Look:
    """The scene, and what a camcorder makes of it. Light is 1 for a white surface."""

    # Retroreflective but for the printed rings and the matt ball. A dome is half a sphere.
    marker: Literal["dome", "sphere", "sticker", "square", "rings", "ball"] = "dome"
    marker_light: float = 1.9  # of a retroreflective one that faces the camera
    tilt_deg: float = 15.0  # the nail turns by this much towards an outer position
    hand: bool = True  # shaded, with a glossy nail and a shadow
    clutter: bool = True  # or else a plain, dim wall
    lamp_light: float = 6.0
    red_lamp: bool = False
    flash: float = 0.0  # the lamp adds this share to the light on the whole scene
    bloom: float = 0.08  # share of the marker's and the lamp's light that spreads into a halo
    auto_exposure_s: float = 0.0  # its time constant; 0 for a fixed exposure
    gamma: bool = True  # BT.709 with a knee, or else luma that is linear in light
    sharpening: float = 1.0  # gain of the detail signal


ROOM = Look()
ARCHIVE = Look(marker="sticker", lamp_light=12.0, flash=0.4, auto_exposure_s=0.4, sharpening=1.5)
# An even disc on a plain ground, in which an error can only be the method's own.
IDEAL = Look("sphere", 1.05, 0, False, False, 0.87, bloom=0, gamma=False, sharpening=0)


@dataclass(frozen=True)
class Camcorder:
    """A PAL DV camera that is aimed at the thumb."""

    azimuth_deg: float = -28.0
    elevation_deg: float = 12.0
    distance_mm: float = 450.0
    focal_px: float = 1500.0  # across; the pixels are wider than they are high
    distortion: float = -0.25  # OpenCV's k1
    clock: Clock = Clock()
    exposure_s: float = 0.008
    noise: float = 1.5  # standard deviation, in luma levels
    container: Literal["dv", "avi", "mov", "mp4"] = "dv"  # the last holds H.264
    timecode: bool = True  # and the running frame counter
    hidden_s: tuple[tuple[float, float], ...] = ()  # when this camera cannot see the marker
    dropped_frames: tuple[int, ...] = ()  # filmed, but left out of the file


CAMERA_1 = Camcorder()
CAMERA_2 = Camcorder(
    azimuth_deg=31.0,
    elevation_deg=24.0,
    distance_mm=480.0,
    focal_px=1560.0,
    distortion=-0.18,
    clock=Clock(start_s=-0.7131, rate_ppm=55.0),
)


@dataclass(frozen=True)
class Amplifier:
    """The EEG recording, and the size of each effect that is planted in it."""

    format: Literal["vhdr", "edf"] = "vhdr"
    channels: int = 19  # on the scalp, from 3 (C3, Cz, C4) to 128; 19 are the 10-20 system
    eog: bool = True
    sampling_hz: int = 250
    clock: Clock = Clock(start_s=-2.4177, rate_ppm=-32.0)
    background_uv: float = 8.0
    line_uv: float = 4.0
    blinks_per_minute: float = 10.0
    readiness_uv: float = 10.0
    flash_response_uv: float = 8.0
    rhythm_drop: float = 0.55  # share of the mu and beta amplitude at C3 that a move takes away
    target_effect_uv: float = 0.0  # a slow wave whose place on the scalp tells the target
    free_readiness_uv: float = 0.0  # more readiness before the moves of the condition free
    emg: bool = False  # a channel over the thumb's muscle, whose burst leads each move


@dataclass(frozen=True)
class Board:
    """A chessboard."""

    corners: tuple[int, int] = (9, 6)
    square_mm: float = 11.0


@dataclass(frozen=True)
class Scenario:
    """One subject. The same scenario always gives the same files."""

    seed: int = 0
    runs: int = 1
    trials: int = 10  # in each run
    interval_s: float = 6.0
    jitter_s: float = 1.0  # an interval is longer or shorter by up to this
    margin_s: float = 3.0  # filmed before the first pulse and after the last
    flash_s: float = 0.15
    # By trial number, in every run; each is named for the status that it must get.
    odd_trials: Mapping[int, Oddity] = field(default_factory=dict)
    positions_mm: Mapping[str, Point] = field(
        default_factory=lambda: {"A": (-21, 9, -3), "B": (1, -15, 6), "C": (22, 7, -4)}
    )
    scatter_mm: float = 0.8  # of the rests around their position, along each axis
    natural: bool = False  # moves are skewed and corrected, and the resting thumb sags and twitches
    setup_s: float = 0.0  # more tape at each end, in which the hand comes and goes
    arm_s: tuple[float, ...] = ()  # when the experimenter's arm covers the thumb
    marker_mm: float = 4.0  # diameter
    look: Look = ROOM
    lamp_mm: Point = (-48.0, -52.0, 25.0)
    reflections_mm: tuple[Point, ...] = ((47.0, 38.0, 12.0),)
    cameras: tuple[Camcorder, ...] = (CAMERA_1, CAMERA_2)
    calibration: Literal["toml", "stills", "videos", "none"] = "toml"
    board: Board = Board()
    eeg: Amplifier | None = Amplifier()
    labels: bool = False
    log: bool = False  # each trial's condition, cued or free, as a stimulus program saves it


# The least that the whole workflow can run on: ten pulses in 32 s, and 230 MB.
TINY = Scenario(interval_s=2.9, jitter_s=0.5, natural=True, eeg=Amplifier(channels=8))
