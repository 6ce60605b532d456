"""The calls of a region, as `opcode/native/verification.cpp` describes them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from types import CodeType
from typing import Any, NamedTuple

from sot._verify.tensors import Tensor, write


@dataclasses.dataclass(frozen=True)
class Slot:
    """Stands for the tensor in a register."""

    register: int


def substitute(value: Any, replace: Callable[[int], Any]) -> Any:
    """Replace each slot in an argument, given its register."""
    if isinstance(value, Slot):
        return replace(value.register)
    if type(value) in (tuple, list):
        return type(value)(substitute(item, replace) for item in value)
    if isinstance(value, slice):
        return slice(*substitute((value.start, value.stop, value.step), replace))
    return value


def _leaves(result: Any) -> Iterator[Any]:
    if isinstance(result, tuple | list):
        for item in result:
            yield from _leaves(item)
    else:
        yield result


class Step(NamedTuple):
    """One call of the framework."""

    #: Its position in the segment, plus one.
    end: int
    function: Callable[..., Any]
    name: str
    #: The last ones belong to `keywords`.
    arguments: tuple[Any, ...]
    keywords: tuple[str, ...]
    #: For each leaf of the result, the register of a new tensor, or -1.
    targets: tuple[int, ...]
    #: The registers of the results that are views, of what it writes, and of what it uses last.
    views: tuple[int, ...]
    written: tuple[int, ...]
    releases: tuple[int, ...]
    #: With the innermost frame first.
    stack: list[tuple[CodeType, int]]
    #: How many operations of its lowering round, and the most terms that one of them combines.
    roundings: int
    terms: int
    #: Whether one of them is a function such as `exp`.
    transcendental: bool

    @property
    def reads(self) -> list[int]:
        """The registers of its tensor arguments."""
        registers: list[int] = []
        substitute(self.arguments, registers.append)
        return list(dict.fromkeys(registers))

    def call(self, tensors: Mapping[int, Tensor]) -> dict[int, Tensor]:
        """Return the new tensors, by register."""
        arguments = substitute(self.arguments, tensors.__getitem__)
        count = len(arguments) - len(self.keywords)
        keywords = dict(zip(self.keywords, arguments[count:], strict=True))
        leaves = _leaves(self.function(*arguments[:count], **keywords))
        made = {key: leaf for key, leaf in zip(self.targets, leaves, strict=True) if key >= 0}
        if self.name in ("empty", "empty_like"):
            # Any value is right, and native code gives zeros.
            for tensor in made.values():
                write(tensor, 0)
        return made


class Native(NamedTuple):
    """What one run of machine code gave."""

    #: By register. Those of a prefix include dense copies of views.
    outputs: dict[int, Tensor]
    #: The run and the saved tensors for `_core.run_backward`, and the registers of the inputs
    #: whose gradients that gives.
    backward: tuple[object, tuple[Tensor, ...], tuple[int, ...]] | None
