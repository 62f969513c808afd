import re
from dataclasses import replace

import numpy as np
import pytest

from pollex.errors import PollexError
from pollex.intervals import overlaps
from pollex.sync.timeline import compare_runs, read_timeline, write_timeline
from tests.sync.lab import RIG, Lab

MISREAD = [0, 0.02, 0.1, 0.9, 0.98, 1], [0, 0.02, 0.4, 0.6, 0.98, 1]


def kinds(timeline):
    return sorted(finding.kind for finding in timeline.findings)


def assert_aligned(lab, timeline, missing=(), within_ms=5):
    errors = lab.errors(timeline)
    assert np.flatnonzero(np.isnan(errors.eeg_ms)).tolist() == list(missing)
    assert np.nanmax(errors.eeg_ms) < within_ms
    assert not errors.marked.any()


def test_late_start_early_stop_and_lost_and_stray_triggers():
    lab = Lab(1, trials=30)
    lab.eeg = replace(lab.eeg, start_s=lab.pulse_s[1] + 2, stop_s=lab.pulse_s[-2] - 1)
    trigger_s = np.r_[np.delete(lab.pulse_s, [2, 11, 27]), lab.pulse_s[[10, 20]] + [3, 1]]
    timeline = lab.timeline(lab.triggers(lab.train(trigger_s)))
    assert_aligned(lab, timeline, missing=[0, 1, 28, 29], within_ms=9)
    assert kinds(timeline) == ["lost_trigger"] * 3 + ["outside_eeg"] + ["stray_trigger"] * 2


def test_a_pause():
    lab = Lab(2)
    lab.eeg = replace(lab.eeg, losses=((lab.pulse_s[8] + 2, 13.3, "break"),))
    timeline = lab.timeline()
    assert_aligned(lab, timeline, missing=[9, 10], within_ms=9)
    (pause,) = (finding for finding in timeline.findings if finding.kind == "eeg_pause")
    assert pause.end_s - pause.start_s == pytest.approx(13.3, abs=0.01)


@pytest.mark.parametrize("trial", [8, 18])
@pytest.mark.parametrize("lost_s", [0.05, 1.2])
def test_samples_lost_without_a_mark_put_their_trials_in_doubt(trial, lost_s):
    lab = Lab(3)
    lab.eeg = replace(lab.eeg, losses=((lab.pulse_s[trial] + 0.3, lost_s, "nothing"),))
    errors = lab.errors(lab.timeline())
    assert np.flatnonzero(errors.marked).tolist() == sorted({trial, trial + 1, 19})
    assert errors.eeg_ms[~errors.marked].max() < 5


@pytest.mark.parametrize("trial", [0, 1, 18])
@pytest.mark.parametrize("lost_s", [0.028, 2.5])
def test_samples_lost_near_an_end_pass_neither_for_jitter_nor_for_a_stray(trial, lost_s):
    lab = Lab(3)
    lab.eeg = replace(lab.eeg, losses=((lab.pulse_s[trial] + 0.3, lost_s, "nothing"),))
    errors = lab.errors(lab.timeline())
    assert errors.marked[[trial, 19]].all() and errors.marked.sum() <= 3
    assert errors.eeg_ms[~errors.marked].max() < 6


@pytest.mark.parametrize("strays_s", [[], [1.2], [-2.5, -40]])
def test_samples_may_have_been_lost_with_the_last_trigger(strays_s):
    lab = Lab(14)
    lab.eeg = replace(lab.eeg, losses=((lab.pulse_s[-1] - 0.1, 0.3, "nothing"),), stop_s=lab.end_s)
    errors = lab.errors(
        lab.timeline(lab.triggers(lab.train(np.r_[lab.pulse_s, lab.pulse_s[-1] + strays_s])))
    )
    assert np.flatnonzero(errors.marked).tolist() == [18, 19]
    assert errors.eeg_ms[~errors.marked].max() < 5


def test_samples_lost_within_the_last_trigger_cut_it_short():
    lab = Lab(14)
    ends_s = lab.pulse_s + np.where(np.arange(20) < 19, 0.2, 0.1)
    triggers = lab.triggers(lab.train(lab.pulse_s, "on"), lab.train(ends_s, "off"))
    assert np.flatnonzero(lab.errors(lab.timeline(triggers)).marked).tolist() == [19]


