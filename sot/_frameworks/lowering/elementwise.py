"""Elementwise formulas. Their tensor operands already have the dtype to compute in."""

import math
from collections.abc import Callable
from typing import Any

from sot._core import Builder, Number, Value
from sot._frameworks.lowering import values
from sot._frameworks.lowering.values import LARGEST, convert, is_float, is_int, need
from sot._frameworks.tables import Lower, renamed

#: Operations on floats that every framework names as C does. Each has its own `sqrt`.
C_FUNCTIONS = """
    acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2 sin sinh tan tanh
"""
LOGICAL = "logical_and=and logical_not=not logical_or=or logical_xor=xor"
_ON_BOOLS = {"add": "or", "mul": "and"}
_DIVISIONS = ("floor_div", "floor_mod", "trunc_div", "trunc_mod")
_ROUNDINGS = ("floor", "ceil", "trunc", "rint")
_TESTS_ON_INTEGERS = {"isnan": False, "isinf": False, "isfinite": True}


def compute(b: Builder, op: str, *operands: Value) -> Value:
    """Apply a graph operation, extended to bools and integers as the frameworks agree on."""
    x, y = operands[0], operands[-1]
    if is_float(x.dtype):
        return b.apply(op, *operands)
    if op in _TESTS_ON_INTEGERS:
        return b.copy(b.broadcast(b.to(_TESTS_ON_INTEGERS[op], "bool"), x.shape))
    if op in _ROUNDINGS or (op == "abs" and x.dtype == "bool"):
        return b.copy(x)
    if x.dtype == "bool":
        return b.apply(_ON_BOOLS.get(op, op), *operands)
    least = values.limits(x.dtype)[0]
    if op in _DIVISIONS:
        b.require(b.apply("ne", y, 0))
        if least < 0:
            b.require(b.apply("ne", x, least) | b.apply("ne", y, -1))
    elif op == "pow" and least < 0:
        b.require(y >= 0)
    return b.apply(op, *operands)


def define_ops(table: dict[str, Lower], prepare: Callable[..., list[Value]], names: str) -> None:
    """Define each `name` as the graph operation of that name, and each `name=op` as `op`."""

    def lowering(op: str) -> Lower:
        return lambda b, *operands: compute(b, op, *prepare(b, *operands))

    table.update({name: lowering(op) for name, op in renamed(names).items()})


def truths(b: Builder, *operands: Any) -> list[Value]:
    return [convert(b, operand, "bool") for operand in operands]


def power(b: Builder, x: Value, exponent: Any, half_is_sqrt: bool) -> Value:
    """Raise to a tensor or a scalar. `sqrt` differs from `pow` at -0 and at -inf."""
    if isinstance(exponent, Number) and half_is_sqrt:
        b.require(b.apply("ne", b.apply("abs", exponent.value), 0.5))
    # As a float32, a greater odd exponent would become even.
    need(not is_int(exponent) or -(2**24) <= exponent <= 2**24, "a huge exponent")
    if type(exponent) in (int, float):
        if exponent == 2:
            return x * x
        if exponent == 3:
            return x * x * x
        if exponent == 4:
            return (x * x) * (x * x)
        if exponent == -1 and is_float(x.dtype):
            return b.approximate(1 / x)
        if exponent == 0.5 and half_is_sqrt:
            return b.approximate(b.apply("sqrt", x))
    return compute(b, "pow", x, convert(b, exponent, x.dtype))


def remainder(b: Builder, x: Value, y: Value) -> Value:
    """Python's `%`, except that a zero keeps the dividend's sign, as in PyTorch and Paddle."""
    if not is_float(x.dtype):
        return compute(b, "floor_mod", x, y)
    rest = b.apply("trunc_mod", x, y)
    wrong_sign = b.apply("ne", rest, 0) & b.apply("xor", rest < 0, y < 0)
    return b.apply("select", wrong_sign, rest + y, rest)


