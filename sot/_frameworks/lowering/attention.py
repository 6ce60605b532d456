"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import matrices, shapes
from sot._frameworks.lowering.values import need


def additive(b: Builder, mask: Value, dtype: str) -> Value:
    """Turn a mask that is true for the visible keys into one that is added to the scores."""
    if mask.dtype != "bool":
        return b.to(mask, dtype)
    return b.apply("select", mask, b.to(0.0, dtype), b.to(-math.inf, dtype))


def causal_mask(b: Builder, queries: Any, keys: Any) -> Value:
    """Return which keys each query sees: those up to its own position."""
    return b.iota(keys) <= shapes.unsqueeze(b, b.iota(queries), 1)


def default_scale(b: Builder, q: Value) -> Value:
    return b.to(1 / b.apply("sqrt", b.to(q.shape[-1], "float64")), q.dtype)


def require_causal_scale(b: Builder, scale: Any, is_causal: Any, dtype: str) -> None:
    """A kernel that scales its causal mask too makes NaN of it, unless the scale is positive."""
    if is_causal and scale is not None:
        b.require(b.to(scale, dtype) > 0)


def _by_parts(b: Builder, q: Value, k: Value, v: Value, scale: Any, mask: Any) -> Value:
    scores = b.matmul(q, shapes.swap_axes(b, k)) * scale
    scores = scores if mask is None else scores + mask
    last = [scores.ndim - 1]
    peak = b.reduce("max", scores, last, True)
    weights = b.apply("exp", scores - b.apply("select", b.apply("eq", peak, -math.inf), 0, peak))
    # The highest weight is 1, unless no key is visible.
    return b.matmul(weights, v) / b.apply("maximum", b.reduce("sum", weights, last, True), 1)


def dot_product(
    b: Builder, q: Value, k: Value, v: Value, *, scale: Any, mask: Any, is_causal: Any = False
) -> Value:
    """Attend with an additive mask or None. A query that sees no key gives zeros."""
    queries, keys = q.shape[-2], k.shape[-2]
    need(keys > 0 and q.shape[-1] > 0, "an empty sequence or head")
    require_causal_scale(b, scale, is_causal, q.dtype)
    scale = default_scale(b, q) if scale is None else b.to(scale, q.dtype)
    if queries > 1 and matrices.library_kernel_pays(b, q, math.prod(q.shape) * keys):
        masks = () if mask is None else (mask,)
        result: Value = b.call("attention", q, k, v, scale, *masks, causal=bool(is_causal))
        return result
    need(queries == 1 or matrices.is_fused_matmul(q, shapes.swap_axes(b, k)), matrices.SLOWER)
    if is_causal:
        hidden = additive(b, causal_mask(b, queries, keys), q.dtype)
        mask = hidden if mask is None else mask + hidden
    return _by_parts(b, q, k, v, scale, mask)
