"""Where the Snakefiles of release 0.1 look for the workflow."""
