"""The calls that are differentiated natively, with Paddle's answers at kinks and infinities."""

import functools
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import gradients, values, windows
from sot._frameworks.lowering.values import Lowerings, need
from sot._frameworks.paddle import layers, pointwise
from sot._frameworks.paddle.functions import FUNCTION_LOWERINGS, batch_norm
from sot._frameworks.paddle.losses import LOSSES
from sot._frameworks.paddle.lowerings import (
    LOWERINGS,
    METHOD_LOWERINGS,
    layer_norm,
    with_common_keywords,
)
from sot._frameworks.tables import Lower

#: Every lowering, by the name of its kernel or method, or as `paddle.name` for a function.
_ORDINARY = {
    **LOWERINGS,
    **METHOD_LOWERINGS,
    **{f"paddle.{name}": lower for name, lower in FUNCTION_LOWERINGS.items()},
}

#: The graph's own rules give these Paddle's gradients.
_AS_LOWERED = """
    add subtract multiply scale where masked_fill tril triu
    exp log1p log2 log10 sqrt sin cos tan tanh sinh cosh atan erf
    sum cumsum mean mean_all matmul bmm linear
    conv2d depthwise_conv2d conv2d_transpose depthwise_conv2d_transpose
    assign clone reshape flatten squeeze unsqueeze transpose expand tile flip
    split split_with_num unbind gather index_select dropout __getitem__ _tensor_use_gpudnn
    __add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __neg__
    __matmul__ paddle.reshape paddle.where paddle.var paddle.std
"""

#: By the name of the call's ordinary lowering.
DERIVATIVES = Lowerings({name: _ORDINARY[name] for name in (*_AS_LOWERED.split(), *LOSSES)})
_define = DERIVATIVES.define

for _name in ("concat", "stack"):
    DERIVATIVES[_name] = gradients.joining(_ORDINARY[_name])
for _name in ("amax", "amin", "max", "min"):
    DERIVATIVES[_name] = gradients.without_nan(_ORDINARY[_name])


def _quotient(name: str) -> Lower:
    def lower(b: Builder, *operands: Any) -> Value:
        y: Value = _ORDINARY[name](b, *operands)
        top, bottom = operands[::-1] if name == "__rtruediv__" else operands
        if not isinstance(bottom, Value) or bottom.dtype != y.dtype:
            return y
        # The kernel divides last, so a gradient of zero stays zero where `y / bottom` overflows.
        held = b.hold(bottom)
        return b.custom_gradient(y, b.to(top, y.dtype) / held - bottom / held * b.hold(y))

    return lower


DERIVATIVES.update({name: _quotient(name) for name in ("divide", "__truediv__", "__rtruediv__")})


def _power_derivative(b: Builder, x: Value, y: Value, exponent: Any) -> tuple[float, Value]:
    need(type(exponent) in (int, float) and exponent not in (0, 1), "the gradient of this exponent")
    exponent = pointwise.single(b, exponent)
    lowered: Value = x if exponent == 2 else _ORDINARY["pow"](b, x, exponent - 1)
    return float(exponent), lowered


@_define("abs __abs__")
def _abs(b: Builder, x: Value) -> Value:
    # At zero the kernel drops the gradient, even if it is NaN.
    y, passes = _ORDINARY["abs"](b, x), b.apply("ne", x, 0)
    derivative = b.apply("select", passes, x / y, 0)
    return gradients.with_derivative(b, y, gradients.gated(b, x, x, passes), derivative)


def _silu_derivative(b: Builder, x: Value, y: Value) -> Value:
    if b.is_cuda:
        gate = gradients.sigmoid(b, x)
        return gate * (1 + x * (1 - gate))
    # Eigen's exponential is never quite zero, which shows in a product with a huge number.
    b.require(b.apply("abs", x) < 1e30)
    decay = b.apply("exp", -x)
    return 1 / (1 + decay) * (1 + x * decay / (1 + decay))


def _gelu_derivative(b: Builder, x: Value, y: Value, approximate: Any = False) -> Value:
    return gradients.gelu_derivative(b, x, pointwise.is_approximate(approximate))


def _leaky_derivative(b: Builder, x: Value, y: Value, slope: Any) -> Value:
    return b.to(x < 0, x.dtype) * b.to(slope, x.dtype) + b.to(x >= 0, x.dtype)


