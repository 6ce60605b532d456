"""Questions about the engine's segments, and the one evaluator of their sizes and operands."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from sot._core import Condition, Dim, Operand, Region, Segment, Step, ValueCheck
from sot._places import Place, innermost_own

Size = int | Dim
#: Where replay keeps a value: the number of a register, or a symbol.
Slot = int | Dim


class Evaluator:
    """Computes on real values. Exporters override how each thing is made."""

    #: The operations of sizes and conditions.
    operations: ClassVar[dict[str, Callable[[Any, Any], Any]]] = {
        **{name: getattr(operator, name) for name in ("add", "mul", "mod", "eq", "ne", "ge")},
        "div": operator.floordiv,
        "min": min,
        "max": max,
    }

    def __init__(self, slots: dict[Slot, Any]) -> None:
        self.slots = slots

    def constant(self, value: Any) -> Any:
        return value

    def sequence(self, cls: type, items: Any) -> Any:
        """Make a framework's own kind of tuple or list."""
        return cls(items)

    def combine(self, name: str, left: Any, right: Any) -> Any:
        return self.operations[name](left, right)

    def compute(self, size: Size | Condition) -> Any:
        return size if isinstance(size, int) else size.fold(self.slots, self.combine)

    def operand(self, operand: Operand) -> Any:
        kind, value = operand.kind, operand.value
        if kind == "constant":
            return self.constant(value)
        if kind == "register":
            return self.slots[value]
        if kind == "size":
            return self.compute(value)
        items = [self.operand(item) for item in operand.items or ()]
        if kind == "slice":
            return slice(*items)
        built = tuple(items) if kind == "tuple" else items
        return built if value is None else self.sequence(value, built)

    def arguments(self, step: Step) -> tuple[list[Any], dict[str, Any]]:
        return split(step, [self.operand(argument) for argument in step.arguments])


def split(step: Step, values: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    """Divide the values of a step's arguments into the positional ones and the keywords."""
    keywords = step.keywords
    count = len(values) - len(keywords)
    return values[:count], dict(zip(keywords, values[count:], strict=True))


def evaluate(sizes: list[Size], symbols: dict[Slot, Any]) -> tuple[int, ...]:
    return tuple(map(Evaluator(symbols).compute, sizes))


def symbols_in(sizes: list[Size]) -> list[Dim]:
    return [symbol for size in sizes if isinstance(size, Dim) for symbol in size.symbols]


def place_of(step: Step) -> Place:
    """Return the innermost line that is the user's, or else the innermost of all."""
    return innermost_own([Place.of(*frame) for frame in step.stack])


def returned_by(step: Step) -> list[int]:
    """List the register of each part of the result, which may be that of an argument."""
    leaves = step.result.leaves
    return [x.operand.value if x.operand.kind == "register" else x.target for x in leaves]


def pair_leaves(expected: ValueCheck, result: Any) -> Iterator[tuple[ValueCheck, Any]]:
    """Give each new tensor of a step's result with its check."""
    if (items := expected.items) is not None:
        for pair in zip(items, result, strict=True):
            yield from pair_leaves(*pair)
    elif expected.kind == "tensor":
        yield expected, result


def new_tensors(step: Step) -> list[int]:
    return [x.target for x in step.result.leaves if x.kind == "tensor" and x.target >= 0]


def tensors_of(segment: Segment, step: Step) -> list[int]:
    """List the registers of a step's tensor arguments."""
    return [slot for slot in step.reads if isinstance(slot, int) and slot in segment.layouts]


def crosses_frameworks(segment: Segment, step: Step) -> bool:
    """Tell whether a step gives a view of another framework's tensor, as `from_numpy` does."""
    owners = {segment.layouts[tensor].framework for tensor in tensors_of(segment, step)}
    return step.result.is_view and step.framework not in owners


def axes_bound_by(segment: Segment, slot: Slot) -> dict[Dim, int]:
    """Map the symbols that take their value from a tensor's sizes to its axes."""
    return segment.layouts[slot].bound_axes if slot in segment.layouts else {}


def shape_of(segment: Segment, slot: Slot) -> list[Size]:
    return segment.layouts[slot].shape if slot in segment.layouts else []


def ops_in(segment: Segment, region: Region) -> list[Step]:
    return [step for step in segment.steps[region.begin : region.end] if step.kind == "tensor"]


def running_regions(segment: Segment) -> list[Region]:
    """Leave out the regions that keep being refused, whose steps the framework runs."""
    return [region for region in segment.regions if region.begin not in segment.declined]


def native_ops(segment: Segment) -> dict[Step, Region]:
    return {step: region for region in running_regions(segment) for step in ops_in(segment, region)}


def made_by(segment: Segment, step: Step) -> list[Slot]:
    """List the slots that a step fills."""
    slots = [slot for leaf in step.result.leaves if (slot := leaf.slot) is not None]
    return slots + [symbol for slot in slots for symbol in axes_bound_by(segment, slot)]
