"""A methods text, written from what was really done to one subject."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from pollex.config.classifier import ClassifierSettings
from pollex.config.settings import DATASET_KEYS, Settings
from pollex.report.metrics import Metrics
from pollex.report.muscle import muscle_methods
from pollex.report.parts import Part, Section, Table
from pollex.report.results import SubjectResults

# Each method in words, and the settings that it reads.
CLASSIFIERS = {
    "discriminant": ("a Gaussian quadratic discriminant", ()),
    "bayes": ("a Gaussian Bayes classifier", ()),
    "fisher": ("Fisher's linear discriminant", ("scheme",)),
    "min_distance": ("a minimum-distance classifier", ("scheme", "prototypes")),
    "svm": ("a support vector machine", ("scheme", "kernel", "degree")),
    "least_squares": ("a least-squares classifier", ("scheme", "degree")),
    "perceptron": ("a perceptron", ("scheme", "degree")),
    "parzen": ("a Parzen window classifier", ("sigma_mm",)),
    "knn": ("a k-nearest-neighbour density classifier", ("k",)),
    "qnn": ("a Q-nearest-neighbour classifier", ("k", "q")),
    "hybrid": ("a hybrid Parzen and Q-nearest-neighbour classifier", ("k", "q", "sigma_rule")),
}


def methods_text(subject: SubjectResults, metrics: Metrics) -> list[str]:
    """Paragraphs."""
    video = [*_recording(metrics), *_motion(subject.settings, metrics)]
    paragraphs = [" ".join(["These data are simulated."] * subject.simulated + video)]
    if subject.analysis:
        epochs = subject.settings.epochs
        paragraphs.append(
            f"EEG epochs of the ok trials were cut from {epochs.tmin_s:g} to {epochs.tmax_s:g} s "
            f"around the onset and around the flash. {subject.analysis.methods_text()}"
        )
    if metrics["emg"]:
        paragraphs.append(muscle_methods(metrics["emg"]))
    versions = ", ".join(f"{name} {number}" for name, number in metrics["versions"].items())
    return [*paragraphs, f"Software: {versions}."]


def methods_section(subject: SubjectResults, metrics: Metrics) -> Section:
    content: list[Part] = list(metrics["methods"])
    used, default = (
        dict(_flat(each.model_dump(mode="json", exclude=set(DATASET_KEYS))))
        for each in (subject.settings, Settings.model_validate({}))
    )
    rows = [
        {"Setting": key, "Value": str(value), "Default": str(default.get(key))}
        for key, value in used.items()
        if value != default.get(key)
    ]
    if rows:
        content.append(Table("Settings that differ from their defaults.", pd.DataFrame(rows)))
    return Section("Methods", content)


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _recording(metrics: Metrics) -> Iterator[str]:
    runs = list(metrics["runs"].values())
    formats = _listed(
        "{} × {} pixels, {:.4g} {}/s".format(
            *camera["size_px"],
            camera["fields_per_s"],
            "frames" if camera["field_order"] == "progressive" else "fields",
        )
        for run in runs
        for camera in run["cameras"].values()
    )
    counts = sorted({len(run["cameras"]) for run in runs})
    cameras = f"{' or '.join(map(str, counts))} free-running cameras"
    yield (
        f"A marker on the thumb was filmed by {'one camera' if counts == [1] else cameras} "
        f"({formats}) in {len(runs)} run{'s' * (len(runs) > 1)}, and its centre was measured in "
        "each picture."
    )
    if sources := _listed(_calibration(run["calibration"]) for run in runs if run["calibration"]):
        yield f"The cameras' geometry came from {sources}."
    methods = (run["clocks"][name]["method"] for run in runs for name in list(run["cameras"])[1:])
    if cues := _listed(f"the {cue}" for method in methods for cue in method.split(" and ")):
        yield f"The cameras' clocks were aligned in offset and rate by {cues}."
    if triggers := _listed(run["trigger"] for run in runs if run["trigger"]):
        yield f"The EEG's clock was aligned by matching its trigger ({triggers}) to the flashes."


def _calibration(figures: Metrics) -> str:
    held_out_mm = figures.get("held_out_mm")
    error = f" (error on held-out views {held_out_mm:.2g} mm)" if held_out_mm else ""
    return f"the {figures['source']}{error}"


def _motion(settings: Settings, metrics: Metrics) -> Iterator[str]:
    moves, rules, trials = settings.moves, settings.trials, metrics["trials"]
    if settings.eeg.latency_s and metrics["eeg"]:
        yield f"The trigger was taken to follow the flash by {1e3 * settings.eeg.latency_s:g} ms."
    gap_s = settings.gaps.max_fill_s
    gaps = f"gaps of up to {gap_s:g} s were interpolated" if gap_s else "no gap was interpolated"
    calibrated = [bool(run["calibration"]) for run in metrics["runs"].values()]
    if any(calibrated):
        yield f"The marker was triangulated at each field of camera 1, and {gaps}."
    if not all(calibrated):
        yield "Without a calibration, moves and positions were found in the cameras' pixels."
    least = f"{moves.min_mm:g} mm" if any(calibrated) else "a seventh of the usual one"
    yield (
        f"A move was a displacement of more than {least}; its onset and offset were "
        f"where the speed crossed {100 * moves.onset_share:g}% of its peak."
    )
    kinds = {finding["kind"] for finding in metrics["findings"]}
    if "registered" in kinds:
        yield "Runs were registered to each other on the centres of their rests."
    if "hand_drift" in kinds:
        yield "A drift of the hand was taken out before classifying."
    names = _listed(metrics["positions"]["classes"])
    classifier = _classifier(settings.classifier, metrics)
    yield f"Rests were assigned to the positions {names} by {classifier}."
    yield (
        f"A trial was ok if a single move began from {rules.early_s:g} to {rules.after_s:g} s "
        f"after the flash, none in the {rules.before_s:g} s before it, and it joined two "
        f"positions, each with a confidence of at least {rules.min_confidence:g}. "
        f"Of {trials['total']} trials, {trials['by_status']['ok']} were ok."
    )
    if trials["corrected"]:
        yield (
            f"On review, {trials['corrected']} of all trials were corrected, "
            f"{trials['by_status']['excluded']} of them by exclusion."
        )


def _classifier(settings: ClassifierSettings, metrics: Metrics) -> str:
    if settings.model:
        return f"a classifier that was trained earlier ({settings.model.name})"
    words, keys = CLASSIFIERS[settings.method]
    values = {key: getattr(settings, key) for key in keys}
    details = [f"{key} {value}" for key, value in values.items() if value is not None]
    details += ["equal priors", f"scatter of at least {settings.min_scatter_mm:g} mm"]
    rests = "labelled" if metrics["classifier"]["labelled"] else "clustered"
    return f"{words} ({', '.join(details)}), trained on the subject's {rests} rests"


def _listed(items: Iterable[str]) -> str:
    *others, last = list(dict.fromkeys(items)) or [""]
    return f"{', '.join(others)} and {last}" if others else last
