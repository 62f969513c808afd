from pollex.geometry.camera import Camera
from pollex.geometry.triangulate import Rig as StereoRig

__all__ = ["Camera", "StereoRig"]
