"""A TFLite file to a checked network, or to one error that lists every reason to refuse it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tinynesy.sdk.network import limits
from tinynesy.sdk.network.c_array import embedded_model
from tinynesy.sdk.network.flatbuffer import Operator, is_flatbuffer, parse
from tinynesy.sdk.network.graph import Network
from tinynesy.sdk.network.lowering import (
    EDGE_TYPES,
    INDICES,
    OPERATORS,
    REQUANTIZE,
    AlreadyRefused,
    Builder,
    Node,
    Refusal,
    as_tensor,
    check_shape,
    check_type,
    require,
)
from tinynesy.sdk.network.metadata import parse_metadata
from tinynesy.sdk.network.operators import shapes, variables
from tinynesy.sdk.network.schemes import ADVICE, scheme
from tinynesy.sdk.network.simplify import simplify
from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.support.files import read_bytes

_MOST_REASONS = 40


def read_tflite(path: Path) -> Network:
    return parse_tflite(model_bytes(path), str(path))


def model_bytes(path: Path) -> bytes:
    """Return the flatbuffer that a file is, or that it holds as a C array, whatever its name."""
    content = read_bytes(path, limits.FILE_BYTES)
    return content if is_flatbuffer(content) else embedded_model(content, str(path)) or content


def holds_model(path: Path) -> bool:
    small = path.is_file() and path.stat().st_size <= limits.FILE_BYTES
    return small and is_flatbuffer(model_bytes(path))


def parse_tflite(content: bytes, source: str = "the model") -> Network:
    """Return the network in a file's bytes. `source` names the file in messages."""
    builder, reasons = Builder(parse(content, source)), _Reasons()
    # A wild scale may overflow a float, and the result is then refused for not being finite.
    with np.errstate(all="ignore"):
        inputs = _lower_inputs(builder, reasons)
        for number, operator in enumerate(builder.file.operators):
            with reasons.about(operator.name, number):
                _lower(Node(builder, operator, number))
            # If it was refused, later operators are still checked, against what the file declares.
            for index in operator.outputs:
                builder.values.setdefault(index, replace(builder.file.tensors[index], data=None))
        outputs = _lower_outputs(builder, reasons, inputs)
    if reasons.places:
        if advice := ADVICE.get(scheme(builder.file)):
            reasons.hints = [advice, *(hint for hint in reasons.hints if hint != REQUANTIZE)]
        raise reasons.error(source)
    metadata = parse_metadata(builder.file.metadata, source)
    ranks = [len(builder.tensors[index].shape) for index in inputs]
    if metadata.inputs and [len(layout.axes) for layout in metadata.inputs] != ranks:
        raise InputError(f"{source} has the metadata of another model", hint="quantise it again")
    layers, carried = tuple(builder.layers.values()), tuple(builder.variables.values())
    return simplify(Network(tuple(builder.tensors), layers, inputs, outputs, carried, metadata))


def _lower(node: Node) -> None:
    require(
        not node.operator.name.startswith("CUSTOM"),
        "not supported",
        "convert the model with builtin operators only, not for an accelerator, and leave steps "
        "such as decoding boxes to your application",
    )
    require(
        node.operator.name in OPERATORS,
        "not supported",
        "docs/reference/networks.md lists the operators, and shows how to add one",
    )
    if node.operator.name not in variables.WITHOUT_OUTPUT:
        node.declared()
    if shapes.on_shapes(node):
        shapes.shape_arithmetic(node)
    else:
        OPERATORS[node.operator.name](node)
    undefined = [index for index in node.operator.outputs if index not in node.builder.values]
    require(not undefined, "it has too many outputs")


def _lower_inputs(builder: Builder, reasons: _Reasons) -> tuple[int, ...]:
    with reasons.about("the model"):
        require(builder.file.inputs and builder.file.outputs, "it has no inputs or no outputs")
    inputs = []
    for position, index in enumerate(builder.file.inputs):
        operand = replace(builder.file.tensors[index], data=None)
        with reasons.about(f"input {position}"):
            require(index not in builder.values, "it is listed twice")
            check_type(operand, EDGE_TYPES)
            require(
                not any(operand.dynamic[1:]),
                "a dimension other than the batch is left open",
                "give the model's input a fixed shape before converting it",
            )
            check_shape(operand.shape)
            inputs.append(builder.add_tensor(operand))
            operand = replace(operand, tensor=inputs[-1])
        builder.values[index] = operand
    return tuple(inputs)


def _lower_outputs(builder: Builder, reasons: _Reasons, inputs: tuple[int, ...]) -> tuple[int, ...]:
    """Give each output a tensor of its own, with the file's name and shape."""
    outputs: list[int] = []
    refused = bool(reasons.places)
    for position, index in enumerate(builder.file.outputs):
        with reasons.about(f"output {position}"):
            operand = builder.value(index)
            check_type(operand, (*EDGE_TYPES, *INDICES))
            if refused:
                continue
            require(operand.data is None, "it does not depend on the inputs")
            if operand.tensor in (*inputs, *outputs):
                node = Node(builder, Operator("COPY", (), (), {}), position)
                operand = replace(operand, tensor=node.copy(operand))
            assert operand.tensor is not None
            builder.tensors[operand.tensor] = as_tensor(operand)
            outputs.append(operand.tensor)
    return tuple(outputs)


@dataclass
class _Reasons:
    places: dict[str, list[tuple[str, int | None]]] = field(default_factory=dict)
    """By reason, the name and number of each operator that it applies to."""
    hints: list[str] = field(default_factory=list)

    @contextmanager
    def about(self, name: str, number: int | None = None) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            self.places.setdefault(refusal.reason, []).append((name, number))
            if refusal.hint and refusal.hint not in self.hints:
                self.hints.append(refusal.hint)
        except AlreadyRefused:
            assert self.places

    def error(self, source: str) -> InputError:
        lines = [f"{_listed(places)}: {reason}" for reason, places in self.places.items()]
        if len(lines) > _MOST_REASONS:
            lines[_MOST_REASONS:] = [f"and {len(lines) - _MOST_REASONS} more reasons"]
        hint = "; ".join(self.hints) or "convert the model again, for example with `sdk quantize`"
        return InputError(f"{source} cannot be compiled", lines, hint)


def _listed(places: list[tuple[str, int | None]]) -> str:
    counts, numbers = Counter(name for name, _ in places), dict(places)

    def place(name: str) -> str:
        if counts[name] > 1:
            return f"{name} ({counts[name]} times)"
        return name if numbers[name] is None else f"{name} (operator {numbers[name]})"

    return ", ".join(map(place, counts))
