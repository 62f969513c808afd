"""C3D and TRC, read back by readers that did not write them, and the choice of frame."""

from dataclasses import astuple, replace

import c3d
import numpy as np
import pandas as pd
import pytest

from pollex.errors import PollexError
from pollex.export.paths import write_paths
from pollex.export.runs import in_frame
from pollex.geometry.camera import Pose
from pollex.motion.results import (
    Track,
)
from pollex.simulate.scenario import Scenario

NAMED = Scenario(
    positions_mm={"=1+1": (-21, 9, -3), "<script>": (1, -15, 6), "né" * 90: (22, 7, -4)},
    odd_trials={4: "no_move"},
)


def export(tmp_path, kind, frame="calibration", simulated=False, **runs):
    named = [
        replace(getattr(run, "run", run), name=name, simulated=simulated)
        for name, run in runs.items()
    ]
    folder = tmp_path / "é x"
    write_paths(folder, in_frame(named, frame), kind)
    return folder


def read_c3d(path):
    with path.open("rb") as file:
        reader = c3d.Reader(file)
        _, points, analog = map(np.array, zip(*reader.read_frames(), strict=True))
    xyz_mm = np.where(points[:, 0, 3:4] < 0, np.nan, points[:, 0, :3])
    start_s = reader.get("POLLEX:START_S").float_value
    events = pd.DataFrame(
        {
            "time_s": start_s + reader.get("EVENT:TIMES").float_array @ [60, 1],
            "label": np.char.strip(reader.get("EVENT:LABELS").string_array.astype(str)),
            "text": np.char.strip(reader.get("EVENT:DESCRIPTIONS").string_array.astype(str)),
        }
    )
    return reader, xyz_mm, analog[..., 0].T, events


def read_trc(path):
    return np.genfromtxt(path, delimiter="\t", skip_header=6)


@pytest.mark.filterwarnings("ignore::UserWarning:c3d")
def test_c3d_holds_the_path_its_gaps_and_the_trials(tmp_path, store):
    run = store(tmp_path / "work", NAMED)
    folder = export(tmp_path, "c3d", simulated=True, first=run)
    reader, xyz_mm, (filled, moving), events = read_c3d(folder / "first.c3d")

    np.testing.assert_allclose(xyz_mm, run.track.xyz_mm, atol=1e-5)
    assert np.array_equal(filled, run.track.filled)
    assert moving.sum() / 50 == pytest.approx(run.truth.moves["duration_s"].sum(), abs=0.06)
    assert list(reader.point_labels) == ["thumb"]
    assert (reader.point_rate, reader.get("POINT:UNITS").string_value) == (50, "mm")
    assert "Simulated" in reader.get("POLLEX:SIMULATED").string_value
    for label, column in (("Pulse", "pulse_s"), ("Onset", "onset_s")):
        found_s = events.loc[events["label"] == label, "time_s"]
        np.testing.assert_allclose(found_s, run.trials[column].dropna(), atol=1e-4)
    corrected = events[events["text"].str.contains("corrected")]
    assert corrected["text"].str.startswith("trial 2, ok, corrected (onset)").tolist() == [True] * 2


@pytest.mark.filterwarnings("ignore::UserWarning:c3d")
@pytest.mark.parametrize(("trials", "interval_s"), [(140, 3.0), (3, 660.0)])
def test_a_run_beyond_the_limits_of_c3d_loses_no_frame_or_event(
    tmp_path, store, trials, interval_s
):
    run = store(tmp_path / "work", replace(NAMED, trials=trials, interval_s=interval_s))
    parts = [read_c3d(path) for path in sorted(export(tmp_path, "c3d", long=run).glob("long/*"))]

    assert len(parts) == 2
    np.testing.assert_allclose(np.vstack([part[1] for part in parts]), run.track.xyz_mm, atol=1e-5)
    pulses = pd.concat(part[3] for part in parts).query("label == 'Pulse'")
    np.testing.assert_allclose(pulses["time_s"], run.trials["pulse_s"], atol=1e-4)


def test_trc_holds_the_path_and_its_gaps_and_the_table_marks_corrections(tmp_path, store):
    run = store(tmp_path / "work", NAMED)
    folder = export(tmp_path, "trc", simulated=True, first=run)
    title, keys, values = (folder / "first.trc").read_text().splitlines()[:3]
    header = dict(zip(keys.split("\t"), values.split("\t"), strict=True))
    rows = read_trc(folder / "first.trc")
    trials = pd.read_csv(folder / "first-trials.csv")

    assert "simulated" in title
    assert (header["DataRate"], header["Units"], header["NumFrames"]) == (
        "50",
        "mm",
        str(len(rows)),
    )
    np.testing.assert_allclose(rows[:, 1], run.track.time_s, atol=1e-5)
    np.testing.assert_allclose(rows[:, 2:], run.track.xyz_mm, atol=1e-5)
    assert trials["trial"][trials["corrected"].notna()].tolist() == [2]
    assert trials["reason"][1].startswith("'=1+1")


