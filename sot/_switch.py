"""The global switch. `opcode/global` finds the hot code; this turns it on and off."""

from __future__ import annotations

import atexit
import collections
import inspect
import os
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from _sot_startup.watcher import imports
from sot import _config, _core, _locks, _owners
from sot._frameworks import is_importing
from sot._wrapper import Options
from sot._wrapper.functions import TranslatedFunction

#: With the least that a call which makes one costs, in interpreted instructions.
_TENSOR_TYPES = {"numpy": ("ndarray", 50), "torch": ("Tensor", 400), "paddle": ("Tensor", 400)}
#: Loops over elements make only these, by their type codes; each costs about this much.
_NUMPY_SCALARS, _SCALAR_OVERHEAD = "bhilqBHILQfdFD", 6

#: What the environment held before `enable` changed it.
_saved: dict[str, str | None] = {}
#: What the switch has translated, with its globals. The engine only borrows these.
_kept: list[tuple[TranslatedFunction, dict[str, Any]]] = []
#: The latest translations of loops in module-level code, which no function can keep.
_kept_loops: collections.deque[TranslatedFunction] = collections.deque(maxlen=64)
#: The same, and those that a function keeps.
_translated: weakref.WeakSet[TranslatedFunction] = weakref.WeakSet()
#: Each undoes a conversion of PyTorch.
_undo: list[Callable[[], None]] = []


def _keep(translated: TranslatedFunction, function: types.FunctionType) -> None:
    """A translation holds its globals, which must die if no module has them, as after `exec`."""
    namespace = function.__globals__
    _kept[:] = [entry for entry in _kept if _core.is_imported(entry[1])]
    if _core.is_imported(namespace):
        _kept.append((translated, namespace))
        return
    # A closure may live for one call, and the function that made it as long as the globals.
    outermost: Any = namespace.get(function.__qualname__.partition(".")[0])
    is_maker = isinstance(outermost, types.FunctionType) and outermost.__globals__ is namespace
    _owners.of_function(outermost if is_maker else function, id(translated), lambda: translated)


def _translate(function: types.FunctionType) -> object:
    # The engine runs the real frames. This copy keeps no closure's contents alive.
    cells = tuple(types.CellType() for _ in function.__code__.co_freevars)
    is_function = function.__code__.co_flags & inspect.CO_OPTIMIZED
    namespace = function.__globals__ if is_function else {"__name__": function.__module__}
    hollow = types.FunctionType(function.__code__, namespace, closure=cells)
    _config.refresh_if_changed()
    translated = TranslatedFunction(hollow, Options(), Options().new_cache(), None)
    _translated.add(translated)
    if is_function:
        _keep(translated, function)
    else:
        _kept_loops.append(translated)
    return translated


def _watch_frameworks(just_imported: str = "") -> None:
    with _locks.switch:
        for name, (tensor, overhead) in _TENSOR_TYPES.items():
            kind = getattr(sys.modules.get(name), "__dict__", {}).get(tensor)
            if not isinstance(kind, type) or (is_importing(name) and name != just_imported):
                continue
            _core.watch_tensor_type(kind, overhead)
            if name == "numpy":
                scalars = [sys.modules[name].dtype(code).type for code in _NUMPY_SCALARS]
                _core.watch_elements(kind, scalars, _SCALAR_OVERHEAD)
            if name == "torch" and not _undo and _config.get("cuda_to_cpu"):
                from sot import _cuda_to_cpu

                _undo.append(_cuda_to_cpu.install())


def _undo_conversions() -> None:
    while _undo:
        _undo.pop()()


def _stop() -> None:
    _core.stop_global_mode()
    _kept.clear()
    _kept_loops.clear()
    _translated.clear()
    imports.watch(None)
    _undo_conversions()


def _start(just_imported: str = "") -> None:
    _config.refresh()
    if not _config.get("cuda_to_cpu"):
        _undo_conversions()
    if not _config.get("disable"):
        _core.start_global_mode(_translate)
    # What the engine holds must be gone before modules are cleared, or files stay unflushed.
    atexit.unregister(_core.stop_global_mode)
    atexit.register(_core.stop_global_mode)
    imports.watch(_watch_frameworks)
    _watch_frameworks(just_imported)


def follow_environment(just_imported: str) -> None:
    """Turn the switch on if SOT_ENABLE asks for that."""
    with _locks.switch:
        if _config.get("enable"):
            _start(just_imported)


def _follow_block() -> None:
    """Turn the switch on or off, as a `config` block that has begun or ended now wants it."""
    with _locks.switch:
        if _config.get("enable"):
            _start()
        else:
            _stop()


_config.subscribe_to_blocks(_follow_block, "enable", "disable", "cuda_to_cpu")


def enable(*, convert_fp64_to_fp32: bool | None = None, cuda_to_cpu: bool | None = None) -> None:
    """Translate the hot tensor functions of this process and of its children, until `disable`.

    Args:
        convert_fp64_to_fp32: Compute float64 arithmetic inside static programs in float32.
        cuda_to_cpu: Run PyTorch code that is written for CUDA on the CPU.

    An option that is None stays as it is, which is off unless its environment variable is set.
    """
    from sot._site import child_variables

    variables = child_variables()
    options = {"convert_fp64_to_fp32": convert_fp64_to_fp32, "cuda_to_cpu": cuda_to_cpu}
    for name, value in options.items():
        if isinstance(value, bool):
            variables[f"SOT_{name.upper()}"] = str(int(value))
        elif value is not None:
            raise TypeError(f"{name} must be True or False, not {value!r}")
    with _locks.switch:
        _config.refresh()
        for name, text in variables.items():
            _saved.setdefault(name, os.environ.get(name))
            os.environ[name] = text
        _start()


def disable() -> None:
    """Turn the global switch and its conversions off. Decorated functions stay translated."""
    with _locks.switch:
        _stop()
        atexit.unregister(_core.stop_global_mode)
        while _saved:
            name, value = _saved.popitem()
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        # These are still set if the process was started with them.
        for name in ("enable", "convert_fp64_to_fp32", "cuda_to_cpu"):
            if _config.get(name):
                os.environ[f"SOT_{name.upper()}"] = "0"
        _config.refresh()
