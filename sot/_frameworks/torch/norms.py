"""PyTorch's normalisation layers as graph operations, by name."""

from __future__ import annotations

from typing import Any

import torch

from sot._core import Builder, Value
from sot._frameworks.lowering import norms, reductions, shapes
from sot._frameworks.lowering.values import Lowerings, counted, need

NORMS = Lowerings()
_define = NORMS.define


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
