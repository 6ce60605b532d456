"""NumPy's outer and inner products, and the diagonals of matrices."""

import math
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, matrices, reductions, shapes, values
from sot._frameworks.lowering.values import Lowerings, convert, is_int, need, result_dtype
from sot._frameworks.numpy import ufuncs

PRODUCTS = Lowerings()
_define = PRODUCTS.define

#: Flattening a matrix that is not row-major copies it, which costs nothing up to this size.
_SMALL_MATRIX = 1024
#: What NumPy's Python code takes to arrange the operands of `tensordot`, in nanoseconds.
_ARRANGING = 4000


@_define("dot")
def _dot(b: Builder, x: Value, y: Value) -> Value:
    need(x.ndim >= 1 and 1 <= y.ndim <= 2, "a scalar, or an array of three or more axes")
    # For a factor of one element NumPy calls `axpy`, which takes zero times anything for zero.
    if values.is_float(result_dtype(b)) and x.shape[-1] == 1:
        need(math.prod(x.shape) > 1 and math.prod(y.shape) > 1, "an operand of one element")
    return ufuncs.matmul(b, b.to(x, result_dtype(b)), b.to(y, result_dtype(b)))


@_define("inner")
def _inner(b: Builder, x: Value, y: Value) -> Value:
    return _dot(b, x, shapes.permute(b, y))


@_define("vdot")
def _vdot(b: Builder, x: Value, y: Value) -> Value:
    return _dot(b, shapes.flatten(b, x), shapes.flatten(b, y))


@_define("tensordot")
def _tensordot(b: Builder, x: Value, y: Value, axes: Any = 2) -> Value:
    if type(axes) is int:
        axes = (list(range(-axes, 0)), list(range(axes)))
    need(isinstance(axes, tuple | list), "axes that change, or are an array")
    left, right = (shapes.axes_of(at, v.ndim) for at, v in zip(axes, (x, y), strict=True))
    rows = [axis for axis in range(x.ndim) if axis not in left]
    columns = [axis for axis in range(y.ndim) if axis not in right]

    def matrix(v: Value, first: list[int], second: list[int]) -> Value:
        sizes = [reductions.count(v, first), reductions.count(v, second)]
        return b.reshape(b.permute(v, first + second), sizes)

    product = _dot(b, matrix(x, rows, left), matrix(y, right, columns))
    b.charge(_ARRANGING)
    return b.reshape(product, [x.shape[at] for at in rows] + [y.shape[at] for at in columns])


@_define("outer")
def _outer(b: Builder, x: Value, y: Value) -> Any:
    column = shapes.reshape(b, x, (-1, 1))
    return ufuncs.LOWERINGS["multiply"](b, column, shapes.flatten(b, y))


def ufunc_outer(b: Builder, ufunc: Any, x: Value, y: Value, /) -> Any:
    need(ufunc.__name__ in ufuncs.LOWERINGS, "this ufunc")
    return ufuncs.LOWERINGS[ufunc.__name__](b, b.reshape(x, x.shape + (1,) * y.ndim), y)


@_define("einsum")
def _einsum(b: Builder, subscripts: Any, *operands: Value, optimize: Any = False) -> Value:
    return matrices.einsum(b, subscripts, operands, has_library=optimize is not False)


@_define("cross")
def _cross(b: Builder, x: Value, y: Value, *, axis: Any = -1) -> Value:
    return matrices.cross(b, b.to(x, result_dtype(b)), b.to(y, result_dtype(b)), axis)


@_define("diagonal")
def _diagonal(b: Builder, a: Value, offset: Any = 0) -> Value:
    need(a.ndim == 2 and is_int(offset), "a stack of matrices, or an offset that is not an int")
    rows, columns = a.shape
    is_cheap = b.is_row_major(a) or b.estimate(rows * columns) <= _SMALL_MATRIX
    need(is_cheap, "a large matrix that is not in row-major order")
    row, column = (0, offset) if offset >= 0 else (-offset, 0)
    length = min(rows - row, columns - column)
    need(length > 0, "an empty diagonal")
    return b.slice(shapes.flatten(b, a), 0, row * columns + column, length, columns + 1)


def _on_diagonal(b: Builder, rows: Any, columns: Any, offset: Any) -> Value:
    return b.apply("eq", b.iota(columns) - b.reshape(b.iota(rows), (rows, 1)), offset)


@_define("diag")
def _diag(b: Builder, v: Value, k: Any = 0) -> Value:
    if v.ndim == 2:
        return _diagonal(b, v, k)
    need(v.ndim == 1 and is_int(k), "an offset that is not an int")
    row = shapes.pad(b, v, 0, (k, 0) if k >= 0 else (0, -k), "constant", 0)
    return elementwise.where(b, _on_diagonal(b, row.shape[0], row.shape[0], k), row, 0, v.dtype)


@_define("trace")
def _trace(b: Builder, a: Value, offset: Any = 0) -> Value:
    terms = convert(b, _diagonal(b, a, offset), result_dtype(b))
    return reductions.reduce(b, "sum", terms, [0], False)


@_define("fill_diagonal")
def _fill_diagonal(b: Builder, a: Value, val: Any) -> None:
    need(a.ndim == 2, "an array of three or more axes")
    value, length = convert(b, val, a.dtype), min(a.shape)
    need(value.shape in ((), (length,)), "values that are repeated or cut")
    values.need_disjoint(b, a, [val])
    if b.is_input(a) or (value.ndim > 0 and length != a.shape[1]):
        b.write(_diagonal(b, a), value)
    else:
        # This fuses with the work that makes the matrix.
        b.write(a, b.apply("select", _on_diagonal(b, a.shape[0], a.shape[1], 0), value, a))
