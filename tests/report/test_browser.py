"""The pages in Chromium, with no network."""

import re

import pandas as pd
import pytest

from pollex.motion.corrections import apply_corrections, read_corrections
from pollex.motion.trials import cut_trials, tabulate
from pollex.report.dataset import write_dataset_report
from tests.report.browsing import choose, column, download
from tests.report.subjects import POSITIONS, RUN, SUBJECT, TRUTH, with_run, write_report

REASON = '=1+1, "said"; <script>é'


@pytest.fixture
def page(tab, report):
    tab.goto((report[0] / "report.html").as_uri())
    return tab


def corrected(subject, path):
    run, rules = subject.runs[0], subject.settings.trials
    timeline, rests = run.timeline, run.positions.rests
    trials = cut_trials(run.motion, rests, timeline, rules)
    trials = apply_corrections(trials, read_corrections(path, f"{SUBJECT}/{RUN}"), POSITIONS)
    return with_run(subject, trials=tabulate(trials, run.motion, rests, timeline, POSITIONS, rules))


def test_the_datasets_link_leads_to_a_page_whose_names_are_text(tab, report):
    results = report[0].parent
    failures = {"<i>2": "<i>2: no lamp"}
    write_dataset_report(
        [report[2]], failures, None, results / "report.html", results / "all.json", simulated=True
    )
    tab.goto((results / "report.html").as_uri())
    assert "<i>2: no lamp" in tab.inner_text(".summary")
    assert "simulated data" in tab.inner_text("main")
    tab.get_by_role("link", name=SUBJECT).first.click()
    tab.wait_for_selector("#trial-list td")
    assert tab.inner_text("h1") == SUBJECT
    assert "simulated data" in tab.inner_text("main")
    assert set(column(tab, "Run")) == {RUN}
    assert tab.locator("#trial-views svg").first.locator("text").all_text_contents() == [*POSITIONS]
    assert tab.locator("b, i").count() == 0
    assert tab.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_doubtful_trials_come_first_and_the_table_sorts_and_filters(page):
    assert column(page, "Status")[:3] == ["no_move", "early", "ok"]
    page.locator("#trial-list").press("ArrowDown")
    assert page.inner_text("#trial h3").startswith(f"{RUN}, trial 7: early")

    page.get_by_role("button", name="Reaction").click(click_count=2)
    slowest_first = TRUTH.trials.sort_values("reaction_s", ascending=False)["trial"]
    assert column(page, "Trial") == list(map(str, slowest_first))

    page.select_option("#filters [name=status]", "not ok")
    assert sorted(column(page, "Trial")) == ["3", "7"]
    page.select_option("#filters [name=status]", "")
    move = column(page, "Move")[0]
    count = column(page, "Move").count(move)
    page.select_option("#filters [name=move]", move)
    assert column(page, "Move") == [move] * count
    page.check("#filters [name=marked]")
    assert page.inner_text("#filters output") == "0 of 10 trials"
    assert page.is_hidden("#trial")


def heading(page):
    return page.inner_text("#trial h3").removeprefix(f"{RUN}, ").partition(":")[0]


def test_a_trial_that_is_not_ok_says_why_and_what_would_settle_it(page):
    choose(page, 7)
    assert re.search(r"began 0\.\d\d s before the flash.*set the right", page.inner_text(".why"))
    choose(page, 3)
    assert "set the onset and relabel" in page.inner_text(".why")
    choose(page, 1)
    assert not page.inner_text(".why")


def test_marks_stay_with_their_trial_through_back_forward_and_sorting(tab, report):
    (start := report[0] / "start.html").write_text("<p>Start</p>")
    for path in (start, report[0] / "report.html"):
        tab.goto(path.as_uri())
    choose(tab, 5)
    tab.check("#marks [name=exclude]")
    tab.fill("#marks [name=reason]", "sneezed")
    tab.go_back()
    tab.go_forward()
    tab.get_by_role("button", name="Reaction").click()
    assert heading(tab) == "trial 5"
    tab.locator("#marks [name=reason]").press("End")
    tab.keyboard.type("!")
    assert list(filter(None, column(tab, "Correction"))) == ["(new) exclude: sneezed!"]
    assert column(tab, "Correction")[column(tab, "Trial").index("5")]


