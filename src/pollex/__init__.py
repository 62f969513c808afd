"""From stereo video of a thumb and EEG to labelled epochs, statistics and reports."""
