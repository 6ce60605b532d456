"""Normalisations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering.values import need


def scale_and_shift(b: Builder, x: Value, weight: Any, bias: Any, shape: Sequence[Any]) -> Value:
    """Apply an optional gain and an optional shift, each viewed as `shape`."""
    if weight is not None:
        x = x * b.reshape(weight, shape)
    return x if bias is None else x + b.reshape(bias, shape)


def _standardised(b: Builder, x: Value, first: int, epsilon: Any) -> Value:
    # A lone element is a constant row, of which the frameworks leave their own rounding errors.
    need(math.prod(x.shape[first:]) > 1)
    return b.layer_norm(x, list(range(first, x.ndim)), epsilon)


def layer_norm(b: Builder, x: Value, first: int, weight: Any, bias: Any, epsilon: Any) -> Value:
    """Normalise over the axes from `first` on."""
    normalised = _standardised(b, x, first, epsilon)
    return scale_and_shift(b, normalised, weight, bias, x.shape[first:])


def group_norm(b: Builder, x: Value, groups: Any, weight: Any, bias: Any, epsilon: Any) -> Value:
    """Normalise each sample over groups of neighbouring channels, which are axis 1."""
    samples, channels, *space = x.shape
    need(groups > 0 and channels % groups == 0)
    grouped = b.reshape(x, (samples, groups, channels // groups, *space))
    normalised = b.reshape(_standardised(b, grouped, 2, epsilon), x.shape)
    return scale_and_shift(b, normalised, weight, bias, (channels,) + (1,) * len(space))


def batch_norm(b: Builder, x: Value, axis: int, tensors: Sequence[Any], epsilon: Any) -> Value:
    """Normalise by running statistics. `tensors` is (mean, variance, weight, bias)."""
    mean, spread, weight, bias = tensors
    shape = (x.shape[axis],) + (1,) * (x.ndim - axis - 1)
    gain = 1 / b.apply("sqrt", b.reshape(spread, shape) + epsilon)
    gain = scale_and_shift(b, gain, weight, None, shape)
    return scale_and_shift(b, (x - b.reshape(mean, shape)) * gain, None, bias, shape)
