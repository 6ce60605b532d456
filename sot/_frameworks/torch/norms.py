"""PyTorch's normalisation layers as graph operations, by name."""

from __future__ import annotations

import math
from typing import Any

import torch

from sot._core import Builder, Value
from sot._frameworks.lowering import gradients, reductions, shapes
from sot._frameworks.lowering.values import Lowerings, need, need_disjoint, store

NORMS = Lowerings()
_define = NORMS.define


def _first_normalised_axis(x: Value, shape: Any, *parameters: Any) -> int:
    sizes = tuple(shapes.listed(shape))
    need(x.shape[x.ndim - len(sizes) :] == sizes)
    need(all(parameter is None or parameter.shape == sizes for parameter in parameters))
    return x.ndim - len(sizes)


@_define("layer_norm")
def _layer_norm(
    b: Builder,
    x: Value,
    shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: Any = 1e-5,
    cudnn_enable: Any = True,
) -> Value:
    first = _first_normalised_axis(x, shape, weight, bias)
    return reductions.layer_norm(b, x, first, weight, bias, eps)


@_define("rms_norm")
def _rms_norm(b: Builder, x: Value, shape: Any, weight: Any = None, eps: Any = None) -> Value:
    first = _first_normalised_axis(x, shape, weight)
    eps = torch.finfo(getattr(torch, x.dtype)).eps if eps is None else eps
    power = reductions.reduce(b, "mean", x * x, list(range(first, x.ndim)), True)
    normalised = x * (1 / b.apply("sqrt", power + eps))
    return reductions.scale_and_shift(b, normalised, weight, None, x.shape[first:])


@_define("batch_norm")
def _batch_norm(b: Builder, x: Value, *args: Any) -> Value:
    weight, bias, mean, variance, _training, _momentum, eps, _cudnn_enabled = args
    return reductions.batch_norm(b, x, 1, (mean, variance, weight, bias), eps)


def batch_norm_by_batch(b: Builder, x: Value, *args: Any) -> Value:
    """Normalise by the batch's statistics, and move the running ones towards them."""
    weight, bias, running_mean, running_variance, _training, momentum, eps, _cudnn_enabled = args
    channels, axes = x.shape[1], [0, *range(2, x.ndim)]
    count = math.prod(x.shape[axis] for axis in axes)
    tensors = [item for item in args[:4] if item is not None]
    need(count > 1 and all(item.dtype == x.dtype and item.shape == (channels,) for item in tensors))
    need(x.dtype in ("float32", "float64"))
    # PyTorch gives zeros for a constant channel if nothing is added to its variance.
    b.require(b.to(eps, x.dtype) > 0)
    mean = reductions.reduce(b, "mean", x, axes, True)
    squares = reductions.reduce(b, "sum", (x - mean) * (x - mean), axes, True)
    scale = 1 / b.apply("sqrt", squares / b.to(count, x.dtype) + eps)
    normalised = gradients.standardised(b, x, mean, scale, axes)
    unbiased = squares / b.to(count - 1, x.dtype)
    for running, present in ((running_mean, mean), (running_variance, unbiased)):
        if running is not None:
            need_disjoint(b, running, [item for item in (x, *tensors) if item is not running])
            moved = b.reshape(present, (channels,)) * momentum + running * (1 - momentum)
            # A later call may read the statistic, and its gradient must not reach `x` that way.
            store(b, running, b.surrogate(moved, 0))
    return reductions.scale_and_shift(b, normalised, weight, bias, mean.shape)


@_define("training_batch_norm")
def _training_batch_norm(b: Builder, x: Value, *args: Any) -> Value:
    # PyTorch leaves the versions of the running statistics alone, as only a fused node does.
    need(args[2] is None and args[3] is None)
    return batch_norm_by_batch(b, x, *args)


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
    return reductions.group_norm(b, x, groups, weight, bias, eps)
