"""From an EEG file to the edges of the train that is chosen for the lamp."""

import edfio
import mne
import numpy as np
import pytest
from scipy.signal import lfilter

import pollex
from pollex.config.sync import EegSettings
from pollex.eeg.triggers import read_triggers
from pollex.errors import PollexError
from pollex.sync.match import Edges
from pollex.sync.recorder import Recorder
from pollex.sync.triggers import choose_trigger
from tests.sync.lab import Lab

RATE_HZ = 250
LAB = Lab(1)
TIME_S = np.arange(135 * RATE_HZ) / RATE_HZ
NOISE = np.random.default_rng(0).normal(size=len(TIME_S))


def lit(width_s=0.2, pulse_s=LAB.pulse_s):
    return ((TIME_S[:, None] >= pulse_s) & (TIME_S[:, None] < pulse_s + width_s)).any(axis=1) * 1.0


def chosen(triggers, flash_s, width_s):
    edges, span_s = Edges(flash_s - 0.005, flash_s + 0.005).later(-3.21), np.array([0, 200])
    lamp = Recorder("cam1", "cam1.dv", span_s, np.empty(0), edges, span_s[None], width_s)
    choice = choose_trigger(triggers, lamp, None, None)
    return choice.train.name, choice.train.edges[choice.match.second]


def write_bdf(path, label, values, unit=""):
    whole = (-(2**23), 2**23 - 1)
    ranges = {"physical_range": whole, "digital_range": whole} if np.all(values % 1 == 0) else {}
    trigger = edfio.BdfSignal(values, RATE_HZ, label=label, physical_dimension=unit, **ranges)
    brain = edfio.BdfSignal(10 * NOISE, RATE_HZ, label="Cz", physical_dimension="uV")
    edfio.Bdf([brain, trigger]).write(path)
    return path


