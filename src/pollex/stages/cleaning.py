"""The EEG, cleaned while continuous and then cut."""

from pathlib import Path

from pollex.config.eeg import CleaningSettings, EpochSettings, RejectionSettings
from pollex.eeg.read import read_eeg
from pollex.eeg.rejection import select_trials
from pollex.stages.cleaned import read_cleaned, write_cleaned
from pollex.stages.epochs import load_trials, save_epochs
from pollex.tables import write_table


def clean(*, eeg_files: dict[str, Path], cleaning: CleaningSettings, cleaned_dir: Path) -> None:
    from pollex.eeg.cleaning import clean_recordings  # scipy.signal, which `cut_clean` can spare

    runs_by_file: dict[Path, list[str]] = {}
    for run, path in eeg_files.items():
        runs_by_file.setdefault(path, []).append(run)
    names = {path: f"{path.name} of {', '.join(runs)}" for path, runs in runs_by_file.items()}
    raws, record = clean_recordings({names[path]: read_eeg(path) for path in names}, cleaning)
    write_cleaned(cleaned_dir, list(raws.values()), list(runs_by_file.values()), record)


def cut_clean(
    *,
    runs: list[str],
    cleaned_dir: Path,
    trials_files: list[Path],
    epochs: EpochSettings,
    rejection: RejectionSettings,
    movement_file: Path,
    pulse_file: Path,
    fates_file: Path,
) -> None:
    raws, _ = read_cleaned(cleaned_dir)
    trials = load_trials(runs, trials_files)
    fates = select_trials(raws, trials, epochs, rejection).fates
    save_epochs(raws, trials[fates["epoch"].notna()], epochs, movement_file, pulse_file)
    write_table(fates, fates_file)
