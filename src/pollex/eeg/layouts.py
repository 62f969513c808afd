"""Whether a position's name means the same place in every subject."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.config.eeg import AnalysisSettings
from pollex.eeg.results import Step
from pollex.motion.results import Layout

NAME = "Pooling by move"
NEARER_RATIO = 0.6  # a position must lie this much nearer to its namesake than to any other
TRUST = "If the names do mean the same places, set analysis.pool_moves: by_name."


@dataclass(frozen=True)
class Pooling:
    subjects: tuple[str, ...]  # whose names agree
    step: Step


def decide_pooling(
    layouts: Mapping[str, Layout], hands: Mapping[str, str], settings: AnalysisSettings
) -> Pooling:
    """Subjects with neutral names stay out. Any doubt about the others stops the pooling."""
    named = {
        subject: layout
        for subject, layout in layouts.items()
        if layout.naming != "neutral" and len(layout.names) > 1
    }
    if not named:
        return Pooling((), Step(NAME, False, "No subject's position names tell their places."))
    checked = settings.pool_moves == "checked"
    doubt = _different_names(named) or (checked and _different_places(named, hands))
    if doubt:
        return Pooling((), Step(NAME, False, doubt))
    basis = "lie alike in camera 1" if checked else "were taken on trust (analysis.pool_moves)"
    text = f"Moves were pooled over {len(named)} of the subjects, whose position names {basis}."
    if neutral := ", ".join(subject for subject in layouts if subject not in named):
        text += f" Left out of that, as their names say nothing of the place: {neutral}."
    return Pooling(tuple(named), Step(NAME, True, text))


def layout_table(layouts: Mapping[str, Layout], hands: Mapping[str, str]) -> pd.DataFrame:
    rows = [
        (subject, hands[subject], layout.naming, name, *place)
        for subject, layout in layouts.items()
        for name, place in zip(layout.names, _shape(layout, list(layout.names)), strict=True)
    ]
    return pd.DataFrame(rows, columns=["subject", "hand", "naming", "position", "x", "y"])


def _different_names(layouts: Mapping[str, Layout]) -> str:
    fullest = max(layouts, key=lambda subject: len(layouts[subject].names))
    names = layouts[fullest].names
    for subject, layout in layouts.items():
        if not set(layout.names) <= set(names):
            return (
                f"{fullest} names its positions {', '.join(names)}, but {subject} has "
                f"{', '.join(layout.names)}. Give them the same names, in labels.csv or under "
                "positions."
            )
    return ""


def _different_places(layouts: Mapping[str, Layout], hands: Mapping[str, str]) -> str:
    typical = {}
    for hand in sorted({hands[subject] for subject in layouts}):
        own = {subject: layout for subject, layout in layouts.items() if hands[subject] == hand}
        typical[hand] = model = _typical(own)
        if odd := [subject for subject in own if not _alike(own[subject], own[model])]:
            return (
                f"In camera 1 the positions of {', '.join(odd)} do not lie as their namesakes do "
                f"in {model}: either the names differ, or the camera stood elsewhere. Rename them "
                f"in labels.csv or under positions. {TRUST}"
            )
    if len(typical) < 2:
        return ""
    left, right = layouts[typical["left"]], layouts[typical["right"]]
    given_by_user = all(layout.naming == "labels" for layout in layouts.values())
    if _alike(left, right, mirror=True) or (given_by_user and _alike(left, right)):
        return ""
    return (
        f"{typical['left']} used the left hand and {typical['right']} the right, and their "
        "positions are not named as mirror images. A name may then mean the same side of the "
        "picture, or the same movement of the thumb. To pool the same movements, reverse "
        f"positions for the left-handed subjects under overrides. {TRUST}"
    )


def _typical(layouts: Mapping[str, Layout]) -> str:
    """The subject nearest to the median layout, among those with the most positions."""
    most = max(len(layout.names) for layout in layouts.values())
    full = {subject: layout for subject, layout in layouts.items() if len(layout.names) == most}
    shapes = np.array([_shape(layout, sorted(layout.names)) for layout in full.values()])
    distances = np.linalg.norm(shapes - np.median(shapes, axis=0), axis=(1, 2))
    return list(full)[int(distances.round(9).argmin())]


def _alike(first: Layout, second: Layout, mirror: bool = False) -> bool:
    names = sorted(set(first.names) & set(second.names))
    if len(names) < 2:
        return False
    shape = _shape(first, names) * (-1 if mirror else 1, 1)
    distances = np.linalg.norm(shape[:, None] - _shape(second, names), axis=2)
    to_others = np.where(np.eye(len(names), dtype=bool), np.inf, distances).min(axis=1)
    return bool((distances.diagonal() < NEARER_RATIO * to_others).all())


def _shape(layout: Layout, names: list[str]) -> Floats:
    """(names, 2) the places in the picture, centred and of unit spread, with y upward."""
    places = layout.centres_px[[layout.names.index(name) for name in names]].reshape(-1, 2)
    if len(places) < 2:
        return np.zeros_like(places, dtype=float)
    places = (places - places.mean(axis=0)) * (1, -1)
    return places / max(np.sqrt(np.square(places).sum(axis=1).mean()), 1e-9)
