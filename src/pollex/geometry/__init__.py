"""The camera model, calibration and its files, and triangulation."""
