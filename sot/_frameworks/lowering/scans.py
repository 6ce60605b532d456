"""Cumulative sums, products and extrema; `graph/ops/scan.cpp` describes the attributes."""

from __future__ import annotations

from typing import Any

from sot._core import Builder
from sot._frameworks.lowering import shapes
from sot._frameworks.lowering.values import convert, result_dtype


def scan(b: Builder, name: str, x: Any, axis: Any, **attributes: bool) -> Any:
    """Scan in the dtype of the call's result. The extrema give their positions too.

    Rank 0 counts as one element, and stays rank 0.
    """
    x = convert(b, x, result_dtype(b))
    if x.ndim > 0:
        return b.call(name, x, axis=shapes.axis_of(axis, x.ndim), **attributes)
    # A lone element is copied, so that -0 keeps its sign.
    return (b.copy(x), b.to(0, "int64")) if name in ("cummax", "cummin") else b.copy(x)
