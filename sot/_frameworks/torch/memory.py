"""Makes the tensors that native code fills."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from sot import _core

_guards: Any = torch._C._dynamo.guards
#: Inductor's allocator skips argument parsing and dispatch, which halves the cost.
empty_strided, _reinterpret = _guards._empty_strided_cpu, _guards._reinterpret_tensor

#: The releases whose `c10::Allocator` is as `opcode/tensors/recycling.cpp` declares it.
_TAKES_BLOCKS = tuple(torch.__version__.split(".")[:2]) in (("2", "13"), ("2", "14"))


#: The type of the devices that DLPack calls CUDA's.
CUDA = "cuda"


def device_of(ordinal: int | None) -> torch.device:
    """Return a CUDA device, or the CPU for None."""
    return torch.device("cpu") if ordinal is None else torch.device(CUDA, ordinal)


def _in_block(size: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> Any:
    storage = torch.UntypedStorage(size, allocator=_core.TORCH_BLOCK_ALLOCATOR)
    holder = empty_strided((0,), (1,), dtype).set_(storage)
    # `set_` counts as a write. This gives a tensor of version 0 that is no view.
    return _reinterpret(holder, shape, strides, 0)


def allocator(dtype: str, shape: Sequence[int], strides: Sequence[int]) -> tuple[Any, ...]:
    """See `Framework.allocator`."""
    element = getattr(torch, dtype)
    arguments = tuple(shape), tuple(strides), element
    size = math.prod(shape) * element.itemsize
    if _TAKES_BLOCKS and size >= _core.MIN_BLOCK_BYTES:
        return _in_block, size, *arguments
    return empty_strided, *arguments


def cuda_allocator(
    dtype: str, shape: Sequence[int], strides: Sequence[int], ordinal: int
) -> tuple[Any, ...]:
    """See `Cuda.allocator`. The memory belongs to the current stream, and to a capture's pool."""
    options = {"dtype": getattr(torch, dtype), "device": device_of(ordinal)}
    return functools.partial(torch.empty_strided, **options), shape, strides
