"""Paddle's elementwise kernels and operators as graph operations.

An operator with a Python scalar runs the `scale` kernel, `x * a + c`, so `-x` and `x * 2` turn a
negative zero into a positive one.
"""

import functools
import math
import struct
from collections.abc import Callable
from typing import Any

from sot._core import Builder, Number, Value
from sot._frameworks.lowering import elementwise, halves, values
from sot._frameworks.lowering.elementwise import compute
from sot._frameworks.lowering.values import Lowerings, convert, is_float, need, result_dtype
from sot._frameworks.tables import Lower, renamed

POINTWISE = Lowerings()
OPERATORS = Lowerings()
_define = POINTWISE.define

#: Floats that are closer than this compare equal.
_EQUAL_WITHIN = 1e-15
_LEAST_NORMAL, _LARGEST = 2.0**-126, values.LARGEST["float32"]


def single(b: Builder, number: Any) -> Any:
    """Round a scalar as a kernel's `float` attribute does, even for float64 tensors."""
    if isinstance(number, Number):
        return b.to(number, "float32")
    need(isinstance(number, int | float), "an option that is not a constant number")
    need(abs(number) <= _LARGEST or abs(number) == math.inf, "a huge number or NaN")
    return struct.unpack("f", struct.pack("f", number))[0]


def _alike(b: Builder, *operands: Value) -> list[Value]:
    """Paddle promotes only between floats, and logs when it does; that is left to it."""
    need(all(operand.dtype == operands[0].dtype for operand in operands), "mixed dtypes")
    return list(operands)


def _floating(b: Builder, *operands: Value) -> list[Value]:
    return [x if is_float(x.dtype) else b.to(x, "float32") for x in _alike(b, *operands)]


_graph_ops = functools.partial(elementwise.define_ops, POINTWISE)
_graph_ops(_floating, elementwise.C_FUNCTIONS + " erf")
_graph_ops(
    _alike,
    """abs add atan2 ceil floor isfinite isinf isnan maximum minimum sign
    bitwise_and=and bitwise_not=not bitwise_or=or bitwise_xor=xor divide=div
    floor_divide=floor_div greater_equal=ge greater_than=gt less_equal=le less_than=lt multiply=mul
    subtract=sub""",
)
_graph_ops(elementwise.truths, elementwise.LOGICAL)


def _on_floats_only(b: Builder, *operands: Value) -> list[Value]:
    """These kernels take integers through floating point, which rounds large ones."""
    values.need_floats(operands[0])
    return _alike(b, *operands)


_graph_ops(_on_floats_only, "fmax fmin trunc")


@_define("scale")
def scale(b: Builder, x: Value, factor: Any, bias: Any, bias_after_scale: Any = True) -> Value:
    values.need_numbers(factor)
    gain, shift = convert(b, factor, x.dtype), convert(b, bias, x.dtype)
    return x * gain + shift if bias_after_scale else (x + shift) * gain


@_define("pow")
def _pow(b: Builder, x: Value, exponent: Any) -> Value:
    values.need_floats(x)
    if exponent != 2:
        # Eigen's vector code loses the sign of an infinite base, but its scalar tail does not.
        values.require_on_cpu(b, b.apply("ne", x, -math.inf))
    if b.is_cuda:
        is_single = type(exponent) in (int, float) and single(b, exponent) == exponent
        need(is_single and abs(exponent) != 0.5, "an exponent that CUDA's kernel takes its own way")
    if isinstance(exponent, int | float) and exponent < 0:
        # Likewise for a zero.
        values.require_on_cpu(b, b.apply("ne", x, 0))
    return b.approximate(elementwise.power(b, x, single(b, exponent), half_is_sqrt=False))


@_define("elementwise_pow")
def _elementwise_pow(b: Builder, x: Value, y: Value) -> Value:
    # Integers are raised in floating point.
    values.need_floats(x)
    return b.apply("pow", x, y)


def _root(b: Builder, x: Value) -> Value:
    if x.dtype == "float32":
        # Eigen's vector code takes a subnormal number for zero, but its scalar tail does not.
        values.require_on_cpu(b, ~(b.apply("abs", x) < _LEAST_NORMAL) | b.apply("eq", x, 0))
    return b.approximate(b.apply("sqrt", x))


