"""Bayesian networks: reading BIF, and compiling them to deterministic circuits."""