@pytest.mark.parametrize("named", [None, "on"])
@pytest.mark.parametrize("from_s", [-0.05, 0.05, 0.3])
def test_marks_at_a_fixed_delay_show_a_last_loss_even_on_a_line_that_loses_some(from_s, named):
    lab = Lab(14)
    lab.eeg = replace(lab.eeg, losses=((lab.pulse_s[-1] + from_s, 0.1, "nothing"),))
    sent_s = np.delete(lab.pulse_s, [4, 8])
    later_s = sent_s + (0.2 if from_s < 0.2 else 2)
    triggers = lab.triggers(lab.train(sent_s, "on"), lab.train(np.delete(later_s, 2), "off"))
    assert np.flatnonzero(lab.errors(lab.timeline(triggers, trigger=named)).marked).tolist() == [19]


@pytest.mark.parametrize(
    ("trial", "after_s", "sent", "marked"),
    [
        (19, 0.25, slice(None), [19]),
        (19, -0.1, np.r_[:8, 9:19], [19]),
        (0, 2.0, np.r_[1:8, 9:20], [0]),
        (19, 2.5, slice(None), []),  # after the last move
        (0, -2.0, slice(None), []),
    ],
)
def test_a_splice_beyond_the_triggers_puts_what_lies_beyond_it_in_doubt(
    trial, after_s, sent, marked
):
    lab = Lab(14)
    at_s = lab.pulse_s[trial] + after_s
    lab.eeg = replace(lab.eeg, start_s=0, losses=((at_s, 0.3, "nothing"),))
    harmless_s = lab.pulse_s[10] + 0.3  # the triggers around it agree
    splices_s = lab.eeg.in_file([at_s - 1e-6, harmless_s])
    triggers = replace(lab.triggers(lab.train(lab.pulse_s[sent])), splices_s=splices_s)
    errors = lab.errors(lab.timeline(triggers))
    assert np.flatnonzero(errors.marked).tolist() == marked
    assert errors.eeg_ms[~errors.marked].max() < 9


@pytest.mark.parametrize("end", [0, 19])
def test_an_outermost_trigger_is_merely_lost_if_others_are_too(end):
    lab = Lab(14)
    timeline = lab.timeline(lab.triggers(lab.train(np.delete(lab.pulse_s, [8, end]))))
    assert_aligned(lab, timeline, within_ms=9)


@pytest.mark.parametrize("seed", range(8))
def test_a_last_trigger_that_was_rounded_down_a_sample_is_no_step(seed):
    lab = Lab(seed, trials=10)
    lab.cam1, lab.cam2 = (replace(camera, exposure_s=0.02) for camera in (lab.cam1, lab.cam2))
    lab.eeg = replace(lab.eeg, period_s=1 / 128)
    trigger_s = lab.pulse_s - lab.eeg.period_s * (np.arange(10) == 9)
    assert not lab.errors(lab.timeline(lab.triggers(lab.train(trigger_s)))).marked.any()


def test_a_late_trigger_does_not_move_its_flash():
    lab = Lab(15)
    for late_s in (0.026, 0.05):
        trigger_s = lab.pulse_s + late_s * (np.arange(20) == 9)
        errors = lab.errors(lab.timeline(lab.triggers(lab.train(trigger_s))))
        assert abs(errors.clock_ms[9]) < 8


def test_one_file_for_several_runs():
    lab = Lab(4)
    lab.eeg = replace(lab.eeg, start_s=-300, stop_s=500)
    trigger_s = np.r_[Lab(5).pulse_s - 250, lab.pulse_s, Lab(6).pulse_s + 140]
    timeline = lab.timeline(lab.triggers(lab.train(trigger_s)))
    assert_aligned(lab, timeline)
    assert not timeline.findings


def test_the_file_of_another_run():
    lab = Lab(4)
    with pytest.raises(PollexError, match=r"does not match the video: at best \d of 20"):
        lab.timeline(lab.triggers(lab.train(Lab(5).pulse_s)))


def test_an_even_train_needs_an_anchor():
    lab = Lab(7, jitter_s=0)
    lab.eeg = replace(lab.eeg, start_s=lab.pulse_s[1] + 1)
    with pytest.raises(PollexError, match=r"even intervals.*first_flash_s"):
        lab.timeline()
    timeline = lab.timeline(first_flash_s=round(lab.eeg.local(lab.pulse_s[0])))
    assert_aligned(lab, timeline, missing=[0, 1], within_ms=9)
    with pytest.raises(PollexError, match="first_flash_s"):
        lab.timeline(first_flash_s=lab.eeg.local(lab.pulse_s[0]) + 3)


