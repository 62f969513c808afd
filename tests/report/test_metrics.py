from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pollex.classify.compare import METHODS
from pollex.config.classifier import ClassifierSettings
from pollex.config.motion import MoveSettings
from pollex.config.settings import Settings
from pollex.findings import Finding
from pollex.report.methods import CLASSIFIERS
from pollex.report.metrics import measure
from pollex.report.parts import plain
from pollex.report.subject import subject_metrics
from tests.report.subjects import EPIPOLAR_PX, NOISE_MM, POSITIONS, RUN, TRUTH, with_run


def test_counts_and_medians_are_the_true_ones(report):
    trials = report[2]["trials"]
    ok = TRUTH.trials[TRUTH.trials["status"] == "ok"]
    names = dict(zip("ABC", POSITIONS, strict=True))
    assert {status: n for status, n in trials["by_status"].items() if n} == {
        "ok": 8,
        "early": 1,
        "no_move": 1,
    }
    assert {(move["from"], move["to"]): move["trials"] for move in trials["by_move"]} == {
        (names[move[0]], names[move[2]]): n for move, n in ok["move"].value_counts().items()
    }
    assert trials["median"]["reaction_s"] == pytest.approx(ok["reaction_s"].median(), abs=0.004)


def test_a_runs_figures_are_the_planted_ones(subject, report):
    run, fields = report[2]["runs"][RUN], len(subject.runs[0].timeline.time_s)
    assert run["cameras"]["cam1"]["dropped_percent"] == 0
    assert run["cameras"]["cam2"]["dropped_percent"] == pytest.approx(100 * 20 / fields, rel=1e-5)
    assert run["unmeasured_percent"] == 0  # a drop is not tracking's fault
    assert run["epipolar_moving_px"] == run["epipolar_rest_px"] == EPIPOLAR_PX
    assert run["jitter_mm"] == pytest.approx(np.sqrt(3) * NOISE_MM, rel=0.15)


def test_tracking_is_judged_by_what_any_camera_saw_of_the_task(subject):
    motion = subject.runs[0].motion
    track, (first_s, last_s) = motion.track, motion.windows_s[[0, -1], [0, 1]]

    def unmeasured_percent(hidden):
        lone_px = np.where(hidden[:, None], np.nan, track.views_px["cam1"])
        lost = replace(track, xyz_mm=np.nan * track.xyz_mm, views_px={"cam1": lone_px})
        changed = with_run(subject, motion=replace(motion, track=lost))
        return measure(changed)["runs"][RUN]["unmeasured_percent"]

    assert unmeasured_percent(track.time_s < first_s) == 0
    assert unmeasured_percent(track.time_s > (first_s + last_s) / 2) == pytest.approx(50, abs=3)


def test_a_late_start_and_a_pause_are_no_drops(subject):
    timeline = subject.runs[0].timeline
    fields = timeline.field_index.copy()
    fields[0, :40] = fields[0, 500:900] = -1
    metrics = measure(with_run(subject, timeline=replace(timeline, field_index=fields)))
    assert metrics["runs"][RUN]["cameras"]["cam1"]["dropped_percent"] == 0


def test_every_finding_is_listed_once_under_its_stage(subject):
    def found(kind):
        return (Finding(kind, f"About {kind}.", 1.0, 2.0),)

    run = subject.runs[0]
    of_scan = Finding("scan", "Camera 1: About scan.")
    first = replace(
        run,
        scans=(replace(run.scans[0], findings=found("scan")), run.scans[1]),
        calibration=replace(run.calibration, findings=found("board")),
        timeline=replace(run.timeline, findings=(of_scan, *found("clock"))),
        motion=replace(run.motion, track=replace(run.motion.track, findings=found("track"))),
        trials=replace(run.trials, findings=found("trial")),
    )
    quiet = replace(run.motion, track=replace(run.motion.track, findings=()))
    second = replace(run, name="2", calibration=first.calibration, motion=quiet)
    layout = replace(subject.layout, findings=found("layout"))
    findings = measure(replace(subject, runs=(first, second), layout=layout))["findings"]
    assert sorted((each["kind"], each["stage"], each["run"]) for each in findings) == [
        ("board", "calibration", None),
        ("clock", "clocks", RUN),
        ("layout", "positions", None),
        ("scan", "tracking", RUN),
        ("track", "tracking", RUN),
        ("trial", "trials", RUN),
    ]


def test_the_unknown_is_null_and_late_times_keep_their_milliseconds():
    values = [np.nan, -np.inf, pd.NA, np.int64(3), np.array([0.1 + 0.2]), 35999.123]
    assert plain({1: values}) == {"1": [None, None, None, 3, [0.3], 35999.123]}


def test_the_methods_follow_the_settings(subject):
    settings = Settings(
        moves=MoveSettings(min_mm=7.5, onset_share=0.2),
        classifier=ClassifierSettings(method="svm", kernel="rbf", sigma_mm=9.25),
    )
    text = " ".join(subject_metrics(replace(subject, settings=settings))["methods"])
    for words in ("7.5 mm", "20% of its peak", "support vector", "kernel rbf", "8 were ok"):
        assert words in text
    assert f"numpy {np.__version__}" in text
    assert "9.25" not in text  # svm does not read it
    assert "EEG" not in text
    assert set(CLASSIFIERS) == set(METHODS)
