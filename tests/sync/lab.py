"""Scans and triggers of an imagined run, with the truth to judge a timeline by."""

from dataclasses import dataclass

import numpy as np

from pollex.config.sync import EegSettings, SyncSettings
from pollex.geometry.camera import Camera
from pollex.geometry.triangulate import Rig
from pollex.sync.match import Edges
from pollex.sync.run import synchronise
from pollex.sync.triggers import Train, Triggers
from pollex.tracking.scan import Scan, Scene

PLACES_MM = np.array([[-20.0, 8, 2], [0, -16, -5], [21, 8, 4]])
LENS = np.array([[1300.0, 0, 360], [0, 1400, 288], [0, 0, 1]])
RIG = Rig(
    tuple(
        Camera(
            f"cam{n}",
            (720, 576),
            LENS,
            np.array([-0.2]),
            np.array([pitch, yaw, 0]),
            np.r_[0, 0, 620.0],
        )
        for n, (pitch, yaw) in enumerate([(0.1, -0.5), (0.1, 0.5), (0.7, 0)], 1)
    )
)


@dataclass(frozen=True)
class Recorder:
    """Times are true seconds. A loss is (start, duration, how the file shows it)."""

    start_s: float = 0.0
    stop_s: float = np.inf
    ppm: float = 0.0
    losses: tuple = ()  # shown as "count", "break" or "nothing"
    period_s: float = 0.02
    exposure_s: float = 0.004
    lamp: bool = True
    hidden_s: tuple = ()  # (start, end) of the marker
    covered_s: tuple = ()  # and of the lamp, which then looks dark
    noise_px: float = 0.02

    def local(self, true_s):
        return (true_s - self.start_s) * (1 + self.ppm * 1e-6)

    def true(self, local_s):
        return self.start_s + local_s / (1 + self.ppm * 1e-6)

    def in_file(self, true_s):
        """The time by the file alone; NaN where it did not record."""
        true_s = np.asarray(true_s, float)
        time_s = np.where(
            (true_s < self.start_s) | (true_s > self.stop_s), np.nan, self.local(true_s)
        )
        for start_s, length_s, shown in self.losses:
            time_s = time_s - (shown != "count") * length_s * (true_s >= start_s)
            time_s[(true_s >= start_s) & (true_s < start_s + length_s)] = np.nan
        return time_s


