import pytest

from pollex.privacy import eeg_names, public_name, without_file_names


@pytest.mark.parametrize("name", ["cam1-002.dv", "eeg-2.fif.gz", "P01.bdf", "IMG_1234.JPG", "eeg*"])
def test_a_name_of_roles_and_short_numbers_stays(name):
    assert public_name(name) == name


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("Ann Müller left-2.dv", "* left-2.dv"),
        ("eeg_19610723.edf", "eeg_*.edf"),
        ("cam1 23.07.1961.avi", "cam1 *.avi"),
        ("Smith*", "*"),
    ],
)
def test_other_words_and_dates_are_hidden(name, public):
    assert public_name(name) == public


def test_a_message_loses_the_names_of_files_and_nothing_else():
    text = "thumb.vhdr needs thumb.eeg; the thumb moved. 123456.dv has 123456.5 s."
    hidden = without_file_names(text, ["a/thumb.vhdr", "a/123456.dv"])
    assert hidden == "*.vhdr needs *.eeg; the thumb moved. *.dv has 123456.5 s."


def test_eeg_files_stay_distinct_and_in_order():
    assert list(eeg_names(["eeg-2.edf", "eeg-3.edf"]).values()) == ["eeg-2.edf", "eeg-3.edf"]
    assert eeg_names(["Smith.fif.gz"]) == {"Smith.fif.gz": "eeg.fif.gz"}
    names = eeg_names(["Smith-10.edf", "Smith-9.edf"])
    assert names == {"Smith-9.edf": "eeg-1.edf", "Smith-10.edf": "eeg-2.edf"}