def test_a_known_latency_is_taken_off():
    lab = Lab(8)
    assert_aligned(lab, lab.timeline(lab.triggers(lab.train(lab.pulse_s + 0.045)), latency_s=0.045))


def test_the_on_mark_wins_even_where_the_off_mark_is_more_complete():
    lab = Lab(9)
    on, off = (
        lab.train(np.delete(lab.pulse_s, [3, 9, 12]), "S 2"),
        lab.train(lab.pulse_s + 0.2, "S 1"),
    )
    timeline = lab.timeline(lab.triggers(off, lab.train(lab.onset_s, "R 1"), on))
    assert timeline.clocks.method[2] == "S 2"


def test_responses_are_no_second_reading_however_many():
    lab = Lab(1, trials=100)
    timeline = lab.timeline(lab.triggers(lab.train(lab.onset_s, "R 1"), lab.train(lab.pulse_s)))
    assert timeline.clocks.method[2] == "flash"


def test_one_mark_for_on_and_off():
    lab = Lab(10)
    trigger_s = np.r_[np.delete(lab.pulse_s, 6), lab.pulse_s + 0.2]
    assert_aligned(lab, lab.timeline(lab.triggers(lab.train(trigger_s))), within_ms=9)


def test_a_cue_before_each_flash_is_a_second_reading():
    lab = Lab(11)
    triggers = lab.triggers(
        lab.train(lab.pulse_s - 1, "cue"), lab.train(lab.pulse_s, "Stimulus/S  1")
    )
    with pytest.raises(PollexError, match=r'"cue" and, \d+ ms later, "Stimulus/S  1"'):
        lab.timeline(triggers)
    assert_aligned(lab, lab.timeline(triggers, trigger="s1"))
    with pytest.raises(PollexError, match=r'no trigger "cua".*"cue"'):
        lab.timeline(triggers, trigger="cua")


def test_an_off_mark_alone_is_refused():
    lab = Lab(12)
    with pytest.raises(PollexError, match="mark their end"):
        lab.timeline(lab.triggers(lab.train(lab.pulse_s + 0.2, "lamp_off")))


def test_triggers_that_jitter():
    lab = Lab(13, trials=40)
    timeline = lab.timeline(lab.triggers(lab.train(lab.pulse_s + lab.rng.normal(0, 0.004, 40))))
    assert_aligned(lab, timeline, within_ms=12)
    assert kinds(timeline) == ["trigger_jitter"]


@pytest.mark.parametrize("cameras", [1, 2])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", ["lamp_misread", "trigger_jitter"])
def test_the_right_one_is_blamed_where_lamp_and_trigger_differ(fault, seed, cameras):
    lab = Lab(seed, trials=30)
    lab.cam1, lab.cam2 = (replace(camera, exposure_s=0.02) for camera in (lab.cam1, lab.cam2))
    scans, trigger_s = [lab.scan(n) for n in range(cameras)], lab.pulse_s
    if fault == "trigger_jitter":
        trigger_s = trigger_s + lab.rng.normal(0, 0.005, 30)
    else:  # the level hardly tells how much of a field was lit
        scans = [replace(s, lamp=np.interp(s.lamp, *MISREAD)) for s in scans]
    timeline = lab.timeline(lab.triggers(lab.train(trigger_s)), scans)
    assert set(kinds(timeline)) - {"outvoted", "undated_flash"} == {fault}
    assert lab.errors(timeline).clock_ms.std() < 2


def test_a_trigger_that_two_cameras_outvote_is_named():
    lab = Lab(15)
    timeline = lab.timeline(lab.triggers(lab.train(lab.pulse_s + 0.05 * (np.arange(20) == 9))))
    assert_aligned(lab, timeline, within_ms=9)
    assert [f.message[:24] for f in timeline.findings] == ["eeg.bdf has this flash +"]


