"""Makes the tensors that native code fills."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from sot import _core

_CPU = paddle.CPUPlace()


def tensor_over(array: np.ndarray[Any, Any]) -> Any:
    """Return a tensor that shares an array's memory, and keeps it alive."""
    # Paddle 3.3's constructor would leak a Python object each time.
    tensor = paddle._C_ops.empty([0], paddle.float32, _CPU)
    zero_copy = True
    tensor.get_tensor().set(array, _CPU, zero_copy)
    return tensor


def _in_block(size: int, shape: Sequence[int], element: np.dtype[Any]) -> Any:
    # Through DLPack, a user's own import of the same address would replace our deleter.
    return tensor_over(np.ndarray(shape, element, _core.recycled_bytes(size)))


def place_of(ordinal: int | None) -> Any:
    """Return a CUDA device, or the CPU for None."""
    return _CPU if ordinal is None else paddle.CUDAPlace(ordinal)


def _is_row_major(shape: Sequence[int], strides: Sequence[int]) -> bool:
    return all(stride == math.prod(shape[axis + 1 :]) for axis, stride in enumerate(strides))


def cuda_allocator(
    dtype: str, shape: Sequence[int], strides: Sequence[int], ordinal: int
) -> tuple[Any, ...] | None:
    """See `Cuda.allocator`."""
    if not _is_row_major(shape, strides):
        return None
    return paddle._C_ops.empty, list(shape), getattr(paddle, dtype), place_of(ordinal)


def allocator(dtype: str, shape: Sequence[int], strides: Sequence[int]) -> tuple[Any, ...] | None:
    """See `Framework.allocator`."""
    if not _is_row_major(shape, strides):
        return None
    # Paddle reads NumPy's uint16 as bfloat16.
    element = np.dtype("uint16" if dtype == "bfloat16" else dtype)
    size = math.prod(shape) * element.itemsize
    if size >= _core.MIN_BLOCK_BYTES and dtype not in ("uint16", "uint32", "uint64"):
        return _in_block, size, shape, element
    return paddle._C_ops.empty, list(shape), getattr(paddle, dtype), _CPU