def test_a_download_after_a_reload_has_the_earlier_marks_too(page, tmp_path):
    reason = "a long story, " * 20
    for number in (4, 6):
        choose(page, number)
        page.check("#marks [name=exclude]")
        page.fill("#marks [name=reason]", reason)
        table = pd.read_csv(download(page, tmp_path / "corrections.csv"))
        page.reload()
    assert table["pulse_s"].tolist() == pytest.approx(TRUTH.performance.pulse_s[[3, 5]], abs=1e-4)
    rows = [row.locator("td").all_text_contents() for row in page.locator("#review tbody tr").all()]
    assert rows == [[RUN, number, "exclude", reason, "downloaded"] for number in "46"]
    page.locator("#review a").first.click()
    assert heading(page) == "trial 4"


def test_the_arrow_keys_step_through_the_trials_after_any_correction(page):
    page.get_by_role("button", name="Trial", exact=True).click()
    choose(page, 1)
    page.focus("#marks [name=relabel]")
    page.select_option("#marks [name=relabel]", index=1)
    page.keyboard.press("ArrowDown")
    onset = f"{TRUTH.trials['onset_s'][1]:.3f}"
    page.fill("#marks [name=onset]", onset)
    page.keyboard.press("ArrowDown")
    page.click("#trial-speed")
    page.get_by_role("button", name="Clear").click()
    page.keyboard.press("ArrowDown")
    assert heading(page) == "trial 4"
    first_move = page.locator("#marks option").nth(1).text_content()
    marked = page.locator("#review td:nth-child(3)").all_text_contents()
    assert marked == [f"relabel as {first_move}", f"onset at {onset} s"]


def test_dragging_rotates_the_paths(page):
    canvas = page.locator("#space canvas")
    canvas.hover()
    picture = "(canvas) => canvas.toDataURL()"
    first = canvas.evaluate(picture)
    canvas.drag_to(canvas, target_position={"x": 600, "y": 300})
    assert canvas.evaluate(picture) != first
    page.get_by_role("button", name="From camera 1").click()
    assert canvas.evaluate(picture) == first


def test_an_onset_that_the_workflow_would_refuse_cannot_be_downloaded(page):
    choose(page, 2)
    page.fill("#marks [name=onset]", f"{TRUTH.trials['offset_s'][1] + 0.1:.3f}")
    assert "must lie from" in page.inner_text("#marks output")
    assert page.is_disabled("#downloads button")


def test_a_second_round_of_corrections_keeps_the_first(page, subject, report, tmp_path):
    (tmp_path / "report.html").write_text(report[1], "utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    choose(page, 1)
    page.check("#marks [name=exclude]")
    page.fill("#marks [name=reason]", REASON)
    choose(page, 2)
    page.select_option("#marks [name=relabel]", f"{POSITIONS[1]}-{POSITIONS[0]}")
    page.locator("#trial-speed").scroll_into_view_if_needed()
    line = page.locator("#trial-speed .event.pulse").bounding_box()
    page.mouse.click(line["x"] + line["width"] / 2, line["y"] + 50)
    once = corrected(subject, download(page, tmp_path / "first.csv"))
    cells = pd.read_csv(tmp_path / "first.csv").loc[0, ["reason", "recording"]]
    assert cells.tolist() == [f"'{REASON}", f"{SUBJECT}/{RUN}"]
    first = once.runs[0].trials.table
    assert first.loc[0, ["status", "reason"]].tolist() == ["excluded", REASON]
    assert first.loc[1, ["from_position", "corrected"]].tolist() == ["=1+1", "onset+relabel"]
    assert first.loc[1, "onset_s"] == pytest.approx(first.loc[1, "pulse_s"], abs=0.015)

    write_report(once, tmp_path)
    page.reload()
    assert page.locator("#review td:last-child").all_text_contents() == ["in force"] * 2
    assert f"exclude: {REASON}" in column(page, "Correction")
    choose(page, 5)
    page.check("#marks [name=exclude]")
    second = corrected(subject, download(page, tmp_path / "second.csv")).runs[0].trials.table
    assert second.drop(index=4).equals(first.drop(index=4))
    assert second.loc[4, "status"] == "excluded"

    for number in (1, 2, 5):
        choose(page, number)
        page.get_by_role("button", name="Clear").click()
    undone = corrected(subject, download(page, tmp_path / "third.csv"))
    assert undone.trials.equals(subject.trials)
