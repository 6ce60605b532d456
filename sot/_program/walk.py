"""Runs a body's steps, on real values or on whatever an exporter has in their place."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from sot._core import Dim, Step, ValueCheck
from sot._program.body import Body, squeezes
from sot._program.segments import Evaluator, Slot, axes_bound_by, place_of, tensors_of


def describe(step: Step) -> str:
    """Name a step and its line."""
    place = f" at {place_of(step)}" if step.stack else ""
    return f"`{step.condition or step.name}`{place}"


class Walker(Evaluator):
    """As it stands, this makes the real calls. Exporters override how each thing is done."""

    def __init__(self, body: Body) -> None:
        super().__init__({})
        self.body, self.layouts = body, body.segment.layouts

    def call(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return step.function(*args, **kwargs)

    def size_of(self, tensor: Any, axis: int) -> Any:
        return tensor.shape[axis]

    def length_of(self, sequence: Any) -> Any:
        return len(sequence)

    def require(self, condition: Any, message: str) -> None:
        if not condition:
            raise AssertionError(message)

    def require_shape(self, tensor: Any, sizes: tuple[Any, ...], message: str) -> None:
        self.require(tuple(tensor.shape) == sizes, message)

    def require_same(self, result: Any, argument: Any, message: str) -> None:
        self.require(result is argument, message)

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """Take a value for each of the body's inputs, and return its outputs."""
        self.enter(inputs)
        last_use = {slot: step for step in self.body.steps for slot in step.reads}
        for step in self.body.steps:
            self.perform(step)
            for slot in step.reads:
                if last_use[slot] is step and slot in self.layouts and not self._outlives(slot):
                    del self.slots[slot]
        return [self.slots[slot] for slot in self.body.outputs]

    def _outlives(self, slot: Slot) -> bool:
        return slot in self.body.outputs or slot in self.body.written

    def enter(self, inputs: Sequence[Any]) -> None:
        self.slots.update(zip(self.body.inputs, inputs, strict=True))
        for symbol, (register, axis) in self.body.sizes.items():
            self.slots[symbol] = self.size_of(self.slots[register], axis)
        for slot in self.body.inputs:
            if isinstance(slot, int) and slot in self.body.checked:
                self.check_sizes(slot, "an input")

    def perform(self, step: Step) -> None:
        if step.condition:
            self.require(self.compute(step.condition), f"the program assumes {step.condition}")
        else:
            self._bind(step, step.result, self.call(step, *self.arguments(step)))

    def check_sizes(self, register: int, subject: str) -> None:
        tensor, layout = self.slots[register], self.layouts[register]
        free = {axis for symbol, axis in layout.bound_axes.items() if symbol not in self.slots}
        sizes = tuple(
            self.size_of(tensor, axis) if axis in free else self.compute(size)
            for axis, size in enumerate(layout.shape)
        )
        shown = ", ".join(map(str, layout.shape))
        self.require_shape(tensor, sizes, f"{subject} must have the sizes [{shown}]")

    def _bind(self, step: Step, expected: ValueCheck, result: Any) -> None:
        if expected.items is not None:
            # The length of a named tuple never changes, unlike that of what `split` returns.
            if expected.operand.value in (tuple, list):
                message = f"{describe(step)} must give {len(expected.items)} results"
                self.require(self.length_of(result) == len(expected.items), message)
            for position, item in enumerate(expected.items):
                self._bind(step, item, result[position])
        elif expected.slot is not None:
            self.slots[expected.slot] = result
            if expected.kind == "tensor":
                self._bind_sizes(step, expected.target)
        elif expected.kind == "identical":
            self._bind_argument(step, expected.operand.value, result)
        elif step.kind == "host":
            wanted = expected.operand.value if expected.size is None else expected.size
            value = self.constant(wanted) if expected.size is None else self.compute(wanted)
            self.require(result == value, f"{describe(step)} must give {wanted}")

    def _bind_argument(self, step: Step, register: int, result: Any) -> None:
        """Take a result that was the argument itself."""
        if register in step.written:
            # Later steps then depend on this one in an exported graph too.
            self.slots[register] = result
        elif squeezes(step) or self._has_symbols(step):
            # For other sizes or strides it may have something to do.
            message = f"{describe(step)} must return its argument"
            self.require_same(result, self.slots[register], message)

    def _has_symbols(self, step: Step) -> bool:
        """Tell whether a step's arguments have an int, a size or a stride that changes."""
        layouts = [self.layouts[tensor] for tensor in tensors_of(self.body.segment, step)]
        sizes = [size for layout in layouts for size in layout.shape + layout.strides]
        return any(isinstance(size, Dim) for size in sizes + step.reads)

    def _bind_sizes(self, step: Step, register: int) -> None:
        for symbol, axis in axes_bound_by(self.body.segment, register).items():
            if symbol in self.body.used:
                self.slots[symbol] = self.size_of(self.slots[register], axis)
        if register in self.body.checked:
            self.check_sizes(register, f"the result of {describe(step)}")


_BLOCKS = [("autocast_increment_nesting", "autocast_decrement_nesting"), ("__enter__", "__exit__")]


def refuse_open_blocks(body: Body) -> None:
    """Turn away a program that would leave autocast or inference mode other than it found it."""
    for opening, closing in _BLOCKS:
        entries = [step for step in body.steps if step.name == opening]
        exits = [step for step in body.steps if step.name == closing]
        if len(entries) != len(exits):
            raise NotImplementedError(
                f"cannot export {describe((entries + exits)[-1])}: a graph break divides its block"
            )


@contextlib.contextmanager
def keeping_gradient_modes(body: Body) -> Iterator[None]:
    """Restore what a program switches: it ends in the mode of its recording, not the caller's."""
    with contextlib.ExitStack() as stack:
        for name in {step.framework for step in body.steps if step.kind == "state"}:
            module = sys.modules[str(name)]
            stack.callback(module.set_grad_enabled, module.is_grad_enabled())
        yield
