"""PyTorch's less basic ways to pick, repeat, pad and join elements, as graph operations."""

from __future__ import annotations

from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import indexing, shapes
from sot._frameworks.lowering.values import Lowerings, need, result_dtype, store

SELECTIONS = Lowerings()
_define = SELECTIONS.define

_PAD_MODES = {"replicate": "edge", "reflect": "reflect", "circular": "wrap"}


@_define("take")
def _take(b: Builder, x: Value, index: Value) -> Value:
    return indexing.take(b, shapes.flatten(b, x), 0, index)


@_define("take_along_dim")
def _take_along_dim(b: Builder, x: Value, indices: Value, dim: Any = None) -> Value:
    if dim is None:
        x, indices, dim = shapes.flatten(b, x), shapes.flatten(b, indices), 0
    return indexing.take_along_broadcast(b, x, dim, indexing.positions(b, indices))


@_define("one_hot")
def _one_hot(b: Builder, x: Value, num_classes: Any) -> Value:
    return indexing.one_hot(b, x, num_classes, "int64")


@_define("repeat_interleave")
def _repeat_interleave(b: Builder, x: Value, repeats: Any, dim: Any = None) -> Value:
    return shapes.repeat(b, x, repeats, dim)


@_define("pad")
def _pad(b: Builder, x: Value, widths: Any, mode: Any = "constant", value: Any = None) -> Value:
    for back, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        axis = x.ndim - 1 - back
        if mode == "constant":
            x = shapes.pad(b, x, axis, before, after, 0 if value is None else value)
        else:
            x = shapes.extend(b, x, axis, before, after, _PAD_MODES[mode])
    return x


@_define("constant_pad_nd")
def _constant_pad(b: Builder, x: Value, widths: Any, value: Any = 0) -> Any:
    return _pad(b, x, widths, "constant", value)


@_define("slice_scatter")
def _slice_scatter(
    b: Builder,
    x: Value,
    src: Value,
    dim: Any = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Value:
    result = b.copy(x)
    part = indexing.take_slice(b, result, shapes.axis_of(dim, x.ndim), slice(start, end, step))
    need(part.shape == src.shape)
    store(b, part, src)
    return result


@_define("select_scatter")
def _select_scatter(b: Builder, x: Value, src: Value, dim: Any, index: Any) -> Value:
    result = b.copy(x)
    part = shapes.select(b, result, dim, index)
    need(part.shape == src.shape)
    store(b, part, src)
    return result


SELECTIONS.update(
    {
        name: lambda b, tensors, join=join: join(b, tensors, result_dtype(b))
        for name, join in shapes.STACKINGS.items()
    }
)
