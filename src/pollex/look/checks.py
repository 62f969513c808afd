"""Try each part of a run's recording, and say whether it will do.

A part that fails does not stop the others: its cause becomes its verdict.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from pollex.arrays import Floats, Luma
from pollex.dataset.subject import Run
from pollex.errors import PollexError
from pollex.moves import find_moves
from pollex.sync.recorder import Recorder
from pollex.sync.triggers import choose_trigger
from pollex.tracking import Scan, track_video
from pollex.video import field_pictures, open_video
from pollex.video.source import PARITIES, field_index

MOST_PICTURES = 12  # of one camera, beside the one with the lamp lit
LEAST_CONTRAST_LUMA = 20  # between a picture's darkest and brightest parts; a lens cap gives ~5
LEAST_SEEN, LEAST_ANSWERED = 0.75, 0.5  # of the fields, and of the flashes
FEW_FLASHES = 6  # so few intervals cannot rule out a match by chance
SAME_TIME_S = 0.04  # a flash and its trigger, give or take a frame


@dataclass(frozen=True)
class Verdict:
    """Whether one part of a run will do, and why."""

    run: str
    part: str  # such as "cam1 marker"
    state: Literal["go", "no-go", "not checked"]
    text: str


@dataclass
class CameraLook:
    """What one camera gave, as far as it got. Times are those of its own file."""

    name: str
    scan: Scan | None = None
    pictures: list[tuple[float, Luma]] = field(default_factory=list)  # with their times
    lamp: Recorder | None = None
    move_s: Floats = field(default_factory=lambda: np.empty(0))  # when each move began
    rests_s: Floats = field(default_factory=lambda: np.empty((0, 2)))  # start and end of each
    trigger_s: Floats = field(default_factory=lambda: np.empty(0))  # the flashes that have one

    @property
    def flash_s(self) -> Floats:
        return self.lamp.dated.time_s if self.lamp else np.empty(0)


@dataclass
class RunLook:
    """What one run gave."""

    run: Run
    cameras: list[CameraLook] = field(default_factory=list)
    events: list[tuple[str, str, int]] = field(default_factory=list)  # file, train, their number
    verdicts: list[Verdict] = field(default_factory=list)

    @contextmanager
    def checking(self, part: str) -> Iterator[None]:
        """Whatever is raised inside is this part's no-go."""
        try:
            yield
        except Exception as error:
            cause = str(error) if isinstance(error, PollexError | OSError) else repr(error)
            self.verdicts.append(Verdict(self.run.name, part, "no-go", cause))

    def note(self, part: str, text: str, state: Literal["go", "not checked"] = "go") -> None:
        self.verdicts.append(Verdict(self.run.name, part, state, text))


def look_at(run: Run, threads: int = 1) -> RunLook:
    """Track every camera of a run, and match the lamp with each EEG file's triggers."""
    look = RunLook(run, [CameraLook(name) for name in run.videos])
    look.verdicts += [Verdict(run.name, "files", "no-go", problem) for problem in run.problems]
    for camera in look.cameras:
        _check_camera(look, camera, threads)
    with_lamp = max(look.cameras, key=lambda camera: len(camera.flash_s), default=None)
    for camera in look.cameras:
        if camera.scan and with_lamp:
            with look.checking(f"{camera.name} lamp"):
                look.note(f"{camera.name} lamp", _judge_lamp(camera, with_lamp))
    order = ["files", *run.videos]
    look.verdicts.sort(key=lambda verdict: order.index(verdict.part.split()[0]))
    for path in run.eeg_files:
        with look.checking(f"{path.name} trigger"):
            _check_trigger(look, path, with_lamp)
    if not run.eeg_files:
        look.note("trigger", "This run has no EEG file.", "not checked")
    return look


def _check_camera(look: RunLook, camera: CameraLook, threads: int) -> None:
    """The pictures come even if tracking fails, for that is when they are needed."""
    run, first = look.run, len(look.verdicts)
    with look.checking(f"{camera.name} marker"):
        settings = run.settings
        scan = track_video(
            run.videos[camera.name],
            camera.name,
            settings.tracking,
            settings.video,
            threads,
            keypoints=run.tracks.get(camera.name),
        )
        camera.scan, camera.lamp = scan, Recorder.of(camera.name, scan)
        moves = find_moves(scan.time_s, scan.candidates_px[:, 0])
        camera.move_s = moves.start_s
        if np.isfinite(scan.candidates_px[:, 0]).any():
            camera.rests_s = moves.rests_s(scan.time_s[0], scan.time_s[-1])
        look.note(f"{camera.name} marker", _judge_marker(camera, scan, run))
    with look.checking(f"{camera.name} picture"):
        camera.pictures = _pictures(camera, run)
        look.note(f"{camera.name} picture", _judge_pictures(camera.pictures))
    look.verdicts.insert(first, look.verdicts.pop())


