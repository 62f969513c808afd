import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pollex import work
from pollex.arrays import Floats, Names, Table
from pollex.findings import Finding


@dataclass(frozen=True)
class Result:
    spans_s: Floats
    names: Names
    clocks: Table
    findings: tuple[Finding, ...]
    count: int
    margin: Floats | None = None
    error_mm: float = float("nan")


def test_a_dataclass_comes_back_from_json_with_its_shapes_and_gaps(tmp_path):
    clocks = pd.DataFrame(
        {"recorder": ["α", None], "offset_s": [0.1, np.nan], "pulses": pd.array([3, None], "Int64")}
    )
    findings = (Finding("gap", "A→C", np.float32(1.5)),)
    result = Result(np.empty((0, 2)), np.array(["up", "left"]), clocks, findings, np.int64(3))
    work.write_json(tmp_path / "a.json", result)
    back = work.read_json(tmp_path / "a.json", Result)
    assert back.spans_s.shape == (0, 2)
    assert (list(back.names), back.findings, back.count) == (["up", "left"], findings, 3)
    assert back.margin is None and np.isnan(back.error_mm)
    pd.testing.assert_frame_equal(back.clocks, clocks)
    assert "Result" not in (tmp_path / "a.json").read_text(encoding="utf-8")


def test_tables_are_ordinary_parquet(tmp_path):
    x_px = np.arange(18.0).reshape(9, 2)[:, 1]
    columns = {"x_px": x_px, "seen": x_px > 6, "field": np.arange(9), "at": np.array(["A"] * 9)}
    for table in (columns, pd.DataFrame(columns)):
        work.write_table(tmp_path / "a.parquet", table)
        for read in (work.read_table, pd.read_parquet):
            pd.testing.assert_frame_equal(read(tmp_path / "a.parquet"), pd.DataFrame(columns))


def test_numbers_are_written_without_pandas(tmp_path):
    script = (
        "import sys; from pollex import work; work.write_table(sys.argv[1], {'x': [1.0]});"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.parquet"], check=True)
