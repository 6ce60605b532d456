"""NumPy's ufuncs and operators on complex numbers.

Arithmetic follows NumPy's own loops, so infinities, NaN, signed zeros and floating-point flags come
out alike. Its functions are the C library's, which lists special cases. A run that meets one fails.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sot._core import Builder, Value
from sot._frameworks.lowering import pairs
from sot._frameworks.lowering.pairs import Complex
from sot._frameworks.lowering.values import LARGEST, is_int, is_integer, need
from sot._frameworks.numpy import complex_products, ufuncs
from sot._frameworks.tables import Lower

#: NumPy multiplies out the powers whose exponent is an integer smaller than this.
_LEAST_GENERAL_EXPONENT = 100
#: Below this, `exp`, `sinh` and `cosh` of a real number do not overflow.
_GREATEST_EXPONENT = {"float32": 88, "float64": 709}


def _plain_product(x: Complex, y: Complex) -> Complex:
    return Complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


def multiply(b: Builder, x: Complex, y: Complex) -> Complex:
    """NumPy's loop for arrays fuses these products. An iteration would magnify any other choice."""
    if x.ndim == y.ndim == 0:
        return _plain_product(x, y)
    return Complex(
        b.apply("mul_add", x.real, y.real, -(x.imag * y.imag)),
        b.apply("mul_add", x.real, y.imag, x.imag * y.real),
    )


def _is_zero(b: Builder, z: Complex) -> Value:
    return b.apply("eq", z.real, 0) & b.apply("eq", z.imag, 0)


def _either(b: Builder, test: str, z: Complex) -> Value:
    return b.apply(test, z.real) | b.apply(test, z.imag)


def _is_finite(b: Builder, z: Complex) -> Value:
    return b.apply("isfinite", z.real) & b.apply("isfinite", z.imag)


def _by_size(b: Builder, z: Complex) -> tuple[Value, Value, Value]:
    """Return whether the real part is the larger, that part, and the other."""
    is_wide = b.apply("abs", z.real) >= b.apply("abs", z.imag)
    return (
        is_wide,
        b.apply("select", is_wide, z.real, z.imag),
        b.apply("select", is_wide, z.imag, z.real),
    )


def divide(b: Builder, x: Complex, y: Complex) -> Complex:
    """Smith's method, which squares nothing. Zero divides each part by itself."""
    select = functools.partial(b.apply, "select")
    is_wide, large, small = _by_size(b, y)
    is_zero, is_nan = _is_zero(b, y), _either(b, "isnan", y)
    # NumPy's comparison raises "invalid" for NaN, as this quotient of infinities does.
    ratio = select(is_nan, math.inf, small) / select(is_nan, math.inf, select(is_zero, 1, large))
    scale = 1 / select(is_zero, 0, large + small * ratio)
    first, second = select(is_wide, x.real, x.imag), select(is_wide, x.imag, x.real)
    turned = first * ratio
    real = first + second * ratio
    imag = select(is_wide, second, turned) - select(is_wide, turned, second)
    return Complex(select(is_zero, x.real, real) * scale, select(is_zero, x.imag, imag) * scale)


def _reciprocal(b: Builder, z: Complex) -> Complex:
    # NumPy's releases differ at zero.
    b.require(~(_either(b, "isnan", z) | _is_zero(b, z)))
    is_wide, large, small = _by_size(b, z)
    ratio = small / large
    divisor = large + small * ratio
    return Complex(
        b.apply("select", is_wide, 1, ratio) / divisor,
        -b.apply("select", is_wide, ratio, 1) / divisor,
    )


def _sizes(b: Builder, z: Complex) -> tuple[Value, Value]:
    """Return the larger and the smaller size of a part. Both are NaN if either is."""
    sizes = b.apply("abs", z.real), b.apply("abs", z.imag)
    return b.apply("maximum", *sizes), b.apply("minimum", *sizes)


