"""Convolutions on the MAC16 unit: the direct method or Winograd's, whichever is cheaper."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tinynesy.sdk.network.fixed_point import Integers
from tinynesy.sdk.network.layers import Conv, Window
from tinynesy.sdk.network.memory import aligned
from tinynesy.targets.c.network.calls import Kernel, Pointer, Scratch, Struct, Table, Value
from tinynesy.targets.esp32.kernels.add import Addition
from tinynesy.targets.esp32.kernels.assembly import routines
from tinynesy.targets.esp32.kernels.blocking import Blocking, Work, best_blocking
from tinynesy.targets.esp32.kernels.rescaling import Rescaling, weighted_rescaling
from tinynesy.targets.esp32.kernels.sources import Context, ceiling, files, pointers

_ROUTINES = ("expand", "gather", "stage", "multiply")
_UNPACKED = [0, 2, 1, 3]
"""The order in which masking a word gives its bytes."""
_LIFTS = 512 * np.outer([0, 1, 2, 0], [0, 1, 2, 0])
"""Added to a Winograd tile's pixels, this leaves no value of its transform negative."""
_MAX_PATCH_BYTES = 16384
_MAX_OVERDRAFT = 32768
_STARVED_COST, _STARVED_MACS = 2.0, 400_000
"""A layer of this many MACs that would cost this much for each gets scratch beyond its budget."""


@dataclass(frozen=True, eq=False)
class _Method:
    template: str
    tile: int
    window: Window
    """Its kernel size is that of a patch's window."""
    weights: NDArray[np.uint8]
    biases: Integers
    rescaling: Rescaling
    work: Work


