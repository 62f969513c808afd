"""Whose position names mean the same places, so that their moves can be pooled."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.config.eeg import AnalysisSettings
from pollex.motion.results import Layout

NEARER_RATIO = 0.6  # a position must lie this much nearer to its namesake than to any other
TRUST = "if the names do mean the same places, set analysis.pool_moves: by_name"


def not_pooled(
    layouts: Mapping[str, Layout], hands: Mapping[str, str], settings: AnalysisSettings
) -> dict[str, str]:
    """Why each subject that differs from the most is pooled over all moves only."""
    reasons = {
        subject: "its position names say nothing of the place"
        for subject, layout in layouts.items()
        if layout.naming == "neutral" or len(layout.names) < 2
    }
    checks = [_other_names, _other_places] if settings.pool_moves == "checked" else [_other_names]
    for check in checks:
        if left := {name: layout for name, layout in layouts.items() if name not in reasons}:
            reasons |= check(left, hands)
    return reasons


def layout_table(layouts: Mapping[str, Layout], hands: Mapping[str, str]) -> pd.DataFrame:
    rows = [
        (subject, hands[subject], layout.naming, name, *place)
        for subject, layout in layouts.items()
        for name, place in zip(layout.names, _shape(layout, list(layout.names)), strict=True)
    ]
    return pd.DataFrame(rows, columns=["subject", "hand", "naming", "position", "x", "y"])


def _other_names(layouts: Mapping[str, Layout], _: Mapping[str, str]) -> dict[str, str]:
    sets = [set(layout.names) for layout in layouts.values()]
    usual = max(sets, key=lambda names: (sum(own <= names for own in sets), sets.count(names)))
    return {
        subject: f"its positions are {', '.join(layout.names)} and not {', '.join(sorted(usual))}: "
        "give them the same names, in labels.csv or under positions"
        for subject, layout in layouts.items()
        if not set(layout.names) <= usual
    }


def _other_places(layouts: Mapping[str, Layout], hands: Mapping[str, str]) -> dict[str, str]:
    reasons: dict[str, str] = {}
    typical = {}
    for hand, _ in Counter(hands[subject] == "left" for subject in layouts).most_common():
        own = {name: x for name, x in layouts.items() if (hands[name] == "left") == hand}
        typical[_typical(own)] = own
    for model, own in typical.items():
        reasons |= {
            subject: f"in camera 1 its positions do not lie as their namesakes do in {model}: "
            f"rename them in labels.csv or under positions, or {TRUST}"
            for subject in own
            if not _alike(own[subject], own[model])
        }
    if len(typical) < 2:
        return reasons
    most, fewer = typical
    given_by_user = all(layout.naming == "labels" for layout in layouts.values())
    pair = layouts[most], layouts[fewer]
    if _alike(*pair, mirror=True) or (given_by_user and _alike(*pair)):
        return reasons
    return reasons | dict.fromkeys(
        typical[fewer],
        f"it used the other hand than {most}, and their positions are not named as mirror images: "
        f"to pool the same movements, reverse positions for the left hands, or {TRUST}",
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
