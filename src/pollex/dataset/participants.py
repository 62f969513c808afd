"""participants.tsv: each subject's hand, group and whatever else the study records."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pollex.dataset import naming
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.privacy import is_personal
from pollex.text import folded

HANDS = {"right": "right", "r": "right", "left": "left", "l": "left", "": ""}


@dataclass(frozen=True)
class Participants:
    """The table, by the names of the subjects' folders."""

    path: Path | None
    rows: dict[str, dict[str, str]]  # every subject has every column; an unknown value is empty
    unlisted: list[str]

    def findings(self, subject: str) -> list[Finding]:
        if not self.path or subject not in self.unlisted:
            return []
        message = (
            f"{self.path.name} has no row for this subject, so its hand and group are not taken "
            f"from there. Add a row with the participant_id {subject}."
        )
        return [Finding("not_in_participants", message)]


def read_participants(files: Sequence[Path], subjects: Sequence[str]) -> Participants:
    """Read participants.tsv, or .csv, if the data folder has one.

    Parameters
    ----------
    files
        Those directly in the data folder.
    subjects
        The names of the subjects' folders. A row of someone who has no folder is ignored.
    """
    named = [path for path in files if naming.matches(path.name, "particip*")]
    tables = naming.with_suffix(named, naming.TABLE_SUFFIXES | naming.WORKBOOK_SUFFIXES)
    exact = [path for path in tables if naming.matches(path.name, "participants.*")]
    if tables and not exact:
        raise PollexError(f"{tables[0]} is not read. Name it participants.tsv, or move it away.")
    if not (path := naming.table_file(exact, "participants", "participants")):
        return Participants(None, {}, [])
    from pollex.tables import read_table, with_types  # pandas is slow to import

    table = read_table(path, ["participant_id"], others=True)
    table = table.rename(columns=lambda name: "hand" if folded(name) == "hand" else name)
    table = table.drop(columns=[name for name in table.columns[1:] if is_personal(name)])
    typed = with_types(table.drop(columns="participant_id"), path).astype(object).fillna("")
    table[typed.columns] = typed.map(lambda cell: cell if isinstance(cell, str) else f"{cell:.15g}")
    listed: dict[str, dict[str, str]] = {}
    for line, row in table.to_dict("index").items():
        where, name = f"{path.name}, line {line}", row.pop("participant_id")
        if not name or folded(name) in listed:
            fault = f"{name} has a second row" if name else "participant_id is empty"
            raise PollexError(f"{where}: {fault}. Give each subject one row.")
        if "hand" in row:
            if folded(row["hand"]) not in HANDS:
                raise PollexError(
                    f"{where}: hand is {row['hand']!r}. Give the hand that moved, left or right, "
                    "or n/a."
                )
            row["hand"] = HANDS[folded(row["hand"])]
        listed[folded(name)] = row

    rows, unlisted = {}, []
    for subject in subjects:
        # BIDS writes sub-01 where a folder may be 01, and the other way round.
        names = folded(subject), f"sub-{folded(subject)}", folded(subject).removeprefix("sub-")
        found = next((listed[name] for name in names if name in listed), None)
        rows[subject] = dict(found or dict.fromkeys(table.columns.drop("participant_id"), ""))
        if found is None:
            unlisted.append(subject)
    return Participants(path, rows, unlisted)
