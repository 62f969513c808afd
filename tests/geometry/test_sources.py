from pathlib import Path

import pytest
from pydantic import ValidationError

from pollex.config.calibration import CalibrationSettings
from pollex.errors import PollexError
from pollex.geometry.sources import identify_calibration

SETTINGS = CalibrationSettings(board={"corners": (9, 6), "square_mm": 10})


def identify(names, cameras=("cam1", "cam2"), settings=SETTINGS):
    cameras = {f"cam{n}": pattern for n, pattern in enumerate(cameras, 1)}
    return identify_calibration([Path("calibration", n) for n in names.split()], cameras, settings)


def names_in(source):
    return [[path.name for path in group] for group in source.files.values()]


def test_videos_in_parts_among_other_files():
    source = identify("cam2.AVI cam1-002.dv cam1-001.dv ._cam2.AVI board.pdf setup.jpg")
    assert source.kind == "videos"
    assert names_in(source) == [["cam1-001.dv", "cam1-002.dv"], ["cam2.AVI"]]


def test_stills_by_folder_or_by_name():
    source = identify("Cam1/10.png Cam1/2.PNG Cam1/._2.PNG cam2/b.jpg cam2/a.jpg", ("A*", "B*"))
    assert names_in(source) == [["2.PNG", "10.png"], ["a.jpg", "b.jpg"]]
    source = identify("left01.jpg left02.jpg right_1.jpg right_2.jpg", ("left", "right"))
    assert names_in(source) == [["left01.jpg", "left02.jpg"], ["right_1.jpg", "right_2.jpg"]]
    assert source.describe() == "2 + 2 pictures of the board"


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("cam1.avi", "no videos of the board from the camera 'cam2'"),
        ("cam1.avi cam2.avi cam1/1.png cam1/2.png", "two calibrations"),
        ("cam1.avi cam1.mov cam2.avi", "could each be"),
        ("board.pdf", r"No calibration was recognised \(found: board.pdf\)"),
        (" ".join(f"cam{1 + n % 2}/{n}.png" for n in range(700)), "the limit"),
    ],
    ids=["one camera", "two kinds", "two videos", "nothing", "too many"],
)
def test_what_is_unclear_stops(names, cause):
    with pytest.raises(PollexError, match=cause):
        identify(names)


def test_a_board_needs_its_size():
    with pytest.raises(PollexError, match="square_mm"):
        identify("cam1.dv cam2.dv", settings=CalibrationSettings(board={"corners": (9, 6)}))


@pytest.mark.parametrize(
    "board",
    [
        {"corners": (2, 6)},
        {"square_mm": 0.025},
        {"dictionary": "DICT_4X4_50"},
        {"dictionary": "DICT_4X5_50", "marker_mm": 5},
        {"dictionary": "DICT_4X4_50", "marker_mm": 12, "square_mm": 10},
    ],
)
def test_impossible_boards_are_refused(board):
    with pytest.raises(ValidationError):
        CalibrationSettings(board=board)
