from copy import deepcopy
from functools import reduce
from operator import getitem

import pytest

from pollex.config.settings import Settings
from pollex.report.verdicts import Check, judge
from tests.report.subjects import RUN

# Where a figure stands in the metrics, with a value to check and one that fails.
FAULTS = [
    ("tracking", "runs/1/cameras/cam2/dropped_percent", 2, 11),
    ("tracking", "runs/1/unmeasured_percent", 6, 26),
    ("tracking", "runs/1/jitter_mm", 0.3, 1.1),
    ("calibration", "runs/1/calibration/held_out_mm", 0.6, 1.1),
    ("calibration", "runs/1/calibration/reprojection_px", 0.6, 1.1),
    ("calibration", "runs/1/calibration/marker_epipolar_px", 0.9, 1.1),
    ("clocks", "runs/1/epipolar_moving_px", 0.6, 1.1),
    ("clocks", "runs/1/clocks/cam2/residual_rms_ms", 11, 21),
    ("clocks", "runs/1/clocks/eeg/residual_rms_ms", 5, 11),
    ("clocks", "runs/1/pulses_on_eeg_percent", 79, 49),
    ("clocks", "runs/1/time_in_doubt_percent", 2, 11),
    ("positions", "classifier/separation", [{"distance_sd": 5}], []),
    ("positions", "classifier/methods/discriminant/agreement_with_clusters", 0.94, 0.79),
    ("trials", "trials/by_status/ok", 7, 4),
    ("eeg", "eeg/bad_channels", ["C3"] * 3, ["C3"] * 6),
    ("eeg", "eeg/clean_epochs", 29, 19),
    ("eeg", "eeg/analysed_trials", 19, 4),
]


@pytest.fixture
def metrics(report):
    """Two good runs with a board and EEG."""
    metrics = deepcopy(report[2])
    run = metrics["runs"][RUN] | {"trigger": "Status", "pulses_on_eeg_percent": 100}
    run["cameras"]["cam2"]["dropped_percent"] = 0
    run["calibration"] |= {"held_out_mm": 0.02, "reprojection_px": 0.1}
    run["calibration"] |= {"marker_epipolar_px": 0.1, "marker_limit_px": 1.0}
    run["clocks"]["eeg"] = {"residual_rms_ms": 1.0}
    counts = dict.fromkeys(("ok_trials", "clean_epochs", "analysed_trials"), 40)
    eeg = {"scalp_channels": 20, "bad_channels": [], **counts}
    return metrics | {"runs": {"0": run, "1": deepcopy(run)}, "eeg": eeg}


def not_good(metrics):
    stages = judge(metrics, Settings())["stages"]
    return {name: stage["verdict"] for name, stage in stages.items() if stage["verdict"] != "good"}


@pytest.mark.parametrize(("stage", "place", "doubtful", "bad"), FAULTS)
def test_each_figure_can_fail_its_stage_and_no_other(metrics, stage, place, doubtful, bad):
    *parents, key = place.split("/")
    for value, verdict in ((doubtful, "check"), (bad, "failed")):
        reduce(getitem, parents, metrics)[key] = value
        assert not_good(metrics) == {stage: verdict}
        assert judge(metrics, Settings())["verdict"] == verdict


def test_noise_that_is_also_there_at_rest_does_not_fail_the_clocks(metrics):
    metrics["runs"]["1"] |= {"epipolar_rest_px": 2.0, "epipolar_moving_px": 2.1}
    assert not_good(metrics) == {}


def test_no_figure_is_left_out_of_that(metrics):
    stages = judge(metrics, Settings())["stages"].values()
    assert sum(len(stage["checks"]) for stage in stages) == len(FAULTS)
    assert not_good(metrics) == {}


def test_the_worst_run_is_named(metrics):
    metrics["runs"]["1"]["jitter_mm"] = 0.5
    checks = judge(metrics, Settings())["stages"]["tracking"]["checks"]
    assert [(check["run"], check["value"]) for check in checks] == [
        (None, 0),
        (None, 0),
        ("1", 0.5),
    ]


def test_a_finding_that_is_left_to_the_reader_asks_for_a_check(metrics):
    metrics["findings"].append({"stage": "positions", "kind": "order_unclear", "message": "Look."})
    assert not_good(metrics) == {"positions": "check"}


def test_excluding_trials_does_not_count_against_a_subject(metrics):
    metrics["trials"]["by_status"] |= {"ok": 4, "excluded": 5}
    assert not_good(metrics) == {}


def test_no_eeg_is_no_fault(metrics):
    metrics["eeg"] = None
    assert not_good(metrics) == {"eeg": "absent"}
    assert judge(metrics, Settings())["verdict"] == "good"


@pytest.mark.parametrize(
    ("value", "verdict"), [(1, "good"), (2, "check"), (None, "check"), (float("nan"), "check")]
)
def test_a_limit_is_included_and_the_unknown_is_never_good(value, verdict):
    assert Check("figure", value, "", good=1, failed=2).verdict == verdict
