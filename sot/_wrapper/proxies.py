"""A translated object with state outside `__dict__`, in slots or in C, which no twin can share."""

import functools
import types
import weakref
from collections.abc import Callable
from typing import Any, Self

from sot import _core, _tracers
from sot._wrapper.base import Options, Wrapper
from sot._wrapper.functions import TranslatedBoundMethod, cache_of, call_or_inline, checker
from sot._wrapper.twins import translated_methods

#: The special methods that are about the object itself, rather than its value.
_OWN = frozenset(
    f"__{name}__"
    for name in (
        *("new", "init", "del", "call", "get", "set", "delete", "set_name", "repr", "dir"),
        *("getattr", "getattribute", "setattr", "delattr", "copy", "deepcopy"),
        *("reduce", "reduce_ex", "getstate", "setstate", "getnewargs", "getnewargs_ex"),
    )
)
_METHODS = (types.FunctionType, types.WrapperDescriptorType, types.MethodDescriptorType)


class Proxy(Wrapper, _core.Translated):
    """Forwards all attributes, and translates the target's Python methods."""

    _sot_translated = frozenset[str]()
    __call__ = call_or_inline
    __class__ = property(lambda self: type(self._sot_target))
    __wrapped__ = property(lambda self: self._sot_target)

    def __new__(cls, target: Callable[..., Any], options: Options) -> Self:
        cache = cache_of(target, options)
        self = _core.Translated.__new__(cls, target, cache, checker(target, options))
        object.__setattr__(self, "_sot_options", options)
        object.__setattr__(self, "_sot_methods", {})
        object.__setattr__(self, _tracers.INLINE, _tracers.trampoline(target, options.training))
        return self

    def __getattribute__(self, name: str) -> Any:
        if name == "__dict__" or name == "__doc__":
            return getattr(self._sot_target, name)
        return object.__getattribute__(self, name)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._sot_target, name)
        if type(value) is not types.MethodType or name not in type(self)._sot_translated:
            return value
        method = self._sot_methods.get(name)
        if method is None or method._sot_target != value:
            options = self._sot_options
            if name != "forward":
                options = options._replace(strict=False, input_spec=None)
            method = TranslatedBoundMethod(
                value, options, cache_of(value, options), checker(value, options)
            )
            self._sot_methods[name] = method
        return method

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._sot_target, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._sot_target, name)

    def __dir__(self) -> list[str]:
        return dir(self._sot_target)

    def __repr__(self) -> str:
        return f"symbolic_translate({self._sot_target!r})"


def _forwarder(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method, assigned=("__name__", "__doc__"), updated=())
    def forward(self: Proxy, *args: Any, **kwargs: Any) -> Any:
        target = self._sot_target
        operands = [arg._sot_target if type(arg) is type(self) else arg for arg in args]
        result = getattr(type(target), name)(target, *operands, **kwargs)
        return self if result is target else result

    del forward.__wrapped__  # It would keep the class alive.
    return forward


_classes: weakref.WeakKeyDictionary[type, type[Proxy]] = weakref.WeakKeyDictionary()


def proxy_of(target: Callable[..., Any], options: Options) -> Proxy:
    """Make a proxy that has the special methods of its target, which Python seeks in the class."""
    kind = type(target)
    if kind not in _classes:
        members = {n: m for owner in kind.__mro__[-2::-1] for n, m in vars(owner).items()}
        namespace: dict[str, Any] = {
            name: _forwarder(name, member)
            for name, member in members.items()
            if name.startswith("__") and name not in _OWN and isinstance(member, _METHODS)
        }
        namespace["_sot_translated"] = frozenset(translated_methods(kind))
        _classes[kind] = type(kind.__name__, (Proxy,), namespace)
    return _classes[kind](target, options)
