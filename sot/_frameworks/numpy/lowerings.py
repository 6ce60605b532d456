"""NumPy's functions and methods as graph operations."""

import functools
import math
from typing import Any

import numpy as np

from sot._core import Builder, Value
from sot._frameworks.lowering import (
    elementwise,
    halves,
    indexing,
    reductions,
    shapes,
    values,
)
from sot._frameworks.lowering.values import Lowerings, choose, convert, need, result_dtype
from sot._frameworks.numpy import (
    binning,
    formulas,
    nan_reductions,
    products,
    selections,
    subscripts,
    ufuncs,
)
from sot._frameworks.tables import Lower

#: Those of functions, and of the methods of the same name unless `METHOD_LOWERINGS` differs.
LOWERINGS = Lowerings()
_define = LOWERINGS.define

#: Each item of a list that becomes an array is stored by a statement of its own.
_LONGEST_LITERAL = 8
#: Nanoseconds that NumPy spends on these beyond what the cost model expects of any call.
_TIME_IN_PYTHON = {
    5000: "pad std var",
    3000: "column_stack dstack gradient hstack nan_to_num roll stack vstack",
    2000: "ptp tril triu",
    1000: "clip mean",
}


def _has_known_order(b: Builder, a: Value, axis: Any) -> bool:
    """Whether NumPy adds as `ordered_sum` does. Its buffer may cut a longer row into blocks."""
    axes = sorted(shapes.axes_of(axis, a.ndim))
    return (
        isinstance(b, Builder)  # The parts of complex numbers are added in another order.
        and a.dtype == result_dtype(b)
        and a.dtype in ("float32", "float64")
        and b.is_row_major(a)
        and len(axes) > 0
        and axes[-1] - axes[0] == len(axes) - 1
        and (math.prod(a.shape[axes[-1] + 1 :]) > 1 or reductions.count(a, axes) <= np.getbufsize())
    )


def _ordered(b: Builder, name: str, a: Value, axis: Any, *, keepdims: Any = False) -> Value:
    """A sum or a mean with NumPy's own bits."""
    axes = sorted(shapes.axes_of(axis, a.ndim))
    total = b.call("ordered_sum", shapes.flatten(b, a, axes[0], axes[-1]), axis=axes[0])
    if name == "mean":
        total = b.to(b.to(total, "float64") / reductions.count(a, axes), a.dtype)
    kept = [1 if at in axes else n for at, n in enumerate(a.shape) if keepdims or at not in axes]
    return b.reshape(total, kept)


def _reduction(name: str, takes_dtype: bool = False) -> Lower:
    def lower(b: Builder, a: Value, axis: Any = None, *, keepdims: Any = False) -> Value:
        return reductions.reduce(b, name, a, shapes.axes_of(axis, a.ndim), keepdims)

    def accumulate(b: Builder, a: Value, axis: Any = None, dtype: Any = None, **rest: Any) -> Value:
        if b.needs_exact_bits and name != "prod" and _has_known_order(b, a, axis):
            return _ordered(b, name, a, axis, **rest)
        return lower(b, convert(b, a, result_dtype(b)), axis, **rest)

    return accumulate if takes_dtype else lower


for _name in ("sum", "prod", "mean"):
    LOWERINGS[_name] = _reduction(_name, takes_dtype=True)
for _name in ("max", "min", "any", "all", "argmax", "argmin"):
    LOWERINGS[_name] = _reduction(_name)
LOWERINGS.update(amax=LOWERINGS["max"], amin=LOWERINGS["min"])

_REDUCED_BY = {np.add: "sum", np.multiply: "prod", np.maximum: "max", np.minimum: "min"}
_SCANNED_BY = {np.add: "cumsum", np.multiply: "cumprod", np.maximum: "cummax", np.minimum: "cummin"}


def _reduce(b: Builder, ufunc: Any, array: Value, axis: Any = 0, **rest: Any) -> Any:
    return LOWERINGS[choose(_REDUCED_BY, ufunc, "ufunc")](b, array, axis, **rest)


