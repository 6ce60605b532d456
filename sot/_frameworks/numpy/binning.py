"""NumPy's ways to find the bin or the interval of each element, and to count them."""

import functools
import math
from typing import Any

import numpy as np

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, indexing, shapes, values
from sot._frameworks.lowering.values import Lowerings, choose, is_exported, is_int, need
from sot._frameworks.numpy import formulas, subscripts

BINNING = Lowerings()
_define = BINNING.define

#: NumPy's nanoseconds for each element.
_PER_COUNT, _PER_BINNED, _PER_SEARCH = 1, 6, 8


def _totals(b: Builder, bins: Any, index: Value, weights: Value | None) -> Any:
    terms = b.broadcast(b.to(1, "int64"), index.shape) if weights is None else weights
    return b.call("put", b.broadcast(b.to(0, terms.dtype), (bins,)), index, terms, adds=True)


@_define("bincount")
def _bincount(b: Builder, x: Value, /, weights: Any = None, minlength: Any = 0) -> Any:
    need(is_int(minlength), "a `minlength` that is not an int")
    index = indexing.positions(b, subscripts.as_index(b, x))
    (bins,) = b.results[0][1]
    if b.estimate(minlength) == bins:
        bins = minlength
    else:
        # The data has decided the size, which is taken to stay as it is.
        need(not is_exported(b), "a size that depends on the data")
        need(minlength <= bins, "a `minlength` beyond the recorded size")
        b.require(b.reduce("any", b.apply("eq", index, bins - 1), [0], False))
    b.require((index >= 0) & (index < bins))
    b.charge(_PER_COUNT * b.estimate(index.shape[0]))
    return _totals(b, bins, index, None if weights is None else b.to(weights, "float64"))


@_define("histogram")
def _histogram(
    b: Builder,
    a: Value,
    bins: Any = 10,
    range: Any = None,  # noqa: A002
    *,
    weights: Any = None,
) -> tuple[Value, Value]:
    need(is_int(bins) and bins > 0, "bins that are not given by their number")
    need(a.dtype == "float64", "a dtype other than float64")
    need(weights is None or weights.dtype == "float64", "weights other than float64")
    x = shapes.flatten(b, a)
    if range is None:
        low, high = (b.reduce(name, x, [0], False) for name in ("min", "max"))
    else:
        need(isinstance(range, tuple | list), "a range that is an array")
        low, high = (formulas.as_double(b, bound) for bound in values.counted(range, 2))
    b.require(b.apply("isfinite", high - low) & (low < high))
    edges = formulas.spaced(b, low, high, bins + 1, endpoint=True)
    b.require(b.slice(edges, 0, 0, bins, 1) < b.slice(edges, 0, 1, bins, 1))

    # NumPy guesses each bin, and then compares with its edges. It is faster to compute those again.
    is_inside = (x >= low) & (x <= high)
    x = x if range is None else b.apply("select", is_inside, x, low)
    step, last = (high - low) / bins, b.to(bins - 1, "float64")
    guess = b.apply("minimum", b.apply("trunc", (x - low) / (high - low) * bins), last)
    guess = guess - b.to(x < guess * step + low, "float64")
    guess = guess + b.to((x >= (guess + 1) * step + low) & (guess < last), "float64")
    index = b.to(guess, "int64")
    # One more bin takes what lies outside.
    index = index if range is None else b.apply("select", is_inside, index, bins)
    totals = _totals(b, bins + 1, index, None if weights is None else shapes.flatten(b, weights))
    b.charge(_PER_BINNED * b.estimate(x.shape[0]))
    # NumPy adds the weights in blocks.
    totals = b.exact(totals) if weights is None else b.approximate(totals)
    return b.slice(totals, 0, 0, bins, 1), edges


def _neighbours(b: Builder, vector: Value) -> tuple[Value, Value]:
    pairs = vector.shape[0] - 1
    return b.slice(vector, 0, 0, pairs, 1), b.slice(vector, 0, 1, pairs, 1)


def _search(b: Builder, table: Value, keys: Value, right: bool) -> Any:
    """In a table that does not ascend, the result would depend on NumPy's method."""
    need(table.ndim == 1 and table.shape[0] > 1, "a table of one element")
    size, count = table.shape[0], math.prod(keys.shape)
    need(size <= 1024 + 16 * count, "few keys for a large table, whose order would be checked")
    common = np.promote_types(table.dtype, keys.dtype)
    need(common != "uint64", "the dtype uint64")
    wide = "float64" if common.kind == "f" else "int64"
    table, keys = (b.to(b.to(x, common.name), wide) for x in (table, keys))
    earlier, later = _neighbours(b, table)
    b.require(earlier <= later)
    b.charge(_PER_SEARCH * b.estimate(count))
    return b.call("search_sorted", table, keys, right=right)


@_define("searchsorted")
def _searchsorted(b: Builder, a: Value, v: Value, side: Any = "left") -> Any:
    return _search(b, a, v, choose({"left": False, "right": True}, side, "side"))


@_define("digitize")
def _digitize(b: Builder, x: Value, bins: Value, right: Any = False) -> Any:
    return _search(b, bins, x, not right)


@functools.cache
def _interpolates_without_fma() -> bool:
    """NumPy's compiler may have fused the product and the sum."""
    slope, x = 1 + 2.0**-30, 1 - 2.0**-30
    return bool(np.interp(x, [0, 1], [-1, slope - 1]) == slope * x - 1)


@_define("interp")
def _interp(
    b: Builder, x: Value, xp: Value, fp: Value, left: Any = None, right: Any = None
) -> Value:
    need(x.ndim > 0 and xp.ndim == fp.ndim == 1, "a scalar")
    x, xp, fp = (b.to(v, "float64") for v in (x, xp, fp))
    position = _search(b, xp, x, True)
    (x0, x1), (f0, f1) = _neighbours(b, xp), _neighbours(b, fp)
    slopes = (f1 - f0) / (x1 - x0)
    b.require(b.apply("isfinite", slopes) & b.apply("isfinite", x1 - x0))
    first, last = (shapes.select(b, xp, 0, end) for end in (0, -1))
    interval = elementwise.clip(b, position - 1, 0, xp.shape[0] - 2)
    start, base, slope = (b.gather(table, 0, interval) for table in (x0, f0, slopes))
    inside = b.apply("select", (x < first) | (x > last), start, x)
    y = b.apply("select", b.apply("eq", x, start), base, slope * (inside - start) + base)
    for is_beyond, end, given in (
        (x >= last, -1, None),
        (x > last, -1, right),
        (x < first, 0, left),
    ):
        value = shapes.select(b, fp, 0, end) if given is None else formulas.as_double(b, given)
        y = b.apply("select", is_beyond, value, y)
    y = b.apply("select", b.apply("isnan", x), x, y)
    return b.exact(y, keeps_nan=True) if _interpolates_without_fma() else b.approximate(y)
