"""The report's section on the trials: their counts, kinematics and speeds."""

from collections.abc import Iterable, Mapping

import pandas as pd

from pollex.motion.trials import move_names
from pollex.report.metrics import Metrics
from pollex.report.parts import Part, Section, Table
from pollex.report.results import SubjectResults
from pollex.report.speed import speed_chart
from pollex.report.style import fixed


def trial_section(subject: SubjectResults, metrics: Metrics) -> Section:
    trials = metrics["trials"]
    counts = {name: run["trials"] for name, run in metrics["runs"].items()}
    content: list[Part] = [status_table("Run", counts)]
    if trials["corrected"]:
        content.append(f"Trials changed by corrections.csv: {trials['corrected']}.")
    moves = [
        {"Move": move["move"], **kinematics(move["trials"], move)} for move in trials["by_move"]
    ]
    if moves:
        moves.append({"Move": "all", **kinematics(trials["by_status"]["ok"], trials["median"])})
        content.append(Table("The ok trials by move, with their medians.", pd.DataFrame(moves)))
    else:
        content.append("No trial is ok.")
    if not all(run.motion.track.scaled for run in subject.runs):
        content.append("A run with one camera, or with no calibration, gives no millimetres.")
    elif alone := (subject.trials["views"] == 1).sum():
        content.append(f"Moves that only one camera saw whole, and so lack millimetres: {alone}.")
    return Section("Trials", [*content, speed_chart(subject)])


def status_table(heading: str, counts: Mapping[str, Mapping[str, int]]) -> Table:
    """A row for each run or subject, and their sum."""
    table = pd.DataFrame.from_dict(counts, orient="index")
    table.insert(0, "Pulses", table.sum(axis=1))
    if len(table) > 1:
        table = pd.concat([table, table.sum().to_frame("all").T])
    return Table(
        "Trials by status. Only ok trials become epochs.", table.reset_index(names=heading)
    )


def possible_moves(names: Iterable[str]) -> list[str]:
    return list(move_names(list(names)).values())


def kinematics(count: int, medians: Metrics) -> dict[str, object]:
    return {
        "Trials": count,
        "Reaction (s)": fixed(medians["reaction_s"], 3),
        "Duration (s)": fixed(medians["duration_s"], 3),
        "Amplitude (mm)": fixed(medians["amplitude_mm"], 1),
        "Path (mm)": fixed(medians["path_mm"], 1),
        "Peak speed (mm/s)": fixed(medians["peak_speed_mm_s"], 0),
    }
