"""PyTorch's cumulative functions, by name. Its CPU kernels accumulate float32 in float64."""

from __future__ import annotations

from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering.scans import scan
from sot._frameworks.lowering.values import Lowerings

SCANS = Lowerings(
    cummax=lambda b, x, dim: scan(b, "cummax", x, dim),
    cummin=lambda b, x, dim: scan(b, "cummin", x, dim),
)


@SCANS.define("cumsum")
def _cumsum(b: Builder, x: Value, dim: Any, *, dtype: Any = None) -> Any:
    return scan(b, "cumsum", x, dim, wide=True, from_zero=True)


@SCANS.define("cumprod")
def _cumprod(b: Builder, x: Value, dim: Any, *, dtype: Any = None) -> Any:
    return scan(b, "cumprod", x, dim, wide=True)
