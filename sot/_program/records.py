"""A segment as the engine describes it. `opcode/export/snapshot.cpp` writes these records."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple

from sot._places import Place, innermost_own

#: An int, or a Python expression over the symbols `s0`, `s1`, ... and `div`, `mod`, `min`, `max`.
Size = int | str
#: A size, and whether it is the symbol's first use, which gives the symbol its value.
Extent = tuple[Size, bool]
#: `("constant", object)`, `("register", number)`, `("size", size)`, or `("tuple" | "list" |
#: "slice", items, cls)`, where a class that is not None is then called on the tuple or list.
Operand = tuple[Any, ...]
#: Where replay keeps a value: the number of a register, or the name of a symbol.
Slot = int | str

_FUNCTIONS = {"div": lambda a, b: a // b, "mod": lambda a, b: a % b, "min": min, "max": max}


@functools.lru_cache(maxsize=4096)
def _compiled(expression: str) -> CodeType:
    return compile(expression, "<size>", "eval")


def evaluate(size: Size, symbols: Mapping[Any, Any], **functions: Callable[..., Any]) -> Any:
    """Compute a size or a condition, on ints or on anything else that has their operators."""
    if isinstance(size, int):
        return size
    return eval(_compiled(size), _FUNCTIONS | functions, symbols)


def symbols_in(size: Size | None) -> list[str]:
    """Name the symbols of a size or a condition."""
    return re.findall(r"\bs\d+", size) if isinstance(size, str) else []


def slots_in(*operands: Operand) -> Iterator[Slot]:
    """Yield the registers and symbols that operands are made from."""
    for kind, content, *_ in operands:
        if kind == "register":
            yield content
        elif kind == "size":
            yield from symbols_in(content)
        elif kind != "constant":
            yield from slots_in(*content)


class Layout(NamedTuple):
    """What is known of a tensor."""

    framework: str
    cls: type
    dtype: str
    #: The element type and the device, as DLPack numbers them.
    code: int
    bits: int
    needs_gradient: bool
    device_type: int
    device_id: int
    sizes: list[Extent]
    strides: list[Extent]

    @property
    def shape(self) -> tuple[Size, ...]:
        return tuple(size for size, _ in self.sizes)


class Expectation(NamedTuple):
    """What the result of a guard or a step must be like."""

    #: "identical", "equal" or "type", of `operand`; "integer", "tensor", "sequence" or "other".
    kind: str
    #: The register that receives the value, or -1.
    target: int
    operand: Operand
    extent: Extent | None
    items: list[Expectation] | None
    is_view: bool

    @classmethod
    def of(cls, raw: tuple[Any, ...]) -> Expectation:
        flat = cls(*raw)
        return flat if flat.items is None else flat._replace(items=list(map(cls.of, flat.items)))

    def leaves(self) -> Iterator[Expectation]:
        if self.items is None:
            yield self
        for item in self.items or ():
            yield from item.leaves()

    @property
    def slot(self) -> Slot | None:
        """Where the value goes, if it is kept."""
        if self.extent and self.extent[1]:
            return self.extent[0]
        return self.target if self.target >= 0 else None


class Guard(NamedTuple):
    """One read of the heap."""

    read: str
    holder: Operand
    key: Any
    argument: Operand
    expected: Expectation


class Step(NamedTuple):
    """One call of the program, or a check on its symbols."""

    #: "tensor", "state" (a switch of mode), "host" (it gives a Python scalar) or "check".
    kind: str
    framework: str | None
    function: Any
    name: str
    lower: Callable[..., Any] | None
    arguments: list[Operand]
    #: The names of the last arguments.
    keywords: tuple[str, ...]
    result: Expectation
    condition: str | None = None
    written: tuple[int, ...] = ()
    writes_history: bool = False
    draws: bool = False
    #: Its frames with their lines, innermost first.
    stack: Sequence[tuple[CodeType, int]] = ()

    @classmethod
    def of(cls, raw: tuple[Any, ...]) -> Step:
        step = cls(*raw)._replace(result=Expectation.of(raw[7]))
        # The engine names only the kinds of callable that it knows, which Cython's are not.
        name = getattr(step.function, "__qualname__", None) if " " in step.name else None
        return step._replace(name=name) if name else step

    @property
    def place(self) -> Place:
        """The innermost line that is the user's, or else the innermost of all."""
        return innermost_own([Place.of(*frame) for frame in self.stack])

    def reads(self) -> list[Slot]:
        """List the slots that the step needs, apart from those in its tensors' sizes."""
        slots = [*slots_in(*self.arguments), *symbols_in(self.condition)]
        for leaf in self.result.leaves():
            if leaf.extent and not leaf.extent[1]:
                slots += symbols_in(leaf.extent[0])
        return list(dict.fromkeys(slots))

    def returned(self) -> list[int]:
        """List the register of each part of the result, which may be that of an argument."""
        return [
            leaf.operand[1] if leaf.operand[0] == "register" else leaf.target
            for leaf in self.result.leaves()
        ]

    def split(self, values: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Divide the values of the arguments into the positional ones and the keywords."""
        count = len(values) - len(self.keywords)
        return values[:count], dict(zip(self.keywords, values[count:], strict=True))


class Region(NamedTuple):
    """A run of steps that machine code replaces."""

    begin: int
    end: int
    #: The kernel's id and the bytes that it moves.
    launches: list[tuple[int, int]]
    graphs: list[str]


class Segment(NamedTuple):
    """The whole snapshot."""

    #: It starts at instruction `position` of `code`.
    code: CodeType
    position: int
    text: str
    guards: list[Guard]
    steps: list[Step]
    #: What each exit needs. The last is the ordinary one.
    exits: list[list[Operand]]
    #: These two go by register.
    layouts: dict[int, Layout]
    last_use: list[int]
    #: The tensors whose sizes Python has looked at.
    measured: list[int]
    #: At their latest values.
    symbols: dict[str, int]
    regions: list[Region]

    @classmethod
    def of(cls, snapshot: tuple[Any, ...]) -> Segment:
        raw: Any = cls(*snapshot)
        guards = [Guard(*guard)._replace(expected=Expectation.of(guard[4])) for guard in raw.guards]
        segment: Segment = raw._replace(
            guards=guards,
            steps=list(map(Step.of, raw.steps)),
            layouts={index: Layout(*layout) for index, layout in enumerate(raw.layouts) if layout},
            symbols={f"s{number}": value for number, value in enumerate(raw.symbols)},
            regions=[Region(*region) for region in raw.regions],
        )
        return segment

    def axes_bound_by(self, register: int) -> dict[str, int]:
        """Map the symbols that take their value from a tensor's sizes to its axes."""
        sizes = self.layouts[register].sizes if register in self.layouts else []
        return {str(size): axis for axis, (size, binds) in enumerate(sizes) if binds}

    def symbols_of(self, register: int) -> list[str]:
        """Name the symbols in a tensor's sizes."""
        sizes = self.layouts[register].shape if register in self.layouts else ()
        return [symbol for size in sizes for symbol in symbols_in(size)]

    def tensors_of(self, step: Step) -> list[int]:
        """List the registers of a step's tensor arguments."""
        return [slot for slot in step.reads() if isinstance(slot, int) and slot in self.layouts]

    def has_symbols(self, step: Step) -> bool:
        """Tell whether a step's arguments have an int, a size or a stride that changes."""
        layouts = [self.layouts[tensor] for tensor in self.tensors_of(step)]
        sizes = [size for layout in layouts for size, _ in layout.sizes + layout.strides]
        return any(isinstance(size, str) for size in sizes + step.reads())

    def made_by(self, step: Step) -> list[Slot]:
        """List the slots that a step fills."""
        slots = [leaf.slot for leaf in step.result.leaves() if leaf.slot is not None]
        tensors = [slot for slot in slots if isinstance(slot, int)]
        return slots + [symbol for tensor in tensors for symbol in self.axes_bound_by(tensor)]
