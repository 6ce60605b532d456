"""Makes the tensors that native code fills."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from sot import _core

_guards: Any = torch._C._dynamo.guards
#: Inductor's allocator skips argument parsing and dispatch, which halves the cost.
_empty_strided, _reinterpret = _guards._empty_strided_cpu, _guards._reinterpret_tensor

#: The releases whose `c10::Allocator` is as `opcode/tensors/recycling.cpp` declares it.
_TAKES_BLOCKS = tuple(torch.__version__.split(".")[:2]) in (("2", "13"), ("2", "14"))


def _in_block(size: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> Any:
    storage = torch.UntypedStorage(size, allocator=_core.TORCH_BLOCK_ALLOCATOR)
    holder = _empty_strided((0,), (1,), dtype).set_(storage)
    # `set_` counts as a write. This gives a tensor of version 0 that is no view.
    return _reinterpret(holder, shape, strides, 0)


def allocator(dtype: str, shape: Sequence[int], strides: Sequence[int]) -> tuple[Any, ...]:
    """See `Framework.allocator`."""
    element = getattr(torch, dtype)
    arguments = tuple(shape), tuple(strides), element
    size = math.prod(shape) * element.itemsize
    if _TAKES_BLOCKS and size >= _core.MIN_BLOCK_BYTES:
        return _in_block, size, *arguments
    return _empty_strided, *arguments