DERIVATIVES.update(
    gradients.with_derivatives(
        _ORDINARY,
        # The order of the factors decides whether a gradient of zero meets an overflow.
        log=lambda b, x, y: 1 / x,
        reciprocal=lambda b, x, y: (-y, y),
        rsqrt=lambda b, x, y: (y * -0.5, y, y),
        square=lambda b, x, y: (2, x),
        silu=_silu_derivative,
        gelu=_gelu_derivative,
        pow=_power_derivative,
        __pow__=_power_derivative,
        leaky_relu=_leaky_derivative,
        relu6=lambda b, x, y: b.to((y > 0) & (y < 6), x.dtype),
    )
)


_multiplying_relu = gradients.with_derivatives(_ORDINARY, relu=lambda b, x, y: b.to(y > 0, x.dtype))


@_define("relu")
def _relu(b: Builder, x: Value) -> Any:
    # CUDA's kernel selects, and so drops a gradient that is not finite.
    if not b.is_cuda:
        return _multiplying_relu["relu"](b, x)
    y = _ORDINARY["relu"](b, x)
    return gradients.gated(b, y, x, y > 0)


@_define("expm1")
def _expm1(b: Builder, x: Value) -> Value:
    # The kernel adds two terms, which an infinite gradient makes NaN of.
    y = _ORDINARY["expm1"](b, x)
    return b.custom_gradient(y, x * b.hold(y) + x)


@_define("cast")
def _cast(b: Builder, x: Value, dtype: Any) -> Any:
    # Paddle sends gradients through integers and bools too, converted to their dtype.
    values.need_floats(x)
    need(values.is_float(values.result_dtype(b)), "a gradient through integers")
    return _ORDINARY["cast"](b, x, dtype)


@_define("paddle.clip")
def _clip(b: Builder, x: Value, min: Any = None, max: Any = None) -> Value:  # noqa: A002
    y, largest = _ORDINARY["paddle.clip"](b, x, min, max), values.LARGEST[x.dtype]
    inside = (x >= (-largest if min is None else min)) & (x <= (largest if max is None else max))
    return gradients.gated(b, y, x, inside)


def _extremum(name: str, wins: str) -> Lower:
    def lower(b: Builder, x: Value, y: Value) -> Value:
        # Unlike the graph's own rule, this gives neither side a gradient at NaN.
        # A tie's share is a term of its own, so an infinite gradient always becomes NaN.
        tie = b.hold(b.to(b.apply("eq", x, y), x.dtype) * 0.5)
        first, second = (b.hold(b.to(b.apply(wins, *pair), x.dtype)) for pair in ((x, y), (y, x)))
        return b.custom_gradient(
            _ORDINARY[name](b, x, y), x * first + x * tie + y * second + y * tie
        )

    return lower


DERIVATIVES.update(maximum=_extremum("maximum", "gt"), minimum=_extremum("minimum", "lt"))


@_define("paddle.batch_norm")
def _batch_norm(
    b: Builder, x: Value, running_mean: Value, running_var: Value, *args: Any, **kwargs: Any
) -> Any:
    # The kernel gives its statistics no gradient.
    fixed = (b.custom_gradient(statistic, 0) for statistic in (running_mean, running_var))
    return _ORDINARY["paddle.batch_norm"](b, x, *fixed, *args, **kwargs)


@_define("pool2d")
def _pool2d(b: Builder, x: Value, *args: Any) -> Value:
    # The gradient of an average has a factor in float32, whatever the dtype.
    is_exact = values.counted(args, 10)[6] == "max" or x.dtype == "float32"
    need(is_exact, "the gradient of average pooling that is not float32")
    return layers.pool2d(windows.first_maximum, b, x, *args)


@_define("embedding")
def _embedding(b: Builder, x: Value, weight: Value, padding_idx: Any, sparse: Any) -> Any:
    need(not sparse, "a sparse gradient")
    return _ORDINARY["embedding"](b, x, weight, padding_idx, sparse)


DERIVATIVES.update(gradients.softmaxes(_ORDINARY))
DERIVATIVES["layer_norm"] = functools.partial(layer_norm, learns=True)
DERIVATIVES["paddle.training_batch_norm"] = functools.partial(batch_norm, by_batch=True)

DERIVATIVES.wrap("paddle.clip", values.with_keywords)

_BY_LOWERING = {
    _ORDINARY[name]: with_common_keywords(name, derivative) if name in LOWERINGS else derivative
    for name, derivative in DERIVATIVES.items()
}
lowering = _BY_LOWERING.get

#: Paddle's gradients of these mix what they saved in ways that show only after a write.
PRIVATE = {**dict.fromkeys(("amax", "amin", "max", "min"), (0, True)), "pool2d": (1, True)}
private_tensors = {_ORDINARY[name]: tensors for name, tensors in PRIVATE.items()}.get
