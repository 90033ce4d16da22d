"""Probabilistic circuits: the type, its queries, learning, import and number formats."""
