"""PyTorch's losses as graph operations, with their gradients."""

from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, gradients, halves, indexing, reductions, shapes
from sot._frameworks.lowering.values import (
    Lowerings,
    choose,
    need,
    need_same_shape,
    need_single_or_double,
)
from sot._frameworks.torch.pointwise import POINTWISE

LOSSES = Lowerings()
_define = LOSSES.define

#: The C functions reduce nothing unless told to, whatever their signatures say.
_NONE, _MEAN, _SUM = range(3)
#: The kernels of `binary_cross_entropy` bound its logarithms and the divisor in its gradient.
_LEAST_LOG, _LEAST_VARIANCE = -100, 9.999999960041972e-13


def _reduced(b: Builder, losses: Value, reduction: Any, count: Value | None = None) -> Value:
    if reduction == _NONE:
        return losses
    axes = shapes.axes_of(None, losses.ndim)
    if reduction == _MEAN and count is not None:
        return b.reduce("sum", losses, axes, False) / b.reduce("sum", count, axes, False)
    name = choose({_MEAN: "mean", _SUM: "sum"}, reduction, "reduction")
    return reductions.reduce(b, name, losses, axes, False)


@_define("mse_loss")
def _mse_loss(b: Builder, x: Value, target: Value, reduction: Any = _NONE) -> Value:
    squares = POINTWISE["square"](b, POINTWISE["sub"](b, x, target))
    return b.to(_reduced(b, halves.widened(b, squares), reduction), squares.dtype)


@_define("l1_loss")
def _l1_loss(b: Builder, x: Value, target: Value, reduction: Any = _NONE) -> Value:
    need_single_or_double(x, target)
    return _reduced(b, b.apply("abs", POINTWISE["sub"](b, x, target)), reduction)


def _huber(b: Builder, x: Value, target: Value, delta: Any) -> Value:
    need_single_or_double(x, target)
    need(type(delta) in (int, float) and delta > 0, "a delta that is not a positive constant")
    error = x - target
    size = b.apply("abs", error)
    losses = b.apply("select", size < delta, 0.5 * size * size, delta * (size - 0.5 * delta))
    return gradients.with_derivative(b, losses, error, elementwise.clip(b, error, -delta, delta))


@_define("huber_loss")
def _huber_loss(b: Builder, x: Value, target: Value, reduction: Any = _NONE, delta: Any = 1) -> Any:
    return _reduced(b, _huber(b, x, target, delta), reduction)


@_define("smooth_l1_loss")
def _smooth_l1(b: Builder, x: Value, target: Value, reduction: Any = _NONE, beta: Any = 1) -> Any:
    return _reduced(b, _huber(b, x, target, beta) / beta, reduction)


@_define("binary_cross_entropy")
def _binary(b: Builder, x: Value, target: Value, weight: Any = None, reduction: Any = _NONE) -> Any:
    need_single_or_double(x, target, weight)
    need_same_shape(x, target)
    b.require((x >= 0) & (x <= 1) & (target >= 0) & (target <= 1))
    yes, no = b.apply("log", x), b.apply("log1p", -x)
    losses = (target - 1) * b.apply("maximum", no, _LEAST_LOG)
    losses = losses - target * b.apply("maximum", yes, _LEAST_LOG)
    derivative = (x - target) / b.apply("maximum", (1 - x) * x, _LEAST_VARIANCE)
    losses = b.custom_gradient(losses, x * b.hold(derivative) + target * b.hold(no - yes))
    return _reduced(b, _weighted(b, losses, weight), reduction)


def _weighted(b: Builder, losses: Value, weight: Value | None) -> Value:
    return losses if weight is None else losses * b.broadcast(weight, losses.shape)


