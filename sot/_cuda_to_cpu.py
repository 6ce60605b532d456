"""Runs PyTorch code that is written for CUDA on the CPU.

A torch function mode would be shorter, but it holds for one thread only, and no tensor call under
it can be translated. So the functions that take a device are wrapped, and recordings inline them.
"""

from __future__ import annotations

import contextlib
import functools
import os
import site
import sys
import time
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import torch.utils._device

from sot import _frameworks

_Function = Callable[..., Any]
_LIBRARIES = (*site.getsitepackages(), site.getusersitepackages(), *torch.__path__)
#: Functions of `torch` that take `device=`, besides those that PyTorch lists.
_FACTORIES = (
    "empty_like full_like ones_like rand_like randint_like randn_like zeros_like normal "
    "frombuffer from_file"
)
_METHODS = "new_empty new_empty_strided new_full new_ones new_tensor new_zeros"
_DOING_NOTHING = (
    "init set_device synchronize empty_cache ipc_collect reset_peak_memory_stats "
    "reset_max_memory_allocated reset_accumulated_memory_stats set_per_process_memory_fraction "
    "set_rng_state set_rng_state_all set_stream"
)
_LEGACY_TYPES = "Float Double Half BFloat16 Long Int Short Char Byte Bool"
#: TorchScript remembers addresses, which must never be those of other functions.
_known_to_torchscript: list[_Function] = []


def _device(value: Any) -> Any:
    """Return the CPU's counterpart of a CUDA device or legacy type, and else the value."""
    if type(value) is int or (isinstance(value, torch.device) and value.type == "cuda"):
        return "cpu"
    if not isinstance(value, str):
        return value
    return "cpu" if value.partition(":")[0] == "cuda" else value.replace("torch.cuda.", "torch.")


def _redirected(function: _Function, position: int = -1, keyword: str = "device") -> _Function:
    """Wrap a function whose argument at that position or keyword is a device."""

    @functools.wraps(function)
    def on_cpu(*args: Any, **kwargs: Any) -> Any:
        if 0 <= position < len(args):
            args = (*args[:position], _device(args[position]), *args[position + 1 :])
        if keyword in kwargs:
            kwargs[keyword] = _device(kwargs[keyword])
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        return function(*args, **kwargs)

    return on_cpu


def _for_the_script(original: _Function, answer: object) -> _Function:
    """Tell the script that there is a GPU. Installed libraries choose better if they know."""

    @functools.wraps(original)
    def ask(*args: Any, **kwargs: Any) -> Any:
        in_library = sys._getframe(1).f_code.co_filename.startswith(_LIBRARIES)
        return original(*args, **kwargs) if in_library else answer

    return ask


def _returning(answer: object) -> _Function:
    return lambda *args, **kwargs: answer


def _tensor_cuda(
    self: Any, device: Any = None, non_blocking: bool = False, memory_format: Any = None
) -> Any:
    return self if memory_format is None else self.to(memory_format=memory_format)


class _Event:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._seconds = 0.0

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: _Event) -> float:
        return (end_event._seconds - self._seconds) * 1000

    query = _returning(True)
    synchronize = wait = _returning(None)


class _Stream(contextlib.nullcontext[None]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def record_event(self, event: _Event | None = None) -> _Event:
        event = event or _Event()
        event.record()
        return event

    query = _returning(True)
    synchronize = wait_event = wait_stream = _returning(None)


class _AsGenerator(type):
    """Stands for `torch.Generator`, which is written in C and cannot be changed."""

    real = torch.Generator

    def __call__(cls, device: Any = "cpu") -> Any:
        return _AsGenerator.real(_device(device))

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _AsGenerator.real)

    def __getattr__(cls, name: str) -> Any:
        return getattr(_AsGenerator.real, name)


