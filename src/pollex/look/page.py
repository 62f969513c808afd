"""The page of `pollex look`. It shows whole frames, and so is not for sharing."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fclusterdata

from pollex.arrays import Floats, Ints, Luma
from pollex.dataset.subject import SIMULATED_NOTE, Run
from pollex.errors import PollexError
from pollex.look.checks import CameraLook, RunLook, Verdict, look_at
from pollex.moves import least_move_px
from pollex.report.page import render_page
from pollex.report.parts import Part, Section, Table, Widget, plain
from pollex.report.pictures import Crop
from pollex.tracking import Scan

PICTURE_WIDTH_PX, PICTURE_BYTES = 960, 100_000
SHORTEST_REST_S = 0.5
LABEL_SHARE = 0.5  # of a rest, about its middle: a drop that the file hides shifts later times
SAME_PLACE = 2.0  # least moves between two rests
SIGNATURE = 'id="look-verdicts"'  # by which a page is known as one of these


def write_look(
    runs: Sequence[Run],
    title: str,
    page: Path,
    failure: str = "",
    *,
    in_dataset: bool = True,
    threads: int = 1,
) -> list[Verdict]:
    """Write one offline page that shows what the runs' videos and EEG files give.

    Parameters
    ----------
    runs : of one subject.
    title : the subject's name, as the config's `overrides` know it.
    page : the HTML file. It appears only once it is whole.
    failure : the workflow's message, to show at the top.
    in_dataset : whether the config knows the runs, so that settings can be offered for them alone.
    threads : how many may decode at once.

    Returns
    -------
    A go or no-go for each part of each run.

    Raises
    ------
    PollexError
        If another file is in the page's place. A part that fails is only a no-go.
    """
    if page.exists() and not (page.is_file() and SIGNATURE.encode() in page.read_bytes()):
        raise PollexError(f"{page} is not a page that `pollex look` wrote. Move it, or use -o.")
    sections: list[Section] = []
    verdicts: list[Verdict] = []
    for run in runs:
        look = look_at(run, threads)
        sections += _sections(look, title if in_dataset else "")
        verdicts += look.verdicts
    sections.append(Section("Go or no-go", [Widget("look_verdicts", {"verdicts": verdicts})]))
    head = {"failure": failure, "stopped": [each for each in verdicts if each.state == "no-go"]}
    folders = {folder for run in runs for path in run.files for folder in path.parents[:3]}
    simulated = any((folder / SIMULATED_NOTE).exists() for folder in folders)
    text = render_page(f"A look at {title}", sections, {}, simulated, Widget("look_head", head))
    page.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=page.parent, prefix=".partial-") as folder:
        Path(folder, page.name).write_text(text, encoding="utf-8")
        Path(folder, page.name).replace(page)
    return verdicts


def _sections(look: RunLook, subject: str) -> list[Section]:
    run, sections = look.run, []
    for camera in look.cameras:
        with look.checking(f"{camera.name} page"):
            data = {
                "subject": subject,
                "run": run.name,
                "gives_labels": camera is look.cameras[0],  # their times are on its clock
                "ignore_px": run.settings.tracking.view(camera.name).ignore_px,
                "findings": [vars(each) for each in camera.scan.findings] if camera.scan else [],
                **_camera_data(camera),
            }
            content: list[Part] = ["It gave no picture. The cause is at the end of the page."]
            if camera.pictures:
                content = [Widget("look_camera", plain(data))]
            sections.append(Section(f"{run.name}, {camera.name}", content))
    if run.eeg_files:
        events = pd.DataFrame(look.events, columns=["File", "Train", "Events"])
        table = Table("All that could be the trigger, as eeg.trigger names it.", events)
        matches = [each.text for each in look.verdicts if each.part.endswith(" trigger")]
        sections.append(Section(f"{run.name}, trigger", [*matches, *([table] * bool(look.events))]))
    return sections


def _camera_data(camera: CameraLook) -> dict[str, Any]:
    scan = camera.scan
    return {
        "camera": camera.name,
        "pictures": [_picture(time_s, luma, scan) for time_s, luma in camera.pictures],
        "flash_s": camera.flash_s,
        "trigger_s": camera.trigger_s,
        "rests": _rests(camera.rests_s, scan) if scan else [],
        "scan": scan
        and {
            "time_s": scan.time_s.round(3),
            "x_px": scan.candidates_px[:, 0, 0].round(1),
            "y_px": scan.candidates_px[:, 0, 1].round(1),
            "lamp": scan.lamp.round(2),
            "period_s": scan.period_s,
            "radius_px": scan.scene.marker_px[2],
            "lamp_px": scan.scene.lamp_px,
            "reflections_px": scan.scene.reflections_px,
        },
    }


def _picture(time_s: float, luma: Luma, scan: Scan | None) -> dict[str, Any]:
    height, width = luma.shape
    whole = Crop(np.zeros(2), np.array([width, height], float), width / height)
    row = int(np.searchsorted(scan.time_s, time_s)) if scan else 0
    return {
        "time_s": round(time_s, 3),
        "size_px": (width, height),
        "address": whole.encode(luma, min(width, PICTURE_WIDTH_PX), PICTURE_BYTES),
        "candidates_px": scan.candidates_px[row].round(1) if scan else [],
        "lamp": scan.lamp[row] if scan else None,
    }


def _rests(rests_s: Floats, scan: Scan) -> list[dict[str, Any]]:
    """Each rest in which the marker was seen, with the number of its place."""
    marker_px, rests = scan.candidates_px[:, 0], []
    for start_s, end_s in rests_s[np.diff(rests_s).ravel() >= SHORTEST_REST_S]:
        label_s = (start_s + end_s) / 2 + np.array([-0.5, 0.5]) * LABEL_SHARE * (end_s - start_s)
        own_px = marker_px[slice(*np.searchsorted(scan.time_s, label_s))]
        if len(own_px) and np.isfinite(own_px).mean() > 0.5:
            span_s, place_px = np.round([start_s, end_s], 2), np.nanmedian(own_px, axis=0).round(1)
            rests.append({"span_s": span_s, "label_s": label_s.round(2), "place_px": place_px})
    places_px = np.array([rest["place_px"] for rest in rests])
    numbers = _number_places(places_px, SAME_PLACE * least_move_px(scan.time_s, marker_px))
    return [rest | {"place": number} for rest, number in zip(rests, numbers, strict=True)]


def _number_places(places_px: Floats, apart_px: float) -> Ints:
    """The same number for rests that lie together, from 1 at the left."""
    if len(places_px) < 2:
        return np.ones(len(places_px), int)
    cluster = fclusterdata(places_px, apart_px, "distance", method="average") - 1
    x_px = np.bincount(cluster, places_px[:, 0]) / np.bincount(cluster)
    return x_px.argsort().argsort()[cluster] + 1
