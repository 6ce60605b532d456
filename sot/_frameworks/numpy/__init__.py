"""The NumPy adapter.

Its error state is a context variable that `float_errors` describes. The only mode is the promotion
state of NumPy 2.0 and 2.1; `docs/settings.md` tells why no other setting matters.
"""

import functools
import importlib
from typing import Any

import numpy as np

from sot._frameworks.numpy import complexes, effects
from sot._frameworks.specs import FloatErrors, Framework

_umath: Any = importlib.import_module("numpy._core._multiarray_umath")

_ERROR_BITS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}
_promotion_state = getattr(np, "_get_promotion_state", None)


def _permission() -> str:
    # Under the old rules a result's dtype, and even `result_type`, depends on the scalars' values.
    is_legacy = _promotion_state is not None and _promotion_state() != "weak"
    return "NumPy's legacy promotion is active" if is_legacy else "native"


def _inspect_errors() -> tuple[int, Any]:
    state: Any = np.geterr()
    watched = [name for name in _ERROR_BITS if state[name] != "ignore"]
    raising = _umath._make_extobj(**dict.fromkeys(watched, "raise"))
    return sum(_ERROR_BITS[name] for name in watched), raising


@functools.cache
def _error_settings(**modes: str) -> functools.partial[Any]:
    return functools.partial(_umath._make_extobj, **modes)


def _amend_errors(settings: functools.partial[Any] | None, /, **changes: str | None) -> Any:
    if not changes.keys() <= {"all", *_ERROR_BITS}:
        return None
    before = settings.keywords if settings else {}
    given = (changes.get, lambda _: changes.get("all"), before.get)
    modes = {name: [m for find in given if (m := find(name)) is not None] for name in _ERROR_BITS}
    return _error_settings(**{name: found[0] for name, found in modes.items() if found})


def describe() -> Framework:
    """Describe the installed NumPy."""
    dtype_classes = {type(np.dtype(scalar)) for scalar in effects.SCALAR_TYPES}
    return Framework(
        name="numpy",
        tensor_types=(np.ndarray, *effects.SCALAR_TYPES),
        rows=effects.rows(),
        value_types=(*dtype_classes, np.finfo, np.iinfo, np.ufunc),
        discover=effects.other_ufunc,
        modes=[(_promotion_state,)] if _promotion_state else [],
        permission=_permission,
        complex_lowering=complexes.lowering,
        float_errors=FloatErrors(
            _umath._extobj_contextvar, _inspect_errors, _umath._make_extobj, _amend_errors
        ),
    )
