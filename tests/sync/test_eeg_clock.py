from dataclasses import replace

import numpy as np
import pytest

from pollex.errors import PollexError
from tests.sync.lab import Lab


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
    assert np.flatnonzero(errors.marked).tolist() == [trial, trial + 1]
    assert errors.eeg_ms[~errors.marked].max() < 5


@pytest.mark.parametrize("trial", [0, 1, 18])
@pytest.mark.parametrize("lost_s", [0.028, 2.5])
def test_samples_lost_near_an_end_pass_neither_for_jitter_nor_for_a_stray(trial, lost_s):
    lab = Lab(3)
    lab.eeg = replace(lab.eeg, losses=((lab.pulse_s[trial] + 0.3, lost_s, "nothing"),))
    errors = lab.errors(lab.timeline())
    assert errors.marked[trial] and errors.marked.sum() <= 3
    assert errors.eeg_ms[~errors.marked].max() < 6


@pytest.mark.parametrize("strays_s", [[], [-2.5, -40]])
def test_a_lost_last_trigger_is_no_step_if_the_stray_beside_it_has_another_cause(strays_s):
    """No loss of samples delays a trigger; and where strays occur, one may come anywhere."""
    lab = Lab(14)
    trigger_s = np.r_[lab.pulse_s[:-1], lab.pulse_s[-1] + (strays_s or [1.2])]
    assert_aligned(lab, lab.timeline(lab.triggers(lab.train(trigger_s))), within_ms=9)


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
