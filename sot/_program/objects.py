"""What `sot.explain(g).programs` holds, and what a callable backend is given."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

from sot import _core
from sot._places import Place
from sot._program import body as bodies
from sot._program.records import Layout, Segment, Size, Slot, Step, evaluate, slots_in
from sot._program.sources import Sources
from sot._wrapper import caches_of

#: DLPack's small float types, by their codes. The engine has no names for them.
_SMALL_FLOATS = {
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
    17: "float4_e2m1fn",
}


class Value:
    """A tensor of a program, or a Python object that changes from call to call, such as an int."""

    def __init__(self, program: Program, slot: Slot) -> None:
        segment = program._body.segment
        self._slot, self._sources = slot, program._sources
        self._layout: Layout | None = segment.layouts.get(slot) if isinstance(slot, int) else None
        #: Sizes that change are expressions, such as "s0*2".
        self.symbolic_shape: tuple[Size, ...] = self._layout.shape if self._layout else ()
        #: At the symbols' latest values.
        self.shape: tuple[int, ...] = tuple(
            evaluate(size, segment.symbols) for size in self.symbolic_shape
        )
        #: Such as "float32". For what is no tensor, the name of its class.
        self.dtype: str = (
            _SMALL_FLOATS.get(self._layout.code, self._layout.dtype)
            if self._layout
            else program._class_of(slot).__name__
        )
        #: The tensor itself, for an input that the module, a global or a closure holds.
        self.weight: Any = self._sources.weight(slot) if isinstance(slot, int) else None

    @functools.cached_property
    def name(self) -> str:
        """The way to an input, such as `self.fc.weight`; otherwise as in the program's text."""
        return self._sources.name(self._slot)

    def __repr__(self) -> str:
        sizes = f"[{', '.join(map(str, self.symbolic_shape))}]" if self._layout else ""
        return f"{self.name}: {self.dtype}{sizes}"


class Op:
    """One call of a framework."""

    def __init__(self, program: Program, step: Step, native: bool) -> None:
        self._step = step
        self.name: str = step.name.rpartition(".")[2]
        self.place: Place = step.place
        #: Whether it is part of native kernels.
        self.native: bool = native
        #: Its tensors, each once. Those that it writes in place are among the outputs too.
        self.inputs: tuple[Value, ...] = program._tensors(slots_in(*step.arguments))
        self.outputs: tuple[Value, ...] = program._tensors([*step.returned(), *step.written])

    def __repr__(self) -> str:
        inputs = ", ".join(value.name for value in self.inputs)
        return f"<{', '.join(map(repr, self.outputs))} = {self.name}({inputs}) at {self.place}>"


class Kernel:
    """One launch of machine code."""

    def __init__(self, ops: tuple[Op, ...], size: int) -> None:
        #: The ops that were compiled together, into this kernel and perhaps others.
        self.ops = ops
        self._bytes = size

    def __repr__(self) -> str:
        return f"<kernel of {len(self.ops)} ops at {self.ops[0].place}>"


class Program:
    """A static program: the tensor calls between two graph breaks. Its `str` lists them."""

    def __init__(self, body: bodies.Body, sources: Sources, whole: bool = True) -> None:
        self._body, self._sources, self._whole = body, sources, whole
        self._values: dict[Slot, Value] = {}
        segment = body.segment
        #: In the order of the function's arguments, and then in that of their use.
        self.inputs: tuple[Value, ...] = tuple(map(self._value, body.inputs))
        #: What it makes for the code after it, in the order in which that is returned.
        self.outputs: tuple[Value, ...] = tuple(map(self._value, body.outputs))

        fused = [segment.steps[region.begin : region.end] for region in segment.regions]
        native = {id(step) for steps in fused for step in steps}
        ops = {id(s): Op(self, s, id(s) in native) for s in body.steps if s.kind == "tensor"}
        self.ops: tuple[Op, ...] = tuple(ops.values())
        kernels = []
        for region, steps in zip(segment.regions, fused, strict=True):
            members = tuple(ops[id(step)] for step in steps if id(step) in ops)
            kernels += [Kernel(members, size) for _, size in region.launches]
        #: In the order of their launches.
        self.kernels: tuple[Kernel, ...] = tuple(kernels)
        #: The inputs, and then the results of the ops.
        self.values: tuple[Value, ...] = tuple(
            dict.fromkeys(
                [*self.inputs, *(v for op in self.ops for v in op.outputs), *self.outputs]
            )
        )
        self._place = self.ops[0].place

    @classmethod
    def _of(cls, snapshot: tuple[Any, ...], function: Callable[..., Any] | None = None) -> Program:
        """Read the engine's snapshot. The weights are those of `function`, which was translated."""
        segment = Segment.of(snapshot)
        sources = Sources(segment, function)
        return cls(bodies.whole(segment, sources), sources)

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        """Make the recorded calls. Takes the inputs that are no weights; returns the outputs."""
        from sot._program import walk

        names = [value.name for value in self._arguments()]
        if len(inputs) != len(names):
            raise TypeError(f"the program takes the inputs {names}, but {len(inputs)} were given")
        walk.refuse_open_blocks(self._body)
        given = iter(inputs)
        values = [next(given) if value.weight is None else value.weight for value in self.inputs]
        with walk.keeping_gradient_modes(self._body):
            return tuple(walk.Walker(self._body).run(values))

    def to_fx(self) -> Any:
        """Return a `torch.fx.GraphModule` that is called as the program is.

        Raises NotImplementedError, naming the op, for what cannot be exported.
        """
        from sot._program.fx import to_fx

        return to_fx(self)

    def to_paddle(self) -> Any:
        """Return a `paddle.pir.Program`, which is fed the inputs that are no weights by name.

        It fetches the outputs, and then the new values of the inputs that are written in place.
        Raises NotImplementedError, naming the op, for what cannot be exported.
        """
        from sot._program.pir import to_paddle

        return to_paddle(self)

    def _arguments(self) -> list[Value]:
        return [value for value in self.inputs if value.weight is None]

    def _value(self, slot: Slot) -> Value:
        if slot not in self._values:
            self._values[slot] = Value(self, slot)
        return self._values[slot]

    def _tensors(self, slots: Iterable[Slot]) -> tuple[Value, ...]:
        layouts = self._body.segment.layouts
        return tuple(self._value(slot) for slot in dict.fromkeys(slots) if slot in layouts)

    def _class_of(self, slot: Slot) -> type:
        if isinstance(slot, str):
            return int
        guard = self._sources.guard_of(slot)
        results = [guard.expected] if guard else [step.result for step in self._body.segment.steps]
        expected = next(result for result in results if result.slot == slot)
        found = expected.operand[1]
        return found if expected.kind == "type" else type(found)

    def _heading(self) -> str:
        guards = len(self._body.segment.guards)
        return f"program at {self._place}: {len(self.ops)} ops, {guards} guards"

    def __repr__(self) -> str:
        return f"<{self._heading()}>"

    def __str__(self) -> str:
        lines = [f"input {value!r}" for value in self.inputs] + [repr(op)[1:-1] for op in self.ops]
        text = self._body.segment.text.rstrip() if self._whole else "\n".join(lines)
        return f"{self._heading()}\n{textwrap.indent(text, '  ')}"


def programs_of(function: Callable[..., Any]) -> list[Program]:
    """Return the programs that a translated function has recorded, compiling any that are new."""
    return [
        Program._of(snapshot, target)
        for cache, target in caches_of(function)
        for snapshot in _core.programs(cache)
    ]
