"""A translated module, or other callable object: a *twin* that shares the original's `__dict__`.

The twin's class is a subclass whose methods are translated. So the twin is a real instance, with
real bound methods and one identity, and the original stays as it is.
"""

from __future__ import annotations

import abc
import inspect
import itertools
import operator
import types
from typing import TYPE_CHECKING, Any, cast

from sot import _core, _owners, _tracers, psdb
from sot._wrapper.base import Options, Wrapper, allow_safe_loading
from sot._wrapper.functions import TranslatedBoundMethod, TranslatedFunction, Unbound, checker

#: The methods that `input_spec` describes.
_ENTRIES = ("__call__", "forward")
_FRAMEWORK_CLASSES = ("torch.nn.", "torch.jit.", "torch.fx.", "torch._", "paddle.nn.")
#: What is read from a class's own attributes, and so is not inherited.
_LOOKS = ("__doc__", "__annotations__", "__firstlineno__", "__orig_bases__")
#: A method may be decorated already.
_FUNCTIONS = (types.FunctionType, TranslatedFunction)

_numbers = itertools.count(1)


class Family:
    """The options of one translated object, and the caches of its methods."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.number = next(_numbers)
        self.caches: dict[str, _core.Cache] = {}


class TranslatedMethod(Unbound):
    """A method in the class of a twin."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        base = self._sot_class
        if instance is None:
            current = getattr(base, self._sot_name)
            return self if current is self._sot_target else current
        if not issubclass(type(instance), Twin):
            return types.MethodType(self, instance)
        if (
            type(_original_of(instance)) is base
            and getattr(base, self._sot_name) is self._sot_target
        ):
            return types.MethodType(self, instance)
        return _bind_anew(instance, self._sot_name)


def _original_of(twin: Twin) -> object:
    """Return the original. A twin made by `object.__new__` gets one here."""
    slot = vars(Twin)["_sot_target"]
    try:
        return slot.__get__(twin)
    except AttributeError:
        original: object = object.__new__(twin._sot_base)
        object.__setattr__(original, "__dict__", vars(twin))
        slot.__set__(twin, original)
        return original


def _bind_anew(twin: Twin, name: str) -> Any:
    """Follow a class that has been patched meanwhile, or an original that has left it."""
    base = type(twin._sot_target)
    current = inspect.getattr_static(base, name)
    # FX patches `Module.__call__` while it traces, and puts it back.
    is_lasting = type(current) in _FUNCTIONS and not _tracers.is_tracing()
    if is_lasting or base is not twin._sot_base:
        _set_type(twin, _subclass(base, twin._sot_family))
    if is_lasting:
        return types.MethodType(vars(type(twin)).get(name, current), twin)
    bind = getattr(type(current), "__get__", None)
    return current if bind is None else bind(current, twin, base)


def _get_forwarded(twin: Twin, name: str) -> Any:
    """Translate a method that a class takes from an object inside, as PEFT's models do."""
    value = cast("Any", twin._sot_base).__getattr__(twin, name)
    if type(value) is not types.MethodType or _tracers.is_dynamo_reading() or psdb.in_sot():
        return value
    if translated_methods(type(value.__self__)).get(name) is not value.__func__:
        return value
    family = twin._sot_family
    options = family.options._replace(input_spec=None, strict=False)
    if name not in family.caches:
        family.caches[name] = options.new_cache(family.number)
    return TranslatedBoundMethod(value, options, family.caches[name], None)


def _change_class(twin: Twin, kind: type) -> None:
    """Do `twin.__class__ = kind`, as lazy modules and parametrizations do, to both."""
    _set_type(twin._sot_target, kind)
    _set_type(twin, _subclass(kind, twin._sot_family))


_set_type = vars(object)["__class__"].__set__


class Twin(Wrapper):
    """The first base of a twin's class."""

    __slots__ = ("_sot_target",)

    if TYPE_CHECKING:
        _sot_base = cast("type", None)
        _sot_family = cast("Family", None)

    # Code that keys on `self.__class__`, or makes more of it, means the original's.
    __class__ = property(operator.attrgetter("_sot_base"), _change_class)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        base: Any = cls._sot_base
        if base.__new__ is object.__new__:
            return _share(cls, object.__new__(base))
        original = base.__new__(base, *args, **kwargs)
        return _share(cls, original) if type(original) is base else original

    def __init_subclass__(cls) -> None:
        """Keep the hooks of the original's bases, which may register a class, from running."""


