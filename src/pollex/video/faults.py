"""The faults of a capture, in words for the report."""

import numpy as np

from pollex.arrays import Bools, Floats, Ints, true_spans
from pollex.findings import Finding
from pollex.video.count import Count
from pollex.video.evidence import UNKNOWN, Evidence

MAX_FINDINGS_OF_A_KIND = 50
VARIABLE_RATE = Finding(
    "variable_frame_rate", "The frame rate varies; each frame is timed by its own timestamp."
)


def gap_findings(count: Count, time_s: Floats) -> list[Finding]:
    """Frames that are not in the file, and breaks."""
    lost = count.steps - 1 - count.fillers
    at_s = time_s[count.frames].tolist()
    drops = [
        Finding(
            "dropped_frames",
            f"The capture lost {_frames(lost[last])}; the times after the gap allow for it.",
            at_s[last] - int(lost[last]) * count.period_s,
            at_s[last],
        )
        for last in np.flatnonzero((lost > 0) & ~count.is_break)
    ]
    breaks = [
        Finding("recording_break", f"An unknown time passed: {reason}.", at_s[last], at_s[last])
        for last, reason in sorted(count.reasons.items())
    ]
    return _bounded(drops) + _bounded(breaks)


def frame_findings(
    count: Count, time_s: Floats, evidence: Evidence, repeats: Bools, timecode: Ints
) -> list[Finding]:
    """Frames that are in the file, and are not used or not believed."""
    unplaced, corrupt, cut_off = np.zeros((3, len(time_s)), bool)
    unplaced[count.frames] = ~count.is_placed
    if (timecode != UNKNOWN).any():
        corrupt[count.frames] = timecode != evidence.timecode[count.frames]
    cut_off[np.flatnonzero(evidence.readable)[-1] + 1 :] = True
    faults = {
        "duplicate_frames": (repeats, "Left out {}: the capture repeated the one before."),
        "unreadable_frames": (~evidence.readable & ~cut_off, "Left out {}: incomplete or damaged."),
        "truncated_end": (cut_off, "The file is cut off; left out {} at its end."),
        "unplaced_frames": (unplaced, "Left out {} that may lie on either side of a gap."),
        "corrupt_timecode": (
            corrupt,
            "Ignored the timecode of {}: it does not fit its neighbours.",
        ),
    }
    findings = []
    for kind, (mask, message) in faults.items():
        stretches = [
            Finding(
                kind,
                message.format(_frames(stop - start)),
                float(time_s[start]),
                float(time_s[stop - 1] + count.period_s),
            )
            for start, stop in true_spans(mask)
        ]
        findings += _bounded(stretches)
    return findings


def _frames(count: int) -> str:
    return "1 frame" if count == 1 else f"{count} frames"


def _bounded(findings: list[Finding]) -> list[Finding]:
    """A ruined tape must not bury the report."""
    shown, rest = findings[:MAX_FINDINGS_OF_A_KIND], findings[MAX_FINDINGS_OF_A_KIND:]
    if rest:
        message = f"The same happens in {len(rest)} more places."
        shown.append(Finding(rest[0].kind, message, rest[0].start_s, rest[-1].end_s))
    return shown
