"""Matmuls, where they keep up with the frameworks' libraries; see `docs/backend.md`."""

from __future__ import annotations

import math
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering.values import need

#: Above this many multiplications a library's blocking outweighs its call overhead and the fusion
#: that it prevents.
_SMALL_MATMUL = 1 << 16
#: The elements of a matrix that no core's own cache holds for long.
_STREAMED_MATRIX = 1 << 17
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
