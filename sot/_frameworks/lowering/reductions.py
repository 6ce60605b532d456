"""Reductions, and the scans that keep their partial results."""

import math
from collections.abc import Sequence
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import shapes
from sot._frameworks.lowering.values import choose, convert, is_int, need, need_floats, result_dtype


def chosen_axes(x: Value, chosen: Any) -> list[int]:
    """As PyTorch and Paddle read axes: none mean all, and a rank-0 tensor accepts 0 and -1."""
    everything = x.ndim == 0 or chosen is None or not shapes.listed(chosen)
    return shapes.axes_of(None if everything else chosen, x.ndim)


def count(x: Value, axes: Sequence[int]) -> Any:
    return math.prod(x.shape[axis] for axis in axes)


def reduce(b: Builder, name: str, x: Value, axes: Sequence[int], keepdims: Any) -> Value:
    """Do a graph reduction, or "mean". One that is undefined, being empty, is not lowered."""
    if name not in ("sum", "prod", "any", "all"):
        need(count(x, axes) > 0, "an empty reduction")
    if name == "mean":
        need_floats(x)
        return b.mean(x, axes, bool(keepdims))
    return b.reduce(name, x, axes, bool(keepdims))


def count_nonzero(b: Builder, x: Value, axes: Sequence[int], keepdims: Any) -> Value:
    return reduce(b, "sum", b.to(b.to(x, "bool"), "int64"), axes, keepdims)


def variance(
    b: Builder,
    x: Value,
    axes: Sequence[int],
    correction: Any,
    keepdims: Any,
    *,
    holds_mean: bool = True,
) -> Value:
    """The gradient through the mean is zero, but unless held it turns infinities into NaN."""
    need(is_int(correction) or isinstance(correction, bool), "a correction that is not an int")
    freedom = count(x, axes) - correction
    need(freedom > 0, "a variance without degrees of freedom")
    mean = reduce(b, "mean", x, axes, True)
    centred = x - (b.hold(mean) if holds_mean else mean)
    return reduce(b, "sum", centred * centred, axes, keepdims) / b.to(freedom, x.dtype)


def vector_norm(b: Builder, x: Value, order: Any, axes: Sequence[int], keepdims: Any) -> Value:
    need_floats(x)
    if order == 2:
        return b.apply("sqrt", reduce(b, "sum", x * x, axes, keepdims))
    name = choose({1: "sum", math.inf: "max", -math.inf: "min"}, order, "order of norm")
    return reduce(b, name, b.apply("abs", x), axes, keepdims)


def scan(b: Builder, name: str, x: Any, axis: Any, **attributes: bool) -> Any:
    """Scan in the dtype of the call's result. The extrema give their positions too.

    Rank 0 counts as one element, and stays rank 0. `graph/ops/scan.cpp` describes the attributes.
    """
    x = convert(b, x, result_dtype(b))
    if x.ndim > 0:
        return b.call(name, x, axis=shapes.axis_of(axis, x.ndim), **attributes)
    # A lone element is copied, so that -0 keeps its sign.
    return (b.copy(x), b.to(0, "int64")) if name in ("cummax", "cummin") else b.copy(x)
