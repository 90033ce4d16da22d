"""Stochastic answer set programs: reading, grounding, compiling, querying and learning."""
