"""Nearest and linear `interpolate`, one axis at a time."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from sot._core import Builder, Value
from sot._frameworks.lowering import shapes
from sot._frameworks.lowering.values import Lowerings, need, need_ints

INTERPOLATIONS = Lowerings()

#: Up to this factor and this size, PyTorch's float32 positions are those of whole repeats.
_MOST_REPEATS, _LONGEST_AXIS = 8, 1 << 20
#: A factor with no greater denominator times a size is exact in float64.
_GREATEST_DENOMINATOR = 1 << 10


class _Axis(NamedTuple):
    number: int
    old: Any
    new: Any
    #: The `scale_factor`, if one was given.
    factor: float | None

    def step(self, b: Builder) -> Value:
        """Return the distance between two results, in old elements."""
        if self.factor is None:
            return b.to(self.old, "float32") / b.to(self.new, "float32")
        return b.to(1 / self.factor, "float32")


def _scaled(size: Any, factor: Any) -> Any:
    need(type(factor) in (int, float), "a `scale_factor` that changes")
    top, bottom = factor.as_integer_ratio()
    if bottom <= _GREATEST_DENOMINATOR:
        return size * top // bottom
    return int(operator.index(size) * factor)


def _resized(
    b: Builder, x: Value, sizes: Any, factors: Any, resize: Callable[[Value, _Axis], Value]
) -> Value:
    need(x.dtype == "float32", "interpolating other than float32")
    # With the channels last, PyTorch fills its vectors with them.
    need(b.is_row_major(x), "interpolating a tensor that is not row-major")
    need(isinstance(factors, tuple | list | None), "a scale that is not in a list")
    olds = x.shape[2:]
    news = list(map(_scaled, olds, factors)) if sizes is None else sizes
    need_ints(news)
    need(all(0 < size < _LONGEST_AXIS for size in (*olds, *news)), "an empty or huge axis")
    settings = zip(olds, news, factors or [None] * len(olds), strict=True)
    *others, last = (_Axis(number, *setting) for number, setting in enumerate(settings, 2))
    # The last axis is read element by element, so it is done while there are fewest rows.
    shrinking = [axis for axis in others if axis.new < axis.old]
    for axis in (*shrinking, last, *(axis for axis in others if axis.new >= axis.old)):
        if axis.new == axis.old:
            need(axis.factor in (None, 1), "a `scale_factor` that leaves the size as it is")
        else:
            x = resize(x, axis)
    return x


@INTERPOLATIONS.define("upsample_nearest1d upsample_nearest2d upsample_nearest3d")
def _nearest(b: Builder, x: Value, sizes: Any, factors: Any = None) -> Value:
    def resize(y: Value, axis: _Axis) -> Value:
        count = b.estimate(axis.new) // b.estimate(axis.old)
        if axis.factor in (None, count) and count <= _MOST_REPEATS and axis.new == count * axis.old:
            return shapes.repeat(b, y, count, axis.number)
        # Some of PyTorch's kernels then repeat, whatever the factor.
        need(axis.new != 2 * axis.old, "a `scale_factor` that is nearly 2")
        source = b.to(b.to(b.iota(axis.new), "float32") * axis.step(b), "int64")
        return b.gather(y, axis.number, b.apply("minimum", source, axis.old - 1))

    return _resized(b, x, sizes, factors, resize)


@INTERPOLATIONS.define("upsample_linear1d upsample_bilinear2d upsample_trilinear3d")
def _linear(b: Builder, x: Value, sizes: Any, align_corners: Any, factors: Any = None) -> Value:
    def resize(y: Value, axis: _Axis) -> Value:
        places = b.to(b.iota(axis.new), "float32")
        if align_corners:
            corners = axis._replace(old=axis.old - 1, new=max(axis.new - 1, 1), factor=None)
            places = places * corners.step(b)
        else:
            places = b.apply("maximum", b.apply("mul_add", places + 0.5, axis.step(b), -0.5), 0)
        low = b.apply("minimum", b.to(places, "int64"), axis.old - 1)
        high = b.apply("minimum", low + 1, axis.old - 1)
        share = b.apply("minimum", places - b.to(low, "float32"), 1)
        share = b.reshape(share, (axis.new,) + (1,) * (y.ndim - axis.number - 1))
        before, after = (b.gather(y, axis.number, index) for index in (low, high))
        return before * (1 - share) + after * share

    result = _resized(b, x, sizes, factors, resize)
    # Where an infinity has the weight zero, the order of the axes decides what becomes NaN.
    b.require(b.apply("isfinite", result))
    return result
