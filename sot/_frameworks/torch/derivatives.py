"""The calls that are differentiated natively, with PyTorch's answers at kinks and infinities.

Where differentiating a call's lowering would give another answer, such as NaN for the sigmoid of
-100, its result gets a surrogate: a linear function of the argument that has the right gradient.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, reductions, shapes
from sot._frameworks.lowering.values import Lowerings, need
from sot._frameworks.tables import Lower
from sot._frameworks.torch.lowerings import LOWERINGS, METHOD_LOWERINGS

#: The graph's own rules give these PyTorch's gradients.
_AS_LOWERED = """
    add sub rsub mul div neg abs maximum minimum where masked_fill addcmul leaky_relu
    exp expm1 log log1p log2 log10 sqrt sin cos tanh atan erf
    sum mean amax amin mse_loss layer_norm rms_norm
    to view reshape view_as flatten unflatten squeeze unsqueeze transpose t permute expand expand_as
    narrow select unbind split chunk
    __add__ __radd__ __sub__ __mul__ __rmul__ __neg__ __abs__
"""

#: By the name of the call's ordinary lowering.
DERIVATIVES = Lowerings({name: LOWERINGS[name] for name in _AS_LOWERED.split()})
_define = DERIVATIVES.define


def _fixed(b: Builder, x: Value) -> Value:
    return b.surrogate(x, 0)


def _with_slope(names: str, slope: Callable[..., Value]) -> None:
    """Define calls of one tensor by `slope(b, x, result, *options)`."""

    def derivative(lower: Lower) -> Lower:
        def lower_with_slope(b: Builder, x: Value, *args: Any, **kwargs: Any) -> Value:
            y: Value = lower(b, x, *args, **kwargs)
            return b.surrogate(y, x * _fixed(b, slope(b, x, y, *args, **kwargs)))

        return lower_with_slope

    DERIVATIVES.update({name: derivative(LOWERINGS[name]) for name in names.split()})


def _silu_slope(b: Builder, x: Value, y: Value) -> Value:
    gate = elementwise.sigmoid(b, x)
    return gate * (1 + x * (1 - gate))


def _gelu_slope(b: Builder, x: Value, y: Value, *, approximate: str = "none") -> Value:
    if approximate == "none":
        density = b.apply("exp", x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
        return 0.5 * (1 + b.apply("erf", x * math.sqrt(0.5))) + x * density
    scale = math.sqrt(2 / math.pi)
    curve = b.apply("tanh", scale * (x + 0.044715 * (x * x * x)))
    inner = scale * (1 + 3 * 0.044715 * (x * x))
    return 0.5 * (1 + curve) + 0.5 * x * (1 - curve * curve) * inner


def _power_slope(b: Builder, x: Value, y: Value, exponent: Any) -> Value:
    need(type(exponent) in (int, float) and exponent not in (0, 1))
    lowered: Value = x if exponent == 2 else LOWERINGS["pow"](b, x, exponent - 1)
    return lowered * float(exponent)


def _softplus_slope(b: Builder, x: Value, y: Value, beta: Any = 1, threshold: Any = 20) -> Value:
    growth = b.apply("exp", x * beta)
    return b.apply("select", x * beta > threshold, 1, growth / (growth + 1))


_with_slope("softplus", _softplus_slope)
_with_slope("sigmoid", lambda b, x, y: (1 - y) * y)
_with_slope("reciprocal", lambda b, x, y: -(y * y))
_with_slope("rsqrt", lambda b, x, y: y * y * y * -0.5)
_with_slope("square", lambda b, x, y: x * 2)
_with_slope("silu", _silu_slope)
_with_slope("gelu", _gelu_slope)
_with_slope("pow __pow__", _power_slope)


@_define("relu")
def _relu(b: Builder, x: Value) -> Value:
    return b.surrogate(LOWERINGS["relu"](b, x), b.apply("select", x <= 0, 0, x))


@_define("logsumexp")
def _logsumexp(b: Builder, x: Value, dim: Any, keepdim: Any = False) -> Value:
    axes = shapes.axes_of(dim, x.ndim)
    need(axes)
    weights = _fixed(b, b.apply("exp", x - b.logsumexp(x, axes, True)))
    y = b.logsumexp(x, axes, bool(keepdim))
    return b.surrogate(y, b.reduce("sum", weights * x, axes, bool(keepdim)))


@_define("__truediv__")
def _divide(b: Builder, x: Any, y: Any) -> Any:
    if isinstance(x, Value):
        return LOWERINGS["__truediv__"](b, x, y)
    return LOWERINGS["mul"](b, DERIVATIVES["reciprocal"](b, y), x)


@_define("softmax")
def _softmax(b: Builder, x: Value, dim: Any, dtype: Any = None) -> Value:
    y = _fixed(b, LOWERINGS["softmax"](b, x, dim, dtype))
    x = b.to(x, y.dtype)
    return b.surrogate(y, y * (x - b.reduce("sum", y * x, [shapes.axis_of(dim, x.ndim)], True)))


@_define("log_softmax")
def _log_softmax(b: Builder, x: Value, dim: Any, dtype: Any = None) -> Value:
    y = _fixed(b, LOWERINGS["log_softmax"](b, x, dim, dtype))
    x, axes = b.to(x, y.dtype), [shapes.axis_of(dim, x.ndim)]
    return b.surrogate(y, x - b.reduce("sum", b.apply("exp", y) * x, axes, True))


def _joining(lower: Lower) -> Lower:
    def lower_whole(b: Builder, *args: Any, **kwargs: Any) -> Value:
        # Else a slice would read its part directly, and the others would get no zeros.
        joined = lower(b, *args, **kwargs)
        return b.surrogate(joined, joined)

    return lower_whole


DERIVATIVES.update(cat=_joining(LOWERINGS["cat"]), stack=_joining(LOWERINGS["stack"]))


@_define("matmul")
def _matmul(b: Builder, x: Value, y: Value) -> Any:
    # The products in a gradient are not tiled.
    need(reductions.is_fused_product(x, y))
    return reductions.matmul(b, x, y)


@_define("bmm")
def _bmm(b: Builder, x: Value, y: Value) -> Any:
    need(x.shape[0] == y.shape[0])
    return _matmul(b, x, y)


@_define("linear")
def _linear(b: Builder, x: Value, weight: Value, bias: Any = None) -> Any:
    need(reductions.is_fused_product(x, shapes.permute(b, weight)))
    return LOWERINGS["linear"](b, x, weight, bias)


@_define("__getitem__")
def _getitem(b: Builder, x: Value, key: Any) -> Any:
    for item in key if isinstance(key, tuple) else (key,):
        need(not isinstance(item, Value) and getattr(item, "step", None) in (None, 1))
    return LOWERINGS["__getitem__"](b, x, key)


_BY_LOWERING = {
    METHOD_LOWERINGS["where"]: METHOD_LOWERINGS["where"],
    **{LOWERINGS[name]: derivative for name, derivative in DERIVATIVES.items()},
}


def lowering(lower: Lower) -> Lower | None:
    """Return the form of a row's lowering that can be differentiated, if there is one."""
    return _BY_LOWERING.get(lower)
