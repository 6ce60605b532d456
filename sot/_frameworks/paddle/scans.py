"""Paddle's cumulative kernels, by name. They work in order and in their operand's dtype."""

from __future__ import annotations

import math
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import shapes
from sot._frameworks.lowering.scans import scan
from sot._frameworks.lowering.values import Lowerings, need
from sot._frameworks.tables import Lower

SCANS = Lowerings()


@SCANS.define("cumsum")
def _cumsum(b: Builder, x: Value, axis: Any, flatten: Any, exclusive: Any, reverse: Any) -> Any:
    need(not exclusive and not reverse, "an exclusive or reversed sum")
    x = shapes.flatten(b, x) if flatten else x
    # The kernel copies a lone element, and starts from +0 otherwise.
    return scan(b, "cumsum", x, axis, from_zero=math.prod(x.shape) != 1)


@SCANS.define("cumprod")
def _cumprod(b: Builder, x: Value, dim: Any, exclusive: Any, reverse: Any) -> Any:
    need(not exclusive and not reverse, "an exclusive or reversed product")
    return scan(b, "cumprod", x, dim)


def _extremum(name: str) -> Lower:
    def lower(b: Builder, x: Value, axis: Any, dtype: Any) -> Any:
        best, positions = scan(b, name, x, axis)
        return best, b.to(positions, b.results[1][0])

    return lower


SCANS.update(cummax=_extremum("cummax"), cummin=_extremum("cummin"))
