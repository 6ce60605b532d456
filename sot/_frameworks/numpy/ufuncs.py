"""NumPy's ufuncs and operators as graph operations.

NumPy itself resolves the dtypes. Its floating-point warnings need no code here: a kernel that
raises a watched flag is run again by NumPy.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, halves, matrices, values
from sot._frameworks.lowering.elementwise import compute
from sot._frameworks.lowering.pairs import Complex, ComplexNumber
from sot._frameworks.lowering.values import convert, need
from sot._frameworks.tables import Lower, renamed

#: The graph operation of each ufunc that is one, and the ufunc of each operator.
_GRAPH_OPS = renamed("""
    add cbrt ceil copysign cos cosh exp exp2 expm1 floor fmax fmin hypot isfinite isinf isnan log
    log10 log1p log2 maximum minimum rint sign signbit sin sinh sqrt tan tanh trunc
    arccos=acos arccosh=acosh arcsin=asin arcsinh=asinh arctan=atan arctan2=atan2 arctanh=atanh
    absolute=abs fabs=abs negative=neg subtract=sub multiply=mul divide=div
    floor_divide=floor_div fmod=trunc_mod remainder=floor_mod
    bitwise_and=and bitwise_or=or bitwise_xor=xor invert=not left_shift=shl right_shift=shr
    equal=eq not_equal=ne greater=gt greater_equal=ge less=lt less_equal=le
""")
_OPERATOR_UFUNCS = renamed("""
    abs=absolute neg=negative pos=positive add sub=subtract mul=multiply matmul
    truediv=divide floordiv=floor_divide mod=remainder pow=power
    and=bitwise_and or=bitwise_or xor=bitwise_xor invert lshift=left_shift rshift=right_shift
    eq=equal ne=not_equal gt=greater ge=greater_equal lt=less le=less_equal
""")
#: On integer scalars these operators warn of overflow, though their ufuncs wrap around.
_CHECKED_ON_SCALARS = ("abs", "add", "mul", "neg", "pow", "sub")
#: NumPy works out a dtype's name in Python, each time.
_name_of = functools.cache(operator.attrgetter("name"))


def _logaddexp(b: Builder, x: Value, y: Value) -> Value:
    # NumPy warns of a NaN.
    b.require(~(b.apply("isnan", x) | b.apply("isnan", y)))
    return elementwise.logaddexp(b, x, y)


@functools.cache
def _takes_roots() -> bool:
    """Whether the ufunc takes the number 0.5 for `sqrt`. In NumPy 2.0 only the operator does."""
    return bool(np.signbit(np.power(np.full(2, -0.0), 0.5)).all())


def _require_no_pole(b: Builder, base: Value, exponent: Any) -> None:
    """With AVX-512, NumPy warns of `0 ** -inf`, where the C library raises no flag."""
    is_finite = isinstance(exponent, int | float) and exponent != -math.inf
    if values.is_float(base.dtype) and not is_finite:
        b.require(
            b.apply("ne", convert(b, exponent, base.dtype), -math.inf) | b.apply("ne", base, 0)
        )


def _power_of_number(b: Builder, base: Value, exponent: Value) -> Value:
    _require_no_pole(b, base, exponent)
    return compute(b, "pow", base, exponent)


def _power(b: Builder, base: Value, exponent: Any, in_halves: bool) -> Value:
    """Depending on strides and dtypes, NumPy may take the exponent 0.5 for `sqrt`."""
    is_ambiguous = in_halves or isinstance(exponent, Value)
    if values.is_float(base.dtype) and (is_ambiguous or (exponent == 0.5 and not _takes_roots())):
        b.require(b.apply("ne", b.to(exponent, base.dtype), 0.5) | ~b.apply("signbit", base))
    need(base.ndim > 0 or exponent != 0.5, "a power of a scalar that may be its root")
    _require_no_pole(b, base, exponent)
    result = elementwise.power(b, base, exponent, half_is_sqrt=True)
    # A scalar is squared by `pow`.
    return b.approximate(result) if base.ndim == 0 and values.is_float(base.dtype) else result


def _graph_op(op: str) -> Callable[..., Value]:
    return lambda b, *operands: compute(b, op, *operands)


def matmul(b: Builder, x: Value, y: Value) -> Value:
    # OpenBLAS streams a large matrix past a lone row at least as fast as the library kernel does.
    if not values.is_exported(b) and y.ndim == 2 and y.shape[0] * y.shape[1] >= 1 << 19:
        need(math.prod(x.shape[:-1]) > 1, "one row times a large matrix")
    # It computes half of a matrix times its own transpose, and our bands five eighths.
    is_large = y.ndim >= 2 and b.estimate(y.shape[-2]) >= 512 and b.estimate(y.shape[-1]) >= 128
    if not values.is_exported(b) and is_large:
        need(not matrices.may_be_gram(b, x, y), matrices.SLOWER)
    return matrices.matmul(b, x, y)


_FORMULAS: dict[str, Callable[..., Value]] = {
    **{name: _graph_op(op) for name, op in _GRAPH_OPS.items()},
    **dict.fromkeys(("deg2rad", "radians"), lambda b, x: b.approximate(x * (math.pi / 180))),
    **dict.fromkeys(("rad2deg", "degrees"), lambda b, x: b.approximate(x * (180 / math.pi))),
    "conjugate": lambda b, x: b.copy(x),
    "logaddexp": _logaddexp,
    "matmul": matmul,
    "positive": lambda b, x: b.copy(x),
    "power": _power_of_number,
    "reciprocal": lambda b, x: 1 / x,
    "square": lambda b, x: x * x,
}
elementwise.define_ops(_FORMULAS, elementwise.truths, elementwise.LOGICAL)


def _kind(operand: Any) -> Any:
    """Describe an operand to `resolve_dtypes`, which takes Python's types as weak scalars."""
    if isinstance(operand, Value | Complex):
        return np.dtype(operand.dtype)
    if isinstance(operand, bool):
        return np.dtype(bool)
    if isinstance(operand, complex | ComplexNumber):
        return complex
    values.need_real(operand)
    return int if values.is_int(operand) else float


