"""Graph breaks, fallbacks and retranslations, as the reports show them."""

import itertools
import linecache
import re
from types import CodeType
from typing import NamedTuple, Self

from sot._places import Place, innermost_own, is_installed, plain_names

#: The kind, the category, the detail, and the call stack with its innermost frame last.
RawEvent = tuple[str, str, str, list[tuple[CodeType, int]]]

#: By the categories of `opcode/segment/reason.h`.
_HINTS = {
    "tensor data": "Keep the value in a tensor, as with `where`, or read it after the function.",
    "unknown call": "Replace the call by tensor operations, or move it out of the function.",
    "unknown object": "Pass in the plain values that are needed, rather than the object.",
    "unsupported tensor": "Convert it to a dense, numeric tensor before the call.",
    "framework mode": "Call the function outside that mode.",
    "exception": "Test for the case beforehand, rather than raise and catch.",
    "changing loop": "Express the loop as tensor operations, or keep its length fixed.",
    "escaping object": "Use the object up before the next break, or make it outside the function.",
    "skipped": "Remove `sot.skip` to translate it.",
    "requested": "Remove the call of `psdb`.",
    "unsupported code": "Move that statement out of the function.",
    "limit": "Pass what changes as tensors, or translate a smaller part.",
    "no gain": "Translate only the part that works on tensors.",
    "traced": "Run without the debugger, profiler or coverage tool.",
    "internal fault": "This is a bug in sot; please report it.",
    "guard failed": "Keep it the same between calls, or pass it as a tensor.",
}
#: The categories whose remedy is to change the line itself.
_OF_THE_LINE = {
    "tensor data",
    "unknown call",
    "unknown object",
    "exception",
    "changing loop",
    "escaping object",
    "unsupported code",
    "guard failed",
}
_IN_A_LIBRARY = "Nothing: it lies in a library's own code, and translation goes on after it."
_ONCE_IN_A_LIBRARY = "Nothing: a library's own code has met a new case, which is recorded once."
#: These come first, by a pattern of the detail.
_HARMLESS = {
    r"^(Tensor\.)?backward runs in Python$": (
        "Nothing: autograd runs outside the graph, and still uses the fused backward kernels."
    ),
    r"^(Optimizer\.zero_grad|record_function\.__\w+__) runs in Python$": (
        "Nothing: the framework keeps its books here, and translation goes on after it."
    ),
    r"^calling run_checkpoint$": "Nothing: what the checkpoint calls is translated on its own.",
    r"^self\.state\[.*: nothing -> ": "Nothing: an optimiser makes its state in its first step.",
    r"^the sizes have left the range": "Nothing: much larger or smaller tensors get other kernels.",
    r"\.requires_grad: |grad_enabled": "Nothing, if both training and evaluation are meant.",
}
#: These come before those of the categories.
_SPECIFIC_HINTS = {
    r"^generators and coroutines": "Translate the tensor code that it calls, as a plain function.",
    r"\.shape\[\d+\]: (.* -> [01]|[01] -> \d+)$": (
        "Sizes 0 and 1 always get a program of their own; pad or drop such batches."
    ),
    r"\.shape\[\d+\]: ": (
        "Declare the size as None in `input_spec`, or keep it the same between calls."
    ),
    r"\.(dtype|ndim): ": "Convert the tensor to one dtype and rank before the call.",
    r"\.strides: ": "Give the tensor one memory layout, such as contiguous, before the call.",
}

TITLES = {"break": "graph break", "fallback": "fallback", "retranslation": "retranslation"}


def _below_decorators(code: CodeType, line: int) -> int:
    """Turn the first line of a decorated function into that of its `def`."""
    file = code.co_filename
    if line != code.co_firstlineno or not linecache.getline(file, line).lstrip().startswith("@"):
        return line
    lines = enumerate(linecache.getlines(file)[line:], line + 1)
    return next((number for number, text in lines if re.match(r"\s*(async )?def ", text)), line)


class Event(NamedTuple):
    """Something that kept a call from running on one cached program."""

    kind: str
    category: str
    detail: str
    #: From the translated function down to where it happened.
    stack: tuple[Place, ...]

    @classmethod
    def from_engine(cls, raw: RawEvent) -> Self:
        """Convert the engine's record."""
        kind, category, detail, stack = raw
        if kind == "retranslation":
            # A module's guards read the arguments of the framework's `__call__`.
            is_module = len(stack) == 2 and stack[1][1] == stack[1][0].co_firstlineno
            detail = plain_names(detail, stack[1][0] if is_module else None)
        places = (Place.of(code, _below_decorators(code, line)) for code, line in stack)
        return cls(kind, category, detail, tuple(places))

    @property
    def place(self) -> Place | None:
        """The innermost line that is the user's, or else the innermost of all."""
        return innermost_own(self.stack[::-1]) if self.stack else None

    @property
    def hint(self) -> str:
        """How to avoid it."""
        if hint := self._matching(_HARMLESS):
            return hint
        if self._is_up_to_a_library:
            return _ONCE_IN_A_LIBRARY if self.kind == "retranslation" else _IN_A_LIBRARY
        return self._matching(_SPECIFIC_HINTS) or _HINTS[self.category]

    def _matching(self, hints: dict[str, str]) -> str | None:
        return next((hint for key, hint in hints.items() if re.search(key, self.detail)), None)

    @property
    def _is_up_to_a_library(self) -> bool:
        place = self.place
        if not place or self.kind == "fallback" or self.category not in _OF_THE_LINE:
            return False
        # The user's call of a framework's Python is theirs to replace, but for its training code.
        return is_installed(place.file) or any(
            re.search(r"torch/(optim|nn/utils)/|paddle/optimizer/", frame.file)
            for frame in self.stack[self.stack.index(place) + 1 :]
        )

    def __str__(self) -> str:
        place = self.place
        where = f" at {place}" if place else ""
        lines = [f"{TITLES[self.kind]}{where} ({self.category}): {self.detail}"]
        if place and place.source:
            lines.append(f"    {place.source}")
        frames = self.stack[::-1]
        own = frames.index(place) if place else 0
        lines += [f"  inside {frame} in {frame.function}" for frame in frames[:own]]
        for frame, repeats in itertools.groupby(frames[own + 1 :]):
            count = len(list(repeats))
            lines.append(
                f"  called from {frame} in {frame.function}" + f" ({count} times)" * (count > 1)
            )
        return "\n".join([*lines, f"  hint: {self.hint}"])
