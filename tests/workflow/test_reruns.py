"""A change reruns all that depends on it, and nothing else."""

import os
import shutil

import mne
import pytest

import pollex
from pollex.workflow.fingerprint import PACKAGE_DIR, source_files
from tests.lab import AWKWARD, WITH_EEG, link_subject


def rules_of(jobs, subject):
    return {rule for rule, own in jobs if own == subject}


def test_a_second_run_does_nothing_but_sum_up(lab):
    printed = lab.run("results/report.html")
    assert not (lab.results / "outdated").exists()  # the exports were not asked for, but stand
    assert "Nothing to be done" in printed
    assert "10 trials: 10 ok" in printed


def test_an_override_or_a_new_subject_reruns_only_its_own_stages(lab, recordings):
    shutil.rmtree(lab.folder / ".snakemake")
    lab.configure(overrides={WITH_EEG: {"epochs": {"tmin_s": -2.2}}})
    link_subject(recordings[0], lab.data / "sub-03")
    jobs = lab.planned()
    assert rules_of(jobs, WITH_EEG) == {"export_eeglab", "report_subject"}
    assert {subject for _, subject in jobs} == {WITH_EEG, "sub-03", ""}


def test_corrections_and_removed_labels_rerun_only_what_follows(lab):
    (lab.data / WITH_EEG / "run-1" / "corrections.csv").write_text("pulse_s,action\n3,exclude\n")
    (lab.data / AWKWARD / "run-1" / "labels.csv").unlink()
    jobs = lab.planned()
    assert "segment" in rules_of(jobs, WITH_EEG)
    assert not {"track", "synchronise", "train", "clean_eeg"} & rules_of(jobs, WITH_EEG)
    assert "train" in rules_of(jobs, AWKWARD)
    assert not {"track", "synchronise"} & rules_of(jobs, AWKWARD)


def test_a_subject_that_loses_its_eeg_is_reported_without_it(lab):
    assert "an EEG of" in lab.run("-n", f"results/{AWKWARD}/movement-epo.fif", fails=True)
    for file in (lab.data / WITH_EEG / "run-1").glob("eeg*"):
        file.unlink()
    lab.run()
    assert pollex.load(lab.results)[WITH_EEG].metrics["eeg"] is None
    assert not list((lab.results / WITH_EEG).glob("*.fif"))
    assert (lab.results / "outdated" / WITH_EEG / "movement-epo.fif").exists()
    assert not lab.planned()


def test_by_mtime_alone_an_input_counts_as_changed_even_if_it_is_older(lab):
    markers = lab.data / WITH_EEG / "run-1" / "eeg.vmrk"
    text = markers.read_text(encoding="utf-8")
    markers.unlink()
    markers.write_text(text[:-2] + "9\n", encoding="utf-8")
    os.utime(markers, (1e9, 1e9))
    with (lab.data / AWKWARD / "run-1" / "labels.csv").open("a") as labels:
        labels.write("\n")
    jobs = lab.planned("--rerun-triggers", "mtime")
    assert {("synchronise", WITH_EEG), ("train", AWKWARD)} <= jobs
    assert "track" not in {rule for rule, _ in jobs}


def test_a_copy_with_new_timestamps_is_not_tracked_again(finished_lab, tmp_path):
    lab = finished_lab.copy(tmp_path / "copy", shutil.copyfile)
    shutil.rmtree(lab.folder / ".snakemake")
    video = lab.data / WITH_EEG / "run-1" / "cam1.dv"
    source = video.resolve()
    video.unlink()
    shutil.copyfile(source, video)
    assert not {"track", "calibrate", "clean_eeg"} & {rule for rule, _ in lab.planned()}
    video.unlink()


def test_one_target_withdraws_all_that_was_made_from_it(lab):
    pulse_s = pollex.load(lab.results)[WITH_EEG].trials["pulse_s"][2]
    corrections = lab.data / WITH_EEG / "run-1" / "corrections.csv"
    corrections.write_text(f"pulse_s,action\n{pulse_s},exclude\n")
    annotations = f"results/{WITH_EEG}/run-1/eeg-annot.fif"
    lab.run(annotations)
    assert "pulse/excluded/corrected" in mne.read_annotations(lab.folder / annotations).description
    assert "excluded" in (lab.results / WITH_EEG / "run-1" / "trials.csv").read_text()
    for stale in (f"{WITH_EEG}/movement-epo.fif", f"{WITH_EEG}/figures", "trials.csv", "bids"):
        assert not (lab.results / stale).exists()
        assert (lab.results / "outdated" / stale).exists()
    assert list(pollex.load(lab.results)) == [AWKWARD]
    with pytest.raises(pollex.PollexError, match="out of date"):
        _ = pollex.load(lab.results).trials


def test_a_removed_subject_leaves_no_result_standing(lab):
    shutil.rmtree(lab.data / WITH_EEG)
    written = (lab.results / AWKWARD / "report.html").stat().st_mtime_ns
    lab.run()
    assert not list((lab.results / WITH_EEG).glob("[!.]*.*"))
    assert (lab.results / "outdated" / WITH_EEG / "report.html").exists()
    assert not (lab.results / "outdated" / "report.html").exists()
    assert list(pollex.load(lab.results)) == [AWKWARD]
    assert len(list((lab.results / "bids").glob("sub-*"))) == 1
    assert (lab.results / AWKWARD / "report.html").stat().st_mtime_ns == written


def test_a_job_depends_on_the_code_that_it_runs():
    def files(script):
        inside = [path for path in source_files(script) if PACKAGE_DIR in path.parents]
        return {path.relative_to(PACKAGE_DIR).as_posix() for path in inside}

    assert {"video/source.py", "tracking/scan.py"} <= files("track")
    assert not any(name.startswith(("report/", "eeg/")) for name in files("track"))
    assert any(name.endswith(".js") for name in files("report_subject"))
