from pollex.geometry.camera import Pose, fit_pose, misfit_mm

__all__ = ["Pose", "fit_pose", "misfit_mm"]
