"""From the marker's track to its moves, the thumb's positions, and trials."""
