"""What each kind of float model offers to be quantised."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from tinynesy.sdk.data.pictures import Shape
from tinynesy.sdk.network.metadata import InputLayout

Batches: TypeAlias = Sequence[NDArray[Any]]
"""`[sample, ...]` for each input, or for each output."""


@dataclass(frozen=True)
class FloatModel:
    shapes: Mapping[str, Shape]
    """Each input's name, and the shape of one sample of it as the int8 network will take it."""
    run: Callable[[Batches], Batches]
    to_int8: Callable[[Batches], bytes]
    """Given the samples to calibrate on, a full-int8 TFLite file."""
    tensors: Callable[[Batches], Mapping[str, NDArray[Any]]]
    """After `to_int8`: each tensor's float values, by its name in that file."""
    layouts: tuple[InputLayout, ...] = ()
    """Where the inputs may lie otherwise than in the original."""
