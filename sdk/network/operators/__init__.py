"""The TFLite operators, a family to a module. Importing the package registers them all."""

from tinynesy.sdk.network.operators import (
    activations,
    arithmetic,
    blocks,
    pooling,
    shapes,
    slices,
    weighted,
)

__all__ = ["activations", "arithmetic", "blocks", "pooling", "shapes", "slices", "weighted"]
