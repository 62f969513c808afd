import mne
import numpy as np
import pytest

from pollex.config.eeg import CleaningSettings
from pollex.eeg.channels import identify_channels
from pollex.eeg.read import read_eeg
from pollex.eeg.scalp import find_sites, neighbours, scalp_of, standard_directions
from pollex.errors import PollexError


def identify(names, **settings):
    return identify_channels(mne.create_info(names, 100, "eeg"), CleaningSettings(**settings))


def scalp(channels):
    info = mne.create_info(channels.named("eeg"), 100, "eeg")
    info.set_montage(mne.channels.make_dig_montage(channels.positions_m, coord_frame="head"))
    return scalp_of(info)


def test_names_are_read_as_amplifiers_spell_them():
    channels = identify(
        ["FP1", "C3..", "EEG C4-A1", "T3", "EEG Pz-REF", "Ch7", "M1", "hEOG", "EMG 2", "EKG", "T7"]
    )
    assert channels.named("eeg") == ["Fp1", "C3", "C4", "T7", "Pz"]
    assert channels.named("misc") == ["Ch7", "M1", "T7 (2)"]
    assert [channels.named(kind) for kind in ("eog", "emg", "ecg")] == [
        ["hEOG"],
        ["EMG 2"],
        ["EKG"],
    ]


def test_a_shared_reference_is_no_part_of_the_name_but_a_bipolar_pair_is():
    assert identify(["C3-Cz", "C4-Cz", "T5-Cz"]).named("eeg") == ["C3", "C4", "P7"]
    bipolar = identify(["Fp1-F7", "F7-T3", "T3-T5", "T5-O1"])
    assert len(bipolar.named("eeg")) == 4
    assert not bipolar.positions_m and not bipolar.step.done


def bundles(count):
    return [f"{'ABCD'[n // 32]}{n % 32 + 1}" for n in range(count)]


def test_biosemi_bundles_are_not_taken_for_the_10_20_system():
    head = scalp(identify(bundles(128)))
    assert find_sites(head, ["C3", "Cz", "C4"]) == ("D19", "A1", "B22")  # by BioSemi's cap map
    assert identify(bundles(64)).named("eeg")[12] == "C3"  # A13
    assert not identify(bundles(100)).positions_m


def test_a_geodesic_net_is_found_by_its_numbers():
    head = scalp(identify([f"E{n}" for n in range(1, 129)]))
    assert head.directions[head.channels.index("E36")] @ standard_directions()["C3"] > 0.97


def test_settings_name_and_type_what_the_file_does_not():
    channels = identify(
        ["1", "2", "3", "4"],
        rename_channels={"1": "C3", "2": "Cz", "3": "C4"},
        channel_types={"4": "eog"},
    )
    assert list(channels.positions_m) == ["C3", "Cz", "C4"]
    assert channels.named("eog") == ["4"]
    with pytest.raises(PollexError, match="names 'C5', but the channels are C3, C4"):
        identify(["C3", "C4"], channel_types={"C5": "eog"})
    with pytest.raises(PollexError, match="MNE has no '1020'"):
        identify(["C3", "C4"], montage="1020")


def test_neighbours_are_near_and_leave_no_channel_alone(simulated):
    head = scalp(identify(simulated(1)[0].ch_names))
    pairs = {frozenset(np.array(head.channels)[pair]) for pair in neighbours(head)}
    assert {frozenset(("C3", other)) for other in ("Cz", "T7", "F3", "P3")} <= pairs
    assert frozenset(("C3", "C4")) not in pairs and frozenset(("T7", "T8")) not in pairs
    assert set().union(*pairs) == set(head.channels)


def test_a_real_biosemi_file(real):
    channels = identify_channels(read_eeg(real / "eeg/test.bdf").info, CleaningSettings())
    assert len(channels.positions_m) == 64
    assert channels.named("eog") == ["REOG", "LEOG", "IEOG"]
    assert channels.named("misc") == ["EXG1", "EXG5", "M2", "M1", "EXG8", "Status"]
