"""Convolution and pooling over one or two axes, which are the last of `[images, channels, ...]`."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from sot._core import Builder, Value
from sot._frameworks.lowering import halves, matrices, reductions, shapes
from sot._frameworks.lowering.values import is_exported, need, need_ints


class WindowAxis(NamedTuple):
    """How a window moves along one axis."""

    size: Any
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    positions: Any


_STILL = WindowAxis(1, 1, 1, 1, 0, 0, 1)
_MOST_COMPARED_TAPS = 16


def per_axis(setting: Any, rank: int) -> list[int]:
    """Spell out a setting that may be given once for all axes."""
    items = shapes.listed(setting)
    need_ints(items)
    need(len(items) in (1, rank), "a setting for another number of axes")
    need(all(0 <= item < 2**31 for item in items), "a setting that is negative or huge")
    return [operator.index(item) for item in items] * (rank // len(items))


def describe(
    x: Value,
    taps: Any,
    strides: Any,
    dilations: Any,
    paddings: Sequence[tuple[int, int]],
    rounds_up: Any = False,
) -> list[WindowAxis]:
    """Describe a window. With `rounds_up`, a last one that starts in the image may stick out."""
    rank = x.ndim - 2
    need(rank in (1, 2), "a window over three axes")
    need(all(size > 0 for size in x.shape), "an empty tensor")
    settings = [per_axis(setting, rank) for setting in (taps, strides, dilations)]
    need(all(map(all, settings)), "a stride or a window of zero")
    result = []
    for size, count, stride, dilation, (before, after) in zip(
        x.shape[2:], *settings, paddings, strict=True
    ):
        room = size + before + after - (count - 1) * dilation - 1
        need(room >= 0 and after >= 0, "a window that is larger than the image")
        last = (room + (stride - 1 if rounds_up else 0)) // stride
        need(not rounds_up or last * stride < size + before, "a window that starts in the padding")
        result.append(WindowAxis(size, count, stride, dilation, before, after, last + 1))
    return result


def symmetric(padding: Any, rank: int) -> list[tuple[int, int]]:
    return [(width, width) for width in per_axis(padding, rank)]


def _as_images(b: Builder, x: Value) -> Value:
    return x if x.ndim == 4 else shapes.unsqueeze(b, x, 2)


def _attributes(window: Sequence[WindowAxis]) -> dict[str, Any]:
    names = ("taps", "strides", "dilations", "padding", "positions")
    axes = [(s.taps, s.stride, s.dilation, s.before, s.positions) for s in [_STILL, *window][-2:]]
    return dict(zip(names, zip(*axes, strict=True), strict=True))


def _like(b: Builder, result: Value, x: Value) -> Value:
    return result if x.ndim == 4 else b.copy(shapes.squeeze(b, result, 2))


def conv(b: Builder, x: Value, filters: Value, window: Sequence[WindowAxis], groups: Any) -> Value:
    """Halves give float32."""
    need(x.dtype == filters.dtype, "mixed dtypes")
    positions = x.shape[0] * math.prod(s.positions for s in window)
    need(matrices.library_kernel_pays(b, x, positions * math.prod(filters.shape)), matrices.SLOWER)
    operands = _as_images(b, halves.widened(b, x)), _as_images(b, halves.as_factor(b, filters))
    (count,) = per_axis(groups, 1)
    return _like(b, b.call("conv", *operands, groups=count, **_attributes(window)), x)


def conv_transpose(
    b: Builder,
    x: Value,
    filters: Value,
    strides: Any,
    dilations: Any,
    paddings: Sequence[tuple[int, int]],
    extensions: Any,
    groups: Any,
) -> Value:
    """Add each pixel's window into an image, less the `paddings`. Halves give float32."""
    need(x.dtype == filters.dtype, "mixed dtypes")
    need(all(size > 0 for size in x.shape), "an empty tensor")
    count = math.prod(x.shape) * math.prod(filters.shape[1:])
    need(matrices.library_kernel_pays(b, x, count), matrices.SLOWER)
    settings = (
        per_axis(s, x.ndim - 2) for s in (filters.shape[2:], strides, dilations, extensions)
    )
    window = []
    for size, taps, stride, dilation, extension, (before, after) in zip(
        x.shape[2:], *settings, paddings, strict=True
    ):
        positions = (size - 1) * stride + (taps - 1) * dilation + 1 + extension - before - after
        need(positions > 0, "padding that leaves nothing")
        window.append(WindowAxis(size, taps, stride, dilation, before, after, positions))
    operands = (_as_images(b, halves.widened(b, operand)) for operand in (x, filters))
    (count,) = per_axis(groups, 1)
    return _like(b, b.call("conv_transpose", *operands, groups=count, **_attributes(window)), x)


def max_pool(b: Builder, x: Value, window: Sequence[WindowAxis]) -> Value:
    need(x.dtype == "float32", "max pooling that is not float32")
    return _like(b, b.call("max_pool", _as_images(b, x), **_attributes(window)), x)


