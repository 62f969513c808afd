"""From lamp levels and EEG triggers to pulse trains."""
