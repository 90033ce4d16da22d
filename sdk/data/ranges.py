"""Refusing data that is not on the scale of a network's input, or that could be on two scales."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.network.graph import Tensor
from tinynesy.sdk.support.errors import InputError, Notice

NOTABLE_SHARE = 0.05
"""Of the values. Fewer outside the range are outliers, which the device saturates too."""
FEW_STEPS = 2
FEW_VALUES = 32
"""So few may all be outliers, or all alike, by chance."""
_SCALING = (
    "the network takes (value - mean) / std: set mean and std as in training, or std = 1 for "
    "values that are scaled already; if such data is typical, quantise the network again with it"
)


def real_range(tensor: Tensor) -> tuple[float, float]:
    limits = np.iinfo(tensor.dtype)
    low, high = ((q - tensor.zero_point) * tensor.scale for q in (limits.min, limits.max))
    return low, high


def check_range(place: str, real: NDArray[np.float32], tensor: Tensor) -> tuple[Notice, ...]:
    """Refuse values of which the network would see little: a unit, a mean or a std is wrong."""
    if real.size < FEW_VALUES:
        return ()
    (low, high), least, most = real_range(tensor), real.min(), real.max()
    values = f"{place}: the values, {least:.4g} to {most:.4g},"
    the_range = f"the network's range, {low:.4g} to {high:.4g}"

    def share_beyond(margin: float) -> float:
        return np.count_nonzero((real < low - margin) | (real > high + margin)) / real.size

    outside = share_beyond(1.5 * tensor.scale)
    # Where most values are a background of 0, a wrong scale shows in how far out the rest lie.
    if outside > 0.5 or share_beyond(high - low) > NOTABLE_SHARE:
        raise InputError(f"{values} do not fit {the_range}: {outside:.0%} saturate", hint=_SCALING)
    # Values that are whole steps apart, as dark pixels are, lose nothing.
    if 0 < most - least <= FEW_STEPS * tensor.scale and _between_steps(real, tensor):
        raise InputError(f"{values} hardly use {the_range}", hint=_SCALING)
    if outside > NOTABLE_SHARE:
        message = f"{place}: {outside:.0%} of the values saturate at {the_range}, as on the device"
        return (Notice(message, "check mean and std, or quantise again with data like this"),)
    return ()


def _between_steps(real: NDArray[np.float32], tensor: Tensor) -> bool:
    return bool(np.diff(np.unique(real)).min() < 0.99 * tensor.scale)


def look_real(values: NDArray[Any], tensor: Tensor) -> bool:
    """Return whether bytes all lie in a narrow real range, as counts and 0/1 features would."""
    low, high = real_range(tensor)
    inside = low - tensor.scale <= values.min() < values.max() <= high + tensor.scale
    return bool(inside and high - low < 128)


def ambiguous_bytes(place: str, values: NDArray[Any], tensor: Tensor) -> InputError:
    """Return the error for bytes that may be measurements, or may span the input as they are."""
    other = "pixels from 0 to 255" if values.dtype == np.uint8 else "quantised already"
    mean = tensor.zero_point + np.iinfo(values.dtype).min - np.iinfo(tensor.dtype).min
    spanning = f"mean = {mean} and " * bool(mean) + f"std = {1 / tensor.scale:.6g}"
    return InputError(
        f"{place} is ambiguous: it holds {values.dtype.name} from {values.min()} to "
        f"{values.max()}, which may be the values that the network was trained on, or {other}",
        hint=f"for the first, give the network std = 1 in nesy.toml; for the second, {spanning}; "
        "`sdk init` takes --mean and --std",
    )
