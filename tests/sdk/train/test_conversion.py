"""What `sdk quantize` measures, refuses and records, whatever the model's format."""

import numpy as np
import pytest

from tinynesy import InputError
from tinynesy.sdk.data.samples import read_samples
from tinynesy.sdk.network.reader import parse_tflite
from tinynesy.sdk.stack.loading import load_stack

pytest.importorskip("onnx")

from tests.support.onnx_graphs import OnnxGraph, converted, errors


def boxes_and_scores(g):
    x = g.node("Sigmoid", g.node("Conv", g.input(1, 3, 8), 3 * g.weights(6, 3, 1)))
    return g.node("Mul", g.node("Slice", x, [0], [4], [1]), 320.0), g.node(
        "Slice", x, [4], [6], [1]
    )


def test_boxes_and_scores_in_one_output_are_refused_and_apart_they_convert(tmp_path):
    parts = boxes_and_scores(g := OnnxGraph())
    assert max(steps.max() for steps in errors(tmp_path, g.model(*parts), g.samples())) < 8
    with pytest.raises(InputError, match=r"(?s)share one int8 scale.*at 4, 5 along axis 1"):
        converted(tmp_path, g.model(g.node("Concat", *parts, axis=1)), g.samples())


def with_a_wide_unit(g, gain):
    """The second layer has a unit far larger than the others, which the third ignores."""
    weights, last = g.weights(9, 8), g.weights(4, 9)
    weights[0], last[:, 0] = gain * weights[0], 0
    x = g.node("Tanh", g.dense(g.input(1, 6), 8))
    wide = g.node("Gemm", x, weights, transB=1)
    return g.model(g.node("Gemm", wide, last, transB=1)), wide


def test_a_model_that_int8_ruins_is_refused_with_the_first_layer_that_goes_wrong(tmp_path):
    model, wide = with_a_wide_unit(g := OnnxGraph(), 1000)
    with pytest.raises(InputError, match=f"(?s)not survive.*first goes wrong at .* '{wide}'"):
        converted(tmp_path, model, g.samples())


def test_a_smaller_loss_comes_with_the_layer_that_loses_most(tmp_path):
    model, wide = with_a_wide_unit(g := OnnxGraph(), 40)
    (notice,) = converted(tmp_path, model, g.samples()).notices
    assert wide in notice.message.splitlines()[1]
    model, _ = with_a_wide_unit(g := OnnxGraph(), 1)
    assert not converted(tmp_path, model, g.samples()).notices


def bayes_classifier(prior, shares, count=1500):
    """Return the best model of three classes for a prior, and samples in other shares."""
    g, means = OnnxGraph(), 1.5 * np.eye(3)
    labels = g.rng.choice(3, count, p=shares)
    model = g.model(g.node("Gemm", g.input(1, 3), means, np.log(prior)))
    return model, {"x": means[labels] + g.rng.normal(size=(count, 3)), "labels": labels}


@pytest.mark.parametrize("prior", [(0.7, 0.2, 0.1), None])
def test_the_training_prior_is_recorded_whatever_the_shares_in_the_data(tmp_path, prior):
    result = converted(tmp_path, *bayes_classifier(prior or np.ones(3), (0.2, 0.3, 0.5)))
    recorded = parse_tflite(result.content).training_prior
    assert recorded == (prior and pytest.approx(prior, abs=0.05))


@pytest.mark.parametrize(
    ("relabel", "message"),
    [
        (lambda labels: np.array(list("abc"))[labels], "accuracy is left out"),
        (lambda labels: labels + 1, "accuracy is left out"),
        (lambda labels: (labels + 1) % 3, "hardly beats guessing"),
    ],
)
def test_labels_that_do_not_fit_the_model_give_a_notice_and_no_prior(tmp_path, relabel, message):
    model, arrays = bayes_classifier((0.7, 0.2, 0.1), None, 300)
    result = converted(tmp_path, model, arrays | {"labels": relabel(arrays["labels"])})
    (notice,) = result.notices
    assert message in notice.message
    assert parse_tflite(result.content).training_prior is None


@pytest.mark.parametrize(("most", "scaling"), [(1, {}), (200, {"mean": [100], "std": [60]})])
def test_a_project_with_no_keys_scales_bytes_as_they_were_calibrated(tmp_path, most, scaling):
    g = OnnxGraph()
    values = g.rng.integers(0, most + 1, (50, 6)).astype(np.uint8)
    converted(tmp_path, g.model(g.dense(g.input(1, 6), 3)), {"x": values}, **scaling)
    stack = load_stack(tmp_path / "m.tflite")
    ((name, part),) = stack.networks.items()
    stored = read_samples(stack, tmp_path / "d.npz").records["networks"][name]["input0"]
    (tensor,), expected = part.inputs, (values - 100.0) / 60 if scaling else values
    assert np.abs(stored - float(tensor.zero_point) - expected / tensor.scale).max() <= 0.51
