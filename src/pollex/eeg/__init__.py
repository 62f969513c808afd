"""Reading, cleaning, epochs and analyses, as plain functions on MNE's objects."""
