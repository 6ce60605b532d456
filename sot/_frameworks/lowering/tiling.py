"""The sizes at which the tiled matrix product keeps up with a BLAS; see `docs/backend.md`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

#: Takes the number of right-hand matrices, and the rows, depth and columns of each product.
Rule = Callable[[Any, Any, Any, Any], Any]

_LANES = 16


def batched(count: Any, rows: Any, depth: Any, columns: Any) -> Any:
    """Against MKL, whose set-up for each matrix shows in a batch of moderate ones."""
    return count > 1 and all(64 <= size <= 200 for size in (rows, depth, columns))


def linear(_count: Any, rows: Any, depth: Any, columns: Any) -> Any:
    """Against MKL on transposed weights. It packs them, which few rows do not repay."""
    if depth < 128 or columns < 128 or not 8 <= rows <= 128:
        return False
    if rows < _LANES:
        return depth * columns >= 1 << 19
    idle_lanes = -rows % _LANES
    return depth * columns >= 1 << 17 and 8 * idle_lanes <= rows


def openblas(_count: Any, rows: Any, depth: Any, columns: Any) -> Any:
    """Against OpenBLAS, beyond the sizes for which it has kernels that do not pack."""
    sizes = (rows, depth, columns)
    return all(size >= 64 for size in sizes) and rows * depth * columns >= 1 << 20
