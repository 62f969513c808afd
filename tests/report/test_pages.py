import base64
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markupsafe import escape
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from pollex.geometry.calibration import Quality
from pollex.motion.trials import tabulate
from pollex.report import browser, scenes
from pollex.report.dataset import write_dataset_report
from pollex.report.metrics import measure
from pollex.report.pictures import Crop
from pollex.report.style import position_colours
from pollex.simulate.truth import draw_run
from pollex.video.recording import Recording
from tests.report.subjects import (
    POSITIONS,
    SCENARIO,
    TRUTH,
    browser_data,
    make_subject,
    with_run,
    write_report,
)


def decode(address):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))


def svg_texts(path):
    return {"".join(text.itertext()) for text in ElementTree.parse(path).findall(".//{*}text")}


def test_each_figure_lies_beside_its_data_and_says_that_it_is_simulated(report):
    figures = sorted((report[0] / "figures").glob("*.svg"))
    assert {"timeline", "clock-residuals", "epipolar-error", "positions", "speed"} <= {
        figure.stem for figure in figures
    }
    for figure in figures:
        assert len(pd.read_csv(figure.with_suffix(".csv")))
        assert "simulated" in svg_texts(figure)
        assert base64.b64encode(figure.read_bytes()).decode() in report[1]


def test_names_stay_text_in_figures_and_their_data(report):
    figures = report[0] / "figures"
    assert set(POSITIONS) <= svg_texts(figures / "positions.svg")
    names = set(pd.read_csv(figures / "positions.csv")["position"].dropna())
    assert names == {"</script>", "'=1+1", r"$\x$"}


def test_a_position_has_one_colour_throughout(report):
    colours = position_colours(POSITIONS)
    shown = {each["name"]: each["colour"] for each in browser_data(report[1])["positions"]}
    assert shown == colours
    for name in ("positions", "speed", "fisher-projection"):
        drawing = (report[0] / "figures" / f"{name}.svg").read_text("utf-8")
        assert all(colour.lower() in drawing for colour in colours.values())


def test_the_pictures_show_the_marker_at_the_true_positions(report):
    trials = browser_data(report[1])["trials"]
    for trial, (_, true) in zip(trials, TRUTH.trials.iterrows(), strict=True):
        if true["status"] != "ok":
            continue
        names = [true["from_position"], true["to_position"]] * 2
        for view, name in zip(trial["views"], names, strict=True):
            picture = decode(view["picture"])
            x, y = np.multiply(view["marker"], len(picture) / 100).astype(int)
            assert picture[y, x] > 180
            distances = np.linalg.norm(np.subtract(view["positions"], view["marker"]), axis=1)
            assert distances.argmin() == "ABC".index(name)


