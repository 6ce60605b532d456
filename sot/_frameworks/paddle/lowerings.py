"""Paddle's kernels and methods as graph operations, by name."""

import math
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import (
    elementwise,
    halves,
    indexing,
    matrices,
    norms,
    reductions,
    shapes,
    values,
)
from sot._frameworks.lowering.reductions import chosen_axes, scan
from sot._frameworks.lowering.values import Lowerings, convert, counted, need, result_dtype
from sot._frameworks.paddle import pointwise, selections
from sot._frameworks.paddle.layers import LAYERS
from sot._frameworks.paddle.losses import LOSSES, shifted_logits
from sot._frameworks.tables import Lower, renamed

LOWERINGS = Lowerings(LAYERS | LOSSES)
_define = LOWERINGS.define

#: Kernels that are exported without a Python wrapper accept PyTorch's keywords too.
_ALIASES = {"dim": "axis", "dims": "axis", "keepdims": "keepdim"}
#: The kernel of layer norm refuses any greater one.
_GREATEST_EPSILON = 1e-3


def _reduction(name: str) -> Lower:
    def lower(b: Builder, x: Value, axis: Any = None, keepdim: Any = False) -> Value:
        if name in ("argmax", "argmin"):
            # The kernel's answer for NaN depends on where it lies.
            b.require(~elementwise.compute(b, "isnan", x))
        return reductions.reduce(b, name, x, chosen_axes(x, axis), keepdim)

    return lower


_REDUCTIONS = renamed("all any argmax argmin max mean min amax=max amin=min mean_all=mean")
LOWERINGS.update({kernel: _reduction(name) for kernel, name in _REDUCTIONS.items()})


@_define("sum")
def _sum(b: Builder, x: Value, axis: Any = None, dtype: Any = None, keepdim: Any = False) -> Value:
    # PyTorch's order, (dim, keepdim), is accepted as well.
    keepdim = dtype if isinstance(dtype, bool) else keepdim
    # Halves, which arrive here as float32, are converted after they are summed.
    need(values.is_float(result_dtype(b)) or not values.is_float(x.dtype), "floats summed as ints")
    return reductions.reduce(
        b, "sum", convert(b, x, result_dtype(b)), chosen_axes(x, axis), keepdim
    )


@_define("prod")
def _prod(b: Builder, x: Value, axis: Any, keepdim: Any, reduce_all: Any) -> Value:
    return reductions.reduce(b, "prod", x, chosen_axes(x, None if reduce_all else axis), keepdim)


@_define("cumsum")
def _cumsum(b: Builder, x: Value, axis: Any, flatten: Any, exclusive: Any, reverse: Any) -> Any:
    # The scans work in order and in their operand's dtype.
    need(not exclusive and not reverse, "an exclusive or reversed sum")
    x = shapes.flatten(b, x) if flatten else x
    # The kernel copies a lone element, and starts from +0 otherwise.
    return scan(b, "cumsum", x, axis, from_zero=math.prod(x.shape) != 1)


@_define("cumprod")
def _cumprod(b: Builder, x: Value, dim: Any, exclusive: Any, reverse: Any) -> Any:
    need(not exclusive and not reverse, "an exclusive or reversed product")
    return scan(b, "cumprod", x, dim)


def _extremum(name: str) -> Lower:
    def lower(b: Builder, x: Value, axis: Any, dtype: Any) -> Any:
        best, positions = scan(b, name, x, axis)
        return best, b.to(positions, b.results[1][0])

    return lower


LOWERINGS.update(cummax=_extremum("cummax"), cummin=_extremum("cummin"))


@_define("softmax")
def _softmax(b: Builder, x: Value, axis: Any) -> Value:
    shifted, total = shifted_logits(b, x, axis)
    return b.apply("exp", shifted) * (1 / total)


@_define("log_softmax")
def _log_softmax(b: Builder, x: Value, axis: Any) -> Value:
    shifted, total = shifted_logits(b, x, axis)
    return shifted - b.apply("log", total)


@_define("layer_norm")
def layer_norm(b: Builder, x: Value, *args: Any, learns: bool = False) -> Value:
    weight, bias, epsilon, first = counted(args, 4)
    values.need_ints([first])
    values.require_within(b, epsilon, 0, _GREATEST_EPSILON)
    return norms.layer_norm(b, x, first, weight, bias, pointwise.single(b, epsilon), learns)


@_define("group_norm")
def _group_norm(b: Builder, x: Value, weight: Any, bias: Any, *options: Any) -> Value:
    epsilon, groups, layout = counted(options, 3)
    need(layout == "NCHW", f"the format {layout!r}")
    return norms.group_norm(b, x, groups, weight, bias, pointwise.single(b, epsilon))


@_define("dropout")
def _idle_dropout(b: Builder, x: Value, *args: Any) -> Value:
    _seed_tensor, _rate, _is_test, mode, _seed, _fix_seed = counted(args, 6)
    need(mode == "upscale_in_train", f"the mode {mode!r}")
    return b.copy(x)


def _float_matmul(b: Builder, x: Value, y: Value) -> Value:
    # Paddle multiplies matrices of integers in floating point, which rounds large ones.
    values.need_floats(x)
    return matrices.matmul(b, x, y)


