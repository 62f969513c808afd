"""Put a run's cameras and EEG files on one clock. `docs/clocks.md` leads through the modules."""

from pollex.sync.match import match_times
from pollex.sync.run import synchronise
from pollex.sync.timeline import Timeline, compare_runs

__all__ = ["Timeline", "compare_runs", "match_times", "synchronise"]
