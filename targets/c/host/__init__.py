"""The `host` board: the portable C, compiled for this computer and called in this process."""