def _cumulative(name: str) -> Lower:
    """NumPy scans in order and in the result's dtype."""

    def lower(
        b: Builder, a: Any, axis: Any = None, dtype: Any = None, *, include_initial: Any = False
    ) -> Any:
        need(include_initial is False, "the argument 'include_initial'")
        x = convert(b, a, result_dtype(b))
        return reductions.scan(b, name, *shapes.along(b, x, axis if x.ndim else None))

    return lower


LOWERINGS.add("cumsum cumulative_sum", _cumulative("cumsum"))
LOWERINGS.add("cumprod cumulative_prod", _cumulative("cumprod"))


@functools.cache
def _orders_zeros() -> bool:
    """Whether `minimum` and `maximum` take -0.0 for less than 0.0, as Arm's instructions do."""
    return bool(np.signbit(np.minimum(np.full(2, -0.0), 0.0)).all())


def _accumulate(b: Builder, ufunc: Any, array: Value, axis: Any = 0, dtype: Any = None) -> Any:
    results = reductions.scan(b, choose(_SCANNED_BY, ufunc, "ufunc"), array, axis)
    if not isinstance(results, tuple):
        return results
    best = results[0]
    if not (values.is_float(best.dtype) and _orders_zeros()):
        return best
    # The scan keeps the last of two zeros. A maximum is negative only while all before it are, and
    # a minimum from the first negative one on.
    signs = b.to(b.apply("signbit", best), "int32")
    name = "cummin" if ufunc is np.maximum else "cummax"
    signs, _ = b.call(name, signs, axis=shapes.axis_of(axis, best.ndim))
    return b.apply("copysign", best, b.to(-signs, best.dtype))


