"""Matmuls and other contractions, where they keep up with the frameworks' libraries."""

import functools
import itertools
import math
import operator
import os
from collections.abc import Sequence
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import halves, shapes
from sot._frameworks.lowering.values import (
    counted,
    is_exported,
    is_float,
    is_half,
    need,
    result_dtype,
)
from sot._frameworks.tables import Lower

#: Above this many multiplications a library's blocking outweighs its call overhead and the fusion
#: that it prevents.
_SMALL_MATMUL = 1 << 16
#: The elements of a matrix that no core's own cache holds for long.
_STREAMED_MATRIX = 1 << 17
#: With more terms than this for each element of an einsum's biggest tensor, a BLAS may be faster.
_MOST_REUSE = 4
_FEW_TERMS = 1 << 12
_HAS_NEON = os.uname().machine == "aarch64"
#: For float64: the sides that loops write out; and those, and the size, that repay packing.
_WRITTEN_OUT, _LONG_SIDE, _LARGE_MATMUL = 4, 48, 1 << 22
SLOWER = "at this size and in this dtype the framework's library is faster"


def _has_library_kernel(x: Value) -> bool:
    return x.dtype == "float32" or is_half(x.dtype)


def library_kernel_pays(b: Builder, x: Value, multiplications: Any) -> Any:
    """Library kernels lose with SSE, which has no FMA, and use none of Arm's products of halves."""
    is_fit = b.vector_bytes >= 32 or is_exported(b) or (_HAS_NEON and x.dtype == "float32")
    return _has_library_kernel(x) and (is_fit or multiplications <= _SMALL_MATMUL)


def is_fused_matmul(b: Builder, x: Value, y: Value) -> Any:
    """Whether `x @ y` pays as plain loops: if it is small, or bound by memory."""
    rows = x.shape[-2] if x.ndim > 1 else 1
    columns = y.shape[-1] if y.ndim > 1 else 1
    left, right = math.prod(x.shape[:-2]), math.prod(y.shape[:-2])
    # Several vectors against one matrix are a matmul in disguise.
    shared = left != right
    is_matrix_vector = not shared and (rows == 1 or columns == 1)
    terms = max(left, right) * rows * columns * x.shape[-1]
    # What suits a large one will do for a small one, so only smallness becomes a condition.
    return is_matrix_vector or (b.estimate(terms) <= _SMALL_MATMUL and terms <= _SMALL_MATMUL)


def may_be_gram(b: Builder, x: Value, y: Value) -> bool:
    """Whether this may be a matrix times its own transpose, of which a BLAS computes half."""
    return b.overlaps(x, y) or b.share_base(x, y)


def _doubles_pay(b: Builder, x: Value, y: Value) -> Any:
    """Whether a large matmul of float64 keeps up with a BLAS that knows the processor."""
    rows = math.prod(x.shape[:-1]) if y.ndim == 2 else x.shape[-2]
    k, columns = y.shape[-2:]
    if y.ndim == 2 and columns <= _WRITTEN_OUT and (k <= _WRITTEN_OUT or rows <= _WRITTEN_OUT):
        return True
    return (
        b.vector_bytes >= 64
        and not may_be_gram(b, x, y)
        and all(side >= _LONG_SIDE for side in (rows, k, columns))
        and rows * k * columns >= _LARGE_MATMUL
    )


def _by_rows(b: Builder, x: Value, y: Value) -> Value:
    """Multiply by the matrix `y`, with all the leading axes of `x` as the rows of one matrix."""
    result = b.matmul(b.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])), y)
    return b.copy(b.reshape(result, (*x.shape[:-1], y.shape[1])))


