"""The BIDS dataset: the subjects' finished folders, and the files that describe them all."""

import csv
import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from pollex.config.export import ExportSettings
from pollex.errors import PollexError
from pollex.export.bids.names import TASK
from pollex.export.runs import SIMULATED
from pollex.privacy import is_personal
from pollex.text import as_text

README = """\
After each flash of a lamp, the participant moved the thumb from one rest position to another.
A marker on the thumb was filmed while EEG was recorded.

The EEG is as recorded: no filter, no new reference. The motion and the events were computed from
the video by pollex. The `corrected` column of the events marks trials that were changed afterwards.

An EEG and a motion recording with the same run (and acq) are a pair. The difference of their
acq_time in scans.tsv is exact, and both count seconds by the EEG's clock. A pause divides a run
into acq-part1, acq-part2 and so on. The dates are made up, and say nothing across pairs.
"""
HAND = {"Description": "The hand whose thumb moved: left or right; n/a if nobody stated it."}
SIMULATION = {"Description": "yes where the recordings are simulated, and otherwise no."}


@dataclass(frozen=True)
class Participant:
    """What the dataset needs to know of a subject, beside its folder."""

    label: str
    hand: str | None
    simulated: bool
    columns: dict[str, str]  # its row of the study's participants.tsv
    runs: dict[str, str]  # how each run's files begin, by its name in the results
    events: dict[str, dict[str, str]]  # the description of each column of its events


def write_dataset(
    root: Path, subjects: Mapping[str, tuple[Participant, Path]], settings: ExportSettings
) -> pd.DataFrame:
    """Put the dataset together, and return the key to its labels, which is no part of it.

    Parameters
    ----------
    subjects
        By name, what `write_subject` returned and the folder that it filled.
    """
    if not subjects:
        raise PollexError("No subject was finished, so there is no BIDS dataset.")
    people = {name: person for name, (person, _) in subjects.items()}
    for person, folder in subjects.values():
        shutil.copytree(folder, root / f"sub-{person.label}", copy_function=_link)
    table = pd.DataFrame(
        public_columns(pd.DataFrame([person.columns]), name).iloc[0].to_dict()
        | {"moving_hand": person.hand, "simulated": "yes" if person.simulated else "no"}
        for name, person in people.items()
    )
    table = table.drop(columns="hand", errors="ignore")  # BIDS would take it for handedness
    described = {key: {"Description": "From the study's table of participants."} for key in table}
    table.insert(0, "participant_id", [f"sub-{person.label}" for person in people.values()])
    write_tsv(root / "participants.tsv", table.sort_values("participant_id"))
    write_json(
        root / "participants.json", described | {"moving_hand": HAND, "simulated": SIMULATION}
    )
    write_json(root / "scans.json", {"moving_hand": HAND})
    events = {key: entry for person in people.values() for key, entry in person.events.items()}
    write_json(root / f"task-{TASK}_events.json", events)

    simulated = [f"sub-{person.label}" for person in people.values() if person.simulated]
    warning = f"{', '.join(simulated)}: {SIMULATED}\n\n" if simulated else ""
    (root / "README").write_text(warning + README, encoding="utf-8")
    description = {
        "Name": settings.name + (" (simulated)" if simulated else ""),
        "BIDSVersion": "1.10.0",
        "DatasetType": "raw",
        "License": settings.license,
        "Authors": settings.authors,
        "Acknowledgements": settings.acknowledgements,
        "Funding": settings.funding,
        "EthicsApprovals": settings.ethics_approvals,
        "GeneratedBy": [{"Name": "pollex", "Version": version("pollex")}],
    }
    write_json(root / "dataset_description.json", {k: v for k, v in description.items() if v})
    key = [(name, *run) for name, person in people.items() for run in person.runs.items()]
    return pd.DataFrame(key, columns=["subject", "run", "bids_name"])


def public_columns(table: pd.DataFrame, subject: str) -> pd.DataFrame:
    """A user's columns, less those that may identify someone by their heading or hold this name."""
    name = subject.casefold()

    def names_subject(column: pd.Series) -> bool:  # a code such as 1 is in any column of numbers
        texts = column.dropna().astype(str).str.casefold()
        return bool(re.search(r"[^\W\d_]{3}", name)) and texts.str.contains(name, regex=False).any()

    return table[[key for key in table if not is_personal(key) and not names_subject(table[key])]]


def write_tsv(path: Path, table: pd.DataFrame, *, header: bool = True) -> None:
    """Unknown cells are n/a, and no text can break its row or run in a spreadsheet."""
    table = table.round(6)
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].astype(object).map(_cell, na_action="ignore")
    path.parent.mkdir(parents=True, exist_ok=True)
    table.rename(columns=_cell).to_csv(
        path,
        sep="\t",
        na_rep="n/a",
        header=header,
        index=False,
        quoting=csv.QUOTE_NONE,
        quotechar=None,
        lineterminator="\n",
    )


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _cell(value: object) -> object:
    # Some readers take a double quotation mark to open a cell of several lines, and some do not.
    text = re.sub(r"[^\S ]", " ", str(value)).strip().replace('"', "'")
    return as_text(text) or None


def _link(source: str, target: str) -> None:
    """The samples are large and nobody edits them, so the disk need hold them only once."""
    if source.endswith(".eeg"):
        with suppress(OSError):  # not every file system has hard links
            os.link(source, target)
            return
    shutil.copyfile(source, target)
