"""The Snakefiles that release 0.1 made import the workflow from here."""

from pollex.workflow import WORKFLOW

__all__ = ["WORKFLOW"]