@_define("matmul")
def _matmul(
    b: Builder, x: Value, y: Value, transpose_x: Any = False, transpose_y: Any = False
) -> Value:
    x = shapes.swap_axes(b, x) if transpose_x and x.ndim > 1 else x
    y = shapes.swap_axes(b, y) if transpose_y and y.ndim > 1 else y
    return _float_matmul(b, x, y)


@_define("bmm mv")
def _bmm(b: Builder, x: Value, y: Value) -> Value:
    need(x.shape[:-2] == y.shape[:-2], "broadcast batches")
    return _float_matmul(b, x, y)


@_define("dot")
def _dot(b: Builder, x: Value, y: Value) -> Value:
    values.need_same_shape(x, y)
    return b.reduce("sum", x * y, [x.ndim - 1], False)


@_define("linear")
def _linear(b: Builder, x: Value, weight: Value, bias: Any) -> Value:
    product = _float_matmul(b, x, weight)
    return product if bias is None else product + bias


@_define("embedding")
def _embedding(b: Builder, x: Value, weight: Value, padding_idx: Any, sparse: Any) -> Value:
    index = indexing.positions(b, x)
    rows = b.gather(weight, 0, index)
    if padding_idx == -1:
        return rows
    is_padding = shapes.unsqueeze(b, b.apply("eq", index, padding_idx), -1)
    return b.apply("select", is_padding, 0, rows)


@_define("gather index_select")
def _gather(b: Builder, x: Value, index: Value, axis: Any = 0) -> Value:
    need(index.ndim == 1, "indices that are not a vector")
    # Negative indices fail the run, and so are left to Paddle.
    return b.gather(x, shapes.axis_of(axis, x.ndim), indexing.positions(b, index))


@_define("reshape")
def reshape(b: Builder, x: Value, shape: Any) -> Value:
    values.need_ints(shape)
    need(all(size > 0 for size in x.shape), "an empty tensor")
    return shapes.reshape(b, x, [x.shape[axis] if n == 0 else n for axis, n in enumerate(shape)])


@_define("unsqueeze")
def _unsqueeze(b: Builder, x: Value, axes: Any) -> Value:
    for axis in shapes.listed(axes):
        x = shapes.unsqueeze(b, x, axis)
    return x


@_define("split")
def _split(b: Builder, x: Value, sections: Any, axis: Any) -> list[Value]:
    values.need_ints(sections)
    rest = x.shape[shapes.axis_of(axis, x.ndim)] - sum(size for size in sections if size >= 0)
    return shapes.split(b, x, [rest if size == -1 else size for size in sections], axis)


def full_like(b: Builder, x: Value, fill_value: Any, dtype: Any = None) -> Value:
    values.need_exact_in_double(fill_value)
    return values.full(b, x.shape, fill_value, result_dtype(b))


LOWERINGS.wrap("sum", halves.in_single)
LOWERINGS.update(
    pointwise.POINTWISE,
    **selections.SELECTIONS,
    cast=lambda b, x, dtype: values.cast_through_single(b, x, result_dtype(b)),
    assign=lambda b, x: b.copy(x),
    concat=shapes.concat,
    stack=shapes.stack,
    expand=shapes.expand,
    flatten=shapes.flatten,
    flip=shapes.flip,
    split_with_num=shapes.split_evenly,
    squeeze=lambda b, x, axes: shapes.squeeze(b, x, shapes.listed(axes) or None),
    tile=shapes.tile,
    transpose=shapes.permute,
    unbind=shapes.unbind,
    full=lambda b, shape, value, dtype, place: values.full(b, shape, value, result_dtype(b)),
    full_like=lambda b, x, value, dtype, place: full_like(b, x, value),
)


def with_common_keywords(kernel: str, lower: Lower) -> Lower:
    """Let a kernel's lowering take the keywords that all kernels accept."""

    def lower_call(b: Builder, *args: Any, name: Any = None, **rest: Any) -> Any:
        # Layers such as `nn.GELU` pass their name by position.
        if kernel in pointwise.POINTWISE and len(args) > 1 and args[-1] is None:
            args = args[:-1]
        # No lowering takes a tensor for `out`, since a kernel may give it new memory.
        return lower(b, *args, **values.plain_keywords(rest, _ALIASES)) if rest else lower(b, *args)

    return lower_call


LOWERINGS.update({name: with_common_keywords(name, lower) for name, lower in LOWERINGS.items()})
LOWERINGS.update(
    {f"{name}_": values.in_place(lower) for name, lower in pointwise.POINTWISE.items()}
)


def _setitem(b: Builder, x: Value, key: Any, value: Any) -> None:
    values.need_exact_in_double(value)
    if x.dtype == "int32" and values.is_int(value):
        # Paddle passes it through a float32.
        values.require_within(b, value, -(2**24), 2**24)
    indexing.setitem_if_disjoint(b, x, key, value)


METHOD_LOWERINGS: dict[str, Lower] = {
    **pointwise.OPERATORS,
    "__matmul__": _float_matmul,
    "__rmatmul__": values.reflected(_float_matmul),
    "__getitem__": indexing.getitem,
    "__setitem__": _setitem,
    "_getitem_dygraph": indexing.getitem,
    "_setitem_dygraph": _setitem,
    "clone": lambda b, x: b.copy(x),
    "detach": shapes.same,
    "_tensor_use_gpudnn": lambda b, x, enabled: shapes.same(b, x),
}
