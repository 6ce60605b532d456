"""The values of a program."""

from __future__ import annotations

import functools
from typing import Any

from sot._program.body import Body
from sot._program.segments import Slot, evaluate, shape_of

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

    def __init__(self, body: Body, slot: Slot) -> None:
        segment = body.segment
        self._slot, self._sources, self._layout = slot, body.sources, segment.layouts.get(slot)
        sizes = shape_of(segment, slot)
        #: Sizes that change are expressions, such as "s0*2".
        self.symbolic_shape = tuple(x if isinstance(x, int) else str(x) for x in sizes)
        #: At the symbols' latest values.
        self.shape = evaluate(sizes, segment.symbols)
        #: Such as "float32". For what is no tensor, the name of its class.
        self.dtype: str = (
            _SMALL_FLOATS.get(self._layout.code, self._layout.dtype)
            if self._layout
            else _class_of(body, slot).__name__
        )
        #: The tensor itself, for an input that the module, a global or a closure holds.
        self.weight: Any = body.sources.weight(slot)

    @functools.cached_property
    def name(self) -> str:
        """The way to an input, such as `self.fc.weight`; otherwise as in the program's text."""
        return self._sources.name(self._slot)

    def __repr__(self) -> str:
        sizes = f"[{', '.join(map(str, self.symbolic_shape))}]" if self._layout else ""
        return f"{self.name}: {self.dtype}{sizes}"


def _class_of(body: Body, slot: Slot) -> type:
    if not isinstance(slot, int):
        return int
    guard = body.sources.guard_of(slot)
    results = [guard.expected] if guard else [step.result for step in body.segment.steps]
    expected = next(result for result in results if result.slot == slot)
    found = expected.operand.value
    return found if expected.kind == "type" else type(found)
