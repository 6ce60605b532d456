"""Turns lists of names into specs. Shared by the adapters."""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sot._frameworks.specs import Kind, OpSpec

Lower = Callable[..., Any]
Entry = tuple[Any, OpSpec]

TENSOR = OpSpec()
RANDOM = OpSpec(Kind.RANDOM)
STATE = OpSpec(Kind.STATE)
CONSTANT = OpSpec(Kind.CONSTANT)
QUERY = OpSpec(Kind.QUERY)
SHAPE = OpSpec(Kind.SHAPE)
NUMEL = OpSpec(Kind.NUMEL)
BREAK = OpSpec(Kind.BREAK)
LAYOUT = OpSpec(Kind.LAYOUT)

UNARY_OPERATORS = "neg pos abs invert"
ARITHMETIC_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
COMPARISON_OPERATORS = "lt le gt ge eq ne"

_NO_LOWERINGS: Mapping[str, Lower] = {}


def entries(
    owner: Any, names: str, spec: OpSpec = TENSOR, lowerings: Mapping[str, Lower] = _NO_LOWERINGS
) -> Iterator[Entry]:
    """Give `spec`, with its lowering if any, to each of the `names` that `owner` has."""
    for name in names.split():
        function = getattr(owner, name, None)
        if isinstance(function, property):
            function = function.fget
        elif type(function).__name__ == "instancemethod":
            # pybind11's metaclass hands out this wrapper, but instances bind what it wraps.
            function = function.__func__  # type: ignore[union-attr]
        if function is not None:
            lower = lowerings.get(name)
            yield function, spec if lower is None else spec._replace(lower=lower)


def decorated(names: str, prefix: str = "", suffix: str = "") -> str:
    """Add a prefix and a suffix to each of the `names`."""
    return " ".join(prefix + name + suffix for name in names.split())


def renamed(names: str) -> dict[str, str]:
    """Map each `name=other` to `other`, and each plain `name` to itself."""
    return {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in names.split()}


def argument(args: tuple[Any, ...], kwargs: Mapping[str, Any], position: int, name: str) -> Any:
    """Return a call's argument however it was passed, or None."""
    return args[position] if position < len(args) else kwargs.get(name)


def is_zero(value: Any) -> bool:
    return isinstance(value, int | float) and value == 0


def switched(position: int, name: str, on: OpSpec, off: OpSpec = TENSOR) -> OpSpec:
    """Return a spec that is `on` if the given argument is true, and `off` if false or absent."""

    def is_on(*args: Any, **kwargs: Any) -> bool:
        flag = argument(args, kwargs, position, name)
        # The truth of a tensor is data, so it counts as possibly true.
        return flag is not None and not is_zero(flag)

    return only_if(is_on, on, off)


def only_if(condition: Callable[..., bool], spec: OpSpec, otherwise: OpSpec = BREAK) -> OpSpec:
    """Return a spec that applies to the calls whose arguments meet `condition`."""

    def specialize(*args: Any, **kwargs: Any) -> OpSpec:
        return spec if condition(*args, **kwargs) else otherwise

    return spec._replace(specialize=specialize)


def unique(rows: list[Entry]) -> list[Entry]:
    """Keep the first spec of each callable: frameworks export one object under many names."""
    first: dict[int, Entry] = {}
    for entry in rows:
        first.setdefault(id(entry[0]), entry)
    return list(first.values())


def operator_entries(
    tensor: type | tuple[type, ...],
    mutable: type | tuple[type, ...],
    operands: tuple[type, ...],
    lowerings: Mapping[str, Lower],
) -> Iterator[Entry]:
    """Give specs to the functions of `operator`. `lowerings` is keyed by method name.

    Augmented assignment writes its left operand only if that is `mutable` and has the method.
    Anything but a tensor or one of `operands` could answer itself, as `list += array` does.
    """
    allowed = (tensor, *operands)

    def is_plain(left: Any, right: Any) -> bool:
        return isinstance(left, (tensor, int, float, complex)) and isinstance(right, allowed)

    def is_tensor(first: Any, *rest: Any) -> bool:
        return isinstance(first, tensor)

    def spec_of(name: str, writes: tuple[int, ...] = ()) -> OpSpec:
        return OpSpec(writes=writes, lower=lowerings.get(f"__{name}__"))

    def augmented(name: str) -> OpSpec:
        method, pure, writing = f"__i{name}__", spec_of(name), spec_of(f"i{name}", (0,))

        def specialize(left: Any, right: Any) -> OpSpec:
            if not is_plain(left, right):
                return BREAK
            return writing if isinstance(left, mutable) and hasattr(left, method) else pure

        return writing._replace(specialize=specialize)

    for name in UNARY_OPERATORS.split():
        yield getattr(operator, f"__{name}__"), spec_of(name)
    for name in f"{ARITHMETIC_OPERATORS} {COMPARISON_OPERATORS}".split():
        yield getattr(operator, f"__{name}__"), only_if(is_plain, spec_of(name))
    for name in ARITHMETIC_OPERATORS.split():
        yield getattr(operator, f"__i{name}__"), augmented(name)
    yield operator.getitem, only_if(is_tensor, spec_of("getitem"))
    yield operator.setitem, only_if(is_tensor, spec_of("setitem", (0,)))


def special_method_entries(cls: type, lowerings: Mapping[str, Lower]) -> Iterator[Entry]:
    """Give specs to the operator methods of `cls`, for code that calls them by name."""
    pure = f"{UNARY_OPERATORS} {ARITHMETIC_OPERATORS} {COMPARISON_OPERATORS} getitem"
    pure += " " + decorated(ARITHMETIC_OPERATORS, "r")
    yield from entries(cls, decorated(pure, "__", "__"), TENSOR, lowerings)
    writing = decorated(ARITHMETIC_OPERATORS, "__i", "__") + " __setitem__"
    yield from entries(cls, writing, OpSpec(writes=(0,)), lowerings)