def matmul(b: Builder, x: Value, y: Value) -> Value:
    """As `numpy.matmul`, where that is no slower than the framework's BLAS. Halves give float32."""
    if is_exported(b):
        x, y = halves.as_factor(b, x), halves.as_factor(b, y)
        return _by_rows(b, x, y) if y.ndim == 2 and x.ndim > 2 else b.matmul(x, y)
    if is_fused_matmul(b, x, y):
        if y.ndim != 2 or y.shape[0] * y.shape[1] < _STREAMED_MATRIX:
            return b.matmul(x, y)
        # Only the library kernel reads a large row-major matrix in order for one row.
        need(_has_library_kernel(x), SLOWER)
        return _by_rows(b, x, y)
    need(x.ndim > 1 and y.ndim > 1, "a vector times a large batch of matrices")
    if x.dtype == "float64":
        need(_doubles_pay(b, x, y), SLOWER)
    else:
        need(library_kernel_pays(b, x, math.prod(x.shape) * y.shape[-1]), SLOWER)
    return b.matmul(x, y) if y.ndim > 2 or x.ndim == 2 else _by_rows(b, x, y)


def _parse(equation: str, operands: Sequence[Value]) -> tuple[list[str], str]:
    """Return the letters of each operand and of the result. An ellipsis gets some of its own."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    subscripts = counted(left.split(","), len(operands))
    if not arrow:
        result = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    counts = [x.ndim - len(s.replace("...", "")) for s, x in zip(subscripts, operands, strict=True)]
    spare = "".join(chr(ord("\N{GREEK SMALL LETTER ALPHA}") + n) for n in range(max(counts)))
    spelled = [
        s.replace("...", spare[len(spare) - n :]) for s, n in zip(subscripts, counts, strict=True)
    ]
    return spelled, result.replace("...", spare)


def _contract(
    b: Builder, operands: Sequence[Value], subscripts: Sequence[str], result: str, multiply: Lower
) -> Value:
    """Do an einsum of two operands as one batch of matmuls."""
    need(len(operands) == 2, "a large contraction, or one of halves, of three or more operands")
    (x, y), (left, right) = operands, subscripts
    need(set(left) ^ set(right) <= set(result), "a sum over a letter of only one operand")
    sizes = dict(zip(left + right, x.shape + y.shape, strict=True))
    batch = [c for c in left if c in right and c in result]
    summed = [c for c in left if c not in result]
    rows, columns = [c for c in left if c not in right], [c for c in right if c not in left]

    def matrices(tensor: Value, letters: str, *groups: list[str]) -> Value:
        ordered = b.permute(tensor, [letters.index(c) for c in itertools.chain(batch, *groups)])
        sides = [math.prod(sizes[c] for c in group) for group in groups]
        return b.reshape(ordered, [*(sizes[c] for c in batch), *sides])

    product = multiply(b, matrices(x, left, rows, summed), matrices(y, right, summed, columns))
    letters = batch + rows + columns
    product = b.reshape(product, [sizes[c] for c in letters])
    return b.copy(b.permute(product, [letters.index(c) for c in result]))


def einsum(
    b: Builder,
    equation: Any,
    operands: Sequence[Value],
    *,
    has_library: bool = True,
    multiply: Lower = matmul,
) -> Value:
    """Take equations in which no operand repeats a letter. Large ones go to `multiply`.

    Without `has_library` the framework runs plain loops too, however large the contraction is.
    """
    dtype = result_dtype(b)
    need(isinstance(equation, str), "subscripts in lists")
    need(len(operands) > 1 and is_float(dtype), "an einsum of one operand, or of integers")
    subscripts, result = _parse(equation, operands)
    sizes: dict[str, Any] = {}
    for letters, x in zip(subscripts, operands, strict=True):
        need(len(set(letters)) == len(letters), "a letter that is repeated in one operand")
        for letter, size in zip(letters, x.shape, strict=True):
            need(sizes.setdefault(letter, size) == size, "a broadcast axis")
    terms = math.prod(sizes.values())
    counts = [math.prod(sizes[c] for c in letters) for letters in (result, *subscripts)]
    is_large = has_library and terms > _FEW_TERMS and all(terms > _MOST_REUSE * n for n in counts)
    if is_large or is_half(dtype):
        return _contract(b, [b.to(x, dtype) for x in operands], subscripts, result, multiply)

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
