"""Batch normalisation by the batch's own statistics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import gradients, norms, reductions
from sot._frameworks.lowering.values import need, need_disjoint, need_single_or_double, store


def normalise(
    b: Builder,
    x: Value,
    axis: int,
    tensors: Sequence[Any],
    epsilon: Any,
    shares: tuple[Any, Any],
    correction: int,
) -> Value:
    """Normalise each channel, and update the running statistics.

    `tensors` is (mean, variance, weight, bias), each of which may be None. `shares` weighs the old
    and the new statistics. The running variance divides by the count less `correction`.
    """
    axes = [other for other in range(x.ndim) if other != axis]
    channels, count = x.shape[axis], math.prod(x.shape[other] for other in axes)
    given = [tensor for tensor in tensors if tensor is not None]
    need(count > 1, "one value for each channel")
    need_single_or_double(x, *given)
    need(all(tensor.shape == (channels,) for tensor in given), "statistics of another shape")
    # The frameworks differ on a constant channel if nothing is added to its variance.
    b.require(b.to(epsilon, x.dtype) > 0)
    mean = reductions.reduce(b, "mean", x, axes, True)
    squares = reductions.reduce(b, "sum", (x - mean) * (x - mean), axes, True)
    scale = 1 / b.apply("sqrt", squares / b.to(count, x.dtype) + epsilon)
    normalised = gradients.standardised(b, x, mean, scale, axes)

    variance = squares / b.to(count - correction, x.dtype)
    for position, (running, new) in enumerate(zip(tensors, (mean, variance), strict=False)):
        if running is not None:
            need_disjoint(b, running, [x, *tensors[:position], *tensors[position + 1 :]])
            moved = running * shares[0] + b.reshape(new, (channels,)) * shares[1]
            # A later call may read the statistic, and its gradient must not reach `x` that way.
            store(b, running, b.custom_gradient(moved, 0))
    return norms.scale_and_shift(b, normalised, tensors[2], tensors[3], mean.shape)
