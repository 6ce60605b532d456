"""Paddle's loss kernels as graph operations, with their gradients."""

import math
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, gradients, indexing, reductions, shapes
from sot._frameworks.lowering.values import Lowerings, counted, is_int, need, need_same_shape
from sot._frameworks.paddle import pointwise

LOSSES = Lowerings()
_define = LOSSES.define

#: The CPU's softmax kernels clip their shifted inputs here.
_LEAST_LOGIT = -64
#: The kernels of `bce_loss` bound its logarithms and the divisor in its gradient.
_LEAST_LOG, _LEAST_VARIANCE = -100, 1e-12


def shifted_logits(b: Builder, x: Value, axis: Any) -> tuple[Value, Value]:
    """Return the logits less their maximum, and the sum of their exponentials."""
    axes = [shapes.axis_of(axis, x.ndim)]
    shifted = x - reductions.reduce(b, "max", x, axes, True)
    if b.is_cuda:
        return shifted, b.reduce("sum", b.apply("exp", shifted), axes, True)
    shifted = b.apply("maximum", shifted, _LEAST_LOGIT)
    total = b.reduce("sum", b.apply("exp", shifted), axes, True)
    # Some of the kernels replace infinities and NaNs by numbers.
    b.require(total < math.inf)
    return shifted, total


@_define("cross_entropy_with_softmax")
def _cross_entropy(b: Builder, x: Value, label: Value, *options: Any) -> tuple[Value, Value]:
    soft_label, use_softmax, _stable, ignore_index, axis = counted(options, 5)
    need(use_softmax, "probabilities in place of logits")
    axis = shapes.axis_of(axis, x.ndim)
    shifted, total = shifted_logits(b, x, axis)
    shares, logs = b.apply("exp", shifted) * (1 / total), shifted - b.apply("log", total)
    if soft_label:
        need_same_shape(x, label)
        need(label.dtype == x.dtype, "mixed dtypes")
        losses = -b.reduce("sum", label * logs, [axis], True)
        linear = b.reduce("sum", x * b.hold(shares - label), [axis], True)
    else:
        need(label.shape == (*x.shape[:axis], 1, *x.shape[axis + 1 :]), "labels of another shape")
        fits = is_int(ignore_index) and -(2**31) <= ignore_index < 2**31
        need(fits, "an `ignore_index` beyond int32")
        counts, chosen = gradients.classes(b, x, axis, indexing.positions(b, label), ignore_index)
        losses = gradients.pick(b, -logs, axis, chosen)
        # The label's term stands apart, so an infinite gradient becomes NaN there.
        terms = x * b.hold(shares) - b.apply("select", chosen, x, 0)
        linear = b.apply("select", counts, b.reduce("sum", terms, [axis], True), 0)
    return b.custom_gradient(shares, 0), b.custom_gradient(losses, linear)


@_define("bce_loss")
def _binary(b: Builder, x: Value, label: Value) -> Value:
    need_same_shape(x, label)
    b.require((x >= 0) & (x <= 1))
    losses = (label - 1) * b.apply("maximum", b.apply("log", 1 - x), _LEAST_LOG)
    losses = losses - label * b.apply("maximum", b.apply("log", x), _LEAST_LOG)
    derivative = (x - label) / b.apply("maximum", (1 - x) * x, _LEAST_VARIANCE)
    return gradients.with_derivative(b, losses, x, derivative)


@_define("sigmoid_cross_entropy_with_logits")
def _binary_with_logits(b: Builder, x: Value, label: Value, *options: Any) -> Value:
    pos_weight, normalize, ignore_index = counted(options, 3)
    need_same_shape(x, label)
    need(pos_weight is None and not normalize, "`pos_weight` or `normalize`")
    # The kernel ignores a label whose whole part is `ignore_index`.
    b.require((b.apply("abs", label - ignore_index) >= 1) & b.apply("isfinite", x * label))
    # Its gradient at zero is not the limit from either side.
    b.require(b.apply("ne", x, 0))
    tail = b.apply("log", 1 + b.apply("exp", -b.apply("abs", x)))
    losses = b.apply("maximum", x, 0) - x * label + tail
    return gradients.with_derivative(b, losses, x, gradients.sigmoid(b, x) - label)


@_define("huber_loss")
def _huber_loss(b: Builder, x: Value, label: Value, delta: Any) -> Value:
    need_same_shape(x, label)
    need(type(delta) in (int, float) and delta > 0, "a delta that is not a positive constant")
    delta, error = pointwise.single(b, delta), x - label
    b.require(~b.apply("isnan", error))
    size = b.apply("abs", error)
    losses = b.apply("select", size <= delta, 0.5 * error * error, delta * (size - 0.5 * delta))
    return gradients.with_derivative(b, losses, error, elementwise.clip(b, error, -delta, delta))


@_define("kldiv_loss")
def _kl_div(b: Builder, x: Value, label: Value, reduction: Any, log_target: Any) -> Value:
    need_same_shape(x, label)
    need(reduction == "none", "a reduction in the kernel")
    if log_target:
        weight = b.apply("exp", label)
        return gradients.with_derivative(b, weight * (label - x), x, -weight)
    losses = b.apply("select", label <= 0, 0, label * (b.apply("log", label) - x))
    return gradients.with_derivative(b, losses, x, b.apply("select", label <= 0, 0, -label))
