"""PyTorch's calls as graph operations, by name. A function shares its method's lowering."""

from __future__ import annotations

import operator
from typing import Any

import torch

from sot._core import Builder, Value
from sot._frameworks.lowering import (
    contractions,
    elementwise,
    indexing,
    reductions,
    shapes,
    values,
)
from sot._frameworks.lowering.values import Lowerings, convert, need, result_dtype
from sot._frameworks.tables import Lower
from sot._frameworks.torch import halves
from sot._frameworks.torch.layers import LAYERS
from sot._frameworks.torch.losses import LOSSES
from sot._frameworks.torch.pointwise import POINTWISE, common_dtype, divide_operator
from sot._frameworks.torch.selections import SELECTIONS

LOWERINGS = Lowerings(LAYERS | LOSSES)
_define = LOWERINGS.define

_OPERATORS = {
    **{name: name for name in ("add", "sub", "mul", "pow", "neg", "abs")},
    **{name: name for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
    "floordiv": "floor_divide",
    "invert": "bitwise_not",
    "lshift": "bitwise_left_shift",
    "mod": "remainder",
    "rshift": "bitwise_right_shift",
    "truediv": "div",
}
#: The keyword under which the pointwise form takes the list form's last positional argument.
_FOREACH_KEYWORDS = {"addcmul": "value", "addcdiv": "value"}


def _foreach(lower: Lower, keyword: str | None, in_place: bool) -> Lower:
    def lower_each(b: Builder, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if keyword and len(args) == 3:
            # A tensor here would hold one scalar for each item.
            kwargs = {keyword: args[-1]}
            need(not isinstance(args[-1], Value))
            args = args[:-1]

        def item(argument: Any, index: int) -> Any:
            return argument[index] if isinstance(argument, tuple | list) else argument

        results = [
            lower(b, x, *(item(a, i) for a in args), **{k: item(v, i) for k, v in kwargs.items()})
            for i, x in enumerate(tensors)
        ]
        return tensors if in_place else results

    return lower_each


def _derive_pointwise_forms() -> None:
    for name, lower in POINTWISE.items():
        update, keyword = values.in_place(lower), _FOREACH_KEYWORDS.get(name)
        LOWERINGS[name] = LOWERINGS[f"special_{name}"] = values.with_out(lower)
        LOWERINGS[f"{name}_"] = update
        LOWERINGS[f"_foreach_{name}"] = _foreach(lower, keyword, in_place=False)
        LOWERINGS[f"_foreach_{name}_"] = _foreach(update, keyword, in_place=True)
    for method, name in _OPERATORS.items():
        lower = divide_operator if method == "truediv" else POINTWISE[name]
        LOWERINGS[f"__{method}__"] = lower
        LOWERINGS[f"__r{method}__"] = values.reflected(lower)
        LOWERINGS[f"__i{method}__"] = LOWERINGS[f"{name}_"]


_derive_pointwise_forms()


@_define("where")
def _where(b: Builder, condition: Value, x: Any, other: Any) -> Value:
    need(condition.dtype == "bool")
    return elementwise.where(b, condition, x, other, common_dtype(x, other))


@_define("to type type_as contiguous cpu clone")
@_define("half bfloat16 float double long int short char byte bool")
def _conversion(b: Builder, x: Value, *args: Any, **kwargs: Any) -> Value:
    # The other arguments choose the dtype, the layout and whether to copy, as was recorded.
    if x.dtype == "float64" and values.is_half(result_dtype(b)):
        x = b.to(x, "float32")
    return convert(b, x, result_dtype(b))


def _axes(x: Value, dim: Any) -> list[int]:
    """No dimensions mean all of them, and a rank-0 tensor accepts 0 and -1."""
    everything = x.ndim == 0 or dim is None or not shapes.listed(dim)
    return shapes.axes_of(None if everything else dim, x.ndim)


def _numpy_keywords(lower: Lower) -> Lower:
    """PyTorch's argument parser accepts NumPy's names too."""
    aliases = {"axis": "dim", "keepdims": "keepdim"}
    return lambda *args, **kwargs: lower(*args, **{aliases.get(k, k): v for k, v in kwargs.items()})


def _reduction(name: str, accumulates: bool = False) -> Lower:
    def lower(b: Builder, x: Value, dim: Any = None, keepdim: Any = False) -> Value:
        need(name not in ("any", "all") or dim is None or shapes.listed(dim))
        return b.to(reductions.reduce(b, name, x, _axes(x, dim), keepdim), result_dtype(b))

    def accumulate(b: Builder, x: Value, *args: Any, dtype: Any = None, **kwargs: Any) -> Value:
        return lower(b, convert(b, x, result_dtype(b)), *args, **kwargs)

    return _numpy_keywords(accumulate if accumulates else lower)


def _extremum(name: str) -> Lower:
    def lower(b: Builder, x: Value, dim: Any = None, keepdim: Any = False) -> Any:
        if isinstance(dim, Value):
            return POINTWISE[f"{name}imum"](b, x, dim)
        best = reductions.reduce(b, name, x, _axes(x, dim), keepdim)
        if dim is None:
            return best
        return best, reductions.reduce(b, f"arg{name}", x, _axes(x, dim), keepdim)

    return _numpy_keywords(lower)


for _name in ("sum", "prod", "mean"):
    LOWERINGS[_name] = _reduction(_name, accumulates=True)
for _name in ("any", "all", "argmax", "argmin"):
    LOWERINGS[_name] = _reduction(_name)
for _name in ("max", "min"):
    LOWERINGS[_name], LOWERINGS[f"a{_name}"] = _extremum(_name), _reduction(_name)


@_define("var")
@_numpy_keywords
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
    wide = reductions.variance(b, b.to(x, "float64"), _axes(x, dim), correction, keepdim)
    return b.to(wide, x.dtype)


@_define("std")
def _std(b: Builder, x: Value, *args: Any, **kwargs: Any) -> Value:
    return b.to(b.apply("sqrt", _var(b, b.to(x, "float64"), *args, **kwargs)), x.dtype)


def _with_mean(spread: Lower) -> Lower:
    def lower(b: Builder, x: Value, dim: Any = None, *args: Any, **kwargs: Any) -> Any:
        result = spread(b, x, dim, *args, **kwargs)
        axes = _axes(x, None if isinstance(dim, bool) else dim)
        mean = reductions.reduce(b, "mean", b.to(x, "float64"), axes, False)
        # PyTorch's running mean turns an infinity into NaN, unless it comes last.
        b.require(b.apply("isfinite", mean))
        return result, b.reshape(b.to(mean, x.dtype), result.shape)

    return lower


LOWERINGS.update(var_mean=_with_mean(_var), std_mean=_with_mean(_std))


@_define("count_nonzero")
def _count_nonzero(b: Builder, x: Value, dim: Any = None) -> Value:
    return reductions.count_nonzero(b, x, _axes(x, dim), False)


@_define("cosine_similarity")
def _cosine_similarity(b: Builder, x: Value, y: Value, dim: Any = 1, eps: Any = 1e-8) -> Value:
    need(x.shape == y.shape and type(eps) is float)
    axes = [shapes.axis_of(dim, x.ndim)]

    def unit(v: Value) -> Value:
        return v / elementwise.clip(b, reductions.vector_norm(b, v, 2, axes, True), eps, None)

    return b.reduce("sum", unit(x) * unit(y), axes, False)


@_define("linalg_cross")
def _cross(b: Builder, x: Value, y: Value, *, dim: Any = -1) -> Value:
    return contractions.cross(b, x, y, dim)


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
    return reductions.vector_norm(b, b.to(x, result_dtype(b)), ord, _axes(x, dim), keepdim)


@_define("logsumexp")
def _logsumexp(b: Builder, x: Value, dim: Any, keepdim: Any = False) -> Value:
    return b.logsumexp(b.to(x, result_dtype(b)), _axes(x, dim), keepdim)


@_define("softmax")
@_numpy_keywords
def _softmax(b: Builder, x: Value, dim: Any, dtype: Any = None) -> Value:
    return b.softmax(b.to(x, result_dtype(b)), shapes.axis_of(dim, x.ndim))


@_define("log_softmax")
def _log_softmax(b: Builder, x: Value, dim: Any, dtype: Any = None) -> Value:
    return b.log_softmax(b.to(x, result_dtype(b)), shapes.axis_of(dim, x.ndim))


def _first_normalised_axis(x: Value, shape: Any, *parameters: Any) -> int:
    sizes = tuple(shapes.listed(shape))
    need(x.shape[x.ndim - len(sizes) :] == sizes)
    need(all(parameter is None or parameter.shape == sizes for parameter in parameters))
    return x.ndim - len(sizes)


@_define("layer_norm")
def _layer_norm(
    b: Builder,
    x: Value,
    shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: Any = 1e-5,
    cudnn_enable: Any = True,
) -> Value:
    first = _first_normalised_axis(x, shape, weight, bias)
    return reductions.layer_norm(b, x, first, weight, bias, eps)


@_define("rms_norm")
def _rms_norm(b: Builder, x: Value, shape: Any, weight: Any = None, eps: Any = None) -> Value:
    first = _first_normalised_axis(x, shape, weight)
    eps = torch.finfo(getattr(torch, x.dtype)).eps if eps is None else eps
    power = reductions.reduce(b, "mean", x * x, list(range(first, x.ndim)), True)
    normalised = x * (1 / b.apply("sqrt", power + eps))
    return reductions.scale_and_shift(b, normalised, weight, None, x.shape[first:])


@_define("batch_norm")
def _batch_norm(b: Builder, x: Value, *args: Any) -> Value:
    weight, bias, mean, variance, _training, _momentum, eps, _cudnn_enabled = args
    return reductions.batch_norm(b, x, 1, (mean, variance, weight, bias), eps)


@_define("addmm addmv baddbmm")
def _addmm(
    b: Builder, x: Value, left: Value, right: Value, *, beta: Any = 1, alpha: Any = 1
) -> Any:
    need(left.shape[:-2] == right.shape[:-2])
    # A zero factor skips its term, with any NaN in it.
    need(all(type(factor) in (int, float) and factor != 0 for factor in (alpha, beta)))
    product = reductions.matmul(b, left, right)
    product = product if alpha == 1 else product * alpha
    return POINTWISE["add"](b, product, b.broadcast(x, product.shape), alpha=beta)


@_define("bmm")
def _bmm(b: Builder, x: Value, y: Value) -> Value:
    need(x.shape[0] == y.shape[0])
    return reductions.matmul(b, x, y)


@_define("group_norm")
def _group_norm(
    b: Builder,
    x: Value,
    groups: Any,
    weight: Any = None,
    bias: Any = None,
    eps: Any = 1e-5,
    cudnn_enabled: Any = True,
) -> Value:
    return reductions.group_norm(b, x, groups, weight, bias, eps)


@_define("embedding")
def _embedding(b: Builder, weight: Value, indices: Value, *args: Any, **kwargs: Any) -> Value:
    # The other arguments concern the gradient alone.
    return b.gather(weight, 0, indexing.positions(b, indices))


@_define("index_select")
def _index_select(b: Builder, x: Value, dim: Any, index: Value) -> Value:
    positions = shapes.flatten(b, indexing.positions(b, index))
    return b.gather(x, shapes.axis_of(dim, x.ndim), positions)


@_define("split split_with_sizes")
def _split(b: Builder, x: Value, size: Any, dim: Any = 0) -> list[Value]:
    if not values.is_int(size):
        return shapes.split(b, x, size, dim)
    length = x.shape[shapes.axis_of(dim, x.ndim)]
    need(size > 0 and length > 0)
    whole = operator.index((length - 1) // size)
    return shapes.split(b, x, [size] * whole + [length - size * whole], dim)


@_define("chunk")
def _chunk(b: Builder, x: Value, chunks: Any, dim: Any = 0) -> Any:
    return _split(b, x, (x.shape[shapes.axis_of(dim, x.ndim)] + chunks - 1) // chunks, dim)


@_define("broadcast_tensors")
def _broadcast_tensors(b: Builder, tensors: Any) -> list[Value]:
    need(all(x.shape == tensors[0].shape for x in tensors))
    return list(tensors)


@_define("view reshape")
def _reshape(b: Builder, x: Value, *shape: Any) -> Value:
    return shapes.reshape(b, x, shapes.spread(shape))


def _options(lower: Lower) -> Lower:
    """Drop a constructor's options, which show in the recorded result."""
    known = ("dtype", "device", "layout", "memory_format", "requires_grad")

    def without_options(b: Builder, *args: Any, **kwargs: Any) -> Any:
        return lower(b, *args, **{k: v for k, v in kwargs.items() if k not in known})

    return without_options


@_define("full")
@_options
def _full(b: Builder, size: Any, fill_value: Any) -> Value:
    return values.full(b, size, fill_value, result_dtype(b))


def _constructors(name: str, value: int) -> None:
    LOWERINGS[name] = _options(lambda b, *size: _full(b, shapes.spread(size), value))
    LOWERINGS[f"new_{name}"] = _options(lambda b, x, *size: _full(b, shapes.spread(size), value))
    LOWERINGS[f"{name}_like"] = _options(lambda b, x: _full(b, x.shape, value))


_constructors("zeros", 0)
_constructors("ones", 1)


@_define("arange")
@_options
def _arange(b: Builder, start: Any, end: Any = None, step: Any = 1) -> Value:
    return values.arange(b, start, end, step)


@_define("tensor scalar_tensor")
@_options
def _scalar_tensor(b: Builder, data: Any) -> Value:
    need(not isinstance(data, Value))
    return values.full(b, (), data, result_dtype(b))


@_define("cat concat concatenate")
@_numpy_keywords
def _cat(b: Builder, tensors: Any, dim: Any = 0) -> Value:
    return shapes.concat(b, tensors, dim, result_dtype(b))


LOWERINGS.add("matmul mm mv dot __matmul__ linalg_matmul", reductions.matmul)
LOWERINGS.add("transpose swapaxes swapdims mT", shapes.swap_axes)
LOWERINGS.add("movedim moveaxis", shapes.move_axes)
LOWERINGS.add("t T", shapes.permute)
LOWERINGS.add("view_as reshape_as", lambda b, x, other: b.reshape(x, other.shape))
LOWERINGS.add("expand broadcast_to", lambda b, x, *size: shapes.expand(b, x, shapes.spread(size)))
LOWERINGS.add("repeat tile", lambda b, x, *counts: shapes.tile(b, x, shapes.spread(counts)))
LOWERINGS.add("positive __pos__ idle_dropout", lambda b, x, *args, **kwargs: x)
LOWERINGS.update(
    __rmatmul__=values.reflected(reductions.matmul),
    __getitem__=indexing.getitem,
    __setitem__=indexing.setitem_if_disjoint,
    outer=lambda b, x, y: POINTWISE["mul"](b, shapes.unsqueeze(b, x, 1), y),
    detach=shapes.same,
    expand_as=lambda b, x, other: b.broadcast(x, other.shape),
    flatten=lambda b, x, start_dim=0, end_dim=-1: shapes.flatten(b, x, start_dim, end_dim),
    ravel=shapes.flatten,
    unflatten=shapes.unflatten,
    squeeze=lambda b, x, dim=None: shapes.squeeze(b, x, dim),
    unsqueeze=lambda b, x, dim: shapes.unsqueeze(b, x, [dim]),
    permute=lambda b, x, *dims: shapes.permute(b, x, shapes.spread(dims)),
    narrow=shapes.narrow,
    select=shapes.select,
    unbind=lambda b, x, dim=0: shapes.unbind(b, x, dim),
    flip=lambda b, x, *axes, dims=(): shapes.flip(b, x, shapes.spread(axes) or dims),
    roll=lambda b, x, shifts, dims=None: shapes.roll(b, x, shifts, dims),
    stack=lambda b, tensors, dim=0: shapes.stack(b, tensors, dim, result_dtype(b)),
    gather=lambda b, x, dim, index: indexing.take_along(b, x, dim, indexing.positions(b, index)),
    full_like=_options(lambda b, x, fill_value: _full(b, x.shape, fill_value)),
    new_full=_options(lambda b, x, size, fill_value: _full(b, size, fill_value)),
)
LOWERINGS.update(SELECTIONS)
halves.extend(LOWERINGS)

#: Where a method's arguments come in another order than its function's.
METHOD_LOWERINGS: dict[str, Lower] = {
    **LOWERINGS,
    "where": lambda b, x, condition, other: _where(b, condition, x, other),
}
