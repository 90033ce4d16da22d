"""Knowing a float model by its content, and checking it before any converter sees it."""

from __future__ import annotations

import importlib.util
import zipfile
from pathlib import Path
from typing import Any

from tinynesy.sdk.network import limits
from tinynesy.sdk.network.flatbuffer import is_flatbuffer, parse
from tinynesy.sdk.network.reader import model_bytes
from tinynesy.sdk.network.schemes import ADVICE, scheme
from tinynesy.sdk.support.errors import InputError, ToolError
from tinynesy.sdk.support.files import check_file, read_bytes
from tinynesy.sdk.train.keras_file import MAX_KERAS_BYTES, check_keras_file

_EXPORT = "export it with torch.onnx.export, from the float model and one sample"


def read_float_model(path: Path) -> tuple[str, bytes]:
    """Return the usual suffix of a model's format, and the bytes to convert."""
    if not path.is_dir():
        check_file(path, MAX_KERAS_BYTES)
        with path.open("rb") as file:
            start = file.read(8)
        if _is_pytorch(path, start):
            raise InputError(
                f"{path} is a PyTorch file, and loading it would run code", hint=_EXPORT
            )
        if start.startswith(b"\x08") and not is_flatbuffer(start):  # ONNX's field `ir_version`
            for package in ("onnx", "onnxruntime"):
                require_package(package, "onnx")
            return ".onnx", check_onnx(path)
        require_package("TensorFlow", "train")
        if not start.startswith((b"PK", b"\x89HDF")) and is_flatbuffer(
            content := model_bytes(path)
        ):
            return ".tflite", check_tflite(content, str(path))
    return check_keras_file(path), path.read_bytes()


def require_package(name: str, extra: str) -> None:
    if importlib.util.find_spec(name.lower()) is None:
        raise ToolError(
            f"{name} is not installed; it is needed to quantise, though not to build",
            hint=f"pip install 'tinynesy[{extra}]'",
        )


def _is_pytorch(path: Path, start: bytes) -> bool:
    """torch.save writes a pickle, these days inside a zip."""
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith(".pkl") for name in archive.namelist())
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return start.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"))


def check_tflite(content: bytes, source: str) -> bytes:
    file = parse(content, source)
    if (kind := scheme(file)) != "float32":
        hint = ADVICE.get(kind, "it is int8 already, so `sdk build` takes it as it is")
        raise InputError(f"{source} is not a float32 model", hint=hint)
    if custom := sorted({op.name for op in file.operators if op.name.startswith("CUSTOM")}):
        hint = "convert the model with builtin operators only"
        raise InputError(f"{source} has operators that cannot be quantised", custom[:10], hint)
    for tensor in (file.tensors[index] for index in file.inputs):
        if (is_open := any(tensor.dynamic[1:])) or tensor.type != "float32":
            raise InputError(
                f"{source}: input {tensor.name!a} "
                + ("has an open dimension besides the batch" if is_open else "is not float32"),
                hint="export the model with float32 inputs of a fixed shape",
            )
    return content


def check_onnx(path: Path) -> bytes:
    """Return the model as one graph, with any weights that were in files beside it."""
    import onnx
    import onnx.inliner
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(read_bytes(path, limits.FILE_BYTES))
        # The library refuses a location outside the model's folder.
        onnx.load_external_data_for_model(model, str(path.absolute().parent))
        onnx.checker.check_model(model)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    except (DecodeError, onnx.checker.ValidationError, OSError, RuntimeError, ValueError) as error:
        cause = ascii(str(error).strip().partition("\n")[0][:200])[1:-1]
        raise InputError(f"{path} is not a whole ONNX model: {cause}", hint=_EXPORT) from None
    graph = model.graph
    if len(graph.node) > limits.OPERATORS:
        raise InputError(f"{path} has more than {limits.OPERATORS:,} operators, the limit")
    if refused := sorted({ascii(node.op_type) for node in graph.node if _is_refused(node)}):
        hint = f"{_EXPORT}; a quantised model must be in QDQ form"
        raise InputError(f"{path} has loops, or custom or integer operators", refused[:10], hint)
    weights = {tensor.name for tensor in graph.initializer}
    for tensor in (tensor for tensor in graph.input if tensor.name not in weights):
        kind = tensor.type.tensor_type
        if kind.elem_type != onnx.TensorProto.FLOAT or len(kind.shape.dim) < 2:
            raise InputError(
                f"{path}: input {tensor.name!a} is not a batch of float32", hint=_EXPORT
            )
    # Older exporters list the weights as inputs too.
    for tensor in [tensor for tensor in graph.input if tensor.name in weights]:
        graph.input.remove(tensor)
    model.ir_version = max(model.ir_version, 4)
    graph.ClearField("value_info")
    return bytes(model.SerializeToString())


def _is_refused(node: Any) -> bool:
    is_integer = node.op_type.startswith(("QLinear", "DynamicQ")) or node.op_type.endswith(
        "Integer"
    )
    return is_integer or node.domain not in ("", "ai.onnx") or node.op_type in ("Loop", "Scan")
