"""Graph breaks, fallbacks and retranslations, as the reports show them."""

from __future__ import annotations

import linecache
from types import CodeType
from typing import NamedTuple

#: The kind, the category, the detail, and the call stack with its innermost frame last.
RawEvent = tuple[str, str, str, list[tuple[CodeType, int]]]

#: By the categories of `opcode/segment/reason.h`.
_HINTS = {
    "tensor data": "Keep the value in a tensor, as with `where`, or read it after the function.",
    "unknown call": "Move the call out of the function, or to its start or end.",
    "unknown object": "Pass in the plain values that are needed, rather than the object.",
    "unsupported tensor": "Convert it to a dense, numeric tensor before the call.",
    "framework mode": "Call the function outside that mode.",
    "exception": "Test for the case beforehand, rather than raise and catch.",
    "changing loop": "Express the loop as tensor operations, or keep its length fixed.",
    "escaping object": "Use the object up before the next break, or make it outside the function.",
    "skipped": "Remove `sot.skip` to translate it.",
    "unsupported code": "Move that statement out of the function.",
    "limit": "Pass what changes as tensors, or translate a smaller part.",
    "no gain": "Translate only the part that works on tensors.",
    "traced": "Run without the debugger, profiler or coverage tool.",
    "internal fault": "This is a bug in sot; please report it.",
    "guard failed": "Keep it the same between calls, or declare it with `input_spec`.",
}

_TITLES = {"break": "graph break", "fallback": "fallback", "retranslation": "retranslation"}


class Place(NamedTuple):
    """A line of a function."""

    file: str
    line: int
    function: str

    @classmethod
    def of(cls, code: CodeType, line: int) -> Place:
        """Name a line of a code object."""
        return cls(code.co_filename, line, code.co_qualname)

    @property
    def source(self) -> str:
        """The text of the line, if its file can be read."""
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Event(NamedTuple):
    """Something that kept a call from running on one cached program."""

    kind: str
    category: str
    detail: str
    #: From the translated function down to where it happened.
    stack: tuple[Place, ...]

    @classmethod
    def from_engine(cls, raw: RawEvent) -> Event:
        """Convert the engine's record."""
        kind, category, detail, stack = raw
        return cls(kind, category, detail, tuple(Place.of(*frame) for frame in stack))

    @property
    def hint(self) -> str:
        """How to avoid it."""
        return _HINTS[self.category]

    def __str__(self) -> str:
        where = f" at {self.stack[-1]}" if self.stack else ""
        lines = [f"{_TITLES[self.kind]}{where} ({self.category}): {self.detail}"]
        if self.stack and self.stack[-1].source:
            lines.append(f"    {self.stack[-1].source}")
        lines += [f"  called from {place} in {place.function}" for place in self.stack[-2::-1]]
        return "\n".join([*lines, f"  hint: {self.hint}"])
