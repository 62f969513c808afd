"""The BIDS dataset: the subjects' finished folders, and the files that describe them all."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from pollex.export.bids import events
from pollex.export.bids.files import write_json, write_tsv
from pollex.export.bids.names import TASK
from pollex.export.run import SIMULATED

README = """\
After each flash of a lamp, the participant moved the thumb from one rest position to another of
their own choice. Two cameras filmed a marker on the thumb while EEG was recorded.

The EEG is as recorded: no filter, no new reference. The motion and the events were computed from
the video by pollex. The `corrected` column of the events marks trials that were changed afterwards.

An EEG and a motion recording with the same run (and acq) are a pair. The difference of their
acq_time in scans.tsv is exact, and both count seconds by the EEG's clock. A pause divides a run
into acq-part1, acq-part2 and so on. The dates are made up, and say nothing across pairs.
"""
PARTICIPANT_COLUMNS = {
    "source_subject": {"Description": "The subject's name in the results of pollex."},
    "moving_hand": {"Description": "The hand whose thumb moved: left or right."},
    "simulated": {"Description": "yes where the recordings are simulated, and otherwise no."},
}
SCAN_COLUMNS = {"source_run": {"Description": "The run's name in the results of pollex."}}
HIDDEN = shutil.ignore_patterns(".*")  # such as the workflow's timestamps


@dataclass(frozen=True)
class Participant:
    label: str
    hand: str
    simulated: bool


def write_dataset(
    root: Path, participants: Mapping[str, Participant], folders: Sequence[Path]
) -> None:
    """`folders` are those that `write_subject` filled, one for each participant."""
    root.mkdir(parents=True, exist_ok=True)
    for participant, folder in zip(participants.values(), folders, strict=True):
        shutil.copytree(
            folder, root / f"sub-{participant.label}", ignore=HIDDEN, copy_function=_link
        )
    rows = [
        [f"sub-{p.label}", name, p.hand, "yes" if p.simulated else "no"]
        for name, p in participants.items()
    ]
    table = pd.DataFrame(rows, columns=["participant_id", *PARTICIPANT_COLUMNS])
    write_tsv(root / "participants.tsv", table)
    write_json(root / "participants.json", PARTICIPANT_COLUMNS)
    write_json(root / "scans.json", SCAN_COLUMNS)
    write_json(root / f"task-{TASK}_events.json", events.SIDECAR)

    simulated = [f"sub-{p.label}" for p in participants.values() if p.simulated]
    warning = f"{', '.join(simulated)}: {SIMULATED}\n\n" if simulated else ""
    (root / "README").write_text(warning + README, encoding="utf-8")
    write_json(
        root / "dataset_description.json",
        {
            "Name": "Thumb moves and EEG" + (" (simulated)" if simulated else ""),
            "BIDSVersion": "1.10.0",
            "DatasetType": "raw",
            "GeneratedBy": [{"Name": "pollex", "Version": version("pollex")}],
        },
    )


def _link(source: str, target: str) -> None:
    """The samples are large and nobody edits them, so the disk need hold them only once."""
    if source.endswith(".eeg"):
        with suppress(OSError):  # not every file system has hard links
            os.link(source, target)
            return
    shutil.copyfile(source, target)
