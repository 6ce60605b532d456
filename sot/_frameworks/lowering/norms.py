"""Normalisations."""

from collections.abc import Sequence
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import reductions, values
from sot._frameworks.lowering.values import is_int, need, need_single_or_double


def scale_and_shift(b: Builder, x: Value, weight: Any, bias: Any, shape: Sequence[Any]) -> Value:
    """Apply an optional gain and an optional shift, each viewed as `shape`."""
    if weight is not None:
        x = x * b.reshape(weight, shape)
    return x if bias is None else x + b.reshape(bias, shape)


def _with_gradient(b: Builder, x: Value, mean: Value, scale: Value, axes: Sequence[int]) -> Value:
    """Return `(x - mean) * scale`, given the statistics of `x`. Its gradient takes two sums."""
    y = (x - mean) * scale
    held, count = b.hold(y), b.to(reductions.count(x, axes), x.dtype)
    scaled = x * b.hold(scale)
    total, along = (b.reduce("sum", terms, axes, True) for terms in (scaled, held * scaled))
    return b.custom_gradient(y, scaled - total / count - held * (along / count))


def _standardised(b: Builder, x: Value, first: int, epsilon: Any, learns: bool = False) -> Value:
    axes = list(range(first, x.ndim))
    # A lone element is a constant row, of which the frameworks leave their own rounding errors.
    need(reductions.count(x, axes) > 1, "normalising a single element")
    mean = b.mean(x, axes, True)
    centred = x - mean
    scale = 1 / b.apply("sqrt", b.mean(centred * centred, axes, True) + b.to(epsilon, x.dtype))
    return _with_gradient(b, x, mean, scale, axes) if learns else centred * scale


def layer_norm(
    b: Builder, x: Value, first: int, weight: Any, bias: Any, epsilon: Any, learns: bool = False
) -> Value:
    """Normalise over the axes from `first` on. One that `learns` gets a cheaper gradient."""
    normalised = _standardised(b, x, first, epsilon, learns)
    return scale_and_shift(b, normalised, weight, bias, x.shape[first:])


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


def batch_norm_by_batch(
    b: Builder,
    x: Value,
    axis: int,
    tensors: Sequence[Any],
    epsilon: Any,
    shares: tuple[Any, Any],
    correction: int,
) -> Value:
    """Normalise each channel by its own statistics, and update the running ones.

    `tensors` is (mean, variance, weight, bias), each of which may be None. `shares` weighs the old
    and the new statistics. The running variance divides by the count less `correction`.
    """
    axes = [other for other in range(x.ndim) if other != axis]
    channels, count = x.shape[axis], reductions.count(x, axes)
    given = [tensor for tensor in tensors if tensor is not None]
    need(count > 1, "one value for each channel")
    need_single_or_double(x, *given)
    need(all(tensor.shape == (channels,) for tensor in given), "statistics of another shape")
    # The frameworks differ on a constant channel if nothing is added to its variance.
    b.require(b.to(epsilon, x.dtype) > 0)
    mean = reductions.reduce(b, "mean", x, axes, True)
    squares = reductions.reduce(b, "sum", (x - mean) * (x - mean), axes, True)
    scale = 1 / b.apply("sqrt", squares / b.to(count, x.dtype) + epsilon)
    normalised = _with_gradient(b, x, mean, scale, axes)

    variance = squares / b.to(count - correction, x.dtype)
    for position, (running, new) in enumerate(zip(tensors, (mean, variance), strict=False)):
        if running is not None:
            values.need_disjoint(b, running, [x, *tensors[:position], *tensors[position + 1 :]])
            moved = running * shares[0] + b.reshape(new, (channels,)) * shares[1]
            # A later call may read the statistic, and its gradient must not reach `x` that way.
            values.store(b, running, b.custom_gradient(moved, 0))
    return scale_and_shift(b, normalised, tensors[2], tensors[3], mean.shape)
