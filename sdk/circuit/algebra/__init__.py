"""From circuits to tapes: folding constants, sharing work, and taking derivatives."""
