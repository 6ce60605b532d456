"""Translated functions and bound methods. The engine calls and binds them without Python code."""

import functools
import operator
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, Self, SupportsIndex, cast

from sot import _core, _owners, _tracers, psdb
from sot._input_spec import Checker, make_checker
from sot._wrapper.base import Options, Wrapper

_PRIVATE = frozenset({_tracers.INLINE, "_sot_options", "_sot_inherited", "__func__"})
_NAMES = ("__module__", "__name__", "__qualname__", "__doc__")


class _Attributes(dict[str, Any]):
    """A wrapper's `__dict__`, which shows `functools.wraps` what a function's would.

    If that copied Dynamo's entry, Dynamo would skip the decorator that it was copied to.
    """

    __slots__ = ()

    def _of_target(self) -> Any:
        return getattr(self.get("_sot_inherited", self.get("__wrapped__")), "__dict__", {})

    def __iter__(self) -> Iterator[str]:
        names = dict.fromkeys([*self._of_target(), *dict.keys(self)])
        return (name for name in names if name not in _PRIVATE and name not in _NAMES)

    def __missing__(self, name: str) -> Any:
        return self._of_target()[name]

    def keys(self) -> Any:
        return dict.fromkeys(iter(self)).keys()


class Routine(Wrapper, _core.Translated):
    """A translated callable with attributes of its own, which reads the others from its target."""

    _sot_trail = "__wrapped__"

    def __new__(
        cls, target: Any, options: Options, cache: _core.Cache, check: Checker | None, *more: Any
    ) -> Self:
        self = _core.Translated.__new__(cls, target, cache, check, *more)
        attributes = _Attributes({cls._sot_trail: target, "_sot_options": options})
        attributes[_tracers.INLINE] = _tracers.trampoline(target, options.training)
        for name in _NAMES:
            attributes[name] = getattr(target, name, None)
        self.__dict__ = attributes
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sot_target, name)

    def __dir__(self) -> list[str]:
        return list({*dir(self._sot_target), *self.__dict__})

    def __repr__(self) -> str:
        return f"symbolic_translate({self._sot_target!r})"

    def _namesake(self) -> Any:
        found: object = sys.modules.get(self.__module__)
        for part in str(self.__qualname__).split("."):
            found = getattr(found, part, None)
        return found

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # A decorated function has taken its target's name, under which pickle finds it.
        found = self._namesake()
        if found is self and not _is_sent_by_value(self.__module__, sys._getframe(1)):
            return str(self.__qualname__)
        restore, (target, *rest) = cast("Any", super().__reduce_ex__(protocol))
        if type(self) is not TranslatedFunction:
            return restore, (target, *rest)
        if found is not self and type(found) is TranslatedFunction and found._sot_target is target:
            options = self._sot_options
            if options.on_top_of(found._sot_options).key() == options.key():
                target = found
        own = {
            name: value
            for name, value in dict.items(self.__dict__)
            if name not in _PRIVATE
            and name != self._sot_trail
            and (name not in _NAMES or value != getattr(target, name))
        }
        return restore, (target, *rest), (None, own) if own else None


def _is_sent_by_value(module: str, pickler: types.FrameType) -> bool:
    """Tell whether a pickler sends the module's functions by value. Many projects vendor these."""
    kinds = type(pickler.f_locals.get("self")).__mro__
    if any(kind.__module__.endswith("dill._dill") for kind in kinds):
        return module == "__main__"
    registered = pickler.f_globals.get("list_registry_pickle_by_value")
    return registered is not None and any(
        f"{module}.".startswith(f"{name}.") for name in ("__main__", *registered())
    )


def _shared(name: str) -> property:
    """Make an attribute that decides what a call does, and so is the target's in writing too."""
    getter = operator.attrgetter(f"_sot_target.{name}")
    return property(getter, lambda self, value: setattr(self._sot_target, name, value))


def _bind(self: Routine, instance: object, owner: type | None = None) -> Any:
    return self if instance is None else types.MethodType(self, instance)


def call_or_inline(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A `__call__` for what Dynamo does not take for a function, and so looks into."""
    if _tracers.is_dynamo_reading():
        return self._torchdynamo_inline(*args, **kwargs)
    return _core.Translated.__call__(self, *args, **kwargs)


class TranslatedFunction(Routine):
    """A translated Python function, which passes for one."""

    __code__ = _shared("__code__")
    __defaults__ = _shared("__defaults__")
    __kwdefaults__ = _shared("__kwdefaults__")
    __get__ = _bind

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # A pickler that took it for a function would build a plain one from its parts.
        asker = None if psdb.in_sot() else sys._getframe().f_back
        is_pickler = asker is not None and asker.f_code.co_name == "reducer_override"
        return type(self) if is_pickler else types.FunctionType

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Unbound(TranslatedFunction):
    """The function of a translated method."""

    # accelerate follows `__wrapped__` to its end, and installs what it finds as `forward`.
    _sot_trail = "_sot_inherited"


class Builtin(Routine):
    """A translated function of C code."""

    __call__ = call_or_inline


class Descriptor(Builtin):
    """Another translated callable that binds as a function does, such as one under `lru_cache`."""

    __get__ = _bind


class TranslatedBoundMethod(Routine):
    """A translated bound method, which passes for one.

    A real one would come out of a pickle untranslated, and share its cache with its deep copies.
    """

    __call__ = call_or_inline
    __class__ = property(lambda self: types.MethodType)

    def __new__(cls, *args: Any) -> Any:
        # `weakref.WeakMethod` and others bind again by calling the type.
        return types.MethodType(*args) if len(args) == 2 else super().__new__(cls, *args)

    @functools.cached_property
    def __func__(self) -> Routine:
        """The same translation, unbound. PyTorch's schedulers call a `step` through this."""
        function, options = self._sot_target.__func__, self._sot_options
        kind = Unbound if type(function) is types.FunctionType else Descriptor
        return kind(function, options, self._sot_cache, checker(self._sot_target, options, 1))

    def __eq__(self, other: object) -> bool:
        if type(other) is not TranslatedBoundMethod:
            return NotImplemented
        return self._sot_cache is other._sot_cache and self._sot_target == other._sot_target

    def __hash__(self) -> int:
        return hash(self._sot_target)


def checker(target: Callable[..., Any], options: Options, offset: int = 0) -> Checker | None:
    """Return what checks `input_spec`, if there is one. Calls have `offset` more arguments."""
    return None if options.input_spec is None else make_checker(target, options.input_spec, offset)


def cache_of(target: Any, options: Options) -> _core.Cache:
    """Return the cache that belongs to a callable and its options."""
    owner, key = target, options.key()
    if type(target) is types.MethodType:
        owner = target.__self__ if _owners.can_own(target.__self__) else target.__func__
        key = key, id(target.__func__)
        # A twin's `__dict__` is the original's too, and so cannot be replaced.
        owner = getattr(type(owner), "_sot_family", owner)
    elif type(target) is not types.FunctionType and not _owners.can_own(target):
        owner, key = type(target).__call__, (key, id(type(target)))
    if type(owner) is types.FunctionType:
        return _owners.of_function(owner, key, options.new_cache)
    if _owners.can_own(owner):
        return _owners.of_object(owner, key, options.new_cache)
    return options.new_cache()
