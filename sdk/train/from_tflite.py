"""Float TFLite files to int8, by the two last steps of TensorFlow's converter.

They are the steps that a Keras model takes, so they know the same operators, and they need no
signature in the file. TensorFlow exports them under no public name.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.lite.python.convert import mlir_quantize
from tensorflow.lite.python.optimize import calibrator

from tinynesy.sdk.network.flatbuffer import parse
from tinynesy.sdk.train.float_model import Batches, FloatModel


def load_tflite(content: bytes) -> FloatModel:
    interpreter = tf.lite.Interpreter(model_content=content, experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def samples(batches: Batches) -> Iterator[list[NDArray[Any]]]:
        for row in zip(*batches, strict=True):
            yield [x.reshape(tensor["shape"]) for x, tensor in zip(row, inputs, strict=True)]

    def run(
        batches: Batches, wanted: Sequence[int] = tuple(y["index"] for y in outputs)
    ) -> Batches:
        results = []
        for sample in samples(batches):
            for tensor, values in zip(inputs, sample, strict=True):
                interpreter.set_tensor(tensor["index"], values)
            interpreter.invoke()
            results.append([interpreter.get_tensor(index) for index in wanted])
        return [np.stack(column) for column in zip(*results, strict=True)]

    def tensors(batches: Batches) -> dict[str, NDArray[Any]]:
        file = parse(content, "the float model")
        computed = [*file.inputs, *(n for operator in file.operators for n in operator.outputs)]
        wanted = [n for n in computed if file.tensors[n].type == "float32"]
        return {file.tensors[n].name: x for n, x in zip(wanted, run(batches, wanted), strict=True)}

    def to_int8(batches: Batches) -> bytes:
        measuring = calibrator.Calibrator(calibrator.add_intermediate_tensors(content))
        calibrated = measuring.calibrate(lambda: samples(batches))
        edges = {"input_data_type": tf.int8, "output_data_type": tf.int8}
        return bytes(mlir_quantize(calibrated, fully_quantize=True, **edges))

    shapes = {}
    for tensor in inputs:
        # The converter names an input after its signature and its slot: serving_default_NAME:0.
        name, shape = tensor["name"].removeprefix("serving_default_"), tensor["shape"].tolist()
        shapes[name.removesuffix(":0")] = shape[1:] if len(shape) > 1 and shape[0] == 1 else shape
    return FloatModel(shapes, run, to_int8, tensors)
