"""NumPy's reductions that pass over NaN.

NumPy warns from Python of a slice that holds nothing else, so that fails the run.
"""

import math
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, reductions, shapes, values
from sot._frameworks.lowering.charges import charge_passes
from sot._frameworks.lowering.values import Lowerings, convert, need, result_dtype
from sot._frameworks.tables import Lower

NAN_REDUCTIONS = Lowerings()
_define = NAN_REDUCTIONS.define


def _total(name: str, neutral: int) -> Lower:
    def lower(b: Builder, a: Value, axis: Any = None, *, keepdims: Any = False) -> Value:
        terms = convert(b, elementwise.without_nan(b, a, neutral), result_dtype(b))
        charge_passes(b, a, 3)
        return reductions.reduce(b, name, terms, shapes.axes_of(axis, a.ndim), keepdims)

    return lower


def _extremum(name: str, neutral: float) -> Lower:
    def lower(b: Builder, a: Value, axis: Any = None, *, keepdims: Any = False) -> Value:
        values.need_single_or_double(a)
        axes, numbers = shapes.axes_of(axis, a.ndim), elementwise.without_nan(b, a, neutral)
        extreme = reductions.reduce(b, name.removeprefix("arg"), numbers, axes, keepdims)
        b.require(b.apply("ne", extreme, neutral))
        charge_passes(b, a, 3 if name.startswith("arg") else 1)
        return reductions.reduce(b, name, numbers, axes, keepdims)

    return lower


def _count(b: Builder, a: Value, axes: list[int], least: Any) -> Value:
    values.need_single_or_double(a)
    count = b.reduce("sum", b.to(~b.apply("isnan", a), "int64"), axes, True)
    b.require(count > least)
    return count


def _share(b: Builder, terms: Value, count: Value, axes: list[int]) -> Value:
    total = reductions.reduce(b, "sum", terms, axes, True)
    return b.to(b.to(total, "float64") / b.to(count, "float64"), terms.dtype)


@_define("nanmean")
def _nanmean(b: Builder, a: Value, axis: Any = None, *, keepdims: Any = False) -> Value:
    axes = shapes.axes_of(axis, a.ndim)
    mean = _share(b, elementwise.without_nan(b, a, 0), _count(b, a, axes, 0), axes)
    charge_passes(b, a, 6)
    return mean if keepdims else shapes.squeeze(b, mean, axes)


@_define("nanvar")
def _nanvar(
    b: Builder, a: Value, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False
) -> Value:
    need(values.is_int(ddof) and ddof >= 0, "a correction that is not an int, or is negative")
    axes = shapes.axes_of(axis, a.ndim)
    count = _count(b, a, axes, ddof)
    mean = _share(b, elementwise.without_nan(b, a, 0), count, axes)
    # In this form the guards of rounding know it for a sum of squared deviations.
    centred = b.apply("select", b.apply("isnan", a), mean, a) - mean
    variance = _share(b, centred * centred, count - ddof, axes)
    charge_passes(b, a, 10)
    return variance if keepdims else shapes.squeeze(b, variance, axes)


NAN_REDUCTIONS.update(
    nansum=_total("sum", 0),
    nanprod=_total("prod", 1),
    nanmax=_extremum("max", -math.inf),
    nanmin=_extremum("min", math.inf),
    nanargmax=_extremum("argmax", -math.inf),
    nanargmin=_extremum("argmin", math.inf),
    nanstd=lambda b, *args, **kwargs: b.apply("sqrt", _nanvar(b, *args, **kwargs)),
)
