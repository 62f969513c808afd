"""The frame of a script, on a stand-in for Snakemake."""

import errno
import gc
import json
import logging
from pathlib import Path
from types import SimpleNamespace

import pytest
from snakemake.iocontainers import Namedlist

from pollex import PollexError, records
from pollex.workflow.job import Job


@pytest.fixture
def snakemake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging, "raiseExceptions", True)
    monkeypatch.setenv("OPENCV_FOR_THREADS_NUM", "1")
    yield SimpleNamespace(
        rule="plot",
        threads=1,
        config={"results_dir": "results", "data_dir": "/mnt/Jane Secretname/tapes"},
        wildcards=Namedlist(fromdict={"subject": "s1"}),
        input=Namedlist(),
        output=Namedlist(fromdict={"table": "results/s1/table.csv"}),
        params=Namedlist(fromdict={"settings": {"hand": "left"}}),
        log=["job.log"],
    )
    logging.captureWarnings(False)
    gc.unfreeze()


def results():
    return {path.name: path.read_text() for path in Path("results/s1").glob("[!.]*")}


def cause():
    return json.loads(Path("results/s1/.pollex/plot.failed").read_text())


def plot(snakemake, *figures):
    with Job(snakemake) as job:
        job.output.table.write_text(job.settings.hand)
        for name in figures:
            (job.folder / name).write_text("drawn")


def test_a_rerun_replaces_its_own_files_and_no_others(snakemake):
    plot(snakemake, "a.svg", "b.svg", "c.svg")
    Path("results/s1/c.svg").write_text("hers.")
    Path("results/s1/d.svg").write_text("hers.")
    plot(snakemake, "a.svg")
    assert results() == {"table.csv": "left", "a.svg": "drawn", "c.svg": "hers.", "d.svg": "hers."}
    with pytest.raises(SystemExit):
        plot(snakemake, "d.svg")
    assert "s1/d.svg" in cause()["cause"]
    assert not cause()["lasting"]
    assert results()["d.svg"] == "hers."


def test_a_file_has_one_owner_when_it_passes_to_another_rule(snakemake):
    plot(snakemake, "a.svg")
    snakemake.rule = "draw"
    plot(snakemake)
    owned = {record.name: [*record.outputs] for record in records.read_records(Path("results"))}
    assert owned == {"s1/.pollex/plot.json": ["s1/a.svg"], "s1/.pollex/draw.json": ["s1/table.csv"]}


def test_a_full_disk_leaves_no_half_written_result(snakemake):
    with pytest.raises(SystemExit), Job(snakemake) as job:
        job.output.table.write_text("time_s,x")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert not list(Path("results").rglob("*.csv"))
    assert "is full" in cause()["cause"]


@pytest.mark.parametrize("kind", [PollexError, ValueError])
def test_no_log_or_cause_holds_a_path_outside_the_project(snakemake, kind):
    with pytest.raises(SystemExit), Job(snakemake):
        raise kind("/mnt/Jane Secretname/tapes/s1/eeg.edf and '/srv/Secretname/model.json', 3/4")
    for text in (cause()["cause"], Path("job.log").read_text(encoding="utf-8")):
        assert "data/s1/eeg.edf and '…/model.json', 3/4" in text
        assert str(Path(__file__).parent) not in text


def test_a_file_that_was_changed_in_outdated_is_kept(snakemake):
    def withdraw():
        return records.read_records(Path("results"))[0].withdraw()

    plot(snakemake)
    assert withdraw() == ["s1/table.csv"]
    Path("results/outdated/s1/table.csv").write_text("hers")
    plot(snakemake)
    records.drop_replaced(Path("results"))
    with pytest.raises(PollexError, match=r"outdated/s1/table\.csv"):
        withdraw()
    assert Path("results/outdated/s1/table.csv").read_text() == "hers"
