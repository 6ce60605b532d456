"""PyTorch's reductions and scans as graph operations, by name."""

from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, reductions, shapes
from sot._frameworks.lowering.reductions import chosen_axes, scan
from sot._frameworks.lowering.values import (
    Lowerings,
    convert,
    is_integer,
    need,
    need_same_shape,
    need_single_or_double,
    result_dtype,
)
from sot._frameworks.tables import Lower
from sot._frameworks.torch.pointwise import POINTWISE

REDUCTIONS = Lowerings()
_define = REDUCTIONS.define


def _reduction(name: str, accumulates: bool = False) -> Lower:
    def lower(b: Builder, x: Value, dim: Any = None, keepdim: Any = False) -> Value:
        need(name not in ("any", "all") or dim is None or shapes.listed(dim), "no axes")
        return b.to(reductions.reduce(b, name, x, chosen_axes(x, dim), keepdim), result_dtype(b))

    def accumulate(b: Builder, x: Value, *args: Any, dtype: Any = None, **kwargs: Any) -> Value:
        return lower(b, convert(b, x, result_dtype(b)), *args, **kwargs)

    return accumulate if accumulates else lower


def _extremum(name: str) -> Lower:
    def lower(b: Builder, x: Value, dim: Any = None, keepdim: Any = False) -> Any:
        if isinstance(dim, Value):
            return POINTWISE[f"{name}imum"](b, x, dim)
        best = reductions.reduce(b, name, x, chosen_axes(x, dim), keepdim)
        if dim is None:
            return best
        return best, reductions.reduce(b, f"arg{name}", x, chosen_axes(x, dim), keepdim)

    return lower


for _name in ("sum", "prod", "mean"):
    REDUCTIONS[_name] = _reduction(_name, accumulates=True)
for _name in ("any", "all", "argmax", "argmin"):
    REDUCTIONS[_name] = _reduction(_name)
for _name in ("max", "min"):
    REDUCTIONS[_name], REDUCTIONS[f"a{_name}"] = _extremum(_name), _reduction(_name)


@_define("var")
def _var(
    b: Builder,
    x: Value,
    dim: Any = None,
    unbiased: Any = True,
    keepdim: Any = False,
    *,
    correction: Any = None,
) -> Value:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    correction = unbiased if correction is None else correction
    # PyTorch accumulates in float64, where the squares of float32 values cannot overflow.
    wide = reductions.variance(b, b.to(x, "float64"), chosen_axes(x, dim), correction, keepdim)
    return b.to(wide, x.dtype)


@_define("std")
def _std(b: Builder, x: Value, *args: Any, **kwargs: Any) -> Value:
    return b.to(b.apply("sqrt", _var(b, b.to(x, "float64"), *args, **kwargs)), x.dtype)


def _with_mean(spread: Lower) -> Lower:
    def lower(b: Builder, x: Value, dim: Any = None, *args: Any, **kwargs: Any) -> Any:
        result = spread(b, x, dim, *args, **kwargs)
        axes = chosen_axes(x, None if isinstance(dim, bool) else dim)
        mean = reductions.reduce(b, "mean", b.to(x, "float64"), axes, False)
        # PyTorch's running mean turns an infinity into NaN, unless it comes last.
        b.require(b.apply("isfinite", mean))
        return result, b.reshape(b.to(mean, x.dtype), result.shape)

    return lower


@_define("nansum")
def _nansum(b: Builder, x: Value, dim: Any = None, keepdim: Any = False) -> Any:
    return REDUCTIONS["sum"](b, elementwise.without_nan(b, x, 0), dim, keepdim)


@_define("isin")
def _isin(
    b: Builder, x: Any, test_elements: Any, *, assume_unique: Any = False, invert: Any = False
) -> Value:
    need(is_integer(x.dtype) and x.dtype == test_elements.dtype, "other than one integer dtype")
    wanted = shapes.flatten(b, test_elements)
    # From there on PyTorch may sort, and `assume_unique` then matters.
    need(wanted.shape[0] < 10, "ten or more test elements")
    matches = b.apply("eq", shapes.unsqueeze(b, x, [-1]), wanted)
    found = b.reduce("any", matches, [x.ndim], False)
    return ~found if invert else found


@_define("cosine_similarity")
def _cosine_similarity(b: Builder, x: Value, y: Value, dim: Any = 1, eps: Any = 1e-8) -> Value:
    need_same_shape(x, y)
    need(type(eps) is float, "an `eps` that is not a constant float")
    axes = [shapes.axis_of(dim, x.ndim)]

    def unit(v: Value) -> Value:
        return v / elementwise.clip(b, reductions.vector_norm(b, v, 2, axes, True), eps, None)

    return b.reduce("sum", unit(x) * unit(y), axes, False)


@_define("linalg_vector_norm")
def _vector_norm(
    b: Builder,
    x: Value,
    ord: Any = 2,  # noqa: A002
    dim: Any = None,
    keepdim: Any = False,
    *,
    dtype: Any = None,
) -> Value:
    axes = chosen_axes(x, dim)
    # PyTorch does not square a lone element, which might overflow.
    order = 1 if ord == 2 and reductions.count(x, axes) == 1 else ord
    return reductions.vector_norm(b, b.to(x, result_dtype(b)), order, axes, keepdim)


@_define("_foreach_norm")
def _foreach_norm(b: Builder, tensors: Any, ord: Any = 2) -> list[Value]:  # noqa: A002
    need(all(x.dtype == result_dtype(b) for x in tensors), "mixed dtypes")
    need_single_or_double(*tensors)
    return [_vector_norm(b, x, ord) for x in tensors]


@_define("logsumexp")
def _logsumexp(b: Builder, x: Value, dim: Any, keepdim: Any = False) -> Value:
    return b.logsumexp(b.to(x, result_dtype(b)), chosen_axes(x, dim), keepdim)


@_define("softmax")
def _softmax(b: Builder, x: Value, dim: Any, dtype: Any = None) -> Value:
    return b.softmax(b.to(x, result_dtype(b)), shapes.axis_of(dim, x.ndim))


@_define("log_softmax")
def _log_softmax(b: Builder, x: Value, dim: Any, dtype: Any = None) -> Value:
    return b.log_softmax(b.to(x, result_dtype(b)), shapes.axis_of(dim, x.ndim))


REDUCTIONS.update(
    var_mean=_with_mean(_var),
    std_mean=_with_mean(_std),
    count_nonzero=lambda b, x, dim=None: reductions.count_nonzero(b, x, chosen_axes(x, dim), False),
    # The CPU kernels of these two accumulate float32 in float64.
    cumsum=lambda b, x, dim, *, dtype=None: scan(b, "cumsum", x, dim, wide=True, from_zero=True),
    cumprod=lambda b, x, dim, *, dtype=None: scan(b, "cumprod", x, dim, wide=True),
    cummax=lambda b, x, dim: scan(b, "cummax", x, dim),
    cummin=lambda b, x, dim: scan(b, "cummin", x, dim),
)
