"""A verdict for each stage: the worst of its figures, each held against two limits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pollex.config.settings import Settings
from pollex.geometry.camera import REFERENCE_ROWS
from pollex.report.metrics import Metrics, percent
from pollex.report.parts import plain, quantity

VERDICTS = ("good", "check", "failed")
ABSENT = "absent"
STAGES = {
    "tracking": "Tracking",
    "calibration": "Calibration",
    "clocks": "Clocks",
    "positions": "Positions",
    "trials": "Trials",
    "eeg": "EEG",
}
# The section of a subject's page in which each stage can be judged.
EVIDENCE = STAGES | {"tracking": "What was found", "eeg": "EEG cleaning"}
# Findings that a stage could not settle, and leaves to the reader.
OPEN_KINDS = frozenset(
    {
        *("marker_still", "weak_sync", "trigger_jitter"),
        *("lamp_misread", "repeated_flashes", "copied_eeg", "not_in_participants", "run_failed"),
        *("calibration_unchecked", "epipolar_offset", "lamp_offset", "views_disagree"),
        *("order_unclear", "position_unlabelled", "position_not_visited", "hand_shifted"),
        *("eyes_explain", "contrast_unknown"),
        *("eeg_implausible_size", "eeg_amplifier_high_pass", "eeg_references_differ"),
    }
)
FEWEST_ANALYSED_TRIALS = 5


@dataclass(frozen=True)
class Check:
    """A figure that is good as far as `good`, and failed beyond `failed`."""

    name: str
    value: float | None
    unit: str
    good: float
    failed: float
    run: str | None = None

    @property
    def higher_is_better(self) -> bool:
        return self.good > self.failed

    @property
    def shortfall(self) -> float:
        """0 at the limit of good, and 1 at that of failed. What is not known needs a check."""
        value = plain(self.value)
        return 1.0 if value is None else (value - self.good) / (self.failed - self.good)

    @property
    def verdict(self) -> str:
        return VERDICTS[(self.shortfall > 0) + (self.shortfall > 1)]


def judge(metrics: Metrics, settings: Settings) -> Metrics:
    """The subject's verdict, and each stage's with the figures behind it."""
    checks = {
        "tracking": _tracking(metrics),
        "calibration": _calibration(metrics),
        "clocks": _clocks(metrics),
        "positions": _positions(metrics),
        "trials": _trials(metrics),
        "eeg": _eeg(metrics, settings),
    }
    stages = {stage: _stage(stage, _worst_of_runs(own), metrics) for stage, own in checks.items()}
    return plain({"verdict": worst(s["verdict"] for s in stages.values()), "stages": stages})


def worst(verdicts: Iterable[str]) -> str:
    return max((each for each in verdicts if each != ABSENT), key=VERDICTS.index, default=ABSENT)


def doubts(metrics: Metrics) -> list[dict[str, str]]:
    """What keeps a subject from being good, the worst first: its stage, verdict and text."""
    found = []
    for stage, own in metrics["stages"].items():
        for check in own["checks"]:
            where = f" in {check['run']}" if check["run"] else ""
            text = f"{check['name']}{where}: {quantity(check['value'], check['unit'])}."
            found.append({"stage": stage, "verdict": check["verdict"], "text": text})
        found += [{"stage": stage, "verdict": "check", "text": text} for text in own["unsettled"]]
    found = [each for each in found if each["verdict"] != "good"]
    return sorted(found, key=lambda each: each["verdict"] != "failed")


def _stage(stage: str, checks: list[Check], metrics: Metrics) -> dict[str, Any]:
    findings = (each for each in metrics["findings"] if each["stage"] == stage)
    unsettled = list(dict.fromkeys(f["message"] for f in findings if f["kind"] in OPEN_KINDS))
    return {
        "verdict": worst([*(check.verdict for check in checks), *("check" for _ in unsettled)]),
        "checks": [
            vars(check) | {"higher_is_better": check.higher_is_better, "verdict": check.verdict}
            for check in checks
        ],
        "unsettled": unsettled,
    }


def _worst_of_runs(checks: Iterable[Check]) -> list[Check]:
    """A bad run must not hide in a mean. Its name is given where the runs differ."""
    by_name: dict[str, list[Check]] = {}
    for check in checks:
        by_name.setdefault(check.name, []).append(check)
    chosen = []
    for alike in by_name.values():
        check = max(alike, key=lambda each: each.shortfall)
        others = [each for each in alike if each.run != check.run]
        stands_out = any(each.shortfall < check.shortfall for each in others)
        chosen.append(check if stands_out else replace(check, run=None))
    return chosen


def _tracking(metrics: Metrics) -> Iterator[Check]:
    for name, run in metrics["runs"].items():
        dropped = max(camera["dropped_percent"] or 0 for camera in run["cameras"].values())
        yield Check("Fields that a capture dropped", dropped, "%", 1, 10, name)
        yield Check(
            "Fields of the task with no marker", run["unmeasured_percent"], "%", 5, 25, name
        )
        if run["calibration"]:
            yield Check("Jitter of the resting marker", run["jitter_mm"], "mm", 0.2, 1, name)


def _calibration(metrics: Metrics) -> Iterator[Check]:
    for name, run in metrics["runs"].items():
        fit, pixel = run["calibration"] or {}, _pixel(run)
        if "held_out_mm" in fit:  # an imported calibration can be judged only by the run
            error_px = fit["reprojection_px"]
            yield Check("Error on held-out views", fit["held_out_mm"], "mm", 0.5, 1, name)
            yield Check("Reprojection error", error_px, "px", 0.5 * pixel, pixel, name)
        if limit_px := fit.get("marker_limit_px"):
            error_px = fit["marker_epipolar_px"]
            yield Check("Epipolar error at rest", error_px, "px", 0.8 * limit_px, limit_px, name)


def _clocks(metrics: Metrics) -> Iterator[Check]:
    for name, run in metrics["runs"].items():
        error_px, pixel, clocks = run["epipolar_moving_px"], _pixel(run), run["clocks"]
        if run["calibration"]:
            # Noise, as keypoints have it, is there at rest too and says nothing of the clocks.
            good_px = max(0.5 * pixel, 1.5 * (run["epipolar_rest_px"] or 0))
            yield Check("Epipolar error during moves", error_px, "px", good_px, 2 * good_px, name)
        for recorder, camera in run["cameras"].items():
            if clocks[recorder]["pulses"]:
                # A fast shutter places a flash only within a field: 0.29 of one, as RMS.
                field_ms = 1e3 / camera["fields_per_s"]
                residual_ms = clocks[recorder]["residual_rms_ms"]
                yield Check("Residual of flashes", residual_ms, "ms", field_ms / 2, field_ms, name)
        if run["trigger"]:
            worst_ms = max(c["residual_rms_ms"] for n, c in clocks.items() if n.startswith("eeg"))
            yield Check("Residual of triggers", worst_ms, "ms", 4, 10, name)
            yield Check("Pulses with an EEG time", run["pulses_on_eeg_percent"], "%", 80, 50, name)
        yield Check("Time in doubt", run["time_in_doubt_percent"], "%", 1, 10, name)


def _pixel(run: Metrics) -> float:
    """Limits in pixels grow with a picture that is larger than PAL's."""
    rows = min(min(camera["size_px"]) for camera in run["cameras"].values())
    return max(1.0, rows / REFERENCE_ROWS)


