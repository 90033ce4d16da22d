"""The C API of a whole stack: one call that runs the networks, the wiring and the queries."""
