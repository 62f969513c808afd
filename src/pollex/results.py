"""A results folder as pandas' and MNE's objects. `pollex.load` is the way in."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
import yaml

from pollex import records
from pollex.config.loading import load_settings, nearest
from pollex.config.settings import Settings
from pollex.errors import PollexError
from pollex.privacy import public_settings

if TYPE_CHECKING:
    import mne

# Even where they look like numbers, as the subject 010 does.
TEXT_COLUMNS = (
    *("subject", "session", "run", "verdict", "status", "corrected", "reason", "eeg_file"),
    *("position", "from_position", "to_position", "move", "previous_move", "trigger"),
)


def load(results_dir: str | PathLike[str] = "results") -> "Study":
    """Open the results of the workflow. Each file is read when it is asked for.

    Parameters
    ----------
    results_dir
        The folder that holds report.html and a folder for each subject.

    Examples
    --------
    >>> study = pollex.load("results")
    >>> study["sub-01"].epochs("movement").average()
    """
    root = Path(results_dir).expanduser()
    if not (study := Study(root)) and not (root / "trials.csv").exists():
        demo = f" The demo's are in {root / 'demo'}." if (root / "demo").is_dir() else ""
        raise PollexError(f"{root} holds no finished subject. Run the workflow first.{demo}")
    return study


class Study(Mapping[str, "SubjectResults"]):
    """The finished subjects by name, and the tables of all of them."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each flash of each run: trials.csv."""
        return _read_csv(_fresh(self.root, "trials.csv"))

    @property
    def subjects(self) -> pd.DataFrame:
        """A row for each subject, with its verdict, counts and mean measures: subjects.csv."""
        return _read_csv(_fresh(self.root, "subjects.csv"))

    @property
    def single_trials(self) -> pd.DataFrame:
        """`trials` with the participants' columns and the EEG's measures: single_trials.csv."""
        return _read_csv(_fresh(self.root, "single_trials.csv"))

    @property
    def metrics(self) -> dict[str, Any]:
        """The group's effects, tests and methods: the dataset's metrics.json."""
        return _read_json(_fresh(self.root, "metrics.json"))

    @cached_property
    def _names(self) -> list[str]:
        """Not a backup of a subject's folder, nor one that the workflow last left out."""
        if (self.root / "trials.csv").exists():
            return list(self.trials["subject"].unique())
        files = sorted(self.root.glob("*/metrics.json"))
        return [f.parent.name for f in files if _read_json(f).get("subject") == f.parent.name]

    def __getitem__(self, name: str) -> "SubjectResults":
        if name not in self._names:
            raise KeyError(f"{self.root} has no finished subject {name}.{nearest(name, self)}")
        return SubjectResults(self.root, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<Study of {len(self)} subjects in {self.root}>"


class SubjectResults:
    """One subject's results. A run's name is "run-1" or, with sessions, "ses-1/run-1"."""

    def __init__(self, root: Path, name: str) -> None:
        self.root, self.name = root, name

    @property
    def metrics(self) -> dict[str, Any]:
        """Every figure of the report, with the verdicts: metrics.json."""
        return _read_json(self._file("metrics.json"))

    @property
    def runs(self) -> list[str]:
        """The names of the finished runs."""
        return list(self.metrics["runs"])

    @property
    def settings(self) -> Settings:
        """The settings that made these results. Those of single runs are under `overrides`."""
        return load_settings([self._file("config.yaml")])

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each flash, with `run` as the first column."""
        tables = {run: _read_csv(self._file(f"{run}/trials.csv")) for run in self.runs}
        return pd.concat(tables, names=["run", None]).reset_index("run").reset_index(drop=True)

    def positions(self, run: str) -> pd.DataFrame:
        """The marker's path and position, with a row for each field of the run."""
        return _read_csv(self._file(f"{self._known(run)}/positions.csv"))

    def epochs(
        self, lock: Literal["movement", "pulse", "emg"] = "movement", clean: bool = True
    ) -> "mne.Epochs":
        """The EEG of the trials, with their rows of `trials` as its metadata.

        Parameters
        ----------
        lock
            What happens at time 0: the move's onset, the flash, or the onset of the EMG.
        clean
            Whether to give the cleaned epochs, or the EEG as it was recorded.
        """
        import mne

        if lock not in ("movement", "pulse", "emg"):
            raise ValueError(f'lock must be "movement", "pulse" or "emg", not {lock!r}')
        return mne.read_epochs(self._file(f"{lock}{'-clean' * clean}-epo.fif"), verbose="error")

    def raw(self, run: str) -> "mne.io.Raw":
        """The cleaned continuous EEG of a run, on which its `eeg_` times count.

        Where a run has several EEG files, add the trial's `eeg_file`, as in "run-1/eeg-2.edf".
        """
        from pollex.eeg.record import read_cleaned

        raws, _ = read_cleaned(self._file("cleaned/cleaning.json").parent)
        if run not in raws:
            raise KeyError(f"{self.name} has no EEG for {run}. Choose from {', '.join(raws)}.")
        self._file(f"cleaned/{raws[run].filenames[0].name}")
        return raws[run].load_data(verbose="error")

    def ica(self, session: str | None = None) -> "mne.preprocessing.ICA | None":
        """The ICA, with the removed components in `exclude`; None if the cleaning made none.

        Parameters
        ----------
        session
            Needed only where the subject has several, each of which has its own.
        """
        from pollex.eeg.record import read_ica

        sessions = sorted({run.rpartition("/")[0] for run in self.runs})
        chosen = sessions[0] if session is None and len(sessions) == 1 else session
        if chosen not in sessions:
            raise KeyError(f"Name one of the sessions of {self.name}: {', '.join(sessions)}.")
        return read_ica(self._file("cleaned/cleaning.json").parent, chosen)

    def evoked(self, contrast: str = "all", lock: str = "movement") -> "dict[str, mne.Evoked]":
        """The average potential of each class, against the baseline before the flash.

        Parameters
        ----------
        contrast
            A name from `analysis.contrasts`, or "all" for the one average of all moves.
        lock
            "movement", with the flash's response taken out, or "pulse".
        """
        import mne

        return _classes(mne.read_evokeds(self._file(f"{lock}-ave.fif"), verbose="error"), contrast)

    def power(self, contrast: str = "all") -> "dict[str, mne.time_frequency.AverageTFR]":
        """The power of each class around the onset, as its change from the baseline in percent."""
        import mne

        powers = mne.time_frequency.read_tfrs(self._file("movement-tfr.h5"), verbose="error")
        return _classes(powers if isinstance(powers, list) else [powers], contrast)

    def _known(self, run: str) -> str:
        if run not in (runs := self.runs):
            raise KeyError(f"{self.name} has no finished run {run}. Choose from {', '.join(runs)}.")
        return run

    def _file(self, name: str) -> Path:
        return _fresh(self.root, f"{self.name}/{name}")

    def __repr__(self) -> str:
        return f"<Results of {self.name} in {self.root}>"


def write_settings(
    path: Path, subject: str, settings: dict[str, Any], by_run: Mapping[str, dict[str, Any]]
) -> None:
    """A subject's config.yaml: its settings, and under `overrides` those of runs that differ."""
    differing = {
        f"{subject}/{run}": {key: value for key, value in own.items() if value != settings[key]}
        for run, own in by_run.items()
        if own != settings
    }
    overrides = {place: public_settings(own) for place, own in differing.items()}
    content = public_settings(settings) | {"overrides": overrides}
    text = yaml.safe_dump(content, allow_unicode=True, sort_keys=False, default_flow_style=None)
    path.write_text(f"# The settings that made these results.\n{text}", encoding="utf-8")


def _classes(averages: list[Any], contrast: str) -> dict[str, Any]:
    """By class, those whose comment is `<contrast>/<class>`."""
    known = dict.fromkeys(each.comment.partition("/")[0] for each in averages)
    chosen = [x for x in averages if f"{x.comment}/".startswith(f"{contrast}/")]
    if not chosen:
        raise KeyError(f"There are no averages by {contrast}. Choose from {', '.join(known)}.")
    return {each.comment.removeprefix(f"{contrast}/"): each for each in chosen}


def _fresh(root: Path, name: str) -> Path:
    """The file, unless its record shows that it, or what it was made from, has changed."""
    path = root / name
    if not path.exists():
        raise PollexError(
            f"{path} does not exist. It is out of date, its job failed, or there is no EEG to "
            "make it from. Run the workflow, and read its summary."
        )
    folders = (folder.as_posix() for folder in Path(name).parents)
    for record in (r for f in folders for r in records.read_records(root, f.rstrip("."), 0)):
        if name in record.outputs and record.key:
            sources = {k: v for k, v in record.inputs.items() if (root / k).exists()}
            for other, known in {name: record.outputs[name], **sources}.items():
                if not records.confirm(root / other, known):
                    raise PollexError(
                        f"{root / other} has changed since the workflow made {name}. Run the "
                        "workflow again."
                    )
    return path


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


def _read_csv(path: Path) -> pd.DataFrame:
    """Only an empty cell is unknown, and text loses the ' that keeps it from being a formula."""
    table = pd.read_csv(
        path, dtype=dict.fromkeys(TEXT_COLUMNS, str), keep_default_na=False, na_values=[""]
    )
    for name in table.select_dtypes("str"):
        table[name] = table[name].str.replace(r"^'(\s*[=+\-@]|[\t\r])", r"\1", regex=True)
    return table
