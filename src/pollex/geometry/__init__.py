"""Calibrating any number of cameras, and from their pixels to millimetres.

`calibrate.calibrate` turns files into a `Calibration`, `checks.check_calibration` tells whether it
belongs to a run, and `triangulate.triangulate` adds millimetres to a table of pixels.
"""
