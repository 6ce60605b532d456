"""PyTorch's convolution, pooling and normalisation layers as graph operations, by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from sot._core import Builder, Value
from sot._frameworks.lowering import norms, reductions, shapes, windows
from sot._frameworks.lowering.halves import widened
from sot._frameworks.lowering.values import Lowerings, counted, is_exported, need, result_dtype
from sot._frameworks.tables import Lower
from sot._frameworks.torch import halves

LAYERS = Lowerings()
_define = LAYERS.define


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
    dtype = result_dtype(b)
    halves.need_kernel_pays(b, dtype)
    if dtype in halves.IN_PAIRS and not is_exported(b):
        need(b.is_row_major(x), "PyTorch is faster on bfloat16 images that are not row-major")
    # Autocast's casts are made here, since they would hide the layout.
    return _with_bias(b, windows.conv(b, b.to(x, dtype), b.to(weight, dtype), window, groups), bias)


def _with_bias(b: Builder, sums: Value, bias: Any) -> Value:
    dtype, shape = result_dtype(b), (sums.shape[1],) + (1,) * (sums.ndim - 2)
    bias = None if bias is None else widened(b, b.to(bias, dtype))
    return b.to(norms.scale_and_shift(b, sums, None, bias, shape), dtype)


@halves.unless_paired
def _transposed_convolution(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
) -> Value:
    x, weight = b.to(x, result_dtype(b)), b.to(weight, result_dtype(b))
    paddings = windows.symmetric(padding, x.ndim - 2)
    sums = windows.conv_transpose(b, x, weight, stride, dilation, paddings, output_padding, groups)
    return _with_bias(b, sums, bias)


def _pooling_window(
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
) -> list[windows.WindowAxis]:
    paddings = windows.symmetric(padding, x.ndim - 2)
    return windows.describe(x, kernel_size, stride or kernel_size, dilation, paddings, ceil_mode)


def _max_pool(pool: Callable[..., Value], b: Builder, x: Value, *args: Any, **kwargs: Any) -> Value:
    return pool(b, x, _pooling_window(x, *args, **kwargs))


def _avg_pool(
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
    return windows.average_pool(b, x, window, count_include_pad)


def _adaptive_avg_pool(b: Builder, x: Value, output_size: Any) -> Value:
    return windows.adaptive_pool(b, "mean", x, windows.per_axis(output_size, x.ndim - 2))


def _by_rank(**lowerings: Lower) -> dict[str, Lower]:
    return {f"{name}{n}d": _batched(n, lower) for name, lower in lowerings.items() for n in (1, 2)}


def max_pools(maximum: Lower) -> dict[str, Lower]:
    """Return the lowerings of max pooling that reduce each window in this way."""
    return _by_rank(max_pool=partial(_max_pool, maximum))


LAYERS.update(
    _by_rank(
        conv=_convolution,
        conv_transpose=_transposed_convolution,
        avg_pool=_avg_pool,
        adaptive_avg_pool=_adaptive_avg_pool,
    )
    | max_pools(windows.max_pool)
)


def _first_normalised_axis(x: Value, shape: Any, *parameters: Any) -> int:
    sizes = tuple(shapes.listed(shape))
    need(x.shape[x.ndim - len(sizes) :] == sizes, "a shape other than that of the last axes")
    need(all(p is None or p.shape == sizes for p in parameters), "parameters of another shape")
    return x.ndim - len(sizes)


@_define("layer_norm")
def layer_norm(
    b: Builder,
    x: Value,
    shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: Any = 1e-5,
    cudnn_enable: Any = True,
    *,
    learns: bool = False,
) -> Value:
    first = _first_normalised_axis(x, shape, weight, bias)
    return norms.layer_norm(b, x, first, weight, bias, eps, learns)


@_define("rms_norm")
def _rms_norm(b: Builder, x: Value, shape: Any, weight: Any = None, eps: Any = None) -> Value:
    first = _first_normalised_axis(x, shape, weight)
    eps = torch.finfo(getattr(torch, x.dtype)).eps if eps is None else eps
    power = reductions.reduce(b, "mean", x * x, list(range(first, x.ndim)), True)
    normalised = x * (1 / b.apply("sqrt", power + eps))
    return norms.scale_and_shift(b, normalised, weight, None, x.shape[first:])


@_define("batch_norm")
def _batch_norm(b: Builder, x: Value, *args: Any) -> Value:
    weight, bias, mean, variance, _training, _momentum, eps, _cudnn_enabled = counted(args, 8)
    return norms.batch_norm(b, x, 1, (mean, variance, weight, bias), eps)


def batch_norm_by_batch(b: Builder, x: Value, *args: Any) -> Value:
    weight, bias, mean, variance, _training, momentum, eps, _cudnn_enabled = counted(args, 8)
    shares = 1 - momentum, momentum
    return norms.batch_norm_by_batch(b, x, 1, (mean, variance, weight, bias), eps, shares, 1)


@_define("training_batch_norm")
def _training_batch_norm(b: Builder, x: Value, *args: Any) -> Value:
    # PyTorch leaves the versions of the running statistics alone, as only a fused node does.
    need(counted(args, 8)[2:4] == (None, None), "updating running statistics without a gradient")
    return batch_norm_by_batch(b, x, *args)


@_define("instance_norm")
def _instance_norm(b: Builder, x: Value, *args: Any) -> Value:
    weight, bias, mean, variance, by_instance, _momentum, eps, _cudnn_enabled = counted(args, 8)
    if not by_instance:
        return _batch_norm(b, x, *args)
    need(mean is None and variance is None, "updating running statistics")
    return norms.group_norm(b, x, x.shape[1], weight, bias, eps)


@_define("prelu")
def _prelu(b: Builder, x: Value, weight: Value) -> Value:
    need(weight.dtype == x.dtype, "mixed dtypes")
    shape = (-1,) + (1,) * (x.ndim - 2) if x.ndim > 1 else ()
    return b.apply("select", x > 0, x, x * shapes.reshape(b, weight, shape))


@_define("group_norm")
def _group_norm(
    b: Builder,
    x: Value,
    groups: Any,
    weight: Any = None,
    bias: Any = None,
    eps: Any = 1e-5,
    cudnn_enabled: Any = True,
) -> Value:
    return norms.group_norm(b, x, groups, weight, bias, eps)
