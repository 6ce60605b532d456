"""Reductions, normalisations and matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import shapes, tiling
from sot._frameworks.lowering.values import is_float, is_int, need


def chosen_axes(x: Value, chosen: Any) -> list[int]:
    """As PyTorch and Paddle read axes: none mean all, and a rank-0 tensor accepts 0 and -1."""
    everything = x.ndim == 0 or chosen is None or not shapes.listed(chosen)
    return shapes.axes_of(None if everything else chosen, x.ndim)


def count(x: Value, axes: Sequence[int]) -> Any:
    return math.prod(x.shape[axis] for axis in axes)


def reduce(b: Builder, name: str, x: Value, axes: Sequence[int], keepdims: Any) -> Value:
    """Do a graph reduction, or "mean". One that is undefined, being empty, is not lowered."""
    if name not in ("sum", "prod", "any", "all"):
        need(count(x, axes) > 0)
    if name == "mean":
        need(is_float(x.dtype))
        return b.mean(x, axes, bool(keepdims))
    return b.reduce(name, x, axes, bool(keepdims))


def count_nonzero(b: Builder, x: Value, axes: Sequence[int], keepdims: Any) -> Value:
    return reduce(b, "sum", b.to(b.to(x, "bool"), "int64"), axes, keepdims)


def variance(b: Builder, x: Value, axes: Sequence[int], correction: Any, keepdims: Any) -> Value:
    need(is_int(correction) or isinstance(correction, bool))
    freedom = count(x, axes) - correction
    need(freedom > 0)
    # The gradient that passes through the mean is zero, but would turn infinities into NaN.
    centred = x - b.hold(reduce(b, "mean", x, axes, True))
    return reduce(b, "sum", centred * centred, axes, keepdims) / b.to(freedom, x.dtype)


def vector_norm(b: Builder, x: Value, order: Any, axes: Sequence[int], keepdims: Any) -> Value:
    need(is_float(x.dtype))
    if order == 2:
        return b.apply("sqrt", reduce(b, "sum", x * x, axes, keepdims))
    name = {1: "sum", math.inf: "max", -math.inf: "min"}[order]
    return reduce(b, name, b.apply("abs", x), axes, keepdims)


def scale_and_shift(b: Builder, x: Value, weight: Any, bias: Any, shape: Sequence[Any]) -> Value:
    """Apply an optional gain and an optional shift, each viewed as `shape`."""
    if weight is not None:
        x = x * b.reshape(weight, shape)
    return x if bias is None else x + b.reshape(bias, shape)


def layer_norm(b: Builder, x: Value, first: int, weight: Any, bias: Any, epsilon: Any) -> Value:
    """Normalise over the axes from `first` on."""
    normalised = b.layer_norm(x, list(range(first, x.ndim)), epsilon)
    return scale_and_shift(b, normalised, weight, bias, x.shape[first:])


def group_norm(b: Builder, x: Value, groups: Any, weight: Any, bias: Any, epsilon: Any) -> Value:
    """Normalise each sample over groups of neighbouring channels, which are axis 1."""
    samples, channels, *space = x.shape
    need(groups > 0 and channels % groups == 0)
    grouped = b.reshape(x, (samples, groups, channels // groups, *space))
    normalised = b.reshape(b.layer_norm(grouped, list(range(2, grouped.ndim)), epsilon), x.shape)
    return scale_and_shift(b, normalised, weight, bias, (channels,) + (1,) * len(space))


def batch_norm(b: Builder, x: Value, axis: int, tensors: Sequence[Any], epsilon: Any) -> Value:
    """Normalise by running statistics. `tensors` is (mean, variance, weight, bias)."""
    mean, spread, weight, bias = tensors
    shape = (x.shape[axis],) + (1,) * (x.ndim - axis - 1)
    gain = 1 / b.apply("sqrt", b.reshape(spread, shape) + epsilon)
    gain = scale_and_shift(b, gain, weight, None, shape)
    return scale_and_shift(b, (x - b.reshape(mean, shape)) * gain, None, bias, shape)


def is_fused_product(x: Value, y: Value) -> Any:
    """Whether `x @ y` pays as plain loops: if it is small, or bound by memory."""
    rows = x.shape[-2] if x.ndim > 1 else 1
    columns = y.shape[-1] if y.ndim > 1 else 1
    left, right = math.prod(x.shape[:-2]), math.prod(y.shape[:-2])
    # Several vectors against one matrix are a matrix product in disguise.
    shared = left != right
    is_matrix_vector = not shared and (rows == 1 or columns == 1)
    matrices = max(left, right)
    return is_matrix_vector or matrices * rows * columns * x.shape[-1] <= tiling.SMALL_PRODUCT


def matmul(b: Builder, x: Value, y: Value) -> Value:
    """As `numpy.matmul`, where that is no slower than the framework's BLAS."""
    if is_fused_product(x, y):
        if y.ndim != 2 or y.shape[0] * y.shape[1] < tiling.STREAMED_MATRIX:
            return b.matmul(x, y)
        # Only the routine reads a large row-major matrix in order for one row.
        need(x.dtype == "float32")
        product = b.matmul(b.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])), y)
        return b.copy(b.reshape(product, (*x.shape[:-1], y.shape[1])))
    need(x.ndim > 1 and y.ndim > 1 and tiling.pays(b, x, math.prod(x.shape) * y.shape[-1]))
    depth, columns = x.shape[-1], y.shape[-1]
    rows = math.prod(x.shape[:-1]) if y.ndim == 2 else x.shape[-2]
    if y.ndim > 2 or x.ndim == 2:
        return b.matmul(x, y)
    product = b.matmul(b.reshape(x, (rows, depth)), y)
    return b.copy(b.reshape(product, (*x.shape[:-1], columns)))