def test_close_ups_are_of_key_frames_where_those_show_the_same_rest(subject, monkeypatch):
    monkeypatch.setattr(Recording, "key_frames", lambda _: np.arange(0, 900, 20))
    trials = browser.browser_section(subject).content[1].data["trials"]
    for trial, (_, true) in zip(trials, TRUTH.trials.iterrows(), strict=True):
        if true["status"] == "ok":
            before_s, after_s = (view["time_s"] for view in trial["views"][:2])
            assert true["onset_s"] - 1.3 < before_s < true["onset_s"] + 0.02
            assert true["offset_s"] - 0.02 < after_s < true["offset_s"] + 1.3
            assert [round(50 * seconds) // 2 % 20 for seconds in (before_s, after_s)] == [0, 0]


def test_the_scene_is_taken_while_the_lamp_is_lit(report):
    views = re.findall(r'<svg class="video".*?</svg>', report[1], re.S)
    hand, lamp = map(ElementTree.fromstring, views[:2])
    box, ring = lamp.find("g[@class='lamp']/rect"), hand.find("g[@class='marker']/circle")
    middle = [
        float(box.get(a)) + float(box.get(b)) / 2 for a, b in (("x", "width"), ("y", "height"))
    ]
    for view, place in ((lamp, middle), (hand, [float(ring.get("cx")), float(ring.get("cy"))])):
        picture = decode(view.find("image").get("href"))
        x, y = np.multiply(place, len(picture) / 100).astype(int)
        assert picture[y, x] > 150


def test_no_picture_shows_more_than_the_surroundings_of_hand_and_lamp(subject, monkeypatch):
    run = subject.runs[0]
    around_px = np.r_[run.timeline.points_px[0], run.scans[0].scene.lamp_px.reshape(2, 2)]
    move_px = pdist(run.timeline.points_px[0, ::20]).max()
    rows, columns = np.mgrid[:576, :720]
    distance_px, _ = KDTree(around_px).query(
        np.stack([columns, rows], -1), distance_upper_bound=move_px
    )
    face = np.where(np.isinf(distance_px), 255, 0).astype(np.uint8)
    for module in (browser, scenes):
        monkeypatch.setattr(module, "field_pictures", lambda _, at, *__: ((n, face) for n in at))
    points_px = run.timeline.points_px.copy()
    points_px[:, :40] = 20  # the hand lay by the face while the cameras were set up
    scans = tuple(replace(scan, scene=replace(scan.scene, picture=face)) for scan in run.scans)
    subject = with_run(subject, scans=scans, timeline=replace(run.timeline, points_px=points_px))
    sections = scenes.scene_section(subject, measure(subject)), browser.browser_section(subject)
    addresses = set(re.findall(r"data:image/jpeg[^']*", repr(sections)))
    assert face.mean() > 150 and addresses
    assert max(decode(address).max() for address in addresses) < 20


@pytest.mark.parametrize(
    "path",
    ["/home/j.doe/Jane Doe/cam1.dv", r"C:\Users\Jane Doe\cam1.dv"],
)
def test_no_absolute_path_reaches_a_page_or_its_files(report, tmp_path, path):
    cause = f"sub-2/run-1: {path} is missing. It holds 25 frames/s and 3 mm/s."
    page = dataset_page(tmp_path, [report[2]], {"sub-2": cause})
    assert "sub-2/run-1: …/cam1.dv is missing. It holds 25 frames/s and 3 mm/s." in page
    assert not [file for file in tmp_path.rglob("*.*") if b"Jane " in file.read_bytes()]


def test_a_position_has_its_colour_whatever_the_others_are():
    for names in (["A", "B", "C"], ["left", "up", "right"], ["Left", "Middle", "Right"]):
        colours = position_colours(names)
        assert len(set(colours.values())) == 3
        assert all(position_colours([name]) == {name: colours[name]} for name in names)
    assert len(set(position_colours("tuvwxyz").values())) == 7


def test_a_trace_peaks_between_the_true_onset_and_offset(report):
    trial, true = browser_data(report[1])["trials"][1], TRUTH.trials.iloc[1]
    speed = trial["speed"]
    fast = np.flatnonzero(np.array(speed["values"]) > 0.1 * true["peak_speed_mm_s"])
    span_s = speed["start_s"] + speed["step_s"] * fast[[0, -1]]
    assert span_s == pytest.approx([true["onset_s"], true["offset_s"]], abs=0.025)


@pytest.mark.parametrize("most_bytes", [600, 2500, 40_000])
def test_even_a_picture_of_noise_keeps_to_its_share_of_the_page(subject, most_bytes):
    crop = Crop.around(subject.runs[0].scans[0], np.array([[0, 0], [719, 575]]))
    noise = np.random.default_rng(0).integers(0, 256, (576, 720), np.uint8)
    address = crop.encode(noise, 300, most_bytes)
    assert len(base64.b64decode(address.partition(",")[2])) <= most_bytes
    height, width = decode(address).shape
    assert width / height == pytest.approx(4 / 3, rel=0.02)


def test_the_same_results_give_the_same_files(subject, report, tmp_path):
    assert write_report(subject, tmp_path) == report[1:]


@pytest.mark.filterwarnings("error")
def test_a_recorded_subject_with_no_pulse_gets_a_page_that_fails_it(subject, tmp_path):
    run = subject.runs[0]
    none = tabulate(
        [], run.motion, run.positions.rests, run.timeline, POSITIONS, subject.settings.trials
    )
    empty = replace(with_run(subject, trials=none), simulated=False)
    page, metrics = write_report(empty, tmp_path)
    assert metrics["stages"]["trials"]["verdict"] == "failed"
    assert "No trial is ok." in page
    assert "imulated data" not in page
    assert all(str(escape(finding["message"])) in page for finding in metrics["findings"])
    assert "✕ failed" in dataset_page(tmp_path, [metrics], {})


@pytest.mark.filterwarnings("error")
def test_two_positions_a_board_and_a_doubtful_stretch_are_all_shown(subject, tmp_path):
    two = replace(SCENARIO, positions_mm={"A": (-15, 0, 0), "B": (15, 0, 0)})
    odd = make_subject(subject.runs[0].videos[0][0], draw_run(two))
    run, errors = odd.runs[0], np.array([0.6, np.nan, 0.8])
    names, corners_px = np.array(["a", "b", "c"]), np.ones((5, 2))
    board = Quality(
        0.1, 0.7, 0.01, (0.3, 0.4), names, errors > 0, errors, errors, (corners_px,) * 2
    )
    odd = with_run(
        odd,
        calibration=replace(run.calibration, quality=board),
        timeline=replace(run.timeline, uncertain_s=np.array([[-np.inf, 8.0]])),
    )
    page, metrics = write_report(odd, tmp_path)
    verdicts = {name: stage["verdict"] for name, stage in metrics["stages"].items()}
    assert [verdicts[x] for x in ("calibration", "clocks", "positions")] == [
        "check",
        "failed",
        "check",
    ]
    assert browser_data(page)["moves"] == ["P1-P2", "P2-P1"]
    spans = pd.read_csv(tmp_path / "figures" / "timeline.csv").set_index("what")
    assert spans.loc["time in doubt", ["start_s", "end_s"]].tolist() == [0, 8]
    assert spans.loc["dropped or paused"].tolist()[1:] == ["camera 2", 1.0, 1.4]
    assert pd.read_csv(tmp_path / "figures" / "calibration.csv")["used"].sum() == 2


def dataset_page(folder, subjects, failures):
    write_dataset_report(
        subjects, failures, None, folder / "all.html", folder / "all.json", simulated=False
    )
    return (folder / "all.html").read_text("utf-8")


def test_the_datasets_page_gives_each_cause_when_no_subject_finished(tmp_path):
    failures = {"sub-10": "sub-10: no <lamp>", "sub-2": "sub-2: no marker", "": "names differ"}
    page = dataset_page(tmp_path, [], failures)
    assert page.index("names differ") < page.index("no marker") < page.index("no &lt;lamp&gt;")
    assert "report.html" not in page
