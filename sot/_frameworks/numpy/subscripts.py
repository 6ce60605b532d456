"""Reading and writing NumPy's arrays through masks and arrays of indices."""

import math
from typing import Any

import numpy as np

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, indexing, shapes, values
from sot._frameworks.lowering.values import convert, is_integer, need

#: A native store rewrites all of its target. That pays for this many elements, and for so many more
#: for each nanosecond that NumPy would take.
_FREE_ELEMENTS, _ELEMENTS_PER_NANOSECOND = 2048, 2
#: NumPy's nanoseconds for each selected row, for each row that a lone vector of indices reaches,
#: for each that others reach, and for each element that `ufunc.at` updates without its fast loop.
_PER_SELECTED, _PER_INDEX, _PER_TUPLE, _PER_UPDATE = 2, 1, 4, 10
_FEW_OF_MANY = "a write to few elements of a large array"


def as_index(b: Builder, item: Any) -> Any:
    """NumPy indexes with any integers that fit an int64."""
    if isinstance(item, Value) and is_integer(item.dtype) and item.dtype != "uint64":
        return b.to(item, "int64")
    return item


def _items(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Value) and item.dtype == "bool"


def _need_worth_rewriting(b: Builder, target: Value, nanoseconds: float) -> None:
    size = b.estimate(math.prod(target.shape))
    pays = size <= _FREE_ELEMENTS + _ELEMENTS_PER_NANOSECOND * nanoseconds
    need(pays or values.is_exported(b), _FEW_OF_MANY)
    b.charge(nanoseconds)


def _masked_view(b: Builder, x: Value, key: Any) -> tuple[Value, Value, int]:
    """Return a view whose first axes are the mask's, the mask, and the axis that it had."""
    view, tensors = indexing.basic_view(b, x, key)
    need(len(tensors) == 1, "a mask beside another array of indices")
    ((axis, mask),) = tensors.items()
    need(mask.ndim > 0, "a mask without axes")
    need(mask.ndim == 1 or len(_items(key)) == 1, "a mask with several axes, beside other indices")
    view = shapes.move_axes(b, view, axis, 0) if axis else view
    need(mask.shape == view.shape[: mask.ndim], "a mask of another shape")
    return view, mask, axis


def _select(b: Builder, x: Value, key: Any) -> Value:
    view, mask, axis = _masked_view(b, x, key)
    count = b.count_selected(mask, axis)
    if mask.ndim > 1 and not (b.is_row_major(x) and b.is_row_major(mask)):
        # Flattening copies them.
        _need_worth_rewriting(b, view, _PER_SELECTED * b.estimate(count))
    # NumPy copies each run of selected rows at once, so it is fast where few are left out.
    selected, total = b.estimate(count), b.estimate(math.prod(mask.shape))
    b.charge(_PER_SELECTED * min(selected, 2 * (total - selected)))
    rows = b.compress(shapes.flatten(b, view, 0, mask.ndim - 1), shapes.flatten(b, mask), count)
    return shapes.move_axes(b, rows, 0, axis) if axis else rows


def getitem(b: Builder, x: Value, key: Any) -> Value:
    if any(map(_is_mask, _items(key))):
        return _select(b, x, key)
    for item in _items(key):
        if isinstance(item, Value) and item.dtype != "int64":
            # NumPy first widens them in memory.
            b.charge(_PER_INDEX * b.estimate(math.prod(item.shape)))
    return indexing.getitem(b, x, tuple(as_index(b, item) for item in _items(key)))


