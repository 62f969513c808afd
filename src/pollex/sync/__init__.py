"""From trains and tracks to clock maps. Only here does a field get its final time."""
