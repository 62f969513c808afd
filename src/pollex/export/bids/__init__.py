"""EEG, events and motion as a BIDS dataset."""
