"""Number formats for devices: range analysis, error bounds, and bit-exact models of the C."""
