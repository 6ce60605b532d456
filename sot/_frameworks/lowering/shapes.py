"""Views, and the copies that only rearrange elements."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import values
from sot._frameworks.lowering.values import choose, convert, is_int, need, need_ints
from sot._frameworks.tables import Lower

#: `np.pad`'s names for the modes of PyTorch and Paddle.
_PAD_MODES = {"constant": "constant", "replicate": "edge", "reflect": "reflect", "circular": "wrap"}


def axis_of(axis: Any, rank: int) -> int:
    """Count `axis` from the front."""
    need_ints([axis])
    missing = "an axis that the tensor does not have" if rank else "an axis of a 0-d tensor"
    need(-rank <= axis < rank, missing)
    return operator.index(axis) % rank


def listed(items: Any) -> list[Any]:
    """Return a sequence's items, or a lone item, as a list."""
    return list(items) if isinstance(items, tuple | list) else [items]


def spread(args: Sequence[Any]) -> list[Any]:
    """Return the items of `f(1, 2)` or of `f((1, 2))`."""
    return listed(args[0]) if len(args) == 1 else list(args)


def axes_of(axes: Any, rank: int) -> list[int]:
    """Count one axis or several from the front. None stands for all."""
    return list(range(rank)) if axes is None else [axis_of(axis, rank) for axis in listed(axes)]


def same(b: Builder, x: Value) -> Value:
    """Return a new view of all of `x`."""
    return b.reshape(x, x.shape)


def reshape(b: Builder, x: Value, shape: Sequence[Any]) -> Value:
    return b.reshape(x, _completed(shape, math.prod(x.shape)))