def test_opensim_opens_a_trc_with_a_gap(tmp_path, store, monkeypatch):
    monkeypatch.chdir(tmp_path)  # it writes a log wherever it is
    opensim = pytest.importorskip("opensim", reason="it is in the dependency group opensim")
    run = store(tmp_path / "work", Scenario())
    table = opensim.TimeSeriesTableVec3(str(export(tmp_path, "trc", first=run) / "first.trc"))
    assert table.getColumnLabels() == ("thumb",)
    flat = table.flatten()  # its matrix lives only as long as it does
    found_mm = flat.getMatrix().to_numpy()
    np.testing.assert_allclose(found_mm, run.track.xyz_mm, atol=1e-5)


@pytest.mark.parametrize("kind", ["c3d", "trc"])
def test_a_run_with_no_millimetres_gets_only_its_table(tmp_path, store, kind):
    run = store(tmp_path / "work", Scenario()).run
    flat = replace(
        run, track=replace(run.track, xyz_mm=run.track.xyz_mm * np.nan), calibration=None
    )
    folder = export(tmp_path, kind, "positions", **{"ses-1/a": run, "ses-2/a": flat})
    assert list(folder.rglob(f"*.{kind}")) == [folder / f"ses-1/a.{kind}"]
    assert (folder / "ses-2/a-trials.csv").exists()
    assert "ses-2/a has no" in (folder / "README.txt").read_text()


def test_the_boards_frame(tmp_path, store):
    quarter_turn = Pose(np.array([0, 0, np.pi / 2]), np.array([10.0, 20, 30]))
    run = store(tmp_path / "work", Scenario(), board_pose=quarter_turn)
    x, y, z = (run.track.xyz_mm - [10, 20, 30]).T
    found_mm = read_trc(export(tmp_path, "trc", "board", first=run) / "first.trc")[:, 2:]
    np.testing.assert_allclose(found_mm, np.column_stack([y, -x, z]), atol=1e-5)


def test_the_positions_frame_is_the_same_whatever_the_calibration(tmp_path, store):
    places_mm = {"A": (-20.0, -10, 0), "B": (0.0, 20, 0), "C": (20.0, -10, 0)}
    scenario = Scenario(positions_mm=places_mm, scatter_mm=0)
    first, moved = (store(tmp_path / name, scenario) for name in ("first", "moved"))
    elsewhere = Pose(np.array([2.0, -1, 0.5]), np.array([100.0, 0, 400]))
    track = replace(moved.track, xyz_mm=elsewhere.apply(moved.track.xyz_mm))
    moved = replace(moved.run, track=track)

    folder = export(tmp_path, "trc", "positions", first=first, moved=moved)

    for name in ("first.trc", "moved.trc"):
        np.testing.assert_allclose(read_trc(folder / name)[:, 2:], first.track.xyz_mm, atol=0.01)


@pytest.mark.parametrize(
    ("frame", "places_mm", "cause"),
    [
        ("board", Scenario().positions_mm, "not made from a board"),
        ("positions", {"A": (0, 0, 0), "B": (30, 0, 0)}, "only in A, B"),
        ("positions", {"A": (0, 0, 0), "B": (20, 1, 0), "C": (40, 0, 0)}, "one line"),
    ],
)
def test_a_frame_that_the_data_do_not_fix_is_refused(tmp_path, store, frame, places_mm, cause):
    run = store(tmp_path / "work", Scenario(positions_mm=places_mm, scatter_mm=0))
    with pytest.raises(PollexError, match=cause):
        export(tmp_path, "trc", frame, first=run)


@pytest.mark.filterwarnings("ignore::UserWarning:c3d")
def test_c3d_has_no_event_for_pulses_after_camera_1_stopped(tmp_path, store):
    run = store(tmp_path / "work", replace(NAMED, trials=140))
    track = Track(*(column[:1000] for column in astuple(run.track)[:4]))
    run = replace(run.run, track=track)
    _, _, _, events = read_c3d(export(tmp_path, "c3d", first=run) / "first.c3d")
    assert (events["label"] == "Pulse").sum() == (run.trials["pulse_s"] < 20).sum()
