"""The IR's elementwise nodes, in ONNX's ops. `graph/ir/ops.def` defines them."""

import math
import operator
from collections.abc import Callable
from typing import Any

from sot._frameworks.lowering.values import is_float
from sot._frameworks.tables import renamed
from sot._program.onnx_graph import Tensor

#: ONNX Runtime has these only in float32.
SINGLE_ONLY = ("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "erf", "erfc")


def where(condition: Tensor, x: Any, y: Any) -> Tensor:
    return condition.apply("Where", x, y)


def _subtract(x: Tensor, y: Tensor) -> Any:
    # Runtimes fold the addition of a constant into a convolution, but not its subtraction.
    return x + -y if y.is_constant and is_float(y.dtype) else x - y


def _signbit(x: Tensor) -> Any:
    return (x < 0) | (1 / x < 0)


def _copysign(x: Any, y: Tensor) -> Tensor:
    return where(_signbit(y), -abs(x), abs(x))


def _trunc(x: Tensor) -> Tensor:
    return where(x < 0, x.apply("Ceil"), x.apply("Floor"))


def _trunc_div(x: Tensor, y: Tensor) -> Any:
    return _trunc(x / y) if is_float(x.dtype) else x / y


def _trunc_mod(x: Tensor, y: Tensor) -> Any:
    return x.apply("Mod", y, fmod=1) if is_float(x.dtype) else x - x / y * y


def _has_other_sign(rest: Tensor, y: Tensor) -> Any:
    return (rest != 0) & ((rest < 0) ^ (y < 0))


def _floor_mod(x: Tensor, y: Tensor) -> Tensor:
    if not is_float(x.dtype):
        return x.apply("Mod", y)
    rest = _trunc_mod(x, y)
    return where(_has_other_sign(rest, y), rest + y, rest)


def _floor_div(x: Tensor, y: Tensor) -> Any:
    rest = _trunc_mod(x, y)
    correction = _has_other_sign(rest, y).to(x.dtype)
    if not is_float(x.dtype):
        return x / y - correction
    return where(y == 0, x / y, ((x - rest) / y).apply("Round") - correction)


def _shift(x: Tensor, count: Tensor, direction: str) -> Tensor:
    """ONNX shifts only unsigned integers, and by less than their width."""
    count = count.to("uint64")
    bits = x.to("uint64").apply("BitShift", count, direction=direction)
    return where(count < 64, bits.to("int64"), 0).to(x.dtype)


def _shift_right(x: Tensor, count: Tensor) -> Any:
    sign = 0 - (x < 0).to(x.dtype)
    return _shift(x ^ sign, count, "RIGHT") ^ sign


def _ignoring_nan(op: str) -> Callable[[Tensor, Tensor], Tensor]:
    def choose(x: Tensor, y: Tensor) -> Tensor:
        if not is_float(x.dtype):
            return x.apply(op, y)
        return where(x.apply("IsNaN"), y, where(y.apply("IsNaN"), x, x.apply(op, y)))

    return choose


def _log1p(x: Tensor) -> Tensor:
    """The quotient makes up for the rounding of the sum."""
    total = 1 + x
    return where((total == 1) | (x == math.inf), x, total.apply("Log") * (x / (total - 1)))


def _expm1(x: Tensor) -> Tensor:
    """As in `_log1p`, where subtracting 1 cancels."""
    power = x.apply("Exp")
    near_zero = where(power == 1, x, (power - 1) * (x / power.apply("Log")))
    return where(abs(x) < 1, near_zero, power - 1)


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    slope = where(abs(y) == abs(x), (y != 0).to(y.dtype), abs(y / x))
    angle = slope.apply("Atan")
    return _copysign(where(_signbit(x), math.pi - angle, angle), y)


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    large, small = abs(x).apply("Max", abs(y)), abs(x).apply("Min", abs(y))
    length = large * (1 + (small / large) * (small / large)).apply("Sqrt")
    return where(x.apply("IsInf") | y.apply("IsInf"), math.inf, where(large == 0, 0, length))


_SAME = renamed("""
    acos=Acos acosh=Acosh asin=Asin asinh=Asinh atan=Atan atanh=Atanh ceil=Ceil cos=Cos erf=Erf
    exp=Exp floor=Floor isinf=IsInf isnan=IsNaN log=Log maximum=Max minimum=Min pow=Pow rint=Round
    select=Where sign=Sign sin=Sin sqrt=Sqrt tanh=Tanh
""")
_OPERATORS = renamed("abs add mul neg eq ne lt le gt ge xor div=truediv and=and_ or=or_ not=invert")

FORMULAS: dict[str, Callable[..., Tensor]] = {
    **{name: lambda x, *others, op=op: x.apply(op, *others) for name, op in _SAME.items()},
    **{name: getattr(operator, function) for name, function in _OPERATORS.items()},
    "sub": _subtract,
    "mul_add": lambda x, y, z: x * y + z,
    "floor_div": _floor_div,
    "floor_mod": _floor_mod,
    "trunc_div": _trunc_div,
    "trunc_mod": _trunc_mod,
    "fmin": _ignoring_nan("Min"),
    "fmax": _ignoring_nan("Max"),
    "isfinite": lambda x: abs(x) < math.inf,
    "signbit": _signbit,
    "copysign": _copysign,
    "trunc": _trunc,
    "shl": lambda x, count: _shift(x, count, "LEFT"),
    "shr": _shift_right,
    "cbrt": lambda x: _copysign(abs(x).apply("Pow", 1 / 3), x),
    "exp2": lambda x: x.graph.apply("Pow", 2, x),
    "expm1": _expm1,
    "log2": lambda x: x.apply("Log") / math.log(2),
    "log10": lambda x: x.apply("Log") / math.log(10),
    "log1p": _log1p,
    "tan": lambda x: x.apply("Sin") / x.apply("Cos"),
    "sinh": lambda x: (_expm1(x) - _expm1(-x)) / 2,
    "cosh": lambda x: (x.apply("Exp") + (-x).apply("Exp")) / 2,
    "erfc": lambda x: 1 - x.apply("Erf"),
    "atan2": _atan2,
    "hypot": _hypot,
}