def _assign_selected(b: Builder, x: Value, key: Any, value: Any) -> None:
    view, mask, axis = _masked_view(b, x, key)
    values.need_disjoint(b, x, [mask, value])
    value, row = convert(b, value, x.dtype), view.shape[mask.ndim :]
    need(value.ndim <= len(row) + 1, "a value with extra axes")
    value = b.reshape(value, (1,) * (len(row) + 1 - value.ndim) + value.shape)
    value = shapes.move_axes(b, value, axis, 0) if axis else value
    count = value.shape[0]
    if count == 1:
        chosen = b.reshape(mask, mask.shape + (1,) * len(row))
        b.write(view, elementwise.where(b, chosen, value, view, x.dtype))
        return
    known, selected = b.known_count(mask), b.estimate(count * math.prod(row))
    # NumPy reads the whole mask twice. Values that the same mask has selected fuse with the store.
    scans = b.estimate(math.prod(mask.shape)) / (8 if known is None else 2)
    _need_worth_rewriting(b, view, scans + 2 * _PER_SELECTED * selected)
    flat = shapes.flatten(b, mask)
    if known is None:
        b.require(b.apply("eq", b.reduce("sum", b.to(flat, "int64"), [0], False), count))
    else:
        need(known == count, "a value of another length")
    table = shapes.flatten(b, view, 0, mask.ndim - 1)
    positions = b.call("nonzero", flat, count=count)
    changed = b.call("put", table, positions, b.broadcast(value, (count, *row)))
    b.write(view, b.reshape(changed, view.shape))


def _put(b: Builder, x: Value, key: Any, value: Any, ufunc: Any = None) -> None:
    """Store, add or subtract through arrays of indices, which must come before any slice."""
    for item in (*_items(key), value):
        # Where indices repeat, the order matters, and NumPy goes by that of the memory.
        is_ordered = not isinstance(item, Value) or item.ndim < 2 or b.is_row_major(item)
        need(is_ordered, "indices or values that are not in row-major order")
    values.need_disjoint(b, x, [*_items(key), value])
    value = convert(b, value, x.dtype)
    value = -value if ufunc is np.subtract else value
    view, tensors = indexing.basic_view(b, x, tuple(as_index(b, item) for item in _items(key)))
    need(tensors and min(tensors) == 0, "indices that are not arrays, or follow a slice")
    table, row = shapes.flatten(b, view, 0, max(tensors)), view.shape[len(tensors) :]
    if len(tensors) == 1:
        index = indexing.positions(b, tensors[0])
        b.require((index >= -table.shape[0]) & (index < table.shape[0]))
    else:
        index = indexing.flat_positions(b, view, tensors)
    count = math.prod(index.shape)
    need(value.ndim <= index.ndim + len(row), "a value with extra axes")

    if len(tensors) == 1 and not row:
        price, writes = _PER_INDEX, count
    elif ufunc:
        price, writes = _PER_UPDATE, count * math.prod(row)
    else:
        # Copying the rows takes us as long, so it pays for no rewriting.
        price, writes = _PER_TUPLE, count
    _need_worth_rewriting(b, view, price * b.estimate(writes))
    # A later array may be larger by far, while the writes stay few.
    most = _FREE_ELEMENTS + math.ceil(_ELEMENTS_PER_NANOSECOND * price) * writes
    need(values.is_exported(b) or math.prod(view.shape) <= 2 * most, _FEW_OF_MANY)
    if value.ndim <= len(row):
        rows = b.broadcast(value, (count, *row))
    else:
        rows = b.reshape(b.broadcast(value, (*index.shape, *row)), (count, *row))
    changed = b.call("put", table, shapes.flatten(b, index), rows, adds=ufunc is not None)
    b.write(view, b.reshape(changed, view.shape))


def setitem(b: Builder, x: Value, key: Any, value: Any) -> None:
    arrays = [item for item in _items(key) if isinstance(item, Value)]
    if any(map(_is_mask, arrays)):
        _assign_selected(b, x, key, value)
    elif any(item.ndim > 0 for item in arrays):
        _put(b, x, key, value)
    else:
        indexing.setitem(b, x, key, value)


def update_at(b: Builder, ufunc: Any, x: Value, key: Any, value: Any, /) -> None:
    """`ufunc.at`, which takes a Python number as an array of NumPy's default dtype."""
    need(ufunc in (np.add, np.subtract), "this ufunc")
    if isinstance(value, Value):
        need(np.promote_types(x.dtype, value.dtype) == x.dtype, "values of a wider dtype")
    else:
        fits = x.dtype == "float64" or (values.is_int(value) and x.dtype == "int64")
        need(fits, "a Python number, for an array of a narrow dtype")
    _put(b, x, key, value, ufunc)
