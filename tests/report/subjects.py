"""A subject's results from a known path, with no tracking and no clocks to find."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from pollex.classify.compare import compare_methods
from pollex.config.settings import Settings
from pollex.geometry.calibration import Calibration
from pollex.geometry.camera import Camera, Pose
from pollex.geometry.checks import Agreement
from pollex.geometry.triangulate import Rig
from pollex.motion.positions import classify_rests, learn_positions
from pollex.motion.registration import Recorded
from pollex.motion.trials import cut_trials, tabulate
from pollex.report.drawings import Drawings
from pollex.report.results import RunResults, SubjectResults
from pollex.report.subject import write_subject_report
from pollex.simulate.dv import HEIGHT, WIDTH
from pollex.simulate.optics import aim
from pollex.simulate.scenario import IDEAL, TINY
from pollex.simulate.subject import simulate_video
from pollex.simulate.truth import draw_run
from pollex.sync.timeline import Timeline
from pollex.tracking.scan import Scan, Scene
from pollex.video.source import field_index
from tests.motion.paths import motion_of

SCENARIO = replace(TINY, look=IDEAL, natural=False, eeg=None, odd_trials={3: "no_move", 7: "early"})
TRUTH = draw_run(SCENARIO)
SUBJECT, RUN = "Zoë #1 <script>", "run <b>&1"
POSITIONS = ("</script>", "=1+1", r"$\x$")  # for A, B and C
PERIOD_S, NOISE_MM, EPIPOLAR_PX = 0.02, 0.01, 0.04
DROPPED = slice(50, 70)  # fields that camera 2 lacks, before the first pulse


def film(folder):
    """Both cameras stand at one place here, so one video serves both."""
    simulate_video(folder / "cam1.dv", SCENARIO)
    return folder / "cam1.dv"


def make_subject(video, truth=TRUTH):
    settings = Settings(positions=POSITIONS)
    lens = aim(SCENARIO.cameras[0])
    pose = Pose.from_matrix(lens.rotation, lens.translation_mm)
    camera = Camera(
        "cam", (WIDTH, HEIGHT), lens.matrix, lens.distortions, pose.rotation, pose.translation_mm
    )
    time_s = np.arange(int(truth.performance.duration_s / PERIOD_S) - 2) * PERIOD_S
    xyz_mm = truth.performance.position_mm(time_s)
    xyz_mm += np.random.default_rng(0).normal(0, NOISE_MM, xyz_mm.shape)
    timeline = _timeline(time_s, lens.project(xyz_mm), truth.performance.pulse_s)
    xyz_mm[DROPPED] = np.nan
    views_px = dict(zip(timeline.cameras, timeline.points_px, strict=True))
    epipolar_px = EPIPOLAR_PX * (-1.0) ** np.arange(len(time_s))
    epipolar_px[DROPPED] = np.nan
    motion = motion_of(time_s, views_px, xyz_mm, timeline.pulse_s, epipolar_px)
    trained = learn_positions([Recorded(RUN, motion, camera)], {}, POSITIONS, settings.classifier)
    positions = classify_rests(motion, trained.layout.alignments[RUN], trained.model)
    rules = settings.trials
    trials = cut_trials(motion, positions.rests, timeline, rules)
    run = RunResults(
        name=RUN,
        videos=[[video], [video]],
        calibration=Calibration(Rig((camera, camera)), "simulator"),
        agreement=Agreement(marker_epipolar_px=EPIPOLAR_PX, marker_limit_px=1.0),
        scans=(_scan(timeline, 0), _scan(timeline, 1)),
        timeline=timeline,
        motion=motion,
        positions=positions,
        trials=tabulate(trials, motion, positions.rests, timeline, POSITIONS, rules),
    )
    comparison = compare_methods(trained.examples.thinned(100), settings.classifier)
    return SubjectResults(SUBJECT, True, settings, (run,), trained.layout, comparison, None)


def with_run(subject, **changes):
    return replace(subject, runs=(replace(subject.runs[0], **changes),), drawings=Drawings())


def write_report(subject, folder):
    """The page and the metrics."""
    folder.mkdir(parents=True, exist_ok=True)
    page, metrics = folder / "report.html", folder / "metrics.json"
    write_subject_report(subject, page, metrics)
    return page.read_text("utf-8"), json.loads(metrics.read_bytes(), parse_constant=_refuse)


def browser_data(page):
    return json.loads(re.search(r'id="browser-data">(.*?)</script>', page)[1])


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def _timeline(time_s, marker_px, pulse_s):
    rows = np.arange(len(time_s))
    fields = np.stack([field_index(rows // 2, 1 - rows % 2)] * 2)
    points_px = np.stack([marker_px] * 2)
    fields[1, DROPPED], points_px[1, DROPPED] = -1, np.nan
    clocks = {
        "recorder": ["cam1", "cam2"],
        "offset_s": [0.0, 0.7],
        "rate_ppm": [0.0, 55.0],
        "pulses": len(pulse_s),
        "residual_rms_ms": 2.0,
        "method": ["reference", "lamp and motion"],
    }
    return Timeline(
        time_s=time_s,
        points_px=points_px,
        field_index=fields,
        pulse_s=pulse_s,
        uncertain_s=np.empty((0, 2)),
        eeg={},
        cameras=("cam1", "cam2"),
        trigger=np.full(len(pulse_s), ""),
        clocks=pd.DataFrame(clocks),
        residuals=pd.DataFrame({"recorder": "cam1", "pulse_s": pulse_s, "residual_ms": 2.0}),
        findings=(),
    )


def _scan(timeline, camera):
    own = timeline.field_index[camera] >= 0
    since_s = timeline.time_s[:, None] - timeline.pulse_s
    lit = ((since_s > PERIOD_S) & (since_s < SCENARIO.flash_s)).any(axis=1)
    lamp_px = aim(SCENARIO.cameras[0]).project(np.array(SCENARIO.lamp_mm))
    scene = Scene(
        picture=np.full((HEIGHT, WIDTH), 50, np.uint8),
        marker_px=np.r_[timeline.points_px[camera, 0], 7.0],
        lamp_px=np.r_[lamp_px - 5, lamp_px + 5] if camera == 0 else None,
        reflections_px=np.array([[500.0, 400, 5]]),
        field_order="bottom_first",
    )
    return Scan(
        name=f"cam{camera + 1}.dv",
        size_px=(WIDTH, HEIGHT),
        period_s=PERIOD_S,
        time_s=timeline.time_s[own],
        field_index=timeline.field_index[camera, own],
        candidates_px=timeline.points_px[camera, own, None],
        looks=np.array([[7.0, 150]]),
        lamp=np.where(lit & (camera == 0), 1.0, 0.0)[own],
        breaks=np.empty(0, int),
        counts_frames=True,
        scene=scene,
        findings=(),
    )
