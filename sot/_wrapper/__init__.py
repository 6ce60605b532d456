"""What `symbolic_translate` returns: one kind of wrapper for each kind of callable."""

import inspect
import types
from collections.abc import Callable
from typing import Any

from sot import _config, _core
from sot._wrapper import functions, proxies, twins
from sot._wrapper.base import Options, Wrapper

__all__ = ["Options", "caches_of", "original_of", "wrap", "wrapper_of"]


def _routine_class(target: object) -> type[functions.Routine] | None:
    kind = type(target)
    if kind is types.FunctionType:
        return functions.TranslatedFunction
    if kind is types.MethodType:
        return functions.TranslatedBoundMethod
    if issubclass(kind, types.BuiltinFunctionType):
        return functions.Builtin
    if hasattr(kind, "__get__") and hasattr(target, "__qualname__"):
        return functions.Descriptor
    return None


def wrap(target: Any, options: Options) -> Any:
    """Wrap a callable. One that is translated already gets the options of both wrappers."""
    if (inner := wrapper_of(target)) is not None:
        options = options.on_top_of(inner._sot_options)
        if options.key() == inner._sot_options.key():
            return target
        if inner is target:
            target = inner._sot_target
        else:
            target = types.MethodType(inner._sot_target, target.__self__)
    if (kind := _routine_class(target)) is not None:
        check = functions.checker(target, options)
        return kind(target, options, functions.cache_of(target, options), check)
    if twins.can_have_twin(target):
        return twins.twin_of(target, options)
    return proxies.proxy_of(target, options)


def wrapper_of(value: Any) -> Wrapper | None:
    """Return the wrapper that something is, or is a method bound from."""
    if type(value) is types.MethodType:
        value = value.__func__
    return value if issubclass(type(value), Wrapper) else None


def original_of(value: Any) -> Any:
    """Return what was wrapped. Anything else is its own original."""
    if type(value) is types.MethodType:
        function, instance = value.__func__, value.__self__
        if issubclass(type(function), Wrapper) or issubclass(type(instance), Wrapper):
            return types.MethodType(original_of(function), original_of(instance))
        return value
    return original_of(value._sot_target) if issubclass(type(value), Wrapper) else value


def caches_of(value: Any) -> list[tuple[_core.Cache, Callable[..., Any]]]:
    """List the caches behind a translated callable, each with the callable that it translates."""
    if type(value) in (types.FunctionType, types.MethodType):
        # A decorator may lie on top, such as the one that a scheduler puts on `optimizer.step`.
        inner = inspect.unwrap(value, stop=lambda one: wrapper_of(one) is not None)
        value = value if wrapper_of(inner) is None else inner
    wrapper: Any = wrapper_of(value)
    if wrapper is None:
        if callable(value) and _config.is_disabled_for_good():
            return []
        raise TypeError(f"expected a function made by symbolic_translate, not {value!r}")
    if wrapper is not value:
        return [(wrapper._sot_cache, types.MethodType(wrapper._sot_target, value.__self__))]
    if issubclass(type(wrapper), twins.Twin):
        methods = twins.translated_methods(wrapper._sot_base)
        return [
            (cache, types.MethodType(methods.get(name, methods["__call__"]), wrapper))
            for name, cache in list(wrapper._sot_family.caches.items())
        ]
    parts = wrapper._sot_methods.values() if issubclass(type(wrapper), proxies.Proxy) else ()
    return [(part._sot_cache, part._sot_target) for part in (wrapper, *parts)]
