"""Keeps translations with the function or object that they were made for.

A table outside the owner would never free one that its own translations refer to, as they do to a
function's globals. So they hang on the owner's `__dict__`, where the collector sees them. They are
not among its items, which `vars`, copies and pickles would show.
"""

import threading
import types
import weakref
from collections.abc import Callable, Hashable
from typing import Any, SupportsIndex, TypeVar, cast

from sot import _core

_T = TypeVar("_T")

#: For one owner. A loop may well bring new options each time, such as a fresh backend.
_MOST_KEPT = 64

_generation = 0


class _Attributes(dict[str, Any]):
    """An owner's `__dict__`."""

    __slots__ = ("kept",)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.kept: dict[Hashable, Any] = {}

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


#: What has been made for the objects that keep nothing yet, by their addresses.
_made: dict[int, dict[Hashable, weakref.ref[Any]]] = {}


def forget() -> None:
    """Make later wrappers start with empty caches. Those that exist keep theirs."""
    global _generation  # noqa: PLW0603
    _generation += 1


def _put(table: dict[Hashable, Any], key: Hashable, value: object) -> None:
    table[key] = value
    if len(table) > _MOST_KEPT:
        for oldest in list(table)[:1]:
            table.pop(oldest, None)


def _kept_by(owner: object, *sharers: object) -> dict[Hashable, Any] | None:
    if type(vars(owner)) is dict:
        _core.move_attributes([owner, *sharers], _Attributes())
    attributes = vars(owner)
    return attributes.kept if type(attributes) is _Attributes else None


def of_function(function: types.FunctionType, key: Hashable, make: Callable[[], _T]) -> _T:
    """Return what the function keeps under a key, which is made the first time."""
    kept, key = _kept_by(function), (_generation, key)
    if kept is None:
        return make()
    if (value := kept.get(key)) is None:
        _put(kept, key, value := make())
    return cast("_T", value)


def can_own(target: object) -> bool:
    """Tell whether an object has an ordinary `__dict__`, and can be watched."""
    kind = type(target)
    is_special = issubclass(kind, (type, types.ModuleType, threading.local))
    return bool(kind.__dictoffset__ and kind.__weakrefoffset__) and not is_special


def of_object(owner: object, key: Hashable, make: Callable[[], _T]) -> _T:
    """As `of_function`, but kept only once it has been dropped and asked for again.

    What is kept may refer to the owner, and a model in a cycle frees its weights late. Most are
    wrapped once, and are spared that.
    """
    key = (_generation, id(owner), key)
    if (value := getattr(vars(owner), "kept", {}).get(key)) is not None:
        return cast("_T", value)
    if (made := _made.get(id(owner))) is None:
        made = _made[id(owner)] = {}
        weakref.finalize(owner, _made.pop, id(owner), None)
    earlier = made.get(key)
    if earlier is not None and (value := earlier()) is not None:
        return cast("_T", value)
    _put(made, key, weakref.ref(value := make()))
    if earlier is not None:
        alive = [reference() for reference in list(made.values())]
        sharers = [one for one in alive if getattr(one, "__dict__", None) is vars(owner)]
        if (kept := _kept_by(owner, *sharers)) is not None:
            _put(kept, key, value)
    return value
