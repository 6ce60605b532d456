"""The NumPy adapter.

NumPy has no modes to guard: its only setting, the error state, is a context variable that
`float_errors` describes.
"""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from sot._frameworks.numpy import effects
from sot._frameworks.rows import FloatErrors, Framework

_umath: Any = importlib.import_module("numpy._core._multiarray_umath")

_ERROR_BITS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}


def _inspect_errors() -> tuple[int, Any]:
    state: Any = np.geterr()
    watched = [name for name in _ERROR_BITS if state[name] != "ignore"]
    raising = _umath._make_extobj(**dict.fromkeys(watched, "raise"))
    return sum(_ERROR_BITS[name] for name in watched), raising


def describe() -> Framework:
    """Describe the installed NumPy."""
    dtype_classes = {type(np.dtype(scalar)) for scalar in effects.SCALAR_TYPES}
    return Framework(
        name="numpy",
        tensor_types=(np.ndarray, *effects.SCALAR_TYPES),
        rows=effects.rows(),
        value_types=(*dtype_classes, np.finfo, np.iinfo, np.ufunc),
        handle_types=(np.random.Generator, np.random.RandomState),
        float_errors=FloatErrors(_umath._extobj_contextvar, _inspect_errors),
    )
