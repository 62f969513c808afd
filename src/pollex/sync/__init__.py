"""Put a run's cameras and EEG files on one clock. `docs/clocks.md` leads through the modules."""
