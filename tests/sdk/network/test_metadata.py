import numpy as np
import pytest

from tests.support.tflite_builder import small_cnn
from tests.support.tflite_oracle import assert_same, random_inputs, run_oracle
from tinynesy import InputError
from tinynesy.sdk.network.heads import with_activations
from tinynesy.sdk.network.metadata import InputLayout, Metadata
from tinynesy.sdk.network.reader import parse_tflite
from tinynesy.sdk.network.writer import with_metadata

PICTURE = InputLayout(name="x", axes=("batch", "height", "width", "channels"), order=(0, 2, 3, 1))
METADATA = Metadata(inputs=(PICTURE,), std=(255,), training_prior=(0.7, 0.2, 0.1))


def test_metadata_is_read_back_and_changes_nothing_for_tflite_micro():
    plain = small_cnn(classes=3, softmax=False)
    network = parse_tflite(content := with_metadata(plain, METADATA))
    assert parse_tflite(plain).training_prior is None
    assert network.metadata == with_activations(network, ["softmax"]).metadata == METADATA
    inputs = random_inputs(network, 4)
    assert_same(run_oracle(content, inputs), run_oracle(plain, inputs))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format_version":1', b'"format_version":2', "a later tinynesy"),
        (b'"format_version":1', b'"format_version"!1', "damaged metadata"),
        (b"[0,2,3,1]", b"[0,2,3,3]", "each axis once"),
        (b'"height"', b'"*/ int"', "axes.1"),
    ],
)
def test_metadata_that_cannot_be_trusted_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_tflite(with_metadata(small_cnn(), METADATA).replace(old, new))


def test_a_layout_gives_back_the_original():
    original = np.arange(48).reshape(2, 1, 2, 3, 4)
    assert np.array_equal(PICTURE.original(np.moveaxis(original, 2, -1)), original)
