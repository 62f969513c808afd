"""One function for each rule: read, call the core, write."""