def conv_kernel(layer: Conv, context: Context, add: Addition | None = None) -> Kernel | None:
    """With `add`, the result is added to what the output already holds."""
    methods = _methods(layer, in_place=add is not None)
    if not methods:
        return None
    method, blocking = _cheapest(methods, context)
    while (
        layer.macs >= _STARVED_MACS
        and blocking.cost * context.cores > _STARVED_COST * layer.macs
        and context.scratch_bytes < _MAX_OVERDRAFT
    ):
        context = replace(context, scratch_bytes=context.scratch_bytes * 3 // 2 + 512)
        roomier = _cheapest(methods, context)
        if roomier[1].cost < 0.85 * blocking.cost:
            method, blocking = roomier
    return _kernel(layer, method, blocking, context, add)


def can_add(layer: Conv) -> bool:
    """Whether the layer can add its result in place, by every method that it could use anyway."""
    return 0 < len(_methods(layer, in_place=True)) == len(_methods(layer, in_place=False))


def _methods(layer: Conv, in_place: bool) -> list[_Method]:
    if layer.groups > 1:
        return []
    # Winograd's last tile overlaps its neighbour where a size is odd, and would add twice.
    odd = layer.window.output_height % 2 or layer.window.output_width % 2
    methods = _direct(layer), None if in_place and odd else _winograd(layer)
    return [method for method in methods if method and method.work.patch_bytes <= _MAX_PATCH_BYTES]


def _cheapest(methods: list[_Method], context: Context) -> tuple[_Method, Blocking]:
    return min(
        ((method, best_blocking(method.work, context)) for method in methods),
        key=lambda pair: (max(pair[1].share_bytes, context.share_bytes), pair[1].cost),
    )


def _bias(layer: Conv) -> Integers:
    """Return the bias for inputs that are taken plus 128."""
    sums: Integers = layer.weights.sum(axis=(1, 2, 3), dtype=np.int64)
    return layer.bias - (128 + layer.input_zero_point) * sums


def _direct(layer: Conv) -> _Method | None:
    w, channels = layer.window, layer.input_channels
    # A gain of 256 is the cheaper to expand to, but leaves the sum only 24 bits.
    rescaling = weighted_rescaling(layer, layer.weights, 256)
    rescaling = rescaling or weighted_rescaling(layer, layer.weights, 4)
    if rescaling is None:
        return None
    unit = w.kernel_height == w.kernel_width == w.stride_height == w.stride_width == 1
    if unit and (w.output_height, w.output_width) == (w.input_height, w.input_width):
        w = Window(1, 1, w.positions, 1, w.positions, 1, 1, 1, 1, 1, 1, 0, 0)  # one long row
    size = layer.weights[0].size
    depth = aligned(size)
    quads = np.pad(layer.weights.reshape(-1, size), [(0, 0), (0, depth - size)]).reshape(-1, 4)
    packed = (quads[:, _UNPACKED] if channels % 4 else quads).view(np.uint8)
    if rescaling.gain == 4:
        packed = packed ^ np.uint8(0x80)
    staged, window_bytes = _staging(w, channels, 1)
    work = Work(
        filters=layer.output_channels,
        patches=w.positions,
        patch_bytes=2 * depth,
        place_bytes=0,
        window_bytes=window_bytes,
        expand_cost=depth * (1.6 if rescaling.gain == 256 else 3.2),
        gather_cost=size * (3 if channels % 4 else 1.9) + 3 * w.kernel_height + staged,
        multiply_cost=depth + 9,
        unrolls=(1, 2, 3, 4, 5) if depth <= 160 else (1,),
    )
    weights = packed.reshape(layer.output_channels, depth)
    return _Method("direct", 1, w, weights, _bias(layer), rescaling, work)


def _suits_winograd(layer: Conv) -> bool:
    w = layer.window
    return (
        w.kernel_height == w.kernel_width == 3
        and w.stride_height == w.stride_width == w.dilation_height == w.dilation_width == 1
        and min(w.output_height, w.output_width) >= 2
        and layer.input_channels % 4 == 0
    )


def _winograd(layer: Conv) -> _Method | None:
    if not _suits_winograd(layer):
        return None
    rescaling = weighted_rescaling(layer, layer.weights, 4)
    if rescaling is None:
        return None
    w, channels = replace(layer.window, kernel_height=4, kernel_width=4), layer.input_channels
    order = np.arange(channels).reshape(-1, 4)[:, _UNPACKED].ravel()
    weights = layer.weights[..., order].astype(np.int64)
    low_halves = weights[..., ::2].sum(axis=3)
    lifted = [
        (low_halves * _LIFTS[y : y + 3, x : x + 3]).sum(axis=(1, 2)) for y in (0, 1) for x in (0, 1)
    ]
    packed = (127 - weights.transpose(0, 3, 1, 2)).astype(np.uint8).reshape(len(weights), -1)
    staged, window_bytes = _staging(w, channels, 2)
    work = Work(
        filters=layer.output_channels,
        patches=w.batches * ceiling(w.output_height, 2) * ceiling(w.output_width, 2),
        patch_bytes=32 * channels,
        place_bytes=4,
        window_bytes=window_bytes,
        expand_cost=73 * channels,
        gather_cost=57 * channels + 15 + staged,
        multiply_cost=16 * channels + 95,
        unrolls=(1,),
    )
    biases = _bias(layer)[:, None] - np.column_stack(lifted)
    return _Method("winograd", 2, w, packed, biases, rescaling, work)


def _inner(w: Window, tile: int) -> tuple[range, range]:
    """Return the rows and the columns of patches whose windows lie inside the input."""

    def along(size: int, outputs: int, taps: int, stride: int, dilation: int, pad: int) -> range:
        last = (size + pad - (taps - 1) * dilation - 1) // (stride * tile)
        return range(ceiling(pad, stride * tile), min(last + 1, outputs // tile))

    rows = w.input_height, w.output_height, w.kernel_height, w.stride_height, w.dilation_height
    columns = w.input_width, w.output_width, w.kernel_width, w.stride_width, w.dilation_width
    return along(*rows, w.pad_top), along(*columns, w.pad_left)


def _staging(w: Window, channels: int, tile: int) -> tuple[float, int]:
    """Return a patch's mean cost of copying windows that need padding, and the memory for one."""
    rows, columns = _inner(w, tile)
    patches = ceiling(w.output_height, tile) * ceiling(w.output_width, tile)
    share = 1 - len(rows) * len(columns) / patches
    taps = w.kernel_height * w.kernel_width
    cost = 110 + taps * (8 + channels * (2 if channels % 4 else 0.6))
    return share * cost, aligned(taps * channels) if share else 0


def _kernel(
    layer: Conv, method: _Method, blocking: Blocking, context: Context, add: Addition | None
) -> Kernel:
    w, tile = method.window, method.tile
    code = routines(
        context.prefix,
        method.template,
        w=w,
        channels=layer.input_channels,
        filters=layer.output_channels,
        depth=method.work.patch_bytes // 2,
        zero_point=layer.input_zero_point,
        padded=method.work.window_bytes > 0,
        rescaling=method.rescaling,
        add=add,
        unroll=blocking.unroll,
        patch_block=blocking.patch_block,
        lifts=_LIFTS,
    )
    names = [name for name in _ROUTINES if name != "stage" or method.work.window_bytes]
    channels, inner = method.rescaling.table(method.biases), _inner(w, tile)[1]
    layout = "filter_block patch_block patches_at filters_at window_at share_bytes"
    fields: dict[str, Value] = {
        "window": asdict(w),
        "input_channels": layer.input_channels,
        "output_channels": layer.output_channels,
        "tile": tile,
        "rows": ceiling(w.output_height, tile),
        "columns": ceiling(w.output_width, tile),
        "inner_first": inner.start,
        "inner_end": inner.stop,
        "weight_bytes": method.weights.shape[1],
        "channel_words": channels.shape[1],
        "patch_bytes": method.work.patch_bytes,
        **{name: getattr(blocking, name) for name in layout.split()},
        "filter_shares": blocking.filter_shares,
        "patch_shares": blocking.patch_shares,
        "weights": Table("weights", np.ascontiguousarray(method.weights)),
        "channels": Table("channels", channels),
        "terms": add.terms if add else 0,
        **pointers(code, names),
    }
    parameters = Struct("nesy_mac16_conv_layer", fields)
    arguments = parameters, Pointer(layer.inputs[0]), Pointer(layer.output), Scratch()
    return Kernel(
        [context.call("nesy_mac16_conv", *arguments)],
        files("conv", code, names),
        scratch_bytes=blocking.share_bytes * context.cores,
    )
