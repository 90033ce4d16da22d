"""Pictures as they are displayed, at the size and with the channels that a network takes."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.support.files import MIB, check_file

Shape: TypeAlias = Sequence[int | None]
"""A tensor's dimensions. Before it is quantised, a model may leave some open."""

MAX_PICTURE_BYTES = 256 * MIB
MAX_PICTURE_PIXELS = 80_000_000


def picture_shape(shape: Shape) -> Shape | None:
    """Return the height, width and channels of a tensor that can hold a picture."""
    sample = shape[1:] if len(shape) > 2 and shape[0] == 1 else shape
    height, width, channels, *rest = (*sample, 1, 1, 1)
    fits = 1 not in (height, width) and channels in (1, 3) and set(rest) == {1}
    return (height, width, channels) if fits else None


def read_pictures(paths: Sequence[Path], tensor: Shape) -> NDArray[np.uint8]:
    """Return a batch. The first picture fixes an open height or width."""
    if (shape := picture_shape(tensor)) is None:
        raise InputError(f"{paths[0]}: the network's input {list(tensor)} is not a picture")
    first = _read(paths[0], shape)
    return np.stack([first, *(_read(path, first.shape) for path in paths[1:])])


def resized(values: NDArray[Any], tensor: Shape) -> NDArray[np.uint8] | None:
    """Return a batch of pictures at the tensor's size, or None if either is no picture."""
    from PIL import Image

    shape = picture_shape(tensor)
    pictures = values[..., 0] if values.ndim == 4 and values.shape[3] == 1 else values
    is_batch = pictures.ndim in (3, 4) and min(pictures.shape[1:3]) > 4
    known = is_batch and pictures.shape[3:] in ((), (3,), (4,))
    if shape is None or values.dtype != np.uint8 or not known:
        return None
    return np.stack([_fit(Image.fromarray(picture), shape) for picture in pictures])


def _read(path: Path, shape: Shape) -> NDArray[np.uint8]:
    from PIL import Image, ImageOps

    check_file(path, MAX_PICTURE_BYTES)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            opened = Image.open(path)
        with opened:
            if opened.width * opened.height > MAX_PICTURE_PIXELS:
                raise InputError(f"{path} has more than {MAX_PICTURE_PIXELS:,} pixels, the limit")
            _check_depth(path, opened)
            return _fit(ImageOps.exif_transpose(opened), shape)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture: {error}") from None


def _check_depth(path: Path, picture: Any) -> None:
    """Refuse a picture of more than 8 bits if it does not say which value is white."""
    hint = "save it with 8 bits, or put the values in an .npz file"
    if picture.mode == "F" or (picture.mode == "I" and picture.format not in ("PNG", "PPM")):
        raise InputError(f"{path} has signed or 32-bit pixels, so white is unknown", hint=hint)
    # Of 16-bit colour, Pillow keeps the high bytes, and only its plan for decoding tells.
    grey = picture.mode.startswith("I")
    if not grey and not re.search(r";16|65535", str([tile[3] for tile in picture.tile])):
        return
    values = np.asarray(picture if grey else picture.convert("RGB"))
    # A dark picture that was widened from 8 bits has low bytes that are 0, or like the high ones.
    widened = grey and ((values % 256 == 0) | (values % 257 == 0)).all()
    if values.max() < (1 << 12 if grey else 1 << 4) and not widened:
        raise InputError(
            f"{path} has 16-bit pixels that all fit in 12 bits, so white is unknown", hint=hint
        )


def _fit(picture: Any, shape: Shape) -> NDArray[np.uint8]:
    from PIL import Image

    height, width, channels = shape[0] or picture.height, shape[1] or picture.width, shape[2]
    if picture.mode.startswith("I"):
        # Pillow's own conversion would clip 16-bit grey at 255 and not scale it.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    picture = picture.convert("L" if channels == 1 else "RGB")
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))
    return pixels.reshape(height, width, -1)
