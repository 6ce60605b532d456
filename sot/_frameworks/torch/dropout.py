"""Dropout, alone and inside attention. Each mask is drawn just before its region runs."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from sot._core import Builder, Value
from sot._frameworks.lowering import halves
from sot._frameworks.lowering.values import Lowerings, need, need_single_or_double, result_dtype
from sot._frameworks.torch.attention import attention_by_weights
from sot._frameworks.torch.masks import fill_mask

DROPOUTS = Lowerings()

_C: Any = torch._C


@dataclasses.dataclass(frozen=True)
class _Source:
    """See `Region::Draw`. A draw takes the same numbers from the stream whatever its dtype."""

    rate: float
    #: Makes the call, given what multiplies a tensor by its noise.
    call: Callable[..., Any]

    def draw(self, mask: torch.Tensor) -> None:
        fill_mask(mask, 1 - self.rate)

    @staticmethod
    def rewinder() -> Callable[[], object]:
        generator = torch.default_generator
        return functools.partial(generator.set_state, generator.get_state())

    def apply(self, mask: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
        return self.call(lambda x: x * mask.to(x.dtype).div_(1 - self.rate), *args, **kwargs)


def _dropped(b: Builder, x: Value, source: _Source, shape: Any, like: Value | None) -> Value:
    is_ordinary = type(source.rate) is float and 0 < source.rate < 1
    need(is_ordinary, "a rate of dropout that changes, or is not between 0 and 1")
    wide = halves.widened(b, x)
    kept = b.to(1, wide.dtype) / b.to(1 - source.rate, wide.dtype)
    kept = b.to(b.to(kept, x.dtype), wide.dtype)
    return b.to(wide * b.apply("select", b.draw(source, shape, like), kept, 0), x.dtype)


def _drop_first(drop: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return drop(args[0] if args else kwargs["input"])


@DROPOUTS.define("drawing_dropout")
def _dropout(b: Builder, x: Value, p: Any, train: Any) -> Value:
    need(train is True, "a flag that is not a bool")
    return _dropped(b, x, _Source(p, _drop_first), x.shape, x)


@DROPOUTS.define("drawing_feature_dropout")
def _feature_dropout(b: Builder, x: Value, p: Any, train: Any) -> Value:
    need(train is True, "a flag that is not a bool")
    return _dropped(b, x, _Source(p, _drop_first), x.shape[:2] + (1,) * (x.ndim - 2), None)


def _attend(
    drop: Callable[..., Any],
    /,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> torch.Tensor:
    """With dropout, PyTorch always takes its plain kernel, which also gives the weights."""
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = query.new_zeros(attn_mask.shape).masked_fill_(~attn_mask, -math.inf)
    _, weights = _C._VariableFunctions._scaled_dot_product_attention_math(
        query, key, value, attn_mask, 0.0, is_causal, **options
    )
    if options.get("enable_gqa") and value.size(-3) != query.size(-3):
        value = value.repeat_interleave(query.size(-3) // value.size(-3), -3)
    return drop(weights) @ value


@DROPOUTS.define("drawing_attention")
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
    need_single_or_double(query, key, value)
    need(result_dtype(b) == query.dtype, "attention with dropout under autocast")

    def drop(weights: Value) -> Value:
        return _dropped(b, weights, _Source(dropout_p, _attend), weights.shape, None)

    return attention_by_weights(
        b, (query, key, value), attn_mask, is_causal, scale, enable_gqa, drop
    )
