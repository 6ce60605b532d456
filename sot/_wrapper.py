"""The object that stands in for a translated callable."""

from __future__ import annotations

import copy
import functools
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple, SupportsIndex

from sot import _config, _core
from sot._input_spec import InputSpec, make_checker


class Options(NamedTuple):
    """The options of `symbolic_translate`, once checked."""

    training: bool
    backend: str | Callable[[Any], Callable[..., Any]]
    strict: bool
    input_spec: tuple[InputSpec | None, ...] | None


class _Translated(_core.Translated):
    """Calls go straight to the engine; subclasses give it the looks of what it wraps."""

    _sot_options: Options

    def __new__(cls, target: Callable[..., Any], options: Options) -> Any:
        checker = None if options.input_spec is None else make_checker(target, options.input_spec)
        native = options.backend == "native"
        _config.refresh()
        self = super().__new__(cls, target, checker, options.training, native, options.strict)
        if callable(options.backend):
            from sot._program.backend import Driver

            _core.set_backend(self, Driver(options.backend))
        object.__setattr__(self, "_sot_options", options)
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return f"symbolic_translate({self.__wrapped__!r})"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # A stored pickle must open in later releases, so it names only what is public.
        from sot.translate import symbolic_translate

        options = self._sot_options._asdict()
        return functools.partial(symbolic_translate, **options), (self.__wrapped__,)

    def __copy__(self) -> Any:
        return wrap(copy.copy(self.__wrapped__), self._sot_options)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        target = copy.deepcopy(self.__wrapped__, memo)
        # Copying the target copies this too, if the target refers back to it.
        return memo.get(id(self)) or wrap(target, self._sot_options)


class TranslatedFunction(_Translated):
    """A translated function or method. Like a function, it has attributes of its own."""

    def __init__(self, target: Callable[..., Any], options: Options) -> None:
        for name in functools.WRAPPER_ASSIGNMENTS:
            if hasattr(target, name):
                setattr(self, name, getattr(target, name))

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # A decorated function has taken its target's name, under which pickle finds it.
        found: object = sys.modules.get(self.__module__)
        for part in self.__qualname__.split("."):
            found = getattr(found, part, None)
        return self.__qualname__ if found is self else super().__reduce_ex__(protocol)


class TranslatedMethod(TranslatedFunction):
    """As `TranslatedFunction`, for what binds to an instance when it is found in a class."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


class TranslatedObject(_Translated):
    """A translated module or other callable object, to which all attributes are forwarded."""

    def __init__(self, target: Callable[..., Any], options: Options) -> None:
        object.__setattr__(self, "__doc__", target.__doc__)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # So that a wrapped module can be a submodule, and pass `isinstance` checks.
        return type(self) if isinstance(self.__wrapped__, type) else type(self.__wrapped__)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        if not isinstance(value, types.MethodType) or value.__self__ is not self.__wrapped__:
            return value

        # `model = model.eval()` must not lose the translation.
        @functools.wraps(value)
        def method(*args: Any, **kwargs: Any) -> Any:
            result = value(*args, **kwargs)
            return self if result is self.__wrapped__ else result

        return method


class TranslatedContainer(TranslatedObject):
    """As `TranslatedObject`, for one with items, such as `nn.Sequential`."""

    def __getitem__(self, key: object) -> Any:
        return self.__wrapped__[key]

    def __setitem__(self, key: object, value: object) -> None:
        self.__wrapped__[key] = value

    def __len__(self) -> int:
        return len(self.__wrapped__)

    def __iter__(self) -> Any:
        return iter(self.__wrapped__)


def wrap(target: Callable[..., Any], options: Options) -> _Translated:
    """Wrap a callable, with an empty cache."""
    if isinstance(target, (types.MethodType, types.BuiltinFunctionType)):
        return TranslatedFunction(target, options)
    if hasattr(type(target), "__get__") and hasattr(target, "__qualname__"):
        return TranslatedMethod(target, options)
    if hasattr(type(target), "__getitem__") and hasattr(type(target), "__len__"):
        return TranslatedContainer(target, options)
    return TranslatedObject(target, options)


def translated_of(function: object) -> _Translated:
    """Return the wrapper behind a translated callable, or behind a method bound from one."""
    while isinstance(function, types.MethodType):
        function = function.__func__
    if not isinstance(function, _Translated):
        raise TypeError(f"expected a function made by symbolic_translate, not {function!r}")
    return function
