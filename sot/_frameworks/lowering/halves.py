"""float16 and bfloat16. The frameworks compute on them in float32, and round each call's result.

Outside its library kernels the graph only moves and casts halves, so a lowering that is not wrapped
here refuses to compute on them, and the call stays with the framework.
"""

import math
import struct
from collections.abc import Iterable
from typing import Any, cast

from sot._core import Builder, Number, Size, Value
from sot._frameworks.lowering.values import LARGEST, Retyped, convert, is_exported, is_half, need
from sot._frameworks.tables import Lower


def any_half(operands: Iterable[Any]) -> bool:
    return any(isinstance(x, Value) and is_half(x.dtype) for x in operands)


def computed_in(dtype: str) -> str:
    return "float32" if is_half(dtype) else dtype


def _nearest(number: float, dtype: str) -> float:
    need(not LARGEST[dtype] < abs(number) < math.inf, "a number that is too large for a half")
    if dtype == "float16":
        return float(struct.unpack("e", struct.pack("e", number))[0])
    (bits,) = struct.unpack("I", struct.pack("f", number))
    bits = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
    return float(struct.unpack("f", struct.pack("I", bits))[0])


def rounded(b: Builder, x: Any, dtype: str) -> Any:
    """Round a tensor or a number to the half `dtype`, in a form that float32 can compute on."""
    if isinstance(x, Value | Number | Size):
        return b.to(convert(b, x, dtype), "float32")
    if type(x) not in (int, float):
        return x
    nearest = _nearest(x, dtype)
    return x if nearest == x else nearest


def widened(b: Builder, x: Any) -> Any:
    """Return a half tensor as float32, and anything else as it is."""
    return b.to(x, "float32") if any_half([x]) else x


def as_factor(b: Builder, x: Value) -> Any:
    """Only the library kernels multiply halves into float32. Other runtimes get them widened."""
    return widened(b, x) if is_exported(b) else x


def narrowed(b: Builder, x: Value, dtype: str) -> Value:
    """Round a float32 result to `dtype`. The bool result of a test stays."""
    return b.to(x, dtype) if x.dtype == "float32" else x


def in_single(lower: Lower, *, rounds_numbers: bool = False) -> Lower:
    """Let `lower` take halves: it sees them as float32, and its results are rounded once."""

    def lower_in_single(b: Builder, *args: Any, **kwargs: Any) -> Any:
        if not any_half((*args, *kwargs.values())):
            return lower(b, *args, **kwargs)
        tensors = [x for x in (*args, *kwargs.values()) if isinstance(x, Value)]
        half = tensors[0].dtype
        # Other mixtures are promoted, or rounded on the way in, by rules of each call's own.
        need(is_half(half) and "out" not in kwargs, "a half among other dtypes, or with `out`")
        need(all(dtype == half or not is_half(dtype) for dtype, _ in b.results), "mixed dtypes")
        need(not rounds_numbers or all(x.dtype == half for x in tensors), "mixed dtypes")

        def prepare(x: Any) -> Any:
            return rounded(b, x, half) if rounds_numbers else widened(b, x)

        named = {key: prepare(x) for key, x in kwargs.items()}
        result = lower(cast("Builder", Retyped(b, computed_in)), *map(prepare, args), **named)
        if isinstance(result, Value):
            return narrowed(b, result, b.results[0][0])
        return [narrowed(b, x, dtype) for x, (dtype, _) in zip(result, b.results, strict=True)]

    return lower_in_single
