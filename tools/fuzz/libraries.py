"""One interface to the tensors of NumPy, PyTorch and Paddle."""

import abc
import ctypes
import faulthandler
import functools
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensor = Any
Array = NDArray[Any]

FRAMEWORKS = ("numpy", "torch", "paddle")


def storage_dtype(dtype: str) -> np.dtype[Any]:
    """NumPy has no bfloat16, so its bits stand for it."""
    return np.dtype("uint16" if dtype == "bfloat16" else dtype)


def decoded(memory: Array, dtype: str) -> Array:
    """Copy a tensor's memory as numbers."""
    if dtype == "bfloat16":
        return np.asarray(memory.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return memory.copy()


def encoded(numbers: Array, dtype: str) -> Array:
    if dtype == "bfloat16":
        return np.asarray(numbers.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return numbers.astype(dtype)


class Library(abc.ABC):
    name: str
    #: How often each is chosen.
    dtypes: dict[str, int]
    #: What generated programs may name.
    names: dict[str, Any]
    tensor_types: tuple[type[Tensor], ...]

    @abc.abstractmethod
    def tensor(self, memory: Array, dtype: str) -> Tensor:
        """Make a tensor of what `encoded` gives."""

    @abc.abstractmethod
    def view(
        self, flat: Tensor, shape: Sequence[int], strides: Sequence[int], start: int
    ) -> Tensor:
        """View a vector, counting in elements."""

    @abc.abstractmethod
    def memory(self, tensor: Tensor) -> Array:
        """View a tensor's own memory, without the framework's knowledge."""

    def overwrite(self, tensor: Tensor, memory: Array) -> None:
        self.memory(tensor)[...] = memory

    @abc.abstractmethod
    def seed(self, seed: int) -> None: ...

    @abc.abstractmethod
    def draw(self) -> object:
        """Take a number from the random stream."""

    def dtype(self, tensor: Tensor) -> str:
        return _dtype_name(tensor.dtype)

    def traits(self, tensor: Tensor) -> object:
        """Return what a user sees of a tensor besides its type, layout and values."""
        return tensor.flags.writeable

    def needs_gradient(self, tensor: Tensor) -> bool:
        return False

    def message(self, error: BaseException) -> str:
        return str(error)


@functools.cache
def _dtype_name(dtype: object) -> str:
    return str(dtype).rpartition(".")[2]


class NumPy(Library):
    name = "numpy"
    tensor_types = (np.ndarray, np.generic)

    def __init__(self) -> None:
        self.names = {"lib": np}
        self.dtypes = {"float64": 10, "float32": 10, "int64": 4, "int32": 3, "float16": 3}
        self.dtypes |= {"bool": 2, "int8": 2, "uint8": 2, "int16": 1, "complex64": 2}
        self.dtypes |= {"complex128": 3, "uint16": 1, "uint32": 1, "uint64": 1}

    def tensor(self, memory: Array, dtype: str) -> Tensor:
        return memory

    def view(
        self, flat: Tensor, shape: Sequence[int], strides: Sequence[int], start: int
    ) -> Tensor:
        size = flat.itemsize
        return np.ndarray(shape, flat.dtype, flat, start * size, [step * size for step in strides])

    def memory(self, tensor: Tensor) -> Array:
        return np.asarray(tensor)

    def seed(self, seed: int) -> None:
        np.random.seed(seed)

    def draw(self) -> object:
        return np.random.random()


class Differentiating(Library):
    """A framework with gradients."""

    lib: Any

    @abc.abstractmethod
    def leaf(self, tensor: Tensor) -> Tensor:
        """Return a tensor of the same memory that needs a gradient."""

    @abc.abstractmethod
    def gradients(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        """Differentiate by `inputs` alone, and keep the graph."""

    def _memory(self, tensor: Tensor, strides: Sequence[int]) -> Array:
        dtype, shape = storage_dtype(self.dtype(tensor)), tuple(tensor.shape)
        if 0 in shape:
            return np.empty(shape, dtype)
        steps = [stride * dtype.itemsize for stride in strides]
        reaches = [(size - 1) * step for size, step in zip(shape, steps, strict=True)]
        below = -sum(reach for reach in reaches if reach < 0)
        length = sum(map(abs, reaches)) + dtype.itemsize
        bytes_ = _BYTES_AT(tensor.data_ptr() - below, length, 0x200)
        return np.ndarray(shape, dtype, bytes_, below, steps)


#: A ctypes array would need a new type for each length. 0x200 is `PyBUF_WRITE`.
_BYTES_AT: Callable[[int, int, int], memoryview] = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int
)(("PyMemoryView_FromMemory", ctypes.pythonapi))


class Torch(Differentiating):
    name = "torch"

    def __init__(self) -> None:
        import torch

        self.lib = torch
        self.tensor_types = (torch.Tensor,)
        self.names = {"lib": torch, "F": torch.nn.functional}
        self.dtypes = {"float32": 12, "float64": 7, "int64": 4, "int32": 3, "float16": 3}
        self.dtypes |= {"bfloat16": 3, "bool": 2, "int8": 1, "uint8": 2, "int16": 1, "complex64": 1}

    def tensor(self, memory: Array, dtype: str) -> Tensor:
        # An `out=` that cannot resize NumPy's memory would be left with a shape too large for it.
        tensor = self.lib.from_numpy(memory).clone()
        return tensor.view(self.lib.bfloat16) if dtype == "bfloat16" else tensor

    def view(
        self, flat: Tensor, shape: Sequence[int], strides: Sequence[int], start: int
    ) -> Tensor:
        return flat.as_strided(shape, strides, start)

    def memory(self, tensor: Tensor) -> Array:
        return self._memory(tensor, tensor.stride())

    def seed(self, seed: int) -> None:
        self.lib.default_generator.manual_seed(seed)

    def draw(self) -> object:
        return self.lib.rand(()).item()

    def traits(self, tensor: Tensor) -> object:
        return tensor.requires_grad, tensor.is_leaf

    def needs_gradient(self, tensor: Tensor) -> bool:
        return bool(tensor.requires_grad)

    def leaf(self, tensor: Tensor) -> Tensor:
        return tensor.detach().requires_grad_()

    def gradients(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        return list(self.lib.autograd.grad(outputs, inputs, seeds, True, allow_unused=True))

    def message(self, error: BaseException) -> str:
        # Some end with the C stack.
        return str(error).partition("\nframe #0")[0]


class Paddle(Differentiating):
    name = "paddle"

    def __init__(self) -> None:
        import paddle

        # Paddle's handler allocates, so it hangs if the heap is damaged.
        faulthandler.disable()
        paddle.disable_signal_handler()
        faulthandler.enable(sys.__stderr__ or 2)
        self.lib = paddle
        self.tensor_types = (paddle.Tensor,)
        self.names = {"lib": paddle, "F": paddle.nn.functional}
        self.dtypes = {"float32": 14, "float64": 8, "int64": 4, "int32": 3, "float16": 2}
        self.dtypes |= {"bfloat16": 1, "bool": 2, "int8": 1, "uint8": 1, "int16": 1, "complex64": 1}

    def tensor(self, memory: Array, dtype: str) -> Tensor:
        return self.lib.Tensor(memory, self.lib.CPUPlace())

    def view(
        self, flat: Tensor, shape: Sequence[int], strides: Sequence[int], start: int
    ) -> Tensor:
        return flat.as_strided(shape, strides, start * flat.element_size())

    def memory(self, tensor: Tensor) -> Array:
        return self._memory(tensor, tensor.get_strides())

    def seed(self, seed: int) -> None:
        self.lib.seed(seed)

    def draw(self) -> object:
        return self.lib.rand([]).item()

    def traits(self, tensor: Tensor) -> object:
        return tensor.stop_gradient, tensor.is_leaf

    def needs_gradient(self, tensor: Tensor) -> bool:
        return not tensor.stop_gradient

    def leaf(self, tensor: Tensor) -> Tensor:
        tensor = tensor.detach()
        tensor.stop_gradient = False
        return tensor

    def gradients(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        return list(self.lib.grad(outputs, inputs, seeds, True, allow_unused=True))

    def message(self, error: BaseException) -> str:
        if "In operator matmul" in str(error):
            # For an operand of rank 0, the sizes in this message come from unset memory.
            return re.sub(r"-?\d+", "", str(error))
        # Tensors are numbered as they are made, so two eager runs differ here too.
        return re.sub(r"(generated_tensor|eager_(in_)?tmp)_?\d*|0x[0-9a-f]+", "", str(error))


@functools.cache
def library_named(name: str) -> Library:
    classes: dict[str, Callable[[], Library]] = {"numpy": NumPy, "torch": Torch, "paddle": Paddle}
    return classes[name]()