def parse(ufunc: Any, args: tuple[Any, ...], out: Any) -> tuple[tuple[Any, ...], Any, list[str]]:
    """Return a call's operands, its `out` however that was passed, and the dtypes of its loop."""
    operands = args[: ufunc.nin]
    if len(args) > ufunc.nin:
        (out,) = values.counted(args[ufunc.nin :], 1)
    if isinstance(out, tuple):
        (out,) = out
    return operands, out, list(map(_name_of, ufunc.resolve_dtypes((*map(_kind, operands), None))))


def _ufunc(name: str) -> Lower:
    ufunc, formula = getattr(np, name), _FORMULAS[name]

    def lower(b: Builder, *args: Any, out: Any = None) -> Value:
        operands, out, dtypes = parse(ufunc, args, out)
        need("object" not in dtypes, "a comparison of Python ints")
        in_halves = values.is_half(dtypes[0])
        if in_halves:
            operands = tuple(halves.rounded(b, x, dtypes[0]) for x in operands)
            dtypes = ["float32"] * ufunc.nin
        if name == "power" and isinstance(operands[0], Value):
            base = b.to(operands[0], dtypes[0])
            result = _power(b, base, operands[1], in_halves)
        else:
            result = formula(b, *map(convert, [b] * ufunc.nin, operands, dtypes))
        if in_halves:
            result = halves.narrowed(b, result, "float16")
        return result if out is None else values.store(b, out, result)

    return lower


LOWERINGS = {name: _ufunc(name) for name in _FORMULAS}


def _operator_methods(name: str, ufunc: Lower) -> dict[str, Lower]:
    def lower(b: Builder, *operands: Any) -> Any:
        result = ufunc(b, *operands)
        if name in _CHECKED_ON_SCALARS:
            is_checked = result.ndim == 0 and values.is_integer(result.dtype)
            need(not is_checked, "an integer scalar, which warns if it overflows")
        return result

    return {
        f"__{name}__": lower,
        f"__r{name}__": values.reflected(lower),
        f"__i{name}__": lambda b, x, y: ufunc(b, x, y, out=x),
    }


def operators(lowerings: Mapping[str, Lower]) -> dict[str, Lower]:
    """Return the lowerings of the operator methods, given those of their ufuncs."""
    return {
        method: lower
        for name, ufunc in _OPERATOR_UFUNCS.items()
        if ufunc in lowerings
        for method, lower in _operator_methods(name, lowerings[ufunc]).items()
    }


OPERATORS = operators(LOWERINGS)