def _positions(metrics: Metrics) -> Iterator[Check]:
    classifier = metrics["classifier"]
    least_sd = min((pair["distance_sd"] for pair in classifier["separation"]), default=0.0)
    yield Check("Least separation of two positions", least_sd, "SD", 6, 3)
    name, key = "Cross-validated agreement with the clusters", "agreement_with_clusters"
    if classifier["labelled"]:
        name, key = "Cross-validated accuracy", "accuracy"
    share = classifier["methods"].get(classifier["method"], {}).get(key)
    yield Check(name, None if share is None else 100 * share, "%", 95, 80)


def _trials(metrics: Metrics) -> Iterator[Check]:
    counts = metrics["trials"]["by_status"]
    kept = metrics["trials"]["total"] - counts["excluded"]
    yield Check("Trials that are ok", percent(counts["ok"], kept) if kept else 0, "%", 75, 50)


def _eeg(metrics: Metrics, settings: Settings) -> Iterator[Check]:
    if eeg := metrics["eeg"]:
        bad = percent(len(eeg["bad_channels"]), eeg["scalp_channels"])
        clean = percent(eeg["clean_epochs"], eeg["ok_trials"])
        enough = settings.analysis.min_trials
        yield Check("Bad channels", bad, "%", 10, 25)
        yield Check("Ok trials with a clean epoch", clean, "%", 75, 50)
        yield Check("Trials analysed", eeg["analysed_trials"], "", enough, FEWEST_ANALYSED_TRIALS)
