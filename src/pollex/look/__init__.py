"""`pollex look`: what the cameras, the lamp and the trigger give, before any calibration."""

from pollex.look.checks import Verdict
from pollex.look.page import write_look

__all__ = ["Verdict", "write_look"]