del Twin.__slots__, Wrapper.__slots__  # Libraries take these for a sign of how the state is kept.


def _share(kind: type[Twin], original: object) -> Twin:
    twin = object.__new__(kind)
    vars(Twin)["_sot_target"].__set__(twin, original)
    object.__setattr__(twin, "__dict__", vars(original))
    return twin


def _is_of_framework(definition: Any) -> bool:
    return str(definition.__module__).startswith(_FRAMEWORK_CLASSES)


def translated_methods(base: type) -> dict[str, types.FunctionType]:
    """Find the methods to translate. A framework's own, such as `to`, only keep its books."""
    methods: dict[str, Any] = {}
    housekeeping: set[str] = set()
    for owner in reversed(base.__mro__):
        methods.update(vars(owner))
        if _is_of_framework(owner):
            housekeeping.update(vars(owner))
    lazy = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    return {
        name: method
        for name, method in methods.items()
        if type(method) in _FUNCTIONS
        and (
            name in _ENTRIES
            or not (
                name.startswith("__") or name in housekeeping or method.__code__.co_flags & lazy
            )
        )
    }


def _subclass(base: type, family: Family) -> type[Twin]:
    namespace = {name: vars(base)[name] for name in _LOOKS if name in vars(base)}
    namespace.update(__module__=base.__module__, __qualname__=base.__qualname__)
    namespace.update(_sot_base=base, _sot_family=family, _sot_options=family.options)
    namespace["__slotnames__"] = []  # `__getstate__` must not see the slot.
    if hasattr(base, "__del__"):
        namespace["__del__"] = lambda self: None  # The original's runs, after this.
    if any(owner.__module__ == "torch.fx.graph_module" for owner in base.__mro__):
        # It writes `forward` and `__call__` into `type(self)`, which must be the original's.
        namespace["recompile"] = lambda self: self._sot_target.recompile()
    lookup = getattr(base, "__getattr__", None)
    if type(lookup) is types.FunctionType and not _is_of_framework(lookup):
        namespace["__getattr__"] = _get_forwarded

    methods = translated_methods(base)
    forward: Any = getattr(base, "forward", None)
    is_module = callable(forward) and "__call__" not in vars(base)
    described = forward if callable(forward) else base.__call__
    check = checker(types.MethodType(described, base), family.options, 1)
    for name, method in methods.items():
        is_entry = name in _ENTRIES
        options = family.options if is_entry else family.options._replace(input_spec=None)
        if name not in family.caches:
            known_as = inspect.unwrap(forward) if is_module and name == "__call__" else None
            family.caches[name] = options.new_cache(family.number, known_as)
        cache, is_lenient = family.caches[name], options.strict and not is_entry
        namespace[name] = TranslatedMethod(
            method, options, cache, check if is_entry else None, base, name, is_lenient
        )
    # A metaclass of the user's may register the class, too.
    root: Any = abc.ABCMeta if isinstance(base, abc.ABCMeta) else type
    return root.__new__(type(base), base.__name__, (Twin, base), namespace)  # type: ignore[no-any-return]


def can_have_twin(target: object) -> bool:
    """Tell whether `__dict__` holds all of an object's state, and its `__call__` is Python."""
    kind = type(target)
    return (
        _owners.can_own(target)
        and kind.__basicsize__ == _Plain.__basicsize__
        and not kind.__itemsize__
        and type(kind).__basicsize__ == type.__basicsize__
        and type(inspect.getattr_static(kind, "__call__")) in _FUNCTIONS
    )


class _Plain:
    """A class with the layout that twins need."""


def twin_of(target: object, options: Options) -> Twin:
    """Return the twin that belongs to an object and its options."""

    def make() -> Twin:
        allow_safe_loading()
        return _share(_subclass(type(target), Family(options)), target)

    return _owners.of_object(target, (Twin, id(type(target)), options.key()), make)
