"""Matrix products, where they keep up with the frameworks' libraries; see `docs/backend.md`."""

from __future__ import annotations

import math
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering.values import need

#: Above this many multiplications a library's blocking outweighs its call overhead and the fusion
#: that it prevents.
_SMALL_PRODUCT = 1 << 16
#: The elements of a matrix that no core's own cache holds for long.
_STREAMED_MATRIX = 1 << 17


def routine_pays(b: Builder, x: Value, multiplications: Any) -> Any:
    """The routines exist for 16-byte vectors too, but have not been measured to win there."""
    return x.dtype == "float32" and (b.vector_bytes >= 32 or multiplications <= _SMALL_PRODUCT)


def is_fused_product(x: Value, y: Value) -> Any:
    """Whether `x @ y` pays as plain loops: if it is small, or bound by memory."""
    rows = x.shape[-2] if x.ndim > 1 else 1
    columns = y.shape[-1] if y.ndim > 1 else 1
    left, right = math.prod(x.shape[:-2]), math.prod(y.shape[:-2])
    # Several vectors against one matrix are a matrix product in disguise.
    shared = left != right
    is_matrix_vector = not shared and (rows == 1 or columns == 1)
    count = max(left, right)
    return is_matrix_vector or count * rows * columns * x.shape[-1] <= _SMALL_PRODUCT


def matmul(b: Builder, x: Value, y: Value) -> Value:
    """As `numpy.matmul`, where that is no slower than the framework's BLAS."""
    if is_fused_product(x, y):
        if y.ndim != 2 or y.shape[0] * y.shape[1] < _STREAMED_MATRIX:
            return b.matmul(x, y)
        # Only the routine reads a large row-major matrix in order for one row.
        need(x.dtype == "float32", "a vector times a large matrix, other than in float32")
        product = b.matmul(b.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])), y)
        return b.copy(b.reshape(product, (*x.shape[:-1], y.shape[1])))
    need(
        x.ndim > 1 and y.ndim > 1 and routine_pays(b, x, math.prod(x.shape) * y.shape[-1]),
        "a large matmul that is not float32, or without AVX2",
    )
    depth, columns = x.shape[-1], y.shape[-1]
    rows = math.prod(x.shape[:-1]) if y.ndim == 2 else x.shape[-2]
    if y.ndim > 2 or x.ndim == 2:
        return b.matmul(x, y)
    product = b.matmul(b.reshape(x, (rows, depth)), y)
    return b.copy(b.reshape(product, (*x.shape[:-1], columns)))
