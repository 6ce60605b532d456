"""Gradient proxies: linear functions that give a result another gradient than its formula has.

They are needed where the formula's own would be slow, or wrong at a kink or an infinity, such as
NaN for the sigmoid of -100. Code that records no gradient never computes them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, shapes
from sot._frameworks.tables import Lower


def with_derivative(b: Builder, y: Value, x: Value, *factors: Any) -> Value:
    """Return `y`, whose gradient reaches `x` times the factors, in their order."""
    for factor in reversed(factors):
        x = x * (b.hold(factor) if isinstance(factor, Value) else factor)
    return b.custom_gradient(y, x)


def gated(b: Builder, y: Value, x: Value, passes: Value) -> Value:
    """Return `y`, whose gradient goes to `x` where it `passes`. Elsewhere even NaN is dropped."""
    return b.custom_gradient(y, b.apply("select", passes, x, 0))


def _deriving(lower: Lower, derivative: Callable[..., Any]) -> Lower:
    """Give a call of one tensor `derivative(b, x, result, *options)`, which may be factors."""

    def lower_deriving(b: Builder, x: Value, *args: Any, **kwargs: Any) -> Value:
        y = lower(b, x, *args, **kwargs)
        return with_derivative(b, y, x, *shapes.listed(derivative(b, x, y, *args, **kwargs)))

    return lower_deriving


def joining(lower: Lower) -> Lower:
    """Keep a slice of the result from reading its part directly: the others must get zeros."""

    def lower_whole(b: Builder, *args: Any, **kwargs: Any) -> Value:
        joined = lower(b, *args, **kwargs)
        return b.custom_gradient(joined, joined)

    return lower_whole


def without_nan(lower: Lower) -> Lower:
    """Leave a NaN extreme to the framework, where its gradient depends on the sizes."""

    def lower_extreme(b: Builder, *args: Any, **kwargs: Any) -> Any:
        extreme = lower(b, *args, **kwargs)
        b.require(~b.apply("isnan", extreme))
        return extreme

    return lower_extreme


def sigmoid(b: Builder, x: Value) -> Value:
    """Return a sigmoid that stays finite in a derivative which is differentiated again."""
    y = elementwise.sigmoid(b, x)
    return with_derivative(b, y, x, (1 - y) * y)


def _sigmoid_derivative(b: Builder, x: Value, y: Value) -> Value:
    gate = sigmoid(b, x)
    return (1 - gate) * gate


def gelu_derivative(b: Builder, x: Value, approximate: bool) -> Value:
    if not approximate:
        density = b.apply("exp", x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
        return 0.5 * (1 + b.apply("erf", x * math.sqrt(0.5))) + x * density
    scale = math.sqrt(2 / math.pi)
    curve = b.apply("tanh", scale * (x + 0.044715 * (x * x * x)))
    inner = scale * (1 + 3 * 0.044715 * (x * x))
    return 0.5 * (1 + curve) + 0.5 * x * (1 - curve * curve) * inner


def _softplus_derivative(
    b: Builder, x: Value, y: Value, beta: Any = 1, threshold: Any = 20
) -> Value:
    return b.apply("select", x * beta > threshold, 1, sigmoid(b, x * beta))


def with_derivatives(
    lowerings: Mapping[str, Lower], **others: Callable[..., Any]
) -> dict[str, Lower]:
    """Return the lowerings with the derivatives on which the frameworks agree, and `others`."""
    rules = {"sigmoid": _sigmoid_derivative, "softplus": _softplus_derivative, **others}
    return {name: _deriving(lowerings[name], rule) for name, rule in rules.items()}


def softmax(b: Builder, y: Value, x: Value, axes: Sequence[int]) -> Value:
    """Return `y`, the softmax of `x`, with a gradient that needs only `y`."""
    held = b.hold(y)
    return b.custom_gradient(y, held * (x - b.reduce("sum", held * x, axes, True)))


def log_softmax(b: Builder, y: Value, x: Value, axes: Sequence[int]) -> Value:
    """As `softmax`, for its logarithm."""
    return b.custom_gradient(y, x - b.reduce("sum", b.hold(b.apply("exp", y)) * x, axes, True))


def softmaxes(lowerings: Mapping[str, Lower]) -> dict[str, Lower]:
    """Return the lowerings of `softmax` and `log_softmax` with those gradients."""

    def along_axis(lower: Lower, gradient: Callable[..., Value]) -> Lower:
        def lower_softmax(b: Builder, x: Value, dim: Any, *args: Any, **kwargs: Any) -> Value:
            y = lower(b, x, dim, *args, **kwargs)
            return gradient(b, y, b.to(x, y.dtype), [shapes.axis_of(dim, x.ndim)])

        return lower_softmax

    return {f.__name__: along_axis(lowerings[f.__name__], f) for f in (softmax, log_softmax)}


def classes(b: Builder, x: Value, axis: int, index: Value, ignored: Any) -> tuple[Value, Value]:
    """Return which labels count, and where in `x` they point. `index` has size 1 on `axis`."""
    counts = b.apply("ne", index, ignored)
    b.require_index(~counts | ((index >= 0) & (index < x.shape[axis])))
    positions = b.reshape(b.iota(x.shape[axis]), (x.shape[axis],) + (1,) * (x.ndim - axis - 1))
    return counts, b.apply("eq", positions, index) & counts


def pick(b: Builder, x: Value, axis: int, chosen: Value) -> Value:
    """Return the `chosen` element along `axis`, or zero. Its gradient fuses, unlike a gather's."""
    return b.reduce("sum", b.apply("select", chosen, x, 0), [axis], True)
