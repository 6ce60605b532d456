"""Matmuls and other contractions, where they keep up with the frameworks' libraries."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import shapes
from sot._frameworks.lowering.values import counted, is_float, need, result_dtype

#: Above this many multiplications a library's blocking outweighs its call overhead and the fusion
#: that it prevents.
_SMALL_MATMUL = 1 << 16
#: The elements of a matrix that no core's own cache holds for long.
_STREAMED_MATRIX = 1 << 17
#: With more terms than this for each element of an einsum's biggest tensor, a BLAS may be faster.
_MOST_REUSE = 4
_FEW_TERMS = 1 << 12
SLOWER = "at this size the framework's library is faster, except in float32 with AVX2"


def library_kernel_pays(b: Builder, x: Value, multiplications: Any) -> Any:
    """Library kernels exist for 16-byte vectors too, but have not been measured to win there."""
    return x.dtype == "float32" and (b.vector_bytes >= 32 or multiplications <= _SMALL_MATMUL)


def is_fused_matmul(x: Value, y: Value) -> Any:
    """Whether `x @ y` pays as plain loops: if it is small, or bound by memory."""
    rows = x.shape[-2] if x.ndim > 1 else 1
    columns = y.shape[-1] if y.ndim > 1 else 1
    left, right = math.prod(x.shape[:-2]), math.prod(y.shape[:-2])
    # Several vectors against one matrix are a matmul in disguise.
    shared = left != right
    is_matrix_vector = not shared and (rows == 1 or columns == 1)
    count = max(left, right)
    return is_matrix_vector or count * rows * columns * x.shape[-1] <= _SMALL_MATMUL


def _by_rows(b: Builder, x: Value, y: Value) -> Value:
    """Multiply by the matrix `y`, with all the leading axes of `x` as the rows of one matrix."""
    result = b.matmul(b.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])), y)
    return b.copy(b.reshape(result, (*x.shape[:-1], y.shape[1])))


def matmul(b: Builder, x: Value, y: Value) -> Value:
    """As `numpy.matmul`, where that is no slower than the framework's BLAS."""
    if is_fused_matmul(x, y):
        if y.ndim != 2 or y.shape[0] * y.shape[1] < _STREAMED_MATRIX:
            return b.matmul(x, y)
        # Only the library kernel reads a large row-major matrix in order for one row.
        need(x.dtype == "float32", SLOWER)
        return _by_rows(b, x, y)
    need(x.ndim > 1 and y.ndim > 1, "a vector times a large batch of matrices")
    need(library_kernel_pays(b, x, math.prod(x.shape) * y.shape[-1]), SLOWER)
    return b.matmul(x, y) if y.ndim > 2 or x.ndim == 2 else _by_rows(b, x, y)


def einsum(
    b: Builder, equation: Any, operands: Sequence[Value], *, has_library: bool = True
) -> Value:
    """Take equations of letters alone, in which no operand repeats a letter.

    Without `has_library` the framework runs plain loops too, however large the contraction is.
    """
    dtype = result_dtype(b)
    need(isinstance(equation, str), "subscripts in lists")
    need(len(operands) > 1 and is_float(dtype), "an einsum of one operand, or of integers")
    left, arrow, result = equation.replace(" ", "").partition("->")
    subscripts = counted(left.split(","), len(operands))
    if not arrow:
        result = "".join(sorted(c for c in set(left) if c != "," and left.count(c) == 1))
    sizes: dict[str, Any] = {}
    for letters, x in zip(subscripts, operands, strict=True):
        need("." not in letters, "an ellipsis")
        need(len(set(letters)) == len(letters), "a letter that is repeated in one operand")
        for letter, size in zip(letters, x.shape, strict=True):
            need(sizes.setdefault(letter, size) == size, "a broadcast axis")
    terms = math.prod(sizes.values())
    counts = [math.prod(sizes[c] for c in letters) for letters in (result, *subscripts)]
    if has_library:
        pays = terms <= _FEW_TERMS or any(terms <= _MOST_REUSE * count for count in counts)
        need(pays, "the framework's library is faster for a large contraction")

    axes = [*result, *(letter for letter in sizes if letter not in result)]

    def aligned(letters: str, x: Value) -> Value:
        ordered = b.permute(b.to(x, dtype), [letters.index(c) for c in axes if c in letters])
        return b.reshape(ordered, [sizes[c] if c in letters else 1 for c in axes])

    products = functools.reduce(operator.mul, map(aligned, subscripts, operands))
    return b.reduce("sum", products, list(range(len(result), len(axes))), False)


def cross(b: Builder, x: Value, y: Value, axis: Any) -> Value:
    """The cross product of vectors of length 3. `axis` counts from the end unless ranks agree."""
    need(axis < 0 or x.ndim == y.ndim, "operands of different ranks")
    (x0, x1, x2), (y0, y1, y2) = (shapes.split(b, v, (1, 1, 1), axis) for v in (x, y))
    return b.concat([x1 * y2 - x2 * y1, x2 * y0 - x0 * y2, x0 * y1 - x1 * y0], axis)
