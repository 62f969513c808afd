"""What tracking met and dealt with, in words for the report."""

import numpy as np

from pollex.arrays import Bools, Floats, true_spans
from pollex.config.tracking import ViewSettings
from pollex.findings import Finding
from pollex.tracking.marker_search import Marker
from pollex.video.source import FieldOrder, VideoInfo

MOST_GAPS_LISTED = 50


def of_field_order(
    info: VideoInfo, by_motion: FieldOrder | None, used: FieldOrder
) -> list[Finding]:
    """If the motion contradicts the flags or the setting."""
    if by_motion in (None, info.field_order):
        return []
    claim = "the file says" if used == by_motion else "video.field_order is"
    message = (
        f"{info.name}: {claim} {info.field_order}, but the marker moves as in {by_motion} "
        f"video; it was read as {used}."
    )
    return [Finding("field_order", message)]


def of_repeats(info: VideoInfo, repeated: Bools) -> list[Finding]:
    """If the marker showed frames to be copies."""
    if not repeated.any():
        return []
    message = f"{info.name}: {repeated.sum()} frames repeat the one before, and were left out."
    return [Finding("duplicate_frames", message)]


def of_marker(
    info: VideoInfo, time_s: Floats, centres_px: Floats, markers: list[Marker]
) -> list[Finding]:
    """Gaps in the marker's track, and rivals."""
    seen = np.isfinite(centres_px[:, :, 0])
    if not seen[:, 0].any():
        return [Finding("no_marker", f"{info.name}: no marker was found.")]
    findings = _gaps(info.name, time_s, ~seen[:, 0])
    if rivals := seen[:, 1:].any(axis=1).sum():
        message = f"{info.name}: another spot moves in {rivals} fields, and was kept apart."
        findings.append(Finding("second_moving_spot", message))
    if not markers[0].moved:
        message = (
            f"{info.name}: no spot was seen to move; the one clear spot was taken as the marker."
        )
        findings.append(Finding("marker_still", message))
    return findings


def of_unmeasured(info: VideoInfo, refused: Bools, dropouts: Bools) -> list[Finding]:
    """Fields in which the marker may show, but was given no position."""
    causes = {
        "marker_partly_hidden": (refused, "was partly hidden, or touched something bright,"),
        "dropout_over_marker": (dropouts, "lay under a tape dropout"),
    }
    return [
        Finding(kind, f"{info.name}: the marker {cause} in {fields.sum()} fields, left empty.")
        for kind, (fields, cause) in causes.items()
        if fields.any()
    ]


def of_reflections(info: VideoInfo, reflections_px: Floats) -> list[Finding]:
    """If any fixed spots were ignored."""
    if not len(reflections_px):
        return []
    return [Finding("reflections", f"{info.name}: fixed spots ignored: {len(reflections_px)}.")]


def of_lamp(info: VideoInfo, lamp: Floats, view: ViewSettings) -> list[Finding]:
    """If no lamp was found, or it could not be read in some fields."""
    unknown = np.isnan(lamp)
    if view.lamp_px == "none" or not unknown.any():
        return []
    if unknown.all():
        return [Finding("no_lamp", f"{info.name}: no flashing lamp was found.")]
    message = f"{info.name}: the lamp was not read in {unknown.sum()} fields under a tape dropout."
    return [Finding("dropout_over_lamp", message)]


def _gaps(name: str, time_s: Floats, hidden: Bools) -> list[Finding]:
    """One for each of the longest gaps, and one for all the others."""
    spans = true_spans(hidden)
    longest = np.argsort(spans[:, 0] - spans[:, 1], kind="stable")[:MOST_GAPS_LISTED]
    findings = [
        Finding(
            "marker_hidden",
            f"{name}: the marker is not seen in {stop - start} field{'s' * (stop - start > 1)}.",
            float(time_s[start]),
            float(time_s[stop - 1]),
        )
        for start, stop in spans[np.sort(longest)].tolist()
    ]
    if others := len(spans) - len(longest):
        message = f"{name}: the marker is not seen in {others} more, shorter gaps."
        findings.append(Finding("marker_hidden", message))
    return findings
