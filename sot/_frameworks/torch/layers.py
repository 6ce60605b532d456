"""PyTorch's convolution, pooling and attention as graph operations, by name."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import attention, reductions, shapes, windows
from sot._frameworks.lowering.values import Lowerings, need
from sot._frameworks.tables import Lower
from sot._frameworks.torch.pointwise import POINTWISE

LAYERS = Lowerings()
#: The forms of pooling that are made of differentiable operations.
DIFFERENTIABLE_POOLS = Lowerings()


def _batched(rank: int, lower: Callable[..., Value]) -> Lower:
    """Let `lower` take one image with `rank` spatial axes as well as a batch."""

    def lower_any(b: Builder, x: Value, *args: Any, **kwargs: Any) -> Value:
        if x.ndim == rank + 2:
            return lower(b, x, *args, **kwargs)
        result = lower(b, shapes.unsqueeze(b, x, 0), *args, **kwargs)
        return b.copy(shapes.squeeze(b, result, 0))

    return lower_any


def _convolution(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> Value:
    rank, taps = x.ndim - 2, weight.shape[2:]
    if padding == "same":
        steps = zip(windows.per_axis(taps, rank), windows.per_axis(dilation, rank), strict=True)
        widths = [(count - 1) * step for count, step in steps]
        paddings = [(width // 2, width - width // 2) for width in widths]
    else:
        paddings = windows.symmetric(0 if padding == "valid" else padding, rank)
    window = windows.slides(x, taps, stride, dilation, paddings)
    result = windows.convolve(b, x, weight, window, groups)
    return reductions.scale_and_shift(b, result, None, bias, (weight.shape[0],) + (1,) * rank)


def _pooling_window(
    x: Value, taps: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: Any
) -> list[windows.Slide]:
    paddings = windows.symmetric(padding, x.ndim - 2)
    return windows.slides(x, taps, stride or taps, dilation, paddings, ceil_mode)


def _max_pool(
    pool: Callable[..., Value],
    b: Builder,
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
) -> Value:
    window = _pooling_window(x, kernel_size, stride, padding, dilation, ceil_mode)
    return pool(b, x, window)


def _avg_pool(
    pool: Callable[..., Value],
    b: Builder,
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: Any = False,
    count_include_pad: Any = True,
    divisor_override: Any = None,
) -> Value:
    need(divisor_override is None)
    window = _pooling_window(x, kernel_size, stride, padding, 1, ceil_mode)
    return pool(b, x, window, count_include_pad)


def _adaptive_avg_pool(b: Builder, x: Value, output_size: Any) -> Value:
    return windows.adaptive_pool(b, "mean", x, windows.per_axis(output_size, x.ndim - 2))


for _rank in (1, 2):
    LAYERS[f"conv{_rank}d"] = _batched(_rank, _convolution)
    LAYERS[f"max_pool{_rank}d"] = _batched(_rank, partial(_max_pool, windows.max_pool))
    LAYERS[f"avg_pool{_rank}d"] = _batched(_rank, partial(_avg_pool, windows.average_pool))
    LAYERS[f"adaptive_avg_pool{_rank}d"] = _batched(_rank, _adaptive_avg_pool)
    DIFFERENTIABLE_POOLS.update(
        {
            f"max_pool{_rank}d": _batched(_rank, partial(_max_pool, windows.first_maximum)),
            f"avg_pool{_rank}d": _batched(_rank, partial(_avg_pool, windows.tiled_average)),
            f"adaptive_avg_pool{_rank}d": LAYERS[f"adaptive_avg_pool{_rank}d"],
        }
    )


@LAYERS.define("linear")
def _linear(b: Builder, x: Value, weight: Value, bias: Any = None) -> Value:
    product = reductions.matmul(b, x, shapes.permute(b, weight))
    return product if bias is None else product + b.broadcast(bias, product.shape)


@LAYERS.define("scaled_dot_product_attention")
def _attention(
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
) -> Value:
    mask = None if attn_mask is None else attention.additive(b, attn_mask, query.dtype)
    if not enable_gqa:
        return attention.attend(b, query, key, value, scale=scale, mask=mask, is_causal=is_causal)
    groups = key.shape[-3]
    need(value.shape[-3] == groups)
    if mask is not None:
        mask = b.broadcast(mask, (*query.shape[:-1], key.shape[-2]))
        mask = shapes.unflatten(b, mask, -3, (groups, -1))
    shared = [shapes.unsqueeze(b, x, -3) for x in (key, value)]
    grouped = shapes.unflatten(b, query, -3, (groups, -1))
    result = attention.attend(b, grouped, *shared, scale=scale, mask=mask, is_causal=is_causal)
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
    need(all(x.ndim == 3 and x.shape == inputs[0].shape for x in inputs))
    parts = zip(inputs, *(shapes.split_evenly(b, x, 3, 0) for x in weights[:2]), strict=True)
    q, k, v = (
        b.permute(shapes.unflatten(b, _linear(b, *part), 2, (heads, -1)), (0, 2, 1, 3))
        for part in parts
    )
    if mask is not None:
        need((mask_type, mask.ndim) in ((1, 2), (2, 4)))
        visible = b.apply("eq", shapes.unsqueeze(b, mask, (1, 2)) if mask_type == 1 else mask, 0)
        # A query that sees no key gives NaN here.
        b.require(b.reduce("any", visible, [3], False))
        mask = attention.additive(b, visible, q.dtype)
    mixed = attention.attend(b, q, k, v, scale=None, mask=mask)
    return _linear(b, shapes.flatten(b, b.permute(mixed, (0, 2, 1, 3)), 2), *weights[2:])


@LAYERS.define("_native_multi_head_attention")
def _multi_head_attention(b: Builder, *args: Any) -> Any:
    mask, need_weights, _averages, mask_type = args[9:]
    need(not need_weights)
    return _multi_head(b, args[:3], args[4], args[5:9], mask, mask_type), None


@LAYERS.define("_transformer_encoder_layer_fwd")
def _encoder_layer(b: Builder, x: Value, _width: Any, heads: Any, *args: Any) -> Value:
    uses_gelu, norm_first, eps = args[4:7]
    norms, feed, (mask, mask_type) = args[7:11], args[11:15], args[15:] or (None, None)

    def feed_forward(h: Value) -> Value:
        h = POINTWISE["gelu" if uses_gelu else "relu"](b, _linear(b, h, *feed[:2]))
        return _linear(b, h, *feed[2:])

    def attend(h: Value) -> Value:
        return _multi_head(b, (h, h, h), heads, args[:4], mask, mask_type)

    for block, (gain, shift) in ((attend, norms[:2]), (feed_forward, norms[2:])):
        if norm_first:
            x = x + block(reductions.layer_norm(b, x, 2, gain, shift, eps))
        else:
            x = reductions.layer_norm(b, x + block(x), 2, gain, shift, eps)
    return x