@_define("var")
def _var(b: Builder, a: Value, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Value:
    axes = shapes.axes_of(axis, a.ndim)
    return reductions.variance(b, b.to(a, result_dtype(b)), axes, ddof, keepdims)


@_define("ptp")
def _ptp(b: Builder, a: Value, axis: Any = None, *, keepdims: Any = False) -> Any:
    high, low = (LOWERINGS[name](b, a, axis, keepdims=keepdims) for name in ("max", "min"))
    return ufuncs.LOWERINGS["subtract"](b, high, low)


def norm(b: Builder, x: Value, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Value:  # noqa: A002
    axes = shapes.axes_of(axis, x.ndim)
    # Over two axes, an explicit order names a matrix norm.
    need(ord is None or len(axes) == 1, "a matrix norm")
    order = 2 if ord is None else ord
    return reductions.vector_norm(b, b.to(x, result_dtype(b)), order, axes, keepdims)


@_define("count_nonzero")
def _count_nonzero(b: Builder, a: Value, axis: Any = None, *, keepdims: Any = False) -> Value:
    return reductions.count_nonzero(b, a, shapes.axes_of(axis, a.ndim), keepdims)


@functools.cache
def _clip_keeps_ties() -> bool:
    """Whether a zero that equals a bound keeps its sign. NumPy 2.0 gives the bound."""
    return bool(np.signbit(np.clip(np.full(2, -0.0), 0.0, 1.0)).all())


@_define("clip")
def _clip(b: Builder, a: Value, min: Any = None, max: Any = None, **names: Any) -> Value:  # noqa: A002
    low, high = names.pop("a_min", min), names.pop("a_max", max)
    need(not names, f"the arguments {list(names)}")
    a = b.to(a, result_dtype(b))
    # One bound alone calls `maximum` or `minimum`, which choose otherwise between zeros.
    if high is None or not (_orders_zeros() if low is None else _clip_keeps_ties()):
        low, high = (None if bound is None else convert(b, bound, a.dtype) for bound in (low, high))
    return elementwise.clip(b, a, low, high)


@_define("nan_to_num")
def _nan_to_num(
    b: Builder, x: Value, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Value:
    values.need_numbers(nan, posinf, neginf)
    return elementwise.nan_to_num(b, x, nan, posinf, neginf)


@_define("array asarray asanyarray ascontiguousarray astype copy scalar")
def _conversion(b: Builder, a: Any, dtype: Any = None, *, copy: Any = None) -> Value:
    # Whether the result is `a` itself, and its layout, are taken from the recorded call.
    need(copy is None or isinstance(copy, bool), "a `copy` that is not a bool")
    if isinstance(a, list | tuple):
        need(0 < len(a) <= _LONGEST_LITERAL, "an empty or long list")
        # In a list, a NumPy scalar that is out of an integer dtype's range may raise.
        target, dtypes = result_dtype(b), {x.dtype for x in a if isinstance(x, Value)}
        need(values.is_float(target) or dtypes <= {target}, "a list of other integer dtypes")
        return shapes.stack(b, [_conversion(b, item) for item in a])
    return convert(b, a, result_dtype(b))


@_define("full")
def _full(b: Builder, shape: Any, fill_value: Any, dtype: Any = None) -> Value:
    return values.full(b, shapes.listed(shape), fill_value, result_dtype(b))


@_define("full_like")
def _full_like(b: Builder, a: Value, fill_value: Any, dtype: Any = None) -> Value:
    return values.full(b, a.shape, fill_value, result_dtype(b))


def _constructors(name: str, value: int) -> None:
    LOWERINGS[name] = lambda b, shape, dtype=None, order="C": _full(b, shape, value)
    LOWERINGS[f"{name}_like"] = lambda b, a, dtype=None, order="K": _full_like(b, a, value)


_constructors("zeros", 0)
_constructors("empty", 0)
_constructors("ones", 1)


@_define("squeeze")
def _squeeze(b: Builder, a: Value, axis: Any = None) -> Value:
    axes = [] if axis is None else shapes.axes_of(axis, a.ndim)
    need(all(a.shape[at] == 1 for at in axes), "an axis whose size is not 1")
    return shapes.squeeze(b, a, axis)


@_define("broadcast_to")
def _broadcast_to(b: Builder, array: Value, shape: Any) -> Value:
    # Of a scalar it makes a new array, but a read-only one.
    need(array.ndim > 0 or math.prod(shapes.listed(shape)) > 1, "a result of one element")
    need(all(size >= 0 for size in shapes.listed(shape)), "a negative size")
    return b.broadcast(array, shapes.listed(shape))


@_define("split")
def _split(b: Builder, array: Value, sections: Any, axis: Any = 0) -> list[Value]:
    if values.is_int(sections):
        return shapes.split_evenly(b, array, sections, axis)
    at = shapes.axis_of(axis, array.ndim)
    values.need_ints(sections)
    keys = map(slice, [0, *sections], [*sections, None])
    return [indexing.take_slice(b, array, at, key) for key in keys]


@_define("diff")
def _diff(b: Builder, a: Value, n: Any = 1, axis: Any = -1) -> Value:
    need(n == 1, "a difference of higher order")
    at = shapes.axis_of(axis, a.ndim)
    later = indexing.take_slice(b, a, at, slice(1, None))
    return later - indexing.take_slice(b, a, at, slice(-1))


@_define("gradient")
def _gradient(b: Builder, a: Value, spacing: Any = 1.0, *, axis: Any = None) -> Any:
    need(type(spacing) in (int, float), "a spacing that is uneven or changes")
    values.need_single_or_double(a)

    def along(at: int) -> Value:
        def part(start: Any, stop: Any) -> Value:
            return indexing.take_slice(b, a, at, slice(start, stop))

        need(a.shape[at] > 2, "an axis of two elements or fewer")
        first, last = part(1, 2) - part(0, 1), part(-1, None) - part(-2, -1)
        middle = (part(2, None) - part(0, -2)) / (2.0 * spacing)
        return b.concat([first / spacing, middle, last / spacing], at)

    derivatives = [along(at) for at in shapes.axes_of(axis, a.ndim)]
    return derivatives[0] if len(derivatives) == 1 else derivatives


@_define("copyto fill")
def _assign(b: Builder, destination: Value, source: Any) -> None:
    values.need_copied_first(b, destination, source)
    values.store(b, destination, source)


LOWERINGS.add("ravel flatten", lambda b, a: shapes.reshape(b, a, (-1,)))
LOWERINGS.update(
    reshape=lambda b, a, shape: shapes.reshape(b, a, shapes.listed(shape)),
    transpose=lambda b, a, axes=None: shapes.permute(b, a, axes),
    identity=lambda b, n, dtype=None: values.eye(b, n, n),
    T=shapes.permute,
    mT=shapes.swap_axes,
    swapaxes=shapes.swap_axes,
    moveaxis=shapes.move_axes,
    expand_dims=lambda b, a, axis: shapes.unsqueeze(b, a, shapes.listed(axis)),
    flip=lambda b, a, axis=None: shapes.flip(b, a, axis),
    roll=lambda b, a, shift, axis=None: shapes.roll(b, a, shift, axis),
    stack=lambda b, arrays, axis=0: shapes.stack(b, arrays, axis),
    tril=lambda b, a, k=0: elementwise.triangle(b, a, k, lower=True),
    triu=lambda b, a, k=0: elementwise.triangle(b, a, k, lower=False),
    std=lambda b, *args, **kwargs: b.apply("sqrt", _var(b, *args, **kwargs)),
    where=lambda b, condition, x, y: elementwise.where(b, condition, x, y, result_dtype(b)),
    eye=lambda b, rows, columns=None, k=0, dtype=None: values.eye(b, rows, columns, k),
    arange=lambda b, start, stop=None, step=1, dtype=None: values.arange(b, start, stop, step),
)
for _table in (
    binning.BINNING,
    formulas.FORMULAS,
    nan_reductions.NAN_REDUCTIONS,
    products.PRODUCTS,
    selections.SELECTIONS,
):
    LOWERINGS.update(_table)


def _half_sum(lower: Lower) -> Lower:
    in_single = halves.in_single(lower)

    def lower_sum(b: Builder, a: Value, *args: Any, **kwargs: Any) -> Any:
        # Along any axis but the innermost in memory, NumPy rounds after each term.
        need(a.ndim < 2 or not values.is_half(result_dtype(b)), "a sum of halves with several axes")
        return in_single(b, a, *args, **kwargs)

    return lower_sum


def _charged(nanoseconds: int, lower: Lower) -> Lower:
    def lower_call(b: Builder, *args: Any, **kwargs: Any) -> Any:
        b.charge(nanoseconds)
        return lower(b, *args, **kwargs)

    return lower_call


for _nanoseconds, _names in _TIME_IN_PYTHON.items():
    LOWERINGS.wrap(_names, functools.partial(_charged, _nanoseconds))
LOWERINGS.wrap("argmax argmin diff dot max mean min round", halves.in_single)
LOWERINGS.wrap("clip", functools.partial(halves.in_single, rounds_numbers=True))
LOWERINGS.wrap("sum", _half_sum)
LOWERINGS.wrap(" ".join(LOWERINGS), values.with_keywords)

METHOD_LOWERINGS: dict[str, Lower] = {
    **LOWERINGS,
    **ufuncs.OPERATORS,
    "reshape": lambda b, a, *shape: shapes.reshape(b, a, shapes.spread(shape)),
    "transpose": lambda b, a, *axes: shapes.permute(b, a, shapes.spread(axes) or None),
    "__getitem__": subscripts.getitem,
    "__setitem__": subscripts.setitem,
}
UFUNC_METHODS = Lowerings(
    reduce=_reduce,
    accumulate=values.with_keywords(_accumulate),
    at=subscripts.update_at,
    outer=products.ufunc_outer,
)
