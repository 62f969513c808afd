"""From a container to fields, with the times that the file gives."""

from pollex.video.fields import Field, field_pictures, read_fields, timed_fields
from pollex.video.recording import open_video

__all__ = ["Field", "field_pictures", "open_video", "read_fields", "timed_fields"]
