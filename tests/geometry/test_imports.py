import tomllib
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tomli_w
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pollex.errors import PollexError
from pollex.geometry.formats import write_toml
from tests.geometry.scenes import LENSES, THREE, THUMB_MM, calibrated, error_mm, seen_px

STRAIGHT = tuple(replace(lens, distortions=np.zeros(5)) for lens in LENSES)


def anipose(names=("cam1", "cam2"), lenses=LENSES, unit_mm=1.0):
    scaled = [replace(lens, translation_mm=lens.translation_mm / unit_mm) for lens in lenses]
    return {f"cam_{n}": lens.as_table(names[n]) for n, lens in enumerate(scaled)}


def opencv_entries():
    first, second = LENSES
    rotation = second.rotation @ first.rotation.T
    translation_cm = (second.translation_mm - rotation @ first.translation_mm)[:, None] / 10
    lenses = {"M1": first.matrix, "D1": first.distortions[None]}
    lenses |= {"M2": second.matrix, "D2": second.distortions[None]}
    return lenses, {"R": rotation, "T": translation_cm}


def dlt_text(lenses=STRAIGHT, origin="top_left", delimiter=","):
    flip = np.array([[1, 0, 0], [0, -1, 576], [0, 0, 1]]) if origin == "bottom_left" else np.eye(3)
    matrices = [flip @ c.matrix @ np.c_[c.rotation, c.translation_mm / 1000] for c in lenses]
    rows = np.array([(matrix / matrix[2, 3]).ravel()[:11] for matrix in matrices]).T
    return "\n".join(delimiter.join(map(str, row)) for row in rows)


@pytest.fixture
def imported(tmp_path):
    def read(name, text, **settings):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return calibrated([tmp_path / name], **settings).rig

    return read


def test_our_file_reads_back_exactly_whatever_the_unit_setting(imported, tmp_path):
    rig = imported("other.toml", tomli_w.dumps(anipose(unit_mm=25.4)), unit="inch")
    write_toml(rig, tmp_path / "out.toml")
    written = (tmp_path / "out.toml").read_text()
    again = imported("calibration.toml", written, unit="m")
    assert error_mm(again) < 1e-7
    write_toml(again, tmp_path / "out.toml")
    assert (tmp_path / "out.toml").read_text() == written
    tables = tomllib.loads(written)
    assert list(tables) == ["cam_0", "cam_1", "metadata"]
    assert list(tables["cam_1"]) == list(anipose()["cam_1"])


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_the_editor_and_the_order_of_tables_change_nothing(imported, line_end):
    tables = dict(reversed(anipose(("left", "right")).items()))
    text = "\ufeff" + tomli_w.dumps(tables).replace("\n", line_end).replace(" = ", "\xa0=\t")
    assert error_mm(imported("Calibration.TOML", text)) < 1e-7


def test_cameras_are_taken_by_name(imported):
    assert (
        error_mm(
            imported("calibration.toml", tomli_w.dumps(anipose(("cam2", "cam1"), LENSES[::-1])))
        )
        < 1e-7
    )


def test_two_cameras_are_chosen_among_more(tmp_path):
    path = tmp_path / "calibration.toml"
    path.write_text(tomli_w.dumps(anipose("ABC", (LENSES[1], STRAIGHT[0], LENSES[0]))))
    with pytest.raises(PollexError, match=r"A, B, C.*calibration\.cameras"):
        calibrated([path])
    assert error_mm(calibrated([path], cameras=("c", "A")).rig) < 1e-7


@pytest.mark.parametrize(
    ("names", "cameras", "taken"),
    [
        (("cam3", "cam1", "cam2"), None, (1, 2, 0)),
        ("ABC", None, (0, 1, 2)),
        ("ABC", ("C", "A", "B"), (2, 0, 1)),
        (("cam2", "cam1"), None, (1, 0)),
    ],
)
def test_three_cameras_are_taken_by_name_setting_or_order(imported, names, cameras, taken):
    text = tomli_w.dumps(anipose(names, THREE[: len(names)]))
    rig = imported("calibration.toml", text, patterns=("cam1", "cam2", "cam3"), cameras=cameras)
    assert rig.names == ["cam1", "cam2", "cam3"][: len(taken)]
    assert error_mm(rig, [THREE[index] for index in taken]) < 1e-7


@pytest.mark.parametrize(
    ("name", "unit", "cause"),
    [
        ("Calib.toml", None, r"calibration\.unit to mm"),
        ("calibration.toml", None, "mm apart, which is not plausible"),
        ("Calib.toml", "cm", "mm apart, which is not plausible"),
    ],
)
def test_metres_are_never_guessed(imported, name, unit, cause):
    with pytest.raises(PollexError, match=cause):
        imported(name, tomli_w.dumps(anipose(unit_mm=1000)), unit=unit)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("matrix", LENSES[0].matrix.T.tolist()),
        ("rotation", [[1, 0, 0], [0, 1, 0], [0, 0, -1]]),
        ("translation", [0, float("nan"), 1]),
        ("translation", "null"),
        ("distortions", [0.1]),
        ("size", [720, 0]),
        ("fisheye", True),
    ],
)
def test_an_impossible_entry_is_named(imported, key, value):
    tables = anipose()
    tables["cam_1"][key] = value
    with pytest.raises(PollexError, match=rf"table \[cam_1\].*{key}"):
        imported("calibration.toml", tomli_w.dumps(tables))


