"""Autocast, which comes down to casting the arguments of some calls. `cuda.py` lists CUDA's."""

import dataclasses
from typing import Any

import torch

from sot._core import Builder, Value
from sot._frameworks.lowering.values import is_float, need, result_dtype
from sot._frameworks.tables import Lower
from sot._frameworks.torch.lowerings import LOWERINGS

MODES = [
    (query, device)
    for device in ("cpu", "cuda")
    for query in (torch.is_autocast_enabled, torch.get_autocast_dtype)
]

#: These run in the autocast dtype, or in float32, whatever floats they are given but float64.
#: So does convolution, whose lowering casts by itself.
_CASTING = """
    _native_multi_head_attention addmm baddbmm bmm einsum linear matmul __rmatmul__
    prelu scaled_dot_product_attention

    binary_cross_entropy binary_cross_entropy_with_logits cross_entropy_loss huber_loss kl_div
    l1_loss mse_loss nll_loss pad prod smooth_l1_loss
"""
_CASTS = {LOWERINGS[name] for name in _CASTING.split()}
#: It casts only for some of the calls that it makes.
_MIXES = LOWERINGS["_transformer_encoder_layer_fwd"]


@dataclasses.dataclass(frozen=True)
class Autocast:
    """The lowering of a call that was made under autocast to `dtype`."""

    lower: Lower
    dtype: torch.dtype
    casts: bool

    def __call__(self, b: Builder, /, *args: Any, **kwargs: Any) -> Any:
        need(self.lower is not _MIXES, "a whole layer in one call, under autocast")
        if not self.casts:
            return self.lower(b, *args, **kwargs)
        need(kwargs.get("out") is None, "`out` under autocast")
        # The result tells which dtype it was, also for the forms of a call that cast nothing.
        dtype = result_dtype(b)

        def cast(x: Any) -> Any:
            if isinstance(x, tuple | list):
                return type(x)(map(cast, x))
            is_cast = isinstance(x, Value) and is_float(x.dtype) and x.dtype != "float64"
            return b.to(x, dtype) if is_cast and x.dtype != dtype and is_float(dtype) else x

        return self.lower(b, *map(cast, args), **{key: cast(x) for key, x in kwargs.items()})


def lowering(lower: Lower) -> Lower:
    """Do `Framework.autocast_lowering`."""
    if not torch.is_autocast_enabled("cpu"):
        return lower
    return Autocast(lower, torch.get_autocast_dtype("cpu"), lower in _CASTS)


def dtype_of(lower: Lower) -> torch.dtype | None:
    """Return the dtype of the autocast under which a call was made, if there was one."""
    return lower.dtype if isinstance(lower, Autocast) else None
