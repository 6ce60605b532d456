"""The functions that NumPy itself writes in Python, as formulas over its ufuncs."""

from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, shapes, values
from sot._frameworks.lowering.charges import PER_CALL, charge_passes
from sot._frameworks.lowering.values import Lowerings, choose, convert, is_int, need, result_dtype
from sot._frameworks.numpy import ufuncs

FORMULAS = Lowerings()
_define = FORMULAS.define

#: Each item is compiled on its own.
_MOST_ITEMS = 32


def as_double(b: Builder, number: Any) -> Value:
    """Take a Python number, or a scalar with which NumPy computes in float64."""
    if isinstance(number, Value):
        is_wide = number.dtype == "float64" or values.is_integer(number.dtype)
        need(number.ndim == 0 and is_wide, "an array or a narrow float in place of a number")
    return convert(b, number, "float64")


def spaced(b: Builder, start: Value, stop: Value, count: Any, *, endpoint: bool) -> Value:
    """As `np.linspace`, to the bit."""
    need(is_int(count) and count > 1, "fewer than two samples")
    step = (stop - start) / (count - 1 if endpoint else count)
    # NumPy has another formula for a step that underflows.
    b.require(b.apply("ne", step, 0) | b.apply("eq", start, stop))
    position = b.iota(count)
    samples = b.to(position, "float64") * step + start
    return b.apply("select", position < count - 1, samples, stop) if endpoint else samples


@_define("linspace")
def _linspace(
    b: Builder, start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None
) -> Value:
    need(values.is_float(result_dtype(b)), "a result that does not hold floats")
    samples = spaced(b, as_double(b, start), as_double(b, stop), num, endpoint=bool(endpoint))
    charge_passes(b, samples, 5)
    return b.exact(b.to(samples, result_dtype(b)))


@_define("meshgrid")
def _meshgrid(b: Builder, *vectors: Value, indexing: Any = "xy", sparse: Any = False) -> Any:
    axes = list(range(len(vectors)))
    if choose({"xy": True, "ij": False}, indexing, "indexing"):
        axes[:2] = axes[1::-1]
    lines = [
        shapes.reshape(b, vector, [-1 if other == axis else 1 for other in range(len(axes))])
        for vector, axis in zip(vectors, axes, strict=True)
    ]
    shape = [lines[axis].shape[place] for place, axis in enumerate(axes)]
    b.charge(4 * PER_CALL * len(lines))
    return [b.copy(line if sparse else b.broadcast(line, shape)) for line in lines]


@_define("indices")
def _indices(b: Builder, dimensions: Any, dtype: Any = int) -> Value:
    """This is the start of `np.mgrid`, whose other calls are inlined."""
    are_sizes = isinstance(dimensions, tuple | list) and all(map(is_int, dimensions))
    need(are_sizes and dimensions and all(size > 0 for size in dimensions), "an empty grid")
    need(not values.is_half(result_dtype(b)), "a grid of halves")
    lines = [b.to(b.iota(size), result_dtype(b)) for size in dimensions]
    return shapes.stack(b, _meshgrid(b, *lines, indexing="ij"))


@_define("select")
def _select(b: Builder, condlist: Any, choicelist: Any, default: Any = 0) -> Value:
    are_lists = all(isinstance(items, tuple | list) for items in (condlist, choicelist))
    need(are_lists and len(condlist) <= _MOST_ITEMS, "cases that are not in short lists")
    result = convert(b, default, result_dtype(b))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = elementwise.where(b, condition, choice, result, result.dtype)
    charge_passes(b, result, 4 * len(condlist))
    return result


@_define("polyval")
def _polyval(b: Builder, p: Any, x: Value) -> Value:
    dtype = result_dtype(b)
    need(dtype in ("float32", "float64"), "a dtype other than float32 or float64")
    if isinstance(p, Value):
        need(p.ndim == 1 and p.shape[0] <= _MOST_ITEMS, "many coefficients, or arrays of them")
        p = shapes.unbind(b, p)
    need(isinstance(p, tuple | list) and 0 < len(p) <= _MOST_ITEMS, "none or many coefficients")
    values.need_floats(x)
    # The first product has the dtype of `x`, and is zero or NaN in any.
    x, y = b.to(x, dtype), b.to(0, dtype)
    for coefficient in p:
        need(not isinstance(coefficient, Value) or coefficient.ndim == 0, "arrays of coefficients")
        y = y * x + convert(b, coefficient, dtype)
    charge_passes(b, y, 2 * len(p))
    return b.exact(y)


@_define("round around")
def _round(b: Builder, a: Value, decimals: Any = 0) -> Value:
    if decimals == 0:
        return elementwise.compute(b, "rint", a)
    need(a.dtype == result_dtype(b), "rounding halves to decimals")
    values.need_single_or_double(a)
    # Up to here the powers of ten are exact, however NumPy computes them.
    need(type(decimals) is int and abs(decimals) <= 22, "decimals that change, or are many")
    scale = float(10 ** abs(decimals))
    charge_passes(b, a, 2)
    if decimals > 0:
        return b.exact(b.apply("rint", a * scale) / scale)
    return b.exact(b.apply("rint", a / scale) * scale)


@_define("isclose")
def _isclose(
    b: Builder, x: Value, y: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False
) -> Value:
    values.need_single_or_double(x, y if isinstance(y, Value) else None)
    for tolerance in (rtol, atol):
        values.need_numbers(tolerance)
        values.require_within(b, tolerance, 0, values.LARGEST["float32"])
    # With a Python number, NumPy computes the bound in float64.
    exact = y if isinstance(y, Value) else convert(b, y, "float64")
    bound = convert(b, b.apply("abs", exact) * rtol + atol, x.dtype)
    y = convert(b, y, x.dtype)
    # NumPy does not warn of the difference between equal infinities.
    gap = b.apply("abs", x - b.apply("select", b.apply("isinf", y), 0, y))
    close = ((gap <= bound) & b.apply("isfinite", y)) | b.apply("eq", x, y)
    charge_passes(b, close, 10)
    return close | (b.apply("isnan", x) & b.apply("isnan", y)) if equal_nan else close


@_define("kron")
def _kron(b: Builder, x: Value, y: Value) -> Value:
    need(x.ndim == y.ndim > 0, "scalars, or operands of different ranks")
    blocks = b.reshape(x, [n for size in x.shape for n in (size, 1)])
    within = b.reshape(y, [n for size in y.shape for n in (1, size)])
    b.charge(10 * PER_CALL)
    products = ufuncs.LOWERINGS["multiply"](b, blocks, within)
    return b.reshape(products, [m * n for m, n in zip(x.shape, y.shape, strict=True)])
