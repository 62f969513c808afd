"""From the 3-D track to rests, moves, trials and kinematics."""
