from pollex.geometry.calibration import Calibration, Quality

__all__ = ["Calibration", "Quality"]