@_define("binary_cross_entropy_with_logits")
def _binary_with_logits(
    b: Builder,
    x: Value,
    target: Value,
    weight: Any = None,
    pos_weight: Any = None,
    reduction: Any = _NONE,
) -> Value:
    need_single_or_double(x, target, weight, pos_weight)
    need_same_shape(x, target)
    log_gate = elementwise.log_sigmoid(b, x)
    gate = gradients.sigmoid(b, x)
    if pos_weight is None:
        losses, derivative, target_derivative = (1 - target) * x - log_gate, gate - target, -x
    else:
        gain = b.broadcast(pos_weight, x.shape)
        losses = (1 - target) * x - log_gate * ((gain - 1) * target + 1)
        derivative = (gain * target + 1 - target) * gate - gain * target
        target_derivative = -x - log_gate * (gain - 1)
    losses = b.custom_gradient(losses, x * b.hold(derivative) + target * b.hold(target_derivative))
    return _reduced(b, _weighted(b, losses, weight), reduction)


@_define("kl_div")
def _kl_div(
    b: Builder, x: Value, target: Value, reduction: Any = _NONE, *, log_target: Any = False
) -> Value:
    need_single_or_double(x, target)
    if log_target:
        return _reduced(b, b.apply("exp", target) * (target - x), reduction)
    # At zero the gradient of the second factor is NaN, as in PyTorch.
    logs = b.apply("log", target)
    logs = b.custom_gradient(b.apply("select", b.apply("eq", target, 0), 0, logs), logs)
    return _reduced(b, target * logs - target * x, reduction)


def _class_axis(x: Value) -> int:
    return min(1, x.ndim - 1)


def _class_weights(b: Builder, x: Value, weight: Value | None) -> Value:
    need_single_or_double(x, weight)
    if weight is None:
        return b.to(1, x.dtype)
    axis = _class_axis(x)
    need(weight.shape == (x.shape[axis],), "weights of another shape")
    return b.reshape(weight, weight.shape + (1,) * (x.ndim - axis - 1))


@_define("nll_loss nll_loss_nd")
def _nll_loss(
    b: Builder,
    x: Value,
    target: Value,
    weight: Any = None,
    reduction: Any = _NONE,
    ignore_index: Any = -100,
    smoothing: Any = 0,
) -> Value:
    axis, gains = _class_axis(x), _class_weights(b, x, weight)
    need(target.shape == x.shape[:axis] + x.shape[axis + 1 :], "targets of another shape")
    index = shapes.unsqueeze(b, indexing.positions(b, target), axis)
    counts, chosen = gradients.classes(b, x, axis, index, ignore_index)
    terms = x if weight is None else x * gains
    losses = gradients.pick(b, -terms, axis, chosen)
    if not (type(smoothing) in (int, float) and smoothing == 0):
        share = b.to(smoothing, x.dtype)
        b.require((share > 0) & (share <= 1))
        spread = b.apply("select", counts, -b.mean(terms, [axis], True), 0)
        losses = losses * (1 - share) + spread * share
    count = b.to(counts, x.dtype) if weight is None else gradients.pick(b, gains, axis, chosen)
    return _reduced(b, b.reshape(losses, target.shape), reduction, b.reshape(count, target.shape))


@_define("cross_entropy_loss")
def _cross_entropy(
    b: Builder,
    x: Value,
    target: Value,
    weight: Any = None,
    reduction: Any = _NONE,
    ignore_index: Any = -100,
    label_smoothing: Any = 0,
) -> Value:
    need_single_or_double(x)
    axis = _class_axis(x)
    logs = gradients.log_softmax(b, b.log_softmax(x, axis), x, [axis])
    if target.shape != x.shape:
        return _nll_loss(b, logs, target, weight, reduction, ignore_index, label_smoothing)
    need_single_or_double(x, target)
    need(type(label_smoothing) in (int, float), "a `label_smoothing` that changes")
    need(ignore_index < 0, "an `ignore_index` with probabilities")
    if label_smoothing > 0:
        target = target * (1 - label_smoothing) + label_smoothing / b.to(x.shape[axis], x.dtype)
    terms = logs * target * _class_weights(b, x, weight)
    return _reduced(b, -b.reduce("sum", terms, [axis], False), reduction)