def on_one_tape(labs, marked):
    """Each camera's scans of several runs, end to end."""
    tapes = []
    for scans in zip(*((lab.scan(0), lab.scan(1)) for lab in labs), strict=True):
        lamp = np.concatenate([scan.lamp for scan in scans])
        rows, joints = np.arange(len(lamp)), np.cumsum([len(s.lamp) for s in scans[:-1]])
        whole = {"time_s": 0.02 * rows, "field_index": rows, "lamp": lamp, "counts_frames": marked}
        spots_px = np.concatenate([scan.candidates_px for scan in scans])
        tapes.append(
            replace(scans[0], **whole, candidates_px=spots_px, breaks=joints[: 9 * marked])
        )
    return tapes


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("seeds", [(1, 2), (5, 3, 4)])
def test_runs_on_one_tape_give_the_same_trials_as_apart(seeds, marked):
    labs = [Lab(seed, trials=12) for seed in seeds]
    for lab in labs:  # the amplifier runs on after the cameras stop
        lab.eeg = replace(lab.eeg, stop_s=lab.end_s + 30)
        lab.cam1, lab.cam2 = replace(lab.cam1, ppm=18), replace(lab.cam2, ppm=-27)
    files = [replace(lab.triggers(), name=f"eeg-{n}.bdf") for n, lab in enumerate(labs)]
    tape = labs[0].timeline(files[::-1], on_one_tape(labs, marked))
    pulses = tape.pulses
    assert pulses.eeg_file.tolist() == [file.name for file in files for _ in range(12)]
    true_s = np.concatenate([lab.eeg.local(lab.pulse_s) for lab in labs])
    assert pulses.eeg_pulse_s.to_numpy() == pytest.approx(true_s, abs=0.004)
    assert not overlaps(tape.uncertain_s, tape.pulse_s - 1, tape.pulse_s + 3).any()
    rows = np.searchsorted(tape.time_s, tape.pulse_s)[:, None] + np.arange(-50, 100)
    assert np.abs(RIG.select(tape.cameras).epipolar_px(tape.points_px[:, rows.ravel()])).max() < 0.3


@pytest.mark.parametrize("marked", [True, False])
def test_a_board_that_passes_the_lamp_gives_no_pulse(marked):
    labs = [Lab(seed, trials=count) for seed, count in ((1, 12), (3, 2), (2, 12))]
    labs[1].pulse_s, labs[1].marker_mm = (
        np.array([9.0, 10, 12]),
        lambda t: np.full((len(t), 3), np.nan),
    )
    for lab in labs:
        lab.cam1, lab.cam2 = replace(lab.cam1, ppm=18), replace(lab.cam2, ppm=-27)
    assert len(labs[0].timeline(None, on_one_tape(labs, marked)).pulse_s) == 24


def test_flashes_in_rhythm_are_kept_where_no_camera_sees_the_marker():
    lab = Lab(1)
    lab.cam1, lab.cam2 = (replace(c, hidden_s=((0, 12), (40, 70))) for c in (lab.cam1, lab.cam2))
    assert len(lab.timeline(None).pulse_s) == 20


def test_a_sequence_that_is_twice_on_a_tape_needs_each_files_place():
    labs = Lab(1, trials=12), Lab(2, trials=12)
    labs[1].onset_s += labs[0].pulse_s - labs[1].pulse_s
    labs[1].pulse_s, labs[1].end_s = labs[0].pulse_s, labs[0].end_s
    files = [
        replace(lab.triggers(), name=f"eeg-{n}.bdf", checksum=n) for n, lab in enumerate(labs, 1)
    ]
    scans = on_one_tape(labs, True)
    with pytest.raises(PollexError, match=r"eeg-1\.bdf fits the video in two ways") as error:
        labs[0].timeline(files, scans[:1])
    early_s, late_s = map(float, re.findall(r"at (-?[\d.]+) s", str(error.value)))
    shift_s = labs[1].eeg.local(0) - labs[0].eeg.local(0)
    hints = {"eeg-1.bdf": late_s, "eeg-2.bdf": early_s + shift_s}
    tape = labs[0].timeline(files, scans, first_flash_s=hints)
    assert tape.pulses.eeg_file.tolist() == ["eeg-1.bdf"] * 12 + ["eeg-2.bdf"] * 12
    assert [finding.kind for finding in compare_runs({"run-1": tape})] == ["repeated_flashes"]


def test_two_files_cannot_have_the_same_flashes():
    lab = Lab(1)
    with pytest.raises(PollexError, match="both fit the flashes"):
        lab.timeline([lab.triggers(), replace(lab.triggers(), name="copy.bdf")])