class Lab:
    def __init__(self, seed, trials=20, jitter_s=1.0, flash_s=0.2, places_mm=PLACES_MM, bow_mm=1.2):
        self.rng = rng = np.random.default_rng(seed)
        self.flash_s = flash_s
        self.pulse_s = 3 + np.cumsum(6 + jitter_s * rng.uniform(-1, 1, trials))
        self.end_s = self.pulse_s[-1] + 5
        self.onset_s = self.pulse_s + 0.17 + rng.gamma(3, 0.06, trials)
        self.duration_s = rng.uniform(0.28, 0.55, trials)
        visits = np.cumsum(rng.integers(1, len(places_mm), trials + 1)) % len(places_mm)
        self.rests_mm = places_mm[visits] + rng.normal(0, bow_mm, (trials + 1, 3))
        self.bows_mm = rng.normal(0, bow_mm, (trials, 3))
        self.cam1 = Recorder(rng.uniform(0, 5), ppm=rng.uniform(-90, 90))
        self.cam2 = Recorder(rng.uniform(0, 5), ppm=rng.uniform(-90, 90))
        self.eeg = Recorder(rng.uniform(0, 5), ppm=rng.uniform(-120, 120), period_s=1 / 256)
        self.cam3, self.rig = Recorder(1.2345, ppm=33), RIG

    def marker_mm(self, true_s):
        k = (np.searchsorted(self.onset_s, true_s) - 1).clip(0)
        u = np.clip((true_s - self.onset_s[k]) / self.duration_s[k], 0, 1)[:, None]
        s = u**3 * (10 - 15 * u + 6 * u**2)
        way_mm = self.rests_mm[k + 1] - self.rests_mm[k]
        return self.rests_mm[k] + s * way_mm + 4 * s * (1 - s) * self.bows_mm[k]

    def scan(self, n, things=None):
        """`things` are functions of true time that give millimetres; by default, the marker."""
        camera = (self.cam1, self.cam2, self.cam3)[n]
        file_s = np.arange(0, camera.local(min(self.end_s, camera.stop_s)), camera.period_s)
        true_s, breaks = camera.true(file_s), []
        for start_s, length_s, shown in sorted(camera.losses):
            if shown == "count":
                kept = (true_s < start_s) | (true_s >= start_s + length_s)
                true_s, file_s = true_s[kept], file_s[kept]
            else:
                breaks += [np.searchsorted(true_s, start_s)] * (shown == "break")
                true_s = true_s + length_s * (true_s >= start_s)
        true_s, file_s = true_s[true_s < self.end_s], file_s[true_s < self.end_s]
        spots = [RIG.cameras[n].project(thing(true_s)) for thing in things or [self.marker_mm]]
        spots = np.stack(spots, 1) + self.rng.normal(
            0, camera.noise_px, (len(true_s), len(spots), 2)
        )
        since_s = true_s - self.pulse_s[(np.searchsorted(self.pulse_s, true_s + 0.1) - 1).clip(0)]
        opens_s, closes_s = (since_s + side * camera.exposure_s / 2 for side in (-1, 1))
        lit = (closes_s.clip(0, self.flash_s) - opens_s.clip(0, self.flash_s)) / camera.exposure_s
        for start_s, end_s in camera.hidden_s:
            spots[(true_s > start_s) & (true_s < end_s), 0] = np.nan
        for start_s, end_s in camera.covered_s:
            lit[(true_s > start_s) & (true_s < end_s)] = 0
        lit = (lit + self.rng.normal(0, 0.005, len(lit))).clip(0, 1)
        order = "bottom_first" if camera.period_s < 0.03 else "progressive"
        return Scan(
            name=f"cam{n + 1}.dv",
            size_px=(720, 576),
            period_s=camera.period_s,
            time_s=file_s,
            field_index=np.arange(len(file_s)),
            candidates_px=spots,
            looks=np.tile([7.0, 150], (spots.shape[1], 1)),
            lamp=lit if camera.lamp else np.full(len(lit), np.nan),
            breaks=np.array(breaks, int),
            counts_frames=all(shown == "count" for *_, shown in camera.losses),
            scene=Scene(np.zeros((1, 1), np.uint8), np.zeros(3), None, np.empty((0, 3)), order),
            findings=(),
        )

    def train(self, true_s, name="flash"):
        time_s = self.eeg.in_file(np.sort(true_s))
        samples = np.ceil(time_s[np.isfinite(time_s)] / self.eeg.period_s).astype(int)
        edges = Edges((samples - 1) * self.eeg.period_s, samples * self.eeg.period_s)
        return Train(name, "", edges, np.full(len(edges), name))

    def triggers(self, *trains):
        eeg = self.eeg
        pauses_s = [eeg.in_file([t - 1e-9])[0] for t, _, shown in eeg.losses if shown == "break"]
        stop_s = eeg.stop_s if np.isfinite(eeg.stop_s) else self.end_s
        trains = trains or (self.train(self.pulse_s),)
        return Triggers("eeg.bdf", eeg.in_file([stop_s])[0], np.array(pauses_s), trains, 0)

    def timeline(self, triggers="usual", scans=None, cam2_start_s=None, **eeg):
        scans = scans or (self.scan(0), self.scan(1))
        triggers = self.triggers() if triggers == "usual" else triggers or []
        return synchronise(
            {f"cam{n}": scan for n, scan in enumerate(scans, 1)},
            triggers if isinstance(triggers, list) else [triggers],
            self.rig,
            SyncSettings(cam2_start_s=cam2_start_s),
            EegSettings(**eeg),
        )

    def errors(self, timeline):
        """For each trial: whether it is marked, and its errors; NaN for no value.

        The path and the EEG are judged from the pulse on, as a trial's results would be.
        """
        assert len(timeline.pulse_s) == len(self.pulse_s), "a pulse is missing or made up"
        rig = RIG.select(timeline.cameras)
        xyz_mm = rig.triangulate(timeline.points_px)[0]
        rows = []
        for k, (got_s, true_s) in enumerate(zip(timeline.pulse_s, self.pulse_s, strict=True)):
            moved_s = self.onset_s[k] + self.duration_s[k] - true_s
            start_s, end_s = timeline.uncertain_s.T
            marked = ((end_s >= got_s - 1) & (start_s <= got_s + 3)).any()
            clock_ms = 1e3 * (got_s - self.cam1.local(true_s))
            after_s = np.array([0, moved_s])
            got_eeg_s, eeg_s = (
                timeline.to_eeg(got_s + after_s),
                self.eeg.in_file(true_s + after_s),
            )
            eeg_ms = np.nan
            if timeline.eeg and np.isfinite(got_eeg_s).any():
                wrong_s = np.where(np.isnan(eeg_s), np.inf, np.abs(got_eeg_s - eeg_s))
                eeg_ms = 1e3 * wrong_s[np.isfinite(got_eeg_s)].max()
            fields = np.flatnonzero((timeline.time_s > got_s) & (timeline.time_s < got_s + moved_s))
            # Frames lost before the first flash move the clock's zero, and nothing else.
            shift_s = round(clock_ms / 40) * 0.04
            fields_s = self.cam1.true(timeline.time_s[fields] - shift_s)
            apart_mm = np.linalg.norm(xyz_mm[fields] - self.marker_mm(fields_s), axis=1)
            path_mm = np.sqrt(np.nanmean(apart_mm**2)) if np.isfinite(apart_mm).any() else np.nan
            apart_px = timeline.points_px[:, fields] - rig.project(self.marker_mm(fields_s))
            views = np.isfinite(apart_px).all(axis=(1, 2)).sum() if len(fields) else 0
            worst_px = np.nanmax(np.abs(apart_px), initial=0)
            rows.append((marked, clock_ms, eeg_ms, path_mm, views, worst_px))
        return np.rec.fromrecords(rows, names="marked,clock_ms,eeg_ms,path_mm,views,worst_px")
