"""NumPy's cumulative functions, which work in order and in the result's dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from sot._core import Builder, Value
from sot._frameworks.lowering import scans, shapes
from sot._frameworks.lowering.values import Lowerings, choose, convert, need, result_dtype
from sot._frameworks.tables import Lower

_SCANNED_BY = {np.add: "cumsum", np.multiply: "cumprod", np.maximum: "cummax", np.minimum: "cummin"}


def _cumulative(name: str) -> Lower:
    def lower(
        b: Builder, a: Any, axis: Any = None, dtype: Any = None, *, include_initial: Any = False
    ) -> Any:
        need(include_initial is False, "the argument 'include_initial'")
        x = convert(b, a, result_dtype(b))
        if axis is None or x.ndim == 0:
            return scans.scan(b, name, shapes.flatten(b, x), 0)
        return scans.scan(b, name, x, axis)

    return lower


SCANS = Lowerings()
SCANS.add("cumsum cumulative_sum", _cumulative("cumsum"))
SCANS.add("cumprod cumulative_prod", _cumulative("cumprod"))


def accumulate(b: Builder, ufunc: Any, array: Value, axis: Any = 0, dtype: Any = None) -> Any:
    results = scans.scan(b, choose(_SCANNED_BY, ufunc, "ufunc"), array, axis)
    return results[0] if isinstance(results, tuple) else results
