"""Portable C99, shared by every target that has a processor, and the `host` board."""
