"""A methods text, written from what was really done to one subject, or to all."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import pandas as pd

from pollex.config.classifier import ClassifierSettings
from pollex.config.settings import DATASET_KEYS, Settings
from pollex.eeg.methods import listed, paragraph, references
from pollex.eeg.results import GroupAnalysis, span_text
from pollex.report.metrics import Metrics
from pollex.report.muscle import muscle_methods
from pollex.report.parts import Part, Section, Table
from pollex.report.results import SubjectResults

SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
NUMBER = re.compile(r"(?<![\w.-])(\d+(?:\.\d+)?)(?![\w.]\w)")  # and no part of a name
MOST_NAMED = 3  # subjects, after a sentence that is theirs alone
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
    if analysis := subject.analysis:
        epochs = subject.settings.epochs
        span = span_text((epochs.tmin_s, epochs.tmax_s))
        cut = f"EEG epochs were cut from {span} around the onset and around the flash."
        paragraphs += [paragraph(analysis.cleaning.steps), f"{cut} {paragraph(analysis.steps)}"]
    if metrics["emg"]:
        paragraphs.append(muscle_methods(metrics["emg"]))
    versions = ", ".join(f"{name} {number}" for name, number in metrics["versions"].items())
    works = [*(analysis.cleaning.citations if analysis else ()), *references(" ".join(paragraphs))]
    return [*paragraphs, f"Software: {versions}.", *sorted(works)]


def dataset_methods(subjects: Sequence[Metrics], group: GroupAnalysis | None) -> list[str]:
    """Paragraphs: the subjects' methods, the group's, the software and the references.

    Sentences that differ only in their numbers become one, with the range of each number.
    """
    texts = [own["methods"] for own in subjects]
    ends = [[text.startswith("Software:") for text in own].index(True) for own in texts]
    bodies = [own[:end] for own, end in zip(texts, ends, strict=True)]
    count = f"{len(subjects)} subject{'s' * (len(subjects) != 1)}"
    paragraphs = [f"The dataset holds {count}. A range of numbers is over the subjects."]
    for alike in zip_longest(*bodies):
        names = (own["subject"] for own in subjects)
        paragraphs.append(_merged({n: x for n, x in zip(names, alike, strict=True) if x}))
    paragraphs += [paragraph(group.steps)] if group and group.steps else []
    software = dict.fromkeys(own[end] for own, end in zip(texts, ends, strict=True))
    works = {work for own, end in zip(texts, ends, strict=True) for work in own[end + 1 :]}
    return [*paragraphs, *software, *sorted({*works, *references(" ".join(paragraphs))})]


def _merged(paragraphs: Mapping[str, str]) -> str:
    """One paragraph from each subject's. A sentence that not all have says whose it is."""
    forms: dict[tuple[str, ...], dict[str, list[str]]] = {}
    places: dict[tuple[str, ...], int] = {}
    for name, text in paragraphs.items():
        for place, sentence in enumerate(SENTENCE_END.split(text)):
            pieces = NUMBER.split(sentence)
            forms.setdefault(tuple(pieces[::2]), {})[name] = pieces[1::2]
            places.setdefault(tuple(pieces[::2]), place)
    sentences = []
    for words in sorted(forms, key=places.__getitem__):
        numbers = [
            sorted(set(each), key=float) for each in zip(*forms[words].values(), strict=True)
        ]
        ranges = [own[0] if len(own) == 1 else f"{own[0]}–{own[-1]}" for own in numbers]
        sentence = "".join(a + b for a, b in zip(words, [*ranges, ""], strict=True))
        names = list(forms[words])
        whose = listed(names) if len(names) <= MOST_NAMED else f"{len(names)} subjects"
        sentences.append(
            sentence if len(names) == len(paragraphs) else f"{sentence[:-1]} [{whose}]."
        )
    return " ".join(sentences)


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
    formats = listed(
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
    if sources := listed(_calibration(run["calibration"]) for run in runs if run["calibration"]):
        yield f"The cameras' geometry came from {sources}."
    methods = (run["clocks"][name]["method"] for run in runs for name in list(run["cameras"])[1:])
    if cues := listed(f"the {cue}" for method in methods for cue in method.split(" and ")):
        yield f"The cameras' clocks were aligned in offset and rate by {cues}."
    if triggers := listed(run["trigger"] for run in runs if run["trigger"]):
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
        f"where the speed crossed {100 * moves.onset_share:g}% of its peak, on an adaptive "
        "smoothing spline through the views that saw the whole move."
    )
    kinds = {finding["kind"] for finding in metrics["findings"]}
    if "registered" in kinds:
        yield "Runs were registered to each other on the centres of their rests."
    if "hand_drift" in kinds:
        yield "A drift of the hand was taken out before classifying."
    names = listed(metrics["positions"]["classes"])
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
