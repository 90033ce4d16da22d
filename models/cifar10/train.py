"""Train ResNet-8 on CIFAR-10 and write it as a full-int8 TFLite file.

TF_ENABLE_ONEDNN_OPTS=1 python -m tinynesy.models.cifar10.train [--data FOLDER]
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .cifar10_data import Split, load

BATCH = 64
SHIFT = 2  # pixels of random translation


def resnet8(batch_size: int | None) -> Any:
    """The MLPerf Tiny architecture: a stem and three residual blocks of 16, 32 and 64 channels."""
    layers = keras.layers

    def conv(x: Any, channels: int, size: int, stride: int) -> Any:
        x = layers.Conv2D(
            channels, size, stride, "same", use_bias=False, kernel_initializer="he_normal"
        )(x)
        return layers.BatchNormalization(momentum=0.9)(x)

    image = keras.Input((32, 32, 3), batch_size=batch_size, name="image")
    x = layers.ReLU()(conv(image, 16, 3, 1))
    for channels, stride in ((16, 1), (32, 2), (64, 2)):
        branch = conv(layers.ReLU()(conv(x, channels, 3, stride)), channels, 3, 1)
        shortcut = x if stride == 1 else conv(x, channels, 1, stride)
        x = layers.ReLU()(layers.Add()([shortcut, branch]))
    x = layers.Flatten()(layers.AveragePooling2D(8)(x))
    return keras.Model(image, layers.Dense(10, activation="softmax")(x))


def scaled(images: Any) -> Any:
    """Pixels in [-1, 1), so that the int8 input is exactly pixel - 128."""
    return (images.astype(np.float32) - 128) / 128


def augmented_batches(split: Split, rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
    padded = np.pad(split.images, ((0, 0), (SHIFT, SHIFT), (SHIFT, SHIFT), (0, 0)), "reflect")
    crops = np.lib.stride_tricks.sliding_window_view(padded, (32, 32, 3), (1, 2, 3))
    while True:
        order = rng.permutation(len(padded))
        for rows in order[: len(order) // BATCH * BATCH].reshape(-1, BATCH):
            top, left = rng.integers(0, 2 * SHIFT + 1, (2, BATCH))
            batch = crops[rows, top, left, 0]
            batch[::2] = batch[::2, :, ::-1]
            yield scaled(batch), split.labels[rows]


def train(split: Split, epochs: int, seed: int) -> Any:
    keras.utils.set_random_seed(seed)
    steps = len(split.images) // BATCH
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, steps * (epochs - 1), warmup_target=0.007, warmup_steps=steps
    )
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=0.06)
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    model = resnet8(None)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    batches = augmented_batches(split, np.random.default_rng(seed))
    # Not `fit`: given a generator, TensorFlow retunes malloc, which doubles the time of an epoch.
    for epoch in range(1, epochs + 1):
        loss, accuracy = np.mean([model.train_on_batch(*next(batches)) for _ in range(steps)], 0)
        model.reset_metrics()
        print(f"epoch {epoch}/{epochs}: loss {loss:.3f}, top-1 {accuracy:.2%}", flush=True)
    return model


def to_int8(model: Any, calibration: Any) -> bytes:
    single = resnet8(batch_size=1)
    single.set_weights(model.get_weights())
    converter = tf.lite.TFLiteConverter.from_keras_model(single)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in calibration)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a local copy of CIFAR-10 (default: download)")
    parser.add_argument("--epochs", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keras", type=Path, help="also save the float model here")
    parser.add_argument("-o", "--output", type=Path, default=Path("resnet8.tflite"))
    options = parser.parse_args()

    training, _, test = load(options.data)
    model = train(training, options.epochs, options.seed)
    if options.keras:
        model.save(options.keras)
    _, accuracy = model.evaluate(scaled(test.images), test.labels, batch_size=500, verbose=0)
    print(f"float top-1 on the test set: {accuracy:.2%}")
    options.output.write_bytes(to_int8(model, scaled(training.images[:1000])))


if __name__ == "__main__":
    main()
