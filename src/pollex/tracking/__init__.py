"""From fields to a few marker candidates and the lamp's level."""
