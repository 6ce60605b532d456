"""PyTorch's attention and transformer layers as graph operations, by name."""

import math
from collections.abc import Callable
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import gradients, matrices, norms, shapes
from sot._frameworks.lowering.charges import charge_passes
from sot._frameworks.lowering.halves import as_factor, computed_in, widened
from sot._frameworks.lowering.values import Lowerings, counted, is_exported, need
from sot._frameworks.torch.halves import need_kernel_pays
from sot._frameworks.torch.matmul import linear, matmul, product
from sot._frameworks.torch.pointwise import POINTWISE

ATTENTION = Lowerings()

#: PyTorch's attention never holds all of its weights. A region does, so they must not outnumber the
#: queries' elements by more than this factor.
_MOST_KEYS_PER_FEATURE = 4


def _additive(b: Builder, mask: Value, dtype: str) -> Value:
    """Turn a mask that is true for the visible keys into one that is added to the scores."""
    dtype = computed_in(dtype)
    if mask.dtype != "bool":
        return b.to(mask, dtype)
    return b.apply("select", mask, b.to(0.0, dtype), b.to(-math.inf, dtype))


def _causal_mask(b: Builder, queries: Any, keys: Any) -> Value:
    """Return which keys each query sees: those up to its own position."""
    return b.iota(keys) <= shapes.unsqueeze(b, b.iota(queries), 1)


def _default_scale(b: Builder, q: Value) -> Value:
    return b.to(1 / b.apply("sqrt", b.to(q.shape[-1], "float64")), computed_in(q.dtype))


def _require_causal_scale(b: Builder, scale: Any, is_causal: Any, dtype: str) -> None:
    """A kernel that scales its causal mask too makes NaN of it, unless the scale is positive."""
    if is_causal and scale is not None:
        b.require(b.to(scale, computed_in(dtype)) > 0)


def _by_parts(b: Builder, q: Value, k: Value, v: Value, scale: Any, mask: Any) -> Value:
    scores = b.matmul(q, shapes.swap_axes(b, k)) * scale
    scores = scores if mask is None else scores + mask
    last = [scores.ndim - 1]
    peak = b.reduce("max", scores, last, True)
    weights = b.apply("exp", scores - b.apply("select", b.apply("eq", peak, -math.inf), 0, peak))
    # The highest weight is 1, unless no key is visible.
    total = b.apply("maximum", b.reduce("sum", weights, last, True), 1)
    return b.to(b.matmul(weights, widened(b, v)) / total, q.dtype)


def _dot_product(
    b: Builder, q: Value, k: Value, v: Value, scale: Any, mask: Any, is_causal: Any = False
) -> Value:
    """Attend with an additive mask or None. A query that sees no key gives zeros."""
    queries, keys = q.shape[-2], k.shape[-2]
    need(keys > 0 and q.shape[-1] > 0, "an empty sequence or head")
    _require_causal_scale(b, scale, is_causal, q.dtype)
    scale = _default_scale(b, q) if scale is None else b.to(scale, computed_in(q.dtype))
    charge_passes(b, q, 2)
    is_many = is_exported(b) or queries > 1
    if is_many and matrices.library_kernel_pays(b, q, math.prod(q.shape) * keys):
        need_kernel_pays(b, q.dtype)
        k, v = (b.broadcast(x, q.shape[:-2] + x.shape[-2:]) for x in (k, v))
        masks = () if mask is None else (b.broadcast(mask, (*q.shape[:-1], keys)),)
        factors = (as_factor(b, x) for x in (q, k, v))
        return b.to(b.call("attention", *factors, scale, *masks, causal=bool(is_causal)), q.dtype)
    if is_many and not is_exported(b):
        need(matrices.is_fused_matmul(b, q, shapes.swap_axes(b, k)), matrices.SLOWER)
    if is_causal:
        hidden = _additive(b, _causal_mask(b, queries, keys), q.dtype)
        mask = hidden if mask is None else mask + hidden
    return _by_parts(b, q, k, v, scale, mask)


