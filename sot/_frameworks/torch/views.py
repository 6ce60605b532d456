"""PyTorch's views as graph operations, by name."""

from __future__ import annotations

import operator
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import shapes, values
from sot._frameworks.lowering.values import Lowerings, need

VIEWS = Lowerings()
_define = VIEWS.define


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


VIEWS.add("transpose swapaxes swapdims mT", shapes.swap_axes)
VIEWS.add("movedim moveaxis", shapes.move_axes)
VIEWS.add("t T", shapes.permute)
VIEWS.add("view_as reshape_as", lambda b, x, other: b.reshape(x, other.shape))
VIEWS.add("expand broadcast_to", lambda b, x, *size: shapes.expand(b, x, shapes.spread(size)))
VIEWS.add("positive __pos__", lambda b, x: x)
VIEWS.update(
    detach=shapes.same,
    expand_as=lambda b, x, other: b.broadcast(x, other.shape),
    flatten=lambda b, x, start_dim=0, end_dim=-1: shapes.flatten(b, x, start_dim, end_dim),
    ravel=shapes.flatten,
    unflatten=lambda b, x, dim, sizes: shapes.unflatten(b, x, dim, sizes),
    squeeze=lambda b, x, dim=None: shapes.squeeze(b, x, dim),
    unsqueeze=lambda b, x, dim: shapes.unsqueeze(b, x, [dim]),
    permute=lambda b, x, *dims: shapes.permute(b, x, shapes.spread(dims)),
    narrow=lambda b, x, dim, start, length: shapes.narrow(b, x, dim, start, length),
    select=shapes.select,
    unbind=lambda b, x, dim=0: shapes.unbind(b, x, dim),
)
