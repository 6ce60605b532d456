"""Paddle's kernels that pick, repeat and pad elements, as graph operations.

They differ on negative indices. Those fail the run here, and so are left to Paddle.
"""

from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import indexing, shapes, values
from sot._frameworks.lowering.values import Lowerings, choose, counted, need, need_ints

SELECTIONS = Lowerings()
_define = SELECTIONS.define


@_define("gather_nd")
def _gather_nd(b: Builder, x: Value, index: Value) -> Value:
    coordinates = shapes.unbind(b, indexing.positions(b, index), -1)
    for coordinate in coordinates:
        b.require(coordinate >= 0)
    return indexing.getitem(b, x, tuple(coordinates))


@_define("take_along_axis")
def _take_along_axis(b: Builder, x: Value, indices: Value, axis: Any) -> Value:
    return indexing.take_along(b, x, axis, indexing.positions(b, indices))


@_define("index_sample")
def _index_sample(b: Builder, x: Value, index: Value) -> Any:
    need(x.shape[:1] == index.shape[:1], "indices for another number of rows")
    return _take_along_axis(b, x, index, 1)


@_define("strided_slice")
def _strided_slice(b: Builder, x: Value, axes: Any, starts: Any, ends: Any, steps: Any) -> Value:
    for items in (axes, starts, ends, steps):
        need_ints(items)
        counted(items, len(axes))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards, the kernel clamps its bounds otherwise than Python does.
        need(step > 0, "a negative step")
        x = indexing.take_slice(b, x, shapes.axis_of(axis, x.ndim), slice(start, end, step))
    return x


@_define("slice")
def _slice(b: Builder, x: Value, axes: Any, starts: Any, ends: Any, *options: Any) -> Any:
    _infer_flags, dropped = counted(options, 2)
    need(not dropped, "a slice that drops axes")
    return _strided_slice(b, x, axes, starts, ends, [1] * len(shapes.listed(axes)))


@_define("pad3d")
def _pad3d(b: Builder, x: Value, widths: Any, mode: Any, value: Any, data_format: Any) -> Value:
    values.need_exact_in_double(value)
    axes = choose({"NCDHW": (4, 3, 2), "NDHWC": (3, 2, 1)}, data_format, "format")
    return shapes.pad_axes(b, x, axes, widths, mode, value)


@_define("repeat_interleave")
def _repeat_interleave(b: Builder, x: Value, repeats: Any, axis: Any, output_size: Any) -> Value:
    need(output_size == -1, "the argument 'output_size'")
    return shapes.repeat(b, x, repeats, axis)


@_define("unstack")
def _unstack(b: Builder, x: Value, axis: Any, count: Any) -> list[Value]:
    need(x.shape[shapes.axis_of(axis, x.ndim)] == count, "a count other than the axis's size")
    return shapes.unbind(b, x, axis)


SELECTIONS.update(
    one_hot=lambda b, x, num_classes: indexing.one_hot(b, x, num_classes, "float32"),
    roll=lambda b, x, shifts, axis=None: shapes.roll(b, x, shifts, None if axis == [] else axis),
    pad=lambda b, x, widths, value: shapes.pad_axes(b, x, range(x.ndim), widths, "constant", value),
)
