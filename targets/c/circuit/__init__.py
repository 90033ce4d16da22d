"""Portable C for one query on a circuit: tables, and the evaluators that read them."""
