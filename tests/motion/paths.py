"""Tracks with known moves, made without any video."""

from dataclasses import fields

import numpy as np

from pollex.config.settings import Settings
from pollex.geometry.camera import Camera
from pollex.motion.kinematics import find_motion
from pollex.motion.positions import classify_rests, learn_positions
from pollex.motion.registration import Recorded
from pollex.motion.track import make_track
from pollex.sync.timeline import Timeline

PERIOD_S = 0.02
PLACES_MM = np.array([[-18.0, 10, 0], [0, -15, 4], [18, 10, 0]])  # two sides are equal
NAMES = ("A", "B", "C")
SETTINGS = Settings()


def camera(rotation=(0, 0, 0), focal_px=1400.0, name="cam1"):
    matrix = np.array([[focal_px, 0, 360], [0, 1.07 * focal_px, 288], [0, 0, 1]])
    pose = np.array(rotation, float), np.array([0.0, 0, 600])
    return Camera(name, (720, 576), matrix, np.zeros(5), *pose)


def least_jerk(share):
    return share**3 * (10 - 15 * share + 6 * share**2)


def path_mm(time_s, start_mm, strokes, profile=least_jerk):
    """`strokes` holds (start_s, duration_s, step_mm)."""
    steps = (np.outer(profile(np.clip((time_s - t) / d, 0, 1)), step) for t, d, step in strokes)
    return start_mm + sum(steps, np.zeros((len(time_s), 3)))


def true_span_s(strokes, profile=least_jerk):
    time_s = np.arange(strokes[0][0] - 0.1, max(t + d for t, d, _ in strokes) + 0.1, 1e-4)
    speed = np.linalg.norm(np.gradient(path_mm(time_s, 0, strokes, profile), axis=0), axis=1)
    return time_s[speed >= 0.1 * speed.max()][[0, -1]]


def observe(time_s, xyz_mm, gaps_s=(), noise_mm=0.02, seed=0, pulse_s=(), view=(0, 0, 0)):
    """As if triangulated, with one of the cameras' pixels."""
    xyz_mm = xyz_mm + np.random.default_rng(seed).normal(0, noise_mm, xyz_mm.shape)
    for start_s, end_s in gaps_s:
        xyz_mm[(time_s > start_s) & (time_s < end_s)] = np.nan
    return motion_of(time_s, {"cam1": camera(view).project(xyz_mm)}, xyz_mm, pulse_s)


def motion_of(time_s, views_px, xyz_mm, pulse_s, epipolar_px=np.nan):
    track = make_track(time_s, views_px, xyz_mm, np.nan, epipolar_px, max_fill_s=0.1, min_mm=5)
    return find_motion(track, np.array(pulse_s), SETTINGS.gaps, SETTINGS.moves, SETTINGS.trials)


def timeline(pulse_s, **known):
    empty = dict.fromkeys(field.name for field in fields(Timeline))
    usual = {"trigger": np.full(len(pulse_s), ""), "uncertain_s": np.empty((0, 2)), "eeg": {}}
    return Timeline(**empty | usual | known | {"pulse_s": np.asarray(pulse_s)})


def visits(count, rng, places=(0, 1, 2)):
    """A chain of positions in which none follows itself."""
    chain = [places[0]]
    while len(chain) < count:
        chain.append(rng.choice([place for place in places if place != chain[-1]]))
    return np.array(chain)


def recorded(rests_mm, name="run-1", view=(0, 0, 0), gaps_s=(), cued=slice(None)):
    """A run that rests at each place in turn; move i begins at (i + 1) * 1.5 s, after a flash."""
    time_s = np.arange(0, len(rests_mm) * 1.5, PERIOD_S)
    strokes = [((n + 1) * 1.5, 0.3, step) for n, step in enumerate(np.diff(rests_mm, axis=0))]
    pulse_s = [start_s - 0.3 for start_s, *_ in strokes][cued]
    xyz_mm = path_mm(time_s, rests_mm[0], strokes)
    return Recorded(name, observe(time_s, xyz_mm, gaps_s, pulse_s=pulse_s, view=view), camera(view))


def classified(runs, labels=None, names=NAMES):
    """The training, and each run's table of rests."""
    training = learn_positions(runs, labels or {}, names, SETTINGS.classifier)
    alignments = training.layout.alignments
    return training, [
        classify_rests(r.motion, alignments[r.name], training.model).rests for r in runs
    ]
