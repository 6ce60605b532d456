"""Names for recorded callables, constants and values."""

import functools
import inspect
import keyword
import operator
import re
import sys
from typing import Any

from sot._core import Layout, Step

#: Where to look, best first. Only those that have been imported count.
_NAMESPACES = """
    operator builtins math numpy numpy.linalg numpy.fft numpy.random torch torch.nn.functional
    torch.linalg torch.fft torch.special torch._C._nn torch._C torch._C._VariableFunctions
    paddle paddle.nn.functional paddle._C_ops paddle.base.core
"""

_SIGNS = """
    add + sub - mul * truediv / floordiv // mod % pow ** matmul @ and & or | xor ^ lshift <<
    rshift >> lt < le <= gt > ge >= eq == ne !=
"""
#: The binary operators that write nothing, with their signs.
OPERATORS = {
    getattr(operator, f"__{name}__"): sign for name, sign in re.findall(r"(\w+) (\S+)", _SIGNS)
}


@functools.cache
def _members(path: str) -> dict[int, tuple[str, Any]]:
    root, *parts = path.split(".")
    owner = functools.reduce(getattr, parts, sys.modules[root])
    # Asking a module for every name would import its lazy parts, and warn of old ones.
    found = vars(owner) if inspect.ismodule(owner) else dict(inspect.getmembers(owner))
    ordered = sorted(found.items(), key=lambda item: item[0] == getattr(item[1], "__name__", ""))
    return {id(value): (name, value) for name, value in ordered}


def path_of(value: Any) -> str | None:
    """Return the dotted name of a module's member, such as "torch.linalg.solve"."""
    for path in _NAMESPACES.split():
        if path.partition(".")[0] in sys.modules and id(value) in _members(path):
            return f"{path}.{_members(path)[id(value)][0]}"
    module = str(getattr(value, "__module__", None))
    *classes, name = str(getattr(value, "__qualname__", "")).split(".")
    owner = sys.modules.get(module)
    for part in classes:
        owner = getattr(owner, part, None)
    if getattr(owner, name, None) is not value:
        return None
    return f"{path_of(owner) if classes else module}.{name}"


@functools.cache
def _class_members(cls: type) -> dict[int, tuple[str, bool]]:
    members = {}
    for base in reversed(cls.__mro__):
        for name, member in vars(base).items():
            is_property = isinstance(member, property)
            members[id(member.fget if is_property else member)] = name, is_property
    return members


def member_of(step: Step, layouts: dict[Any, Layout]) -> tuple[str, bool] | None:
    """Name the first argument's method or attribute that a step uses. True marks an attribute."""
    function, first = step.function, next(iter(step.arguments), None)
    receiver = layouts.get(first.value) if first and first.kind == "register" else None
    descriptor = getattr(function, "__self__", function)
    if inspect.isgetsetdescriptor(descriptor) or inspect.ismemberdescriptor(descriptor):
        return descriptor.__name__, True
    if inspect.ismethoddescriptor(function) and hasattr(function, "__objclass__"):
        return function.__name__, False
    if step.kind == "state" and function.__name__ in ("__enter__", "__exit__"):
        return function.__name__, False
    if receiver is None or path_of(function):
        return None
    return _class_members(receiver.cls).get(id(function))


def identifier(name: str, taken: set[str]) -> str:
    """Make a new variable's name from that of a value, and add it to `taken`."""
    word = re.sub(r"\W+", "_", name.replace("%", "v")).strip("_")
    word = word if word.isidentifier() else f"v{word}"
    while word in taken or keyword.iskeyword(word):
        word += "_"
    taken.add(word)
    return word
