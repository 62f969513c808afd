"""Tables laid out as DeepLabCut and SLEAP export them, of a path that is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pollex.errors import PollexError
from pollex.simulate.filming import film
from pollex.simulate.optics import aim
from pollex.simulate.scenario import CAMERA_1, TINY
from pollex.simulate.thumb import perform
from pollex.tracking import track_video
from pollex.tracking.keypoints import read_keypoints, with_keypoints
from pollex.tracking.scan import Scan, Scene
from pollex.video.source import field_index

FRAMES = 60
TIME_S = np.arange(2 * FRAMES) * 0.02 + 0.08 * (np.arange(2 * FRAMES) >= 100)  # two are dropped
TRUE_PX = np.column_stack([300 + 60 * np.sin(3 * TIME_S), 200 + 40 * TIME_S])
COMBED_PX = TRUE_PX.reshape(-1, 2, 2).mean(axis=1)


def scan():
    row = np.delete(np.arange(2 * FRAMES), [80, 81])  # one frame is damaged
    return Scan(
        name="cam1.dv",
        size_px=(720, 576),
        period_s=0.02,
        time_s=TIME_S[row],
        field_index=field_index(row // 2, 1 - row % 2),
        candidates_px=np.full((len(row), 2, 2), np.nan),
        looks=np.zeros((2, 2)),
        lamp=np.zeros(len(row)),
        breaks=np.empty(0, int),
        counts_frames=True,
        scene=Scene(
            np.zeros((1, 1), np.uint8), np.zeros(3), None, np.zeros((0, 3)), "bottom_first"
        ),
        findings=(),
    ), TRUE_PX[row]


def deeplabcut(path, xy_px, parts=("wrist", "Thumb_base", "Thumb_tip"), bodies=(), **options):
    levels = {"scorer": ["DLC_resnet50"], "individuals": bodies, "bodyparts": parts}
    levels = {name: values for name, values in levels.items() if values}
    levels["coords"] = ["x", "y", "likelihood"]
    columns = pd.MultiIndex.from_product(levels.values(), names=list(levels))
    table = pd.DataFrame(0.99, index=range(len(xy_px)), columns=columns)
    table.iloc[:, -3:-1] = xy_px
    table.iloc[10, -3:] = [5, 5, 0.1]
    table.to_csv(path, **options)


def sleap(path, xy_px, second_body=False):
    table = pd.DataFrame({"track": "track_0", "frame_idx": range(len(xy_px)), "instance.score": 1})
    table[["thumb.x", "thumb.y"]], table["thumb.score"] = xy_px, 0.4
    table.loc[30:, "track"] = "track_0" if second_body else "track_7"
    other = [table.assign(**{"track": "other", "thumb.x": 9})] * second_body
    pd.concat([table.drop(10), *other]).to_csv(path, index=False)


@pytest.mark.parametrize(
    ("write", "options", "keypoint"),
    [
        (deeplabcut, {}, None),
        (deeplabcut, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}, "thumb_tip"),
        (deeplabcut, {"bodies": ("left", "right")}, "right/Thumb_tip"),
        (sleap, {}, None),
        (sleap, {"second_body": True}, "track_0/thumb"),
    ],
)
def test_each_field_gets_the_position_at_its_own_time(tmp_path, write, options, keypoint):
    write(tmp_path / "cam1.csv", COMBED_PX, **options)
    video, true_px = scan()
    found_px = with_keypoints(video, tmp_path / "cam1.csv", FRAMES, keypoint).candidates_px[:, 0]
    assert np.flatnonzero(np.isnan(found_px[:, 0])).tolist() == [20, 21]
    assert np.nanmax(abs(found_px - true_px)) < 0.15  # the frame's own position is up to 1.8 off


def test_a_bare_thumb_is_tracked_by_its_table_and_the_lamp_by_the_video(tmp_path):
    scenario, rng = replace(TINY, trials=2, margin_s=1.0), np.random.default_rng(0)
    bare, action = replace(CAMERA_1, hidden_s=((0, 9),)), perform(scenario, rng)
    truth = film(tmp_path / "cam1.dv", scenario, bare, action, rng)
    true_px = aim(bare).project(action.position_mm(truth.time_s))
    deeplabcut(tmp_path / "cam1.csv", true_px.reshape(-1, 2, 2).mean(axis=1))
    found = track_video([tmp_path / "cam1.dv"], keypoints=tmp_path / "cam1.csv")
    assert np.nanmax(abs(found.candidates_px[:, 0] - true_px)) < 0.5
    assert np.abs(found.lamp - truth.lit).max() < 0.15
    assert [finding.kind for finding in found.findings] == ["keypoints"]


def test_a_table_of_a_deinterlaced_copy_has_a_row_for_each_field(tmp_path):
    deeplabcut(tmp_path / "cam1.csv", TRUE_PX)
    video, true_px = scan()
    found_px = with_keypoints(video, tmp_path / "cam1.csv", FRAMES).candidates_px[:, 0]
    assert np.nanmax(abs(found_px - true_px)) < 1e-9


@pytest.mark.parametrize(
    ("xy_px", "options", "message"),
    [
        (COMBED_PX[:-5], {}, "has 55 frames, but cam1.dv has 60"),
        (3 * COMBED_PX, {}, "within the picture"),
        (COMBED_PX, {"parts": ("a", "b")}, "has the keypoints a, b. Name the one"),
        (COMBED_PX, {"bodies": ("left", "right")}, "left/wrist"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(tmp_path, xy_px, options, message):
    deeplabcut(tmp_path / "cam1.csv", xy_px, **options)
    with pytest.raises(PollexError, match=message):
        with_keypoints(scan()[0], tmp_path / "cam1.csv", FRAMES)


@pytest.mark.parametrize(
    "text",
    [
        "scorer,a\n",
        "scorer,a,a\nbodyparts,b,b\ncoords,x,y\nimg1.png,1,2\n",
        "track,frame_idx\n,x\n",
        "frame_idx,node,x,y,track\n4,thumb,1,2,\n",
        "scorer\nbodyparts\ncoords\n0\n",
    ],
)
def test_a_broken_table_gets_a_message(tmp_path, text):
    (tmp_path / "cam1.csv").write_text(text)
    with pytest.raises(PollexError, match="is not a table as"):
        read_keypoints(tmp_path / "cam1.csv")
