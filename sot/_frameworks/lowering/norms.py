"""Normalisations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering.values import is_int, need


def scale_and_shift(b: Builder, x: Value, weight: Any, bias: Any, shape: Sequence[Any]) -> Value:
    """Apply an optional gain and an optional shift, each viewed as `shape`."""
    if weight is not None:
        x = x * b.reshape(weight, shape)
    return x if bias is None else x + b.reshape(bias, shape)


def statistics(b: Builder, x: Value, axes: Sequence[int], epsilon: Any) -> tuple[Value, Value]:
    """Return the mean, and the factor that gives the centred elements a variance of 1."""
    # A lone element is a constant row, of which the frameworks leave their own rounding errors.
    need(math.prod(x.shape[axis] for axis in axes) > 1, "normalising a single element")
    mean = b.mean(x, axes, True)
    centred = x - mean
    variance = b.mean(centred * centred, axes, True)
    return mean, 1 / b.apply("sqrt", variance + b.to(epsilon, x.dtype))


def _standardised(b: Builder, x: Value, first: int, epsilon: Any) -> Value:
    mean, scale = statistics(b, x, list(range(first, x.ndim)), epsilon)
    return (x - mean) * scale


def layer_norm(b: Builder, x: Value, first: int, weight: Any, bias: Any, epsilon: Any) -> Value:
    """Normalise over the axes from `first` on."""
    return scale_and_shift(b, _standardised(b, x, first, epsilon), weight, bias, x.shape[first:])


def group_norm(b: Builder, x: Value, groups: Any, weight: Any, bias: Any, epsilon: Any) -> Value:
    """Normalise each sample over groups of neighbouring channels, which are axis 1."""
    need(x.ndim >= 2, "a tensor without channels")
    samples, channels, *space = x.shape
    need(is_int(groups) and groups > 0 and channels % groups == 0, "uneven groups")
    grouped = b.reshape(x, (samples, groups, channels // groups, *space))
    normalised = b.reshape(_standardised(b, grouped, 2, epsilon), x.shape)
    return scale_and_shift(b, normalised, weight, bias, (channels,) + (1,) * len(space))


def batch_norm(b: Builder, x: Value, axis: int, tensors: Sequence[Any], epsilon: Any) -> Value:
    """Normalise by running statistics. `tensors` is (mean, variance, weight, bias)."""
    need(x.ndim >= 2, "a tensor without channels")
    mean, spread, weight, bias = tensors
    shape = (x.shape[axis],) + (1,) * (x.ndim - axis - 1)
    gain = 1 / b.apply("sqrt", b.reshape(spread, shape) + epsilon)
    gain = scale_and_shift(b, gain, weight, None, shape)
    return scale_and_shift(b, (x - b.reshape(mean, shape)) * gain, None, bias, shape)
