"""From an EEG file to the edges of the train that is chosen for the lamp."""

import edfio
import mne
import numpy as np
import pytest

from pollex.config.sync import EegSettings, SyncSettings
from pollex.errors import PollexError
from pollex.geometry.result import Calibration
from pollex.pulses.edges import Edges
from pollex.pulses.triggers import Triggers
from pollex.stages.store import load, save
from pollex.stages.sync import find_triggers, synchronise
from pollex.sync.timeline import Timeline
from pollex.sync.trigger_choice import Lamp, choose_trigger
from pollex.work import write_json
from tests.sync.lab import RIG, Lab

RATE_HZ = 250
LAB = Lab(1)
TIME_S = np.arange(135 * RATE_HZ) / RATE_HZ
NOISE = np.random.default_rng(0).normal(size=len(TIME_S))


def lit(width_s=0.2, pulse_s=LAB.pulse_s):
    return ((TIME_S[:, None] >= pulse_s) & (TIME_S[:, None] < pulse_s + width_s)).any(axis=1) * 1.0


def triggers_of(path, tmp_path):
    find_triggers(eeg_file=path, triggers_file=tmp_path / "triggers.npz")
    return load(tmp_path / "triggers.npz", Triggers)


def chosen(triggers, flash_s, width_s):
    lamp = Lamp(Edges(flash_s - 0.005, flash_s + 0.005).later(-3.21), width_s, np.empty(0))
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
    triggers = triggers_of(write_bdf(tmp_path / "eeg.bdf", label, values), tmp_path)
    found, edges = chosen(triggers, LAB.pulse_s, 0.2)
    assert found == name
    assert np.all((edges.early_s <= LAB.pulse_s) & (LAB.pulse_s <= edges.late_s))


@pytest.mark.parametrize("label", ["Status", "Aux"])
def test_a_lamp_that_is_lit_for_most_of_the_time(tmp_path, label):
    triggers = triggers_of(write_bdf(tmp_path / "eeg.bdf", label, lit(4)), tmp_path)
    assert chosen(triggers, LAB.pulse_s, 4)[1].time_s == pytest.approx(LAB.pulse_s, abs=0.002)


def test_a_file_without_any_trigger(tmp_path):
    triggers = triggers_of(write_bdf(tmp_path / "eeg.bdf", "Status", 0 * NOISE), tmp_path)
    with pytest.raises(PollexError, match="holds no trigger"):
        chosen(triggers, LAB.pulse_s, 0.2)


def test_the_stage_from_files_to_a_timeline(tmp_path):
    raw = mne.io.RawArray(
        NOISE[None], mne.create_info(["Cz"], RATE_HZ, "eeg"), 999, verbose="error"
    )
    raw.set_annotations(mne.Annotations(LAB.pulse_s, 0, "flash"))
    raw.save(tmp_path / "eeg.fif", verbose="error")
    triggers_of(tmp_path / "eeg.fif", tmp_path)
    for name, result in (("1", LAB.scan(0)), ("2", LAB.scan(1))):
        save(tmp_path / name, result)
    write_json(tmp_path / "rig", Calibration(RIG, "test"))
    synchronise(
        scan_files=[tmp_path / "1", tmp_path / "2"],
        calibration_file=tmp_path / "rig",
        triggers_files=[tmp_path / "triggers.npz"],
        sync=SyncSettings(),
        eeg=EegSettings(first_flash_s={"run-1": 500, "run-2": LAB.pulse_s[0]}),
        run="run-2",
        timeline_file=tmp_path / "timeline",
    )
    timeline = load(tmp_path / "timeline", Timeline)
    assert timeline.to_eeg(timeline.pulse_s) == pytest.approx(LAB.pulse_s, abs=0.002)


def test_the_stage_names_a_calibration_that_does_not_fit(tmp_path):
    calibration = Calibration(RIG, "file old.toml")
    for name, result in (("1", LAB.scan(1)), ("2", LAB.scan(0))):
        save(tmp_path / name, result)
    write_json(tmp_path / "rig", calibration)
    with pytest.raises(PollexError, match=r"swapped.*from the file old\.toml"):
        synchronise(
            scan_files=[tmp_path / "1", tmp_path / "2"],
            calibration_file=tmp_path / "rig",
            triggers_files=[],
            sync=SyncSettings(),
            eeg=EegSettings(),
            run="run-1",
            timeline_file=tmp_path / "timeline",
        )


def test_real_photodiode(real, tmp_path):
    samples = np.array([47900, 55953, 73458, 81293, 99415, 107467, 125972, 134108, 152030, 160482])
    triggers = triggers_of(real / "eeg" / "pd_data2-raw.fif", tmp_path)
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
def test_real_codes_and_annotations(real, tmp_path, file, name, count, first_s):
    trains = {train.name: train for train in triggers_of(real / "eeg" / file, tmp_path).trains}
    assert len(trains[name].edges) == count
    assert trains[name].edges.late_s[0] == pytest.approx(first_s)
