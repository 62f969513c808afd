"""From a container to fields, with the times that the file gives."""
