"""A change reruns all that depends on it, and nothing else."""

import os
import shutil

import pandas as pd

from pollex.workflow.fingerprint import PACKAGE_DIR, source_files
from tests.lab import AWKWARD, WITH_EEG, link_subject


def rules_of(jobs, subject):
    return {rule for rule, own in jobs if own == subject}


def test_a_second_run_does_nothing(lab):
    assert "Nothing to be done" in lab.run()


def test_an_override_reruns_its_own_subject_and_stages(lab):
    lab.configure(overrides={WITH_EEG: {"epochs": {"tmin_s": -2.2}}})
    jobs = lab.planned()
    assert rules_of(jobs, WITH_EEG) == {
        "cut_epochs",
        "analyse",
        "export_eeglab",
        "report_subject",
    }
    assert not rules_of(jobs, AWKWARD)


def test_a_new_subject_leaves_the_others_alone(lab, recordings):
    link_subject(recordings[0], lab.data / "sub-03")
    assert {subject for _, subject in lab.planned()} == {"sub-03", ""}


def test_corrections_and_removed_labels_rerun_only_what_follows(lab):
    (lab.data / WITH_EEG / "run-1" / "corrections.csv").write_text("pulse_s,action\n3,exclude\n")
    (lab.data / AWKWARD / "run-1" / "labels.csv").unlink()
    jobs = lab.planned()
    assert "segment" in rules_of(jobs, WITH_EEG)
    assert not {"track", "synchronise", "train", "clean_eeg"} & rules_of(jobs, WITH_EEG)
    assert "train" in rules_of(jobs, AWKWARD)
    assert not {"track", "synchronise"} & rules_of(jobs, AWKWARD)


def test_a_sidecar_replaced_by_an_older_file_counts_as_changed(lab):
    markers = lab.data / WITH_EEG / "run-1" / "eeg.vmrk"
    source = markers.resolve()
    markers.unlink()
    shutil.copyfile(source, markers)
    os.utime(markers, (1e9, 1e9))
    rules = rules_of(lab.planned(), WITH_EEG)
    assert "synchronise" in rules
    assert "track" not in rules


def test_without_snakemake_s_own_records_only_what_changed_is_made_again(lab):
    shutil.rmtree(lab.folder / ".snakemake")
    lab.configure(overrides={AWKWARD: {"trials": {"after_s": 2.1}}})
    jobs = lab.planned()
    assert "segment" in rules_of(jobs, AWKWARD)
    assert "track" not in rules_of(jobs, AWKWARD)
    assert not rules_of(jobs, WITH_EEG)


def test_a_removed_subject_leaves_no_result_standing(lab):
    shutil.rmtree(lab.data / WITH_EEG)
    kept = set((lab.results / AWKWARD).rglob("*"))
    lab.run()
    assert not list((lab.results / WITH_EEG).glob("[!.]*.*"))
    assert [path.name for path in (lab.results / "outdated").glob("*")] == [WITH_EEG]
    assert WITH_EEG not in set(pd.read_csv(lab.results / "trials.csv", dtype=str)["subject"])
    assert set((lab.results / AWKWARD).rglob("*")) == kept


def test_a_job_depends_on_the_code_that_it_runs():
    def files(stage):
        return {
            path.relative_to(PACKAGE_DIR).as_posix()
            for path in source_files(stage)
            if PACKAGE_DIR in path.parents
        }

    assert {"video/source.py", "tracking/scan.py"} <= files("track")
    assert not any(name.startswith(("report/", "eeg/")) for name in files("track"))
    assert any(name.endswith(".js") for name in files("report_subject"))