def absolute(b: Builder, z: Complex) -> Value:
    if z.ndim == 0:
        return b.apply("hypot", z.real, z.imag)
    _, large, small = _by_size(b, z)
    ratio = small / b.apply("select", _is_zero(b, z), 1, large)
    size = b.apply("abs", large) * b.apply("sqrt", b.apply("mul_add", ratio, ratio, 1))
    return b.apply("select", _either(b, "isinf", z), math.inf, size)


def _require_moderate(b: Builder, exponent: Value, angle: Value) -> None:
    b.require((exponent < _GREATEST_EXPONENT[angle.dtype]) & b.apply("isfinite", angle))


def _exp(b: Builder, z: Complex) -> Complex:
    _require_moderate(b, z.real, z.imag)
    size = b.apply("exp", z.real)
    return Complex(size * b.apply("cos", z.imag), size * b.apply("sin", z.imag))


def _hyperbolic(b: Builder, x: Value, angle: Value, first: str, second: str) -> tuple[Value, Value]:
    _require_moderate(b, b.apply("abs", x), angle)
    return b.apply(first, x) * b.apply("cos", angle), b.apply(second, x) * b.apply("sin", angle)


def _sin(b: Builder, z: Complex) -> Complex:
    imag, real = _hyperbolic(b, z.imag, z.real, "sinh", "cosh")
    return Complex(real, imag)


def _cos(b: Builder, z: Complex) -> Complex:
    return Complex(*_hyperbolic(b, -z.imag, z.real, "cosh", "sinh"))


def _log(b: Builder, z: Complex) -> Complex:
    """The logarithm of a rounded `abs` would lose its digits near 1."""
    large, small = _sizes(b, z)
    b.require((large > 0) & (large < math.inf))
    ratio = small / large
    size = b.apply("log", large) + 0.5 * b.apply("log1p", ratio * ratio)
    return Complex(size, b.apply("atan2", z.imag, z.real))


def _sqrt(b: Builder, z: Complex) -> Complex:
    """The sign of the imaginary part, even of a zero, picks the side of the cut."""
    large, _ = _sizes(b, z)
    is_zero, bound = b.apply("eq", large, 0), LARGEST[large.dtype] / 64
    b.require((large < bound) & ((large > 1 / bound) | is_zero))
    major = b.apply("sqrt", 0.5 * (b.apply("hypot", z.real, z.imag) + b.apply("abs", z.real)))
    minor = 0.5 * (b.apply("abs", z.imag) / b.apply("select", is_zero, 1, major))
    imag = b.apply("select", z.real > 0, minor, major)
    return Complex(b.apply("select", z.real < 0, minor, major), b.apply("copysign", imag, z.imag))


def _multiplied_out(b: Builder, z: Complex, exponent: int) -> Complex:
    one = pairs.to_complex(b, b.broadcast(b.to(1, z.real.dtype), z.shape), z.dtype)
    if exponent == 0:
        return one
    if 0 < exponent <= 3:
        result = z
        for _ in range(exponent - 1):
            result = _plain_product(z, result)
    else:
        result, square = one, z
        for position, bit in enumerate(reversed(f"{abs(exponent):b}")):
            square = _plain_product(square, square) if position else square
            result = _plain_product(result, square) if bit == "1" else result
    if exponent < 0:
        b.require(~_is_zero(b, z))
        return divide(b, one, result)
    is_zero = _is_zero(b, z)
    return result.map(lambda part: b.apply("select", is_zero, 0, part))


def _power(b: Builder, z: Complex, exponent: Any) -> Complex:
    if isinstance(exponent, int | float | complex):
        if exponent in range(1 - _LEAST_GENERAL_EXPONENT, _LEAST_GENERAL_EXPONENT):
            return _multiplied_out(b, z, int(exponent.real))
    else:
        counts = is_int(exponent) or (isinstance(exponent, Value) and is_integer(exponent.dtype))
        need(not counts, "an integer exponent that is not constant")
    w = pairs.to_complex(b, exponent, z.dtype)
    is_whole = b.apply("eq", w.imag, 0) & b.apply("eq", b.apply("trunc", w.real), w.real)
    b.require(~is_whole | b.apply("eq", w.real, 0))
    return _exp(b, _plain_product(w, _log(b, z)))


