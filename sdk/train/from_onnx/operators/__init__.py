"""The ONNX operators, a family to a module. Importing the package registers them all."""

from tinynesy.sdk.train.from_onnx.operators import elementwise, layers, moves, recurrent, statistics

__all__ = ["elementwise", "layers", "moves", "recurrent", "statistics"]