def _completed(shape: Sequence[Any], count: Any) -> list[Any]:
    """Replace a size of -1 with what is left of `count`."""
    need_ints(shape)
    need(all(size >= -1 for size in shape), "a negative size")
    known = math.prod(size for size in shape if size >= 0)
    need(known != 0 or -1 not in shape, "a size of -1 in an empty tensor")
    return [size if size >= 0 else count // known for size in shape]


def flatten(b: Builder, x: Value, first: Any = 0, last: Any = -1) -> Value:
    if x.ndim == 0:
        return b.reshape(x, (1,))
    start, stop = axis_of(first, x.ndim), axis_of(last, x.ndim) + 1
    return b.reshape(x, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


def along(b: Builder, x: Value, axis: Any) -> tuple[Value, int]:
    """Return `x` with `axis` counted from the front. None stands for the flattened tensor's."""
    return (flatten(b, x), 0) if axis is None else (x, axis_of(axis, x.ndim))


def unflatten(b: Builder, x: Value, dim: Any, sizes: Sequence[Any]) -> Value:
    at = axis_of(dim, x.ndim)
    return b.reshape(x, (*x.shape[:at], *_completed(sizes, x.shape[at]), *x.shape[at + 1 :]))


def squeeze(b: Builder, x: Value, axes: Any = None) -> Value:
    """Drop those of `axes` that have size 1."""
    chosen = axes_of(axes, x.ndim)
    return b.reshape(x, [n for axis, n in enumerate(x.shape) if axis not in chosen or n != 1])


def unsqueeze(b: Builder, x: Value, axes: Any) -> Value:
    """Insert size 1 at `axes`, which are positions in the result."""
    shape = list(x.shape)
    for axis in sorted(axes_of(axes, x.ndim + len(listed(axes)))):
        shape.insert(axis, 1)
    return b.reshape(x, shape)


def permute(b: Builder, x: Value, order: Any = None) -> Value:
    """Reorder the axes. None reverses them."""
    return b.permute(x, list(reversed(range(x.ndim))) if order is None else axes_of(order, x.ndim))


def swap_axes(b: Builder, x: Value, first: Any = -2, second: Any = -1) -> Value:
    order = list(range(x.ndim))
    one, other = axis_of(first, x.ndim), axis_of(second, x.ndim)
    order[one], order[other] = other, one
    return b.permute(x, order)


def move_axes(b: Builder, x: Value, source: Any, destination: Any) -> Value:
    moved = axes_of(source, x.ndim)
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(axes_of(destination, x.ndim), moved, strict=True)):
        order.insert(place, axis)
    return b.permute(x, order)


def expand(b: Builder, x: Value, shape: Sequence[Any]) -> Value:
    """Broadcast to `shape`, where -1 keeps a size."""
    need_ints(shape)
    added = len(shape) - x.ndim
    need(all(n >= (0 if axis < added else -1) for axis, n in enumerate(shape)), "a negative size")
    return b.broadcast(x, [n if n >= 0 else x.shape[axis - added] for axis, n in enumerate(shape)])


def narrow(b: Builder, x: Value, dim: Any, start: Any, length: Any) -> Value:
    at = axis_of(dim, x.ndim)
    need_ints([start, length])
    start = start + x.shape[at] if start < 0 else start
    need(start >= 0 and length >= 0 and start + length <= x.shape[at], "a range beyond the tensor")
    return b.slice(x, at, start, length, 1)


def select(b: Builder, x: Value, dim: Any, index: Any) -> Value:
    at = axis_of(dim, x.ndim)
    return b.reshape(narrow(b, x, at, index, 1), (*x.shape[:at], *x.shape[at + 1 :]))


def unbind(b: Builder, x: Value, axis: Any = 0) -> list[Value]:
    return [select(b, x, axis, index) for index in range(x.shape[axis_of(axis, x.ndim)])]


def split(b: Builder, x: Value, sizes: Sequence[Any], axis: Any) -> list[Value]:
    need_ints(sizes)
    parts, start = [], 0
    for size in sizes:
        parts.append(narrow(b, x, axis, start, size))
        start += size
    need(start == x.shape[axis_of(axis, x.ndim)], "parts that do not fill the axis")
    return parts


def split_evenly(b: Builder, x: Value, count: Any, axis: Any) -> list[Value]:
    size = x.shape[axis_of(axis, x.ndim)]
    need(is_int(count) and 0 < count <= size, "a count that is not an int, or leaves empty parts")
    return split(b, x, [size // count] * operator.index(count), axis)


def flip(b: Builder, x: Value, axes: Any = None) -> Value:
    x = same(b, x)
    chosen = axes_of(axes, x.ndim)
    # Paddle accepts an axis twice, and then may flip it once.
    need(len(set(chosen)) == len(chosen), "an axis that is given twice")
    for axis in chosen:
        need(x.shape[axis] > 0, "an empty tensor")
        x = b.slice(x, axis, x.shape[axis] - 1, x.shape[axis], -1)
    return x


def roll(b: Builder, x: Value, shifts: Any, axes: Any = None) -> Value:
    if axes is None:
        return b.reshape(roll(b, flatten(b, x), shifts, 0), x.shape)
    need(len(listed(shifts)) == len(listed(axes)), "other than one shift for each axis")
    for shift, axis in zip(listed(shifts), axes_of(axes, x.ndim), strict=True):
        need(is_int(shift) and x.shape[axis] > 0, "an empty tensor, or a shift that is not an int")
        moved = shift % x.shape[axis]
        x = b.concat(split(b, x, (x.shape[axis] - moved, moved), axis)[::-1], axis)
    return x


def tile(b: Builder, x: Value, counts: Sequence[Any]) -> Value:
    need_ints(counts)
    need(all(count > 0 for count in counts), "an empty result")
    rank = max(x.ndim, len(counts))
    shape = (1,) * (rank - x.ndim) + x.shape
    pairs = list(zip([1] * (rank - len(counts)) + list(counts), shape, strict=True))
    spaced = b.reshape(x, [n for size in shape for n in (1, size)])
    repeated = b.copy(b.broadcast(spaced, [n for pair in pairs for n in pair]))
    return b.reshape(repeated, [count * size for count, size in pairs])


def pad(b: Builder, x: Value, axis: int, widths: Sequence[Any], mode: str, value: Any) -> Value:
    """Pad one axis by one of `np.pad`'s modes, from no further than its other end."""
    need_ints(widths)
    before, after = values.counted(widths, 2)
    need(before >= 0 and after >= 0, "a negative width")
    filler = convert(b, value, x.dtype) if mode == "constant" else None

    def margin(width: Any, at_end: bool) -> list[Value]:
        if width == 0:
            return []
        if mode in ("constant", "edge"):
            edge = narrow(b, x, axis, -1 if at_end else 0, 1) if filler is None else filler
            return [b.broadcast(edge, (*x.shape[:axis], width, *x.shape[axis + 1 :]))]
        if mode == "wrap":
            return [narrow(b, x, axis, 0 if at_end else -width, width)]
        skipped = choose({"reflect": 1, "symmetric": 0}, mode, "mode")
        return [flip(b, narrow(b, x, axis, -width - skipped if at_end else skipped, width), axis)]

    return b.concat([*margin(before, at_end=False), x, *margin(after, at_end=True)], axis)


def pad_axes(
    b: Builder, x: Value, axes: Iterable[int], widths: Sequence[Any], mode: str, value: Any
) -> Value:
    """Pad as PyTorch and Paddle do, with two of the `widths` for each of the first `axes`."""
    need_ints(widths)
    for axis, first in zip(axes, range(0, len(widths), 2), strict=False):
        x = pad(b, x, axis, widths[first : first + 2], choose(_PAD_MODES, mode, "mode"), value)
    return x


def repeat(b: Builder, x: Value, count: Any, axis: Any) -> Value:
    """Repeat each element along `axis`, or of the flattened tensor if that is None."""
    need(is_int(count) and count > 0, "a count that is not a positive int")
    x, axis = along(b, x, axis)
    after = axis + 1
    spaced = b.broadcast(unsqueeze(b, x, after), (*x.shape[:after], count, *x.shape[after:]))
    return flatten(b, b.copy(spaced), axis, after)


def _tensors(parts: Any) -> Sequence[Value]:
    are_tensors = isinstance(parts, tuple | list) and {*map(type, parts)} == {Value}
    need(are_tensors, "parts that are not a list of tensors")
    return list(parts)


def concat(b: Builder, parts: Sequence[Any], axis: Any = 0) -> Value:
    dtype = values.result_dtype(b)
    converted = [convert(b, part, dtype) for part in _tensors(parts)]
    return b.concat(converted, axis_of(axis, parts[0].ndim))


def stack(b: Builder, parts: Sequence[Any], axis: Any = 0) -> Value:
    return concat(b, [unsqueeze(b, part, axis) for part in _tensors(parts)], axis)


def _stacking(axis: int, shape_for: Callable[[tuple[Any, ...]], Sequence[Any]]) -> Lower:
    def join(b: Builder, parts: Sequence[Any]) -> Value:
        shaped = [b.reshape(part, shape_for(part.shape or (1,))) for part in _tensors(parts)]
        return concat(b, shaped, min(axis, shaped[0].ndim - 1))

    return join


#: The ways to concatenate that first add axes to parts of low rank.
STACKINGS = {
    "hstack": _stacking(1, lambda shape: shape),
    "vstack": _stacking(0, lambda shape: shape if len(shape) > 1 else (1, *shape)),
    "column_stack": _stacking(1, lambda shape: shape if len(shape) > 1 else (*shape, 1)),
    "dstack": _stacking(2, lambda shape: shape if len(shape) > 2 else (1, *shape, 1)[-3:]),
}
