"""The manual's examples, run as they stand."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

import pollex
from pollex.config.loading import load_settings
from tests.lab import AWKWARD, EEG_HEADER, WITH_EEG

DOCS = Path(__file__).parents[2] / "docs"


def examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)
    blocks = [each.replace("data/demo", "data").replace("sub-01", WITH_EEG) for each in blocks]
    return [each.replace("eeg.edf", EEG_HEADER) for each in blocks]


def test_the_results_can_be_read(finished_lab, recordings, monkeypatch):
    monkeypatch.chdir(finished_lab.folder)
    exec(examples("api.md")[0], names := {})
    truth = recordings[1].trials.groupby("move")["reaction_s"].median()
    np.testing.assert_allclose(names["reaction_s"][WITH_EEG], truth, atol=0.005)
    assert names["quick"].nave == (names["epochs"].metadata["reaction_s"] < 0.5).sum()


def test_a_script_finds_the_same_trials_as_the_workflow(finished_lab, monkeypatch):
    monkeypatch.chdir(finished_lab.folder)
    exec(examples("api.md")[1], names := {})
    written = pd.read_csv(finished_lab.results / WITH_EEG / "run-1" / "trials.csv")
    assert list(names["trials"]["move"]) == list(written["move"])
    for column in ("eeg_onset_s", "amplitude_mm"):
        np.testing.assert_allclose(names["trials"][column], written[column], atol=1e-4)


def test_the_tutorial_draws_the_average_of_each_class(finished_lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results").symlink_to(finished_lab.results)
    exec(examples("tutorial.md")[0].replace('"condition"', '"target"'), names := {})  # no log here
    traces_uv = {line.get_label(): line.get_ydata() for line in names["figure"].axes[0].lines}
    assert names["averages"] and (tmp_path / "readiness.svg").exists()
    for name, average in names["averages"].items():
        np.testing.assert_allclose(traces_uv[name], 1e6 * average.get_data("Cz")[0])


def test_a_rule_can_be_added(lab):
    (lab.folder / "Snakefile").write_text(examples("workflow.md")[0], encoding="utf-8")
    (lab.folder / "mine.yaml").write_text("user: {slowest_s: 0.35}\n")
    printed = lab.run("--force-use-threads")
    assert "Finished, with the quick trials." in printed
    assert "[2/2] quick_trials" in printed
    run = lab.results / AWKWARD / "run-1"
    trials, quick = pd.read_csv(run / "trials.csv"), pd.read_csv(run / "quick.csv")
    assert 0 < len(quick) == (trials["reaction_s"] < 0.35).sum() < len(trials)


def test_the_averages_and_the_tables_can_be_read(finished_lab):
    study = pollex.load(finished_lab.results)
    subject, trials = study[WITH_EEG], study.single_trials.query("subject == @WITH_EEG")
    counts = trials.dropna(subset="readiness_uv")["to_position"].value_counts().to_dict()
    for averages in (subject.evoked("target"), subject.power("target")):
        assert {name: each.nave for name, each in averages.items()} == counts
    readiness_uv = 1e6 * subject.evoked()["all"].crop(-0.3, 0).get_data("Cz").mean()
    means = study.subjects.set_index("subject")["readiness_uv"]
    np.testing.assert_allclose(means[WITH_EEG], readiness_uv, atol=0.01)
    assert study.metrics["effects"] == [] and np.isnan(means[AWKWARD])


def test_the_mixed_model_finds_a_planted_slope(monkeypatch):
    rng = np.random.default_rng(0)
    trials = pd.DataFrame({"subject": np.arange(300) // 50, "duration_s": rng.random(300)})
    trials["to_position"] = rng.choice(list("ABC"), 300)
    trials["readiness_uv"] = trials["subject"] + 4 * trials["duration_s"] + rng.normal(size=300)
    monkeypatch.setattr(pollex, "load", lambda _: SimpleNamespace(single_trials=trials))
    exec(examples("analysis.md")[0], names := {})
    np.testing.assert_allclose(names["model"].fit().params["duration_s"], 4, atol=0.5)


def test_the_tutorials_settings_are_valid(tmp_path):
    (block,) = re.findall(r"```yaml\n(.*?)```", (DOCS / "tutorial.md").read_text("utf-8"), re.S)
    (tmp_path / "config.yaml").write_text(block, encoding="utf-8")
    settings = load_settings([tmp_path / "config.yaml"])
    assert settings.calibration.board.square_mm == 14 and "condition" in settings.analysis.contrasts


def test_every_link_leads_to_a_page_and_a_heading():
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / (file or page.name)
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{page.name}: {file}#{anchor}"
