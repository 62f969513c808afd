"""The review as a user does it, on the results of the real workflow."""

from zipfile import ZipFile

import pandas as pd

from tests.lab import AWKWARD, WITH_EEG
from tests.report.browsing import choose, column, download


def test_a_correction_from_the_browser_is_applied_by_a_rerun(tab, lab):
    def open_subject(name):
        tab.goto((lab.results / "report.html").as_uri())
        tab.get_by_role("link", name=name, exact=True).first.click()
        tab.wait_for_selector("#trial-list td")
        assert tab.inner_text("h1") == name

    open_subject(WITH_EEG)
    assert "EEG cleaning" in tab.inner_text("nav")

    open_subject(AWKWARD)
    before = pd.read_csv(lab.results / AWKWARD / "run-1" / "trials.csv", index_col="trial")
    wanted = before.index[before["move"] == "<script>-=1+1"]
    tab.select_option("#filters [name=move]", "<script>-=1+1")
    assert sorted(map(int, column(tab, "Trial"))) == list(wanted)
    choose(tab, wanted[0])
    tab.check("#marks [name=exclude]")
    tab.fill("#marks [name=reason]", "=1+1")
    download(tab, lab.data / AWKWARD / "run-1" / "corrections.csv")
    lab.run()

    after = pd.read_csv(lab.results / AWKWARD / "run-1" / "trials.csv", index_col="trial")
    assert after.loc[wanted[0], ["status", "corrected", "reason"]].tolist() == [
        "excluded",
        "exclude",
        "'=1+1",
    ]
    assert after["status"].drop(wanted[0]).equals(before["status"].drop(wanted[0]))
    open_subject(AWKWARD)
    tab.check("#filters [name=marked]")
    assert (column(tab, "Status"), column(tab, "Correction")) == (["excluded"], ["exclude: =1+1"])


def test_snakemakes_own_report_holds_the_pages(lab):
    lab.run("--report", "all.zip")
    with ZipFile(lab.folder / "all.zip") as archive:
        held = {archive.read(name) for name in archive.namelist()}
    pages = [page.read_bytes() for page in lab.results.rglob("report.html")]
    assert len(pages) == 3
    assert held.issuperset(pages)
