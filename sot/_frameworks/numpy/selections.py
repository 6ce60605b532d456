"""NumPy's ways to pick, repeat, pad and join elements, as graph operations."""

from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, indexing, shapes
from sot._frameworks.lowering.values import Lowerings, is_int, need, need_numbers
from sot._frameworks.numpy.subscripts import as_index

SELECTIONS = Lowerings()
_define = SELECTIONS.define


@_define("take")
def _take(b: Builder, a: Value, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Value:
    a, axis = shapes.along(b, a, axis)
    indices, size = as_index(b, indices), a.shape[axis]
    if mode == "wrap":
        indices = b.apply("floor_mod", indexing.positions(b, indices), size)
    elif mode == "clip":
        indices = elementwise.clip(b, indexing.positions(b, indices), 0, size - 1)
    else:
        need(mode == "raise", f"the mode {mode!r}")
    return indexing.take(b, a, axis, indices)


@_define("take_along_axis")
def _take_along_axis(b: Builder, a: Value, indices: Value, axis: Any = -1) -> Value:
    a, axis = shapes.along(b, a, axis)
    index = indexing.wrapped(b, as_index(b, indices), a.shape[axis])
    return indexing.take_along_broadcast(b, a, axis, index)


@_define("tile")
def _tile(b: Builder, a: Value, reps: Any) -> Value:
    counts = shapes.listed(reps)
    # Asking guards the answer: without repetition, the result keeps the order of the axes.
    if all(count == 1 for count in counts):
        return b.reshape(a, (1,) * (len(counts) - a.ndim) + a.shape)
    return shapes.tile(b, a, counts)


def _pairs(widths: Any, rank: int) -> list[list[Any]]:
    """Broadcast `np.pad`'s widths to one pair for each axis."""
    items = shapes.listed(widths)
    rows = [items] if all(map(is_int, items)) else [shapes.listed(item) for item in items]
    need(len(rows) in (1, rank), "widths for another number of axes")
    need(all(len(row) in (1, 2) for row in rows), "more than two widths for an axis")
    return [[row[0], row[-1]] for row in rows] * (rank // len(rows))


@_define("pad")
def _pad(
    b: Builder, a: Value, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0
) -> Value:
    need_numbers(constant_values)
    for axis, widths in enumerate(_pairs(pad_width, a.ndim)):
        a = shapes.pad(b, a, axis, widths, mode, constant_values)
    return a


@_define("concatenate")
def _concatenate(b: Builder, arrays: Any, axis: Any = 0) -> Value:
    if axis is None:
        arrays, axis = [shapes.flatten(b, a) for a in arrays], 0
    return shapes.concat(b, arrays, axis)


SELECTIONS.update(
    shapes.STACKINGS,
    flipud=lambda b, a: shapes.flip(b, a, 0),
    fliplr=lambda b, a: shapes.flip(b, a, 1),
    repeat=lambda b, a, repeats, axis=None: shapes.repeat(b, a, repeats, axis),
    append=lambda b, a, values, axis=None: _concatenate(b, [a, values], axis),
)
