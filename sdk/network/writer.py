"""Writing TFLite files: a whole one from plain values, or an existing one with our metadata."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite

from tinynesy.sdk.network.flatbuffer import SCHEMA_VERSION, Operand, Operator, Subgraph
from tinynesy.sdk.network.metadata import NAME, Metadata

_ALIGNMENT = 16
_OPTIONS = {
    "AVERAGE_POOL_2D": "Pool2D",
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "MAX_POOL_2D": "Pool2D",
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), "Reducer"),
}
"""The tables of options that are not named after their operator, as LeakyRelu's is."""
# Where the vtable of a Model lists its vectors of tables.
_CODES, _SUBGRAPHS, _BUFFERS, _METADATA, _SIGNATURES = 6, 8, 12, 16, 18


class TableWriter:
    """A flatbuffer under construction. Each method returns the offset of what it wrote."""

    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()

    def table(self, kind: str, **fields: Any) -> int:
        text = self.builder.CreateString
        fields = {name: text(x) if isinstance(x, str) else x for name, x in fields.items()}
        getattr(tflite, f"{kind}Start")(self.builder)
        for name, value in fields.items():
            if value is not None:
                getattr(tflite, f"{kind}Add{name}")(self.builder, value)
        return int(getattr(tflite, f"{kind}End")(self.builder))

    def numbers(self, values: Any, dtype: type[np.generic] = np.int32) -> int:
        return int(self.builder.CreateNumpyVector(np.array(values, dtype)))

    def tables(self, offsets: Sequence[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

    def aligned(self, content: bytes) -> int:
        self.builder.Prep(_ALIGNMENT, len(content))
        return int(self.builder.CreateByteVector(content))

    def buffer(self, content: bytes | None) -> int:
        return self.table("Buffer", Data=None if content is None else self.aligned(content))

    def model(self, **vectors: Sequence[int]) -> bytes:
        """Finish the file, given the tables of each of its vectors."""
        fields = {name: self.tables(offsets) for name, offsets in vectors.items()}
        self.builder.Finish(self.table("Model", Version=SCHEMA_VERSION, **fields), b"TFL3")
        return bytes(self.builder.Output())

    def operator_code(self, name: str) -> int:
        code = getattr(tflite.BuiltinOperator, name)
        return self.table("OperatorCode", DeprecatedBuiltinCode=min(code, 127), BuiltinCode=code)


def write_tflite(file: Subgraph) -> bytes:
    writer = TableWriter()
    buffers, tensors = [writer.buffer(None)], []
    for tensor in file.tensors:
        if tensor.data is not None:
            buffers.append(writer.buffer(tensor.data.tobytes()))
        tensors.append(_tensor(writer, tensor, 0 if tensor.data is None else len(buffers) - 1))
    names = sorted({operator.name for operator in file.operators})
    operators = [_operator(writer, each, names.index(each.name)) for each in file.operators]
    graph = writer.table(
        "SubGraph",
        Tensors=writer.tables(tensors),
        Operators=writer.tables(operators),
        Inputs=writer.numbers(file.inputs),
        Outputs=writer.numbers(file.outputs),
    )
    codes = [writer.operator_code(name) for name in names]
    return writer.model(OperatorCodes=codes, Subgraphs=[graph], Buffers=buffers)


def _tensor(writer: TableWriter, tensor: Operand, buffer: int) -> int:
    quantization = writer.table(
        "QuantizationParameters",
        Scale=writer.numbers(tensor.scales, np.float32),
        ZeroPoint=writer.numbers(tensor.zero_points, np.int64),
        QuantizedDimension=tensor.quantized_dimension,
    )
    return writer.table(
        "Tensor",
        Name=tensor.name,
        Shape=writer.numbers(tensor.shape),
        Type=getattr(tflite.TensorType, tensor.type.upper()),
        Buffer=buffer,
        Quantization=quantization,
    )


def _operator(writer: TableWriter, operator: Operator, code: int) -> int:
    kind = _OPTIONS.get(operator.name, operator.name.title().replace("_", "")) + "Options"
    options = {}
    if operator.options:
        options["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, kind)
        options["BuiltinOptions"] = writer.table(kind, **operator.options)
    inputs, outputs = writer.numbers(operator.inputs), writer.numbers(operator.outputs)
    return writer.table("Operator", OpcodeIndex=code, Inputs=inputs, Outputs=outputs, **options)


def with_metadata(content: bytes, metadata: Metadata) -> bytes:
    """Return a converter's file with our entry added to its metadata.

    A flatbuffer's offsets are relative and point forwards. So the old file is kept whole, behind a
    new root that lists its tables, and nothing is lost that our schema may be too old to know.
    """
    writer, model = TableWriter(), tflite.Model.GetRootAs(content, 0)._tab
    first_byte = writer.aligned(content) - 4  # A builder counts back from the end of the file.

    def listed(slot: int) -> list[int]:
        field = model.Offset(slot)
        count = model.VectorLen(field) if field else 0
        return [first_byte - model.Indirect(model.Vector(field) + 4 * n) for n in range(count)]

    buffers = [*listed(_BUFFERS), writer.buffer(metadata.model_dump_json().encode())]
    return writer.model(
        OperatorCodes=listed(_CODES),
        Subgraphs=listed(_SUBGRAPHS),
        Buffers=buffers,
        Metadata=[writer.table("Metadata", Name=NAME, Buffer=len(buffers) - 1), *listed(_METADATA)],
        SignatureDefs=listed(_SIGNATURES),
    )
