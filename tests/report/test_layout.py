"""Both pages of a study in which things went wrong, on small screens and on paper."""

from copy import deepcopy
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

from pollex.findings import Finding
from pollex.report.dataset import write_dataset_report
from pollex.report.verdicts import judge
from tests.report.browsing import CUT_OFF, choose
from tests.report.subjects import RUN, SUBJECT, TRUTH, with_run, write_report

CAUSE = (
    "sub-07/run-2: eeg.bdf does not match the video: at best 4 of 61 pulses line up (Status, code "
    "1). Check that this EEG file belongs to this run, or name the trigger under eeg.trigger."
)


@pytest.fixture(scope="module")
def results(subject, report, tmp_path_factory):
    """Twenty subjects. The first is left-handed, and has a `check` and a `failed` stage."""
    folder, run = tmp_path_factory.mktemp("study"), subject.runs[0]
    pulse_s, track = TRUTH.performance.pulse_s, run.motion.track
    drop = Finding("dropped_frames", "The capture lost 90 frames.", pulse_s[3] + 1, pulse_s[4])
    filled = np.abs(track.time_s - TRUTH.trials["onset_s"][0] - 0.2) < 0.04
    views_px = {name: np.where(filled[:, None], np.nan, px) for name, px in track.views_px.items()}
    troubled = with_run(
        replace(subject, settings=subject.settings.model_copy(update={"hand": "left"})),
        timeline=replace(run.timeline, findings=(drop,), uncertain_s=np.array([[0.0, 8.0]])),
        motion=replace(run.motion, track=replace(track, filled=filled, views_px=views_px)),
    )
    subjects = [write_report(troubled, folder / SUBJECT)[1]]
    for number in range(2, 20):
        own = deepcopy(report[2]) | {"subject": f"sub-{number:02}"}
        for camera in own["runs"][RUN]["cameras"].values():
            camera["dropped_percent"] = 2 * (number == 3)
        own["cluster_tests"] = {"target": {}}
        own["effects"] = [{"contrast": "target"}] * (number % 3)
        subjects.append(own | judge(own, subject.settings))
    failures = {"sub-07": CAUSE, "sub-20": CAUSE.replace("sub-07", "sub-20")}
    write_dataset_report(
        subjects, failures, None, folder / "report.html", folder / "all.json", simulated=True
    )
    return folder


def test_the_summary_names_who_failed_or_needs_a_look_on_the_first_screen(tab, results):
    tab.goto((results / "report.html").as_uri())
    assert "19 of 20 subjects finished" in tab.inner_text(".summary")
    assert tab.locator(".summary li").all_inner_texts()[:3] == [
        "✕ 1 not finished sub-20",
        f"✕ 1 failed a stage {SUBJECT}",
        "? 2 to look at sub-03, sub-07",
    ]
    assert CAUSE in tab.inner_text(".summary")
    assert "the EEG differed with target in 12 of 18." in tab.inner_text(".summary")
    box = tab.locator(".summary").bounding_box()
    assert box["y"] + box["height"] < 768


def test_verdicts_lead_to_their_evidence_and_findings_to_their_trials(tab, results):
    tab.goto((results / "report.html").as_uri())
    tab.locator(".subjects a .failed").click()
    tab.wait_for_selector("#trial-list td")
    assert tab.inner_text(":target h2") == "Clocks"
    assert "with the left hand" in tab.inner_text(".summary")
    assert tab.inner_text("#verdict") == "✕ failed"
    assert [text.split()[1] for text in tab.locator(".summary li").all_inner_texts()] == [
        "failed",
        "check",
    ]
    for target in tab.locator("a[href^='#']").evaluate_all("all => all.map((a) => a.hash)"):
        assert tab.locator(f"[id='{unquote(target[1:])}']").count() == 1

    drop = tab.locator(".findings details", has_text="dropped frames")
    drop.get_by_text("dropped frames").click()
    assert drop.locator("td").nth(3).inner_text() == "4–5"
    drop.get_by_role("link", name="5").click()
    assert "trial 5:" in tab.inner_text("#trial h3")
    tab.get_by_role("link", name="All subjects").click()
    assert tab.inner_text("h1") == "All subjects"


def test_interpolated_fields_do_not_look_measured(tab, results):
    tab.goto((results / SUBJECT / "report.html").as_uri())
    choose(tab, 1)
    assert tab.get_attribute("#trial-speed .interpolated", "d").count("L") == 5
    assert "dashed: interpolated" in tab.text_content("#trial-speed")
    choose(tab, 2)
    assert not tab.get_attribute("#trial-speed .interpolated", "d")


@pytest.mark.parametrize("page", [".", SUBJECT])
def test_every_table_has_its_csv(tab, results, page):
    tab.goto((results / page / "report.html").as_uri())
    tables = tab.locator("main table:not(#browser *, .findings *)").count()
    names = [name for name in tab.locator("a.file").all_inner_texts() if "-table-" in name]
    assert len(names) == tables + tab.locator(".findings").count()
    assert all(len(pd.read_csv(results / page / "figures" / name)) for name in names)
    by_status = pd.read_csv(results / page / "figures" / "trials-table-1.csv")
    assert by_status.loc[0, "ok"] == (TRUTH.trials["status"] == "ok").sum()


@pytest.mark.parametrize("page", [".", SUBJECT])
def test_nothing_is_cut_off_on_a_tablet_or_on_paper(tab, results, page):
    tab.goto((results / page / "report.html").as_uri())
    tab.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    for width, media in ((1024, "screen"), (768, "screen"), (718, "print")):
        tab.set_viewport_size({"width": width, "height": 1000})
        tab.emulate_media(media=media)
        assert not tab.evaluate(CUT_OFF)
        assert tab.is_visible("nav a") == (media == "screen")
    style = tab.locator(".summary .failed").first.evaluate("(each) => getComputedStyle(each).color")
    assert max(map(int, style[4:-1].split(","))) < 128  # dark, even where no background prints