def _equal(b: Builder, x: Complex, y: Complex) -> Value:
    return b.apply("eq", x.real, y.real) & b.apply("eq", x.imag, y.imag)


def _logical(op: str) -> Callable[..., Value]:
    return lambda b, *operands: b.apply(op, *(pairs.truth(b, z) for z in operands))


_FORMULAS: dict[str, Callable[..., Any]] = {
    "absolute": absolute,
    "add": lambda b, x, y: Complex(x.real + y.real, x.imag + y.imag),
    "conjugate": lambda b, z: Complex(z.real, -z.imag),
    "cos": _cos,
    "cosh": lambda b, z: Complex(*_hyperbolic(b, z.real, z.imag, "cosh", "sinh")),
    "divide": divide,
    "equal": _equal,
    "exp": _exp,
    "isfinite": _is_finite,
    "isinf": lambda b, z: _either(b, "isinf", z),
    "isnan": lambda b, z: _either(b, "isnan", z),
    "log": _log,
    "log10": lambda b, z: _log(b, z).map(lambda part: part * math.log10(math.e)),
    "matmul": complex_products.bilinear(ufuncs.matmul),
    "multiply": multiply,
    "negative": lambda b, z: Complex(-z.real, -z.imag),
    "not_equal": lambda b, x, y: ~_equal(b, x, y),
    "positive": lambda b, z: z,
    "power": _power,
    "reciprocal": _reciprocal,
    "rint": lambda b, z: z.map(functools.partial(b.apply, "rint")),
    "sin": _sin,
    "sinh": lambda b, z: Complex(*_hyperbolic(b, z.real, z.imag, "sinh", "cosh")),
    "sqrt": _sqrt,
    "square": lambda b, z: multiply(b, z, z),
    "subtract": lambda b, x, y: Complex(x.real - y.real, x.imag - y.imag),
    **{f"logical_{op}": _logical(op) for op in ("and", "not", "or", "xor")},
}


def _ufunc(name: str) -> Lower:
    ufunc, formula = getattr(np, name), _FORMULAS[name]

    def lower(b: Builder, *args: Any, out: Any = None) -> Any:
        operands, out, dtypes = ufuncs.parse(ufunc, args, out)
        if name == "power":
            result = formula(b, pairs.to_complex(b, operands[0], dtypes[0]), operands[1])
        elif name == "matmul" or name.startswith("logical_"):
            result = formula(b, *operands)
        else:
            result = formula(b, *map(pairs.to_complex, [b] * ufunc.nin, operands, dtypes))
        return result if out is None else pairs.store(b, out, result)

    return lower


LOWERINGS = {name: _ufunc(name) for name in _FORMULAS}


@functools.cache
def _takes_all_shortcuts() -> bool:
    """Before NumPy 2.3, `**` has a shortcut for 1 too, and takes floats for ints."""
    return bool(np.signbit((np.full(2, complex(0, -0.0)) ** 1.0).imag).all())


def _power_operator(b: Builder, z: Any, exponent: Any, out: Any = None) -> Any:
    """An array's `**` calls other ufuncs for some exponents, and those sign zeros otherwise."""
    if isinstance(z, Complex) and type(exponent) in (int, float):
        shortcut = {2: "square", -1: "reciprocal", 0.5: "sqrt", 1: "positive"}.get(exponent)
        is_usual = exponent == 0.5 or (type(exponent) is int and exponent != 1)
        if shortcut and (is_usual or _takes_all_shortcuts()):
            if z.ndim > 0:
                return LOWERINGS[shortcut](b, z, out=out)
            # Whether it does so here depends on `z` being an array.
            b.require(b.apply("ne", z.real, 0) & b.apply("ne", z.imag, 0) & _is_finite(b, z))
    return LOWERINGS["power"](b, z, exponent, out=out)


OPERATORS = ufuncs.operators({**LOWERINGS, "power": _power_operator})
