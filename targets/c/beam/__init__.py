"""C for rules over time that keep only their likeliest states."""
