"""`pollex look`, on the command line and in the browser."""

import json
import re

import numpy as np
import pytest

from pollex.cli import main
from pollex.config.loading import load_settings, settings_for
from pollex.motion.labels import read_labels
from pollex.tracking import track_video
from tests.video.captures import encode_dv, write_raw

CLIP_S, FRAME_BYTES = 12, 144_000


@pytest.fixture(scope="module")
def clip(recordings, tmp_path_factory):
    """The first few flashes of camera 1."""
    path = tmp_path_factory.mktemp("clip") / "cam1.dv"
    with next(recordings[0].rglob("cam1.dv")).open("rb") as video:
        path.write_bytes(video.read(25 * CLIP_S * FRAME_BYTES))
    yield path
    path.unlink()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """An empty run of a project that has no calibration."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Jane Doe" / "data" / "s1" / "run-1").mkdir(parents=True)
    (tmp_path / "Jane Doe" / "config.yaml").write_text("{}")
    return tmp_path / "Jane Doe" / "data" / "s1" / "run-1"


def look(run, capsys):
    """Each part's state and text, and the page."""
    assert main(["look", str(run)]) == 0
    lines = re.findall(r"(?m)^(\S.{10}) run-1, (.*?): (.*)", capsys.readouterr().out)
    page = run.parents[2] / "look" / "s1_run-1.html"
    return {part: (state.strip(), text) for state, part, text in lines}, page


def test_a_short_clip_is_a_go_and_the_page_gives_settings_and_labels(
    run, clip, recordings, tab, capsys
):
    folder, truth = recordings
    (run / "cam1.dv").symlink_to(clip)
    for path in folder.rglob("eeg.*"):
        (run / path.name).symlink_to(path)
    verdicts, page = look(run, capsys)
    flashes = np.sum(truth.performance.pulse_s < CLIP_S)
    assert [state for state, _ in verdicts.values()] == ["go"] * 4
    assert f"matches {flashes} of {flashes} flashes" in list(verdicts.values())[-1][1]

    tab.goto(page.as_uri())
    assert tab.locator(".traces .flash.matched").count() == flashes
    assert tab.locator("h2").last.inner_text() == "Go or no-go"
    tab.locator(".frame .found circle").scroll_into_view_if_needed()
    ring, lamp = (tab.locator(f".frame .found {s}").bounding_box() for s in ("circle", "rect"))
    tab.mouse.click(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
    tab.mouse.move(lamp["x"] + lamp["width"], lamp["y"] + lamp["height"])
    tab.mouse.down()
    tab.mouse.move(lamp["x"], lamp["y"])
    tab.mouse.up()
    config = run.parents[2] / "config.yaml"
    config.write_text(tab.input_value("[name=lines]"))
    view, scan = (
        settings_for(load_settings([config]), "s1/run-1").tracking.cam1,
        track_video([clip]),
    )
    time_s, *clicked_px = view.marker_at
    row = np.abs(scan.time_s - time_s).argmin()
    np.testing.assert_allclose(clicked_px, scan.candidates_px[row, 0], atol=2)
    np.testing.assert_allclose(view.lamp_px, scan.scene.lamp_px, atol=4)

    tab.click(".rests summary")
    for number, box in enumerate(tab.locator("[data-place]").all()):
        box.fill(f"=place, {number}")
    with tab.expect_download() as pending:
        tab.click("[name=download]")
    pending.value.save_as(run / pending.value.suggested_filename)
    labels = read_labels(run / "labels.csv", "run-1")
    assert len(labels) >= flashes
    places_mm = [truth.performance.position_mm(np.array([a.start_s, a.end_s])) for a in labels]
    for label, place_mm in zip(labels, places_mm, strict=True):
        assert label.position.startswith("=place, ")
        for other, other_mm in zip(labels, places_mm, strict=True):
            is_same = np.linalg.norm(place_mm[0] - other_mm[1]) < 12
            assert is_same == (label.position == other.position)


def test_each_part_that_fails_is_a_no_go_with_its_cause(run, clip, tab, capsys):
    (run / "cam1.dv").symlink_to(clip)
    write_raw(run / "cam2.dv", encode_dv([np.full((576, 720), 17, np.uint8)] * 2).repeat(30, 0))
    (run / "cam3.avi").write_text("not a video")
    (run / "eeg.edf").symlink_to(run / "unplugged")
    verdicts, page = look(run, capsys)
    stopped = {part for part, (state, _) in verdicts.items() if state == "no-go"}
    assert stopped == {
        *("files", "eeg.edf trigger"),
        *(f"{camera} {part}" for camera in ("cam2", "cam3") for part in ("picture", "marker")),
    }
    assert "lens cap" in verdicts["cam2 picture"][1]
    assert "cam3.avi" in verdicts["cam3 picture"][1]
    tab.goto(page.as_uri())
    assert tab.locator(".frame image").count() == 2
    assert "Jane Doe" not in page.read_text("utf-8")


def test_the_pictures_come_even_if_tracking_crashes(run, clip, monkeypatch, capsys):
    (run / "cam1.dv").symlink_to(clip)
    monkeypatch.setattr("pollex.look.checks.track_video", lambda *_, **__: [][0])
    verdicts, page = look(run, capsys)
    assert verdicts["cam1 picture"][0] == "go"
    assert verdicts["cam1 marker"] == ("no-go", "IndexError('list index out of range')")
    data = json.loads(re.search(r'application/json">(.*?)</script>', page.read_text("utf-8"))[1])
    assert len(data["pictures"]) == 12


@pytest.mark.parametrize("place", ["data/s1/a.html", "results/a.html", "config.yaml"])
def test_the_page_goes_neither_among_data_or_results_nor_over_another_file(run, place, capsys):
    (run / "cam1.dv").write_text("not a video")
    assert main(["look", str(run), "-o", str(run.parents[2] / place)]) == 1
    assert "-o" in capsys.readouterr().err
    assert (run.parents[2] / "config.yaml").read_text() == "{}"


def test_a_folder_outside_any_project_can_be_looked_at_again_and_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "today").mkdir()
    (tmp_path / "today" / "cam1.dv").write_text("not a video")
    assert [main(["look", "today"]) for _ in range(2)] == [0, 0]
    assert [path.name for path in (tmp_path / "look").iterdir()] == ["today_run-1.html"]
