"""PyTorch's ways to view, pick, repeat, pad and join elements, as graph operations."""

import operator
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, indexing, shapes, values
from sot._frameworks.lowering.values import Lowerings, need, store
from sot._frameworks.tables import Lower
from sot._frameworks.torch.pointwise import common_dtype

SELECTIONS = Lowerings()
_define = SELECTIONS.define


@_define("split split_with_sizes")
def _split(b: Builder, x: Value, size: Any, dim: Any = 0) -> list[Value]:
    if not values.is_int(size):
        return shapes.split(b, x, size, dim)
    length = x.shape[shapes.axis_of(dim, x.ndim)]
    need(size > 0 and length > 0, "an empty tensor or part")
    whole = operator.index((length - 1) // size)
    return shapes.split(b, x, [size] * whole + [length - size * whole], dim)


@_define("chunk")
def _chunk(b: Builder, x: Value, chunks: Any, dim: Any = 0) -> Any:
    need(chunks > 0, "a count below 1")
    return _split(b, x, (x.shape[shapes.axis_of(dim, x.ndim)] + chunks - 1) // chunks, dim)


@_define("broadcast_tensors")
def _broadcast_tensors(b: Builder, tensors: Any) -> list[Value]:
    need(all(x.shape == tensors[0].shape for x in tensors), "tensors of different shapes")
    return list(tensors)


@_define("view reshape")
def _reshape(b: Builder, x: Value, *shape: Any) -> Value:
    return shapes.reshape(b, x, shapes.spread(shape))


@_define("where")
def where(b: Builder, condition: Value, x: Any, other: Any) -> Value:
    need(condition.dtype == "bool", "a condition that is not bool")
    return elementwise.where(b, condition, x, other, common_dtype(x, other))


@_define("embedding")
def _embedding(
    b: Builder,
    weight: Value,
    indices: Value,
    padding_idx: Any = -1,
    scale_grad_by_freq: Any = False,
    sparse: Any = False,
) -> Value:
    # The other arguments concern the gradient alone.
    return b.gather(weight, 0, indexing.positions(b, indices))


@_define("index_select")
def _index_select(b: Builder, x: Value, dim: Any, index: Value) -> Value:
    positions = shapes.flatten(b, indexing.positions(b, index))
    return b.gather(x, shapes.axis_of(dim, x.ndim), positions)


@_define("take_along_dim")
def _take_along_dim(b: Builder, x: Value, indices: Value, dim: Any = None) -> Value:
    if dim is None:
        x, indices, dim = shapes.flatten(b, x), shapes.flatten(b, indices), 0
    return indexing.take_along_broadcast(b, x, dim, indexing.positions(b, indices))


@_define("pad")
def _pad(b: Builder, x: Value, widths: Any, mode: Any = "constant", value: Any = None) -> Value:
    need(value is None or mode == "constant" or value == 0, "a value in this mode")
    values.need_exact_in_double(value)
    filler = 0 if value is None else value
    return shapes.pad_axes(b, x, reversed(range(x.ndim)), widths, mode, filler)


@_define("pixel_shuffle")
def _pixel_shuffle(b: Builder, x: Value, upscale_factor: Any) -> Value:
    need(x.ndim == 4 and upscale_factor > 0, "other than four axes, or a factor below 1")
    (images, _, height, width), step = x.shape, upscale_factor
    cells = b.permute(shapes.unflatten(b, x, 1, (-1, step, step)), (0, 1, 4, 2, 5, 3))
    return b.copy(shapes.reshape(b, cells, (images, -1, height * step, width * step)))


@_define("glu")
def _glu(b: Builder, x: Value, dim: Any = -1) -> Value:
    signal, gate = shapes.split_evenly(b, x, 2, dim)
    return signal * elementwise.sigmoid(b, gate)


def _scattering(view: Lower) -> Lower:
    """Return a lowering that copies a tensor, with `src` in place of that view of it."""

    def scatter(b: Builder, x: Value, src: Value, *args: Any, **kwargs: Any) -> Value:
        result = b.copy(x)
        part = view(b, result, *args, **kwargs)
        values.need_same_shape(part, src)
        store(b, part, src)
        return result

    return scatter


def _slice(
    b: Builder, x: Value, dim: Any = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Value:
    return indexing.take_slice(b, x, shapes.axis_of(dim, x.ndim), slice(start, end, step))


SELECTIONS.add("transpose swapaxes swapdims mT", shapes.swap_axes)
SELECTIONS.add("movedim moveaxis", shapes.move_axes)
SELECTIONS.add("t T", shapes.permute)
SELECTIONS.add("view_as reshape_as", lambda b, x, other: b.reshape(x, other.shape))
SELECTIONS.add("expand broadcast_to", lambda b, x, *size: shapes.expand(b, x, shapes.spread(size)))
SELECTIONS.add("positive __pos__", lambda b, x: x)
SELECTIONS.add("cat concat concatenate", lambda b, tensors, dim=0: shapes.concat(b, tensors, dim))
SELECTIONS.add("repeat tile", lambda b, x, *counts: shapes.tile(b, x, shapes.spread(counts)))
SELECTIONS.update(
    shapes.STACKINGS,
    detach=shapes.same,
    from_numpy=shapes.same,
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
    slice_scatter=_scattering(_slice),
    select_scatter=_scattering(shapes.select),
    __getitem__=indexing.getitem,
    __setitem__=indexing.setitem_if_disjoint,
    flip=lambda b, x, *axes, dims=(): shapes.flip(b, x, shapes.spread(axes) or dims),
    roll=lambda b, x, shifts, dims=None: shapes.roll(b, x, shifts, dims),
    stack=lambda b, tensors, dim=0: shapes.stack(b, tensors, dim),
    gather=lambda b, x, dim, index: indexing.take_along(b, x, dim, indexing.positions(b, index)),
    take=lambda b, x, index: indexing.take(b, shapes.flatten(b, x), 0, index),
    one_hot=lambda b, x, num_classes: indexing.one_hot(b, x, num_classes, "int64"),
    repeat_interleave=lambda b, x, repeats, dim=None: shapes.repeat(b, x, repeats, dim),
    constant_pad_nd=lambda b, x, widths, value=0: _pad(b, x, widths, "constant", value),
)