@_define("sqrt")
def _sqrt(b: Builder, x: Value) -> Value:
    (x,) = _floating(b, x)
    # Eigen's vector code gives NaN for infinity and 0 for -0, but its scalar tail does not.
    values.require_on_cpu(
        b, b.apply("ne", x, math.inf) & (b.apply("ne", x, 0) | ~b.apply("signbit", x))
    )
    return _root(b, x)


@_define("equal")
def _equal(b: Builder, x: Value, y: Value) -> Value:
    exactly = b.apply("eq", x, y)
    return exactly | (b.apply("abs", x - y) < _EQUAL_WITHIN) if is_float(x.dtype) else exactly


@_define("round")
def _round(b: Builder, x: Value, decimals: Any = 0) -> Value:
    need(decimals == 0, "rounding to decimals")
    return compute(b, "rint", x)


@_define("clip")
def clip(b: Builder, x: Value, low: Any, high: Any) -> Value:
    if isinstance(low, int | float) and isinstance(high, int | float):
        need(low <= high, "bounds in the wrong order")
    else:
        values.need_numbers(low, high)
        b.require(convert(b, low, x.dtype) <= convert(b, high, x.dtype))
    return elementwise.clip(b, x, low, high)


def _attribute(b: Builder, x: Value, number: Any) -> Value:
    return b.to(single(b, number), x.dtype)


@_define("hardsigmoid")
def _hardsigmoid(b: Builder, x: Value, slope: Any, offset: Any) -> Value:
    return elementwise.clip(b, x * _attribute(b, x, slope) + _attribute(b, x, offset), 0, 1)


@_define("leaky_relu")
def _leaky_relu(b: Builder, x: Value, slope: Any) -> Value:
    if isinstance(slope, int | float):
        need(math.isfinite(slope), "a slope that is not finite")
    if isinstance(slope, Number) or slope == 0:
        # The kernel takes the greater of `x` and its multiple, and drops the NaN of `0 * -inf`.
        b.require(b.apply("ne", x, -math.inf))
    return elementwise.leaky_relu(b, x, slope)


@_define("relu")
def _relu(b: Builder, x: Value) -> Value:
    # Unlike the clipping activations, the CPU's kernel maps NaN to 0.
    return elementwise.clip(b, x, 0, None) if b.is_cuda else b.apply("select", x > 0, x, 0)


def is_approximate(gelu_option: Any) -> bool:
    """GELU takes a flag, or PyTorch's "none" or "tanh"."""
    return bool(gelu_option) and gelu_option != "none"


POINTWISE.update(
    remainder=lambda b, x, y: elementwise.remainder(b, *_alike(b, x, y)),
    not_equal=lambda b, x, y: ~_equal(b, x, y),
    square=lambda b, x: x * x,
    reciprocal=lambda b, x: 1 / x,
    rsqrt=lambda b, x: 1 / _root(b, x),
    fill=lambda b, x, value: values.full(b, x.shape, value, x.dtype),
    masked_fill=lambda b, x, mask, value: elementwise.where(b, mask, value, x, x.dtype),
    where=lambda b, condition, x, y: b.apply("select", condition, x, y),
    tril=lambda b, x, diagonal=0: elementwise.triangle(b, x, diagonal, lower=True),
    triu=lambda b, x, diagonal=0: elementwise.triangle(b, x, diagonal, lower=False),
    sigmoid=elementwise.sigmoid,
    silu=elementwise.silu,
    swish=elementwise.silu,
    relu6=lambda b, x: elementwise.clip(b, x, 0, 6),
    hardtanh=lambda b, x, low, high: elementwise.clip(b, x, single(b, low), single(b, high)),
    hardswish=elementwise.hardswish,
    elu=lambda b, x, alpha: elementwise.elu(b, x, _attribute(b, x, alpha)),
    gelu=lambda b, x, approximate=False: elementwise.gelu(b, x, is_approximate(approximate)),
    softplus=lambda b, x, beta=1, threshold=20: elementwise.softplus(b, x, beta, threshold),
)


def _negated(b: Builder, number: Any) -> Any:
    if isinstance(number, Number):
        return -number.value
    return -float(number) if type(number) is int and number == 0 else -number


