"""Tracks with known moves, made without any video."""

import numpy as np

from pollex.config.classifier import ClassifierSettings
from pollex.config.motion import MoveSettings
from pollex.geometry.camera import Camera
from pollex.motion.alignment import Recorded
from pollex.motion.gaps import fill_gaps
from pollex.motion.moves import find_moves
from pollex.motion.rests import classify_rests
from pollex.motion.training import train

PERIOD_S = 0.02
PLACES_MM = np.array([[-18.0, 10, 0], [0, -15, 4], [18, 10, 0]])  # two sides are equal
NAMES = ("A", "B", "C")


def camera(rotation=(0, 0, 0)):
    matrix = np.array([[1400.0, 0, 360], [0, 1500, 288], [0, 0, 1]])
    pose = np.array(rotation, float), np.array([0.0, 0, 600])
    return Camera("cam1", (720, 576), matrix, np.zeros(5), *pose)


def least_jerk(share):
    return share**3 * (10 - 15 * share + 6 * share**2)


def path_mm(time_s, start_mm, strokes, profile=least_jerk):
    """`strokes` holds (start_s, duration_s, step_mm)."""
    steps = (np.outer(profile(np.clip((time_s - t) / d, 0, 1)), step) for t, d, step in strokes)
    return start_mm + sum(steps, np.zeros((len(time_s), 3)))


def true_span_s(strokes, profile=least_jerk):
    time_s = np.arange(strokes[0][0] - 0.1, strokes[-1][0] + strokes[-1][1] + 0.1, 1e-4)
    speed = np.linalg.norm(np.gradient(path_mm(time_s, 0, strokes, profile), axis=0), axis=1)
    return time_s[speed >= 0.1 * speed.max()][[0, -1]]


def observe(time_s, xyz_mm, gaps_s=(), noise_mm=0.02, seed=0):
    xyz_mm = xyz_mm + np.random.default_rng(seed).normal(0, noise_mm, xyz_mm.shape)
    for start_s, end_s in gaps_s:
        xyz_mm[(time_s > start_s) & (time_s < end_s)] = np.nan
    return find_moves(fill_gaps(time_s, xyz_mm, np.zeros(len(time_s)), 0.1), MoveSettings())


def visits(count, rng, places=(0, 1, 2)):
    """A chain of positions in which none follows itself."""
    chain = [places[0]]
    while len(chain) < count:
        chain.append(rng.choice([place for place in places if place != chain[-1]]))
    return np.array(chain)


def recorded(rests_mm, name="run-1", view=(0, 0, 0), every_s=1.5, gaps_s=()):
    """A run that rests at each place in turn; move i begins at (i + 1) * every_s."""
    time_s = np.arange(0, len(rests_mm) * every_s, PERIOD_S)
    strokes = [((n + 1) * every_s, 0.3, step) for n, step in enumerate(np.diff(rests_mm, axis=0))]
    return Recorded(
        name, observe(time_s, path_mm(time_s, rests_mm[0], strokes), gaps_s), camera(view)
    )


def classified(runs, labels=None, names=NAMES):
    """The training, and each run's table of rests."""
    training = train(runs, labels or {}, names, 5.0, ClassifierSettings())
    alignments = training.layout.alignments
    return training, [
        classify_rests(r.motion, alignments[r.name], training.model).rests for r in runs
    ]
