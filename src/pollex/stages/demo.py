"""Simulate one subject of the demo."""

import logging
from pathlib import Path

from pollex.simulate.demo import DEMO_SCENARIOS
from pollex.simulate.subject import simulate_subject

log = logging.getLogger(__name__)


def simulate(*, subject: str, outputs_dir: Path) -> None:
    log.info("Simulating %s: these recordings are not real.", subject)
    simulate_subject(outputs_dir, DEMO_SCENARIOS[subject])
