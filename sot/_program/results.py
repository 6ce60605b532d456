"""Checks what a backend's code returns against what was recorded."""

from __future__ import annotations

import sys
from typing import Any

from sot._program import tensors
from sot._program.segments import Slot, evaluate, symbols_in
from sot._program.values import Value


class WrongResultError(Exception):
    """The outputs are not what was recorded."""


def typed(result: Any, value: Value) -> Any:
    """Check an output's class, dtype, rank and gradient flag."""
    layout = value._layout
    if layout and layout.framework == "numpy":
        # NumPy's scalars and its arrays of rank 0 stand for each other.
        numpy = sys.modules["numpy"]
        if isinstance(result, numpy.ndarray | numpy.generic) and not layout.shape:
            result = numpy.asarray(result) if layout.cls is numpy.ndarray else result[()]
    if type(result) is not layout.cls if layout else type(result).__name__ != value.dtype:
        kind = f"{type(result).__module__}.{type(result).__name__}".removeprefix("builtins.")
        problem = f"an object of class {kind}"
    elif layout is None:
        return result
    elif not tensors.dtype_of(result).startswith(value.dtype):
        problem = f"the dtype {tensors.dtype_of(result)}"
    elif len(result.shape) != len(layout.shape):
        problem = f"the sizes {list(result.shape)}"
    elif tensors.needs_gradient(result, layout.framework) != layout.needs_gradient:
        problem = f"a tensor that {'has no' if layout.needs_gradient else 'needs a'} gradient"
    else:
        return result
    raise WrongResultError(f"gave {problem} for the output {value!r}")


def laid_out(result: Any, value: Value, is_shared: bool, symbols: dict[Slot, Any]) -> Any:
    """Check an output's sizes, and give it eager's strides if these are dense."""
    layout, shape = value._layout, list(result.shape)
    assert layout is not None
    if shape != list(evaluate(layout.shape, symbols)):
        raise WrongResultError(f"gave the sizes {shape} for the output {value!r}")
    if is_shared or any(s not in symbols for s in symbols_in(layout.strides)):
        return result
    strides = evaluate(layout.strides, symbols)
    axes = zip(strides, shape, tensors.strides_of(result, layout.framework), strict=True)
    filled, differs = 1, False
    for stride, size, actual in sorted(axis for axis in axes if axis[1] != 1):
        if stride != filled:
            return result
        filled, differs = filled * size, differs or actual != stride
    return tensors.with_strides(result, layout.framework, strides) if differs else result
