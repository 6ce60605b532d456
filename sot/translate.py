"""The decorators."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast, overload

from sot import _config, _core, _frameworks, _tracers
from sot._input_spec import InputSpec
from sot._program.objects import Program
from sot._wrapper import Options, base, original_of, wrap, wrapper_of
from sot._wrapper.base import allow_safe_loading, restore

__all__ = ["is_translated", "original", "restore", "skip", "symbolic_translate"]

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


def _translate(target: Any, options: Options) -> Any:
    kind = type(target)
    if issubclass(kind, (classmethod, staticmethod)):
        return kind(_translate(target.__func__, options))
    if issubclass(kind, type):
        raise TypeError(
            f"symbolic_translate cannot wrap the class {target.__qualname__!r}: "
            "decorate its `forward` or `__call__` method, or wrap an instance"
        )
    if not callable(target):
        raise TypeError(f"symbolic_translate needs a callable, not {kind.__name__!r}")
    _config.refresh_if_changed()
    # These two options change what a call does, translated or not.
    if _config.is_disabled_for_good() and options.training and options.input_spec is None:
        return target
    _frameworks.import_lazy_modules()
    return wrap(target, options)


@overload
def symbolic_translate(
    fn: _F,
    *,
    training: bool = ...,
    backend: _Backend = ...,
    strict: bool = ...,
    input_spec: Sequence[InputSpec | None] | None = ...,
    build_strategy: object = ...,
) -> _F: ...


@overload
def symbolic_translate(
    *,
    training: bool = ...,
    backend: _Backend = ...,
    strict: bool = ...,
    input_spec: Sequence[InputSpec | None] | None = ...,
    build_strategy: object = ...,
) -> Callable[[_F], _F]: ...


def symbolic_translate(
    fn: Any = _MISSING,
    *,
    training: bool = True,
    backend: _Backend = "native",
    strict: bool = False,
    input_spec: Sequence[InputSpec | None] | None = None,
    build_strategy: object = None,
) -> Any:
    """Return a callable that behaves like `fn`, and runs its tensor code as static programs.

    Args:
        fn: Any callable but a class. Without it, the result is a decorator.
        training: False runs every call without gradients.
        backend: "native" compiles fused kernels; "replay" calls the framework's own. A callable
            is given each static program, and returns the callable that runs it.
        strict: True raises `GraphBreakError` where code would have to run in Python.
        input_spec: An `InputSpec` or None for each of the leading parameters.
        build_strategy: Ignored. PaddleSOT's callers pass one, and sot needs none.
    """
    options = _check_options(training, backend, strict, input_spec)
    if fn is _MISSING:
        return functools.partial(_translate, options=options)
    return _translate(fn, options)


def _translate_in_dynamo(fn: Any = _MISSING, *, training: bool = True, **ignored: object) -> Any:
    """What Dynamo traces in place of `symbolic_translate`."""
    if fn is _MISSING:
        return functools.partial(_translate_in_dynamo, training=training)
    if training:
        return fn

    def call(*args: Any, **kwargs: Any) -> Any:
        import torch

        with torch.no_grad():
            return fn(*args, **kwargs)

    return call


setattr(symbolic_translate, _tracers.INLINE, _translate_in_dynamo)
setattr(symbolic_translate, _tracers.CONVERTED, True)
base.translate = symbolic_translate
allow_safe_loading()


def is_translated(value: object) -> bool:
    """Tell whether something was made by `symbolic_translate`, or is a translated method."""
    return wrapper_of(value) is not None


def original(value: _F) -> _F:
    """Return what `symbolic_translate` was given. Anything untranslated is returned as it is."""
    return cast("_F", original_of(value))


def skip(fn: _F) -> _F:
    """Keep a Python function, and all that it calls, out of translation. Returns `fn` itself.

    It applies to code recorded from now on, and to every closure made from the same `def`.
    """
    function = getattr(fn, "__func__", fn)
    if not inspect.isfunction(function):
        raise TypeError(f"sot.skip needs a Python function or method, not {type(fn).__name__!r}")
    _core.skip_code(function.__code__)
    return fn
