"""The folder of cleaned continuous EEG."""

from pollex.eeg.record import read_cleaned

__all__ = ["read_cleaned"]