def _tensor_patches() -> Iterator[tuple[Any, str, Any]]:
    # This is cached, so PyTorch's own device mode goes on knowing the real functions.
    factories = {*torch.utils._device._device_constructors()}
    factories.update(getattr(torch, name) for name in _FACTORIES.split())
    for owner in (torch, torch.fft):
        for name, function in list(vars(owner).items()):
            if type(function) is type(len) and function in factories:
                wrapper = _redirected(function)
                # TorchScript knows its built-in functions by identity.
                if known := torch.jit._builtins._find_builtin(function):
                    torch.jit._builtins._register_builtin(wrapper, known)
                    _known_to_torchscript.append(wrapper)
                yield owner, name, wrapper
    tensor, module = torch.Tensor, torch.nn.Module
    for name in _METHODS.split():
        yield tensor, name, _redirected(getattr(tensor, name))
    yield tensor, "type", _redirected(tensor.type, 1, "dtype")
    yield torch, "set_default_tensor_type", _redirected(torch.set_default_tensor_type, 0, "t")
    yield torch.UntypedStorage, "cuda", _tensor_cuda
    yield tensor, "to", _redirected(tensor.to, 1)
    yield tensor, "cuda", _tensor_cuda
    yield tensor, "pin_memory", lambda self, device=None: self
    yield tensor, "record_stream", _returning(None)
    yield module, "to", _redirected(module.to, 1)
    yield torch, "Generator", _AsGenerator("Generator", (), {})
    context = torch.utils._device.DeviceContext
    yield context, "__init__", _redirected(context.__init__, 1)


def _cuda_patches() -> Iterator[tuple[Any, str, Any]]:
    cuda = torch.cuda
    for name, answer in (("is_available", True), ("device_count", 1)):
        yield cuda, name, _for_the_script(getattr(cuda, name), answer)
    for name in _DOING_NOTHING.split():
        yield cuda, name, _returning(None)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    properties = types.SimpleNamespace(
        name="CPU", major=0, minor=0, total_memory=memory, multi_processor_count=os.cpu_count()
    )
    answers = {
        "current_device": 0,
        "get_device_name": properties.name,
        "get_device_capability": (0, 0),
        "get_device_properties": properties,
        "is_bf16_supported": False,
        "mem_get_info": (memory, memory),
        "memory_allocated": 0,
        "memory_reserved": 0,
        "max_memory_allocated": 0,
        "max_memory_reserved": 0,
        "memory_summary": "",
    }
    for name, value in answers.items():
        yield cuda, name, _returning(value)
    yield cuda, "get_rng_state", lambda device=None: torch.get_rng_state()
    yield cuda, "Event", _Event
    # Dynamo has a handler for each of these, and needs them to be different objects.
    for name in ("Stream", "stream", "device", "current_stream", "default_stream"):
        yield cuda, name, type(name, (_Stream,), {})
    for name in _LEGACY_TYPES.split():
        yield cuda, f"{name}Tensor", getattr(torch, f"{name}Tensor")
    # Checkpoints name their devices.
    restore = torch.serialization.default_restore_location
    yield torch.serialization, "default_restore_location", _redirected(restore, 1, "location")


def _distributed_patches() -> Iterator[tuple[Any, str, Any]]:
    if not torch.distributed.is_available():
        return
    parallel = torch.nn.parallel.DistributedDataParallel
    start, initialise = torch.distributed.init_process_group, parallel.__init__

    @functools.wraps(start)
    def with_gloo(backend: Any = None, *args: Any, device_id: Any = None, **kwargs: Any) -> Any:
        return start("gloo" if "nccl" in str(backend) else backend, *args, **kwargs)

    @functools.wraps(initialise)
    def without_devices(
        self: Any,
        module: Any,
        device_ids: Any = None,
        output_device: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        initialise(self, module, None, None, *args, **kwargs)

    yield torch.distributed, "init_process_group", with_gloo
    yield parallel, "__init__", without_devices


def install() -> Callable[[], None]:
    """Patch PyTorch. Returns what undoes that."""
    # The tables must describe the real functions, not their wrappers.
    _frameworks.register("torch")
    patches = contextlib.ExitStack()
    for owner, name, replacement in [*_tensor_patches(), *_cuda_patches(), *_distributed_patches()]:
        patches.enter_context(mock.patch.object(owner, name, replacement, create=True))
    return patches.close