RESPONSES = lit(0.3, LAB.pulse_s + np.random.default_rng(1).uniform(-0.2, 0.6, 20))
FORMS = {
    "BioSemi": ("Status", 0x1CFF00 + lit() + 0x10000 * (TIME_S > 50), "Status, code 1"),
    "active low": ("Status", 255 - 4 * lit(), "Status, code 251"),
    "another line": ("Trigger", lit() * 2 + 8 * RESPONSES, "Trigger, bit 1"),
    "on and off codes": (
        "Trigger",
        7 * lit(0.01) + 3 * lit(0.01, LAB.pulse_s + 0.2),
        "Trigger, code 7",
    ),
    "one sample": ("Trigger", lit(1 / RATE_HZ), "Trigger, code 1"),
    "longer than the flash": ("Trigger", lit(1.5), "Trigger, code 1"),
    "a code for each condition": (
        "Trigger",
        lit() + lit(0.2, LAB.pulse_s[::2]),
        "Trigger, any code",
    ),
    "a line that toggles": (
        "Trigger",
        1.0 * (np.searchsorted(LAB.pulse_s, TIME_S) % 2),
        "Trigger, any change",
    ),
    "under a volt": ("Trigger", 0.8 * lit() + 0.004 * NOISE, "Trigger, rising edge"),
    "noiseless": ("Aux", 0.8 * lit(), "Aux, rising edge"),
    "active-low voltage": ("Aux", 3.3 - 3.1 * lit(0.01) + 0.02 * NOISE, "Aux, falling edge"),
    "hum and drift": (
        "Photo",
        lit() + 0.3 * np.sin(100 * np.pi * TIME_S) + TIME_S / 9 + 0.03 * NOISE,
        "Photo, rising edge",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_channels(tmp_path, form):
    label, values, name = FORMS[form]
    triggers = read_triggers(write_bdf(tmp_path / "eeg.bdf", label, values))
    found, edges = chosen(triggers, LAB.pulse_s, 0.2)
    assert found == name
    assert np.all((edges.early_s <= LAB.pulse_s) & (LAB.pulse_s <= edges.late_s))


@pytest.mark.parametrize("label", ["Status", "Aux"])
def test_a_lamp_that_is_lit_for_most_of_the_time(tmp_path, label):
    triggers = read_triggers(write_bdf(tmp_path / "eeg.bdf", label, lit(4)))
    assert chosen(triggers, LAB.pulse_s, 4)[1].time_s == pytest.approx(LAB.pulse_s, abs=0.002)


def test_a_file_without_any_trigger(tmp_path):
    triggers = read_triggers(write_bdf(tmp_path / "eeg.bdf", "Status", 0 * NOISE))
    with pytest.raises(PollexError, match="holds no trigger"):
        chosen(triggers, LAB.pulse_s, 0.2)


def write_fif(path, onset_s, texts):
    info = mne.create_info(["Cz"], RATE_HZ, "eeg")
    raw = mne.io.RawArray(NOISE[None], info, 999, verbose="error")
    raw.set_annotations(mne.Annotations(onset_s, 0, texts))
    raw.save(path, verbose="error")
    return path


def test_a_script_synchronises_one_camera_with_an_eeg_file(tmp_path):
    triggers = pollex.read_triggers(write_fif(tmp_path / "eeg.fif", LAB.pulse_s, "flash"))
    hints = EegSettings(first_flash_s={"run-1": 500, "run-2": LAB.pulse_s[0]})
    pulses = pollex.synchronise({"cam2": LAB.scan(1)}, [triggers], eeg=hints, run="run-2").pulses
    assert pulses.eeg_pulse_s.to_numpy() == pytest.approx(LAB.pulse_s, abs=0.003)
    assert set(pulses.eeg_file) == {"eeg.fif"}


def test_each_flash_keeps_the_code_of_its_trigger(tmp_path):
    codes = np.random.default_rng(2).integers(1, 4, 20)
    codes[7] = 0
    port = 0x1C0000 + lit() * codes[(np.searchsorted(LAB.pulse_s, TIME_S, "right") - 1)]
    triggers = read_triggers(write_bdf(tmp_path / "eeg.bdf", "Status", port))
    assert LAB.timeline(triggers).trigger.tolist() == [str(code or "") for code in codes]
    texts = [f"Stimulus/S {n}" for n in range(20)]
    triggers = read_triggers(write_fif(tmp_path / "eeg.fif", LAB.pulse_s, texts))
    assert LAB.timeline(triggers).trigger.tolist() == texts


def test_a_remark_is_not_kept(tmp_path):
    path = write_fif(tmp_path / "eeg.fif", [1, *LAB.pulse_s], ["Ada is dizzy"] + ["flash"] * 20)
    trains = read_triggers(path).trains
    assert {text for train in trains for text in (train.name, *train.codes)} == {
        *("flash", "annotation", "any annotation")
    }


def test_real_photodiode(real):
    samples = np.array([47900, 55953, 73458, 81293, 99415, 107467, 125972, 134108, 152030, 160482])
    triggers = read_triggers(real / "eeg" / "pd_data2-raw.fif")
    name, edges = chosen(triggers, samples / 999.412109375, 2.8)
    assert name == "pd, rising edge"
    assert edges.late_s * 999.412109375 == pytest.approx(samples, abs=1.01)


@pytest.mark.parametrize(
    ("file", "name", "count", "first_s"),
    [
        ("test.bdf", "Status, code 128", 1, 589 / 2048),
        ("test.vhdr", "Stimulus/S255", 5, 0.496),
        ("S001R03.edf", "any annotation", 30, 0),
    ],
)
def test_real_codes_and_annotations(real, file, name, count, first_s):
    trains = {train.name: train for train in read_triggers(real / "eeg" / file).trains}
    assert len(trains[name].edges) == count
    assert trains[name].edges.late_s[0] == pytest.approx(first_s)


@pytest.mark.parametrize("lost_s", [0, 0.2, 1.0])
def test_a_splice_is_found_and_a_muscle_or_a_trigger_is_none(tmp_path, lost_s):
    rng = np.random.default_rng(2)
    sources = lfilter([1], [1, -0.97], rng.normal(size=(12, len(TIME_S))))
    brain = rng.normal(size=(16, 12)) @ sources + rng.normal(size=(16, len(TIME_S)))
    brain += 30 * rng.normal(size=brain.shape) * (np.abs(TIME_S - 50.5) < 0.3)
    data = np.vstack([brain, 900 * lit() + NOISE, 0 * NOISE])
    kept = (TIME_S < 128) | (128 + lost_s <= TIME_S)
    raw = mne.io.RawArray(1e-6 * data[:, kept], mne.create_info(18, RATE_HZ, "eeg"), verbose=False)
    raw.save(tmp_path / "eeg_raw.fif", verbose=False)
    splices_s = read_triggers(tmp_path / "eeg_raw.fif").splices_s
    assert splices_s == pytest.approx([128] if lost_s else [], abs=0.01)


@pytest.mark.parametrize("lost", [8, 48])
def test_splices_in_a_real_recording(real, tmp_path, lost):
    raw = mne.io.read_raw(real / "eeg" / "S001R03.edf", verbose=False)
    at = np.arange(900, 19_000, 1111)
    spliced = np.delete(raw.get_data(), at[:, None] + range(lost), axis=1)
    mne.io.RawArray(spliced, raw.info, verbose=False).save(tmp_path / "eeg_raw.fif", verbose=False)
    found_s = read_triggers(tmp_path / "eeg_raw.fif").splices_s
    apart_s = np.abs(found_s - (at - lost * np.arange(len(at)))[:, None] / 160)
    assert (apart_s.min(axis=1) < 0.05).mean() > 0.85
    assert len(found_s) < 2 * len(at)


def test_a_file_of_nothing_but_its_trigger(tmp_path):
    raw = mne.io.RawArray(lit()[None], mne.create_info(["Trigger"], RATE_HZ, "stim"), verbose=False)
    raw.save(tmp_path / "eeg_raw.fif", verbose=False)
    assert chosen(read_triggers(tmp_path / "eeg_raw.fif"), LAB.pulse_s, 0.2)[0] == "Trigger, code 1"
