"""A simulated lab: the demo's data and the tests' ground truth."""
