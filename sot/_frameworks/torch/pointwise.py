"""PyTorch's elementwise calls as graph operations, with its promotion rules."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, values
from sot._frameworks.lowering.elementwise import compute
from sot._frameworks.lowering.values import Lowerings, convert, is_float
from sot._frameworks.tables import Lower
from sot._frameworks.torch import halves

#: None of these reads `b.results`, so the in-place, `out=` and list forms are derived from them.
POINTWISE = Lowerings()
_define = POINTWISE.define


def _name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _promoted(first: str | None, second: str | None) -> str | None:
    if first is None or second is None or first == second:
        return first or second
    return _name(torch.promote_types(getattr(torch, first), getattr(torch, second)))


def _rank_and_dtype(operand: Any) -> tuple[int, str]:
    if isinstance(operand, Value):
        return 2 if operand.ndim else 1, operand.dtype
    if values.is_real(operand):
        return 0, _name(torch.get_default_dtype())
    values.need_real(operand)
    return 0, "bool" if isinstance(operand, bool) else "int64"


def common_dtype(*operands: Any) -> str:
    """As `torch.result_type`: scalars, then rank-0 tensors, count only if of a higher category."""
    described = [_rank_and_dtype(operand) for operand in operands]
    if len({dtype for _, dtype in described}) == 1:
        return described[0][1]
    lower = None
    for rank in range(3):
        higher = functools.reduce(_promoted, (d for r, d in described if r == rank), None)
        if higher in (None, "bool") or (lower and is_float(lower) and not is_float(higher or "")):
            higher = _promoted(higher, lower)
        lower = higher
    assert lower is not None
    return lower


def _common(b: Builder, *operands: Any) -> list[Value]:
    dtype = common_dtype(*operands)
    return [convert(b, operand, dtype) for operand in operands]


def _floating(b: Builder, *operands: Any) -> list[Value]:
    dtype = common_dtype(*operands, 1.0)
    return [convert(b, operand, dtype) for operand in operands]


_graph_ops = functools.partial(elementwise.define_ops, POINTWISE)
_graph_ops(_floating, elementwise.C_FUNCTIONS)
_graph_ops(
    _floating,
    """atan2 copysign erf erfc exp2 hypot arccos=acos arccosh=acosh arcsin=asin arcsinh=asinh
    arctan=atan arctan2=atan2 arctanh=atanh true_divide=div""",
)
_graph_ops(
    _common,
    """abs ceil eq floor fmax fmin ge gt isfinite isinf isnan le lt maximum minimum mul ne neg
    signbit trunc absolute=abs bitwise_and=and bitwise_left_shift=shl bitwise_not=not bitwise_or=or
    bitwise_right_shift=shr bitwise_xor=xor fix=trunc
    floor_divide=floor_div greater=gt greater_equal=ge less=lt less_equal=le
    multiply=mul negative=neg not_equal=ne round=rint""",
)
_graph_ops(elementwise.truths, elementwise.LOGICAL)


def _divisible(b: Builder, *operands: Any) -> list[Value]:
    """The vector code for remainders gives NaN if the quotient overflows; its tail does not."""
    x, y = _common(b, *operands)
    if is_float(x.dtype):
        b.require(~b.apply("isinf", x / y) | b.apply("isinf", x) | b.apply("eq", y, 0))
    return [x, y]


_graph_ops(_divisible, "fmod=trunc_mod")


def _scaled(b: Builder, x: Value, factor: Any) -> Value:
    return x if type(factor) in (int, float) and factor == 1 else x * convert(b, factor, x.dtype)


@_define("add")
def _add(b: Builder, x: Any, other: Any, *, alpha: Any = 1) -> Value:
    left, right = _common(b, x, other)
    return compute(b, "add", left, _scaled(b, right, alpha))


@_define("sub subtract")
def _sub(b: Builder, x: Any, other: Any, *, alpha: Any = 1) -> Value:
    left, right = _common(b, x, other)
    return left - _scaled(b, right, alpha)


@_define("div divide")
def _div(b: Builder, x: Any, other: Any, *, rounding_mode: Any = None) -> Value:
    if rounding_mode is None:
        return compute(b, "div", *_floating(b, x, other))
    values.need(not b.is_cuda, "a rounding division, which CUDA's kernels do their own way")
    return compute(b, f"{rounding_mode}_div", *_common(b, x, other))


def divide_operator(b: Builder, x: Any, y: Any) -> Any:
    if isinstance(x, Value):
        return POINTWISE["div"](b, x, y)
    # `Tensor.__rtruediv__` multiplies by the reciprocal.
    return POINTWISE["mul"](b, POINTWISE["reciprocal"](b, y), x)


@_define("pow")
def _pow(b: Builder, x: Any, exponent: Any) -> Value:
    base = convert(b, x, common_dtype(x, exponent))
    if isinstance(exponent, float) and exponent == -0.5:
        return 1 / b.apply("sqrt", base)
    return elementwise.power(b, base, exponent, half_is_sqrt=True)


@_define("sign sgn")
def _sign(b: Builder, x: Value) -> Value:
    # The sign of NaN is 0.
    return b.to(x > 0, x.dtype) - b.to(x < 0, x.dtype)


@_define("clamp clip")
def _clamp(b: Builder, x: Value, min: Any = None, max: Any = None) -> Value:  # noqa: A002
    dtype = common_dtype(x, *(bound for bound in (min, max) if bound is not None))
    return elementwise.clip(b, b.to(x, dtype), min, max)


@_define("addcmul")
def _addcmul(b: Builder, x: Value, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Value:
    base, left, right = _common(b, x, tensor1, tensor2)
    # The gradient kernel multiplies at full size before it sums, which shows at infinities.
    left = b.broadcast(left, (base + left + right).shape)
    return base + _scaled(b, left, value) * right


@_define("addcdiv")
def _addcdiv(b: Builder, x: Value, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Value:
    base, left, right = _common(b, x, tensor1, tensor2)
    return base + _scaled(b, left, value) / right


@_define("threshold")
def _threshold(b: Builder, x: Value, threshold: Any, value: Any) -> Value:
    values.need_floats(x)
    return elementwise.where(b, x <= threshold, value, x, x.dtype)


def _on_floats(formula: Callable[..., Value]) -> Lower:
    return lambda b, x: formula(b, *_floating(b, x))


POINTWISE.update(
    # MKL's root is not always the nearest.
    sqrt=_on_floats(lambda b, x: b.approximate(b.apply("sqrt", x))),
    remainder=lambda b, x, other: elementwise.remainder(b, *_divisible(b, x, other)),
    logaddexp=lambda b, x, other: elementwise.logaddexp(b, *_floating(b, x, other)),
    rsub=lambda b, x, other, *, alpha=1: _sub(b, other, x, alpha=alpha),
    clamp_min=lambda b, x, bound: _clamp(b, x, min=bound),
    clamp_max=lambda b, x, bound: _clamp(b, x, max=bound),
    square=lambda b, x: x * x,
    reciprocal=_on_floats(lambda b, x: 1 / x),
    rsqrt=_on_floats(lambda b, x: 1 / b.apply("sqrt", x)),
    lerp=lambda b, x, end, weight: elementwise.lerp(b, *_common(b, x, end, weight)),
    fill=lambda b, x, value: values.full(b, x.shape, value, x.dtype),
    zero=lambda b, x: values.full(b, x.shape, 0, x.dtype),
    tril=lambda b, x, diagonal=0: elementwise.triangle(b, x, diagonal, lower=True),
    triu=lambda b, x, diagonal=0: elementwise.triangle(b, x, diagonal, lower=False),
    sigmoid=_on_floats(elementwise.sigmoid),
    nan_to_num=elementwise.nan_to_num,
    frac=lambda b, x: x - b.apply("trunc", x),
    log_sigmoid=elementwise.log_sigmoid,
    gelu=lambda b, x, *, approximate="none": elementwise.gelu(b, x, approximate == "tanh"),
    silu=elementwise.silu,
    relu=lambda b, x: elementwise.clip(b, x, 0, None),
    relu6=lambda b, x: elementwise.clip(b, x, 0, 6),
    hardtanh=lambda b, x, min_val=-1, max_val=1: elementwise.clip(b, x, min_val, max_val),
    hardsigmoid=lambda b, x: elementwise.clip(b, x + 3, 0, 6) / 6,
    hardswish=elementwise.hardswish,
    leaky_relu=lambda b, x, negative_slope=0.01: elementwise.leaky_relu(b, x, negative_slope),
    elu=lambda b, x, alpha=1: elementwise.elu(b, x, alpha),
    softplus=lambda b, x, beta=1, threshold=20: elementwise.softplus(b, x, beta, threshold),
    mish=lambda b, x: x * b.apply("tanh", b.apply("log1p", b.apply("exp", x))),
    masked_fill=lambda b, x, mask, value: elementwise.where(b, mask, value, x, x.dtype),
    copy=lambda b, x, source, non_blocking=False: b.broadcast(convert(b, source, x.dtype), x.shape),
)
halves.extend_pointwise(POINTWISE, common_dtype)
