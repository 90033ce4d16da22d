"""What `sdk quantize` knows of a network and its operators do not say, kept in the file itself."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal, TypeAlias

from numpy.typing import NDArray
from pydantic import Field, model_validator

from tinynesy.sdk.support.documents import Section, validate
from tinynesy.sdk.support.errors import InputError

NAME = "tinynesy"
"""Of the entry among a TFLite file's metadata. It holds JSON."""
FORMAT_VERSION = 1

Axis: TypeAlias = Literal[
    "batch", "channels", "height", "width", "length", "time", "features", "values"
]
"""`values` is an axis of which the graph says nothing."""


class InputLayout(Section):
    """How an input's tensor lies, relative to the input of the model that it was made from."""

    name: str
    """The original's name for it."""
    axes: tuple[Axis, ...]
    """What each axis of the tensor is."""
    order: tuple[int, ...]
    """The tensor is `original.transpose(order)`."""

    @model_validator(mode="after")
    def _is_permutation(self) -> InputLayout:
        if sorted(self.order) != list(range(len(self.axes))):
            raise ValueError("'order' must list each axis once")
        return self

    def original(self, samples: NDArray[Any]) -> NDArray[Any]:
        """Return `[sample, *shape]` as the original takes it, given it as the tensor does."""
        return samples.transpose(0, *(1 + self.order.index(n) for n in range(len(self.order))))


class Metadata(Section):
    format_version: int = FORMAT_VERSION
    inputs: tuple[InputLayout, ...] = ()
    """One for each input of a model from ONNX."""
    mean: tuple[float, ...] | None = Field(default=None, min_length=1)
    std: tuple[Annotated[float, Field(gt=0)], ...] | None = Field(default=None, min_length=1)
    """The network was calibrated on `(value - mean) / std`."""
    training_prior: tuple[Annotated[float, Field(gt=0, lt=1)], ...] | None = None
    """The share of each class of the first output in the training data, as estimated."""


def parse_metadata(entry: bytes | None, source: str) -> Metadata:
    try:
        content = dict(json.loads(entry or b"{}"))
        newer = content.get("format_version", 1) > FORMAT_VERSION
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{source} has damaged metadata", hint="quantise it again") from None
    if newer:
        raise InputError(f"{source} was quantised by a later tinynesy", hint="upgrade tinynesy")
    return validate(Metadata, content, f"the metadata of {source}")
