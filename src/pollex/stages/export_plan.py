"""What the rules of the exports ask about a project."""

from typing import Any

from pollex.dataset.discovery import subject_names
from pollex.export.bids.names import subject_labels
from pollex.stages import paths
from pollex.stages.plan import Plan, Wildcards

RUN_FILES = {
    "calibration": paths.CALIBRATION,
    "timeline": paths.TIMELINE,
    "motion": paths.MOTION,
    "positions": paths.POSITIONS,
    "trials": paths.TRIALS,
}


class ExportPlan:
    """Methods that take `wildcards` are lookups, as in `Plan`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.in_bids = {name: s for name, s in plan.subjects.items() if s.settings.export.bids}
        # Among all subjects, so that a label does not depend on which of them are chosen.
        self._labels = subject_labels({*subject_names(plan.settings), *plan.subjects})

    def all_targets(self, _: Wildcards) -> list[str]:
        """Every export that is switched on."""
        targets = [self._plan.result(paths.BIDS)] if self.in_bids else []
        for name, subject in self._plan.subjects.items():
            on = subject.settings.export
            kinds = {"c3d": on.c3d, "trc": on.trc, "eeglab": on.eeglab and subject.has_eeg}
            targets += [
                self._plan.result(paths.EXPORT, subject=name, kind=kind)
                for kind, wanted in kinds.items()
                if wanted and not subject.problems
            ]
        return targets

    def run_files(self, wildcards: Wildcards) -> dict[str, dict[str, str]]:
        files = {key: self._plan.each_run(path)(wildcards) for key, path in RUN_FILES.items()}
        return {
            run: {key: files[key][index] for key in files}
            for index, run in enumerate(self._plan.run_names(wildcards))
        }

    def frame(self, wildcards: Wildcards) -> str:
        """Not the whole section: switching one format on must not rerun the others."""
        return self._plan.subject(wildcards).settings.export.frame

    def bids_label(self, wildcards: Wildcards) -> str:
        return self._labels[wildcards.subject]

    def bids_folders(self, _: Wildcards) -> list[str]:
        return self._plan.of_subjects(paths.BIDS_SUBJECT, self.in_bids)

    def participants(self) -> dict[str, dict[str, Any]]:
        return {
            name: {
                "label": self._labels[name],
                "hand": s.settings.hand or "n/a",
                "simulated": s.simulated,
            }
            for name, s in self.in_bids.items()
        }
