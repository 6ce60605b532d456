"""Where native products keep up with the frameworks' libraries; see `docs/backend.md`."""

from __future__ import annotations

from typing import Any

from sot._core import Builder, Value

#: Above this many multiplications a library's blocking outweighs its call overhead and the fusion
#: that it prevents.
SMALL_PRODUCT = 1 << 16
#: The elements of a matrix that no core's own cache holds for long.
STREAMED_MATRIX = 1 << 17


def pays(b: Builder, x: Value, multiplications: Any) -> Any:
    """The routines exist for 16-byte vectors too, but have not been measured to win there."""
    return x.dtype == "float32" and (b.vector_bytes >= 32 or multiplications <= SMALL_PRODUCT)
