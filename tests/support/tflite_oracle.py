"""tflite-micro, the oracle that "bit-exact" refers to."""

import os
import re
import tempfile

import numpy as np
import tflite
from tflite_micro.python.tflite_micro import runtime

ARENA_BYTES = 4 << 20


def interpreter(model):
    return runtime.Interpreter.from_bytes(bytes(model), arena_size=ARENA_BYTES)


def arena_bytes(path):
    """Return tflite-micro's `total` arena and its `head`, which holds tensors and scratch."""
    # It reports only by printing from C++.
    with tempfile.TemporaryFile() as log:
        micro, stderr = interpreter(path.read_bytes()), os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            micro.print_allocations()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        return {
            k: int(n) for k, n in re.findall(r"Arena allocation (\w+) (\d+)", log.read().decode())
        }


def run_oracle(model, inputs, outputs=1):
    """Return each output as `[sample, *shape]`, given a model's bytes and each input's samples."""
    micro = interpreter(model)
    shapes = [micro.get_input_details(i)["shape"] for i in range(len(inputs))]
    results = []
    for sample in zip(*inputs, strict=True):
        for position, (values, shape) in enumerate(zip(sample, shapes, strict=True)):
            micro.set_input(np.ascontiguousarray(values).reshape(shape), position)
        micro.invoke()
        results.append([micro.get_output(i).copy() for i in range(outputs)])
    return [np.stack(column) for column in zip(*results, strict=True)]


def oracle_logits(model, inputs):
    """Return `[sample, logit]`: the real values that go into a model's last operator."""
    content = bytearray(model)
    graph = tflite.Model.GetRootAs(content).Subgraphs(0)
    graph.OutputsAsNumpy()[0] = source = graph.Operators(graph.OperatorsLength() - 1).Inputs(0)
    (stored,), quantized = run_oracle(content, inputs), graph.Tensors(source).Quantization()
    return (stored.reshape(len(stored), -1) - float(quantized.ZeroPoint(0))) * quantized.Scale(0)


def floored_odds(logits):
    """Each class's soft evidence against the best one's, as the manual gives it."""
    return np.maximum(np.exp(logits - logits.max(axis=-1, keepdims=True)), 2.0**-20)


def random_inputs(network, count, seed=0):
    """Return seeded samples of each of a network's inputs."""
    rng = np.random.default_rng(seed)

    def samples(tensor):
        shape = (count, *tensor.shape)
        if tensor.dtype == np.float32:
            return rng.normal(
                0, 10 ** rng.uniform(-0.5, 1.5, (count, *[1] * len(tensor.shape))), shape
            ).astype(np.float32)
        return rng.integers(0, 256, shape).astype(tensor.dtype)

    return [samples(network.tensors[index]) for index in network.inputs]


def assert_same(outputs, expected, note=""):
    for ours, theirs in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, note, strict=True)