def test_opencvs_own_files(tmp_path):
    paths = tmp_path / "intrinsics.yml", tmp_path / "extrinsics.yml"
    for path, entries in zip(paths, opencv_entries(), strict=True):
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
        for key, matrix in entries.items():
            storage.write(key, matrix)
        storage.release()
    assert error_mm(calibrated(paths, unit="cm").rig) < 1e-7
    with pytest.raises(PollexError, match="has no 'M1'"):
        calibrated(paths[1:], unit="cm")


def plain_yaml():
    lenses, pose = opencv_entries()
    names = "cameraMatrix1", "dist_left", "K2", "distCoeffs2", "R", "T"
    values = [matrix.tolist() for matrix in (lenses | pose).values()]
    return yaml.safe_dump({**dict(zip(names, values, strict=True)), "image_size": [640, 480]})


def test_opencvs_numbers_in_plain_yaml(imported):
    rig = imported("stereo.yaml", plain_yaml(), unit="cm")
    assert error_mm(rig) < 1e-7
    assert rig.cameras[1].size_px == (640, 480)


@pytest.mark.parametrize(
    "change",
    [
        {"dist_left": [[-0.03], [0.01], [0], [0]]},
        {"fisheye_model": 1},
        {"distortion_model": "equidistant"},
    ],
)
def test_opencvs_fisheye_is_not_read_as_a_pinhole(imported, change):
    with pytest.raises(PollexError, match="fisheye"):
        imported("stereo.yaml", yaml.safe_dump(yaml.safe_load(plain_yaml()) | change), unit="cm")


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
@pytest.mark.parametrize("origin", ["top_left", "bottom_left"])
def test_dlt_keeps_the_world_and_any_skew(imported, origin, delimiter):
    skewed = replace(STRAIGHT[1], matrix=STRAIGHT[1].matrix + np.diag([4, 0], 1))
    text = dlt_text((STRAIGHT[0], skewed), origin, delimiter)
    points_px = seen_px(THUMB_MM, STRAIGHT)
    points_px[1, :, 0] += 4 * (points_px[1, :, 1] - skewed.matrix[1, 2]) / skewed.matrix[1, 1]
    rig = imported("dltCoefs.csv", text, unit="m", dlt_origin=origin)
    np.testing.assert_allclose(rig.triangulate(points_px)[0], THUMB_MM, atol=1e-6)


@pytest.mark.parametrize(("origin", "cause"), [(None, "dlt_origin to"), ("bottom_left", "mirror")])
def test_dlt_with_no_origin_or_the_wrong_one_stops(imported, origin, cause):
    with pytest.raises(PollexError, match=cause):
        imported("dltCoefs.csv", dlt_text(), unit="m", dlt_origin=origin)


@pytest.mark.parametrize(
    ("suffix", "text"),
    [(".toml", tomli_w.dumps(anipose())), (".yml", plain_yaml()), (".csv", dlt_text())],
    ids=["toml", "yaml", "dlt"],
)
@given(st.floats(0, 1), st.integers(0, 30), st.text('0e-.,[]{}:=\n "&*x', max_size=4))
def test_a_damaged_file_gives_a_message_or_a_rig(tmp_path_factory, suffix, text, at, cut, junk):
    folder, start = tmp_path_factory.mktemp("damaged"), int(at * len(text))
    path = folder / f"calibration{suffix}"
    path.write_text(text[:start] + junk + text[start + cut :])
    unit = {".toml": "mm", ".yml": "cm", ".csv": "m"}[suffix]
    try:
        rig = calibrated([path], unit=unit, dlt_origin="top_left").rig
    except PollexError as error:
        assert path.name in str(error)
    else:
        assert np.isfinite(rig.baseline_mm)


def test_real_files_of_caliscope_and_pose2sim(real):
    folder = real / "charuco"
    sources = [folder / name for name in ("camera_array.toml", "charuco.toml", "timestamps.csv")]
    caliscope = calibrated(sources, unit="m", cameras=("0", "1")).rig
    tables = tomllib.loads(sources[0].read_text())["cameras"]
    centres_m = [np.array(tables[n]["translation"]) @ tables[n]["rotation"] for n in "01"]
    assert caliscope.baseline_mm == pytest.approx(1000 * np.linalg.norm(np.subtract(*centres_m)))
    sources = [folder / "pose2sim_calibration.toml"]
    pose2sim = calibrated(sources, unit="m", cameras=("cam_03", "cam_01")).rig
    assert pose2sim.cameras[0].translation_mm[2] == pytest.approx(4353.51487)
    assert pose2sim.cameras[1].size_px == (1088, 1920)
    assert len(calibrated(sources, ("a", "b", "c", "d"), unit="m").rig.cameras) == 4
