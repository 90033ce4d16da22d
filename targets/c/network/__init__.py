"""Networks as C: the portable kernels, and the emitter that every C target shares."""
