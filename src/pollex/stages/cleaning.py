"""The EEG, cleaned while continuous and then cut."""

from pathlib import Path

from pollex.config.eeg import CleaningSettings
from pollex.eeg.epochs import list_files


def clean(*, eeg_files: dict[str, Path], cleaning: CleaningSettings, cleaned_dir: Path) -> None:
    from pollex.eeg.cleaning import clean_files  # scipy.signal, which `cut_clean` can spare

    clean_files(
        list_files({run: ([path], cleaning) for run, path in eeg_files.items()}), cleaned_dir
    )
