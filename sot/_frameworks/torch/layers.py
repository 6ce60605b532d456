"""PyTorch's convolution and pooling as graph operations, by name."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import norms, shapes, windows
from sot._frameworks.lowering.values import Lowerings, need
from sot._frameworks.tables import Lower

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
    window = windows.describe(x, taps, stride, dilation, paddings)
    result = windows.conv(b, x, weight, window, groups)
    return norms.scale_and_shift(b, result, None, bias, (weight.shape[0],) + (1,) * rank)


def _pooling_window(
    x: Value, taps: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: Any
) -> list[windows.WindowAxis]:
    paddings = windows.symmetric(padding, x.ndim - 2)
    return windows.describe(x, taps, stride or taps, dilation, paddings, ceil_mode)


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
    need(divisor_override is None, "the argument 'divisor_override'")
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