def attention_by_weights(
    b: Builder,
    operands: tuple[Value, Value, Value],
    mask: Any,
    is_causal: Any,
    scale: Any,
    enable_gqa: Any,
    adjust: Callable[[Value], Value] = lambda weights: weights,
) -> Value:
    """Attend in a way that has a gradient. It holds all the weights, which it may `adjust`."""
    query, key, value = operands
    if enable_gqa:
        key, value = (shapes.repeat(b, x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    queries, keys = query.shape[-2], key.shape[-2]
    need(not is_causal or mask is None, "a mask together with `is_causal`")
    _require_causal_scale(b, scale, is_causal, query.dtype)
    if scale is None:
        scale = _default_scale(b, query)
    scores = product(b, query, shapes.swap_axes(b, key)) * scale
    if is_causal:
        mask = _causal_mask(b, queries, keys)
    if mask is not None:
        scores = scores + b.broadcast(_additive(b, mask, scores.dtype), scores.shape)
    axes = [scores.ndim - 1]
    peak = b.reduce("max", scores, axes, True)
    # PyTorch's kernels disagree on what NaN and infinity give.
    b.require(peak < math.inf)
    # A query that may attend to nothing gives zeros.
    is_blind = b.apply("eq", peak, -math.inf)
    weights = b.apply("exp", scores - b.apply("select", is_blind, 0, peak))
    weights = weights * b.apply("select", is_blind, 0, 1 / b.reduce("sum", weights, axes, True))
    return matmul(b, b.to(adjust(gradients.softmax(b, weights, scores, axes)), value.dtype), value)


@ATTENTION.define("scaled_dot_product_attention")
def attention(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Any = None,
    dropout_p: Any = 0.0,
    is_causal: Any = False,
    *,
    scale: Any = None,
    enable_gqa: Any = False,
    learns: bool = False,
) -> Value:
    if learns:
        is_short = key.shape[-2] <= _MOST_KEYS_PER_FEATURE * query.shape[-1]
        need(is_short, "the gradient of a long sequence")
        return attention_by_weights(b, (query, key, value), attn_mask, is_causal, scale, enable_gqa)
    mask = None if attn_mask is None else _additive(b, attn_mask, query.dtype)
    if not enable_gqa:
        return _dot_product(b, query, key, value, scale, mask, is_causal)
    groups = key.shape[-3]
    need(value.shape[-3] == groups, "keys and values with different numbers of heads")
    if mask is not None:
        mask = b.broadcast(mask, (*query.shape[:-1], key.shape[-2]))
        mask = shapes.unflatten(b, mask, -3, (groups, -1))
    key, value = (shapes.unsqueeze(b, x, -3) for x in (key, value))
    grouped = shapes.unflatten(b, query, -3, (groups, -1))
    result = _dot_product(b, grouped, key, value, scale, mask, is_causal)
    return b.copy(shapes.flatten(b, result, -4, -3))


def _multi_head(
    b: Builder,
    inputs: tuple[Value, ...],
    heads: Any,
    weights: tuple[Any, ...],
    mask: Any,
    mask_type: Any,
) -> Value:
    """The fast path of `nn.MultiheadAttention`, whose masks hide the keys where they are not 0."""
    need(inputs[0].ndim == 3, "no batch axis")
    need(all(x.shape == inputs[0].shape for x in inputs), "queries and keys of different shapes")
    parts = zip(inputs, *(shapes.split_evenly(b, x, 3, 0) for x in weights[:2]), strict=True)
    q, k, v = (
        b.permute(shapes.unflatten(b, linear(b, *part), 2, (heads, -1)), (0, 2, 1, 3))
        for part in parts
    )
    if mask is not None:
        need((mask_type, mask.ndim) in ((1, 2), (2, 4)), "a mask of this type")
        visible = b.apply("eq", shapes.unsqueeze(b, mask, (1, 2)) if mask_type == 1 else mask, 0)
        # A query that sees no key gives NaN here.
        b.require(b.reduce("any", visible, [3], False))
        mask = _additive(b, visible, q.dtype)
    charge_passes(b, q, 12)
    mixed = _dot_product(b, q, k, v, scale=None, mask=mask)
    return linear(b, shapes.flatten(b, b.permute(mixed, (0, 2, 1, 3)), 2), *weights[2:])


@ATTENTION.define("_native_multi_head_attention")
def _multi_head_attention(b: Builder, *args: Any) -> Any:
    mask, need_weights, _averages, mask_type = counted(args, 13)[9:]
    need(not need_weights, "returning the attention weights")
    return _multi_head(b, args[:3], args[4], args[5:9], mask, mask_type), None


@ATTENTION.define("_transformer_encoder_layer_fwd")
def _encoder_layer(b: Builder, x: Value, _width: Any, heads: Any, *args: Any) -> Value:
    need(len(args) in (15, 17), "this number of arguments")
    uses_gelu, norm_first, eps = args[4:7]
    affine, feed, (mask, mask_type) = args[7:11], args[11:15], args[15:] or (None, None)

    def feed_forward(h: Value) -> Value:
        h = POINTWISE["gelu" if uses_gelu else "relu"](b, linear(b, h, *feed[:2]))
        charge_passes(b, h, 4)
        return linear(b, h, *feed[2:])

    def attend(h: Value) -> Value:
        return _multi_head(b, (h, h, h), heads, args[:4], mask, mask_type)

    for block, (gain, shift) in ((attend, affine[:2]), (feed_forward, affine[2:])):
        if norm_first:
            x = x + block(norms.layer_norm(b, x, 2, gain, shift, eps))
        else:
            x = norms.layer_norm(b, x + block(x), 2, gain, shift, eps)
    return x
