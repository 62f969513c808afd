from dataclasses import replace

from pollex.simulate import board
from pollex.simulate.demo import DEMO_FILES, DEMO_SCENARIOS
from pollex.simulate.subject import simulate_subject


def test_the_demo_writes_just_the_files_that_the_workflow_expects(tmp_path, monkeypatch):
    monkeypatch.setattr(board, "HOLD_S", 0.01)
    monkeypatch.setattr(board, "TRANSIT_S", 0.01)
    for subject, scenario in DEMO_SCENARIOS.items():
        simulate_subject(tmp_path / subject, replace(scenario, trials=1, margin_s=1.0))
    written = [path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()]
    assert sorted(path.as_posix() for path in written) == sorted(DEMO_FILES)
