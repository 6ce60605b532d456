"""The decorators."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast, overload

from sot import _core
from sot._input_spec import InputSpec
from sot._program.objects import Program
from sot._wrapper import Options, wrap

__all__ = ["skip", "symbolic_translate"]

_F = TypeVar("_F", bound=Callable[..., Any])
_Backend = str | Callable[[Program], Callable[..., Any]]
_BACKENDS = ("native", "replay")
_MISSING: Any = object()


def _check_options(training: bool, backend: _Backend, strict: bool, input_spec: object) -> Options:
    for name, value in (("training", training), ("strict", strict)):
        if not isinstance(value, bool):
            raise TypeError(f"{name} must be True or False, not {value!r}")
    if not callable(backend) and not (isinstance(backend, str) and backend in _BACKENDS):
        choices = ", ".join(_BACKENDS)
        raise ValueError(f"unknown backend {backend!r}; choose from {choices}, or give a callable")
    if input_spec is None:
        return Options(training, backend, strict, None)
    if not isinstance(input_spec, (list, tuple)) or not all(
        spec is None or isinstance(spec, InputSpec) for spec in input_spec
    ):
        raise TypeError(f"input_spec must be a list of sot.InputSpec or None, not {input_spec!r}")
    return Options(training, backend, strict, tuple(input_spec))


@overload
def symbolic_translate(
    fn: _F,
    *,
    training: bool = ...,
    backend: _Backend = ...,
    strict: bool = ...,
    input_spec: Sequence[InputSpec | None] | None = ...,
) -> _F: ...


@overload
def symbolic_translate(
    *,
    training: bool = ...,
    backend: _Backend = ...,
    strict: bool = ...,
    input_spec: Sequence[InputSpec | None] | None = ...,
) -> Callable[[_F], _F]: ...


def symbolic_translate(
    fn: Any = _MISSING,
    *,
    training: bool = True,
    backend: _Backend = "native",
    strict: bool = False,
    input_spec: Sequence[InputSpec | None] | None = None,
) -> Any:
    """Return a callable that behaves like `fn`, and runs its tensor code as static programs.

    Args:
        fn: Any callable. Without it, the result is a decorator.
        training: False runs every call without gradients.
        backend: "native" compiles fused kernels; "replay" calls the framework's own. A callable
            is given each static program, and returns the callable that runs it.
        strict: True raises `GraphBreakError` where code would have to run in Python.
        input_spec: An `InputSpec` or None for each of the leading parameters.
    """
    options = _check_options(training, backend, strict, input_spec)

    def decorate(target: _F) -> _F:
        if isinstance(target, (classmethod, staticmethod)):
            return cast("_F", type(target)(decorate(target.__func__)))
        if not callable(target):
            raise TypeError(f"symbolic_translate needs a callable, not {type(target).__name__!r}")
        return cast("_F", wrap(target, options))

    return decorate if fn is _MISSING else decorate(fn)


def skip(fn: _F) -> _F:
    """Keep a Python function, and all that it calls, out of translation. Returns `fn` itself.

    It applies to code recorded from now on, and to every closure made from the same `def`.
    """
    function = getattr(fn, "__func__", fn)
    if not inspect.isfunction(function):
        raise TypeError(f"sot.skip needs a Python function or method, not {type(fn).__name__!r}")
    _core.skip_code(function.__code__)
    return fn