def test_one_stretch_of_eeg_never_serves_two_runs():
    first, other = Lab(1).timeline(), Lab(2).timeline()
    with pytest.raises(PollexError, match="run-1 and run-2 both fit the same EEG"):
        compare_runs({"run-1": first, "run-2": first})
    again, other = (replace(t, eeg_checksums={"eeg.bdf": n}) for n, t in ((1, first), (2, other)))
    (finding,) = compare_runs({"run-1": first, "run-2": other, "run-3": again})
    assert "run-1 (eeg.bdf) and run-3" in finding.message


def test_a_timeline_is_read_as_it_was_written(tmp_path):
    lab = Lab(2)
    lab.eeg = replace(lab.eeg, losses=((lab.pulse_s[8] + 2, 13.3, "break"),))
    written = lab.timeline()
    write_timeline(tmp_path / "timeline.parquet", written)
    read = read_timeline(tmp_path / "timeline.parquet")
    for table in ("points", "pulses", "clocks", "residuals"):
        assert getattr(read, table).equals(getattr(written, table))
    assert (read.field_index == written.field_index).all()
    assert read.findings == written.findings


def passing_arm(scan, at_s):
    """It fades in and out at the lamp's place."""
    light = np.interp(scan.time_s - at_s, [0, 0.06, 0.14, 0.3], [0, 1, 1, 0])
    return replace(scan, lamp=np.maximum(scan.lamp, light))


@pytest.mark.parametrize("cameras", [1, 2])
@pytest.mark.parametrize("trial", [8, 19])
def test_an_arm_that_passes_the_lamp_is_no_flash(trial, cameras):
    lab = Lab(16)
    at_s = [camera.local(lab.pulse_s[trial] + 0.6) for camera in (lab.cam1, lab.cam2)]
    timeline = lab.timeline(scans=[passing_arm(lab.scan(n), at_s[n]) for n in range(cameras)])
    assert_aligned(lab, timeline)
    assert kinds(timeline) == ["false_flash"]


@pytest.mark.parametrize("before_s", [0.72, 2.2])
def test_the_trigger_dates_a_flash_that_an_arm_hides_from_the_only_camera(before_s):
    lab = Lab(16)
    scan, flash_s = lab.scan(0), lab.cam1.local(lab.pulse_s[8])
    scan = passing_arm(scan, flash_s - before_s)
    scan.lamp[np.abs(scan.time_s - flash_s) < 0.3] = np.nan
    assert_aligned(lab, lab.timeline(scans=[scan]))


def test_a_light_and_a_trigger_that_miss_each_other_date_no_flash():
    lab = Lab(16)
    triggers = lab.triggers(lab.train(lab.pulse_s + 0.72 * (np.arange(20) == 8)))
    assert np.flatnonzero(lab.errors(lab.timeline(triggers, [lab.scan(0)])).marked).tolist() == [8]


def test_a_splice_between_agreeing_triggers_costs_nothing_though_a_camera_dropped_frames():
    lab = Lab(3)
    lab.cam1 = replace(lab.cam1, losses=((lab.pulse_s[15] + 3, 0.08, "nothing"),))
    triggers = replace(lab.triggers(), splices_s=lab.eeg.in_file(lab.onset_s[[5]] + 0.1))
    assert_aligned(lab, lab.timeline(triggers), within_ms=9)


@pytest.mark.parametrize("end", [0, -1])
def test_a_test_of_the_lamp_without_a_trigger_costs_no_trial(end):
    lab = Lab(3)
    lab.pulse_s[1:] += 20
    lab.pulse_s[-1] += 20
    lab.onset_s, lab.end_s = lab.pulse_s + 0.3, lab.pulse_s[-1] + 5
    timeline = lab.timeline(lab.triggers(lab.train(np.delete(lab.pulse_s, end))))
    assert_aligned(lab, timeline, within_ms=9)


def test_a_missing_first_trigger_costs_its_own_trial_alone():
    lab = Lab(3)
    errors = lab.errors(lab.timeline(lab.triggers(lab.train(lab.pulse_s[1:]))))
    assert np.flatnonzero(errors.marked).tolist() == [0]


def test_a_pause_that_nothing_measures_is_reported():
    lab = Lab(2)
    lab.eeg = replace(lab.eeg, losses=((lab.pulse_s[18] + 2, 2.2, "break"),))
    assert kinds(lab.timeline()) == ["eeg_pause", "outside_eeg"]
