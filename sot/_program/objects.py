"""What `sot.explain(g).programs` holds, and what a callable backend is given."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from sot._core import Segment, Step
from sot._places import Place
from sot._program import body as bodies
from sot._program import walk
from sot._program.segments import Slot, native_ops, ops_in, place_of, returned_by, running_regions
from sot._program.values import Sources, Value

if TYPE_CHECKING:
    from pathlib import Path


class Op:
    """One call of a framework."""

    def __init__(self, program: Program, step: Step, native: bool, reason: str) -> None:
        self._step = step
        self.name: str = step.name.rpartition(".")[2]
        self.place: Place = place_of(step)
        #: Whether it is part of native kernels.
        self.native: bool = native
        #: Why it is not; otherwise empty.
        self.reason: str = reason
        #: Its tensors, each once. Those that it writes in place are among the outputs too.
        self.inputs: tuple[Value, ...] = program._tensors(step.reads)
        self.outputs: tuple[Value, ...] = program._tensors([*returned_by(step), *step.written])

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

    def __init__(self, body: bodies.Body, *, whole: bool = True) -> None:
        self._body, self._whole = body, whole
        #: The breaks, fallbacks and native loops of the function.
        self._divisions: Sequence[object] = ()
        self._values: dict[Slot, Value] = {}
        segment = body.segment
        #: In the order of the function's arguments, and then in that of their use.
        self.inputs: tuple[Value, ...] = tuple(map(self._value, body.inputs))
        #: What it makes for the code after it, in the order in which that is returned.
        self.outputs: tuple[Value, ...] = tuple(map(self._value, body.outputs))

        native = native_ops(segment)
        reasons = {segment.steps[position]: why for position, why in segment.declined.items()}
        ops = {
            step: Op(self, step, step in native, reasons.get(step, segment.unplanned))
            for step in body.steps
            if step.kind == "tensor"
        }
        self.ops: tuple[Op, ...] = tuple(ops.values())
        #: In the order of their launches.
        self.kernels: tuple[Kernel, ...] = tuple(
            Kernel(tuple(ops[step] for step in ops_in(segment, region)), size)
            for region in running_regions(segment)
            for size in region.traffic
        )
        made = (value for op in self.ops for value in op.outputs)
        #: The inputs, and then the results of the ops.
        self.values: tuple[Value, ...] = tuple(dict.fromkeys([*self.inputs, *made, *self.outputs]))
        self._place = self.ops[0].place

    @classmethod
    def _of(
        cls,
        segment: Segment,
        function: Callable[..., Any] | None = None,
        divisions: Sequence[object] = (),
    ) -> Program:
        """Take a whole segment. The weights are those of `function`, which was translated."""
        program = cls(bodies.whole(segment, Sources(segment, function)))
        program._divisions = divisions
        return program

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        """Make the recorded calls. Takes the inputs that are no weights; returns the outputs."""
        names = [value.name for value in self.inputs if value.weight is None]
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

        return to_fx(self._body, self.inputs, self.outputs)

    def to_paddle(self) -> Any:
        """Return a `paddle.pir.Program`, which is fed the inputs that are no weights by name.

        It fetches the outputs, and then the new values of the inputs that are written in place.
        Raises NotImplementedError, naming the op, for what cannot be exported.
        """
        from sot._program.pir import to_paddle

        return to_paddle(self._body, self.inputs)

    def to_onnx(self, path: str | os.PathLike[str]) -> Path:
        """Write an ONNX model with the weights in it, and return the file's absolute path.

        It is fed the inputs that are no weights by name. Raises NotImplementedError, naming the
        line, for a graph break or an op that cannot be exported; the file is then as it was.
        """
        from sot._program.onnx_model import to_onnx

        body = self._body
        if self._whole:
            self._refuse_part()
            body = bodies.with_guards(body)
        return to_onnx(body, self.inputs, self.outputs, path)

    def _refuse_part(self) -> None:
        """Turn away a program that does not do all that a call of its function does."""
        segment = self._body.segment
        is_callee = self._divisions and not self._body.sources.is_outermost()
        if segment.position > 0 or not segment.returns or is_callee:
            cut = f"a loop near {self.ops[-1].place} is cut; strict=True unrolls longer loops"
            cause = self._divisions[0] if self._divisions else cut
            raise NotImplementedError(f"cannot export a part of a function to ONNX: {cause}")

    def _value(self, slot: Slot) -> Value:
        if slot not in self._values:
            self._values[slot] = Value(self._body.sources, slot)
        return self._values[slot]

    def _tensors(self, slots: Iterable[Slot]) -> tuple[Value, ...]:
        layouts = self._body.segment.layouts
        return tuple(self._value(slot) for slot in dict.fromkeys(slots) if slot in layouts)

    def _heading(self) -> str:
        guards = len(self._body.segment.guards)
        return f"program at {self._place}: {len(self.ops)} ops, {guards} guards"

    def __repr__(self) -> str:
        return f"<{self._heading()}>"

    def __str__(self) -> str:
        lines = [f"input {value!r}" for value in self.inputs] + [repr(op)[1:-1] for op in self.ops]
        text = self._body.segment.text.rstrip() if self._whole else "\n".join(lines)
        return f"{self._heading()}\n{textwrap.indent(text, '  ')}"