def clip(b: Builder, x: Value, low: Any, high: Any) -> Value:
    """Either bound may be None. NaN propagates, and `high` wins over `low`."""
    for op, beyond, bound in (("maximum", "lt", low), ("minimum", "gt", high)):
        if bound is None:
            continue
        limit = convert(b, bound, x.dtype)
        if not isinstance(bound, Value) and not (isinstance(bound, float) and math.isnan(bound)):
            # This form keeps a negative zero that equals the bound.
            x = b.apply("select", b.apply(beyond, x, limit), limit, x)
        else:
            x = b.apply(op, x, limit)
    return x


def where(b: Builder, condition: Any, x: Any, y: Any, dtype: str) -> Value:
    return b.apply(
        "select", convert(b, condition, "bool"), convert(b, x, dtype), convert(b, y, dtype)
    )


def without_nan(b: Builder, x: Value, filler: Any) -> Value:
    return where(b, b.apply("isnan", x), filler, x, x.dtype) if is_float(x.dtype) else x


def nan_to_num(
    b: Builder, x: Value, nan: Any = None, posinf: Any = None, neginf: Any = None
) -> Value:
    values.need_floats(x)
    largest = LARGEST[x.dtype]
    result = without_nan(b, x, 0 if nan is None else nan)
    for sign, given in ((1, posinf), (-1, neginf)):
        found = b.apply("eq", x, sign * math.inf)
        result = where(b, found, sign * largest if given is None else given, result, x.dtype)
    return result


def triangle(b: Builder, x: Value, diagonal: Any, lower: bool) -> Value:
    need(x.ndim >= 2, "the triangle of a vector")
    need(is_int(diagonal) and -(2**31) < diagonal < 2**31, "a diagonal that is not a small int")
    rows, columns = x.shape[-2:]
    offset = b.iota(columns) - b.reshape(b.iota(rows), (rows, 1))
    bound = convert(b, diagonal, "int64")
    return where(b, offset <= bound if lower else offset >= bound, x, 0, x.dtype)


def lerp(b: Builder, start: Value, end: Value, weight: Value) -> Value:
    """Step from the nearer end, so that weights of 0 and 1 are exact."""
    gap = end - start
    near_start = b.apply("abs", weight) < 0.5
    return b.apply("select", near_start, start + weight * gap, end - gap * (1 - weight))


def logaddexp(b: Builder, x: Value, y: Value) -> Value:
    # Equal infinities have no difference.
    same = b.apply("eq", x, y)
    gap = b.apply("select", same, 0, x) - b.apply("select", same, 0, y)
    return b.apply("maximum", x, y) + b.apply("log1p", b.apply("exp", -b.apply("abs", gap)))


def sigmoid(b: Builder, x: Value) -> Value:
    return 1 / (1 + b.apply("exp", -x))


def log_sigmoid(b: Builder, x: Value) -> Value:
    return b.apply("minimum", x, 0) - b.apply("log1p", b.apply("exp", -b.apply("abs", x)))


def silu(b: Builder, x: Value) -> Value:
    return x / (1 + b.apply("exp", -x))


def gelu(b: Builder, x: Value, approximate: bool) -> Value:
    if approximate:
        inner = math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))
        return 0.5 * x * (1 + b.apply("tanh", inner))
    y = 0.5 * x * (1 + b.apply("erf", x * math.sqrt(0.5)))
    # Some kernels overflow before they halve, and some give NaN for infinity.
    values.require_on_cpu(b, ~(y > LARGEST[y.dtype] / 2))
    return y


def leaky_relu(b: Builder, x: Value, slope: Any) -> Value:
    values.need_floats(x)
    return b.apply("select", x > 0, x, x * slope)


def elu(b: Builder, x: Value, alpha: Any) -> Value:
    need(not isinstance(alpha, float) or math.isfinite(alpha), "an alpha that is not finite")
    return b.apply("select", x > 0, x, b.apply("expm1", x) * alpha)


def softplus(b: Builder, x: Value, beta: Any, threshold: Any) -> Value:
    scaled = x * beta
    return b.apply("select", scaled > threshold, x, b.apply("log1p", b.apply("exp", scaled)) / beta)


def hardswish(b: Builder, x: Value) -> Value:
    return x * clip(b, x + 3, 0, 6) / 6
