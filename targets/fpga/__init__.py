"""PYNQ boards: the circuit as an accelerator in the fabric, and the rest as C on the ARM cores."""
