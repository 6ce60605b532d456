"""Subscripts, by the rules that the three frameworks share."""

import operator
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import shapes
from sot._frameworks.lowering.elementwise import where
from sot._frameworks.lowering.values import (
    is_int,
    need,
    need_copied_first,
    need_disjoint,
    need_ints,
    store,
)

#: A list of indices is written out as that many slices.
_LONGEST_LIST = 16


def take_slice(b: Builder, x: Value, axis: int, key: slice) -> Value:
    need_ints([part for part in (key.start, key.stop, key.step) if part is not None])
    size = x.shape[axis]
    step: Any = 1 if key.step is None else key.step
    # A vector's step may keep changing, as in a table of twiddle factors: no layout hangs on it.
    if x.ndim > 1 or step <= 1:
        step = operator.index(step)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clamped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        return max(bound + size, low) if bound < 0 else min(bound, high)

    start = clamped(key.start, low if step > 0 else high)
    stop = clamped(key.stop, high if step > 0 else low)
    span = stop - start if step > 0 else start - stop
    if span <= 0:
        return b.slice(x, axis, 0, 0, 1)
    stride = step if step > 0 else -step
    return b.slice(x, axis, start, (span + stride - 1) // stride, step)


def positions(b: Builder, indices: Any) -> Value:
    """Return an index tensor as int64. Bools, and bytes in PyTorch, are masks instead."""
    need(isinstance(indices, Value), "indices that are not a tensor")
    need(indices.dtype in ("int32", "int64"), "a mask, or indices other than int32 or int64")
    return b.to(indices, "int64")


def wrapped(b: Builder, indices: Any, size: Any) -> Value:
    """As `positions`, with negative ones counted from the end."""
    index = positions(b, indices)
    return b.apply("select", index < 0, index + size, index)


def take(b: Builder, x: Value, axis: Any, indices: Any) -> Value:
    at = shapes.axis_of(axis, x.ndim)
    if isinstance(indices, list):
        need(0 < len(indices) <= _LONGEST_LIST, "an empty or long list of indices")
        return b.concat([shapes.narrow(b, x, at, index, 1) for index in indices], at)
    return b.gather(x, at, wrapped(b, indices, x.shape[at]))


def take_along(b: Builder, x: Value, axis: Any, index: Value) -> Value:
    """Pick along one axis. On each other axis, `index` may be shorter than `x`."""
    at = shapes.axis_of(axis, x.ndim)
    b.require_index((index >= 0) & (index < x.shape[at]))
    need(index.ndim == x.ndim, "indices of another rank")
    flat = b.to(0, "int64")
    for other, (size, length) in enumerate(zip(x.shape, index.shape, strict=True)):
        need(other == at or length <= size, "indices that reach beyond the tensor")
        trailing = (1,) * (x.ndim - other - 1)
        flat = flat * size + (
            index if other == at else b.reshape(b.iota(length), (length, *trailing))
        )
    return b.gather(shapes.flatten(b, x), 0, flat)


def take_along_broadcast(b: Builder, x: Value, axis: Any, index: Value) -> Value:
    """As `take_along`, with `index` broadcast to `x` on the other axes."""
    at = shapes.axis_of(axis, x.ndim)
    shape = (*x.shape[:at], index.shape[at], *x.shape[at + 1 :])
    return take_along(b, x, at, b.broadcast(index, shape))


def one_hot(b: Builder, labels: Value, count: Any, dtype: str) -> Value:
    need(is_int(count) and count > 0, "a number of classes that depends on the data")
    index = positions(b, labels)
    b.require_index((index >= 0) & (index < count))
    return b.to(b.apply("eq", shapes.unsqueeze(b, index, -1), b.iota(count)), dtype)


def basic_view(b: Builder, x: Value, key: Any) -> tuple[Value, dict[int, Any]]:
    """Apply the basic part of a subscript. Return the view and the index tensors, by its axes."""
    items = list(key) if isinstance(key, tuple) else [key]
    arrays = [isinstance(item, Value | list) for item in items]
    picks = [place for place, item in enumerate(items) if arrays[place] or is_int(item)]
    if any(arrays):
        # The frameworks disagree on where the axes of separated indices go.
        need(picks[-1] - picks[0] == len(picks) - 1, "index tensors with a slice between them")
    skipped = x.ndim - sum(item is not None and item is not Ellipsis for item in items)
    x, axis, tensors = shapes.same(b, x), 0, {}
    for item in items:
        if item is Ellipsis:
            axis += skipped
        elif is_int(item):
            x = shapes.select(b, x, axis, item)
        else:
            if item is None:
                x = shapes.unsqueeze(b, x, axis)
            elif isinstance(item, slice):
                x = take_slice(b, x, axis, item)
            else:
                need(isinstance(item, Value | list), "an index of an unusual kind")
                tensors[axis] = item
            axis += 1
    return x, tensors


def flat_positions(b: Builder, x: Value, tensors: dict[int, Any]) -> Value:
    """Join the indices for neighbouring axes into positions along those axes, flattened."""
    flat = b.to(0, "int64")
    for axis, indices in tensors.items():
        index = wrapped(b, indices, x.shape[axis])
        b.require_index((index >= 0) & (index < x.shape[axis]))
        flat = flat * x.shape[axis] + index
    return flat


def getitem(b: Builder, x: Value, key: Any) -> Value:
    x, tensors = basic_view(b, x, key)
    if not tensors:
        return x
    first, last = min(tensors), max(tensors)
    if first == last:
        return take(b, x, first, tensors[first])
    return b.gather(shapes.flatten(b, x, first, last), first, flat_positions(b, x, tensors))


def setitem(b: Builder, x: Value, key: Any, value: Any) -> None:
    if isinstance(key, Value) and key.dtype == "bool":
        need(key.shape == x.shape[: key.ndim], "a mask of another shape")
        need(not isinstance(value, Value) or value.ndim == 0, "assigning a tensor through a mask")
        mask = b.reshape(key, key.shape + (1,) * (x.ndim - key.ndim))
        b.write(x, where(b, mask, value, x, x.dtype))
        return
    view, tensors = basic_view(b, x, key)
    need(not tensors, "assigning through an index tensor")
    # Leading axes of size 1 are allowed too, but some NumPy versions warn about them.
    need(not isinstance(value, Value) or value.ndim <= view.ndim, "a value with extra axes")
    need_copied_first(b, view, value)
    store(b, view, value)


def setitem_if_disjoint(b: Builder, x: Value, key: Any, value: Any) -> None:
    masked = isinstance(key, Value) and key.dtype == "bool"
    need_disjoint(b, x if masked else basic_view(b, x, key)[0], [key, value])
    setitem(b, x, key, value)
