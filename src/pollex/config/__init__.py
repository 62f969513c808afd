"""Settings as frozen, typed objects: one module for each stage's section."""
