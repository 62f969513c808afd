import edfio
import mne
import numpy as np
import pytest

from pollex.eeg.names import public_text
from pollex.eeg.read import pauses_s, read_eeg
from pollex.errors import PollexError


def write_edf(path, marks=()):
    signal = edfio.EdfSignal(np.sin(np.arange(2000.0)), 100, label="Cz", physical_dimension="uV")
    notes = [edfio.EdfAnnotation(onset_s, None, text) for onset_s, text in marks]
    edfio.Edf([signal], annotations=notes).write(path)
    return path


def write_brainvision(folder):
    raw = mne.io.RawArray(np.zeros((1, 2000)), mne.create_info(["Cz"], 100, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations([3, 18], 0, "Stimulus/S  1"))
    raw.export(folder / "eeg.vhdr", verbose="error")
    return folder / "eeg.vhdr"


def test_marks_after_an_edf_pause_stay_on_their_samples(tmp_path):
    path = write_edf(tmp_path / "eeg.EDF", [(3.5, "blesk č"), (15.25, "blesk č")])
    content = path.read_bytes().replace(b"EDF+C", b"EDF+D").replace(b"+15.25", b"+65.25")
    for second in range(10, 20):
        content = content.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + 50))
    path.write_bytes(content)
    raw = read_eeg(path)
    assert pauses_s(raw).tolist() == [10]
    assert raw.annotations.onset[raw.annotations.description == "blesk č"].tolist() == [3.5, 15.25]


def test_a_stretch_of_a_slower_channel_is_read_rightly(tmp_path):
    def wave(rate_hz):
        return np.sin(14 * np.pi * np.arange(20 * rate_hz) / rate_hz)

    signals = [
        edfio.EdfSignal(wave(rate), rate, label=f"E{rate}", physical_dimension="V")
        for rate in (100, 400)
    ]
    edfio.Edf(signals).write(tmp_path / "eeg.edf")
    slow = read_eeg(tmp_path / "eeg.edf").get_data(start=1234, stop=1500)[0]
    assert slow == pytest.approx(wave(400)[1234:1500], abs=0.01)


def test_a_new_segment_is_a_pause(tmp_path):
    path = write_brainvision(tmp_path)
    with path.with_suffix(".vmrk").open("a") as file:
        file.write("Mk9=New Segment,,1201,1,0,20240101120000000000\n")
    assert pauses_s(read_eeg(path)).tolist() == [12]


def test_a_join_in_fif_counts_from_the_first_sample(tmp_path):
    info = mne.create_info(["Cz"], 100, "eeg")
    parts = [mne.io.RawArray(np.zeros((1, 500)), info, 700, verbose="error") for _ in range(2)]
    mne.concatenate_raws(parts).save(tmp_path / "eeg.fif", verbose="error")
    assert pauses_s(read_eeg(tmp_path / "eeg.fif")).tolist() == [5]


def test_a_skipped_acquisition_has_a_pause_at_both_ends(tmp_path):
    raw = mne.io.RawArray(np.zeros((1, 2000)), mne.create_info(["Cz"], 100, "eeg"))
    raw.set_annotations(mne.Annotations(5, 3, "BAD_ACQ_SKIP")).save(tmp_path / "eeg.fif")
    assert pauses_s(read_eeg(tmp_path / "eeg.fif")).tolist() == [5, 8]


@pytest.mark.parametrize("whole_stim", [True, False])
def test_a_biosemi_marks_its_pauses_in_the_status(tmp_path, whole_stim):
    status, full = np.full(2000, float(0x1C0000)), (-(2**23), 2**23 - 1)
    status[np.r_[:100, 1200:1300]] += 2**16
    status[500:510] += 255
    signals = [
        edfio.BdfSignal(np.zeros(2000), 100, label="Cz", physical_dimension="uV"),
        edfio.BdfSignal(status, 100, label="Status", physical_range=full, digital_range=full),
    ]
    edfio.Bdf(signals).write(tmp_path / "eeg.bdf")
    assert pauses_s(read_eeg(tmp_path / "eeg.bdf", whole_stim=whole_stim)).tolist() == [12]


@pytest.mark.parametrize(
    ("filters", "hz"),
    [("HP:1.6Hz LP:70Hz", 1.6), ("HP:0.1s", 1.592), ("TC 0,1", 1.592), ("HP: DC; LP: 417 Hz", 0)],
)
def test_the_amplifiers_high_pass_is_the_scalps_not_the_muscles(tmp_path, filters, hz):
    signals = [
        edfio.EdfSignal(np.zeros(2000), 100, label=name, prefiltering=text)
        for name, text in (("Cz", filters), ("EMG", "HP:20Hz"))
    ]
    edfio.Edf(signals).write(tmp_path / "eeg.edf")
    assert read_eeg(tmp_path / "eeg.edf").info["highpass"] == hz


@pytest.mark.parametrize(
    "text", ["flash", "T1", "12", "Stimulus/S  1", "DIN1", "eyes closed", "BAD_blink", "BAD_pause"]
)
def test_an_events_code_may_be_published(text):
    assert public_text(text) == text


@pytest.mark.parametrize(
    "text", ["Eva", "Ed left", "J K", "14 02 1966", "660214/1234", "Йан", "李"]
)
def test_free_text_may_not(text):
    assert (public_text(text), public_text(f"bad {text}")) == ("note", "BAD_note")


def test_renamed_upper_case_brainvision_files(tmp_path):
    write_brainvision(tmp_path)
    for file in list(tmp_path.iterdir()):
        file.rename(tmp_path / f"Run 1{file.suffix.upper()}")
    raw = read_eeg(tmp_path / "Run 1.VHDR")
    assert raw.annotations.onset.tolist() == [3, 18]
    assert raw.get_data().shape == (1, 2000)


@pytest.mark.parametrize("suffix", [".eeg", ".vmrk"])
def test_a_missing_sidecar_is_named(tmp_path, suffix):
    path = write_brainvision(tmp_path)
    path.with_suffix(suffix).unlink()
    with pytest.raises(PollexError, match=f"needs eeg{suffix}"):
        read_eeg(path)


@pytest.mark.parametrize("name", ["eeg.edf", "eeg.vhdr", "eeg.fif"])
def test_a_file_that_is_cut_short(tmp_path, name):
    read_eeg(write_brainvision(tmp_path)).save(tmp_path / "eeg.fif", verbose="error")
    write_edf(tmp_path / "eeg.edf")
    samples = tmp_path / name.replace(".vhdr", ".eeg")
    samples.write_bytes(samples.read_bytes()[: samples.stat().st_size // 2])
    with pytest.raises(PollexError, match=r"cut short|whole EEG recording"):
        read_eeg(tmp_path / name)


@pytest.mark.parametrize("suffix", [".edf", ".bdf", ".vhdr", ".fif", ".set", ".xyz"])
@pytest.mark.parametrize("content", [b"", b"not a recording\n" * 40])
def test_empty_and_wrong_kind_files(tmp_path, suffix, content):
    path = tmp_path / f"eeg{suffix}"
    path.write_bytes(content)
    with pytest.raises(PollexError, match=path.name):
        read_eeg(path)


def test_real_files_have_no_pause(real):
    for name in ("S001R03.edf", "test.bdf", "test.vhdr", "pd_data2-raw.fif"):
        assert not len(pauses_s(read_eeg(real / "eeg" / name)))