#: The kernel of each operator.
_ARITHMETIC = renamed("""
    add sub=subtract mul=multiply truediv=divide floordiv=floor_divide mod=remainder
    pow=elementwise_pow
""")
_COMPARISONS = renamed("""
    lt=less_than le=less_equal gt=greater_than ge=greater_equal eq=equal ne=not_equal
""")
#: (factor, bias) for `tensor op scalar` and for `scalar op tensor`.
_SCALINGS: dict[str, Callable[[Builder, Any, bool], tuple[Any, Any]]] = {
    "add": lambda b, number, _: (1, number),
    "sub": lambda b, number, reflected: (-1, number) if reflected else (1, _negated(b, number)),
    "mul": lambda b, number, _: (number, 0),
}


def _operator(method: str, kernel: str) -> None:
    def lower(b: Builder, x: Any, y: Any) -> Any:
        reflected = not isinstance(x, Value)
        if not reflected and isinstance(y, Value):
            return POINTWISE[kernel](b, *(_floating(b, x, y) if kernel == "divide" else (x, y)))
        tensor, number = (y, x) if reflected else (x, y)
        values.need_real(number)
        need(tensor.dtype != "bool", "a bool tensor with a number")
        if method in _COMPARISONS:
            promotes = values.is_real(number) and not is_float(tensor.dtype)
            tensor = b.to(tensor, "float32") if promotes else tensor
        else:
            tensor = b.to(tensor, result_dtype(b))
        values.need_exact_in_double(number)
        if method in _SCALINGS:
            factor, bias = _SCALINGS[method](b, number, reflected)
            return scale(b, tensor, factor, bias)
        if method == "pow" and not reflected:
            return _pow(b, tensor, number)
        operands = [tensor, convert(b, number, tensor.dtype)]
        result = POINTWISE[kernel](b, *(operands[::-1] if reflected else operands))
        # Paddle may multiply by the reciprocal.
        return b.approximate(result) if kernel == "divide" else result

    OPERATORS[f"__{method}__"] = OPERATORS[f"__i{method}__"] = lower
    OPERATORS[f"__r{method}__"] = values.reflected(lower)


for _method, _kernel in (_ARITHMETIC | _COMPARISONS).items():
    _operator(_method, _kernel)
for _method in ("and", "or", "xor"):
    OPERATORS.add(f"__{_method}__ __i{_method}__", POINTWISE[f"bitwise_{_method}"])
OPERATORS.update(
    __neg__=lambda b, x: scale(b, x, -1, 0),
    __pos__=lambda b, x: x,
    __abs__=POINTWISE["abs"],
    __invert__=POINTWISE["bitwise_not"],
)


def _in_single(lower: Lower, *, scales: bool = False) -> Lower:
    """Paddle's kernels round a Python number to a half, except for `scale` on CUDA."""
    rounding = halves.in_single(lower, rounds_numbers=True)
    exact = halves.in_single(lower)

    def lower_halves(b: Builder, *args: Any, **kwargs: Any) -> Any:
        is_scale = scales and not all(isinstance(x, Value) for x in args)
        return (exact if b.is_cuda and is_scale else rounding)(b, *args, **kwargs)

    return lower_halves


# Only those with CPU kernels for halves, which can be held against them.
POINTWISE.wrap(
    """add subtract multiply divide maximum minimum exp isfinite isinf isnan
    greater_equal greater_than less_equal less_than""",
    _in_single,
)
OPERATORS.wrap("__neg__ __lt__ __le__ __gt__ __ge__ __truediv__ __rtruediv__", _in_single)
OPERATORS.wrap(
    "__add__ __radd__ __sub__ __rsub__ __mul__ __rmul__", functools.partial(_in_single, scales=True)
)


def _scaling_halves(lower: Lower) -> Lower:
    def multiply(b: Builder, *operands: Any) -> Any:
        product = lower(b, *operands)
        if all(isinstance(x, Value) for x in operands) or not halves.any_half(operands):
            return product
        # `scale` rounds the product before it adds its zero.
        return b.to(b.to(product, "float32") + 0, product.dtype)

    return multiply


OPERATORS.wrap("__mul__ __rmul__", _scaling_halves)