def _tiles(window: Sequence[WindowAxis]) -> bool:
    """Whether the windows lie side by side from the image's corner on, and within it."""
    return all(
        s.before == 0
        and s.dilation == 1
        and (s.taps == s.stride or s.positions == 1)
        and s.taps * s.positions <= s.size
        for s in window
    )


def _tiled_part(b: Builder, x: Value, window: Sequence[WindowAxis]) -> Value:
    for axis, s in enumerate(window, 2):
        x = shapes.narrow(b, x, axis, 0, s.taps * s.positions)
    return x


def first_maximum(b: Builder, x: Value, window: Sequence[WindowAxis]) -> Value:
    """Max pooling whose gradient goes to the first greatest element, or the last NaN."""
    count = math.prod(s.taps for s in window)
    adjoin = count <= _MOST_COMPARED_TAPS and _tiles(window)
    return (_greatest_of_tiles if adjoin else _greatest_of_windows)(b, x, window)


def _greatest_of_windows(b: Builder, x: Value, window: Sequence[WindowAxis]) -> Value:
    need(x.dtype == "float32", "the gradient of overlapping windows that are not float32")
    found = b.call("max_pool", _as_images(b, x), finds=True, **_attributes(window))
    b.require(found >= 0)
    tap = b.to(_like(b, found, x), "int32")
    ones = (1,) * len(window)
    index = b.reshape(b.iota(x.shape[0] * x.shape[1]), x.shape[:2] + ones)
    for axis, s in enumerate(window):
        later = math.prod(other.taps for other in window[axis + 1 :])
        own = b.apply("trunc_div", tap, later)
        tap = tap - own * later
        starts = b.reshape(b.iota(s.positions), (s.positions, *ones[axis + 1 :]))
        index = index * s.size + (starts * s.stride - s.before) + b.to(own * s.dilation, "int64")
    return b.gather(shapes.flatten(b, x), 0, index)


def _greatest_of_tiles(b: Builder, x: Value, window: Sequence[WindowAxis]) -> Value:
    x = _tiled_part(b, x, window)
    x = b.reshape(x, (*x.shape[:2], *(size for s in window for size in (s.positions, s.taps))))
    axes, count = list(range(3, x.ndim, 2)), math.prod(s.taps for s in window)
    numbers = b.to(b.reshape(b.iota(count), [n for s in window for n in (1, s.taps)]), x.dtype)
    peak = b.reduce("max", x, axes, True)
    # As the result of a reduction, the choice does not see a later write to `x`.
    ranks = b.apply("select", b.apply("eq", x, peak), numbers, count)
    best = b.reduce("min", b.apply("select", b.apply("isnan", x), -1 - numbers, ranks), axes, True)
    is_chosen = b.apply("eq", numbers, b.apply("select", best < 0, -1 - best, best))
    picked = b.reduce("sum", b.apply("select", is_chosen, x, 0), axes, True)
    # The forward pass can save the choice only if it uses it.
    peak = b.reduce("max", b.apply("select", is_chosen, x, -math.inf), axes, True)
    return b.copy(shapes.squeeze(b, b.custom_gradient(peak, picked), axes))


def _counts(b: Builder, s: WindowAxis, counts_padding: bool) -> Value:
    low, high = (-s.before, s.size + s.after) if counts_padding else (0, s.size)
    start = b.iota(s.positions) * s.stride - s.before
    return b.apply("minimum", start + s.taps, high) - b.apply("maximum", start, low)


def average_pool(b: Builder, x: Value, window: Sequence[WindowAxis], counts_padding: Any) -> Value:
    is_fixed = not is_exported(b) or all(type(s.size) is int for s in window)
    if is_fixed and _tiles(window):
        return adaptive_pool(b, "mean", _tiled_part(b, x, window), [s.positions for s in window])
    ones = b.broadcast(b.to(1, x.dtype), (x.shape[1], 1, *(s.taps for s in window)))
    counts = [_counts(b, s, bool(counts_padding)) for s in window]
    area = counts[0] if len(counts) == 1 else shapes.unsqueeze(b, counts[0], 1) * counts[1]
    return conv(b, x, ones, window, x.shape[1]) / b.to(area, x.dtype)


def adaptive_pool(b: Builder, reduction: str, x: Value, sizes: Sequence[Any]) -> Value:
    """Reduce the last axes to `sizes`, which must divide them."""
    lead = x.ndim - len(sizes)
    need(lead >= 1 and math.prod(sizes) > 0, "an empty result")
    shape = list(x.shape[:lead])
    for size, count in zip(x.shape[lead:], sizes, strict=True):
        need(size % count == 0, "an output size that does not divide the input's")
        shape += [count, size // count]
    axes = list(range(lead + 1, len(shape), 2))
    return reductions.reduce(b, reduction, b.reshape(x, shape), axes, False)
