import re

import numpy as np
import pytest

from tests.support.projects import write_files
from tests.support.tflite_builder import ModelBuilder
from tinynesy import InputError
from tinynesy.sdk.data.samples import read_samples
from tinynesy.sdk.network.metadata import InputLayout, Metadata
from tinynesy.sdk.network.writer import with_metadata
from tinynesy.sdk.stack.loading import load_stack

SERIES = InputLayout(name="x", axes=("batch", "length", "channels"), order=(0, 2, 1))


def read(folder, values, keys="", shape=(1, 4, 4), layout=None, scale=1 / 64, zero_point=10):
    m = ModelBuilder()
    content = m.build(m.dense(m.input(shape, scale=scale, zero_point=zero_point), 2))
    content = with_metadata(content, Metadata(inputs=(layout,))) if layout else content
    write_files(
        folder, {"nesy.toml": f'[networks.n]\nfile = "n.tflite"\n{keys}', "n.tflite": content}
    )
    np.savez(folder / "d.npz", images=values)
    return read_samples(load_stack(folder), folder / "d.npz")


def stored(*arguments, **keywords):
    return read(*arguments, **keywords).records["networks"]["n"]["input0"].astype(int)


@pytest.mark.parametrize(
    ("saved", "shape", "layout", "transposed"),
    [
        ((4, 4), (1, 4, 4), SERIES, True),
        ((4, 4), (1, 4, 4), None, False),
        ((2, 8), (1, 8, 2), SERIES, True),
        ((8, 2), (1, 8, 2), SERIES, False),
        ((2, 8), (1, 8, 2), None, True),
    ],
)
def test_an_array_lies_as_the_original_model_takes_it(tmp_path, saved, shape, layout, transposed):
    steps = np.arange(32).reshape(2, *saved)
    expected = (steps.swapaxes(1, 2) if transposed else steps).reshape(2, 16) + 10
    assert np.array_equal(stored(tmp_path, steps / 64, shape=shape, layout=layout), expected)


def test_a_series_of_another_length_is_not_resized_as_a_picture(tmp_path):
    with pytest.raises(InputError, match=r"takes samples of \[6, 8\]"):
        read(tmp_path, np.zeros((2, 6, 9), np.uint8), shape=(1, 8, 6), layout=SERIES)


@pytest.mark.parametrize(("kind", "offset"), [(np.uint8, -128), (np.int8, 0)])
def test_bytes_that_could_be_counts_are_refused_with_both_settings(tmp_path, kind, offset):
    bits = (np.arange(32).reshape(2, 16) % 2).astype(kind)
    with pytest.raises(InputError, match="is ambiguous") as caught:
        read(tmp_path, bits)
    counts, *spanning = re.findall(r"(?:mean|std) = [-\d.]*\d", caught.value.hint)
    assert np.array_equal(stored(tmp_path, bits, counts), 64 * bits.astype(int) + 10)
    assert np.array_equal(stored(tmp_path, bits, "\n".join(spanning)), bits.astype(int) + offset)


RAMP = np.linspace(0, 1, 160).reshape(10, 16)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (255 * RAMP, "99% saturate"),
        (255 * RAMP * (RAMP > 0.8), "20% saturate"),
        (RAMP + 1.5, "saturate"),
        (RAMP / 255, "hardly use"),
    ],
)
def test_values_on_another_scale_are_refused(tmp_path, values, message):
    with pytest.raises(InputError, match=f"(?s){message}.*mean and std"):
        read(tmp_path, values)


def test_some_saturation_is_as_on_the_device(tmp_path):
    assert stored(tmp_path, 2.2 * RAMP).max() == 127
    assert not read(tmp_path, 1.8 * RAMP).notices