def _pictures(camera: CameraLook, run: Run) -> list[tuple[float, Luma]]:
    """Fields from all over the video, and one in which the lamp is lit."""
    parts = run.videos[camera.name]
    if scan := camera.scan:
        time_s, fields = scan.time_s, scan.field_index
    else:
        source = open_video(parts, run.settings.video)
        timing = source.timing()
        frames = np.flatnonzero(timing.usable)
        time_s = timing.time_s[frames]
        fields = field_index(frames, PARITIES[source.info.field_order][0])
    rows = ((np.arange(MOST_PICTURES) + 0.5) / MOST_PICTURES * len(time_s)).astype(int)
    if scan and len(camera.flash_s):
        flash_s = camera.flash_s[len(camera.flash_s) // 2]
        near = np.flatnonzero(np.abs(time_s - flash_s) < 1)
        rows = np.r_[rows, near[np.nanargmax(scan.lamp[near])]]
    times_s = dict(zip(fields[rows].tolist(), time_s[rows].tolist(), strict=True))
    return [(times_s[index], picture) for index, picture in field_pictures(parts, times_s)]


def _judge_pictures(pictures: list[tuple[float, Luma]]) -> str:
    height, width = pictures[0][1].shape
    # A small marker on black velvet is a picture, and a few hot pixels are not.
    contrast = max(np.ptp(np.quantile(luma, [1e-4, 1 - 1e-4])) for _, luma in pictures)
    if contrast < LEAST_CONTRAST_LUMA:
        raise PollexError(
            f"The picture is blank: its brightness varies by only {contrast:.0f} of 255. "
            "Check the lens cap, the exposure and the cable."
        )
    return f"{width} × {height} pixels."


def _judge_marker(camera: CameraLook, scan: Scan, run: Run) -> str:
    """The thumb's marker is the spot that is in view during the task, and answers the flashes."""
    is_seen, flash_s = np.isfinite(scan.candidates_px[:, 0, 0]), camera.flash_s
    remedy = "If the picture shows it, click on it there."
    if not is_seen.any():
        raise PollexError(f"No marker was found. {remedy}")
    if len(flash_s) > 1:
        is_seen = is_seen[(scan.time_s >= flash_s[0]) & (scan.time_s <= flash_s[-1])]
    seen = f"seen in {is_seen.mean():.0%} of the fields"
    if is_seen.mean() < LEAST_SEEN:
        raise PollexError(f"The marker is {seen} only. Check the light, and what hides it.")
    if not len(camera.move_s):
        raise PollexError(f"The spot that was taken for the marker never moves. {remedy}")
    if not len(flash_s):
        return f"It is {seen}, and makes {len(camera.move_s)} moves."
    rules, delay_s = run.settings.trials, camera.move_s - flash_s[:, None]
    answered = ((delay_s >= -rules.before_s) & (delay_s <= rules.after_s)).any(axis=1)
    moved = f"moves at {answered.sum()} of {len(flash_s)} flashes"
    if answered.mean() < LEAST_ANSWERED:
        raise PollexError(f"The spot that was taken for the marker {moved} only. {remedy}")
    return f"It is {seen}, and {moved}."


def _judge_lamp(camera: CameraLook, best: CameraLook) -> str:
    """One camera that sees the lamp is enough: the moves tie the others to it."""
    flash_s = camera.flash_s
    if len(flash_s) > 1:
        intervals_s = np.diff(flash_s)
        return (
            f"{len(flash_s)} flashes, {intervals_s.min():.1f} to {intervals_s.max():.1f} s apart."
        )
    found = "Only one flash was found." if len(flash_s) else "No flashing lamp was found."
    if len(best.flash_s) > 1:
        return f"{found} That will do, as {best.name} sees it."
    raise PollexError(f"{found} Film three or more. If the picture shows the lamp, box it there.")


def _check_trigger(look: RunLook, path: Path, camera: CameraLook | None) -> None:
    from pollex.eeg.triggers import read_triggers  # MNE is slow to import

    part, eeg = f"{path.name} trigger", look.run.settings.eeg
    triggers = read_triggers(path)
    look.events += [(path.name, train.name, len(train.edges)) for train in triggers.trains]
    if not (camera and camera.lamp and len(camera.flash_s) > 1):
        look.note(part, "There are no flashes to match its events with.", "not checked")
        return
    flash_s = camera.flash_s
    try:
        choice = choose_trigger(
            triggers, camera.lamp, eeg.trigger, eeg.first_flash_in(look.run.name, path.name)
        )
    except PollexError:
        alike = [each.name for each in triggers.trains if _lines_up(flash_s, each.edges.time_s)]
        if len(flash_s) > FEW_FLASHES or not alike or eeg.trigger not in (None, *alike):
            raise
        name, paired_s = eeg.trigger or alike[0], flash_s
        caveat = " So few could line up by chance: a whole run will tell."
    else:
        name, paired_s, caveat = choice.train.name, flash_s[choice.match.first], ""
    camera.trigger_s = np.r_[camera.trigger_s, paired_s]
    look.note(part, f'"{name}" matches {len(paired_s)} of {len(flash_s)} flashes.{caveat}')


def _lines_up(flash_s: Floats, event_s: Floats) -> bool:
    """Whether some events in a row have the flashes' intervals."""
    if len(event_s) < len(flash_s):
        return False
    offsets_s = np.lib.stride_tricks.sliding_window_view(event_s, len(flash_s)) - flash_s
    return bool(np.ptp(offsets_s, axis=1).min() < SAME_TIME_S)
