"""DV read in place: only the bytes that are asked for are touched, and few are decoded."""
