"""Which files belong to which subject and run."""
