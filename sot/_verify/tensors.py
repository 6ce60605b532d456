"""Reads and makes the tensors of any framework, through NumPy arrays over their memory."""

import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from sot import _core
from sot._program.tensors import needs_gradient

Tensor = Any
Array = np.ndarray[Any, Any]


class Layout(NamedTuple):
    """All of a tensor but its values. Strides count elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def is_float(self) -> bool:
        """Whether it is rounded, as a complex number is too."""
        return "float" in self.dtype or "complex" in self.dtype

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)} strides {self.strides}"


def layout_of(tensor: Tensor) -> Layout:
    return Layout(*_core.tensor_memory(tensor)[1:])


def _memory(tensor: Tensor) -> Array:
    """Writes through it are unseen by autograd. It shows bfloat16 as uint16."""
    address, dtype, shape, strides = _core.tensor_memory(tensor)
    element = np.dtype("uint16" if dtype == "bfloat16" else dtype)
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": element.str,
        "shape": shape,
        "strides": tuple(stride * element.itemsize for stride in strides),
    }
    return np.asarray(SimpleNamespace(owner=tensor, __array_interface__=interface))


def read(tensor: Tensor) -> Array:
    """Return the values, which may share the tensor's memory."""
    memory = _memory(tensor)
    if layout_of(tensor).dtype != "bfloat16":
        return memory
    return np.asarray(memory.astype(np.uint32) << 16).view(np.float32)


def write(tensor: Tensor, values: Any) -> None:
    if layout_of(tensor).dtype == "bfloat16":
        bits = np.asarray(values, np.float32).view(np.uint32)
        values = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    _memory(tensor)[...] = values


def _empty_like(tensor: Tensor, framework: str) -> Tensor:
    """Keep the strides too, whatever their gaps, overlaps and signs."""
    dtype, shape, strides = layout_of(tensor)
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    span, offset = 1 + sum(map(abs, reaches)), -sum(reach for reach in reaches if reach < 0)
    module, size = sys.modules[framework], _memory(tensor).itemsize
    if framework == "torch":
        # Native code does not write inference tensors.
        with module.inference_mode(False):
            return module.empty_strided(shape, strides, dtype=tensor.dtype, device="cpu")
    if framework == "paddle":
        flat = module._C_ops.empty([span], getattr(module, dtype), module.CPUPlace())
        return module._C_ops.as_strided(flat, list(shape), list(strides), offset * size)
    steps = [stride * size for stride in strides]
    return np.ndarray(shape, tensor.dtype, np.empty(span, tensor.dtype), offset * size, steps)


def filled_like(tensor: Tensor, framework: str, values: Any) -> Tensor:
    made = _empty_like(tensor, framework)
    write(made, values)
    return made


def detached(tensor: Tensor, framework: str, *, copied: bool) -> Tensor:
    """Return a tensor with the same layout and values, but no history and no hooks."""
    if isinstance(tensor, np.generic):
        return tensor
    if copied:
        made = _empty_like(tensor, framework)
        _memory(made)[...] = _memory(tensor)
    else:
        made = tensor.view() if framework == "numpy" else tensor.detach()
    if framework == "numpy":
        made.flags.writeable = tensor.flags.writeable
    elif framework == "paddle":
        made.stop_gradient = tensor.stop_gradient
    elif tensor.requires_grad:
        made.requires_grad_()
    return made


def gradients(
    framework: str, seeded: Sequence[tuple[Tensor, Tensor]], inputs: dict[int, Tensor]
) -> dict[int, Tensor | None]:
    """Run the framework's backward pass from pairs of an output and its gradient."""
    module = sys.modules[framework]
    leaves = {key: x for key, x in inputs.items() if needs_gradient(x, framework)}
    totals = [(y * seed).sum() for y, seed in seeded if needs_gradient(y, framework)]
    if not totals or not leaves:
        return dict.fromkeys(leaves)
    if framework == "torch":
        found = module.autograd.grad(totals, list(leaves.values()), allow_unused=True)
        return dict(zip(leaves, found, strict=True))
    module.autograd.backward(totals)
    return {key: x.grad for key, x in leaves.items()}
