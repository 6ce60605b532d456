"""The few things that are done to real tensors, for each framework."""

import sys
from collections.abc import Sequence
from typing import Any

from sot._core import Layout


def dtype_of(tensor: Any) -> str:
    return str(tensor.dtype).rpartition(".")[2].lower()


def needs_gradient(tensor: Any, framework: str) -> bool:
    if framework == "paddle":
        return not tensor.stop_gradient
    return framework == "torch" and tensor.requires_grad


def strides_of(tensor: Any, framework: str) -> Sequence[int]:
    """In elements."""
    if framework == "numpy":
        return [stride // tensor.itemsize for stride in tensor.strides]
    return list(tensor.stride() if framework == "torch" else tensor.strides)


def with_strides(tensor: Any, framework: str, strides: Sequence[int]) -> Any:
    """Copy a tensor into dense strides."""
    module = sys.modules[framework]
    if framework == "paddle":
        return tensor.contiguous()
    if framework == "torch":
        return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)
    steps = [stride * tensor.itemsize for stride in strides]
    copy = module.ndarray(tensor.shape, tensor.dtype, strides=steps)
    copy[...] = tensor
    return copy


def save(tensor: Any, framework: str) -> Any:
    return tensor.copy() if framework == "numpy" else tensor.detach().clone()


def restore(tensor: Any, framework: str, saved: Any) -> None:
    """Put back what `save` took, unseen by autograd."""
    if framework == "numpy":
        tensor[...] = saved
    elif framework == "torch":
        tensor.data.copy_(saved)
    else:
        tensor.detach().copy_(saved, True)


def to_numpy(tensor: Any, layout: Layout | None) -> Any:
    """Return the values as a C-ordered array, which may share their memory."""
    import numpy as np

    if layout and layout.framework != "numpy":
        tensor = tensor.detach().cpu()
        if layout.dtype == "bfloat16" or layout.code > 6:  # NumPy has no such types.
            tensor = tensor.float() if layout.framework == "torch" else tensor.astype("float32")
        tensor = tensor.resolve_conj().numpy() if layout.framework == "torch" else tensor.numpy()
    return np.asarray(tensor, order="C")
